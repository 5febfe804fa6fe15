"""Arms with no geometry, from their axes and offsets."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

import robots

Vectors: TypeAlias = Sequence[Sequence[float]]

_X, _Y, _Z = (1, 0, 0), (0, 1, 0), (0, 0, 1)
# Each has its axes, and then the offsets to each joint and to the tool. The first has the sizes of an ABB IRB 6640,
# with a spherical wrist. The second has those of an xArm6, whose wrist is offset, so that it has no closed form.
ABB_TYPE = (
    [_Z, _Y, _Y, _X, _Y, _X],
    [(0, 0, 0), (0.32, 0, 0.78), (0, 0, 1.075), (0, 0, 0.2), (1.142, 0, 0), (0.2, 0, 0), (0, 0, 0)],
)
XARM6_TYPE = (
    [_Z, _Y, _Y, (0, 0, -1), _Y, (0, 0, -1)],
    [(0, 0, 0.267), (0, 0, 0), (0.0535, 0, 0.2845), (0.0775, 0, -0.3425), (0, 0, 0), (0.076, 0, -0.097), (0, 0, 0)],
)
_TYPES = {"R": "revolute", "P": "prismatic", "C": "continuous", "F": "fixed"}


def serial_arm(folder: Path, axes: Vectors, offsets: Vectors, kinds: str = "", limit: float = np.pi) -> robots.Robot:
    """It is written to `arm.urdf` in the folder. Each of the `kinds` is R, P, or C for a joint with no limits."""
    text = '<robot name="arm"><link name="link0"/>'
    joints = zip([*axes, _X], offsets, f"{kinds or 'R' * len(axes)}F", strict=True)
    for number, (axis, offset, kind) in enumerate(joints, start=1):
        most = 0.5 if kind == "P" else limit
        text += (
            f'<link name="link{number}"/><joint name="joint{number}" type="{_TYPES[kind]}">'
            f'<parent link="link{number - 1}"/><child link="link{number}"/>'
            f'<origin xyz="{" ".join(map(str, offset))}"/><axis xyz="{" ".join(map(str, axis))}"/>'
            f'<limit lower="{-most}" upper="{most}" velocity="2" effort="100"/></joint>'
        )
    (folder / "arm.urdf").write_text(f"{text}</robot>", encoding="utf-8")
    return robots.load(folder / "arm.urdf", tool=f"link{len(offsets)}", max_acceleration=5)
