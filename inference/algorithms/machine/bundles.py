"""A large NamedTuple of arrays that Python hands to a kernel is passed on as one pointer.

numba would pass each word of each array as an argument of its own. For the trees that is hundreds, and most of the
compiling went on moving them. A kernel may read a bundle's fields and unpack it. Anything else, such as returning it
or looping over it, fails to compile.
"""

from collections.abc import Iterator
from functools import cache
from itertools import accumulate

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.imputils import impl_ret_borrowed
from numba.core.pythonapi import _UnboxContext
from numba.core.registry import cpu_target
from numba.core.typing.templates import Signature
from numba.extending import NativeValue, lower_builtin, lower_getattr_generic, models, register_model, unbox

FEWEST_ARRAYS = 8
"""A smaller tuple is left to numba."""
WORD_BYTES = 8
"""Each field starts at a multiple of this."""
_WORD = ir.IntType(8 * WORD_BYTES)


class Bundle(types.NamedTuple):
    """The type of such a tuple. Its value is the address of its fields, among which inner bundles lie in full."""

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.instance_class.__name__, ()  # The full name runs to thousands of letters.


@cache  # This also keeps the types alive, which numba holds only weakly.
def bundled(kind: types.Type) -> types.Type:
    """The type that kernels give to an argument of this type."""
    leaves = list(_leaves(kind))
    arrays = sum(isinstance(leaf, types.Array) for leaf in leaves)
    is_large = isinstance(kind, types.BaseNamedTuple) and arrays >= FEWEST_ARRAYS
    can_be_packed = all(
        isinstance(leaf, types.Array | types.Number | types.Boolean | types.NoneType) for leaf in leaves
    )
    return _as_bundle(kind) if is_large and can_be_packed else kind


def _leaves(kind: types.Type) -> Iterator[types.Type]:
    """The fields of a NamedTuple, with their own in place of those that are NamedTuples too."""
    if isinstance(kind, types.BaseNamedTuple):
        for field in kind:
            yield from _leaves(field)
    else:
        yield kind


def _as_bundle(kind: types.Type) -> types.Type:
    """Tuples that hold only numbers stay as they are."""
    if isinstance(kind, types.BaseNamedTuple) and any(isinstance(leaf, types.Array) for leaf in _leaves(kind)):
        return Bundle([_as_bundle(field) for field in kind], kind.instance_class)
    return writable(kind)


def writable(kind: types.Type) -> types.Type:
    """The same type with no array marked read-only, as those of joblib and of pandas are. The code is the same."""
    if isinstance(kind, types.Array):
        return kind.copy(readonly=False)
    if isinstance(kind, types.BaseTuple) and not isinstance(kind, Bundle):
        return types.BaseTuple.from_types([writable(item) for item in kind], getattr(kind, "instance_class", None))
    return kind


@cache
def _starts(bundle: Bundle) -> list[int]:
    """The first word of each field, and then the end."""
    return [0, *accumulate(_words(field) for field in bundle)]


def _words(field: types.Type) -> int:
    if isinstance(field, Bundle):
        return _starts(field)[-1]
    context = cpu_target.target_context
    return -(-context.get_abi_sizeof(context.get_value_type(field)) // WORD_BYTES)


@register_model(Bundle)
class _BundleModel(models.PrimitiveModel):
    def __init__(self, manager: object, bundle: Bundle) -> None:
        super().__init__(manager, bundle, _WORD.as_pointer())

    def from_argument(self, builder: ir.IRBuilder, address: ir.Argument) -> ir.Argument:
        # These let LLVM read a field before a loop, even if the loop reads it only in one branch.
        address.attributes.dereferenceable = WORD_BYTES * _words(self.fe_type)
        address.attributes.align = WORD_BYTES
        return address


def _address(builder: ir.IRBuilder, bundle: Bundle, start: ir.Value, index: int) -> ir.Value:
    return builder.gep(start, [_WORD(_starts(bundle)[index])], inbounds=True)


@unbox(Bundle)
def _from_python(bundle: Bundle, fields: ir.Value, call: _UnboxContext) -> NativeValue:
    context, builder, python = call.context, call.builder, call.pyapi
    adapt = python.nrt_adapt_ndarray_from_python if context.enable_nrt else python.numba_array_adaptor
    owners = []

    def fill(kind: types.Type, value: ir.Value, address: ir.Value) -> None:
        if isinstance(kind, Bundle):
            for index, field in enumerate(kind):
                fill(field, python.tuple_getitem(value, index), _address(builder, kind, address, index))
            return
        address = builder.bitcast(address, context.get_value_type(kind).as_pointer())
        if isinstance(kind, types.Array):
            adapt(value, builder.bitcast(address, python.voidptr))
            owners.append(context.make_array(kind)(context, builder, ref=address).meminfo)
        else:
            builder.store(call.unbox(kind, value).value, address)

    def release() -> None:
        for owner in owners:
            context.nrt.decref(builder, types.MemInfoPointer(types.byte), owner)

    start = cgutils.alloca_once(builder, _WORD, size=_words(bundle))
    fill(bundle, fields, start)
    return NativeValue(start, is_error=python.c_api_error(), cleanup=release if context.enable_nrt else None)


@lower_getattr_generic(Bundle)
def _by_name(context: BaseContext, builder: ir.IRBuilder, bundle: Bundle, start: ir.Value, name: str) -> ir.Value:
    index = bundle.fields.index(name)
    field = bundle[index]
    address = _address(builder, bundle, start, index)
    if isinstance(field, Bundle):
        return address
    value = _load_constant(builder, builder.bitcast(address, context.get_value_type(field).as_pointer()))
    return impl_ret_borrowed(context, builder, field, value)


@lower_builtin("static_getitem", Bundle, types.IntegerLiteral)
def _by_position(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: tuple) -> ir.Value:
    bundle = signature.args[0]
    start, index = arguments
    return _by_name(context, builder, bundle, start, bundle.fields[index])


def _load_constant(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Load a value that no store can change. It goes a number at a time, as LLVM forgets that of a whole structure."""
    kind = address.type.pointee
    if not isinstance(kind, ir.Aggregate):
        number = builder.load(address)
        number.set_metadata("invariant.load", builder.module.add_metadata([]))
        return number
    value = kind(ir.Undefined)
    for index in range(len(kind)):
        part = _load_constant(builder, cgutils.gep_inbounds(builder, address, 0, index))
        value = builder.insert_value(value, part, index)
    return value
