"""How the labels of a prediction line up with the rows of x."""

from collections.abc import Callable, Sized
from dataclasses import replace
from functools import partial
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.data.frames import Data, append_rows, plain
from epicurus.models.errors import NotExact

from .prediction import Query
from .running.sites import Site

HYPOTHESES_TRIED = 12
"""Under so many hypotheses, new rows on their own are compared with new rows that follow the training rows."""
TOLERANCE = 1e-4
"""The function's own float32 arithmetic may round otherwise in a longer tensor."""


@torch.no_grad()
def require_rows_apart(query: Query, training_x: Data) -> None:
    """Refuse to predict labels that have another distribution after the training rows, where `update` puts them."""
    new_x, _ = query.call.arguments
    count = query.hypotheses.count
    drawn = torch.randint(count, (HYPOTHESES_TRIED,), generator=torch.Generator().manual_seed(0))
    index = torch.arange(count) if count <= HYPOTHESES_TRIED else drawn
    codes = query.hypotheses.decode(index.to(query.call.device))
    try:
        call = replace(query.call, arguments=(append_rows(training_x, new_x), None))
        longer = Query.of(call, query.hypotheses, query.site.name, query.resources)
    except Exception:  # The function takes no more rows, or x is not a table of them, so there is no `update` either.
        return
    shape = query.site.elements
    if len(longer.site.elements) != len(shape) or len(longer) <= len(query):
        return
    last_rows = tuple(slice(total - new, None) for total, new in zip(longer.site.elements, shape))
    for some in codes.split(1 if len(query.hypotheses.layouts) > 1 else len(codes)):
        if not all(taken for each in (query, longer) for _, _, taken in each.groups(some)):
            continue  # The function is not run for a hypothesis whose prior probability is zero.
        for labels in (longer.site.value, longer.site.value + 1):
            after = longer.given(some).log_prob(labels).reshape(len(some), *longer.site.elements)
            alone = query.given(some).log_prob(labels[last_rows]).reshape(len(some), *shape)
            if not torch.allclose(after[(slice(None), *last_rows)], alone, TOLERANCE, TOLERANCE, equal_nan=True):
                raise NotExact(
                    f"a row of the site {query.site.name!r} depends on its position or on other rows, so new rows "
                    "cannot be predicted on their own: compute such inputs outside the function, and pass them in x"
                )


def require_one_label_a_row(query: Query) -> None:
    """Refuse a query whose answer has one number for each row of x, unless the rows are the labels."""
    x, _ = query.call.arguments
    site = query.site
    columns = len(site.elements) > 1 and isinstance(x, Sized) and len(x) != len(query)
    if site.event or columns:
        raise NotExact(
            f"each row of the site {site.name!r} is a vector of labels, but information, next_query and a Union "
            "need one label a row: use predict, on each function's own posterior"
        )


def with_columns(prediction: Distribution, site: Site) -> Distribution:
    """A prediction over the site's elements, made to take labels in the site's own shape too."""
    if len(site.elements) < 2:
        return prediction
    joined = site.elements[max(len(site.shape), 1) :].numel() > 1
    if joined:
        vars(prediction).update(log_prob=partial(_refuse_joint, site), sample=partial(_refuse_joint, site))
    else:
        vars(prediction).update(log_prob=partial(_log_prob_in_shape, prediction.log_prob, site))
    return prediction


def _refuse_joint(site: Site, *arguments: object, **named: object) -> NoReturn:
    raise NotExact(
        f"to_event joins the columns of the site {site.name!r}, but the prediction has each column on its own: "
        "for a whole row's probability, subtract log_evidence from that of update(x, y)"
    )


def _log_prob_in_shape(log_prob: Callable[[Tensor], Tensor], site: Site, value: Data) -> Tensor:
    labels = torch.tensor(np.asarray(plain(value), dtype=float))
    shape = site.elements + site.event
    if labels.shape[-len(shape) :] != shape:
        return log_prob(labels)
    in_front = labels.shape[: -len(shape)]
    return log_prob(labels.reshape(*in_front, site.elements.numel(), *site.event)).reshape(in_front + site.elements)
