"""A digest of everything that goes into a kernel's machine code.

numba copies a kernel's helpers and constants into its code, from whichever file they come. So the digest follows the
names that the kernel reads, then the names that those read, and so on. It is made of values and bytecode: no file is
opened, and an edit to anything else leaves it alone.
"""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from enum import EnumMeta
from types import CodeType, FunctionType, ModuleType

import llvmlite
import numba
import numpy as np
from numba.core.dispatcher import Dispatcher

LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}
"""Their code is known by its name and by `VERSIONS`, and is not followed."""
VERSIONS = (llvmlite.__version__, numba.__version__, np.__version__, sys.version)


def fingerprint(value: object) -> str:
    """A digest that is the same in every process, until the value or anything that it reads changes."""
    description = (VERSIONS, _describe(value, {}))
    return hashlib.sha256(repr(description).encode()).hexdigest()


def _describe(value: object, seen: dict[FunctionType, int]) -> object:
    """Nested strings and numbers that determine a value. `seen` numbers the functions that are already described."""
    match value:
        case Dispatcher():
            return _describe((value.py_func, value.targetoptions, value.locals), seen)
        case FunctionType():
            return _describe_function(value, seen)
        case CodeType():
            parameters = (value.co_argcount, value.co_kwonlyargcount, value.co_varnames, value.co_freevars)
            return value.co_code.hex(), value.co_names, parameters, _describe(value.co_consts, seen)
        case EnumMeta():
            return _describe(dict(value.__members__), seen)
        case type() if issubclass(value, tuple):  # Code reads a NamedTuple's fields by their positions.
            return repr(value), getattr(value, "_fields", ()), _describe(getattr(value, "_field_defaults", {}), seen)
        case numba.types.Type():
            return value.name, _describe(value.key, seen)
        case np.ndarray():
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        case tuple() | list():
            return _describe(type(value), seen), [_describe(item, seen) for item in value]
        case dict():
            return _describe(list(value.items()), seen)
        case set() | frozenset():  # Their order differs from one process to the next.
            return _describe(sorted(value, key=repr), seen)
        case object(__wrapped__=FunctionType() as definition):  # An intrinsic.
            return _describe(definition, seen)
        case _:
            return repr(value)


def _describe_function(function: FunctionType, seen: dict[FunctionType, int]) -> object:
    """A function's code and defaults, and the value of each outer name that it mentions."""
    name = (function.__module__, function.__qualname__)
    if _is_library(function.__module__):
        return name
    if function in seen:
        return seen[function]
    seen[function] = len(seen)
    names = sorted(set(_names_in(function.__code__)))
    enclosed = dict(zip(function.__code__.co_freevars, enclosed_values(function)))
    outer = dict(_look_up(names, function.__globals__ | enclosed))
    return name, _describe((function.__code__, function.__defaults__, function.__kwdefaults__, outer), seen)


def enclosed_values(function: FunctionType) -> list[object]:
    """What a nested function reads from the functions around it."""
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _names_in(code: CodeType) -> Iterator[str]:
    """The outer names and attributes that some code mentions, with those of the functions nested in it."""
    yield from code.co_names
    yield from code.co_freevars
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _look_up(
    names: list[str], namespace: Mapping[str, object], within: tuple[ModuleType, ...] = ()
) -> Iterator[tuple[str, object]]:
    """The values that these names have in a namespace. A module is searched in turn, to find `module.name`."""
    for name in names:
        if name not in namespace:
            continue
        value = namespace[name]
        if not isinstance(value, ModuleType):
            yield name, value
        elif _is_library(value.__name__) or value in within:
            yield name, value.__name__
        else:
            yield name, dict(_look_up(names, vars(value), (*within, value)))


def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in LIBRARIES
