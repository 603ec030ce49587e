"""What a function's label depends on when it is called with new rows and y = None.

The hypothesis gives the values of its own sites. Any other site that the label needs is *fresh*: the data says nothing
of it, so it is summed out under its own distribution. The sites of the new rows themselves are fresh too, even where
the training rows' sites of the same name are a part of the hypothesis.
"""

from collections.abc import Collection
from dataclasses import replace

import torch
from torch import Tensor

from epicurus.inference.resources import Resources
from epicurus.models.data.frames import append_rows, listing
from epicurus.models.errors import EpicurusError, NotExact

from .grid import BYTES_A_CELL, Grid, Variable
from .layout import Layout
from .running.branches import Branch, explore
from .running.runs import Call, Tensors
from .running.sites import Site
from .running.survey import Route, Survey, survey


class Forecast:
    """One branch of the function on the new rows, for the hypotheses of one branch on the training rows.

    `shared` are the sites whose values come from the hypothesis, and `fresh` the others that the `label` needs.
    """

    def __init__(self, call: Call, branch: Branch, trained: Layout, target: str, per_row: Collection[str]) -> None:
        self.call = call
        self.branch = branch
        found = branch.survey
        self.label = found.sites[target]
        known = {name for name in trained.listed if name not in per_row}
        needed = found.ancestors([*self.label.parents, *found.steering], known)
        self.shared = [name for name in found.sites if name in needed & known]
        self.fresh = [name for name in found.sites if name in needed - known]
        for name in self.shared:
            _require_same_values(found.sites[name], trained.sites[name])
        for name in self.fresh:
            if name in trained.grid.variables and name not in per_row:
                raise NotExact(
                    f"new labels depend on {name!r}, which was summed out: add it to the hypothesis with sites="
                )
        self._require_no_evidence(found, known)
        variables = {name: self._variable(found, name) for name in self.fresh if name not in branch.fixed}
        self.grid = Grid(variables, [list(variables)])
        self.cells = (1 + sum(site.cells for site in found.sites.values())) * self.grid.points

    def log_weight(self, terms: Tensors) -> Tensor:
        """The log probability of the fresh sites' values, for each of the label's elements."""
        label = self.label
        weight = torch.zeros((), dtype=torch.float64, device=self.call.device)
        for name, term in terms.items():
            by_row = term.sum_to_size(self.grid.variables[name].rows) if name in self.grid.variables else term.sum()
            weight = weight + by_row.reshape(by_row.shape[max(by_row.dim() - len(label.shape), 0) :]).to(weight.device)
        return weight.expand(label.shape).reshape(label.shape + (1,) * (len(label.elements) - len(label.shape)))

    def _require_no_evidence(self, found: Survey, known: Collection[str]) -> None:
        """An observation that depends on a fresh site would tell about it, and about h too."""
        unknown = {*self.fresh, self.label.name}
        branched = not unknown.isdisjoint(found.read)
        for name, site in found.sites.items():
            if site.is_evidence and name not in known and site is not self.label:
                informed = unknown & found.ancestors([name], known)
                if informed or (branched and site.kind != "delta"):
                    raise NotExact(
                        f"on new rows the site {name!r} is evidence about {min(informed or unknown & found.read)!r}, "
                        "which predict cannot take into account: compare the log evidence with each label added"
                    )

    def _variable(self, found: Survey, name: str) -> Variable:
        """A fresh site's rows are summed over one by one, in the plates that all that needs the site lies in."""
        plates = found.sites[name].plates
        for other in [*self.fresh, self.label.name]:
            if name in found.ancestors([other], self.shared):
                plates &= found.sites[other].plates
        return Variable(found.sites[name], plates)


def forecasts(call: Call, trained: Layout, target: str, resources: Resources) -> list[Forecast]:
    """The branches that new rows can take, given a branch of the training rows."""
    route = Route(trained.branch.fixed, target)
    first = survey(call, route)
    _require_label(first, target)
    first.require_same(survey(call, replace(route, repeat=True)))
    per_row = _per_row(call, route, first, trained)
    given = {name: digits for name, digits in trained.branch.fixed.items() if name not in per_row}
    if not first.options and len(given) == len(route.fixed):
        branches = [Branch(first, given)]
    else:
        branches = explore(call, resources, given, target)
    found = []
    for branch in branches:
        _require_label(branch.survey, target)
        own = per_row if len(branches) == 1 else _per_row(call, Route(branch.fixed, target), branch.survey, trained)
        forecast = Forecast(call, branch, trained, target, {*own, *per_row})
        job = f"summing out {listing(forecast.fresh)} for the new rows"
        resources.check(job, "put them in the plate of the labels", memory=BYTES_A_CELL * forecast.cells)
        found.append(forecast)
    return found


def _require_label(found: Survey, target: str) -> None:
    if target not in found.of_kind("latent"):
        raise EpicurusError(f"to predict, the function must sample the site {target!r} when y is None: pass obs=y")


def _per_row(call: Call, route: Route, found: Survey, trained: Layout) -> set[str]:
    """The latent sites that have elements for each row. They show by growing when the rows are given twice."""
    label = found.sites[str(route.target)]
    needed = found.ancestors([*label.parents, *found.steering])
    in_rows = {name for name in needed if name in trained.sites and found.sites[name].plates & label.plates}
    resized = {name for name in in_rows if found.sites[name].elements != trained.sites[name].elements}
    x, _ = call.arguments
    try:
        doubled = survey(replace(call, arguments=(append_rows(x, x), None)), route)
        longer = doubled.ancestors([*doubled.sites[label.name].parents, *doubled.steering])
    except Exception:  # The function takes no more rows, or x is not a table of them.
        for name in sorted(in_rows - resized):
            raise NotExact(
                f"the site {name!r} may belong to the training rows or be shared with new ones: "
                "give x a row for each label, and size the plate with len(x)"
            ) from None
        return resized
    for name in sorted(longer ^ needed):
        raise NotExact(
            f"the latent sites change with the number of rows, as {name!r} does, so the posterior says nothing of "
            "new rows: draw the rows' sites at once, in a pyro.plate"
        )
    return {name for name in needed if doubled.sites[name].elements != found.sites[name].elements}


def _require_same_values(new: Site, trained: Site) -> None:
    values = new.listable.values
    same_shape = new.elements == trained.elements and values.shape == trained.listable.values.shape
    if not (same_shape and (values == trained.listable.values).all()):
        raise NotExact(
            f"the values of the site {new.name!r} change with the rows, so the posterior says nothing of new rows: "
            "fix them outside the function"
        )
