"""Explaining an argument of the wrong kind.

A public call is not slowed by checks of its arguments' types. If it fails with one of Python's own errors, the
arguments are then held against their annotations, and one that does not fit is named. If all fit, the error stands.
"""

import collections.abc
import functools
import inspect
import numbers
import os
import reprlib
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from robots.errors import MotionError, listed

Public = TypeVar("Public", bound=Callable[..., Any])

_ARRAY_LIKE = frozenset(typing.get_args(getattr(ArrayLike, "__value__", ArrayLike))) - {str} | {ArrayLike}
_PLAIN: dict[Any, tuple[Any, str]] = {
    float: (numbers.Real, "a number"),
    int: (numbers.Integral, "a whole number"),
    bool: (numbers.Integral | np.bool_, "True or False"),
    str: (str, "some text"),
    type(None): (type(None), "None"),
    os.PathLike: (os.PathLike, "a path"),
}
_COLLECTIONS = (collections.abc.Iterable, collections.abc.Sequence, collections.abc.Collection, list, tuple)
_MAX_ITEMS_JUDGED = 100


class ArgumentError(MotionError, TypeError, ValueError):
    """An argument is of the wrong kind."""


def explains_arguments(public: Public) -> Public:
    """For a public function; or a public class, whose constructor and public methods it covers."""
    if not isinstance(public, type):
        return _explaining(public)
    for name, member in list(vars(public).items()):
        if name.startswith("_") and name not in ("__init__", "__call__"):
            continue
        if isinstance(member, classmethod):
            setattr(public, name, classmethod(_explaining(member.__func__)))
        elif inspect.isfunction(member):
            setattr(public, name, _explaining(member))
    return public


def check_kinds(function: Callable[..., Any], **arguments: object) -> None:
    """Hold some of a function's arguments against its annotations now: those that it stores for later."""
    hints = _hints(function)
    for name, value in arguments.items():
        if not _fits(value, hints[name]):
            raise ArgumentError(_complaint(function, name, value))


@functools.cache
def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    return typing.get_type_hints(function)


def _complaint(function: Callable[..., Any], name: str, value: object, instance: object = None) -> str:
    """A method is named after its instance's class, as its own may be a base that users do not know."""
    where = function.__qualname__ if instance is None else f"{type(instance).__name__}.{function.__name__}"
    where = where.removesuffix(".__init__").removesuffix(".__call__")
    return f"{name} of {where} must be {_described(_hints(function)[name])}, not {_shown(value)}"


def _explaining(function: Any) -> Any:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except (TypeError, AttributeError, ValueError, LookupError) as error:
            if isinstance(error, MotionError) or not (fault := _fault(function, arguments, keywords)):
                raise
            raise ArgumentError(fault) from error

    return call


def _fault(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str | None:
    signature = inspect.signature(function)
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError:
        # Python's own words for a missing or unknown argument are clear.
        return None
    hints = _hints(function)
    for name, value in given.items():
        kind = signature.parameters[name].kind
        values = value if kind is kind.VAR_POSITIONAL else value.values() if kind is kind.VAR_KEYWORD else [value]
        for wrong in (one for one in values if not _fits(one, hints.get(name, Any))):
            return _complaint(function, name, wrong, given.get("self"))
    return None


def _alternatives(hint: Any) -> tuple[Any, ...]:
    return typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


def _fits(value: Any, hint: Any) -> bool:
    return any(_fits_one(value, one) for one in _alternatives(hint))


def _fits_one(value: Any, hint: Any) -> bool:
    origin, parameters = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint in _ARRAY_LIKE - _PLAIN.keys() or origin is np.ndarray:
        try:
            return value is not None and np.asarray(value).dtype.kind in "biuf"
        except ValueError:
            return False
    if origin in _PLAIN:
        return isinstance(value, _PLAIN[origin][0])
    if origin is typing.Literal:
        return isinstance(value, str) and value in parameters
    if origin in (collections.abc.Mapping, dict):
        return isinstance(value, collections.abc.Mapping) and all(
            _fits(key, parameters[0]) and _fits(value[key], parameters[1]) for key in list(value)[:_MAX_ITEMS_JUDGED]
        )
    if origin in _COLLECTIONS:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        if not isinstance(value, list | tuple):
            listable = isinstance(value, collections.abc.Iterator) or _has_length(value)
            return listable and not isinstance(value, str | collections.abc.Mapping)
        each = parameters if origin is tuple and ... not in parameters else parameters[:1] * len(value)
        return len(each) == len(value) and all(map(_fits, value[:_MAX_ITEMS_JUDGED], each))
    if getattr(origin, "_is_protocol", False):
        return not isinstance(value, type) and all(callable(getattr(value, name, None)) for name in _methods(origin))
    return origin is Any or not isinstance(origin, type) or isinstance(value, origin)


def _has_length(value: Any) -> bool:
    try:
        return len(value) >= 0
    except TypeError:
        return False


def _methods(protocol: type) -> list[str]:
    return [name for name in vars(protocol) if name == "__call__" or not name.startswith("_")]


def _described(hint: Any) -> str:
    *others, last = dict.fromkeys(map(_described_one, _alternatives(hint)))
    return f"{', '.join(others)} or {last}" if others else last


def _described_one(hint: Any) -> str:
    origin, parameters = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint in _ARRAY_LIKE - _PLAIN.keys() or origin is np.ndarray:
        return "numbers"
    if origin in _PLAIN:
        return _PLAIN[origin][1]
    if origin is typing.Literal:
        return f"one of {listed(parameters)}"
    if origin in (collections.abc.Mapping, dict):
        return f"a mapping, each value of which is {_described(parameters[1])}"
    if origin in _COLLECTIONS:
        return f"a list, each item of which is {_described(parameters[0])}"
    if origin is collections.abc.Callable:
        return "a function"
    name = getattr(origin, "__name__", "anything")
    if getattr(origin, "_is_protocol", False):
        methods = _methods(origin)
        return (
            f"a {name}: a function or callable object"
            if methods == ["__call__"]
            else f"a {name}, with {listed(methods)}"
        )
    return f"a {name}"


def _shown(value: Any) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__} itself"
    plain = isinstance(value, str | numbers.Number | list | tuple | dict | None)
    return reprlib.repr(value) if plain else f"a {type(value).__name__}"
