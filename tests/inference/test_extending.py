"""A user's own space, prior, likelihood or engine: the right numbers, or an error that says what to write."""

import itertools
import math
import re

import numpy as np
import own_parts as own
import pandas as pd
import pytest
import torch
from oracle import Oracle, close
from scipy import special, stats

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

POINTS, INSIDE = [[0, 0], [1, 1], [2, 2], [1, 2], [2, 0]], [0, 1, 1, 1, 0]
SPORT = ep.example("enjoysport")


def test_rectangles_with_an_own_prior_and_likelihood_in_python_alone():
    def weight(left, right, bottom, top):
        weight = (1 + (right - left + 1) * (top - bottom + 1)) ** -1.5
        for (across, up), label in zip(POINTS, INSIDE):
            yes = 1.0 if left <= across <= right and bottom <= up <= top else 0.2
            weight *= yes if label else 1 - yes
        return weight

    boxes = [box for box in itertools.product(range(3), repeat=4) if box[0] <= box[1] and box[2] <= box[3]]
    total = sum(weight(*box) for box in boxes)
    expected = {"[{}, {}] x [{}, {}]".format(*box): weight(*box) / total for box in boxes}
    posterior = ep.infer(ep.Model(own.Rectangles(), own.PowerLaw(), own.FalseAlarms()), POINTS, INSIDE)
    assert posterior.marginals().to_dict() == pytest.approx(expected)
    assert posterior.map().brief == max(expected, key=expected.get)


def test_an_own_likelihood_for_numbers_is_scipys():
    x, y = np.array([1.0, 8, 16]), np.array([0.3, 0.2, 0.9])
    posterior = ep.infer(ep.Model(own.Slopes(), None, own.AbsoluteError(0.5)), x, y)
    fits = [stats.laplace.pdf(y, 0.125 + slope * x / 64, 0.5).prod() for slope in range(5)]
    close(posterior.log_evidence, math.log(np.mean(fits)))


def test_a_label_outside_an_own_likelihoods_support_refutes_the_hypothesis():
    class Bounded(ep.NumberLikelihood):
        def distribution(self, values):
            return torch.distributions.Uniform(values - 0.1, values + 0.1)

    class Counts(ep.NumberLikelihood):
        def distribution(self, values):
            return torch.distributions.Poisson(values)

    assert ep.infer(ep.Model(own.Slopes(), None, Bounded()), [32.0], [1.1]).marginals().tolist() == [0, 0, 1, 0, 0]
    models = {"own": ep.Model(own.Slopes(), None, Counts()), "built in": ep.Model(own.Slopes(), None, like.Poisson())}
    close(ep.compare(models, [32.0, 64.0], [1, 3])["probability"], [0.5, 0.5])
    with pytest.raises(ep.EpicurusError, match="cannot be compared"):
        ep.compare({**models, "density": ep.Model(own.Slopes(), None, own.AbsoluteError())}, [32.0], [1])


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (ep.Model(ep.Conjunctions(), None, own.FalseAlarms()), "does not take FalseAlarms"),
        (ep.Model(ep.Conjunctions(), None, own.AlwaysNoisy()), "AlwaysNoisy redefines bind"),
        (ep.Model(ep.Trees(1), own.Tilted()), "Tilted redefines bind"),
        (ep.Model(ep.Formulas(2), own.Squared()), "Squared redefines cost"),
        (ep.Model(own.FirstColumn()), "FirstColumn redefines hypotheses"),
        (ep.Union({"mine": ep.Model(ep.Trees(1), own.PowerLaw())}), "for 'mine', .* does not take PowerLaw"),
    ],
)
def test_a_posterior_says_why_it_enumerated(model, reason):
    assert re.search(reason, ep.infer(model, *SPORT).why_enumerated)


def test_a_refusal_says_why_it_would_have_enumerated():
    with pytest.raises(ep.OverBudget, match="does not take PowerLaw"):
        ep.infer(ep.Model(ep.Trees(4), own.PowerLaw()), *ep.example("penguins"))


def test_subclasses_that_change_nothing_keep_their_engine_and_queries():
    posterior = ep.infer(ep.Model(own.Rules(), own.Renamed(2.0)), *SPORT)
    assert posterior.why_enumerated is None
    assert posterior.find_s().size == 3
    assert ep.infer(ep.Model(ep.Trees(2), own.Renamed(2.0)), *SPORT).engine == "trees"


