"""Grammars, against a list of their programs made in plain Python, in which an undefined value is None."""

import itertools
import math
import operator
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from scipy.special import entr, logsumexp

import epicurus as ep
from epicurus import Rule, priors
from epicurus import likelihoods as like

ENGINES = pytest.mark.parametrize("engine", ["auto", "enumerate"])
X = Rule("x", lambda x: x)
ONE = Rule("1", 1)
PLUS = Rule("({} + {})", torch.add, "N", "N")
MINUS = Rule("({} - {})", torch.sub, "N", "N")
TIMES = Rule("({} * {})", torch.mul, "N", "N")
OVER = Rule("({} / {})", torch.div, "N", "N")

# For each symbol: the text, the function for torch and that for Python, and the children.
MIXED = {
    "N": [
        ("x", lambda x: x, lambda x: x, ()),
        ("2", 2, lambda x: 2, ()),
        ("({} + {})", torch.add, operator.add, ("N", "N")),
        ("({} // {})", operator.floordiv, operator.floordiv, ("N", "N")),
        ("({1} if {0} else {2})", torch.where, lambda test, yes, no: yes if test else no, ("B", "N", "N")),
    ],
    "B": [
        ("odd", lambda x: x % 2 == 1, lambda x: x % 2 == 1, ()),
        ("({} divides {})", lambda a, b: b % a == 0, lambda a, b: b % a == 0, ("N", "N")),
        ("not {}", torch.logical_not, operator.not_, ("B",)),
        ("({} xor {})", torch.logical_xor, operator.xor, ("B", "B")),
    ],
}


def mixed(start, size, weights=None, **more):
    weights = iter([1.0] * 9 if weights is None else weights)
    rules = {
        symbol: [Rule(text, function, *children, weight=next(weights)) for text, function, _, children in own]
        for symbol, own in MIXED.items()
    }
    return ep.Grammar({start: rules[start]} | rules, size, **more)


def listed(start, most, weights, inputs):
    """Each program's text, prior, rules and values."""
    weights = iter(weights)
    weight = {rule[0]: next(weights) for own in MIXED.values() for rule in own}

    def value(function, arguments):
        try:
            return None if None in arguments else function(*arguments)
        except ZeroDivisionError:
            return None

    @cache
    def programs(symbol, size):
        found = []
        for text, _, function, children in MIXED[symbol]:
            chance = weight[text] / sum(weight[rule[0]] for rule in MIXED[symbol])
            for sizes in itertools.product(range(1, size), repeat=len(children)):
                for parts in itertools.product(*map(programs, children, sizes)) if sum(sizes) == size - 1 else ():
                    texts, chances, used, values = zip(*parts) if parts else ((), (), (), [inputs])
                    said = tuple(value(function, each) for each in zip(*values))
                    found.append((text.format(*texts), chance * math.prod(chances), sum(used, (text,)), said))
        return found

    return [program for size in range(1, most + 1) for program in programs(start, size)]


def hold(posterior, programs, log_row, rows):
    """Every query but prediction. `log_row(row, value)` is the log likelihood of one label. It returns the chances."""
    texts, weights, used, values = zip(*programs)
    terms = np.array([[-np.inf if said[i] is None else log_row(i, said[i]) for i in range(rows)] for said in values])
    log_priors = np.log(np.array(weights) / sum(weights))
    joints = log_priors + terms.sum(1)
    chances = np.exp(joints - logsumexp(joints))
    assert (posterior.size, posterior.coverage) == (len(programs), approx(sum(weights)))
    assert posterior.log_evidence.item() == approx(logsumexp(joints))
    assert posterior.entropy() == approx(entr(chances).sum())
    assert posterior.ties() == (joints > joints.max() - 1e-9).sum()
    by_text = dict(zip(texts, chances))
    top = posterior.top(12)
    assert len(set(map(str, top))) == len(top)
    assert [by_text[str(h)] for h in top] == approx(sorted(chances[chances > 0], reverse=True)[:12])
    assert posterior.score(str(top[-1])).probability == approx(by_text[str(top[-1])])
    without = [logsumexp(log_priors + np.delete(terms, i, 1).sum(1)) for i in range(rows)]
    assert posterior.loo().numpy() == approx(logsumexp(joints) - np.array(without))
    uses = posterior.marginals()
    assert uses.tolist() == approx([chances @ [each.count(rule) for each in used] for rule in uses.index])
    functions = defaultdict(float)
    for said, chance in zip(values, chances):
        functions[said[:rows]] += chance
    found = posterior.functions(3)
    assert found["probability"].tolist() == approx(sorted(filter(None, functions.values()), reverse=True)[:3])
    for h, chance in found.itertuples(index=False):
        assert functions[values[texts.index(str(h))][:rows]] == approx(chance)
    return chances


