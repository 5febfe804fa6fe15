"""Simple shapes in bulk, for pickling. One by one, their small arrays take longer than a plan among them."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from robots.geometry.pose import trusted_pose
from robots.geometry.shapes import Box, Capsule, Cylinder, Shape, Sphere


def packed_shapes(shapes: Iterable[Shape]) -> tuple[list[Any], bytes, bytes]:
    """An entry for each, which is the shape itself unless it is simple; the simple ones' poses; the boxes' sizes."""
    entries, poses, sizes = list[Any](), [], []
    for shape in shapes:
        if type(shape) not in (Box, Sphere, Cylinder, Capsule):
            entries.append(shape)
            continue
        attributes = vars(shape).copy()
        poses.append(attributes.pop("at").matrix.astype("<f8", copy=False).tobytes())
        if type(shape) is Box:
            sizes.append(attributes.pop("size").astype("<f8", copy=False).tobytes())
        entries.append((type(shape), attributes))
    return entries, b"".join(poses), b"".join(sizes)


def unpacked_shapes(entries: list[Any], poses: bytes, sizes: bytes) -> Iterator[Shape]:
    """Their arrays are views of the bytes, and so read-only."""
    matrices, sides = (
        iter(np.frombuffer(poses, "<f8").reshape(-1, 4, 4)),
        iter(np.frombuffer(sizes, "<f8").reshape(-1, 3)),
    )
    for entry in entries:
        if type(entry) is not tuple:
            yield entry
            continue
        shape = object.__new__(entry[0])
        shape.__dict__.update(entry[1], at=trusted_pose(next(matrices)))
        if entry[0] is Box:
            shape.__dict__["size"] = next(sides)
        yield shape
