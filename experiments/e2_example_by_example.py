"""Each example drops the hypotheses that it refutes to zero, and the survivors rise to 1 / |VS|."""

import matplotlib.pyplot as plt
from common import show

import epicurus as ep


def run(small):
    x, y = ep.example("enjoysport")
    model = ep.Model(ep.Conjunctions(), ep.priors.Uniform(), ep.likelihoods.NoiseFree())
    history = ep.infer(model, x, y).history()

    # Follow the hypotheses that survive the first example, longest-lived first.
    followed = sorted(history[1].top(100), key=lambda h: -sum(step.score(h).probability > 0 for step in history))
    figure, panels = plt.subplots(len(history), sharex=True, figsize=(7, 7))
    sizes, gap = [step.version_space_size() for step in history], 0.0
    for seen, (step, size, ax) in enumerate(zip(history, sizes, panels)):
        chances = [step.score(h).probability for h in followed]
        gap = max(gap, *(abs(chance - 1 / size) for chance in chances if chance))
        ax.bar(range(len(followed)), chances)
        ax.set(ylim=(0, 0.18), ylabel="P(h | D)", title=f"After {seen} examples: {size} survive, each at 1/{size}")
    panels[-1].set_xlabel("the 64 conjunctions that fit the first example")
    return {"survivors": sizes, "largest gap from 1 / |VS|": gap}, figure


if __name__ == "__main__":
    show(run)
