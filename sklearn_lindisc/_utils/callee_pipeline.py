"""A numba pipeline for loops that only other loops call, which does not optimise them.

numba copies a callee into each caller, and optimises the whole again. So a loop that is
called five levels down would be optimised six times, and only the last time counts.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _UnoptimisedLibrary(JITCodeLibrary):
    # If numba renames this, compiling becomes slower, and nothing else changes.
    def _optimize_final_module(self) -> None:
        pass


class CalleePipeline(Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _UnoptimisedLibrary(state.targetctx.codegen(), "callee")
        return super().define_pipelines()
