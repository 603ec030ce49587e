"""The rows that --predict names: a prediction for each, and notes on what is amiss with them."""

from collections.abc import Hashable
from dataclasses import replace

import pandas as pd

from epicurus.inference.draws.draws import Draws
from epicurus.models.data.attributes import kind_of
from epicurus.models.data.cells import distinct_cells, find_categories, python_values
from epicurus.models.data.frames import listing
from epicurus.reading.table import FileTable

from .families.recipe import Answer, Setup
from .missing import complete_new_rows
from .predictions import INTERVAL_LEVEL, Prediction, no_prediction


def predict_new_rows(recipe: Setup[Answer], posterior: Answer, new: FileTable) -> tuple[list[Prediction], list[str]]:
    """A prediction for every new row, which is empty where the family cannot use the row, and the notes."""
    usable, notes_on_missing = complete_new_rows(new.frame, recipe.required(recipe.examples.x))
    with recipe.wording.for_new_rows(usable).restating():
        made = recipe.predict(posterior, usable) if len(usable) else []
    by_line = {prediction.line: prediction for prediction in made}
    classes = posterior.classes
    has_map = not isinstance(posterior, Draws)
    predictions = [by_line.get(line) or no_prediction(line, classes, has_map) for line in new.frame.index.tolist()]
    if id_columns := _id_columns(recipe, new.frame):
        ids = new.frame[id_columns].to_dict("records")
        predictions = [replace(prediction, ids=cells) for prediction, cells in zip(predictions, ids)]
    notes = [*new.notes, *_notes_on_unseen(recipe.examples.x, new.frame), *notes_on_missing]
    if any(each.average.bounds and not each.average.bounds.is_exact for each in made):
        notes.append(f"The predictions' {INTERVAL_LEVEL:.0%} intervals are approximate: they come from seeded draws")
    if any(each.average.probabilities is None and each.average.bounds is None for each in made):
        notes.append("The predictions have no intervals, as even draws are over the limits: raise --budget or --memory")
    return predictions, notes


def _id_columns(recipe: Setup[Answer], new: pd.DataFrame) -> list[Hashable]:
    """The columns by which the user knows a row: the IDs, and any other that is neither an input nor the target."""
    examples = recipe.examples
    inputs = set(examples.x.columns) - set(recipe.table.identifiers())
    return [name for name in new.columns if name not in inputs and name != examples.target]


def _notes_on_unseen(x: pd.DataFrame, new: pd.DataFrame) -> list[str]:
    """The categories in the new rows that training did not have."""
    notes = []
    for name in x.columns.intersection(new.columns):
        if kind_of(x[name]) != "categories":
            continue
        known = python_values(x[name].astype("category").cat.categories)
        _, cells = distinct_cells(new[name])
        unseen = [cell for cell, found in zip(cells, find_categories(cells, known)) if found is None]
        if unseen:
            notes.append(f"New values of {name}, which match no known one: {listing(unseen)}")
    return notes
