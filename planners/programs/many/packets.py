"""Values as plain bytes, for the way to a worker and back.

Dask unpickles and pickles a task several times on its way, and would build each space in it as often.
"""

import io
import pickle
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from robots.model.robot import Robot

# The classes and functions of these can be pickled by name. Those of a script or a notebook cannot.
_IMPORTABLE = frozenset(("robots", "cspace", "planners", "numpy", "builtins"))


class Packet(NamedTuple):
    content: bytes
    # Classes and functions, left to the executor's own way of pickling.
    definitions: list[Any]


def pack(value: object, name_of: Callable[[Robot], str] | None = None) -> Packet:
    """With `name_of`, each robot is left out, and only its name goes."""
    pickler = _Pickler(content := io.BytesIO(), name_of)
    pickler.dump(value)
    return Packet(content.getvalue(), pickler.definitions)


def unpack(packet: Packet, robots: Mapping[str, Robot]) -> Any:
    return _Unpickler(io.BytesIO(packet.content), {**robots, **dict(enumerate(packet.definitions))}).load()


def _left_out(key: str | int) -> Any:
    """Only its name is used. `persistent_id` would do the same, but costs a call for each number and string too."""


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, name_of: Callable[[Robot], str] | None) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._name_of, self.definitions = name_of, list[Any]()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Robot) and self._name_of:
            return _left_out, (self._name_of(value),)
        if isinstance(value, type | FunctionType) and str(value.__module__).partition(".")[0] not in _IMPORTABLE:
            self.definitions.append(value)
            return _left_out, (len(self.definitions) - 1,)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, left_out: dict[Any, Any]) -> None:
        super().__init__(file)
        self._left_out = left_out

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._left_out.__getitem__ if found is _left_out else found
