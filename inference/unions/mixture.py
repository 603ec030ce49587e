"""The exact posterior under a `Mixture` of priors: one H, solved once under each prior.

What is linear in the posterior is a weighted sum. The best hypotheses and the entropy are not: the MAP of a sum may be
the MAP of none of its terms. Those come from listing H where that is quick, and otherwise from each part's best
hypotheses, with a bound on all the others that proves the answer.
"""

import math
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from epicurus.inference.algorithms.ranking import tolerance
from epicurus.inference.engine import Engine, Solves
from epicurus.models.bound import BoundModel
from epicurus.models.errors import OverBudget, amount
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double, entropy_of, log_sum
from epicurus.models.runtime import once

from .parts import solve_part
from .weighted import WeightedSum

Answer = TypeVar("Answer")

QUICKLY_LISTED = 3e8
"""Operations within which listing H is quicker than a search."""
FIRST_DEPTH = 4
GROWTH = 4
"""Each part lists `FIRST_DEPTH` hypotheses, and then this many times more in each round."""
OPERATIONS_A_RIVAL = 1e7
"""What the budget is charged for each hypothesis that a part lists. Finding and scoring one takes about a millisecond;
it is charged tenfold, so that a search that proves nothing ends in seconds."""
SCORED_AT_ONCE = 64
"""Rivals whose likelihood is found together, each on all the rows."""
DEEPEST_FOR_COUNTS = 1024
"""Printing a posterior asks for its ties, so that search, and the entropy's, give up sooner."""
ENTROPY_TOLERANCE = 1e-10
"""Nats within which the entropy's two bounds are one number."""


@dataclass(frozen=True)
class Rivals:
    """The best hypotheses of every part, best first under the summed prior.

    No other hypothesis scores above `bound`, and one that scores just that is no smaller than `least_size`.
    """

    codes: list[Code]
    scores: Tensor
    bound: float
    least_size: float


