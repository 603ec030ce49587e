"""MAP is penalised maximum likelihood, and with no penalty it overfits."""

import numpy as np
from common import BLUE, GREEN, GREY, RED, show, slide

import epicurus as ep

# A shop's usual sales: they rise during an offer, and stay a little higher after it.
USUAL = np.repeat([20, 35, 26], [14, 12, 14])
DAYS = np.arange(1, len(USUAL) + 1)
NOISE = 3.0
PENALTIES = {"No penalty": 0, "A fair penalty": 6, "Too much": 80}


def sales():
    """The days' sales, and their posterior at each penalty. A hypothesis gives each day a level from 10 to 45."""
    sold = np.random.default_rng(0).normal(USUAL, NOISE).round()
    model = ep.Model(ep.Smooth(levels=range(10, 46)), likelihood=ep.likelihoods.Normal(sd=NOISE))
    return sold, ep.penalty_path(model, DAYS, sold)


def draw_fits(sold, best):
    errors = [np.abs(h(DAYS) - USUAL).mean() for h in best.values()]
    none, fair, _ = best.values()
    figure, panels = slide(
        f"With no penalty the best curve follows the noise, in {none.size:.0f} steps; "
        f"a fair penalty finds the {fair.size:.0f} real ones",
        columns=len(best),
        sharey=True,
        holds=fair.size == np.count_nonzero(np.diff(USUAL)) and np.argmin(errors) == 1,
    )
    for ax, (name, h), error in zip(panels, best.items(), errors):
        ax.step(DAYS, USUAL, where="mid", color="0.8", linewidth=9, label="the truth, from which errors are measured")
        ax.step(DAYS, h(DAYS), where="mid", color=RED, label="the most probable curve")
        ax.plot(DAYS, sold, "o", color="black", markersize=5, label="the data")
        ax.set(title=f"{name}: λ = {PENALTIES[name]}\nmean error: {error:.1f} loaves", xlabel="day")
    panels[0].set_ylabel("loaves sold")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure, errors


def draw_scores(path, best):
    """The curves that win at some λ, each scored at three values of it."""
    curves = path.table()["hypothesis"]
    sizes = [h.size for h in curves]
    posteriors = {name: path.at(nats) for name, nats in PENALTIES.items()}
    scores = {name: [posterior.score(h) for h in curves] for name, posterior in posteriors.items()}
    winners = [int(np.argmax([score.log_joint for score in each])) for each in scores.values()]
    figure, panels = slide(
        "Log likelihood + log prior = score: as the penalty λ grows, the best curve has "
        + ", then ".join(f"{sizes[winner]:.0f}" for winner in winners)
        + " steps",
        columns=len(best),
        sharey=True,
        holds=[sizes[winner] for winner in winners] == [h.size for h in best.values()],
    )
    terms = {
        "log_likelihood": ("log likelihood (fit)", BLUE, "--"),
        "log_prior": ("+ log prior (constant − λ · steps)", GREEN, ":"),
        "log_joint": ("= score", RED, "o-"),
    }
    for ax, (name, each), winner in zip(panels, scores.items(), winners):
        for term, (label, colour, look) in terms.items():
            ax.plot(sizes, [getattr(score, term) for score in each], look, color=colour, label=label, markersize=5)
        top = each[winner]
        ax.plot(sizes[winner], top.log_joint, "*", color="black", markersize=22, clip_on=False, label="best")
        fit, prior = round(top.log_likelihood), round(top.log_prior)
        total = f"{fit} − {-prior} = {fit + prior}".replace("-", "−")
        ax.set(title=f"{name}: λ = {PENALTIES[name]}\n★ {total}", xlabel="steps in the curve", ylim=(-360, 10))
        ax.axhline(0, color=GREY, linewidth=0.8)
    panels[0].set_ylabel("log probability (higher is better)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def trees(small):
    """The same for decision trees: two of the yes-or-no columns decide the label, and 15% of the labels are wrong."""
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (5080, 10 if small else 14))
    y = (x[:, 0] & x[:, 1]) ^ (random.random(len(x)) < 0.15)
    (x, x_test), (y, y_test) = np.split(x, [80]), np.split(y, [80])

    path = ep.penalty_path(ep.Model(ep.Trees(4)), x, y)
    table, chosen = path.table(), path.best().map()
    seen, unseen = ([np.mean(h(a) != b) for h in table["hypothesis"]] for a, b in ((x, y), (x_test, y_test)))
    error = np.mean(chosen(x_test) != y_test)
    figure, ax = slide(
        f"With no penalty the best tree is wrong on {unseen[0]:.0%} of new cases; with one, on {error:.0%}",
        holds=error < unseen[0],
    )
    ax.plot(table["size"], unseen, "s-", color=RED, label="new cases")
    ax.plot(table["size"], seen, "o-", color=BLUE, label=f"the {len(x)} examples learnt from")
    ax.axvline(chosen.size, color=GREY, linestyle=":", label="the penalty that the examples favour")
    ax.set(xlabel="questions in the best tree, as the penalty falls to 0", ylabel="wrong answers", ylim=(0, None))
    ax.yaxis.set_major_formatter("{x:.0%}")
    ax.legend()
    return figure, {
        "the best tree changes at": np.round(path.breakpoints, 2).tolist(),
        "splits at λ = 0": int(table["size"][0]),
        "errors on new rows at λ = 0": unseen[0],
        "splits at the λ with most evidence": chosen.size,
        "errors on new rows there": error,
    }


def run(small):
    sold, path = sales()
    best = {name: path.at(nats).map() for name, nats in PENALTIES.items()}
    fits, errors = draw_fits(sold, best)
    overfitting, findings = trees(small)
    findings["steps in the best curve"] = [h.size for h in best.values()]
    findings["its mean distance from the truth"] = np.round(errors, 2).tolist()
    return findings, {"penalty_fits": fits, "penalty_scores": draw_scores(path, best), "penalty_trees": overfitting}


if __name__ == "__main__":
    show(run)
