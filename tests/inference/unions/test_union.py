"""A union of models: by hand, against stock Pyro, and where no part can be listed."""

import math
import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import own_parts as own
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from oracle import Oracle, close
from pyro.infer import TraceEnum_ELBO
from scipy.special import logsumexp
from scipy.stats import chisquare, norm

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

X = pd.DataFrame({"colour": list("rgbrgrb"), "round": [True, True, False, False, True, False, True]})
Y = np.array(["yes", "yes", "no", "no", "yes", "yes", "yes"])
NEW = pd.DataFrame({"colour": ["b", "violet"], "round": [True, False]})
PLACES = np.array([0.0, 4, 1, 1, 3, 4, 2])
NUMBERS = np.array([0.3, 2.5, -0.4, 0.1, 1.9, 3.0, 0.8])

RULES = ep.Model(ep.Conjunctions(), priors.Complexity(0.5), like.LabelNoise(0.1))
STRICT = ep.Model(ep.Conjunctions(), None, like.NoiseFree())  # Row 6 refutes it, and only row 6 or row 4 can save it.
TREES = ep.Model(ep.Trees(2))
FORMULAS = ep.Model(ep.Formulas(2))
CURVES = {"steps": ep.Model(ep.Segments()), "slopes": ep.Model(own.Slopes(), None, own.AbsoluteError())}

UNIONS = {
    "classes": (ep.Union({"rules": RULES, "trees": TREES, "formulas": FORMULAS}, [2, 1, 0.5]), X, Y, NEW),
    "a refuted part": (ep.Union({"strict": STRICT, "trees": TREES}, {"trees": 1, "strict": 30}), X, Y, NEW),
    "a part of weight zero": (ep.Union({"rules": RULES, "trees": TREES}, [0, 1]), X, Y, NEW),
    "the same part twice": (ep.Union({"a": RULES, "b": RULES}), X, Y, NEW),
    "nested": (ep.Union({"inner": ep.Union({"s": STRICT}), "more": ep.Union({"r": RULES, "t": TREES})}), X, Y, NEW),
    "classes in another order": (ep.Union({"no": ep.Model(ep.Conjunctions(), positive="no"), "t": TREES}), X, Y, NEW),
    "numbers": (ep.Union(CURVES), PLACES, NUMBERS, [0.5, 9]),
    "networks": (
        ep.Union({"bdeu": ep.Model(ep.Networks()), "k2": ep.Model(ep.Networks(1), None, like.K2())}),
        X.assign(y=Y),
        None,
        NEW,
    ),
}


@pytest.mark.parametrize("engine", ["auto", "enumerate"])
@pytest.mark.parametrize("name", UNIONS)
def test_every_query_is_brute_force(name, engine):
    union, x, y, x_new = UNIONS[name]
    posterior, oracle = ep.infer(union, x, y, engine=engine), Oracle(union, x, y)
    oracle.hold(posterior, x_new)
    close(posterior.loo(), [oracle.log_evidence - oracle.log_evidence_without(row) for row in range(len(x))])
    close(posterior.weights, np.bincount(oracle.codes[:, 0], oracle.chances))
    close(pickle.loads(pickle.dumps(posterior)).entropy(), posterior.entropy())
    assert str(posterior.map()) in repr(posterior)


def test_by_hand():
    coins, trick = ep.Model(ep.Explicit({"fair": 0.5, "bent": 0.75})), ep.Model(ep.Explicit({"heads": 1.0}))
    posterior = ep.infer(ep.Union({"coins": coins, "trick": trick}, [9, 1]), y=[1, 1, 1])
    joint = {"fair": 0.45 / 8, "bent": 0.45 * 27 / 64, "heads": 0.1}
    total = sum(joint.values())
    close(posterior.log_evidence, math.log(total))
    assert [h.definition for h in posterior.top()] == [("coins", "bent"), ("trick", "heads"), ("coins", "fair")]
    assert posterior.marginals().droplevel("part").to_dict() == pytest.approx(
        {name: each / total for name, each in joint.items()}
    )
    close(posterior.predict([None]).probs[0, 1], (joint["fair"] / 2 + joint["bent"] * 0.75 + joint["heads"]) / total)
    # The trick coin is refuted by the tail, so it counts only when that is the label left out.
    tail = posterior.update(None, [0])
    assert list(tail.parts) == ["coins"]
    assert tail.score(("trick", "heads")).probability == 0
    close(tail.loo()[-1].exp(), posterior.predict([None]).probs[0, 0])