class AllLabellings(ep.Hypotheses):
    """Every subset of some numbered inputs."""

    def __init__(self, inputs):
        self.inputs = inputs

    @property
    def count(self):
        return 2**self.inputs

    def encode(self, x):
        return torch.tensor(x)

    def evaluate(self, codes, x):
        return codes >> x & 1 == 1

    def describe(self, code):
        return f"{code[0]:b}"


class Labellings(ep.Space):
    def __init__(self, inputs):
        self.inputs = inputs

    def hypotheses(self, x):
        return AllLabellings(self.inputs)


class ByInput(ep.StructuredEngine):
    priors = (priors.Uniform,)
    likelihoods = (like.NoiseFree,)

    def log_totals(self):
        if len(self.problem.x.unique()) < self.problem.rows:
            raise ep.Declined("an input comes twice")
        inputs = self.hypotheses.inputs
        return (inputs - self.problem.rows) * math.log(2), inputs * math.log(2)


ep.register(Labellings, ep.Family(ByInput))


def test_an_own_engine_gets_every_query_and_only_what_it_accepts():
    model = ep.Model(Labellings(4), None, like.NoiseFree())
    posterior = ep.infer(model, [0, 2, 3], [1, 0, 1])
    assert posterior.engine == "ByInput"
    Oracle(model, [0, 2, 3], [1, 0, 1]).hold(posterior, [1, 2])
    assert ep.infer(model, [0, 0], [1, 1]).why_enumerated == "an input comes twice"
    assert "does not take LabelNoise" in ep.infer(ep.Model(Labellings(4)), [0], [1]).why_enumerated
    huge = ep.infer(ep.Model(Labellings(60), None, like.NoiseFree()), [0, 2, 3], [1, 0, 1])
    close(huge.log_evidence, -3 * math.log(2))
    assert "ByInput has no method of its own" in repr(huge)


def test_an_own_engine_that_is_wrong_is_caught():
    class Miscounts(ByInput):
        def log_totals(self):
            return 0.0, 1.0

    class Mine(Labellings):
        pass

    ep.register(Mine, ep.Family(Miscounts))
    with pytest.raises(ep.EpicurusError, match="but enumeration gives"):
        ep.infer(ep.Model(Mine(3), None, like.NoiseFree()), [0], [1]).map()


def with_method(**methods):
    kind = type("Faulty", (own.RectangleSet,), methods)
    return type("Space", (own.Rectangles,), {"hypotheses": lambda space, x: kind(3)})()


def prior_of(log_weight):
    return type("Mine", (ep.Prior,), {"bind": lambda prior, problem: log_weight})()


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (ep.Model(own.Rectangles(), prior_of(None)), "must return a function"),
        (ep.Model(own.Rectangles(), prior_of(lambda codes: codes[:, 0].double().log_softmax(0))), "normalising"),
        (ep.Model(own.Rectangles(), prior_of(lambda codes: codes[:, 0] - codes.double().mean())), "its own code alone"),
        (ep.Model(with_method(size=ep.Hypotheses.size), priors.Complexity()), "needs a size method"),
        (ep.Model(with_method(count=lambda self: 3)), "@property"),
        (ep.Model(with_method(evaluate=lambda self, codes, x: codes[:, :1] > 0)), "hypotheses × rows"),
        (ep.Model(with_method(evaluate=lambda self, codes, x: codes[:, :1] + 0.5 * x[:, 0])), "must return bools"),
        (ep.Model(with_method(evaluate=lambda self, codes, x: codes[:, :1] + x[:, 0])), "class numbers below 2"),
        (ep.Model(with_method(encode=lambda self, x: x)), "must return a tensor"),
        (ep.Model(with_method(bits=None)), "need a bits method"),
        (ep.Model(own.Rectangles(), prior_of(lambda codes: 0.0)), "one log weight for each"),
        (ep.Model(own.Rectangles(), priors.Custom(lambda h: None)), r"no log weight for the hypothesis '\[0, 0\]"),
        (ep.Model(own.Rectangles(), None, like.Custom(lambda says: says[..., 1])), "with the classes last"),
        (ep.Model(own.Rectangles(), None, like.Custom(lambda says: says + 0.1)), "sum to one"),
    ],
)
def test_a_mistake_in_an_own_part_is_named(model, advice):
    with pytest.raises(ep.EpicurusError, match=advice) as refusal:
        ep.infer(model, POINTS, INSIDE)
    assert "\n" not in str(refusal.value)


