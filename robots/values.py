"""Turning what users pass into checked, read-only numbers."""

import copy
import functools
import math
import reprlib
from collections.abc import Mapping, MutableSequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from robots.errors import ModelError, MotionError

FloatArray = NDArray[np.floating]
IntArray = NDArray[np.integer]
BoolArray = NDArray[np.bool_]
# Rows of a structured dtype.
RecordArray = NDArray[np.void]
# Arrays of several kinds, as a cache or an archive holds them.
NamedArrays = dict[str, NDArray[Any]]
SomeArray = TypeVar("SomeArray", bound=np.ndarray)
Value = TypeVar("Value")


class cached_property(functools.cached_property[Value]):  # noqa: TID251
    """Threads that race for the first use may each compute a value, but all get the one that was stored first.

    The standard one lets the last value replace the others from Python 3.12 on, so two threads could hold different
    locks. Before 3.12 it takes a lock of its own, which a forked child may inherit held.
    """

    # A type checker keeps the inherited signature, which knows the value's type.
    if not TYPE_CHECKING:

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


def read_only(array: SomeArray) -> SomeArray:
    array.setflags(write=False)
    return array


def copy_of(records: RecordArray) -> RecordArray:
    """NumPy's own copy goes a field at a time, which takes several times as long."""
    return np.frombuffer(bytearray(records.tobytes()), records.dtype)


def snapshot(value: Any) -> Any:
    """An argument that is kept for later, with its arrays and containers copied, as the caller may use those again."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, float | int | str | Frozen):
        return value
    if isinstance(value, tuple):
        return tuple(map(snapshot, value))
    if isinstance(value, MutableSequence):
        return list(map(snapshot, value))
    if isinstance(value, Mapping):
        return {key: snapshot(item) for key, item in value.items()}
    return copy.deepcopy(value) if isinstance(value, set) or hasattr(value, "__array__") else value


def numbers(value: Any, what: str, error: type[MotionError] = ModelError) -> FloatArray:
    """A float64 copy of `value`, of any shape. It may hold NaN."""
    try:
        return np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise error(f"{what} must be numbers, not {reprlib.repr(value)}") from None


def vector(value: Any, size: int, what: str) -> FloatArray:
    """A read-only copy of `size` finite numbers."""
    array = numbers(value, what)
    if array.shape != (size,) or not np.isfinite(array).all():
        raise ModelError(f"{what} must be {size} finite numbers, not {reprlib.repr(value)}")
    return read_only(array)


def unit_vector(value: Any, what: str) -> FloatArray:
    direction = vector(value, 3, what)
    length = math.hypot(*direction)
    if not length:
        raise ModelError(f"{what} must not be zero")
    return direction / length


def positive(value: Any, what: str, error: type[MotionError] = ModelError, *, or_zero: bool = False) -> float:
    """One finite number above zero."""
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not (0 < number < math.inf or (or_zero and number == 0)):
        least = "zero or more" if or_zero else "above zero"
        raise error(f"{what} must be a finite number, {least}, not {reprlib.repr(value)}")
    return number


def whole(value: Any, what: str, error: type[MotionError] = ModelError) -> int:
    """One integer, zero or more."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 0:
        raise error(f"{what} must be a whole number, zero or more, not {reprlib.repr(value)}")
    return int(value)


def assign(value: "Frozen", /, **attributes: Any) -> None:
    """Set attributes of a frozen value that is being made. Arrays become read-only."""
    for attribute in attributes.values():
        if type(attribute) is np.ndarray:
            attribute.setflags(write=False)
    value.__dict__.update(attributes)


class Frozen:
    """A value whose attributes are set once, through `assign`. Its arrays are read-only, after pickling too."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        assign(self, **state)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; make a new one to set {name!r}")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")