def test_numbers_by_hand():
    def constant(mean, sd):
        return ep.Model(ep.Explicit({"level": float(mean)}), None, like.Normal(sd))

    posterior = ep.infer(ep.Union({"low": constant(0, 1.0), "high": constant(2, 3.0)}), y=[1.5])
    weights = np.array([norm.pdf(1.5, 0, 1), norm.pdf(1.5, 2, 3)])
    weights /= weights.sum()
    prediction = posterior.predict([None])
    close(prediction.mean, [2 * weights[1]])
    close(prediction.variance, [weights @ [1, 9 + 4] - (2 * weights[1]) ** 2])
    close(prediction.log_prob([-40.0]), [logsumexp([norm.logpdf(-40, 0, 1), norm.logpdf(-40, 2, 3)], b=weights)])
    torch.manual_seed(0)
    assert prediction.sample((20_000,)).mean() == pytest.approx(2 * weights[1], abs=0.08)


def test_stock_pyro_runs_a_union_with_a_query():
    union, x, y, x_new = UNIONS["classes in another order"]
    elbo, posterior = TraceEnum_ELBO(max_plate_nesting=1), ep.infer(union, x, y)
    close(-elbo.loss(union, lambda *data: None, x, y), posterior.log_evidence)
    asked = -elbo.loss(union, lambda *data: None, x, y, x_new[:1], ["no"]) - posterior.log_evidence
    close(asked.exp(), posterior.predict(x_new).probs[0, posterior.classes.index("no")])


def test_draws_fit_the_posterior():
    union = ep.Union({"stump": ep.Model(ep.Trees(1)), "rules": ep.Model(ep.Conjunctions(), None, like.LabelNoise(0.4))})
    oracle = Oracle(union, X, Y)
    seen = Counter(h.code for h in ep.infer(union, X, Y).sample(5000, seed=0))
    assert chisquare([seen[code] for code in oracle.number], 5000 * oracle.chances).pvalue > 1e-3


def test_a_part_may_name_more_classes():
    two = ep.Model(ep.Explicit({"a or b": {"a": 0.5, "b": 0.5}}))
    three = ep.Model(ep.Explicit({"any": {"a": 0.25, "b": 0.25, "c": 0.5}}))
    posterior = ep.infer(ep.Union({"two": two, "three": three}), y=["a"])
    assert posterior.classes == ["a", "b", "c"]
    close(posterior.predict([None]).probs, [[5 / 12, 5 / 12, 1 / 6]])


def test_a_part_may_be_a_pyro_function():
    def always_or_never(x, y):
        always = pyro.sample("always", dist.Bernoulli(0.5))
        with pyro.plate("rows", len(x)):
            pyro.sample("y", dist.Bernoulli(always.expand(len(x))), obs=y)

    union = ep.Union({"function": always_or_never, "fair": ep.Model(ep.Explicit({"coin": 0.5}))})
    posterior = ep.infer(union, torch.zeros(3), torch.tensor([1.0, 1.0, 1.0]))
    close(posterior.weights, [0.8, 0.2])
    close(posterior.predict(torch.zeros(1)).probs, [[0.1, 0.9]])
    refuted = ep.infer(union, torch.zeros(3), torch.tensor([1.0, 1.0, 0.0]))
    assert refuted.size == 3
    close(refuted.loo().exp(), [0.5, 0.5, 0.125 / 0.75])


def test_each_part_has_its_own_engine_and_queries():
    x, y = ep.example("penguins")
    models = {"deep": ep.Model(ep.Trees(4, 7)), "short": ep.Model(ep.Trees(3, 7), priors.Complexity(2.0))}
    posterior = ep.infer(ep.Union(models), x, y)
    alone = {name: ep.infer(model, x, y) for name, model in models.items()}
    weights = torch.stack([each.log_evidence for each in alone.values()]).softmax(0).numpy()
    assert posterior.size == sum(each.size for each in alone.values()) > 1e20
    assert posterior.why_enumerated is None
    close(posterior.marginals(), sum(weight * each.marginals() for weight, each in zip(weights, alone.values())))
    close(
        posterior.predict(x[:5]).probs, sum(w * each.predict(x[:5]).probs for w, each in zip(weights, alone.values()))
    )
    assert posterior.parts["deep"].depth == 4
    close(
        posterior.score(("deep", alone["deep"].map())).probability, weights[0] * alone["deep"].table(1).probability[0]
    )


def test_marginals_of_different_families_are_given_by_part():
    posterior = ep.infer(ep.Union({"rules": RULES, "trees": TREES}), X, Y)
    expected = posterior.weights["rules"] * ep.infer(RULES, X, Y).marginals()["round"]
    close(posterior.marginals()["rules", "round"], expected)


def test_marginals_with_other_entries_are_not_summed():
    def die(sides):
        def function(x, y):
            face = pyro.sample("face", dist.Categorical(torch.ones(sides)))
            pyro.sample("y", dist.Bernoulli(face * 0.0 + 0.5), obs=y)

        return function

    posterior = ep.infer(ep.Union({"two": die(2), "four": die(4)}), torch.zeros(1), torch.ones(1))
    close(posterior.marginals()["two"], [0.25] * 2)
    close(posterior.marginals()["four"], [0.125] * 4)


