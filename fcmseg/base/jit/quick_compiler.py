"""Compiling kernels a third sooner, through insides of numba that change with its releases."""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_finish, _linkable = JITCodeLibrary._finalize_specific, JITCodeLibrary._get_module_for_linking


class _Library(JITCodeLibrary):
    """numba optimizes and assembles every routine, and then again inside each kernel that calls it.

    This does so once. A routine is known by its lack of a wrapper for Python.
    """

    @property
    def _is_routine(self) -> bool:
        return not any(own.name.startswith("_ZN7cpython") for own in self._final_module.functions)

    def add_llvm_module(self, module: Any) -> None:
        """Passes over single functions pay only where they remove reference counting."""
        if any(own.name == "NRT_incref" for own in module.functions):
            super().add_llvm_module(module)
        else:
            self._final_module.link_in(module)

    def _optimize_final_module(self) -> None:
        if not self._is_routine:
            super()._optimize_final_module()

    def _finalize_specific(self) -> None:
        if self._is_routine:
            self._finalized = True
            _linkable(self)  # Keeps a copy for the callers.
            for function in self.get_defined_functions():
                function.linkage = "available_externally"
        _finish(self)


class QuickCompiler(Compiler):
    """Compiles a function, and all that it calls, into a `_Library`."""

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        usual, codegen._library_class = codegen._library_class, _Library
        try:
            return super().compile_extra(function)
        finally:
            codegen._library_class = usual
