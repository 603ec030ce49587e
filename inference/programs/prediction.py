"""P(y | x, h) for new rows, whatever y's distribution: each question is put to the distribution inside a run."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution, constraints

from epicurus.inference.algorithms.averaging import generator_from_torch
from epicurus.inference.resources import Resources
from epicurus.models.data.frames import Data, plain
from epicurus.models.distributions import Predictive, Unchecked, cdf_of, mixture_moments
from epicurus.models.errors import EpicurusError
from epicurus.models.logspace import log_sum
from epicurus.models.settings import narrow

from .assignments import Assignments
from .forecast import Forecast, forecasts
from .running.distributions import Float64, core, exact, moment
from .running.runs import Call, Tensors, for_each, one_by_one
from .running.sites import Site
from .running.survey import Route, survey

Ask = Callable[[Distribution], Tensor]
"""A question to the distribution of the label's elements. The answer is any shape + the elements' shape."""

CELLS = 1 << 22
"""Numbers in one run."""


@dataclass(frozen=True, eq=False)
class Query:
    """The function called on new rows. Each element of the label's `site` counts as a row.

    Where a label is a vector, the rows' numbers are one `coordinate` of it, and `log_prob` is that of `vectors`.
    """

    call: Call
    hypotheses: Assignments
    site: Site
    resources: Resources
    by_branch: dict[int, list[Forecast]] = field(repr=False)
    coordinate: tuple[int, ...] = ()
    vectors: Tensor | None = None

    @classmethod
    def of(cls, call: Call, hypotheses: Assignments, target: str, resources: Resources) -> Query:
        """The query for a call with y = None."""
        trained = hypotheses.layouts[0]
        if target.endswith("_observed") and target not in survey(call, Route(trained.branch.fixed)).sites:
            target = target.removesuffix("_observed")  # With no labels the function gives no obs_mask either.
        first = forecasts(call, trained, target, resources)
        return cls(call, hypotheses, first[0].label, resources, {0: first})

    def __len__(self) -> int:
        return self.site.elements.numel()

    def given(self, codes: Tensor) -> NewLabels:
        """The labels' distribution under each of some hypotheses."""
        return NewLabels(self, codes)

    def groups(self, codes: Tensor) -> Iterator[tuple[Tensor, Tensors, list[Forecast]]]:
        """Hypotheses that lead to the same branches on the new rows: their positions, their digits, those branches."""
        for branch, here in self.hypotheses.by_branch(codes):
            options = self._forecasts(branch)
            digits = self.hypotheses.layouts[branch].digits(codes[here])
            read = {name for each in options for name in each.shared if name in each.branch.fixed and name in digits}
            columns = [digits[name].reshape(len(here), -1) for name in sorted(read)]
            kinds = torch.cat(columns, 1).unique(dim=0, return_inverse=True)[1] if read else torch.zeros_like(here)
            for kind in kinds.unique():
                members = (kinds == kind).nonzero()[:, 0]
                taken = [each for each in options if _agrees(each, {name: digits[name][members[0]] for name in read})]
                for some in members.split(max(CELLS // max(sum(each.cells for each in taken), 1), 1)):
                    yield here[some], {name: each[some] for name, each in digits.items()}, taken

    def _forecasts(self, branch: int) -> list[Forecast]:
        if branch not in self.by_branch:
            found = forecasts(self.call, self.hypotheses.layouts[branch], self.site.name, self.resources)
            self.by_branch[branch] = found
        for each in self.by_branch[branch]:
            if (each.label.elements, each.label.event) != (self.site.elements, self.site.event):
                raise EpicurusError(f"to predict, give the site {self.site.name!r} the same shape on every branch")
        return self.by_branch[branch]


def _agrees(forecast: Forecast, digits: Tensors) -> bool:
    fixed = forecast.branch.fixed
    return all(torch.equal(fixed[name], each.cpu()) for name, each in digits.items() if name in fixed)


class NewLabels(Unchecked):
    """Hypotheses × rows. Under each hypothesis, a row's label is a mixture over the values of the fresh sites."""

    def __init__(self, query: Query, codes: Tensor) -> None:
        self.query = query
        self.codes = codes
        super().__init__((len(codes), len(query)))

    def _mixed(self, asks: Sequence[Ask], mix: Callable[..., Tensor], draws: bool = False) -> Tensor:
        """`mix` gets the components' log weights and each of the answers, as components × hypotheses × ... × rows."""
        positions = []
        results = []
        for here, digits, taken in self.query.groups(self.codes):
            if not taken:  # Only a hypothesis of prior probability zero leads to no branch.
                raise EpicurusError("the function is not run for a hypothesis whose prior probability is zero")
            parts = [_components(forecast, digits, len(here), asks, draws) for forecast in taken]
            log_weights, *answers = (torch.cat(each) if len(each) > 1 else each[0] for each in zip(*parts))
            results.append(mix(log_weights.log_softmax(0), *answers))
            positions.append(here)
        return results[0] if len(results) == 1 else torch.cat(results)[torch.cat(positions).argsort()]

    def _coordinate(self, values: Tensor) -> Tensor:
        for index in reversed(self.query.coordinate):
            values = values.select(-1, index)
        return values

    def _moment(self, name: str) -> Ask:
        def ask(label: Distribution) -> Tensor:
            try:
                return self._coordinate(moment(label, name))
            except NotImplementedError:
                raise EpicurusError(f"Pyro has no {name} for {type(label).__name__}: use sample or log_prob") from None

        return ask

    @property
    def mean(self) -> Tensor:
        def mix(log_weights: Tensor, means: Tensor) -> Tensor:
            return mixture_moments(log_weights.exp(), means, torch.zeros_like(means))[0]

        return self._mixed([self._moment("mean")], mix)

    @property
    def variance(self) -> Tensor:
        asks = [self._moment("mean"), self._moment("variance")]
        return self._mixed(asks, lambda log_weights, *moments: mixture_moments(log_weights.exp(), *moments)[1])

    def log_prob(self, value: Tensor) -> Tensor:
        site = self.query.site
        labels = value if self.query.vectors is None else self.query.vectors
        labels = labels.to(self.codes.device, torch.float64).reshape(site.elements + site.event)
        return self._mixed([lambda label: label.log_prob(labels)], _log_mixture)

    def cdf(self, value: Tensor) -> Tensor:
        labels = value.to(self.codes.device, torch.float64).reshape(self.query.site.elements)

        def mix(log_weights: Tensor, below: Tensor) -> Tensor:
            return (log_weights.exp() * below).masked_fill(log_weights.isneginf(), 0.0).sum(0)

        return self._mixed([lambda label: cdf_of(label, labels)], mix)

    def log_classes(self, classes: int) -> Tensor:
        """The log probability of each class: hypotheses × rows × classes."""
        every = torch.arange(classes, device=self.codes.device).reshape(-1, *[1] * len(self.query.site.elements))

        def mix(log_weights: Tensor, log_probs: Tensor) -> Tensor:
            return _log_mixture(log_weights[:, :, None], log_probs)

        log_classes = self._mixed([lambda label: label.log_prob(every)], mix).movedim(1, -1)
        if log_classes.isnan().any():
            raise EpicurusError(
                f"on the new rows the site {self.query.site.name!r} has a parameter out of range, or NaN"
            )
        return log_classes

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        count = math.prod(sample_shape)
        site = self.query.site

        def draw(label: Distribution) -> Tensor:
            # Pyro may have expanded the site lazily. Its elements must not then share their draws.
            missing = site.elements[: len(site.elements) - len(label.batch_shape)]
            whole = (
                label if missing + label.batch_shape == site.elements else label.expand(site.elements[len(missing) :])
            )
            return self._coordinate(whole.sample(torch.Size([count]) + missing))

        def pick(log_weights: Tensor, values: Tensor) -> Tensor:
            chosen = Categorical(logits=log_weights.movedim(0, -1)).sample(torch.Size([count]))
            return values.gather(0, chosen.movedim(0, 1)[None])[0]

        draws = self._mixed([draw], pick, draws=True).movedim(1, 0)
        self.log_prob(site.value)  # Draws cannot be compared, so it takes this to test the plates.
        return draws.reshape(*sample_shape, *self.batch_shape)


def _log_mixture(log_weights: Tensor, log_probs: Tensor) -> Tensor:
    if len(log_weights) == 1:
        return log_probs[0]
    return log_sum((log_weights + log_probs).masked_fill(log_weights.isneginf(), -math.inf), 0)


def _components(forecast: Forecast, digits: Tensors, count: int, asks: Sequence[Ask], draws: bool) -> list[Tensor]:
    """The log weights at the points of a forecast's grid, and then each answer: points × hypotheses × ... × rows."""
    grid = forecast.grid
    label = forecast.label
    found = forecast.branch.survey
    states = grid.states(0 if draws else grid.trials(count * forecast.cells // grid.points))
    points = grid.digits(states)

    def at(chosen: Tensors) -> Tensors:
        run = forecast.call.run(found.sites, chosen, forecast.fresh, found.draws)
        distribution = exact(core(run.messages[label.name]["fn"]))
        with Float64():
            answers = [forecast.log_weight(run.terms), *(ask(distribution).double() for ask in asks)]
        return {
            str(number): answer.expand(np.broadcast_shapes(answer.shape, label.elements))
            for number, answer in enumerate(answers)
        }

    def each(work: Callable[[Tensors], Tensors], inputs: Tensors) -> Tensors:
        # vmap would give each row numbers of its own also from a generator that the function seeds for itself.
        seeded = draws and found.draws
        return one_by_one(work, inputs) if seeded else for_each(work, inputs, draws=draws)

    shared = {name: digits[name] for name in forecast.shared if name not in forecast.branch.fixed}
    if draws:  # Hypotheses that agree on all that the label needs must still have draws of their own.
        shared["(hypothesis)"] = torch.arange(count)
    results = each(lambda hypothesis: each(lambda point: at(hypothesis | point), points), shared)
    within_label = [1] * (len(label.elements) - len(label.shape))
    states = {name: each.reshape(*each.shape, *within_label) for name, each in states.items()}
    components = []
    for values in results.values():
        on_grid = grid.verified(label.name, values, grid.variables, states)
        in_front = on_grid.shape[: on_grid.dim() - len(label.elements)]
        components.append(on_grid.reshape(*in_front, -1).expand(count, *in_front[1:], -1).transpose(0, 1))
    return components


class VectorPrediction(Distribution):
    """A vector or a matrix for each row. An engine averages numbers, so it is asked one coordinate at a time."""

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {}

    def __init__(self, query: Query, average: Callable[[Query], Predictive]) -> None:
        self._query = query
        self._average = average
        coordinates = np.ndindex(*query.site.event)
        self._parts = [narrow(average(replace(query, coordinate=each)), Distribution) for each in coordinates]
        super().__init__(torch.Size([len(query)]), query.site.event, validate_args=False)

    def _joined(self, coordinates: list[Tensor]) -> Tensor:
        return torch.stack(coordinates, -1).unflatten(-1, self.event_shape)

    @property
    def mean(self) -> Tensor:
        return self._joined([part.mean for part in self._parts])

    @property
    def variance(self) -> Tensor:
        return self._joined([part.variance for part in self._parts])

    def log_prob(self, value: Data) -> Tensor:
        labels = torch.tensor(np.asarray(plain(value), dtype=float))
        shape = self.batch_shape + self.event_shape
        labels = labels.expand(np.broadcast_shapes(labels.shape, shape))
        unused = torch.zeros(self.batch_shape)
        each = [
            narrow(self._average(replace(self._query, vectors=vectors)), Distribution).log_prob(unused)
            for vectors in labels.reshape(-1, *shape)
        ]
        return torch.stack(each).reshape(labels.shape[: -len(self.event_shape)])

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Every coordinate starts from the same random state, and so comes from the same draws of whole vectors."""
        seed = int(generator_from_torch().integers(2**62))
        coordinates = []
        ends = []
        for part in self._parts:
            with torch.random.fork_rng():
                torch.manual_seed(seed)
                coordinates.append(part.sample(torch.Size(sample_shape)))
                ends.append(torch.get_rng_state())
        if not all(torch.equal(end, ends[0]) for end in ends):
            raise EpicurusError("another thread used torch's generator while vectors were drawn: draw from one thread")
        return self._joined(coordinates)
