"""A tool path as a table of poses. docs/formats.md describes it."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from planners.cartesian.pose_paths import MAX_POSES
from planners.inverse_kinematics.pose_goal import PoseGoal
from robots.errors import ModelError, listed
from robots.formats.csv_headers import Column, is_time, named_column
from robots.formats.csv_tables import Table
from robots.formats.files import MEGABYTE, read_text
from robots.geometry.pose import Pose
from robots.values import FloatArray

_MAX_BYTES = 30 * MEGABYTE
_LENGTHS, _ANGLES = ("m", "cm", "mm"), ("rad", "radian", "radians", "deg", "degree", "degrees", "°")
# Each set of columns, by its keyword, with the units that they may have.
_SETS = {
    "position": (("x", "y", "z"), _LENGTHS),
    "xyzw": (("qx", "qy", "qz", "qw"), ()),
    "rpy": (("roll", "pitch", "yaw"), _ANGLES),
    "rotvec": (("rotvecx", "rotvecy", "rotvecz"), _ANGLES),
    "direction": (("dx", "dy", "dz"), ()),
}
_KNOWN = {name: units for names, units in _SETS.values() for name in names}
_COUNTERS = ("index", "id", "n", "no", "number", "point", "pose", "row", "")


def read_pose_csv(path: Path, **keywords: Any) -> list[PoseGoal]:
    """`keywords` go to each `PoseGoal`."""
    text = read_text(path, _MAX_BYTES)
    try:
        table = Table(
            text, lambda headers: {"x", "y", "z"} <= {_column(0, header).name for header in headers}, "x, y and z"
        )
        if not 1 <= len(table.rows) <= MAX_POSES:
            raise ModelError(f"it must have from 1 to {MAX_POSES:,} poses, and has {len(table.rows):,}")
        values = _sets_of(table)
        return [
            _goal(line, {key: rows[row] for key, rows in values.items()}, keywords)
            for row, line in enumerate(table.rows)
        ]
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def _column(place: int, header: str) -> Column:
    column = named_column(place, header)
    return column._replace(name=re.sub(r"[\s_.#]", "", column.name.lower()))


def _sets_of(table: Table) -> dict[str, FloatArray]:
    columns: dict[str, Column] = {}
    for place, (header, is_numeric) in enumerate(zip(table.headers, table.numeric, strict=True)):
        column = _column(place, header)
        if column.name in columns or (column.unit and column.unit not in _KNOWN.get(column.name, (column.unit,))):
            raise ModelError(
                f"column {header!r} {'appears twice' if column.name in columns else 'has the wrong kind of unit'}"
            )
        if column.name in _KNOWN:
            columns[column.name] = column
        # Ignoring a misnamed angle would leave the orientation free without a word.
        elif is_numeric and not is_time(header) and column.name not in _COUNTERS:
            raise ModelError(
                f"column {header!r} is not known; beside x, y and z there may be qx, qy, qz and qw; roll, pitch and "
                "yaw; rotvec_x, rotvec_y and rotvec_z; or dx, dy and dz"
            )
    values = {}
    for key, (names, units) in _SETS.items():
        if not (own := [columns[name] for name in names if name in columns]):
            continue
        if len(own) < len(names):
            raise ModelError(
                f"it has column {own[0].name!r}, but not {listed(name for name in names if name not in columns)}"
            )
        if len({bool(column.unit) for column in own}) > 1:
            raise ModelError(f"only some of columns {listed(names)} have a unit; give one for each")
        values[key] = np.column_stack([table.values(column) for column in own])
        if units == _ANGLES and not own[0].unit and np.abs(values[key]).max() > math.tau + 1e-3:
            raise ModelError(
                f"columns {listed(names)} seem to be in degrees; say so, as in '{table.headers[own[0].place]} (deg)'"
            )
    if len(values) > 2:
        raise ModelError(f"it gives the orientation in more than one way: {listed(list(values)[1:])}")
    return values


def _goal(line: int, values: dict[str, Any], keywords: dict[str, Any]) -> PoseGoal:
    try:
        position = values.pop("position")
        if not values or "direction" in values:
            return PoseGoal(position, **keywords | values)
        return PoseGoal(Pose(position, **values), **keywords)
    except ModelError as error:
        raise ModelError(f"line {line}: {error}") from None
