"""The three decorators that compile a function: `kernel`, `step` and `inline`."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from uuid import uuid4

from numba import config, types
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from .bundles import bundled, writable
from .caching import KernelCache
from .linking import Library

_OPTIONS: dict[str, object] = {
    "nopython": True,
    "nogil": True,  # Threads run kernels side by side.
    "error_model": "numpy",  # Dividing by zero gives an infinity, so loops need no check.
    "fastmath": {"contract"},  # a * b + c may be one instruction. Infinities and the order of sums are respected.
    "no_cfunc_wrapper": True,  # Nothing calls a kernel from C.
}


class _Compiler(Compiler):
    """numba's passes, with our way of linking."""

    def _compile_bytecode(self) -> CompileResult:
        state = self.state
        is_entry = not state.flags.no_cpython_wrapper
        # It is part of the code's name. numba's counter would give the same name to other code in another process.
        state.func_id.unique_id = uuid4().int
        name = state.func_id.func_qualname
        logging.getLogger("epicurus.compiling").info("Compiling %s", name)
        state.library = Library(state.targetctx.codegen(), name, is_entry, state.flags.forceinline)
        state.flags.no_compile = not is_entry
        result = super()._compile_bytecode()
        if is_entry:
            return result
        result.library.finalize()
        # Callers look a function up by its entry point, for which anything unique will do.
        state.targetctx.insert_user_function(result.library, result.fndesc, [result.library])
        return result._replace(entry_point=result.library)


class _Inner(CPUDispatcher):
    """A compiled function that only other kernels can call."""

    def add_overload(self, result: CompileResult) -> None:
        self.overloads[result.signature.args] = result


class Kernel(CPUDispatcher):
    """A compiled function. Other kernels call its `inner` twin, which lacks the code that unpacks Python's arguments.

    That code can take longer to compile than the function itself, and most functions are never called from Python.
    """

    @cached_property
    def inner(self) -> CPUDispatcher:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        twin = _Inner(self.py_func, targetoptions=options, pipeline_class=_Compiler)
        if isinstance(self._cache, KernelCache):
            _keep_on_disk(twin)
        return twin

    @property
    def _numba_type_(self) -> types.Dispatcher:
        is_recursive_call = self.is_compiling
        return types.Dispatcher(self if is_recursive_call else self.inner)

    def typeof_pyval(self, value: object) -> types.Type:
        return bundled(super().typeof_pyval(value))

    def compile(self, signature: tuple[types.Type, ...]) -> Callable[..., object]:
        """The code for these argument types. Read-only arrays get that of writable ones."""
        usual = tuple(map(writable, signature))
        with global_compiler_lock, _no_garbage_collection():
            code = super().compile(usual)
            if usual != signature and signature not in self._aliases:
                self._aliases.add(signature)
                self._insert([kind._code for kind in signature], code, False)
        return code

    @cached_property
    def _aliases(self) -> set[tuple[types.Type, ...]]:
        """The argument types that have been given the code of others."""
        return set()


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Compiling makes so many objects that Python would walk all of torch's again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _keep_on_disk(compiled: CPUDispatcher) -> None:
    with suppress(RuntimeError):  # Neither the installation nor the user's cache folder can be written.
        compiled._cache = KernelCache(compiled)  # numba has no public way to give one function its own cache.


def _compiled(function: Callable[..., object], options: dict[str, object], is_kept: bool) -> Kernel:
    if config.DISABLE_JIT:  # NUMBA_DISABLE_JIT leaves it a Python function, for debugging.
        return function  # type: ignore[return-value]
    compiled = Kernel(function, targetoptions=_OPTIONS | options, pipeline_class=_Compiler)
    if is_kept:
        _keep_on_disk(compiled)
    return compiled


def kernel(function: Callable[..., object], **options: object) -> Kernel:
    """Compile a function on its first call, and keep it on disk for the next process. `options` are numba's."""
    return _compiled(function, options, is_kept=True)


def step(function: Callable[..., object], **options: object) -> Kernel:
    """Compile a kernel that allocates nothing, and so can skip counting references to its arrays."""
    return kernel(function, _nrt=False, **options)


def inline(function: Callable[..., object]) -> Kernel:
    """Compile a function that allocates nothing into its callers, where constant arguments simplify it."""
    return _compiled(function, {"_nrt": False, "forceinline": True}, is_kept=False)
