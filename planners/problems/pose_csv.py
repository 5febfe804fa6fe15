"""A tool path as a table of poses. docs/formats.md describes it."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from planners.goals.pose_goal import PoseGoal
from planners.programs.steps.tool_path import MAX_POSES
from robots.errors import ModelError, listed
from robots.formats.files import MEGABYTE, read_text
from robots.formats.tables.headers import Column, is_time, named_column
from robots.formats.tables.table import Table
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
_COUNTERS = re.compile(r"index|idx|id|n|no|nr|number|point|pose|row|step|seq|waypoint|name|label|")
_ORDERS, _RELATIVE = ("index", "idx", "seq", "step"), re.compile(r"(?i)rel(ative)?|inc(r|remental)?|delta|offset")
# A quaternion is this near to a unit one even with two decimals. Beyond that, a digit is missing.
_NORM_TOLERANCE = 0.02
# What other programs call an orientation, or a part of one. Such a column holds no remarks, whatever is in it.
_ORIENTATIONS = re.compile(
    r"[abcijkwpruv]|[rn][xyz]|q[0-4]|alpha|beta|gamma|phi|theta|psi|rpy|tilt|spin|normal|direction|axis"
    r"|(tool)?(orient|rot|quat|euler|angle).*"
)
_CHOICES = "qx, qy, qz and qw; roll, pitch and yaw; rotvec_x, rotvec_y and rotvec_z; or dx, dy and dz"


def read_pose_csv(path: Path, **keywords: Any) -> list[PoseGoal]:
    """`keywords` go to each `PoseGoal`."""
    text = read_text(path, _MAX_BYTES)
    try:
        table = Table(
            text, lambda headers: {"x", "y", "z"} <= {_column(0, header).name for header in headers}, "x, y and z"
        )
        if not 1 <= len(table.lines) <= MAX_POSES:
            raise ModelError(f"it must have from 1 to {MAX_POSES:,} poses, and has {len(table.lines):,}")
        values = _sets_of(table)
        return [
            _goal(line, {key: rows[row] for key, rows in values.items()}, keywords)
            for row, line in enumerate(table.lines)
        ]
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def _column(place: int, header: str) -> Column:
    column = named_column(place, header)
    return column._replace(name=re.sub(r"[\s_.#]", "", column.name.lower()))


def _known_columns(table: Table) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for place, header in enumerate(table.headers):
        column = _column(place, header)
        if column.name in columns:
            raise ModelError(f"column {header!r} appears twice")
        if column.name not in _KNOWN:
            _check_ignorable(table, column)
        elif column.unit and column.unit not in _KNOWN[column.name]:
            raise ModelError(f"column {header!r} has the wrong kind of unit")
        else:
            columns[column.name] = column
    return columns


def _check_ignorable(table: Table, column: Column) -> None:
    """Ignoring a misnamed angle would leave the orientation free without a word."""
    header, cells = table.headers[column.place], table.cells[column.place]
    if is_time(header) or not any(cells):
        return
    is_counter = _COUNTERS.fullmatch(column.name) and not column.unit
    if not is_counter and (table.numeric[column.place] or column.unit or _ORIENTATIONS.fullmatch(column.name)):
        raise ModelError(
            f"column {table.written[column.place]!r} is not known; beside x, y and z there may be {_CHOICES}"
        )
    for row, cell in enumerate(cells):
        if column.name in ("frame", "frameid") and cell != cells[0]:
            raise table.error(row, column.place, "is another frame than the first row's; give all poses in the world's")
        if column.name not in ("name", "label", "comment") and _RELATIVE.fullmatch(cell):
            raise table.error(row, column.place, "makes the pose relative; give all poses in the world's frame")
    is_order = column.name in _ORDERS and all(cell.isdecimal() for cell in cells)
    if is_order and (falls := np.diff(np.array(cells, float)) < 0).any():
        why = "is below the row before; the poses are followed as they are listed, so sort them"
        raise table.error(int(falls.argmax()) + 1, column.place, why)


def _sets_of(table: Table) -> dict[str, FloatArray]:
    columns, sets = _known_columns(table), {}
    for key, (names, _) in _SETS.items():
        if not (own := [columns[name] for name in names if name in columns]):
            continue
        if len(own) < len(names):
            raise ModelError(
                f"it has column {own[0].name!r}, but not {listed(name for name in names if name not in columns)}"
            )
        if len({bool(column.unit) for column in own}) > 1:
            raise ModelError(f"only some of columns {listed(names)} have a unit; give one for each")
        sets[key] = own
    if len(sets) > 2:
        raise ModelError(f"it gives the orientation in more than one way: {listed(list(sets)[1:])}")
    rows = table.read([column for own in sets.values() for column in own], summed=3)
    values = dict(zip(sets, np.hsplit(rows, [3]), strict=False))
    for key, own in sets.items():
        names, units = _SETS[key]
        if units == _ANGLES and not own[0].unit and np.abs(values[key]).max() > math.tau + 1e-3:
            raise ModelError(
                f"columns {listed(names)} seem to be in degrees; say so, as in '{table.headers[own[0].place]} (deg)'"
            )
    return values


def _goal(line: int, values: dict[str, Any], keywords: dict[str, Any]) -> PoseGoal:
    try:
        position = values.pop("position")
        if not values or "direction" in values:
            return PoseGoal(position, **keywords | values)
        if "xyzw" in values and abs((norm := np.linalg.norm(values["xyzw"])) - 1) > _NORM_TOLERANCE:
            raise ModelError(f"its quaternion has a length of {norm:.3g}, and not 1")
        return PoseGoal(Pose(position, **values), **keywords)
    except ModelError as error:
        raise ModelError(f"line {line}: {error}") from None
