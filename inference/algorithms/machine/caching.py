"""Machine code kept on disk, and loaded only if it is whole and up to date.

numba's own cache watches only the file that defines a kernel, and trusts whatever it reads. This one uses the same
folder, so `NUMBA_CACHE_DIR` still moves it.
"""

import hashlib
import pickle
from contextlib import suppress
from pathlib import Path

from llvmlite import binding as llvm
from numba import types
from numba.core.base import BaseContext
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.compiler import CompileResult, compile_result
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from .fingerprints import enclosed_values, fingerprint
from .linking import Library

FORMAT = 3
"""Of the files, and of the way in which kernels pass their arguments."""
SEAL_BYTES = hashlib.sha256().digest_size
NAME_DIGITS = 16
"""Enough of a digest to tell one kernel's files apart, and short enough for Windows' paths."""


class KernelCache(NullCache):
    """One kernel's files: one for each list of argument types, holding a seal and then the code.

    The seal is a digest of the code and of the kernel's fingerprint. A file that is stale, damaged or half written
    fails that one check, and is compiled again and replaced. So there is no index, and processes need no lock.
    """

    def __init__(self, compiled: Dispatcher) -> None:
        self.compiled = compiled
        self.storage = CompileResultCacheImpl(compiled.py_func)

    @property
    def cache_path(self) -> str:
        return self.storage.locator.get_cache_path()

    def load_overload(self, signature: tuple[types.Type, ...], context: BaseContext) -> CompileResult | None:
        """The code for these argument types, or None to have numba compile it."""
        try:
            content = self._path(signature).read_bytes()
        except OSError:
            return None
        code = content[SEAL_BYTES:]
        if content[:SEAL_BYTES] != self._seal(signature, code):
            return None
        return _rebuilt(code, context)

    def save_overload(self, signature: tuple[types.Type, ...], result: CompileResult) -> None:
        """Keep newly compiled code, if the disk allows."""
        # A kernel that is passed as an argument has a type of its own in each process, so no other could use the code.
        takes_kernel = any(isinstance(argument, types.Dispatcher) for argument in signature)
        if takes_kernel or result.library.has_dynamic_globals:
            return
        code = _reduced(result)
        path = self._path(signature)
        with suppress(OSError):  # A full or read-only disk costs the next process only a compilation.
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # It may be another user's, in a shared folder.
            path.write_bytes(self._seal(signature, code) + code)

    def _variant(self, signature: tuple[types.Type, ...]) -> str:
        """What tells apart the compilations of one definition that are all up to date."""
        processor = self.compiled.targetctx.codegen().magic_tuple()
        return fingerprint((signature, processor, self.compiled.targetoptions, enclosed_values(self.compiled.py_func)))

    def _path(self, signature: tuple[types.Type, ...]) -> Path:
        return Path(self.cache_path, f"{self.storage.filename_base}.{self._variant(signature)[:NAME_DIGITS]}.nbc")

    def _seal(self, signature: tuple[types.Type, ...], code: bytes) -> bytes:
        # Taken at the first call and not at the definition, when helpers further down the file do not exist yet.
        sources = f"{FORMAT}{fingerprint(self.compiled)}{self._variant(signature)}"
        return hashlib.sha256(sources.encode() + code).digest()


def _reduced(result: CompileResult) -> bytes:
    description = result.fndesc
    description.typemap = description.calltypes = None  # Only compiling needs them.
    return dumps((result.library.stored(), result.library.is_entry, description, result.environment, result.signature))


def _rebuilt(reduced: bytes, context: BaseContext) -> CompileResult:
    code, is_entry, description, environment, signature = pickle.loads(reduced)
    rtsys.initialize(context)
    if not all(llvm.address_of_symbol(name) for name in code.needs):
        context.refresh()  # It imports the whole of numba's compiler and some of scipy, which few kernels need.
    library = Library.restored(context.codegen(), description.qualname, code)
    return compile_result(
        entry_point=context.get_executable(library, description, environment) if is_entry else library,
        library=library,
        fndesc=description,
        environment=environment,
        signature=signature,
        objectmode=False,
        lifted=(),
    )
