"""Optimising each function once, and turning it into machine code once.

numba does both for every function, and then again inside each of its callers, and inside theirs. Here a small function
is only handed to its callers, which inline it. A large one becomes a *part*: machine code that they call by name.
"""

from itertools import islice
from typing import NamedTuple, Self

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen, RuntimeLinker
from numba.core.environment import Environment, lookup_environment

LARGE = 400
"""Instructions. LLVM would not inline a function that has so many."""

_loaded: set[str] = set()
"""The names of the parts that this process has. No two compilations have the same name."""


class Code(NamedTuple):
    """All that another process needs of a compiled function."""

    bitcode: bytes  # What a caller takes into its own code.
    parts: dict[str, bytes]  # The object files of all that it calls by name, and its own if it is a part.
    needs: frozenset[str]  # The names from numba, Python and C that those use.
    environments: dict[str, Environment]  # The Python objects with which its functions print, or raise an error.


class Library(JITCodeLibrary):
    """The code of one function for one list of argument types. A kernel that Python calls `is_entry`."""

    def __init__(self, codegen: JITCPUCodegen, name: str, is_entry: bool = False, is_inline: bool = False) -> None:
        super().__init__(codegen, name)
        self.is_entry = is_entry
        self.is_inline = is_inline
        self.parts: dict[str, bytes] = {}
        self.needs: frozenset[str] = frozenset()
        self.environments: dict[str, Environment] = {}
        self.own_functions: list[str] = []

    def stored(self) -> Code:
        """What `restored` takes."""
        environments = {name: each for name, each in self.environments.items() if each.can_cache()}
        return Code(self._get_module_for_linking().as_bitcode(), self.parts, self.needs, environments)

    @classmethod
    def restored(cls, codegen: JITCPUCodegen, name: str, code: Code) -> Self:
        """A library that is ready to be called or linked."""
        library = cls(codegen, name)
        library._shared_module = llvm.parse_bitcode(code.bitcode)
        library.parts = code.parts
        library.needs = code.needs
        library.environments = code.environments
        library._load_parts()
        return library

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        for symbol, environment in self.environments.items():
            self.codegen.set_env(symbol, environment)
        return self.codegen._engine.get_function_address(name)

    def add_llvm_module(self, module: llvm.ModuleRef) -> None:
        self.own_functions += [function.name for function in _defined(module) if function.linkage.name == "external"]
        super().add_llvm_module(module)

    def _optimize_final_module(self) -> None:
        if not self.is_inline:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        for callee in self._linking_libraries:
            if isinstance(callee, Library):
                self.parts |= callee.parts
                self.needs |= callee.needs
                self.environments |= callee.environments
        for variable in self._final_module.global_variables:
            if variable.name.startswith(RuntimeLinker.PREFIX):
                raise TypeError(f"{self.name} may call itself only directly, and with the types that it was given")
            if (environment := lookup_environment(variable.name)) is not None:
                self.environments[variable.name] = environment
        if self.is_entry or (not self.is_inline and self._is_large()):
            self._become_part()
        self._load_parts()

    def _is_large(self) -> bool:
        own = self.get_function(self.own_functions[0])
        instructions = (instruction for block in own.blocks for instruction in block.instructions)
        return any(True for _ in islice(instructions, LARGE, None))

    def _become_part(self) -> None:
        module = self._final_module
        for function in _defined(module):
            if function.name not in self.own_functions:  # Other parts have their own copies.
                function.linkage = "internal"
        declared = {each.name for each in (*module.functions, *module.global_variables) if each.is_declaration}
        self.needs |= {name for name in declared - self.parts.keys() if not name.startswith("llvm.")}
        self.parts[self.own_functions[0]] = self.codegen._tm.emit_object(module)
        self._shared_module = llvm.parse_assembly(str(self.codegen._create_empty_module(self.name)))

    def _load_parts(self) -> None:
        for name, part in self.parts.items():
            if name not in _loaded:
                self.codegen._engine._ee.add_object_file(llvm.ObjectFileRef.from_data(part))
                _loaded.add(name)
        self._finalized = True


def _defined(module: llvm.ModuleRef) -> list[llvm.ValueRef]:
    return [function for function in module.functions if not function.is_declaration]
