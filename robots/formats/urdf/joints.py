"""A URDF's joints. A planar one becomes three."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import cast, get_args
from xml.etree.ElementTree import Element

import numpy as np

from robots.errors import ModelError, listed
from robots.formats.urdf.elements import needed, only, origin_of
from robots.formats.xml_files import floats, required
from robots.geometry.pose import IDENTITY
from robots.model.description import Joint, JointKind, Mimic

_KINDS = (*get_args(JointKind), "planar")
_PLANAR_PARTS = ("x", "y", "angle")
# A planner needs bounds. This is how far, in metres, a planar joint may slide each way if its file gives none.
_PLANAR_TRAVEL = 10.0


def joints_named(name: str, joints: Collection[str]) -> list[str]:
    """The joints that another file means by a name: one, the three parts of a planar joint, or none."""
    if name in joints:
        return [name]
    parts = [f"{name}/{part}" for part in _PLANAR_PARTS]
    return parts if all(part in joints for part in parts) else []


def read_effort(joint: Element) -> float:
    return _maximum(joint.find("limit"), "effort")


def read_joints(element: Element, effort: float) -> list[Joint]:
    """From the parent to the child. The links between them are not in the file."""
    name, kind = required(element, "name"), required(element, "type")
    if kind not in _KINDS:
        cure = ". To place a floating base, make its joint fixed and pass base=" * (kind == "floating")
        raise ModelError(f"type {kind!r} is not supported; use {listed(_KINDS)}{cure}")
    parent, child = (required(needed(element, end), "link") for end in ("parent", "child"))
    joint = Joint(name, "fixed", parent, child, origin_of(element))
    if kind == "fixed":
        return [joint]
    limit, mimic = only(element, "limit"), _mimic(only(element, "mimic"))
    joint = replace(
        joint,
        # Without an axis, MoveIt and pinocchio move a planar joint in x and y.
        axis=_axis(only(element, "axis"), (0.0, 0.0, 1.0) if kind == "planar" else (1.0, 0.0, 0.0)),
        velocity=_maximum(limit, "velocity"),
        # A joint has one limit for both speeding up and braking, so it is the lesser.
        acceleration=min(_maximum(limit, "acceleration"), _maximum(limit, "deceleration")),
        jerk=_maximum(limit, "jerk"),
        effort=effort,
    )
    if kind == "planar":
        if mimic:
            raise ModelError("a planar joint cannot have a <mimic>")
        return _planar(joint, *_range_or(limit, _PLANAR_TRAVEL))
    lower, upper = -math.inf, math.inf
    if kind != "continuous":
        # Many files leave a mimic joint's range blank, or at zero, since its leader sets it.
        lower, upper = _range_or(limit, math.inf) if mimic else _range(limit)
    soft_range = _soft_range(element)
    return [replace(joint, kind=cast(JointKind, kind), lower=lower, upper=upper, mimic=mimic, soft_range=soft_range)]


def _planar(joint: Joint, lower: float, upper: float) -> list[Joint]:
    """About z it slides along x and y; about x, along y and z; and about y, along z and x."""
    normal = np.array(joint.axis)
    first = np.eye(3)[(np.abs(normal).argmax() + 1) % 3]
    first = first - normal * (first @ normal)
    first /= np.linalg.norm(first)
    second = np.cross(normal * np.sign(normal[np.abs(normal).argmax()]), first) + 0.0
    x, y, angle = (f"{joint.name}/{part}" for part in _PLANAR_PARTS)
    slide = replace(joint, kind="prismatic", lower=lower, upper=upper)
    return [
        replace(slide, name=x, child=f"{x}_link", axis=tuple(first.tolist())),
        replace(slide, name=y, parent=f"{x}_link", child=f"{y}_link", origin=IDENTITY, axis=tuple(second.tolist())),
        replace(joint, name=angle, kind="continuous", parent=f"{y}_link", origin=IDENTITY),
    ]


def _axis(element: Element | None, default: tuple[float, ...]) -> tuple[float, ...]:
    axis = floats(element, "xyz", 3) if element is not None and element.attrib else default
    norm = math.hypot(*axis)
    if norm < 1e-9:
        raise ModelError("its <axis> is zero, which has no direction")
    return tuple(part / norm for part in axis)


def _range(limit: Element | None) -> tuple[float, float]:
    if limit is None:
        raise ModelError('it has no <limit lower="..." upper="...">; add one, or make a joint that spins continuous')
    (lower,), (upper,) = floats(limit, "lower", 1, default=0.0), floats(limit, "upper", 1, default=0.0)
    if lower > upper:
        raise ModelError(f"its lower limit, {lower}, is above its upper limit, {upper}")
    return lower, upper


def _range_or(limit: Element | None, travel: float) -> tuple[float, float]:
    (lower,), (upper,) = floats(limit, "lower", 1, default=0.0), floats(limit, "upper", 1, default=0.0)
    return (lower, upper) if lower < upper else (-travel, travel)


def _soft_range(joint: Element) -> tuple[float, float] | None:
    safety = only(joint, "safety_controller")
    (lower,), (upper,) = (
        floats(safety, "soft_lower_limit", 1, -math.inf),
        floats(safety, "soft_upper_limit", 1, math.inf),
    )
    # Two zeros are an exporter's blanks.
    return (lower, upper) if safety is not None and lower < upper else None


def _maximum(limit: Element | None, attribute: str) -> float:
    """Exporters write 0 or -1 for a limit that they do not know."""
    if limit is not None and limit.get(attribute, "").strip().lower() in ("inf", "infinity"):
        return math.inf
    (value,) = floats(limit, attribute, 1, default=0.0)
    return value if value > 0 else math.inf


def _mimic(element: Element | None) -> Mimic | None:
    if element is None:
        return None
    (multiplier,), (offset,) = floats(element, "multiplier", 1, default=1.0), floats(element, "offset", 1, default=0.0)
    return Mimic(required(element, "joint"), multiplier, offset)
