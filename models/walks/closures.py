"""Python's commonest slip in a list of functions: those made in a loop all read its variable's last value."""

from collections.abc import Hashable, Iterable
from types import FunctionType, ModuleType

from epicurus.models.errors import EpicurusError


def refuse_late_binding(noun: str, named: Iterable[tuple[Hashable, object]]) -> None:
    """Refuse two functions, made separately, that have the same code and read the very same variables.

    They cannot differ. One function that is given under two names is meant to be the same, and is let through.
    """
    seen: dict[Hashable, tuple[Hashable, FunctionType]] = {}
    for name, function in named:
        if not isinstance(function, FunctionType):
            continue
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        parts = (function.__code__, function.__globals__, *(function.__closure__ or ()), *defaults)
        first_name, first = seen.setdefault(tuple(map(id, parts)), (name, function))
        if first is not function and (variables := _outer_variables(function)):
            given = ", ".join(f"{variable}={variable}" for variable in variables)
            raise EpicurusError(
                f"the {noun} {first_name!r} and {name!r} compute the same thing, since functions that are made in a "
                f"loop all see its last value. Give each its own by a default argument: lambda ..., {given}: ..."
            )


def _outer_variables(function: FunctionType) -> list[str]:
    code = function.__code__
    used = [name for name in code.co_names if name in function.__globals__]
    return [*code.co_freevars, *(name for name in used if not isinstance(function.__globals__[name], ModuleType))]
