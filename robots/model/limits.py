"""Limits on speed, acceleration and jerk, as users give them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from robots.errors import Cause, ModelError, MotionError, listed, unknown
from robots.values import BoolArray, FloatArray, numbers, positive

RATES = ("velocity", "acceleration", "jerk")
# A joint that only its effort limits still takes this many seconds to reach full speed, as a light wrist could do so in
# less than one tick. Nor does it pass this acceleration, the most that `execute` plays at 100 Hz.
_FASTEST_RISE, _MAX_ACCELERATION = 0.01, 80.0

# One number for all joints, one for each, or some by name.
Limit = ArrayLike | Mapping[str, float]


def limits_by_joint(
    limit: Limit, joint_names: Sequence[str], what: str, error: type[MotionError] = ModelError
) -> dict[str, float]:
    """The given limits by joint name, each above zero. Infinity passes, and stands for a limit that is not known."""
    if isinstance(limit, Mapping):
        for name in limit:
            if name not in joint_names:
                raise error(f"{what} names an {unknown('joint', name, joint_names)}")
        given = dict(limit)
    else:
        values = numbers(limit, what, error)
        if values.shape not in ((), (len(joint_names),)):
            raise error(f"{what} has {values.size} values, but there are {len(joint_names)}: {listed(joint_names)}")
        given = dict(zip(joint_names, np.broadcast_to(values, len(joint_names)).tolist(), strict=True))
    return {
        name: math.inf if value == math.inf else positive(value, f"{what} of joint {name!r}", error)
        for name, value in given.items()
    }


def required_limits(
    limit: Limit | None, joint_names: Sequence[str], moving: BoolArray, what: str, error: type[MotionError]
) -> FloatArray:
    """A limit for each joint, which must be finite for those that are `moving`."""
    given = {} if limit is None else limits_by_joint(limit, joint_names, what, error)
    values = np.array([given.get(name, math.inf) for name in joint_names])
    if missing := [joint_names[joint] for joint in np.flatnonzero(moving & (values == math.inf)).tolist()]:
        raise error(
            f"there is no {what.removeprefix('max_')} limit for {listed(missing)}; give {what}= "
            "(robots.load takes it, or limits= with a joint_limits.yaml; "
            f"in a problem file, write robot: {{source: FILE, {what}: NUMBER}})",
            cause=Cause("no limit", joint=missing[0]),
        )
    return values


def accelerations_under_torque(velocity: FloatArray, acceleration: FloatArray, effort: FloatArray) -> FloatArray:
    """The limits on acceleration, with one for each joint that has a limit on its effort instead."""
    most = np.minimum(velocity / _FASTEST_RISE, _MAX_ACCELERATION)
    return np.where(np.isinf(acceleration) & np.isfinite(effort), most, acceleration)
