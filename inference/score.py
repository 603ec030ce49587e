"""The numbers by which one hypothesis is judged."""

import math
from dataclasses import dataclass, field

from epicurus.models.data.printing import show_number


@dataclass(frozen=True)
class Score:
    """MAP as penalised maximum likelihood: `log_joint` is `log_likelihood + log_prior`, in nats.

    Attributes
    ----------
    log_likelihood : float
        log P(y | x, h).
    log_prior : float
        log P(h), normalised over H.
    log_probability : float
        log P(h | D). It is NaN where the MAP is within the budget but the evidence is not.

    Examples
    --------
    >>> posterior = ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 1])
    >>> posterior.score("heads")
    log likelihood 0.0000 + log prior -0.6931 = -0.6931; probability 0.8
    """

    log_likelihood: float
    log_prior: float
    log_probability: float
    in_bits: bool = field(default=False, repr=False, compare=False)

    @property
    def bits(self) -> tuple[float, float]:
        """The description length of the hypothesis, and of the labels given it."""
        # Subtracting from zero avoids a negative zero.
        return 0.0 - self.log_prior / math.log(2), 0.0 - self.log_likelihood / math.log(2)

    @property
    def log_joint(self) -> float:
        """log P(y, h | x), which the MAP maximises."""
        return self.log_likelihood + self.log_prior

    @property
    def probability(self) -> float:
        """P(h | D)."""
        return math.exp(self.log_probability)

    def __repr__(self) -> str:
        if self.in_bits:
            model, errors = self.bits
            total = f"model {model:.2f} bits + errors {errors:.2f} bits = {model + errors:.2f}"
        else:
            total = f"log likelihood {self.log_likelihood:.4f} + log prior {self.log_prior:.4f} = {self.log_joint:.4f}"
        return f"{total}; probability {show_number(self.probability)}".replace("nan", "unknown")