def test_a_method_that_nothing_would_call_is_refused():
    with pytest.raises(ep.EpicurusError, match="subclass ep.ClassLikelihood"):
        type("Mine", (like.LabelNoise,), {"probabilities": lambda self, says: says})
    with pytest.raises(ep.EpicurusError, match="subclass ep.NumberLikelihood"):
        type("Mine", (like.Normal,), {"distribution": lambda self, values: values})


def test_a_gradient_at_probability_zero_is_refused():
    zero = torch.zeros((), requires_grad=True)
    for declare in (like.LabelNoise, priors.Jumps, lambda weight: priors.Weights([weight, 1.0])):
        with pytest.raises(ep.EpicurusError, match="no gradient"):
            declare(zero)
        declare(zero.detach())


def test_new_rows_reach_an_own_space_in_the_training_order():
    space = with_method(encode=lambda self, x: torch.tensor(x.to_numpy()))
    x = pd.DataFrame(POINTS, columns=["across", "up"])
    posterior = ep.infer(ep.Model(space), x, INSIDE)
    expected = ep.infer(ep.Model(own.Rectangles()), POINTS, INSIDE).predict(POINTS).probs
    for rows in (x[["up", "across"]].assign(note="!"), POINTS):
        close(posterior.predict(rows).probs, expected)
    numbered = pd.DataFrame(POINTS)
    close(ep.infer(ep.Model(space), numbered, INSIDE).predict(numbered[[1, 0]]).probs, expected)


def test_values_may_give_more_than_two_classes():
    class Ordinal(ep.ClassLikelihood):
        takes = ("value",)

        def probabilities(self, says):
            return (says[..., None] * torch.arange(3)).softmax(-1)

    posterior = ep.infer(ep.Model(own.Slopes(), None, Ordinal()), [0.0, 64.0, 64.0], ["a", "c", "b"])
    chances = [special.softmax(np.outer(0.125 + slope * np.array([0, 1, 1]), range(3)), 1) for slope in range(5)]
    close(posterior.log_evidence, math.log(np.mean([each[0, 0] * each[1, 2] * each[2, 1] for each in chances])))


def test_queries_say_what_an_own_space_lacks():
    posterior = ep.infer(ep.Model(own.Rectangles()), POINTS, INSIDE)
    with pytest.raises(ep.EpicurusError, match="has no definition method"):
        posterior.score(posterior.map().code)
    with_definition = ep.infer(ep.Model(with_method(definition=lambda self, code: list(code))), POINTS, INSIDE)
    assert with_definition.score((1, 2, 1, 2)) == posterior.score("[1, 2] x [1, 2]")
    with pytest.raises(ep.EpicurusError, match="needs a tabulate"):
        ep.infer(ep.Model(with_method(tally=lambda self, codes, weights: weights.sum())), POINTS, INSIDE).marginals()


@pytest.mark.parametrize("query", ["table(None)", "top(None)", "sample(None)", "after(None)", "top(1.5)"])
def test_a_bad_argument_is_named(query):
    posterior = ep.infer(ep.Model(own.Slopes()), [1.0], [2.0])
    with pytest.raises(ep.EpicurusError, match="whole number"):
        eval(f"posterior.{query}", {"posterior": posterior})


def test_a_subclass_with_another_h_keeps_its_familys_queries_and_chooses_a_depth():
    class TwoColumns(ep.Trees):
        def hypotheses(self, x):
            return super().hypotheses(x.iloc[:, :2])

    x, y = SPORT
    posterior = ep.infer(ep.Model(TwoColumns()), x, y)
    assert posterior.engine == "enumerate"
    close(posterior.log_evidence, ep.infer(ep.Model(ep.Trees(posterior.depth)), x.iloc[:, :2], y).log_evidence)
