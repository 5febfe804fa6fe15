"""A name for all that a kernel's machine code depends on, so that an edit elsewhere does not recompile it."""

import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

from robots._jit.bundle import Bundle, BundleType

_OWN_PACKAGES = "robots", "cspace", "planners"


@functools.cache
def kernel_digest(function: FunctionType) -> str:
    """Covers this package, the files of all that the function may call, and the constants and bundles they read."""
    facts, pending = set[str](), [function]
    seen: set[Any] = {function}
    while pending:
        own, used = _read(pending.pop())
        facts |= own
        pending += used - seen
        seen |= used
    facts |= {_file_digest(path) for path in Path(__file__).parent.glob("*.py") if path.is_file()}
    return hashlib.sha256("\n".join(sorted(facts)).encode()).hexdigest()


@functools.cache
def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def _read(item: Any) -> tuple[set[str], set[Any]]:
    """What a function or bundle is, and the functions and bundles that it uses."""
    if isinstance(item, type):
        fields = item._fields.values()  # type: ignore[attr-defined]
        layout = [(field.name, field.slot, str(field.kind), repr(field.dtype)) for field in fields]
        return {f"{item} {layout}"}, {field.kind.bundle for field in fields if isinstance(field.kind, BundleType)}
    source = Path(item.__code__.co_filename)
    facts, used = {_file_digest(source) if source.is_file() else repr(item.__code__.co_code)}, set()
    for name, value in _values_read(item):
        if isinstance(value, Dispatcher):
            value = value.py_func
        if isinstance(value, _Intrinsic):
            # That of an `opener` holds its bundle, and that of `by_kind` its two functions.
            held = [cell.cell_contents for cell in value._defn.__closure__ or ()]
            used |= {one for one in held if _is_bundle(one)}
            used |= {one.py_func for one in held if isinstance(one, Dispatcher)}
        elif _is_bundle(value) or (isinstance(value, FunctionType) and not _is_elsewhere(value)):
            used.add(value)
        elif inspect.ismodule(value) or callable(value):
            module = value if inspect.ismodule(value) else sys.modules.get(getattr(value, "__module__", ""))
            if module and module.__name__.partition(".")[0] in _OWN_PACKAGES:
                facts.add(_file_digest(Path(module.__file__ or "")))
        else:
            content = (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value
            facts.add(f"{item.__module__} {name} {content!r}")
    return facts, used


def _values_read(function: FunctionType) -> Iterator[tuple[str, Any]]:
    yield from ((name, function.__globals__[name]) for name in _names(function.__code__) & function.__globals__.keys())
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    yield from zip(function.__code__.co_freevars, cells, strict=True)
    yield f"{function.__name__} defaults", function.__defaults__
    # A separate function is compiled for the bundles that its hints name.
    for name, hint in function.__annotations__.items():
        if _is_bundle(hint := function.__globals__.get(hint) if isinstance(hint, str) else hint):
            yield name, hint


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _is_bundle(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Bundle)


def _is_elsewhere(function: FunctionType) -> bool:
    """Libraries are named by their versions."""
    return function.__module__.partition(".")[0] not in _OWN_PACKAGES
