"""Noticing limits that are blank, or in the wrong unit."""

import math
from collections.abc import Iterator, Sequence

from robots.errors import ModelError, listed
from robots.model.description import Joint

# In radians. A stop more than two turns away is rare, and one further than the second stands for "no limit".
_TWO_TURNS, _MAX_DEGREES = 13.0, 720.0
# In metres. A rail may be long, but one that runs equally far each way is a stand-in for a mobile base.
_LONG_RAIL, _LONGEST_RAIL, _MAX_MILLIMETRES = 30.0, 200.0, 10_000.0
# So many radians each way may stand for "no limit" too.
_PLACEHOLDERS = (20, 50, 100, 200, 500)


def blank_limits(joints: Sequence[Joint]) -> Iterator[str]:
    if stuck := [joint.name for joint in joints if joint.lower == joint.upper]:
        yield f"joints {listed(stuck)} cannot move, as lower equals upper; fill in <limit>, or pass limits="
    if untimed := [joint.name for joint in joints if joint.velocity == math.inf and joint.kind != "continuous"]:
        yield f"joints {listed(untimed)} have a zero or missing velocity limit; pass max_velocity= to time a motion"


def refuse_wrong_units(joints: Sequence[Joint]) -> None:
    """Read as radians or metres, such limits would let a plan drive the joint into its stops."""
    turning, sliding = _suspects(joints)
    if not all(joint.upper == -joint.lower and joint.upper in _PLACEHOLDERS for joint in turning):
        raise ModelError(
            f"{_in_degrees(turning)}. Mend them, or give others with limits=. For a joint that really turns so far, "
            "give a multiple of pi"
        )
    if any(joint.upper - joint.lower > _LONGEST_RAIL for joint in sliding):
        raise ModelError(f"{_in_millimetres(sliding)}. Divide them by 1000, or give others with limits=")


def limits_in_wrong_units(joints: Sequence[Joint]) -> Iterator[str]:
    turning, sliding = _suspects(joints)
    if turning:
        yield _in_degrees(turning)
    if sliding:
        yield _in_millimetres(sliding)


def _suspects(joints: Sequence[Joint]) -> tuple[list[Joint], list[Joint]]:
    return (
        [joint for joint in joints if joint.kind != "prismatic" and _is_in_degrees(joint)],
        [joint for joint in joints if joint.kind == "prismatic" and _is_in_millimetres(joint)],
    )


def _in_degrees(joints: Sequence[Joint]) -> str:
    lower, upper = joints[0].lower, joints[0].upper
    return (
        f"the limits of joints {listed(joint.name for joint in joints)} seem to be in degrees, but are read as "
        f"radians: {lower:g} to {upper:g} deg would be {math.radians(lower):.4f} to {math.radians(upper):.4f}"
    )


def _in_millimetres(joints: Sequence[Joint]) -> str:
    names = listed(joint.name for joint in joints)
    return f"the limits of joints {names} seem to be in millimetres, but are read as metres"


def _is_in_degrees(joint: Joint) -> bool:
    furthest = max(abs(joint.lower), abs(joint.upper))
    if not _TWO_TURNS < furthest <= _MAX_DEGREES:
        return False
    # A number of turns, in radians, is not a round number.
    return furthest == round(furthest) or abs(math.remainder(furthest, math.pi)) > 0.002 * furthest


def _is_in_millimetres(joint: Joint) -> bool:
    return joint.lower != -joint.upper and _LONG_RAIL < joint.upper - joint.lower <= _MAX_MILLIMETRES
