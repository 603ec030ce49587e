"""The Bayes network h → y ← x, as a Pyro program."""

import pyro
from pyro.distributions import Distribution
from torch import Tensor

from .problem import Pairs


def bayes_net(prior: Distribution, rows: Pairs, query: Pairs | None = None) -> Tensor:
    """Draw a hypothesis h, then a label y for each input x: first the examples, then the query."""
    h = pyro.sample("h", prior)
    with rows.plate("rows"):
        x = pyro.sample("x", rows.p_x(), obs=rows.x)
        pyro.sample("y", rows.p_y(h, x), obs=rows.y)
    if query is not None:
        with query.plate("queries"):
            x_query = pyro.sample("x_query", query.p_x(), obs=query.x)
            pyro.sample("y_query", query.p_y(h, x_query), obs=query.y)
    return h
