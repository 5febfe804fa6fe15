"""The four ways in which a function is compiled.

None of them uses fastmath, which would delete tests for NaN, and none may allocate: callers pass in the memory.
"""

import contextlib
import functools
import gc
import inspect
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, get_type_hints

import llvmlite.binding
import numba
from numba.core import caching, cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.types.misc import unliteral

from robots._jit import forking, helpers  # noqa: F401 (forking registers its hooks)
from robots._jit.bundle import BundleType
from robots._jit.kernel_cache import KernelFiles
from robots._jit.lanes import NARROW, Lanes
from robots._jit.pipeline import CalleeCompiler, KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger("cspace.compile")

_JIT_DISABLED = bool(numba.config.DISABLE_JIT)

# numba compiles under one lock, which also guards this.
seconds_compiling = 0.0
_is_helper = False
# Seconds to wait for another process that is compiling the same function.
_PATIENCE = 60.0


@functools.cache
def _announce() -> None:
    """As a warning, so that a program which has not set up logging still explains its pause."""
    log.warning("cspace is compiling kernels, which can take a minute; later runs will skip this")


class _Cache(caching.NullCache):
    """What numba asks before it compiles a function, and tells afterwards."""

    def __init__(self, dispatcher: Any) -> None:
        self._function, self.files, self._compile = (
            dispatcher.py_func,
            KernelFiles(dispatcher.py_func),
            dispatcher.compile,
        )
        # What lasts from a miss to the end of compiling.
        self._meanwhile = contextlib.ExitStack()
        dispatcher._cache, dispatcher.compile = self, self.compile

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, self._meanwhile:
            return self._compile(signature)

    def load_overload(self, signature: Any, context: Any) -> Any:
        if _is_helper:
            return None
        for callee in _separate_callees(self._function):
            _separates[callee].load()
        if compiled := self.files.load(signature, context):
            return compiled
        self._meanwhile.enter_context(_compiling(self._function))
        self._meanwhile.enter_context(self.files.claim(signature, context.codegen(), _PATIENCE))
        if self._function.__module__.startswith(("cspace.", "planners.")):
            helpers.start_helpers(__name__, _help.__name__)
        return self.files.load(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self.files.save(signature, compiled)


@contextlib.contextmanager
def _compiling(function: Any) -> Iterator[None]:
    global seconds_compiling
    _announce()
    log.info("compiling %s", function.__name__.strip("_").replace("_", " "))
    # numba makes millions of objects, and looking for garbage among them takes a sixth of its time.
    collects, before, began = gc.isenabled(), seconds_compiling, time.monotonic()
    gc.disable()
    try:
        yield
    finally:
        seconds_compiling = before + time.monotonic() - began
        if collects:
            gc.enable()


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """Users set NUMBA_DISABLE_JIT to debug their own functions. Ours are made of LLVM vectors, so must be compiled."""
    with global_compiler_lock:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    with _jit_enabled() if _JIT_DISABLED else contextlib.nullcontext():
        dispatcher = numba.njit(_nrt=False, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    if _JIT_DISABLED:
        dispatcher.compile = _jit_enabled()(dispatcher.compile)
    template = dispatcher.get_call_template
    # Left alone, numba compiles another copy of a function for each constant that it is called with.
    dispatcher.get_call_template = lambda args, keywords: template(tuple(map(unliteral, args)), keywords)
    return dispatcher


def kernel(function: Function) -> Function:
    """Called from Python, always with the same types. It releases the GIL and trusts its arguments."""
    dispatcher = _compiled(function, nogil=True, pipeline_class=KernelCompiler)
    _Cache(dispatcher)
    return dispatcher


def separate(function: Function) -> Function:
    """Like `internal`, for a large function of bundles, numbers and lanes.

    numba would optimise a copy of it inside every caller, and every caller's caller. This is compiled and cached once,
    and called by its address.
    """
    plain = {int: types.int64, float: types.float64, bool: types.boolean, Lanes: NARROW, type(None): types.none}
    *parameters, result = (plain.get(hint) or BundleType(hint) for hint in get_type_hints(function).values())
    signature, symbol = result(*parameters), f"{function.__module__}.{function.__name__}"
    dispatcher = _compiled(function, no_cpython_wrapper=True, pipeline_class=KernelCompiler)
    _separates[function] = _Separate(dispatcher, signature, symbol)

    def call(context: Any, builder: Any, _: Any, values: Any) -> Any:
        convention = context.call_conv
        callee = cgutils.get_or_insert_function(
            builder.module, convention.get_function_type(result, parameters), symbol
        )
        status, value = convention.call_function(builder, callee, result, parameters, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    numba.extending.type_callable(function)(lambda typing: _typer(function, signature))
    numba.extending.lower_builtin(function, *parameters)(call)
    return function


def _typer(function: Callable[..., Any], signature: Any) -> Callable[..., Any]:
    def typer(*arguments: Any) -> Any:
        return signature

    typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return typer


class _Separate:
    def __init__(self, dispatcher: Any, signature: Any, symbol: str) -> None:
        self._dispatcher, self._signature, self.symbol = dispatcher, signature, symbol
        self._files, self._is_loaded = _Cache(dispatcher).files, False

    def load(self) -> None:
        if not self._is_loaded:
            self._dispatcher.compile(self._signature)
            compiled = self._dispatcher.overloads[self._signature.args]
            address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
            llvmlite.binding.add_symbol(self.symbol, address)
            self._is_loaded = True

    def compile_for_others(self) -> None:
        codegen = self._dispatcher.targetctx.codegen()
        with self._files.claim(self._signature, codegen, 0) as is_ours:
            if is_ours and not self._files.has(self._signature, codegen):
                self._dispatcher.compile(self._signature)


_separates: dict[Any, _Separate] = {}


def _separate_callees(function: Any, found: dict[Any, None] | None = None) -> list[Any]:
    """Each comes after all that it calls, whose addresses must be known before it is loaded."""
    found = {} if found is None else found
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        if isinstance(callee, Dispatcher):
            callee = callee.py_func
        elif not (inspect.isfunction(callee) and callee in _separates):
            continue
        if callee not in found:
            _separate_callees(callee, found)
            found[callee] = None
    return [callee for callee in found if callee in _separates]


def _help() -> None:
    """A helper's program. It goes backwards, since its parent goes forwards, and never runs what it compiles."""
    global _is_helper
    _is_helper = True
    gc.disable()

    def compile_for(kernel: Any) -> None:
        callees = [_separates[callee] for callee in _separate_callees(kernel.py_func)]
        for callee in callees:
            llvmlite.binding.add_symbol(callee.symbol, 1)
        for callee in reversed(callees):
            callee.compile_for_others()

    helpers.serve(compile_for)


def internal(function: Function) -> Function:
    """Called only from compiled code."""
    return _compiled(function, no_cpython_wrapper=True, pipeline_class=CalleeCompiler)


def inline(function: Function) -> Function:
    """Like `internal`, and always copied into its caller."""
    return _compiled(function, no_cpython_wrapper=True, forceinline=True, pipeline_class=CalleeCompiler)