def given_defined(programs, chances, row):
    """The values that programs have on a row, and the chance of each given that there is one."""
    values, weights = np.array([(p[3][row], c) for p, c in zip(programs, chances) if p[3][row] is not None]).T
    return values, weights / weights.sum()


def a_problem(seed):
    random = np.random.default_rng(seed)
    return random, random.uniform(0.2, 3, 9).tolist(), random.integers(-3, 7, 4).tolist(), [0, -2, 9, 0]


@ENGINES
@settings(max_examples=4)
@given(seed=st.integers(0, 10**6))
def test_numbers_against_the_list(engine, seed):
    random, weights, x, new = a_problem(seed)
    y = random.normal(2, 2, 4)
    posterior = ep.infer(ep.Model(mixed("N", 6, weights), None, like.Normal(1.5)), x, y, engine=engine)
    programs = listed("N", 6, weights, x + new)
    chances = hold(posterior, programs, lambda i, value: -((y[i] - value) ** 2) / 4.5 - math.log(4.5 * math.pi) / 2, 4)
    predicted = posterior.predict(new)
    densities = predicted.log_prob([1.0, 40.0, -3.0, 2.0])
    for row, label in enumerate([1.0, 40.0, -3.0, 2.0]):
        values, shares = given_defined(programs, chances, 4 + row)
        assert predicted.mean[row].item() == approx(shares @ values)
        assert predicted.variance[row].item() == approx(shares @ (values - shares @ values) ** 2 + 1.5**2)
        assert densities[row].item() == approx(logsumexp(stats.norm.logpdf(label, values, 1.5), b=shares))


@ENGINES
@settings(max_examples=4)
@given(seed=st.integers(0, 10**6), size=st.sampled_from([3, 6]))
def test_bools_against_the_list(engine, seed, size):
    random, weights, x, new = a_problem(seed)
    y = random.random(4) < 0.5
    posterior = ep.infer(ep.Model(mixed("B", size, weights), None, like.LabelNoise(0.2)), x, y, engine=engine)
    programs = listed("B", size, weights, x + new)
    chances = hold(posterior, programs, lambda i, value: math.log(0.8 if value == y[i] else 0.2), 4)
    yes = np.array([0.2 + 0.6 * np.dot(*given_defined(programs, chances, 4 + row)) for row in range(4)])
    assert posterior.predict(new).probs[:, 1].numpy() == approx(yes)
    assert posterior.information(new).numpy() == approx(entr(yes) + entr(1 - yes) - entr([0.2, 0.8]).sum(), abs=1e-9)
    assert posterior.version_space_size() == sum(said[:4] == tuple(y) for *_, said in programs)


@ENGINES
def test_the_size_principle_counts_the_domain(engine):
    domain, examples = range(13), [4, 8, 12]
    model = ep.Model(mixed("B", 5, domain=domain), None, like.SizePrinciple())
    posterior = ep.infer(model, examples, engine=engine)
    programs = listed("B", 5, [1] * 9, list(domain))
    fits = [all(said[n] for n in examples) / max(said.count(True), 1) ** 3 for *_, said in programs]
    chances = np.array([prior for _, prior, _, _ in programs]) * fits
    assert posterior.log_evidence.exp().item() == approx(chances.sum() / posterior.coverage)
    expected = [np.dot(*given_defined(programs, chances, n)) for n in (6, 7)]
    assert posterior.predict([6, 7]).probs[:, 1].tolist() == approx(expected)


def test_rows_that_are_added_a_few_at_a_time(monkeypatch):
    model, x, new = ep.Model(mixed("N", 6), None, like.Normal()), [1, 2, 3], list(range(-6, 9))
    together = ep.infer(model, x, [2.5, 3.0, 1.0]).predict(new)
    monkeypatch.setattr("epicurus.inference.algorithms.charts.refining.GROWTH_BY_A_POINT", 1e-6)
    apart = ep.infer(model, x, [2.5, 3.0, 1.0]).predict(new)
    assert apart.mean.numpy() == approx(together.mean.numpy())
    assert apart.log_prob(new).numpy() == approx(together.log_prob(new).numpy())
    torch.manual_seed(0)
    errors = (apart.sample((2000,)).mean(0) - together.mean) / together.stddev
    assert errors.abs().max() < 4 / math.sqrt(2000)


