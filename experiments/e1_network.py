"""Learning is inference in the network h -> y <- x, and P(x) cancels from the prediction."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pyro.infer.inspect
from common import show

import epicurus as ep


def run(small):
    # H is declared beforehand: three probabilities of y = 1, one for each value of x.
    chances = np.array([[0.1, 0.5, 0.9], [0.9, 0.5, 0.1], [0.5, 0.5, 0.5]])
    prior, p_x = np.array([0.2, 0.3, 0.5]), np.array([0.7, 0.2, 0.1])
    model = ep.Model(ep.Explicit(chances), ep.priors.Weights(prior))

    # Three factorisations of P(h, x, y), for every pair of examples.
    gap = 0.0
    for x, y in itertools.product(itertools.product(range(3), repeat=2), itertools.product([0, 1], repeat=2)):
        posterior, inputs = ep.infer(model, list(x), list(y)), p_x[list(x)].prod()
        forward = prior * inputs * np.where(y, chances[:, x], 1 - chances[:, x]).prod(1)  # P(h) P(x) P(y | x, h)
        backward = inputs * posterior.log_evidence.exp().item() * posterior.marginals()  # P(x) P(y | x) P(h | x, y)
        first = posterior.after(1)  # One example at a time: P(x1) P(y1 | x1) P(x2) P(y2 | x2, x1, y1) P(h | D)
        stepwise = inputs * first.log_evidence.exp() * first.predict([x[1]]).probs[0, y[1]]
        gap = max(gap, abs(forward - backward).max(), abs(forward - stepwise.item() * posterior.marginals()).max())

    # A prediction from the whole joint, under two different P(x), against the library's, which has none.
    def from_the_joint(p_x):
        joint = prior * p_x[0] * (1 - chances[:, 0]) * p_x[2] * np.stack([1 - chances[:, 2], chances[:, 2]])
        return joint[1].sum() / joint.sum()

    ours = ep.infer(model, [0], [0]).predict([2]).probs[0, 1].item()
    moved = max(abs(from_the_joint(each) - ours) for each in (p_x, p_x[::-1]))

    # The arrows are those that Pyro finds by running the model; `pyro.render_model` draws the same with Graphviz.
    parents = pyro.infer.inspect.get_model_relations(model, ([0, 1], [0, 1], [2, 2]))["sample_sample"]
    arrows = sorted((parent, child) for child in parents for parent in parents[child])
    places = {"x": (0, 1), "h": (1, 1), "x_query": (2, 1), "y": (0.5, 0), "y_query": (1.5, 0)}
    figure, ax = plt.subplots(figsize=(6, 3.2))
    for name, place in places.items():
        ax.scatter(*place, s=3000, facecolor="white" if name in ("h", "y_query") else "lightgrey", edgecolor="black")
        ax.text(*place, name, ha="center", va="center")
    for parent, child in arrows:
        ax.annotate(
            "",
            places[child],
            places[parent],
            arrowprops={"arrowstyle": "-|>", "shrinkA": 28, "shrinkB": 28, "color": "black"},
        )
    ax.set(xlim=(-0.4, 2.4), ylim=(-0.35, 1.35), title="The learning problem (shaded sites are observed)")
    ax.set_axis_off()
    return {
        "arrows": arrows,
        "largest gap between factorisations": gap,
        "effect of P(x) on a prediction": moved,
    }, figure


if __name__ == "__main__":
    show(run)