def test_updates_replays_and_other_priors():
    union = ep.Union({"strict": STRICT, "trees": TREES})
    posterior = ep.infer(union, X, Y)
    close(ep.infer(union, X[:5], Y[:5]).update(X[5:], Y[5:]).log_evidence, posterior.log_evidence)
    assert [step.weights["strict"] > 0 for step in posterior.history()] == [True] * 6 + [False] * 2
    other = ep.Union(
        {name: ep.Model(each.space, priors.Complexity(2.0), each.likelihood) for name, each in union.models.items()}
    )
    close(posterior.with_prior(priors.Complexity(2.0)).log_evidence, ep.infer(other, X, Y).log_evidence)


def test_gradients_reach_the_weights_and_the_parts():
    def log_evidence(weights, nats):
        rules = ep.Model(ep.Conjunctions(), priors.Complexity(nats))
        return ep.infer(ep.Union({"rules": rules, "strict": STRICT, "trees": TREES}, weights), X, Y).log_evidence

    settings = torch.tensor([2.0, 1.0, 3.0]).double().requires_grad_(), torch.tensor(0.5).double().requires_grad_()
    assert torch.autograd.gradcheck(log_evidence, settings)


def test_marginal_is_a_distribution_and_generates():
    union = UNIONS["classes in another order"][0]
    marginal = ep.Marginal(union, X[:3], Y[:3])
    every = torch.cartesian_prod(*[torch.arange(2)] * 3)
    chances = marginal.log_prob(every).exp()
    close(chances.sum(), 1)
    close(marginal.log_prob(Y[:3]), ep.infer(union, X[:3], Y[:3]).log_evidence)
    torch.manual_seed(0)
    drawn = marginal.sample((4000,)) @ torch.tensor([4, 2, 1])
    assert chisquare(drawn.bincount(), 4000 * chances).pvalue > 1e-3


def test_the_penalty_path_runs_over_all_the_parts():
    union = ep.Union({"rules": RULES, "trees": TREES})
    path, oracle = ep.penalty_path(union, X, Y), Oracle(union, X, Y)
    sizes = oracle.problem.hypotheses.size(oracle.codes).numpy()
    for nats in (0.0, 0.3, 2.5):
        scores = oracle.log_likelihoods - nats * sizes
        close(path.log_evidence([nats]), logsumexp(scores) - logsumexp(-nats * sizes))
        row = path.table().query("`from` <= @nats < to").iloc[0]
        close(row.log_likelihood - nats * row["size"], scores.max())


def test_compare_takes_a_union_and_averages_as_one():
    models = {"both": ep.Union({"rules": RULES, "strict": STRICT}), "trees": TREES}
    with ThreadPoolExecutor(2) as pool:
        table = ep.compare(models, X, Y, executor=pool)
    whole = ep.infer(ep.Union(models), X, Y)
    close(table["probability"], whole.weights)
    close(table.predict(NEW).probs, whole.predict(NEW).probs)


def test_what_cannot_be_joined_is_refused():
    with pytest.raises(ep.EpicurusError, match="cannot be compared"):
        ep.infer(
            ep.Union({"normal": ep.Model(ep.Segments()), "counts": ep.Model(ep.Segments(), None, like.Poisson())}),
            PLACES,
            PLACES,
        )
    with pytest.raises(ep.EmptyVersionSpace, match="row 6"):
        ep.infer(ep.Union({"strict": STRICT}), X, Y)
    for arguments in (([RULES],), ({},), ({"a": ep.Trees()},), ({"a": RULES}, [1, 2]), ({"a": RULES}, {"b": 1})):
        with pytest.raises(ep.EpicurusError):
            ep.Union(*arguments)
    kinds = {
        "classes": ep.Model(ep.Trees(1), None, like.Dirichlet()),
        "counts": ep.Model(ep.Segments(), None, like.Poisson()),
    }
    with pytest.raises(ep.EpicurusError, match="cannot be averaged"):
        ep.infer(ep.Union(kinds), PLACES, PLACES).predict([1])


def test_a_part_that_fits_neither_label_does_not_depend_on_the_order_of_the_rows():
    rule, coin = ep.Explicit({"x > 0": lambda x: x > 0}), ep.Explicit({"fair": 0.5})
    union = ep.Union({"rule": ep.Model(rule), "coin": ep.Model(coin, positive="cat")})
    x, y = np.array([1, 2, 3, -1, -2, -3]), np.array(["cat"] * 3 + ["dog"] * 2 + ["cat"])
    close(ep.infer(union, np.roll(x, 1), np.roll(y, 1)).loo(), ep.infer(union, x, y).loo().roll(1))
