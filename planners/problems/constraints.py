"""A problem file's `constraints`, read and spelt."""

import math
from typing import Any

from cspace.constraints.anchors import NamedFrame
from cspace.constraints.conditions import Specification
from cspace.constraints.keep_inside import KeepInside
from cspace.constraints.poses import LookAt, PoseRegion
from cspace.space import Space
from planners.problems import spelling
from planners.problems.scene import POSE_KEYS, placement_of, pose_of, read_shape
from robots.errors import listed
from robots.formats.yaml_files import Entry
from robots.geometry.pose import Pose
from robots.geometry.shapes import dispatch


def with_constraints(space: Space, entry: Entry | None) -> Space:
    for item in entry.items() if entry else ():
        kinds = item.mapping(_READERS)
        if len(kinds) != 1:
            raise item.error(f"a constraint needs exactly one of {listed(_READERS)}")
        ((kind, given),) = kinds.items()
        with given.blamed():
            space = space.with_constraint(_READERS[kind](given))
    return space


def _pose_region(entry: Entry) -> PoseRegion:
    fields = entry.mapping([*POSE_KEYS, *"xyz", "tilt", "yaw", "link", "frame"])
    ranges = {axis: _range(fields[axis]) for axis in "xyz" if axis in fields}
    return PoseRegion(pose_of(fields), **ranges, **_shared(fields))


def _range(entry: Entry) -> Any:
    """An end that is null is open."""
    if not entry.is_list:
        return entry.number("m")
    return [
        (math.inf if index else -math.inf) if end.is_null else end.number("m")
        for index, end in enumerate(entry.items())
    ]


def _look_at(entry: Entry) -> LookAt:
    fields = entry.mapping(["target", "angle", "axis", "link", "frame"])
    target = fields["target"].numbers(3, "m") if "target" in fields else (0, 0, 0)
    return LookAt(target, axis=fields["axis"].numbers(3) if "axis" in fields else (0, 0, 1), **_shared(fields))


def _keep_inside(entry: Entry) -> KeepInside:
    fields = entry.mapping(["shape", "frame"], ["shape"])
    return KeepInside(read_shape(fields["shape"]), **_shared(fields))


def _shared(fields: dict[str, Entry]) -> dict[str, Any]:
    found: dict[str, Any] = {key: fields[key].number("rad") for key in ("tilt", "yaw", "angle") if key in fields}
    for key in fields.keys() & {"link", "frame"}:
        found[key] = placement_of(fields[key]) if fields[key].is_mapping or fields[key].is_list else fields[key].text()
    return found


_READERS: dict[str, Any] = {"pose_region": _pose_region, "look_at": _look_at, "keep_inside": _keep_inside}


def spelt(given: Specification, geometry: spelling.Geometry) -> dict[str, Any] | None:
    """None for a shared grasp, which `hold` spells."""
    fields: dict[str, Any]
    match given:
        case PoseRegion():
            ranges = {
                axis: [spelling.numbers(end) if math.isfinite(end) else None for end in ends]
                for axis, ends in given.ranges.items()
            }
            angles = {key: spelling.angle(angle) for key, angle in (("tilt", given.tilt), ("yaw", given.yaw)) if angle}
            kind, fields = "pose_region", spelling.pose(given.at) | ranges | angles | {"link": given.link}
        case LookAt():
            aim = {"target": spelling.numbers(given.target), "axis": spelling.numbers(given.axis)}
            kind, fields = "look_at", aim | {"angle": spelling.angle(given.angle), "link": given.link}
        case KeepInside():
            kind, fields = "keep_inside", {"shape": dispatch(given.shape, geometry) | spelling.pose(given.shape.at)}
        case _:
            return None
    return {kind: {key: value for key, value in (fields | {"frame": _frame(given.frame)}).items() if value is not None}}


def _frame(frame: NamedFrame) -> Any:
    return spelling.pose(frame) if isinstance(frame, Pose) else frame
