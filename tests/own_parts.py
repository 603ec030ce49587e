"""Spaces, priors and likelihoods as a user would write them, from public names alone."""

import itertools
from dataclasses import dataclass
from functools import partial

import torch

import epicurus as ep


class RectangleSet(ep.Hypotheses):
    """A code is (left, right, bottom, top), on the whole numbers from 0 to `side` - 1."""

    width = 4

    def __init__(self, side):
        spans = list(itertools.combinations_with_replacement(range(side), 2))
        self.corners = torch.tensor([(*across, *up) for across in spans for up in spans])
        self.domain = list(itertools.product(range(side), repeat=2))

    @property
    def count(self):
        return len(self.corners)

    def decode(self, index):
        return self.corners[index]

    def encode(self, x):
        return torch.as_tensor(x).reshape(-1, 2)

    def evaluate(self, codes, x):
        left, right, bottom, top = codes.T[..., None]
        return (left <= x[:, 0]) & (x[:, 0] <= right) & (bottom <= x[:, 1]) & (x[:, 1] <= top)

    def size(self, codes):
        return (codes[:, 1] - codes[:, 0] + 1) * (codes[:, 3] - codes[:, 2] + 1)

    def bits(self, codes):
        return codes.sum(1) + 4

    def log_extension(self, codes):
        return self.size(codes).double().log()

    def describe(self, code):
        return "[{}, {}] x [{}, {}]".format(*code)


@dataclass(frozen=True)
class Rectangles(ep.Space):
    side: int = 3
    supplies = frozenset({"label", "size", "bits", "extension"})

    def hypotheses(self, x):
        return RectangleSet(self.side)


class SlopeSet(ep.Hypotheses):
    count = 5

    def encode(self, x):
        return torch.as_tensor(x, dtype=torch.float32)

    def evaluate(self, codes, x):
        return 0.125 + codes * x / 64

    def size(self, codes):
        return codes[:, 0]

    def describe(self, code):
        return f"slope {code[0]}"


class Slopes(ep.Space):
    supplies = frozenset({"value", "size"})

    def defaults(self):
        return ep.priors.Uniform(), ep.likelihoods.Normal()

    def hypotheses(self, x):
        return SlopeSet()


class StepSet(ep.Hypotheses):
    count = 6
    groups = 2

    def encode(self, x):
        return torch.as_tensor(x, dtype=torch.float64)

    def evaluate(self, codes, x):
        return (x >= codes).long()

    def describe(self, code):
        return f"a step at {code[0]}"


class Steps(ep.Space):
    supplies = frozenset({"group"})

    def defaults(self):
        return ep.priors.Uniform(), ep.likelihoods.Dirichlet()

    def hypotheses(self, x):
        return StepSet()


@dataclass(frozen=True)
class PowerLaw(ep.Prior):
    power: float = 1.5

    def bind(self, problem):
        return lambda codes: -self.power * problem.hypotheses.size(codes).double().log1p()


class Tilted(ep.priors.Uniform):
    """A subclass that is not uniform at all."""

    def bind(self, problem):
        return lambda codes: 0.3 * (codes.sum(1) % 3).double()


class Squared(ep.priors.Complexity):
    """A subclass whose cost cannot be added up piece by piece."""

    def cost(self, size, bits):
        return self.nats * size**2


class Renamed(ep.priors.Complexity):
    """A subclass that changes nothing."""

    def note(self):
        return "mine"


@dataclass(frozen=True)
class FalseAlarms(ep.ClassLikelihood):
    rate: float = 0.2

    def probabilities(self, says):
        last = torch.zeros_like(says)
        last[..., -1] = 1
        return (1 - self.rate) * says + self.rate * last


class Probit(ep.ClassLikelihood):
    takes = ("value", "score")

    def probabilities(self, says):
        return torch.stack([torch.special.ndtr(-says), torch.special.ndtr(says)], -1)


@dataclass(frozen=True)
class AbsoluteError(ep.NumberLikelihood):
    scale: float = 2.0

    def distribution(self, values):
        return torch.distributions.Laplace(values, self.scale)


class AlwaysNoisy(ep.likelihoods.NoiseFree):
    """A subclass that is not free of noise at all."""

    def bind(self, hypotheses, labels):
        return ep.likelihoods.LabelNoise(0.3).bind(hypotheses, labels)


class Stubborn(ep.likelihoods.Normal):
    """A subclass with a stronger prior than its settings say."""

    def bind(self, hypotheses, labels):
        return ep.likelihoods.Normal(self.sd, strength=5.0, shape=4.0).bind(hypotheses, labels)


class Rules(ep.Conjunctions):
    """A subclass that changes nothing."""


class FirstColumn(ep.Conjunctions):
    """A subclass with another H."""

    def hypotheses(self, x):
        return super().hypotheses(x.iloc[:, :1])


def is_one_of(values, x):
    return torch.isin(x, torch.tensor(values))


def squashed(x):
    return x / (1 + x)


def halfway(first, second):
    return (first + second) / 2


BOOLEAN_RULES = {
    "B": [
        ep.Rule("listed", partial(is_one_of, [0, 1, 4, 9]), weight=2.0),
        ep.Rule("{} < {}", torch.lt, "N", "N"),
        ep.Rule("not {}", torch.logical_not, "B", weight=0.5),
        ep.Rule("({} and {})", torch.logical_and, "B", "B"),
    ],
    "N": [ep.Rule("x", torch.abs, weight=3.0), ep.Rule("3", 3), ep.Rule("({} + {})", torch.add, "N", "N")],
}
NUMBER_RULES = {
    "P": [
        ep.Rule("x / (1 + x)", squashed, weight=2.0),
        ep.Rule("0.3", 0.3),
        ep.Rule("root({})", torch.sqrt, "P"),
        ep.Rule("({} * {})", torch.mul, "P", "P", weight=0.5),
        ep.Rule("mean({}, {})", halfway, "P", "P"),
    ]
}


def by_position(values, x):
    """A likelihood whose noise grows with a row's numbers."""
    numbers = torch.stack(list(x.values()), -1) if isinstance(x, dict) else x
    return torch.distributions.StudentT(
        4.0, values, 1 + numbers.reshape(len(numbers), numbers.shape[1:].numel()).abs().sum(1)
    )
