"""Reading a user's joint values, and saying what is wrong with them."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from robots.errors import ModelError, ModelWarning, MotionError, listed, unknown
from robots.model.blueprint import Blueprint
from robots.model.description import joints_moving
from robots.model.joint_states import dependent, first_misspelt, links_moved
from robots.values import FloatArray, numbers

# Values in `joint_names` order, values by name (a whole joint state too), or the name of an SRDF state.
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
    lower: FloatArray
    upper: FloatArray
    _blueprint: Blueprint


def as_configurations(
    robot: NamedJoints,
    q: Configuration,
    what: str = "the configuration",
    error: type[MotionError] = ModelError,
    others: FloatArray | None = None,
    link: str | None = None,
) -> FloatArray:
    """A new array of finite values, shaped (n,) or (count, n). Joints that a mapping omits come from `others`.

    If only the pose of one `link` is wanted, the joints that do not move it may be omitted.
    """
    names = robot.joint_names
    if isinstance(q, str):
        states = robot._blueprint.states
        if q not in states:
            raise error(f"{what} is an {unknown('named state', q, states)}")
        q = _whole_state(robot, q) if others is None and link is None else states[q]
    if type(q) is not np.ndarray and isinstance(q, Mapping):
        q = _in_order(robot, q, what, error, others, link)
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


def _zero(robot: NamedJoints) -> dict[str, float]:
    return dict(zip(robot.joint_names, np.clip(0.0, robot.lower, robot.upper).tolist(), strict=True))


def _whole_state(robot: NamedJoints, name: str) -> Mapping[str, float]:
    """A state of one group, with the other joints at zero. A state of a gripper alone says too little for that."""
    blueprint = robot._blueprint
    state, description = blueprint.states[name], blueprint.description
    rest = {joint: value for joint, value in _zero(robot).items() if joint not in state}
    if not rest or state.keys() <= {joint for hand in blueprint.hands for joint in hand.joints}:
        return state
    if any(description.links[link] for link in links_moved(description, rest)):
        message = (
            f"the state {name!r} leaves out some joints, which are taken to be at {rest}; to say where they are, "
            f"give {{**robot.states[{name!r}], JOINT: VALUE}}"
        )
        warnings.warn(message, ModelWarning, stacklevel=4)
    return {**state, **rest}


def _in_order(
    robot: NamedJoints,
    q: Mapping[str, float],
    what: str,
    error: type[MotionError],
    others: FloatArray | None,
    link: str | None,
) -> list[float]:
    names, description = robot.joint_names, robot._blueprint.description
    missing = [name for name in names if name not in q]
    if not missing and len(q) == len(names):
        return [q[name] for name in names]
    if link is not None:
        missing = joints_moving(description, link, missing)[::-1]
    # Names that the robot lacks are forgiven only in a whole joint state.
    if strangers := [name for name in q if name not in description.joints]:
        typo = first_misspelt(strangers, names, in_goal=others is not None)
        if missing or typo is not None:
            raise error(f"{what} names an {unknown('joint', strangers[0] if typo is None else typo, names)}")
    values = _zero(robot) if others is None else dict(zip(names, others.tolist(), strict=True))
    for name in (name for name in q if name in description.joints and name not in values):
        _check_dependent(robot, name, q, what, error)
    if missing and others is None:
        raise error(f"{what} has no value for {listed(missing)}")
    return [q.get(name, other) for name, other in values.items()]


def _check_dependent(
    robot: NamedJoints, name: str, q: Mapping[str, float], what: str, error: type[MotionError]
) -> None:
    model = dependent(robot._blueprint.description, robot._blueprint.fixed, name)
    if model.leader and model.leader not in q:
        raise error(f"{what} names joint {name!r}, which {model.reason}; give a value for that joint")
    pair = numbers([q[name], q[model.leader] if model.leader else 0.0], what, error)
    if pair.ndim != 1:
        raise error(f"{what} must have one number for joint {name!r}")
    value, expected = float(pair[0]), model.multiplier * float(pair[1]) + model.offset
    if not model.agrees(value - expected):
        raise error(
            f"{what} has {value:g} for joint {name!r}, which {model.reason} and so is at {expected:g}; {model.cure}"
        )
