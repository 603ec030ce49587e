"""The three decorators that compile a function: `kernel`, `step` and `inline`."""

from collections.abc import Callable
from contextlib import suppress

from numba import njit
from numba.core.dispatcher import Dispatcher
from numba.extending import is_jitted

from .caching import KernelCache

_OPTIONS: dict[str, object] = {
    "nogil": True,  # Threads run kernels side by side.
    "error_model": "numpy",  # Dividing by zero gives an infinity, so loops need no check.
    "fastmath": {"contract"},  # a * b + c may be one instruction. Infinities and the order of sums are respected.
}


def kernel(function: Callable[..., object], **options: object) -> Dispatcher:
    """Compile a function on its first call, and keep it on disk for the next process. `options` are numba's."""
    compiled = njit(function, **_OPTIONS | options)
    if is_jitted(compiled):  # NUMBA_DISABLE_JIT leaves it a Python function, for debugging.
        with suppress(RuntimeError):  # Neither the installation nor the user's cache folder can be written.
            compiled._cache = KernelCache(compiled)  # numba has no public way to give one function its own cache.
    return compiled


def step(function: Callable[..., object], **options: object) -> Dispatcher:
    """Compile a kernel that allocates nothing, and so can skip counting references to its arrays."""
    return kernel(function, _nrt=False, **options)


def inline(function: Callable[..., object]) -> Dispatcher:
    """Compile a function that allocates nothing into its callers, where constant arguments simplify it."""
    return njit(function, _nrt=False, forceinline=True, **_OPTIONS)
