"""What each latent site of a function is for: a part of the hypothesis, summed out, or of no consequence."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

from torch import Tensor

from epicurus.inference.resources import Resources
from epicurus.models.data.frames import listing
from epicurus.models.errors import EpicurusError, amount

from .grid import BYTES_A_CELL, Grid, Variable
from .running.branches import OPERATIONS_A_SITE, Branch
from .running.runs import Tensors
from .running.survey import Survey, closure

OPERATIONS_A_CELL = 4


class Layout:
    """One branch's share of H. The hypothesis has the branch's `fixed` sites, and every joint value of the `free` ones.

    `prior` and `likelihood` name the sites whose terms make up the log joint, and `scopes` has, for each of these, the
    summed-out sites that its term needs.
    """

    def __init__(self, branch: Branch, needed: Collection[str], summed: Collection[str]) -> None:
        self.branch = branch
        self.survey = branch.survey
        self.sites = branch.survey.sites
        latent = [name for name in self.survey.of_kind("latent") if name in needed]
        self.listed = {name: self.sites[name].listable for name in latent if name not in summed}
        self.free = {name: choice for name, choice in self.listed.items() if name not in branch.fixed}
        self.count = math.prod(choice.count for choice in self.free.values())
        self.prior = [*latent, *self.survey.of_kind("delta")]
        self.likelihood = self.survey.of_kind("observed", "given")
        variables = {name: Variable(self.sites[name], self.sites[name].plates) for name in latent if name in summed}
        self.scopes = {
            name: [each for each in sorted(self.sites[name].parents | {name}) if each in variables]
            for name in self.prior + self.likelihood
        }
        self.grid = Grid(variables, self.scopes.values())
        self.cells_a_point = 1 + sum(site.cells for site in self.sites.values())
        self.cells = self.cells_a_point * self.grid.points

    def digits(self, codes: Tensor) -> Tensors:
        """The digits of the free sites in some codes, which begin with the number of the branch."""
        digits = {}
        start = 1
        for name, choice in self.free.items():
            stop = start + choice.elements.numel()
            digits[name] = codes[:, start:stop].reshape(len(codes), *choice.elements)
            start = stop
        return digits


def lay_out(branches: Sequence[Branch], named: Collection[str], resources: Resources) -> list[Layout]:
    """List all the sites that matter if the budget allows it, and otherwise sum out those of rows and chains."""
    needed = _needed([branch.survey for branch in branches], named)
    layouts = [Layout(branch, needed, ()) for branch in branches]
    if resources.allows(_operations(layouts)):
        return layouts
    kept = {*named, *(name for branch in branches for name in [*branch.fixed, *_not_local(branch.survey, needed)])}
    summed = needed - kept
    layouts = [Layout(branch, needed, summed) for branch in branches]
    largest = max(layouts, key=lambda layout: layout.count * layout.cells)
    if largest.grid.points > largest.count:
        job = f"summing out {listing(largest.grid.variables)}"
        advice = "let each site depend on fewer others, as by observing each step of a chain inside its loop"
    else:
        job = f"listing the {amount(sum(layout.count for layout in layouts))} values of {listing(largest.listed)}"
        advice = "use fewer sites, or put those of rows in a pyro.plate and those of a chain under pyro.markov"
        for name, choice in largest.free.items():
            if len(largest.sites[name].plates) > 1 and name not in named and choice.count**2 > largest.count:
                advice = (
                    f"{name!r} can be summed out only if all that depends on it lies in all its plates, so replace "
                    "an inner plate with to_event(1)"
                )
    resources.check(job, advice, _operations(layouts))
    if summed:  # A block has at least two hypotheses.
        resources.check(job, advice, memory=2 * BYTES_A_CELL * max(layout.cells for layout in layouts))
    return layouts


def operations_each(layouts: Sequence[Layout]) -> float:
    """What it costs to score a hypothesis, on average. It is rounded down, as `Enumeration` would round it up."""
    return _operations(layouts) // sum(layout.count for layout in layouts)


def _operations(layouts: Sequence[Layout]) -> int:
    arithmetic = sum(OPERATIONS_A_CELL * layout.count * layout.cells for layout in layouts)
    return arithmetic + sum(len(layout.sites) for layout in layouts[1:]) * int(OPERATIONS_A_SITE)


def _needed(surveys: Sequence[Survey], named: Collection[str]) -> set[str]:
    """The latent sites that the evidence depends on along any branch, and those named. If it needs none, all."""
    parents: dict[str, set[str]] = defaultdict(set)
    roots: set[str] = set()
    for survey in surveys:
        roots.update(survey.steering)
        for name, site in survey.sites.items():
            if site.kind == "latent":
                parents[name] |= site.parents
            if site.is_evidence:
                roots |= {name} if site.kind == "latent" else site.parents
    for name in sorted(set(named) - parents.keys()):
        raise EpicurusError(f"sites must be among the latent sites, {listing(parents)}, but has {name!r}")
    if not (roots and any(survey.of_kind("observed", "given") for survey in surveys)):
        return set(parents)
    return closure([*roots, *named], parents.__getitem__)


def _not_local(survey: Survey, needed: Collection[str]) -> set[str]:
    """The latent sites that are in no plate or chain, or that something outside their plates depends on."""
    shared = {name for name, site in survey.sites.items() if not (site.plates or site.in_chain)}
    for name, site in survey.sites.items():
        if site.is_evidence or name in needed:
            shared.update(parent for parent in site.parents if not survey.sites[parent].plates <= site.plates)
    return shared.intersection(survey.of_kind("latent"))
