"""Saying which joints are out of range."""

import math
from dataclasses import replace

from robots.errors import Cause, listed
from robots.model.robot import Robot
from robots.values import FloatArray


def range_fault(robot: Robot, q: FloatArray, tolerance: float = 0.0) -> Cause | None:
    """Its message tells of each joint that is past a limit by more than `tolerance`, and its data of the first."""
    faults = []
    for name, unit, value, lower, upper in zip(
        robot.joint_names, robot.units, q.tolist(), robot.lower.tolist(), robot.upper.tolist(), strict=True
    ):
        if lower - tolerance <= value <= upper + tolerance:
            continue
        side, limit = ("upper", upper) if value > upper else ("lower", lower)
        digits = 6 if abs(value - limit) > 1e-5 else 17
        phrase = f"joint {name!r} is at {value:.{digits}g} {unit}, past its {side} limit of {limit:.{digits}g} {unit}"
        if (narrowing := robot._description.joints[name].narrowing) and limit not in narrowing.stated:
            phrase += f" (beyond it, mimic joint {listed(narrowing.followers)} would pass its own)"
        if unit == "rad" and abs(value - limit) > 0.5 and lower <= math.radians(value) <= upper:
            phrase += f" (it would fit as degrees: {value:g} deg is {math.radians(value):.4f} rad)"
        faults.append(Cause("position", phrase, joint=name, value=value, limit=limit))
    return replace(faults[0], message="; ".join(map(str, faults))) if faults else None