class MixtureEngine(WeightedSum[Tensor]):
    """The parts share one H, and one cache of what is known of the data."""

    problem: BoundModel

    def __init__(self, problem: BoundModel, solver: Solves) -> None:
        shares, priors = zip(*problem.model.prior.parts(problem.hypotheses))
        parts = [solve_part(problem.with_prior(prior), solver) for prior in priors]
        super().__init__(problem, solver.resources, parts, torch.stack(shares))
        self.solver = solver
        self.name = f"mixture of {' and '.join(dict.fromkeys(each.engine.name for each in self.alive))}"
        reasons = dict.fromkeys(each.engine.why_enumerated for each in self.alive)
        self.why_enumerated = "; ".join(filter(None, reasons)) or None

    @property
    def size(self) -> int:
        return self.alive[0].engine.size

    def whole_code(self, part: int, code: Code) -> Code:
        return code

    def part_inputs(self, part: int, inputs: Tensor) -> Sized:
        return inputs

    def _log_terms_by_part(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """log(share · prior), parts × hypotheses; and the log likelihoods, on which the parts agree."""
        log_priors, log_likelihoods = zip(*(part.log_terms(codes) for part in self.parts))
        return self.log_shares.to(codes.device)[:, None] + torch.stack(log_priors), log_likelihoods[0]

    def relative_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        log_priors, log_likelihoods = self._log_terms_by_part(codes)
        return log_sum(log_priors, 0), log_likelihoods

    def tally(self) -> Tensor:
        return self.mean(lambda each: each.engine.tally())

    def maximum_likelihood(self) -> Code:
        return self.alive[0].engine.maximum_likelihood()

    def possible(self) -> int:
        return self._listed.possible()

    @once
    def _listed(self) -> Engine:
        return self.solver.solve_whole(self.problem)

    def _rivals(self, depth: int) -> Rivals:
        """A hypothesis that no part has listed scores, in each part, no more than the last that the part listed."""
        found: dict[Code, None] = {}
        bounds = [-math.inf]
        least_size = -math.inf
        for each in self.alive:
            best = each.engine.top(depth)
            found.update(dict.fromkeys(best))
            if len(best) == depth:  # Otherwise the part gives every other hypothesis probability zero.
                last = torch.tensor(best[-1:], device=self.resources.device)
                log_joint = torch.add(*self.parts[each.part].log_terms(last)).item()
                bounds.append(self.log_shares[each.part].item() + log_joint)
                least_size = max(least_size, self.hypotheses.size(last).item())
        codes = list(found)
        batches = range(0, len(codes), SCORED_AT_ONCE)
        scores = torch.cat([self.log_joints(codes[start : start + SCORED_AT_ONCE]) for start in batches])
        in_order = self.best_first(codes, scores)
        return Rivals(in_order, scores.sort(descending=True).values, double(bounds).logsumexp(0).item(), least_size)

    def _rounds(self, first: int, deepest: float) -> Iterator[Rivals]:
        depth = first
        while depth <= deepest and self.resources.allows(depth * len(self.alive) * OPERATIONS_A_RIVAL):
            try:
                yield self._rivals(depth)
            except OverBudget:
                return
            depth *= GROWTH

    def _proved(
        self,
        what: str,
        by_rivals: Callable[[Rivals], Answer | None],
        by_listing: Callable[[Engine], Answer],
        rounds: Iterator[Rivals],
    ) -> Answer:
        """An answer from the first rivals that prove it, or else from listing H."""
        if self.size * math.ceil(self.problem.operations) > QUICKLY_LISTED:
            for rivals in rounds:
                answer = by_rivals(rivals)
                if answer is not None:
                    return answer
        try:
            return by_listing(self._listed)
        except OverBudget:
            raise OverBudget(
                f"{what} under this Mixture cannot be proved, as {amount(self.size)} hypotheses are too many to list "
                "and the priors spread over too many of them: use a Union of one model for each prior, in which the "
                "prior is part of the hypothesis"
            ) from None

    def top(self, k: int) -> list[Code]:
        def by_rivals(rivals: Rivals) -> list[Code] | None:
            best = rivals.codes[:k]
            last = rivals.scores[len(best) - 1].item()
            size = self.hypotheses.size(torch.tensor(best[-1:], device=self.resources.device)).item()
            ahead = last > rivals.bound + tolerance(last)
            first_among_ties = last >= rivals.bound - tolerance(last) and size <= rivals.least_size
            return best if ahead or first_among_ties else None

        rounds = self._rounds(max(k, FIRST_DEPTH), math.inf)
        return self._proved("the best hypotheses", by_rivals, lambda listed: listed.top(k), rounds)

    def ties(self) -> int:
        def by_rivals(rivals: Rivals) -> int | None:
            best = rivals.scores[0].item()
            floor = best - tolerance(best)
            return int((rivals.scores >= floor).sum()) if floor > rivals.bound else None

        rounds = self._rounds(FIRST_DEPTH, DEEPEST_FOR_COUNTS)
        return self._proved("the number of ties", by_rivals, lambda listed: listed.ties(), rounds)

    def entropy(self) -> float:
        """H(h) = H(h | part) + H(part) - H(part | h). The last term lies between 0 and H(part)."""
        within = self.mean(lambda each: double(each.engine.entropy())).item()
        between = entropy_of(self.log_weights).item()
        if between < ENTROPY_TOLERANCE:
            return within

        def by_rivals(rivals: Rivals) -> float | None:
            """H(part | h) is a mean over h, so it is known once the rivals hold nearly all the probability."""
            unlisted = 1 - (rivals.scores - self.relative_evidence).exp().sum().item()
            if unlisted * math.log(len(self.parts)) > ENTROPY_TOLERANCE:
                return None
            log_priors, log_likelihoods = self._log_terms_by_part(
                torch.tensor(rivals.codes, device=self.resources.device)
            )
            chances = (log_priors.logsumexp(0) + log_likelihoods - self.relative_evidence).exp()
            return within + between - (chances @ entropy_of(log_priors.T.log_softmax(-1))).item()

        what = f"the entropy, which is between {within:.6g} and {within + between:.6g},"
        rounds = self._rounds(FIRST_DEPTH, DEEPEST_FOR_COUNTS)
        return self._proved(what, by_rivals, lambda listed: listed.entropy(), rounds)
