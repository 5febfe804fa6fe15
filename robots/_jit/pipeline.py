"""numba's compiler, less the steps that kernels do not need.

Left alone, numba optimises every function twice over and makes machine code of it, and then does all that again to the
copy of it in each caller. Here a function that only kernels call stays as LLVM's IR, which is tidied and no more.
"""

from typing import Any, ClassVar

from numba.core import codegen, compiler

# For closures, `with` blocks, literals, array expressions and parallel loops, none of which a kernel has.
_NEEDLESS = frozenset(
    [
        "WithLifting",
        "InlineClosureLikes",
        "MakeFunctionToJitFunction",
        "InlineInlinables",
        "RewriteSemanticConstants",
        "DeadBranchPrune",
        "FindLiterallyCalls",
        "LiteralUnroll",
        "LiteralPropagationSubPipelinePass",
        "InlineOverloads",
        "NopythonRewrites",
        "DumpParforDiagnostics",
    ]
)


class _MachineCode(codegen.JITCodeLibrary):
    optimisation: ClassVar[dict[str, Any]] = {}

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """In one round. numba's first is for counts of references, which kernels do not keep."""
        passes = self._codegen._module_pass_manager(**self.optimisation)
        # From numba 0.62 on, the manager comes with a builder that it must be run with.
        manager, *builder = passes if isinstance(passes, tuple) else (passes,)
        manager.run(self._final_module, *builder)


class _NoEnvironment:
    """Stands in for the code generator, which would look for the function in the machine code."""

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _IrOnly(_MachineCode):
    codegen = _NoEnvironment()
    optimisation: ClassVar[dict[str, Any]] = {"opt": 1, "loop_vectorize": False, "slp_vectorize": False}

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class KernelCompiler(compiler.CompilerBase):
    library_class: Any = _MachineCode

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        manager.passes[:] = [step for step in manager.passes if step[0].__name__ not in _NEEDLESS]
        manager.finalize()
        return [manager]


class CalleeCompiler(KernelCompiler):
    library_class = _IrOnly
