"""A numba pipeline for loops that only other loops call, which leaves them unfinished.

numba copies a callee into each caller, optimises the whole again, and turns it into
machine code. So a loop that is called five levels down would be finished six times, and
only the last time counts.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _UnfinishedLibrary(JITCodeLibrary):
    # If numba renames this, compiling becomes slower, and nothing else changes.
    def _optimize_final_module(self) -> None:
        # numba keeps this copy, and gives it to the callers.
        self._finalized = True
        self._get_module_for_linking()
        # Functions so marked get no machine code. If they had, the linker would prefer
        # that slow code to a caller's optimised copy, which has the same name.
        for function in self.get_defined_functions():
            function.linkage = "available_externally"


class CalleePipeline(Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _UnfinishedLibrary(state.targetctx.codegen(), "callee")
        return super().define_pipelines()
