"""Every query by brute force, from one trace of the Pyro model with h set to each of its values. It uses no engine."""

import numpy as np
import pandas as pd
import torch
from pyro import poutine
from scipy.special import entr, logsumexp


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-9)


class Oracle:
    def __init__(self, model, x, y):
        self.problem = model.bind(x, y)
        index = torch.arange(self.problem.hypotheses.count)
        self.codes = self.problem.hypotheses.decode(index)
        trace = poutine.trace(poutine.condition(model, {"h": index[:, None]})).get_trace(x, y)
        h, labels = trace.nodes["h"], trace.nodes["y"]
        self.log_priors = h["fn"].log_prob(h["value"])[:, 0].numpy()
        self.log_likelihoods = labels["fn"].log_prob(labels["value"]).sum(-1).numpy()
        self.log_joints = self.log_priors + self.log_likelihoods
        self.log_evidence = logsumexp(self.log_joints)
        self.number = {tuple(code): number for number, code in enumerate(self.codes.tolist())}

    @property
    def chances(self):
        return np.exp(self.log_joints - self.log_evidence)

    def log_evidence_without(self, row):
        others = torch.tensor([other for other in range(self.problem.rows) if other != row])
        return logsumexp(self.log_priors + self.problem.select(others).log_likelihood(self.codes).numpy())

    def hold(self, posterior, x_new):
        """Assert that every query of a posterior gives the brute-force answer."""
        assert posterior.size == len(self.codes)
        close(posterior.log_evidence, self.log_evidence)
        close(posterior.entropy(), entr(self.chances).sum())
        self.hold_ranking(posterior)
        self.hold_predictions(posterior, x_new)
        assert all(self.chances[self.number[h.code]] > 0 for h in posterior.sample(5, seed=0))
        close(posterior.after(0).log_evidence, 0)
        if not posterior.evidence_kind.startswith("unnormalised"):
            loo = posterior.loo()
            for row in (1, posterior.rows - 1):
                close(loo[row], self.log_evidence - self.log_evidence_without(row))

    def hold_marginals(self, posterior):
        hypotheses = self.problem.hypotheses
        expected = hypotheses.tabulate(hypotheses.tally(self.codes, torch.from_numpy(self.chances)))
        pd.testing.assert_frame_equal(pd.DataFrame(posterior.marginals()), pd.DataFrame(expected), rtol=0, atol=1e-9)

    def hold_ranking(self, posterior):
        possible = np.sort(self.log_joints[self.log_joints > -np.inf])[::-1]
        top = posterior.top(4)
        numbers = [self.number[h.code] for h in top]
        assert len(set(numbers)) == len(numbers)
        close(self.log_joints[numbers], possible[:4])
        score = posterior.score(top[-1].definition)
        close(
            [score.log_prior, score.log_likelihood], [self.log_priors[numbers[-1]], self.log_likelihoods[numbers[-1]]]
        )
        tied = self.log_joints > possible[0] - 1e-9
        assert posterior.ties() == tied.sum()
        assert posterior.map().size == self.problem.hypotheses.size(self.codes[tied]).min()
        close(self.log_likelihoods[self.number[posterior.maximum_likelihood().code]], self.log_likelihoods.max())

    def hold_predictions(self, posterior, x_new):
        if self.problem.labels.predicted == "row":
            expected = self.problem.prediction(
                x_new, lambda rows: self.log_mean(self.problem.predictive(self.codes, rows))
            )
            answer = "mean" if posterior.classes is None else "probs"
            close(getattr(posterior.predict(x_new), answer), getattr(expected, answer))
            return
        ours, alive = posterior.predict(x_new), self.chances > 0
        each, chances = self.problem.predictive(self.codes, self.problem.encode(x_new)), self.chances[alive]
        if posterior.classes is not None:
            average = self.log_mean(each).softmax(-1).numpy()
            close(ours.probs, average)
            within = chances @ self.problem.uncertainty(self.codes, self.problem.encode(x_new))[alive].numpy()
            close(posterior.information(x_new), np.maximum(entr(average).sum(-1) - within, 0))
            return
        means, variances = each.mean.numpy()[alive], each.variance.numpy()[alive]
        close(ours.mean, chances @ means)
        close(ours.variance, chances @ (variances + (means - chances @ means) ** 2))
        labels = torch.ones(len(x_new), dtype=torch.float64)
        close(ours.log_prob(labels), self.log_mean(each.log_prob(labels)))

    def log_mean(self, log_values):
        alive = self.log_joints > -np.inf
        log_chances = torch.from_numpy(self.log_joints[alive] - self.log_evidence)
        return (log_values[alive].movedim(0, -1) + log_chances).logsumexp(-1)
