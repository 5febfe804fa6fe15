"""Reading a user's joint values, and saying what is wrong with them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from robots.errors import ModelError, MotionError, listed, unknown
from robots.values import FloatArray, numbers

# Values in `joint_names` order, values by name, or the name of an SRDF state.
Configuration = ArrayLike | Mapping[str, float] | str

# An encoder at its stop reads a little to either side of it.
LIMIT_NOISE = 1e-3
# Lets a goal that is a limit, after some arithmetic, count as that limit.
LIMIT_ROUNDING = 1e-9
# No joint winds or slides this far, and beyond it float64 is too coarse for the proofs.
LARGEST_VALUE = 1e6


class NamedJoints(Protocol):
    """What reading a configuration needs of a `Robot`."""

    name: str
    joint_names: tuple[str, ...]

    @property
    def fixed(self) -> Mapping[str, float]: ...

    @property
    def states(self) -> Mapping[str, Mapping[str, float]]: ...


def as_configurations(
    robot: NamedJoints,
    q: Configuration,
    what: str = "the configuration",
    error: type[MotionError] = ModelError,
    others: FloatArray | None = None,
) -> FloatArray:
    """A new array of finite values, shaped (n,) or (count, n). Joints that a mapping omits come from `others`."""
    names = robot.joint_names
    if isinstance(q, str):
        if q not in robot.states:
            raise error(f"{what} is an {unknown('named state', q, robot.states)}")
        q = robot.states[q]
    if type(q) is not np.ndarray and isinstance(q, Mapping):
        q = _in_order(robot, q, what, error, others)
    values = numbers(q, what, error)
    if values.ndim not in (1, 2) or values.shape[-1] != len(names):
        found = f"{values.size} value{'s' * (values.size != 1)}" if values.ndim < 2 else f"shape {values.shape}"
        raise error(f"{what} has {found}, but {robot.name!r} has {len(names)} joints: {listed(names)}")
    usable = np.abs(values) < LARGEST_VALUE
    if not usable.all():
        where = tuple(np.argwhere(~usable)[0])
        row = f" in row {where[0]}" if values.ndim == 2 else ""
        value = "NaN" if np.isnan(values[where]) else values[where]
        raise error(
            f"{what} has {value} for joint {names[where[-1]]!r}{row}; values must be finite and below a million"
        )
    return values


def as_configuration(
    robot: NamedJoints,
    q: Configuration,
    what: str = "the configuration",
    error: type[MotionError] = ModelError,
    others: FloatArray | None = None,
) -> FloatArray:
    """Like `as_configurations`, where just one will do."""
    values = as_configurations(robot, q, what, error, others)
    if values.ndim != 1:
        raise error(f"{what} must be one configuration, not {len(values)}")
    return values


def _in_order(
    robot: NamedJoints, q: Mapping[str, float], what: str, error: type[MotionError], others: FloatArray | None
) -> list[float]:
    for name in q:
        if name in robot.fixed:
            raise error(f"{what} names joint {name!r}, which is held fixed; add it to `joints` to move it")
        if name not in robot.joint_names:
            raise error(f"{what} names an {unknown('joint', name, robot.joint_names)}")
    if others is not None:
        return [q.get(name, other) for name, other in zip(robot.joint_names, others, strict=True)]
    if missing := [name for name in robot.joint_names if name not in q]:
        raise error(f"{what} has no value for {listed(missing)}")
    return [q[name] for name in robot.joint_names]
