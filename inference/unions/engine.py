"""The exact posterior of a `Union`. No two parts share a hypothesis, so every query follows from the parts' own."""

from collections.abc import Sequence, Sized

import torch
from torch import Tensor

from epicurus.inference.algorithms.ranking import tolerance
from epicurus.inference.resources import Resources
from epicurus.models.bound_union import BoundUnion, PartInputs, UnionSet
from epicurus.models.distributions import Predictive
from epicurus.models.hypotheses import Code

from .parts import Part
from .weighted import Weighted, WeightedSum


class UnionEngine(WeightedSum[PartInputs]):
    """h is a part and one of its hypotheses."""

    name = "union"
    problem: BoundUnion
    hypotheses: UnionSet

    def __init__(self, problem: BoundUnion, resources: Resources, parts: Sequence[Part]) -> None:
        super().__init__(problem, resources, parts, problem.log_shares)
        reasons = [
            f"for {self.hypotheses.names[each.part]!r}, {each.engine.why_enumerated}"
            for each in self.alive
            if each.engine.why_enumerated
        ]
        self.why_enumerated = "; ".join(reasons) or None

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def whole_code(self, part: int, code: Code) -> Code:
        return self.hypotheses.join(part, code)

    def part_inputs(self, part: int, inputs: PartInputs) -> Sized:
        return inputs.each[part]

    def part_prediction(self, each: Weighted, inputs: PartInputs) -> Predictive:
        prediction = super().part_prediction(each, inputs)
        return self.problem.aligned(each.part, prediction) if isinstance(prediction, Tensor) else prediction

    def relative_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        terms = self.hypotheses.gather(codes, lambda part, own: torch.stack(self.parts[part].log_terms(own), -1), 2)
        log_priors, log_likelihoods = terms.unbind(-1)
        return log_priors + self.log_shares.to(codes.device)[codes[:, 0]], log_likelihoods

    def top(self, k: int) -> list[Code]:
        codes = [self.whole_code(each.part, code) for each in self.alive for code in each.engine.top(k)]
        return self.best_first(codes, self.log_joints(codes))[:k]

    def ties(self) -> int:
        scores = self.log_joints([self.whole_code(each.part, each.engine.top(1)[0]) for each in self.alive]).tolist()
        floor = max(scores) - tolerance(max(scores))
        return sum(each.engine.ties() for each, score in zip(self.alive, scores) if score >= floor)

    def possible(self) -> int:
        return sum(each.engine.possible() for each in self.alive)

    def maximum_likelihood(self) -> Code:
        # A part with no weight may still hold the best fit, so every part that was solved takes part.
        codes = [self.whole_code(part, engine.maximum_likelihood()) for part, engine in self.solved()]
        _, log_likelihoods = self.relative_terms(torch.tensor(codes, device=self.resources.device))
        return self.best_first(codes, log_likelihoods)[0]

    def tally(self) -> Tensor:
        return self.log_weights.exp()
