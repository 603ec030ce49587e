"""The arithmetic of fitting a straight line to weighted points, which torch and the compiled kernels share.

Labels z lie about a line with Normal noise of variance σ². A *point* of weight w has the variance σ² / w. A row with
independent noise is a point of weight 1, and a row whose noise follows its neighbours' is a point too, once their part
is taken out. So is the prior: it has the line at 0 in the middle of its segment, with the weight `strength`.

Points are summarised about their own means, and summaries are joined but never subtracted. Neither an offset nor one
wild label then costs the others any digits.
"""

from typing import Generic, NamedTuple, TypeVar

from torch import Tensor

Number = TypeVar("Number", float, Tensor)

TINY = 1e-290
"""Added to a divisor that is zero only where the dividend is."""


class Scatter(NamedTuple, Generic[Number]):
    """Some points: their total weight, their means, and their sums of squares and products about those.

    `log_stretch` turns the points' log density into that of the `rows` which they stand for.
    """

    rows: Number
    log_stretch: Number
    weight: Number
    x: Number
    z: Number
    xx: Number
    xz: Number
    zz: Number


class Line(NamedTuple, Generic[Number]):
    """A line's posterior. Its height at `x` is Normal(z, σ² / weight), its slope Normal(slope, σ² · slope_variance).

    σ² is inverse gamma with this `rate`. `narrowing` is the determinant of the line's precision over the prior's.
    """

    rows: Number
    log_stretch: Number
    weight: Number
    x: Number
    z: Number
    slope: Number
    slope_variance: Number
    narrowing: Number
    rate: Number


def joined(first: Scatter[Number], second: Scatter[Number]) -> Scatter[Number]:
    """Two sets of points as one. Either may be empty, with every field 0."""
    weight = first.weight + second.weight
    share = second.weight / (weight + TINY)
    between = first.weight * share
    x_apart = second.x - first.x
    z_apart = second.z - first.z
    return Scatter(
        first.rows + second.rows,
        first.log_stretch + second.log_stretch,
        weight,
        first.x + share * x_apart,
        first.z + share * z_apart,
        first.xx + second.xx + between * x_apart * x_apart,
        first.xz + second.xz + between * x_apart * z_apart,
        first.zz + second.zz + between * z_apart * z_apart,
    )


def slope_variance(reach: Number, strength: Number) -> Number:
    """The prior's, in units of σ², if the rise over the distance `reach` is Normal(0, σ² / strength). At 0 it is 0."""
    square = reach * reach
    return square / (strength * square * square + TINY)


def fitted(points: Scatter[Number], prior_variance: Number, strength: Number, rate: Number) -> Line[Number]:
    """The posterior given some points, the prior's among them. `prior_variance` is the slope's: 0 for a level line."""
    slope_narrowing = 1 + prior_variance * points.xx
    variance = prior_variance / slope_narrowing
    slope = variance * points.xz
    residual = points.zz - slope * points.xz
    return Line(
        points.rows,
        points.log_stretch,
        points.weight,
        points.x,
        points.z,
        slope,
        variance,
        slope_narrowing * points.weight * (1 / strength),
        rate + (residual + abs(residual)) / 4,  # Half the residual, or 0 if rounding took it below that.
    )


def height(line: Line[Number], x: Number) -> tuple[Number, Number]:
    """The mean of the line's height at x, and its variance in units of σ²."""
    along = x - line.x
    return line.z + line.slope * along, 1 / line.weight + line.slope_variance * along * along


def with_point(line: Line[Number], weight: Number, residual: Number, variance: Number) -> tuple[Number, Number]:
    """The narrowing and the rate after one more point, or for a negative weight one fewer.

    `residual` is how far the point is above the line, and `variance` is the line's there, as `height` gives it.
    """
    factor = 1 + weight * variance
    return line.narrowing * factor, line.rate + weight * residual * residual / (2 * factor)
