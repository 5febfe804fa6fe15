"""The four ways in which a function is compiled.

None of them uses fastmath, which would delete tests for NaN, and none may allocate: callers pass in the memory.
"""

import contextlib
import functools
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

from robots._jit import forking  # noqa: F401 (it registers its hooks)
from robots._jit.bundle import BundleType
from robots._jit.kernel_cache import KernelFiles
from robots._jit.lanes import NARROW, Lanes

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger("cspace.compile")

_JIT_DISABLED = bool(numba.config.DISABLE_JIT)

# numba compiles under one lock, which also guards this.
seconds_compiling = 0.0


@functools.cache
def _announce() -> None:
    """As a warning, so that a program which has not set up logging still explains its pause."""
    log.warning("cspace is compiling kernels, which can take a minute or two; later runs will skip this")


class _Cache(caching.NullCache):
    """What numba asks before it compiles a function, and tells afterwards."""

    def __init__(self, function: Any) -> None:
        self._function, self._files = function, KernelFiles(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        _load_separate_callees(self._function, set())
        compiled = self._files.load(signature, context)
        if compiled is None:
            self._began = time.monotonic()
            _announce()
            log.info("compiling %s", self._function.__name__.strip("_").replace("_", " "))
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        global seconds_compiling
        seconds_compiling += time.monotonic() - self._began
        self._files.save(signature, compiled)


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """Users set NUMBA_DISABLE_JIT to debug their own functions. Ours are made of LLVM vectors, so must be compiled."""
    with global_compiler_lock:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


def _compiled(function: Callable[..., Any], **options: bool) -> Any:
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
    dispatcher = _compiled(function, nogil=True)
    dispatcher._cache = _Cache(function)
    return dispatcher


def separate(function: Function) -> Function:
    """Like `internal`, for a large function of bundles, numbers and lanes.

    numba would optimise a copy of it inside every caller, and every caller's caller. This is compiled and cached once,
    and called by its address.
    """
    plain = {int: types.int64, float: types.float64, bool: types.boolean, Lanes: NARROW, type(None): types.none}
    *parameters, result = (plain.get(hint) or BundleType(hint) for hint in get_type_hints(function).values())
    signature, symbol = result(*parameters), f"{function.__module__}.{function.__name__}"
    dispatcher = _compiled(function, no_cpython_wrapper=True)
    dispatcher._cache = _Cache(function)

    @functools.cache
    def load() -> None:
        dispatcher.compile(signature)
        compiled = dispatcher.overloads[signature.args]
        llvmlite.binding.add_symbol(symbol, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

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
    _separate_loaders[function] = load
    return function


def _typer(function: Callable[..., Any], signature: Any) -> Callable[..., Any]:
    def typer(*arguments: Any) -> Any:
        return signature

    typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return typer


_separate_loaders: dict[Any, Callable[[], None]] = {}


def _load_separate_callees(function: Any, seen: set[Any]) -> None:
    """Their addresses must be known before the code that calls them is loaded."""
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        if isinstance(callee, Dispatcher) and callee not in seen:
            seen.add(callee)
            _load_separate_callees(callee.py_func, seen)
        elif inspect.isfunction(callee) and callee in _separate_loaders:
            _separate_loaders[callee]()


def internal(function: Function) -> Function:
    """Called only from compiled code."""
    return _compiled(function, no_cpython_wrapper=True)


def inline(function: Function) -> Function:
    """Like `internal`, and always copied into its caller."""
    return _compiled(function, no_cpython_wrapper=True, forceinline=True)