@ENGINES
def test_a_row_on_which_only_light_programs_are_defined(engine):
    grammar = ep.Grammar({"N": [X, ONE, OVER]}, 3)
    posterior = ep.infer(ep.Model(grammar, None, like.Normal(0.001)), [1.0, 2.0], [1.0, 0.5], engine=engine)
    assert str(posterior.map()) == "(1 / x)"
    assert posterior.predict([0.0, 4.0]).mean.tolist() == approx([1.0, 0.25])
    assert posterior.predict([0.0, 4.0]).sample((3,))[:, 0].tolist() == approx([1.0] * 3, abs=0.01)
    assert posterior.map()([0.0, 4.0]).tolist() == approx([math.nan, 0.25], nan_ok=True)


def test_a_mixture_gives_undefined_programs_no_say_either():
    model = ep.Model(mixed("N", 5), priors.Mixture([priors.Productions(), priors.Uniform()]), like.Normal(1.0))
    fast, slow = (ep.infer(model, [1, 2], [2.0, 1.0], engine=engine) for engine in ("auto", "enumerate"))
    assert fast.predict([0, 3]).mean.numpy() == approx(slow.predict([0, 3]).mean.numpy())
    assert fast.functions(3)["probability"].tolist() == approx(slow.functions(3)["probability"].tolist())


def test_a_class_that_nothing_predicts_is_refused():
    grammar = ep.Grammar({"B": [Rule("{} > 0", lambda n: n > 0, "N")], "N": [Rule("1 / x", lambda x: 1 / x)]}, 2)
    with pytest.raises(ep.EpicurusError, match="row 2 has no prediction"):
        ep.infer(ep.Model(grammar), [1, -1], [True, False]).predict([3, 0])
    for engine, likelihood in itertools.product(["auto", "enumerate"], [like.LabelNoise(), like.LabelNoise(0.1)]):
        with pytest.raises(ep.EmptyVersionSpace, match="from row 2"):
            ep.infer(ep.Model(grammar, None, likelihood), [1, 0], [True, False], engine=engine)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda n: n * n * n * n, [3, 2**16], [81, None]),  # It wraps round to 0.
        (lambda n: n * n % 1_000_003, [10**9 + 7, 2**32], [(10**9 + 7) ** 2 % 1_000_003, None]),
        (lambda n: 2**n, [3, 64, -1, 53], [8, None, None, None]),
        (lambda n: 1 << n, [3, 64], [8, None]),
        (lambda n: 7 // (n - 1), [3, 1], [3, None]),
        (lambda n: 7 % n == 0, [7, 0], [1, None]),
        (lambda n: torch.div(7 + 0 * n, n, rounding_mode="floor"), [2, 0], [3, None]),
        (lambda n: np.floor_divide(7, n.numpy()), [2, 0], [3, None]),
        (lambda n: 1 / n, [3, 0], [1 / 3, None]),
        (lambda n: torch.where(n > 0, 0.1, 0.2), [3, 0], [0.1, 0.2]),
        (lambda n: torch.where(n > 0, 0.1, 0.2), [0.5, -0.5], [0.1, 0.2]),
        (lambda n: 7 // n.long(), [2.5, 0.5], [3, None]),
        (lambda n: (n > 0) + (n > 1), [2, 1, 0], [2, 1, 0]),
        (lambda n: (n > 0) - (n < 0), [0.5, -0.5], [1, -1]),
        (lambda n: 1 - (n > 0), [1, 0], [0, 1]),
        (operator.invert, [5, 0, 1], [-6, -1, -2]),
        (operator.neg, [1, 0], [-1, 0]),
        (torch.log, [1.0, 0.0, -1.0], [0, None, None]),
        (np.exp, [0.0, 1000.0], [1, None]),
        (torch.exp, [0.0, 1000.0], [1, None]),
    ],
)
@pytest.mark.parametrize("is_leaf", [True, False])
def test_what_has_no_value_is_undefined(function, x, expected, is_leaf):
    inner = [Rule("f", function)] if is_leaf else [Rule("f({})", function, "X")]
    # The parent would make a number even of NaN.
    rules = {"S": [Rule("{}!", lambda n: n.double().nan_to_num(5.0, 5.0, 5.0), "N")], "N": inner, "X": [X]}
    posterior = ep.infer(ep.Model(ep.Grammar(rules, 3), None, like.Normal(1.0)), x[:1], [0.0])
    wanted = approx([math.nan if each is None else each for each in expected], rel=1e-15, nan_ok=True)
    assert posterior.predict(x).mean.tolist() == wanted
    assert posterior.map()(x).tolist() == wanted


