"""The number game: one example gives a spread of guesses, and four pick out a rule."""

import matplotlib.pyplot as plt
from common import show

import epicurus as ep


def run(small):
    numbers = range(1, 101)
    concepts = {"even": set(numbers[1::2]), "odd": set(numbers[::2]), "all": set(numbers)}
    concepts["squares"] = {n * n for n in range(1, 11)}
    concepts |= {f"multiples of {k}": set(numbers[k - 1 :: k]) for k in range(3, 11)}
    concepts |= {f"ends in {k}": set(numbers[k - 1 :: 10]) for k in range(1, 10)}
    concepts |= {f"powers of {k}": {k**n for n in range(1, 7) if k**n <= 100} for k in range(2, 11)}
    odd_ones = {
        "powers of 2, and 37": concepts["powers of 2"] | {37},
        "powers of 2 but 32": concepts["powers of 2"] - {32},
    }
    weights = dict.fromkeys(concepts, 0.1) | {"even": 0.5, "odd": 0.5} | dict.fromkeys(odd_ones, 0.001)
    model = ep.Model(ep.Explicit(concepts | odd_ones), ep.priors.Weights(weights), ep.likelihoods.SizePrinciple())

    figure, panels = plt.subplots(3, 2, figsize=(11, 7.5), width_ratios=[1, 1.6])
    findings = {}
    for (left, right), examples in zip(panels, ([16], [16, 8, 2, 64], [60, 80, 10, 30])):
        posterior = ep.infer(model, examples)
        posterior.plot(left).set_title(f"Given {examples}")
        right.bar(numbers, posterior.predict(numbers).probs[:, 1].numpy())
        right.set(xlabel="number", ylabel="P(it is in the concept)")
        findings[f"given {examples}"] = str(posterior.map()), round(posterior.score(posterior.map()).probability, 6)
    return findings, figure


if __name__ == "__main__":
    show(run)
