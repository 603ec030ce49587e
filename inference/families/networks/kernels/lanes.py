"""Arithmetic on `WIDTH` numbers at once, as `machine.intrinsics` writes it. Each vector is a place in a flat array.

LLVM's own vectoriser spends longer on entering and leaving so short a loop than inside it.
"""

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from epicurus.inference.algorithms.machine.intrinsics import Operation, Values

WIDTH = 16
_WIDE = ir.VectorType(ir.DoubleType(), WIDTH)
_FUSED = ("contract",)


def _place(context: BaseContext, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, at: ir.Value) -> ir.Value:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), _WIDE.as_pointer())


def _scaled(builder: ir.IRBuilder, place: ir.Value, factor: ir.Value) -> ir.Value:
    zeros = ir.Constant(_WIDE, None)
    in_first_lane = builder.insert_element(zeros, factor, ir.IntType(32)(0))
    factors = builder.shuffle_vector(in_first_lane, zeros, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None))
    return builder.fmul(factors, builder.load(place, align=8), flags=_FUSED)


@intrinsic
def multiply(
    typing: Context,
    out: types.Array,
    target: types.Integer,
    source: types.Integer,
    factors: types.Array,
    at: types.Integer,
) -> Operation:
    """out[target] = out[source] · factors[at]."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> None:
        out_value, target, source, factors_value, at = arguments
        one = builder.load(_place(context, builder, out, out_value, source), align=8)
        other = builder.load(_place(context, builder, factors, factors_value, at), align=8)
        builder.store(builder.fmul(one, other), _place(context, builder, out, out_value, target), align=8)

    return types.void(out, types.int64, types.int64, factors, types.int64), build


@intrinsic
def blend(
    typing: Context,
    out: types.Array,
    target: types.Integer,
    kept: types.Float,
    others: types.Array,
    at: types.Integer,
    added: types.Float,
) -> Operation:
    """out[target] = kept · out[target] + added · others[at]."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> None:
        out_value, target, kept, others_value, at, added = arguments
        place = _place(context, builder, out, out_value, target)
        other = _scaled(builder, _place(context, builder, others, others_value, at), added)
        builder.store(builder.fadd(_scaled(builder, place, kept), other, flags=_FUSED), place, align=8)

    return types.void(out, types.int64, types.float64, others, types.int64, types.float64), build