def test_the_two_zeros_are_one_and_rounding_merges_nothing():
    sign = Rule("sign {}", lambda n: torch.ones_like(n).copysign(n), "N")
    grammar = ep.Grammar({"S": [sign], "N": [X, Rule("-{}", torch.neg, "N")]}, 3)
    assert ep.infer(ep.Model(grammar, None, like.Normal(0.1)), [0.0], [1.0]).functions(2)["probability"].tolist() == [1]
    numbers = [Rule("0.1", 0.1), Rule("0.2", 0.2), Rule("0.3", 0.3), PLUS]
    equal = ep.Grammar({"B": [Rule("{} == {}", torch.eq, "N", "N")], "N": numbers}, 5)
    # In floats, 0.1 + 0.1 is 0.2, but 0.1 + 0.2 is not 0.3.
    assert ep.infer(ep.Model(equal), [0], [True]).version_space_size() == 5
    sums = ep.infer(ep.Model(ep.Grammar({"N": numbers}, 3), priors.Uniform(), like.Normal(0.001)), [0], [0.3])
    assert [(str(h), p) for h, p in sums.functions(1).itertuples(index=False)] == [("0.3", approx(1))]


def test_merging_does_not_trust_the_hash(monkeypatch):
    model, x, y = ep.Model(mixed("N", 6), None, like.Normal(1.0)), [1, 2, 5], [2.0, 1.0, 3.0]
    expected = ep.infer(model, x, y).log_evidence
    monkeypatch.setattr("epicurus.inference.algorithms.charts.words.multipliers", lambda n: np.zeros(n, np.uint64))
    assert ep.infer(model, x, y).log_evidence == expected


def test_counts_are_exact_far_beyond_128_bits():
    rules = [Rule("a", lambda x: x), Rule("not {}", torch.logical_not, "B"), Rule("({} ^ {})", operator.xor, "B", "B")]
    rules += [Rule(f"yes {n}", True) for n in range(20)]
    counts = [None, Counter({0b01: 1, 0b11: 20})]
    for size in range(2, 61):
        counts.append(Counter({3 ^ table: count for table, count in counts[-1].items()}))
        for left in range(1, size - 1):
            for (f, m), (g, n) in itertools.product(counts[left].items(), counts[size - 1 - left].items()):
                counts[size][f ^ g] += m * n
    model = ep.Model(ep.Grammar({"B": rules}, 60), priors.Uniform(), like.NoiseFree())
    posterior = ep.infer(model, [False, True], [False, True])
    assert posterior.ties() == posterior.version_space_size() == sum(level[0b01] for level in counts[1:]) > 2**150


def test_weights_that_underflow_as_products():
    rules = [Rule("1", 1), Rule("({} + {})", torch.add, "N", "N", weight=1e-200)]
    posterior = ep.infer(ep.Model(ep.Grammar({"N": rules}, 9), None, like.Normal(0.001)), [0], [5.0])
    assert posterior.log_evidence.item() == approx(math.log(14) + 4 * math.log(1e-200) + stats.norm.logpdf(0, 0, 0.001))
    assert (posterior.ties(), posterior.entropy()) == (14, approx(math.log(14)))
    assert posterior.predict([7]).mean.item() == approx(5)


