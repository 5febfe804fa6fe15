"""Noticing limits that are blank, or in the wrong unit."""

import math
from collections.abc import Iterator, Sequence

from robots.errors import listed
from robots.model.description import Joint

# In radians. A stop more than two turns away is rare, and one further than the second stands for "no limit".
_TWO_TURNS, _MAX_DEGREES = 13.0, 720.0
# In metres. A rail may be long, but one that runs equally far each way is a stand-in for a mobile base.
_LONG_RAIL, _MAX_MILLIMETRES = 30.0, 10_000.0


def blank_limits(joints: Sequence[Joint]) -> Iterator[str]:
    if stuck := [joint.name for joint in joints if joint.lower == joint.upper]:
        yield f"joints {listed(stuck)} cannot move, as lower equals upper; fill in <limit>, or pass limits="
    if untimed := [joint.name for joint in joints if joint.velocity == math.inf and joint.kind != "continuous"]:
        yield f"joints {listed(untimed)} have a zero or missing velocity limit; pass max_velocity= to time a motion"


def limits_in_wrong_units(joints: Sequence[Joint]) -> Iterator[str]:
    if turning := [joint for joint in joints if joint.kind != "prismatic" and _is_in_degrees(joint)]:
        lower, upper = turning[0].lower, turning[0].upper
        yield (
            f"the limits of joints {listed(joint.name for joint in turning)} seem to be in degrees, but are read as "
            f"radians: {lower:g} to {upper:g} deg would be {math.radians(lower):.4f} to {math.radians(upper):.4f}"
        )
    if sliding := [joint.name for joint in joints if joint.kind == "prismatic" and _is_in_millimetres(joint)]:
        yield f"the limits of joints {listed(sliding)} seem to be in millimetres, but are read as metres"


def _is_in_degrees(joint: Joint) -> bool:
    furthest = max(abs(joint.lower), abs(joint.upper))
    if not _TWO_TURNS < furthest <= _MAX_DEGREES:
        return False
    # A number of turns, in radians, is not a round number.
    return furthest == round(furthest) or abs(math.remainder(furthest, math.pi)) > 0.002 * furthest


def _is_in_millimetres(joint: Joint) -> bool:
    return joint.lower != -joint.upper and _LONG_RAIL < joint.upper - joint.lower <= _MAX_MILLIMETRES
