"""The marginal likelihood of Normal labels whose variance is InverseGamma(shape, rate).

For n labels z, less (n / 2) log 2π, it is

    log_constant(shape, rate, n) + log_fit(shape, n, log(rate + scatter / 2)).

If their mean is known, the scatter is the sum of the squared residuals. If it is Normal(0, variance / strength), then
`posterior_rate` gives rate + scatter / 2, and there is one more term, ½ log(strength / (strength + n)).

The two functions that depend on the labels are arithmetic alone, so that torch and the compiled kernels share them.
"""

from torch import Tensor

from epicurus.models.logspace import Number, log_rising


def log_constant(shape: Tensor, rate: Tensor, rows: Tensor) -> Tensor:
    """The part that depends on the number of rows alone."""
    return log_rising(shape, rows / 2) + shape * rate.log()


def posterior_rate(strength: Number, rate: Number, rows: Number, total: Number, squares: Number) -> Number:
    """The inverse gamma's rate after labels with these sums of z and of z²."""
    scatter = squares - total * total / (strength + rows)
    # Rounding can take a scatter of zero below zero. This is max(scatter, 0) / 2, for floats and tensors alike.
    return rate + (scatter + abs(scatter)) / 4


def log_fit(shape: Number, rows: Number, log_posterior_rate: Number) -> Number:
    """The part that depends on how widely the labels spread."""
    return -(shape + rows / 2) * log_posterior_rate
