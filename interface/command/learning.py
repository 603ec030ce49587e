"""`epicurus learn`: the posterior of one family on one table."""

import math

import click
import pandas as pd

from epicurus.inference.posterior import ties_if_countable
from epicurus.models.data.attributes import kind_of
from epicurus.models.data.frames import listing
from epicurus.models.errors import EpicurusError, OverBudget

from .declaring import declared
from .families import RECIPES
from .families.recipe import Recipe, Solved
from .inputs import read_new_rows, read_training
from .options import LearnOptions
from .output import as_csv, check_destinations, write
from .printing import print_learned
from .results import Details, Learned, Ranked, as_json


def run(options: LearnOptions) -> None:
    """Learn, write the files that were asked for, and print the result."""
    _check_options(options)
    check_destinations([options.report, options.output], [options.file, options.predict])
    result = _learn(RECIPES[options.chosen_family](options, read_training(options)))
    _write_files(result, options)
    if options.json:
        click.echo(as_json(result))
    else:
        print_learned(result)


def _check_options(options: LearnOptions) -> None:
    """Refuse an option that would have no effect."""
    family = options.chosen_family
    for field in declared(LearnOptions):
        applies = field.option.families is None or family in field.option.families
        if not applies and getattr(options, field.name) != field.default:
            raise EpicurusError(f"{field.flags} does not apply to --family {family}")
    if options.explain and options.predict is None:
        raise EpicurusError("--explain needs new rows: add --predict FILE")
    if options.output is not None and options.predict is None:
        raise EpicurusError("--output needs new rows: add --predict FILE")


def _learn(recipe: Recipe[Solved]) -> Learned:
    options = recipe.options
    examples = recipe.examples
    new = read_new_rows(options, recipe.table)
    posterior = recipe.solve()
    details = recipe.details(posterior)
    try:
        log_evidence = posterior.log_evidence.item()
        marginals = recipe.marginals(posterior)
    except OverBudget as error:
        log_evidence = math.nan
        marginals = pd.DataFrame()
        details = Details(details.fields, [*details.lines, f"Only the best hypotheses are given, as {error}"])
    notes = [*examples.notes, *_notes_on_kinds(examples.x)]
    predictions = None
    if new is not None:
        notes += [*new.notes, *_notes_on_unseen(examples.x, new.frame)]
        predictions = recipe.predict(posterior, new.frame)
    return Learned(
        family=options.chosen_family,
        examples=examples,
        posterior=posterior,
        notes=notes,
        log_evidence=log_evidence,
        heading=recipe.heading(posterior),
        top=[Ranked(hypothesis, posterior.score(hypothesis)) for hypothesis in posterior.top(options.top)],
        ties=ties_if_countable(posterior),
        marginals=marginals,
        details=details,
        predictions=predictions,
    )


def _notes_on_kinds(x: pd.DataFrame) -> list[str]:
    """Which columns were not read as categories, and how many cells are missing."""
    kinds = {name: kind_of(column) for name, column in x.items()}
    notes = []
    for kind in ("numbers", "dates"):
        names = [name for name in kinds if kinds[name] == kind]
        if names:
            notes.append(f"Read as {kind}: {listing(names)}")
    missing = int(x.isna().to_numpy().sum())
    if missing:
        notes.append("1 cell is missing" if missing == 1 else f"{missing:,} cells are missing")
    return notes


def _notes_on_unseen(x: pd.DataFrame, new: pd.DataFrame) -> list[str]:
    """The categories in the new rows that training did not have."""
    notes = []
    for name in x.columns.intersection(new.columns):
        if kind_of(x[name]) != "categories":
            continue
        known = set(x[name].astype("category").cat.categories)
        unseen = [value for value in new[name].dropna().unique() if value not in known]
        if unseen:
            notes.append(f"New values of {name}, which match no known one: {listing(unseen)}")
    return notes


def _write_files(result: Learned, options: LearnOptions) -> None:
    """Every file's text is made before any is written, so that a failure in making one leaves them all."""
    texts = {}
    if options.output is not None and result.predictions is not None:
        texts[options.output] = as_csv(result.predictions)
    if options.report is not None:
        from epicurus.report.page import report  # matplotlib takes a while to import.

        texts[options.report] = report(result)
    for name, text in texts.items():
        write(name, text)
