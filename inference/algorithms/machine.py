"""The few machine operations that kernels need and numba lacks. LLVM maps them to whatever the processor has."""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: Any, **options: Any) -> Any:
    """Compile a function, respecting infinities and the order of sums, and keep it on disk for the next process."""
    try:
        return njit(function, cache=True, **_OPTIONS | options)
    except RuntimeError:  # Neither the installation nor the user's cache folder can be written.
        return njit(function, **_OPTIONS | options)


step = partial(kernel, _nrt=False)
"""Compile a function that allocates nothing, and so can skip counting references to its arrays."""
inline = njit(_nrt=False, forceinline=True, **_OPTIONS)
"""Compile a function into its callers, where constant arguments simplify it."""


@intrinsic
def popcount(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def lowest_bit(context: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.uint64), build


@intrinsic
def prefetch(context: Any, array: Any, at: Any) -> Any:
    """Start loading array[at] into the cache."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *(cgutils.int32_t(flag) for flag in (0, 3, 1))])

    return types.void(array, types.int64), build


@intrinsic
def count_shared(context: Any, words: Any, first: Any, last: Any, a: Any, b: Any, out: Any, at: Any) -> Any:
    """out.flat[at + i] = Σ_w popcount(words[w, a] & words[w, b + i]), for w in [first, last) and i below LANES.

    Written as vector code, because the loops are too short for LLVM's own vectoriser to pay.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, target = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 5))
        _, first, last, a, b, _, at = arguments
        wide, narrow = (ir.VectorType(ir.IntType(bits), LANES) for bits in (64, 32))
        count = cgutils.get_or_insert_function(builder.module, ir.FunctionType(wide, [wide]), f"llvm.ctpop.v{LANES}i64")
        zero, stride = ir.Constant(wide, None), builder.extract_value(source.shape, 1)
        total = cgutils.alloca_once_value(builder, zero)
        with cgutils.for_range(builder, last, start=first) as loop:
            row = builder.gep(source.data, [builder.mul(loop.index, stride)])
            one = builder.insert_element(zero, builder.load(builder.gep(row, [a])), ir.Constant(ir.IntType(32), 0))
            many = builder.load(builder.bitcast(builder.gep(row, [b]), wide.as_pointer()), align=8)
            shared = builder.and_(builder.shuffle_vector(one, zero, ir.Constant(narrow, None)), many)
            builder.store(builder.add(builder.load(total), builder.call(count, [shared])), total)
        place = builder.bitcast(builder.gep(target.data, [at]), narrow.as_pointer())
        builder.store(builder.trunc(builder.load(total), narrow), place, align=4)

    return types.void(words, types.int64, types.int64, types.int64, types.int64, out, types.int64), build


@inline
def fast_exp(x: float) -> float:
    """exp(x) to the last digit or two, for x below 700, and 0 below -700. Unlike libm's, loops over it vectorise."""
    clipped = x if x > -700.0 else -700.0
    shifted = clipped * 1.4426950408889634 + 6755399441055744.0  # Adding 1.5 · 2^52 rounds to a whole number.
    whole = shifted - 6755399441055744.0
    r = (clipped - whole * 0.6931471803691238) - whole * 1.9082149292705877e-10
    series = 1 / 479001600 * r + 1 / 39916800
    series = (((series * r + 1 / 3628800) * r + 1 / 362880) * r + 1 / 40320) * r + 1 / 5040
    series = (((series * r + 1 / 720) * r + 1 / 120) * r + 1 / 24) * r + 1 / 6
    series = ((series * r + 0.5) * r + 1.0) * r + 1.0
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return series * power if x > -700.0 else 0.0
