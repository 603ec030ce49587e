"""`epicurus learn`: the posterior of one family on one table."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import click
import pandas as pd

from epicurus.inference.posterior import ties_if_countable
from epicurus.inference.storage.archive import check_destination
from epicurus.models.data.attributes import kind_of
from epicurus.models.data.frames import listing
from epicurus.models.errors import EpicurusError, OverBudget
from epicurus.models.settings import narrow

from .declaring import declared
from .families import RECIPES, SAMPLED_RECIPES
from .families.recipe import Answer, Recipe, Setup, Solved
from .families.sampled import Drawn, SampledRecipe
from .inputs import read_new_rows, read_training
from .new_rows import predict_new_rows
from .options import G_PRIOR, Family, LearnOptions
from .output import as_csv, check_destinations, write
from .printing import print_learned, print_sampled
from .results import Learned, Ranked, Sampled, as_json
from .saved.saving import save
from .summary.rivals import rivals_of

Result = TypeVar("Result", bound=Learned | Sampled)
Kind = TypeVar("Kind", bound=Setup)


def run(options: LearnOptions) -> None:
    """Learn, write the files that were asked for, and print the result."""
    _check_options(options)
    check_destinations([options.report, options.output, options.save], [options.file, options.predict])
    if options.save is not None:
        check_destination(options.save)
    family = options.chosen_family
    table = read_training(options)
    if _is_sampled(options):
        sampling = SAMPLED_RECIPES[family](options, table)
        _finish(_learn(sampling, _describe_draws), sampling, print_sampled)
    else:
        recipe = RECIPES[family](options, table)
        _finish(_learn(recipe, _describe), recipe, print_learned)


def _is_sampled(options: LearnOptions) -> bool:
    return options.sample or options.chosen_family not in RECIPES


def _finish(result: Result, recipe: Setup[Answer], show: Callable[[Result, str | None], None]) -> None:
    result = _write_files(result, recipe)
    if recipe.options.json:
        click.echo(as_json(result))
    else:
        show(result, recipe.options.output)


def _check_options(options: LearnOptions) -> None:
    """Refuse an option that would have no effect."""
    family = options.chosen_family
    for field in declared(LearnOptions):
        applies = field.option.families is None or family in field.option.families
        if not applies and getattr(options, field.name) != field.default:
            own = ", ".join(sorted(field.option.families or ()))
            raise EpicurusError(f"{field.flags} does not apply to --family {family}: it is for {own}")
    if options.likelihood is not None and (options.likelihood == G_PRIOR) != (family == Family.SUBSETS):
        raise EpicurusError(f"--likelihood {G_PRIOR} belongs to --family subsets, which takes no other")
    if not _is_sampled(options) and options.draws is not None and options.save is None:
        raise EpicurusError("--draws is the number of draws to save: add --save FILE")
    has_idle_seed = options.seed is not None and options.draws is None
    if not _is_sampled(options) and (options.sweeps is not None or has_idle_seed):
        raise EpicurusError("--sweeps and --seed are for sampling: add --sample")
    if _is_sampled(options) and (options.samples is not None or options.top != LearnOptions.top):
        raise EpicurusError("--samples and --top are for an exact posterior, and this one is sampled")
    if options.explain and options.predict is None:
        raise EpicurusError("--explain needs new rows: add --predict FILE")
    if options.output is not None and options.predict is None:
        raise EpicurusError("--output needs new rows: add --predict FILE")


def _learn(recipe: Kind, describe: Callable[[Kind, Answer], Result]) -> Result:
    new = read_new_rows(recipe.options, recipe.table, recipe.examples)  # A fault in the file shows before the work.
    with recipe.wording.restating():
        posterior = recipe.solve()
        result = describe(recipe, posterior)
    if new is None:
        return result
    predictions, notes = predict_new_rows(recipe, posterior, new)
    return replace(result, predictions=predictions, notes=[*result.notes, *notes])


def _describe(recipe: Recipe[Solved], posterior: Solved) -> Learned:
    details = recipe.details(posterior)
    try:
        log_evidence = posterior.log_evidence.item()
        marginals = recipe.marginals(posterior)
    except OverBudget as error:
        log_evidence = math.nan
        marginals = pd.DataFrame()
        excuse = f"Only the best hypotheses are given, as {recipe.wording.of_error(error)}"
        details = replace(details, lines=[*details.lines, excuse])
    top = posterior.top(recipe.options.top)
    return Learned(
        family=recipe.options.chosen_family,
        examples=recipe.examples,
        posterior=posterior,
        notes=[*recipe.examples.notes, *_notes_on_kinds(recipe.examples.x)],
        log_evidence=log_evidence,
        heading=recipe.heading(posterior),
        top=[Ranked(hypothesis, posterior.score(hypothesis)) for hypothesis in top],
        rivals=rivals_of(posterior, top, recipe.options.top),
        ties=ties_if_countable(posterior),
        marginals=marginals,
        details=details,
    )


def _describe_draws(recipe: SampledRecipe[Drawn], draws: Drawn) -> Sampled:
    problem = draws._with_rows("the command").problem
    return Sampled(
        family=recipe.options.chosen_family,
        examples=recipe.examples,
        draws=draws,
        model=repr(problem.model),
        rows=problem.examples,
        notes=[*recipe.examples.notes, *_notes_on_kinds(recipe.examples.x)],
        verdict=recipe.wording.of_text(draws.verdict),
        checks=draws.checks(),
        marginals=recipe.marginals(draws),
        details=recipe.details(draws),
    )


def _notes_on_kinds(x: pd.DataFrame) -> list[str]:
    """Which columns were not read as categories, and how many cells are missing."""
    kinds = {name: kind_of(column) for name, column in x.items()}
    notes = []
    for kind in sorted(set(kinds.values()) - {"categories"}):
        notes.append(f"Read as {kind}: {listing(name for name in kinds if kinds[name] == kind)}")
    missing = int(x.isna().to_numpy().sum())
    if missing:
        notes.append("1 cell is missing" if missing == 1 else f"{missing:,} cells are missing")
    return notes


def _write_files(result: Result, recipe: Setup[Answer]) -> Result:
    """Every file's text is made before any is written, so that a failure in making one leaves them all.

    The result comes back with a note on any model that was saved.
    """
    options = recipe.options
    texts = {}
    notes = list(result.notes)
    if options.output is not None and result.predictions is not None:
        texts[options.output] = as_csv(result.predictions)
    if options.report is not None:
        with recipe.wording.restating():
            texts[options.report] = _report(result, recipe)
    if options.save is not None:
        with recipe.wording.restating():
            note = save(recipe, result.answer, options.save)
        notes.append(note)
    for name, text in texts.items():
        write(name, text)
    return replace(result, notes=notes)


def _report(result: Learned | Sampled, recipe: Setup[Answer]) -> str:
    from epicurus.report import page, sampled  # matplotlib takes a while to import.

    if isinstance(result, Sampled):
        return sampled.report(result, narrow(recipe, SampledRecipe))
    return page.report(result, narrow(recipe, Recipe))
