"""YAML, read as text that knows its line.

Scalars are converted only where the reader knows what it wants. So a joint named `on` stays a name, and `1e-3` is a
number, neither of which holds under YAML's own guesses.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from robots.errors import ModelError, MotionError, unknown
from robots.formats.files import MEGABYTE, read_text
from robots.units import quantity

MAX_YAML_BYTES = 20 * MEGABYTE
MAX_YAML_DEPTH = 50
# Counted with every alias written out.
MAX_YAML_VALUES = 2_000_000

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_COMMON_SLIPS = {
    r"(?m)^ *\t": "indent with spaces, not tabs",
    "\u00a0": "replace its non-breaking spaces, which pasting leaves, with plain ones",
    r"(?m)^```": "remove the ``` lines around it",
}
_NULLS = ("", "~", "null", "Null", "NULL")


class LocatedError(ModelError):
    """An error that already names its file and line."""


@dataclass(frozen=True)
class Entry:
    """One value of a file. `label` is its key, for messages."""

    node: yaml.Node
    path: Path
    label: str

    @property
    def line(self) -> str:
        return f"{self.path}, line {self.node.start_mark.line + 1}"

    def error(self, message: str) -> LocatedError:
        return LocatedError(f"{self.line}: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give this entry's line to errors raised while it is used."""
        try:
            yield
        except LocatedError:
            raise
        except MotionError as error:
            raise self.error(f"{self.label}: {error}") from None

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    @property
    def is_null(self) -> bool:
        return isinstance(self.node, yaml.ScalarNode) and not self.node.style and self.node.value in _NULLS

    def mapping(self, known: Collection[str] | None = None, needed: Collection[str] = ()) -> dict[str, Entry]:
        """The entries by key. Keys outside `known` and repeated keys are refused."""
        if not self.is_mapping and not self.is_null:
            raise self.error(f"{self.label} must be a mapping of `key: value` lines")
        inherited: dict[str, Entry] = {}
        own: dict[str, Entry] = {}
        for key_node, value_node in self.node.value if self.is_mapping else ():
            key_entry = Entry(key_node, self.path, f"a key of {self.label}")
            key = key_entry.text()
            value = Entry(value_node, self.path, key)
            if key_node.tag == "tag:yaml.org,2002:merge":
                for parent in value.items() if value.is_list else [value]:
                    inherited = parent.mapping(known) | inherited
            elif key in own:
                raise key_entry.error(f"{key!r} appears twice in {self.label}")
            elif known is not None and key not in known:
                raise key_entry.error(f"{self.label} has an {unknown('key', key, known)}")
            else:
                own[key] = value
        entries = inherited | own
        for key in needed:
            if key not in entries:
                raise self.error(f"{self.label} has no {key!r}")
        return entries

    def items(self) -> list[Entry]:
        if self.is_null:
            return []
        if not self.is_list:
            raise self.error(f"{self.label} must be a list, such as [a, b]")
        return [Entry(node, self.path, self.label) for node in self.node.value]

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error(f"{self.label} must be a single value")
        if self.is_null:
            raise self.error(f"{self.label} has no value")
        return str(self.node.value)

    def flag(self) -> bool:
        word = self.text().lower()
        if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
            raise self.error(f"{self.label} must be true or false, not {self.text()!r}")
        return word in ("true", "yes", "on", "1")

    def number(self, unit: str | None = None) -> float:
        """A finite number. Where `unit` is "m" or "rad", it may carry a suffix such as "mm" or "deg"."""
        text = self.text()
        with self.blamed():
            value = quantity(text, unit)
        # ROS's robot descriptions mark angles this way.
        return math.radians(value) if self.node.tag == "!degrees" else value

    def numbers(self, count: int | None = None, unit: str | None = None) -> list[float]:
        values = [item.number(unit) for item in self.items()]
        if count is not None and len(values) != count:
            raise self.error(f"{self.label} must have {count} numbers, not {len(values)}")
        return values

    def integer(self) -> int:
        if not re.fullmatch(r"[0-9]{1,18}", self.text()):
            raise self.error(f"{self.label} must be a whole number, zero or more, not {self.text()!r}")
        return int(self.text())


@dataclass(frozen=True)
class Revised:
    """For writing: a value that takes the place of an entry, and so gets its style and its comments."""

    entry: Entry
    value: object


class Quoted(str):
    """For writing: text that must not be read as a flag or a number."""


def read_yaml(path: Path) -> Entry:
    return parse_yaml(read_text(path, MAX_YAML_BYTES), path)


def parse_yaml(text: str, path: Path) -> Entry:
    try:
        _check_expansion(text, path)
        # `ros2 topic echo` ends its output with "---", which begins a second, empty document.
        documents = [Entry(node, path, "the file") for node in yaml.compose_all(text, Loader=_Loader)]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else str(path)
        hint = "".join(f"; {cure}" for pattern, cure in _COMMON_SLIPS.items() if re.search(pattern, text))
        raise ModelError(f"{where}: not valid YAML ({getattr(error, 'problem', error)}){hint}") from None
    documents = [document for document in documents if not document.is_null]
    if len(documents) != 1:
        raise ModelError(f"{path} holds {len(documents)} YAML documents, and must hold one")
    return documents[0]


def _check_expansion(text: str, path: Path) -> None:
    """Measure the document as it would be with its aliases written out, without writing them out."""
    anchored: dict[str | None, tuple[int, int]] = {}
    open_collections: list[tuple[str | None, int]] = []
    deepest = [0]
    count = 0
    for event in yaml.parse(text, Loader=_Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, count))
            deepest.append(0)
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, count_before), depth = open_collections.pop(), deepest.pop() + 1
            anchored[anchor] = count - count_before, depth
            deepest[-1] = max(deepest[-1], depth)
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_collections):
                raise ModelError(f"{path}: the alias *{event.anchor} is inside its own anchor")
            size, depth = anchored.get(event.anchor, (1, 0))
            count += size
            deepest[-1] = max(deepest[-1], depth)
        elif isinstance(event, yaml.ScalarEvent):
            count += 1
        if len(open_collections) + deepest[-1] > MAX_YAML_DEPTH:
            raise ModelError(f"{path} nests more than {MAX_YAML_DEPTH} levels deep")
        if count > MAX_YAML_VALUES:
            raise ModelError(f"{path} holds more than {MAX_YAML_VALUES:,} values, with its aliases written out")