@pytest.mark.parametrize(("start", "y"), [("N", [2.5, 1.0, 4.0]), ("B", [True, False, True])])
@pytest.mark.parametrize("x", [[1, 2, 3], [0, 2, 3]], ids=["all defined", "some undefined"])
def test_gradients_against_differences(start, y, x):
    def answers(settings):
        noise = like.Normal(settings[-1]) if start == "N" else like.LabelNoise(settings[-1] / 4)
        posterior = ep.infer(ep.Model(mixed(start, 5 if start == "N" else 4, settings[:-1]), None, noise), x, y)
        new = posterior.predict([0, 3, 7])
        predicted = [new.mean, new.log_prob([1.0, 2.0, 3.0])] if start == "N" else [new.probs[:, 1]]
        score = torch.as_tensor(posterior.score("x" if start == "N" else "odd").log_prior, dtype=torch.float64)
        return torch.cat([posterior.log_evidence[None], score[None], posterior.loo(), *predicted])

    at = torch.linspace(0.5, 1.4, 10, dtype=torch.float64)
    direction = torch.randn(10, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    expected = (answers(at + 1e-6 * direction) - answers(at - 1e-6 * direction)) / 2e-6
    found = torch.autograd.functional.jacobian(answers, at) @ direction
    assert found.numpy() == approx(expected.numpy(), abs=1e-7)


def test_a_polynomial_is_found_among_billions_of_programs():
    grammar = ep.Grammar({"N": [X, ONE, Rule("2", 2), Rule("3", 3), PLUS, MINUS, TIMES]}, 13)
    x = np.arange(-5, 7)
    posterior = ep.infer(ep.Model(grammar, None, like.Normal(0.2)), x, x**3 - 2 * x + 3.1)
    assert posterior.size == sum(math.comb(2 * n, n) // (n + 1) * 3**n * 4 ** (n + 1) for n in range(7)) > 1e9
    assert eval(str(posterior.map()), {"x": 10}) == 983
    assert posterior.predict([10, 0.5]).mean.tolist() == approx([983, 2.125])
    assert {eval(str(h), {"x": 10}) for h in posterior.sample(20, seed=0)} == {983}


def test_the_size_is_chosen_from_the_inputs_and_the_budget():
    model, x = ep.Model(ep.Grammar({"N": [X, ONE, PLUS, TIMES]})), [1, 2, 3]
    small, other = (ep.infer(model, x, y, budget=3e8) for y in ([2.0, 4.0, 7.0], [0.5, 0.1, 9.0]))
    size = small.model.space.max_size
    assert 3 < size == other.model.space.max_size < ep.infer(model, x, [2.0, 4.0, 7.0], budget=2e9).model.space.max_size
    assert small.coverage == approx(sum(math.comb(2 * n, n) / (n + 1) / 2 ** (2 * n + 1) for n in range(size // 2 + 1)))
    assert f"up to {size} rules, which cover {100 * small.coverage:.4g}%" in repr(small)
    finite = ep.infer(ep.Model(ep.Grammar({"S": [PLUS], "N": [X, ONE]})), x, [2.0, 4.0, 6.0])
    assert (finite.model.space.max_size, finite.coverage) == (3, 1)
    own = ep.infer(ep.Model(model.space, priors.Custom(lambda h: -h.size)), x, [2.0, 4.0, 7.0], budget=3e8)
    assert own.engine == "enumerate"
    laplace = like.Custom(lambda values: torch.distributions.Laplace(values, 1.0))
    assert ep.infer(ep.Model(model.space, None, laplace), x, [2.0, 4.0, 7.0], budget=3e8).size == small.size
    with pytest.raises(ep.OverBudget, match=r"e\d+ programs.*smaller max_size"):
        ep.infer(ep.Model(ep.Grammar({"N": [X, ONE, PLUS, MINUS, TIMES]}, 99)), x, [2.0, 4.0, 7.0], budget=1e9)


def test_the_description_length_names_each_rule():
    posterior = ep.infer(ep.Model(mixed("N", 4), priors.DescriptionLength()), [1, 2], [2.5, 1.0])
    extra = posterior.score("(x if odd else 2)").bits[0] - posterior.score("x").bits[0]
    assert extra == approx(2 * math.log2(5) + 2)


@ENGINES
def test_whole_numbers_as_classes(engine):
    rules = [X, ONE, PLUS]
    posterior = ep.infer(ep.Model(ep.Grammar({"N": rules}, 3), None, like.NoiseFree()), [1, 2], [2, 3], engine=engine)
    assert (posterior.classes, {str(h) for h in posterior.top()}) == ([2, 3], {"(x + 1)", "(1 + x)"})
    counts = ep.infer(ep.Model(ep.Grammar({"N": [X, ONE, MINUS]}, 3), None, like.Poisson()), [3], [0], engine=engine)
    assert counts.score("(1 - x)").probability == 0  # No rate is negative.


def test_programs_are_named_back_as_they_print():
    posterior = ep.infer(ep.Model(mixed("N", 7)), [1, 2], [2.5, 1.0])
    for h in posterior.after(0).sample(30, seed=0):
        assert posterior.hypothesis(str(h)) == posterior.hypothesis(h.definition) == h
    assert posterior.hypothesis("(x if odd else 2)").definition == ("({1} if {0} else {2})", "odd", "x", "2")
    for text, complaint in [("x + 2", "not a program"), ("((x + 2) + ((x + 2) + x))", "9 rules")]:
        with pytest.raises(ep.EpicurusError, match=complaint):
            posterior.score(text)
    bare = ep.infer(ep.Model(ep.Grammar({"N": [X, Rule("{} - {}", torch.sub, "N", "N")]}, 5)), [1, 2], [2.5, 1.0])
    with pytest.raises(ep.EpicurusError, match="can be read as"):
        bare.score("x - x - x")
    assert bare.hypothesis(("{} - {}", "x", "x - x"))([4]).tolist() == [4]


@pytest.mark.parametrize(
    ("x", "read"),
    [
        (pd.DataFrame({"a": [1, 2, 4], "b": list("pqr")}, index=[7, 5, 6]), lambda x: x["a"]),
        ({"a": [1, 2, 4]}, lambda x: x.a),
        ([{"a": 1}, {"a": 2}, {"a": 4}], lambda x: x["a"].to_numpy()),
        (np.array([[0, 1], [0, 2], [0, 4]], np.float32), lambda x: x[:, 1].abs()),
        ([[0, 1], [0, 2], [0, 4]], lambda x: x[:, 1].abs()),
        (pd.Series([1, 2, 4]), torch.abs),
        (["a", "bb", "cccc"], lambda x: x.str.len()),
        ([{1}, {1, 2}, {1, 2, 3, 4}], lambda x: x.map(len)),
        (pd.Series([[0], [0, 0], [0, 0, 0, 0]]), lambda x: x.map(len)),
    ],
)
def test_a_leaf_gets_the_rows_in_their_natural_form(x, read):
    posterior = ep.infer(ep.Model(ep.Grammar({"N": [Rule("v", read), PLUS]}, 3), None, like.Normal(0.1)), x, [2, 4, 8])
    assert posterior.predict(x).mean.tolist() == approx([2, 4, 8])


SIZES = pd.CategoricalDtype(["small", "middling", "large"], ordered=True)


@pytest.mark.parametrize(
    ("trained", "new", "read", "expected"),
    [
        (np.array([3, 4], np.uint8), np.array([1, 200], np.uint8), lambda c: 2 * c - 3, [-1, 397]),
        (np.array([0.1, 0.3], np.float32), np.array([0.2, 0.7], np.float32), lambda c: c, [0.2, 0.7]),
        (["1", "2+"], [1, 3], lambda c: c.isin(["1", "3"]), [1, 1]),
        (["a", "b"], pd.Categorical(["b", None]), lambda c: c == "b", [1, 0]),
        ([math.nan, math.nan], ["b", "a"], lambda c: c == "b", [1, 0]),
        ([1, 2], ["2", "5"], lambda c: c == 2, [1, 0]),
        ([1, 2], [3.0, 4.0], lambda c: c & 1, [1, 0]),
        ([1, 2], [0.5, 4.0], lambda c: c, [0.5, 4]),
        ([True, False], [0, 1], operator.invert, [1, 0]),
        (pd.Categorical(["p", "q"]), pd.Categorical(["q", "r"]), lambda c: c.cat.codes, [1, 2]),
        (pd.Categorical(["p", "q"]), ["r", None], lambda c: c == "q", [0, 0]),
        (pd.Categorical(["small", "large"], dtype=SIZES), ["large", "tiny"], lambda c: c > "middling", [1, 0]),
    ],
)
def test_a_value_means_the_same_in_any_dtype(trained, new, read, expected):
    model = ep.Model(ep.Grammar({"N": [Rule("v", lambda x: read(x["c"]))]}, 1), None, like.Normal(1.0))
    rows = pd.DataFrame({"c": new})
    assert ep.infer(model, pd.DataFrame({"c": trained}), [0.0, 1.0]).map()(rows).tolist() == expected
    assert rows.equals(pd.DataFrame({"c": new}))


def test_columns_of_zeros_and_ones_serve_as_bools():
    x = pd.DataFrame(itertools.product([0, 1], repeat=2), columns=["a", "b"])
    rules = [Rule(name, operator.itemgetter(name)) for name in x]
    rules += [Rule("not {}", operator.invert, "B"), Rule("({} or {})", torch.logical_or, "B", "B")]
    posterior = ep.infer(ep.Model(ep.Grammar({"B": rules}, 4), None, like.NoiseFree()), x, [1, 1, 0, 1])
    assert {str(h) for h in posterior.top()} == {"(not a or b)", "(b or not a)"}
    with pytest.raises(ep.EpicurusError, match="row 1 makes the Boolean rule 'a' give 2"):
        posterior.predict(pd.DataFrame({"a": [2], "b": [0]}))


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Rule("f({})", torch.neg, "M"), r"'f\({}\)' has the child 'M', which derives nothing"),
        (lambda: Rule("f({})", torch.add, "N", "N"), r"'f\({}\)' has 2 children, so its text"),
        (lambda: Rule("f({})", lambda a, b: a, "N"), r"'f\({}\)' has 1 child, so its function must take"),
        (lambda: Rule("f({})", torch.add, "N"), r"'f\({}\)' fails with TypeError"),
        (lambda: Rule("f({})", math.sin, "N"), r"'f\({}\)' fails with .* one tensor for each child"),
        (lambda: Rule("f({})", torch.sum, "N"), r"'f\({}\)' must give one value for each row"),
        (lambda: Rule("f({})", lambda n: n.cumsum(-1), "N"), r"'f\({}\)' gives a row one value alone"),
        (lambda: Rule("f({})", lambda n: n - n.max(), "N"), r"'f\({}\)' gives a row one value alone"),
        (lambda: Rule("f({})", lambda n: torch.rand(len(n)), "N"), r"'f\({}\)' gives a row one value alone"),
        (lambda: Rule("f({})", 3, "N"), r"'f\({}\)' has children, so it needs a function"),
        (lambda: Rule("f", lambda: 3), "'f' has no children, so its function must take one argument"),
        (lambda: Rule("f", lambda x: x[:2]), "'f' must give one value for each row"),
        (lambda: Rule("f", lambda x: x - x.min()), "'f' gives a row one value alone"),
        (lambda: Rule("f", lambda x: x.age), "'f' fails with .* a tensor of shape"),
        (lambda: Rule("f", lambda x: ["a"] * len(x)), "'f' must give bools or numbers"),
        (lambda: Rule("f", "a"), "'f' needs a function of the rows"),
        (lambda: Rule("f", 1, weight=-1), "the weight of the rule 'f' must be at least 0"),
        (lambda: Rule("f({})", lambda n: 1 if n else 0, "N"), r"torch.where\(test, a, b\) for if"),
        (lambda: Rule("f({})", torch.tensor(2.0, requires_grad=True).mul, "N"), "values that ask for a gradient"),
        (lambda: Rule("f", torch.tensor(2.0, requires_grad=True).mul), "'f' gives values that ask for a gradient"),
        (lambda: Rule("x", 1), "'x' is written twice"),
    ],
)
def test_an_error_names_the_rule(make, complaint):
    with pytest.raises(ep.EpicurusError, match=complaint):
        ep.infer(ep.Model(ep.Grammar({"N": [X, make()]}, 3)), [1, 2, 4], [0.5, 1.0, 2.0])


BITS = pd.DataFrame(itertools.product([0, 1], repeat=2), columns=["a", "b"])
COLUMNS = [Rule(name, operator.itemgetter(name)) for name in BITS]


@pytest.mark.parametrize(
    "rule",
    [
        Rule("not a", lambda x: ~x.a),
        Rule("not {}", operator.invert, "B"),
        Rule("{} -> {}", lambda a, b: ~a | b, "B", "B"),
    ],
)
def test_not_of_a_whole_number_is_refused(rule):
    with pytest.raises(ep.EpicurusError, match="applies ~ to the whole numbers 0 and 1"):
        ep.infer(ep.Model(ep.Grammar({"S": [rule], "B": COLUMNS}, 3)), BITS, [1, 1, 0, 0])


def test_zeros_and_ones_that_are_added_stay_numbers():
    rules = [*COLUMNS, PLUS, Rule("({} > {})", torch.gt, "N", "N")]
    posterior = ep.infer(ep.Model(ep.Grammar({"N": rules}, 3), None, like.Normal(0.01)), BITS, [0, 1, 1, 2])
    assert posterior.predict(BITS).mean.tolist() == approx([0, 1, 1, 2])


def test_functions_that_share_a_loops_variable_are_refused():
    multiples = {f"m{k}": lambda x: x % k == 0 for k in (2, 3)}  # noqa: B023
    with pytest.raises(ep.EpicurusError, match=r"rules 'm2' and 'm3' compute the same thing.* k=k"):
        ep.Grammar({"B": [Rule(*each) for each in multiples.items()]})
    with pytest.raises(ep.EpicurusError, match="hypotheses 'm2' and 'm3' compute the same thing"):
        ep.Explicit(multiples)
    synonyms = ep.Explicit(dict.fromkeys(["m3", "thirds"], multiples["m3"]))
    assert ep.infer(ep.Model(synonyms), [3], [True]).ties() == 2


def test_a_row_that_no_program_has_a_value_on_is_named():
    with pytest.raises(ep.EpicurusError, match="whether row 2 has a missing value"):
        ep.infer(ep.Model(ep.Grammar({"N": [X, PLUS]}, 3)), [1, None, 2], [0.5, 1.0, 2.0])


def test_a_table_as_the_domain_of_no_examples_and_of_those_with_other_columns():
    rules = [Rule(name, lambda x, name=name: x[name] == 1) for name in BITS]
    model = ep.Model(ep.Grammar({"B": rules}, 1, BITS), None, like.SizePrinciple())
    assert ep.infer(model, []).predict(BITS).probs[:, 1].tolist() == approx([0, 0.5, 0.5, 1])
    for examples, _, h in ep.generate(model, [], count=4, rows=3, return_hypothesis=True):
        assert examples[str(h)].tolist() == [1, 1, 1]
    timed = ep.infer(model, BITS[2:].assign(seconds=[0.3, 0.4]))
    assert timed.log_evidence.item() == approx(math.log(1 / 2 * 1 / 4))
    assert timed.predict(BITS).probs[:, 1].tolist() == approx([0, 0, 1, 1])


def test_a_likelihood_that_cannot_take_every_value_is_told_so():
    model = ep.Model(ep.Grammar({"N": [X, ONE, MINUS]}, 3), None, like.Custom(torch.distributions.Poisson))
    with pytest.raises(ep.EpicurusError, match="bring them into range"):
        ep.infer(model, [1, 2, 3], [0, 1, 3])


def test_a_symbol_that_derives_nothing_is_refused():
    with pytest.raises(ep.EpicurusError, match=r"'\({} \+ {}\)' never ends, so the symbol 'N' derives nothing"):
        ep.Grammar({"S": [X, Rule("-{}", torch.neg, "N")], "N": [PLUS]})
    with pytest.raises(ep.EpicurusError, match="smallest program uses 3 rules"):
        ep.Grammar({"S": [PLUS], "N": [X]}, 2)


def test_labels_are_drawn_from_the_programs_that_are_defined():
    model = ep.Model(ep.Grammar({"N": [X, ONE, OVER]}, 3), priors.Uniform(), like.Normal(1e-6))
    torch.manual_seed(0)
    drawn = Counter(map(tuple, ep.Marginal(model, [0.0, 2.0]).sample((400,)).round().tolist()))
    assert drawn.keys() == {(0, 2), (1, 1)}  # x or x / 1, and 1 or 1 / 1.
    assert stats.binomtest(drawn[0, 2], 400).pvalue > 1e-3
    with pytest.raises(ep.EpicurusError, match="no labels can be drawn"):
        ep.Marginal(ep.Model(ep.Grammar({"S": [OVER], "N": [X]}, 3), None, like.Normal(1.0)), [0.0]).sample()


def test_examples_are_drawn_from_the_domain():
    model = ep.Model(mixed("B", 3, domain=range(1, 13)), None, like.SizePrinciple())
    for examples, _ in ep.generate(model, [1, 2, 3], 5):
        assert ep.infer(model, examples).version_space_size() > 0
    with pytest.raises(ep.EpicurusError, match="not in the domain"):
        ep.infer(model, [4, 20])


def test_a_weight_for_each_task():
    def model(weight):
        return ep.Model(ep.Grammar({"N": [X, Rule("1", 1, weight=weight), PLUS]}, 5), None, like.Normal(1.0))

    y = torch.tensor([[2.0, 3.0], [2.0, 4.5]], dtype=torch.float64)
    together = ep.Marginal(model(torch.tensor([0.5, 4.0])), [1, 2]).log_prob(y)
    assert together.tolist() == approx(
        [ep.infer(model(w), [1, 2], own).log_evidence.item() for w, own in zip([0.5, 4.0], y)]
    )


def test_a_grammar_among_other_models():
    x, y = [0.0, 1.0, 2.0], [1.1, 1.9, 3.2]
    sums, ratios = (ep.Model(ep.Grammar({"N": [X, ONE, rule]}, 5), None, like.Normal(1.0)) for rule in (PLUS, OVER))
    union = ep.Union({"sums": sums, "ratios": ratios})
    fast, slow = (ep.infer(union, x[1:], y[1:], engine=engine) for engine in ("auto", "enumerate"))
    assert fast.predict([0.0, 5.0]).mean.numpy() == approx(slow.predict([0.0, 5.0]).mean.numpy())
    assert ep.compare(union.models, x, y).average.weights.idxmax() == "sums"
    path = ep.penalty_path(sums, x, y)
    assert [str(path.at(nats).map()) for nats in (0.1, 9)] == ["(x + 1)", "x"]
    history = ep.infer(ratios, x, y).history()
    assert [step.score("(1 / x)").probability > 0 for step in history] == [True, False, False, False]


def test_enumeration_in_tasks_and_under_a_likelihood_that_reads_the_rows():
    grammar = ep.Grammar({"N": [X, ONE, OVER]}, 5)
    model, x, y, new = ep.Model(grammar, None, like.Normal(1.0)), [1.0, 2.0], [1.1, 0.4], [0.0, 3.0]
    expected = ep.infer(model, x, y)
    reads_rows = like.Custom(lambda values, rows: torch.distributions.Normal(values, 1.0 + 0 * rows))
    with ThreadPoolExecutor(1) as pool:
        for other in (
            ep.infer(model, x, y, engine="enumerate", executor=pool),
            ep.infer(ep.Model(grammar, None, reads_rows), x, y),
        ):
            assert other.predict(new).mean.numpy() == approx(expected.predict(new).mean.numpy())
            assert other.predict(new).log_prob(y).numpy() == approx(expected.predict(new).log_prob(y).numpy())
            assert other.functions(2)["probability"].tolist() == approx(expected.functions(2)["probability"].tolist())
