"""Writing a YAML file again with some values changed, and the rest with its spelling, its anchors and its comments.

ruamel.yaml reads and writes it. Its nodes are used, since loading would respell numbers, and changing a loaded value
would change every alias of it too. It ties a comment to the value before it, so that a comment above a step would stay
behind when the step moves. So comments are set aside as it scans them, and put back by the lines that they were at.
"""

from __future__ import annotations

import bisect
import contextlib
import copy
import io
import math
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.anchor import Anchor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.scanner import RoundTripScanner

from robots.errors import ModelError
from robots.formats.yaml_files import Entry, Quoted, Revised
from robots.units import quantity

_TAG = "tag:yaml.org,2002:"


class _Comment(NamedTuple):
    """With the blanks before it. A blank line is a comment with no text."""

    line: int
    text: str


def written(document: dict[str, Any], top: Entry | None = None, source: str = "") -> str:
    """`top` was parsed from `source`. The document holds plain values, and its entries as they are or `Revised`."""
    root, comments = _composed(source) if top else (None, [])
    twins = {id(theirs): ours for theirs, ours in _side_by_side(top.node, root)} if top else {}
    for node in twins.values():
        if node.anchor is not None:
            name, node.anchor = node.anchor, Anchor()
            node.anchor.value, node.anchor.always_dump = name, True
    _unfold(root, [comment.line for comment in comments if comment.text])
    tree, text = _unshared(_Builder(twins).node(document, top, 0), {}), io.StringIO()
    _yaml().serialize(tree, text)
    return _with_comments(text.getvalue(), tree, root, comments) if comments else text.getvalue()


def _yaml() -> Any:
    yaml = YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width, yaml.brace_single_entry_mapping_in_flow_sequence = 2**30, True
    return yaml


def _composed(text: str) -> tuple[Any, list[_Comment]]:
    lines, columns = text.split("\n"), dict[int, int]()

    class Scanner(RoundTripScanner):
        def fetch_comment(self, comment: Any) -> None:
            if comment[0].startswith("#"):
                columns[comment[1].line] = comment[1].column

    yaml = _yaml()
    yaml.Scanner = Scanner
    root = next(node for node in yaml.compose_all(text) if isinstance(node, MappingNode))
    comments = []
    for number, line in enumerate(lines[:-1] if text.endswith("\n") else lines):
        if number in columns or not line.strip():
            before = line[: columns.get(number, 0)].rstrip()
            comments.append(_Comment(number, line[len(before) :].rstrip()))
    return root, comments


def _children(node: Any) -> list[Any]:
    if node.id == "mapping":
        return [one for pair in node.value for one in pair]
    return node.value if node.id == "sequence" else []


def _side_by_side(first: Any, second: Any) -> Iterator[tuple[Any, Any]]:
    """The nodes of two trees of one shape, the outer ones first. A node with aliases comes once."""
    waiting, seen = deque([(first, second)]), set[int]()
    while waiting:
        one, other = waiting.popleft()
        if id(one) not in seen:
            seen.add(id(one))
            yield one, other
            waiting.extend(zip(_children(one), _children(other), strict=True))


def _unfold(root: Any, comment_lines: list[int]) -> None:
    """What is in brackets goes on one line, unless it has comments inside. Then each item gets a line."""
    for node, _ in _side_by_side(root, root) if comment_lines else ():
        first, last = (bisect.bisect_left(comment_lines, mark.line) for mark in (node.start_mark, node.end_mark))
        if first < last and _children(node):
            node.flow_style = False


class _Builder:
    """No old node is changed. A new one has the `start_mark` of the one that it replaces."""

    def __init__(self, twins: dict[int, Any]) -> None:
        self._twins, self._representer = twins, _yaml().representer

    def node(self, value: Any, old: Entry | None, depth: int) -> Node:
        if isinstance(value, Revised):
            old, value = value.entry, value.value
        if isinstance(value, Entry):
            return self._twins[id(value.node)]
        was: Any = self._twins[id(old.node)] if old else None
        node: Any
        if isinstance(value, dict):
            node = self._mapping(value, old if old and old.is_mapping else None, depth)
        elif isinstance(value, list | tuple):
            olds: list[Any] = old.items() if old and old.is_list else []
            has_entries = any(isinstance(item, Entry | Revised) for item in value)
            is_paired = len(olds) == len(value) and not has_entries
            items = [self.node(item, olds[row] if is_paired else None, depth + 1) for row, item in enumerate(value)]
            is_block = (depth == 1 or has_entries) and any(isinstance(item, MappingNode) for item in items)
            node = SequenceNode(f"{_TAG}seq", items, flow_style=not is_block)
        elif old and _says(old, value):
            return was
        elif isinstance(value, str):
            node = ScalarNode(f"{_TAG}str", str(value), style="'" if isinstance(value, Quoted) else None)
        else:
            node = self._representer.represent_data(value)
        if was and was.id == node.id != "scalar":
            if _children(was) == _children(node):
                return was
            node.flow_style = was.flow_style
        node.start_mark = was and was.start_mark
        return node

    def _mapping(self, value: dict[str, Any], old: Entry | None, depth: int) -> Node:
        olds = old.mapping() if old else {}
        keys = {key.value: key for key, _ in self._twins[id(old.node)].value} if old else {}
        pairs = [
            (keys.get(key) or self.node(key, None, 0), self.node(item, olds.get(key), depth + 1))
            for key, item in value.items()
        ]
        return MappingNode(f"{_TAG}map", pairs, flow_style=depth > 1)


def _unshared(node: Any, anchored: dict[int, Node]) -> Node:
    """A copy in which only nodes with anchors come twice, so that no anchor has to be made up."""
    if id(node) in anchored:
        return anchored[id(node)]
    twin, children = copy.copy(node), [_unshared(child, anchored) for child in _children(node)]
    if node.id != "scalar":
        twin.value = children if node.id == "sequence" else list(zip(children[::2], children[1::2], strict=True))
    if node.anchor:
        anchored[id(node)] = twin
    return twin


def _says(old: Entry, value: Any) -> bool:
    """Whether the entry is this value already, in whatever unit."""
    if old.is_mapping or old.is_list or old.is_null or isinstance(value, Quoted | bool | None):
        return False
    for unit in () if getattr(old.node, "style", None) else ("m", "rad", "s"):
        with contextlib.suppress(ModelError):
            return math.isclose(old.number(unit), quantity(str(value), unit), abs_tol=1e-12, rel_tol=1e-12)
    return old.text() == value


def _has_line(node: Any) -> bool:
    """A block begins at its first item, whichever that now is."""
    return node.start_mark is not None and (node.id == "scalar" or bool(node.flow_style))


def _with_comments(text: str, tree: Any, root: Any, comments: list[_Comment]) -> str:
    """Each stays above or beside its value. If that is gone, it goes above the next that is left."""
    lines, moved = text.split("\n"), dict[int, int]()
    for ours, theirs in _side_by_side(tree, _composed(text)[0]):
        if _has_line(ours):
            moved.setdefault(ours.start_mark.line, theirs.start_mark.line)
    kept, above, first = sorted(moved), [""] * len(lines), root.start_mark.line
    for line, words in comments:
        if line in moved:
            lines[moved[line]] += words
        else:
            later = bisect.bisect(kept, line)
            above[0 if line < first else moved[kept[later]] if later < len(kept) else -1] += f"{words}\n"
    return "\n".join(comment + line for comment, line in zip(above, lines, strict=True))
