"""The few machine operations that kernels need and numba lacks. LLVM maps them to whatever the processor has.

numba calls each function here with the *types* of a kernel's arguments. It returns the operation's signature, and a
function that writes its LLVM instructions. Kernels leave out the first argument, `typing`.
"""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

Values = Sequence[ir.Value]
Operation = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value | None]]

LANES = 8
"""The 64-bit words that `count_shared` takes at once: 512 bits, the widest vector register in common use."""

# The three flags of llvm.prefetch.
FOR_READING = 0
KEEP_IN_EVERY_CACHE = 3
AS_DATA = 1


@intrinsic
def popcount(typing: Context, word: types.Integer) -> Operation:
    """The number of bits that are set in a 64-bit word."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> ir.Value:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), build


@intrinsic
def lowest_bit(typing: Context, word: types.Integer) -> Operation:
    """The position of the lowest bit that is set in a 64-bit word, or 64 if there is none."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> ir.Value:
        undefined_for_zero = cgutils.false_bit
        return builder.cttz(arguments[0], undefined_for_zero)

    return types.int64(types.uint64), build


@intrinsic
def prefetch(typing: Context, array: types.Array, at: types.Integer) -> Operation:
    """Start loading array[at] into the processor's cache."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (FOR_READING, KEEP_IN_EVERY_CACHE, AS_DATA)]
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return types.void(array, types.int64), build


@intrinsic
def count_shared(
    typing: Context,
    words: types.Array,
    first: types.Integer,
    last: types.Integer,
    column: types.Integer,
    others: types.Integer,
    out: types.Array,
    at: types.Integer,
) -> Operation:
    """out.flat[at + i] = Σ_w popcount(words[w, column] & words[w, others + i]), for first ≤ w < last and i < LANES.

    `words` holds uint64 and `out` int32, both in C order. This is written as vector code, because the loops are too
    short for LLVM's own vectoriser to pay.
    """

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> None:
        words_value, first, last, column, others, out_value, at = arguments
        source = context.make_array(words)(context, builder, words_value)
        target = context.make_array(out)(context, builder, out_value)
        row_length = builder.extract_value(source.shape, 1)

        wide = ir.VectorType(ir.IntType(64), LANES)
        narrow = ir.VectorType(ir.IntType(32), LANES)
        count_type = ir.FunctionType(wide, [wide])
        count_bits = cgutils.get_or_insert_function(builder.module, count_type, f"llvm.ctpop.v{LANES}i64")
        zeros = ir.Constant(wide, None)
        all_from_first_lane = ir.Constant(narrow, None)

        totals = cgutils.alloca_once_value(builder, zeros)
        with cgutils.for_range(builder, last, start=first) as loop:
            row = builder.gep(source.data, [builder.mul(loop.index, row_length)])
            word = builder.load(builder.gep(row, [column]))
            in_first_lane = builder.insert_element(zeros, word, cgutils.int32_t(0))
            in_every_lane = builder.shuffle_vector(in_first_lane, zeros, all_from_first_lane)
            # A vector may start at any entry, so it is aligned only as one entry is.
            other_words = builder.load(builder.bitcast(builder.gep(row, [others]), wide.as_pointer()), align=8)
            counts = builder.call(count_bits, [builder.and_(in_every_lane, other_words)])
            builder.store(builder.add(builder.load(totals), counts), totals)
        place = builder.bitcast(builder.gep(target.data, [at]), narrow.as_pointer())
        builder.store(builder.trunc(builder.load(totals), narrow), place, align=4)

    return types.void(words, types.int64, types.int64, types.int64, types.int64, out, types.int64), build
