"""MoveIt's .scene files, which RViz exports. They name no frame, and hold no attached objects."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cspace.moveit.messages import cone, object_of, plane
from robots.errors import ModelError, unknown
from robots.formats.files import MEGABYTE, read_text
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shapes import Box, Cylinder, Mesh, Shape, Sphere
from robots.units import quantity

MAX_SCENE_BYTES = 100 * MEGABYTE
_SHAPES = ("box", "sphere", "cylinder", "cone", "plane", "mesh")

_Line = tuple[int, str]


def read_scene_text(path: Path) -> dict[str, Shape]:
    """Each object that has a shape, in the planning frame."""
    objects: dict[str, Shape | None] = {}
    for (number, heading), *lines in _blocks(path):
        name, words = heading[1:].strip(), _Words(number, lines)
        try:
            if not name or name in objects:
                raise ModelError("there are two objects of this name" if name else "it needs a name after the *")
            # The older layout begins with the number of shapes, and has no pose for the object.
            objects[name] = _object(words, posed=bool(lines) and len(lines[0][1].split()) > 1)
        except ModelError as error:
            raise ModelError(f"{path}, line {words.line}: object {name!r}: {error}") from None
    return {name: shape for name, shape in objects.items() if shape is not None}


def _blocks(path: Path) -> list[list[_Line]]:
    """The lines of each object, from its `* NAME` on."""
    numbered = enumerate(read_text(path, MAX_SCENE_BYTES).split("\n"), start=1)
    lines = [(number, line.strip()) for number, line in numbered if line.strip()]
    if not lines or lines[-1][1] != ".":
        raise ModelError(f'{path} does not end with a line that holds only ".", so it may have been cut short')
    # The scene's name may be blank, and may itself begin with a star.
    named = not lines[0][1].startswith("*") or lines[1][1].startswith(("*", "."))
    blocks: list[list[_Line]] = []
    for number, line in lines[named:-1]:
        if line.startswith("*"):
            blocks.append([])
        elif not blocks:
            raise ModelError(f"{path}, line {number}: an object must begin with `* NAME`, not {line[:40]!r}")
        blocks[-1].append((number, line))
    return blocks


class _Words:
    """As in MoveIt's reader, it does not matter where the lines of an object break."""

    def __init__(self, line: int, lines: list[_Line]) -> None:
        self.line = line
        self.left = sum(len(text.split()) for _, text in lines)
        self._words: Iterator[_Line] = ((number, word) for number, text in lines for word in text.split())

    def word(self, what: str) -> str:
        if not self.left:
            raise ModelError(f"it ends before {what}")
        self.left -= 1
        self.line, word = next(self._words)
        return word

    def numbers(self, count: int, what: str) -> list[float]:
        return [quantity(self.word(what), None) for _ in range(count)]

    def count(self, what: str) -> int:
        word = self.word(what)
        if not re.fullmatch(r"[0-9]{1,12}", word):
            raise ModelError(f"{what} must be a whole number, not {word[:40]!r}")
        return int(word)

    def pose(self) -> Pose:
        position, xyzw = self.numbers(3, "a position"), self.numbers(4, "a quaternion")
        return Pose(position, xyzw=xyzw if any(xyzw) else None)


def _object(words: _Words, posed: bool) -> Shape | None:
    frame = words.pose() if posed else IDENTITY
    shapes = [_shape(words, frame) for _ in range(words.count("the number of shapes"))]
    for _ in range(words.count("the number of subframes") if words.left else 0):
        words.word("a subframe's name")
        words.pose()
    if words.left:
        raise ModelError(f"{words.word('')[:40]!r} follows its last shape; check the number of shapes")
    if len(shapes) < 2:
        return next(iter(shapes), None)
    return object_of(
        [(shape.moved(IDENTITY), frame.inverse() @ shape.at) for shape in shapes], frame, frame != IDENTITY
    )


def _shape(words: _Words, frame: Pose) -> Shape:
    kind = words.word("a shape").lower()
    if kind not in _SHAPES:
        raise ModelError(unknown("shape", kind[:40], _SHAPES))
    if kind == "plane":
        *normal, offset = words.numbers(4, "a plane's coefficients")
        at = frame @ words.pose()
        turned = at.matrix[:3, :3] @ normal
        # Moved first, its square lies round the robot, however far away the object's own origin is.
        shape = plane(turned.tolist(), offset - float(turned @ at.position))
    else:
        shape = _solid(words, kind).moved(frame @ words.pose())
    words.numbers(4, "a colour")
    return shape


def _solid(words: _Words, kind: str) -> Shape:
    if kind == "box":
        return Box(words.numbers(3, "a box's size"))
    if kind == "sphere":
        return Sphere(*words.numbers(1, "a sphere's radius"))
    if kind == "mesh":
        vertex_count, face_count = words.count("the number of vertices"), words.count("the number of triangles")
        vertices = words.numbers(3 * vertex_count, "its last vertex")
        faces = [words.count("a vertex index") for _ in range(3 * face_count)]
        return Mesh(np.reshape(vertices, (-1, 3)), np.reshape(faces, (-1, 3)))
    radius, length = words.numbers(2, "a radius and a length")
    return Cylinder(radius, length) if kind == "cylinder" else cone(radius, length)
