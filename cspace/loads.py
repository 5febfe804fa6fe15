"""What the joints must bear: the robot's own masses, and the objects that it holds."""

import enum
import math
import warnings
import weakref
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from cspace.held import Held
from robots.dynamics.holding import HOLDING_RESERVE, can_hold, greatest_holding
from robots.dynamics.inertias import inertia_of, weightless_links
from robots.dynamics.known import Known, named
from robots.dynamics.rigid_bodies import Dynamics
from robots.dynamics.skeleton import Skeleton
from robots.errors import Cause, ModelWarning, MotionError, listed
from robots.model.description import Inertia
from robots.model.robot import (
    Robot,
    all_dynamics_of,
    bare_skeleton,
    description_of,
    dynamics_of,
    friction_of,
    inertia_fault_of,
    kinematics_of,
    known_dynamics_of,
)
from robots.trajectory.proof import IGNORED
from robots.values import FloatArray, positive


class Default(enum.Enum):
    """Stands for `torque` in a space whose efforts were settled without one."""

    AS_GIVEN = enum.auto()
    # As if a mass were held already, for a job that will pick one up.
    WEIGHED = enum.auto()


# A fraction of the effort limits, or False to ignore them.
Torque: TypeAlias = float | Default


class Efforts(NamedTuple):
    """What the motions in a space keep within, and what their proofs name as left out."""

    # None until a call that plans or verifies has settled it.
    torque: Torque | None = None
    dynamics: Dynamics | None = None
    left_out: tuple[str, ...] = ()
    # For the search: the same, of just the joints that move. None if they can hold every pose.
    weights: Dynamics | None = None
    # If hands share a load, `dynamics` has all of it on each, and this none. Any share needs efforts between the two.
    unshared: Dynamics | None = None


# The default efforts of each robot with an empty hand, which the first plan in every new scene asks for.
_empty_handed: weakref.WeakKeyDictionary[Robot, Efforts] = weakref.WeakKeyDictionary()


def efforts_for(robot: Robot, held: Mapping[str, Held], torque: Torque, error: type[MotionError]) -> Efforts:
    """The one place that says what `torque` means."""
    if torque is False:
        return Efforts(False, None, (IGNORED,))
    if torque is Default.AS_GIVEN and not held:
        return _empty_handed.get(robot) or _empty_handed.setdefault(robot, _by_default(robot, held, torque))
    if isinstance(torque, Default):
        return _by_default(robot, held, torque)
    if positive(torque, "torque", error) > 1:
        raise error(f"torque must be a fraction of the effort limits, up to 1, not {torque!r}")
    if fault := dynamics_fault(robot, held):
        raise error(f"efforts cannot be kept within limits: {fault}", cause=fault)
    if links := weightless_links(description_of(robot), kinematics_of(robot)):
        message = f"these links have shapes but no mass, so they weigh nothing: {listed(links)}; with_tool takes mass="
        warnings.warn(message, ModelWarning, stacklevel=2)
    if sticky := _less_friction(robot, replace(dynamics_of(robot), torque=float(torque)))[1]:
        message = (
            f"at their velocity limits, joints {listed(sticky)} would lose to damping and friction all the effort "
            "that they may use; give them a lower max_velocity=, or plan with more torque= or without it"
        )
        raise error(f"efforts cannot be kept within limits: {message}", cause=Cause("effort", message, joint=sticky[0]))
    return all_efforts(robot, held, float(torque))


def _by_default(robot: Robot, held: Mapping[str, Held], torque: Default) -> Efforts:
    is_weighed = torque is Default.WEIGHED or any(load.mass is not None for load in held.values())
    known = known_dynamics_of(robot, is_weighed)
    return _holding(robot, held, torque, known) if known else Efforts(torque)


def all_efforts(robot: Robot, held: Mapping[str, Held], torque: float) -> Efforts:
    """As `efforts_for`, for a checked fraction, where there is no `dynamics_fault`."""
    known = all_dynamics_of(robot)
    return _holding(robot, held, torque, known._replace(dynamics=replace(known.dynamics, torque=torque)))


def _holding(robot: Robot, held: Mapping[str, Held], torque: Torque, known: Known) -> Efforts:
    left_out = *(f"the mass of {name!r}" for name, load in held.items() if load.mass is None), *known.left_out
    inertias, dynamics, holding, _ = known
    if dynamics.max_effort.min() == np.inf:
        return Efforts(torque, None, left_out)
    dynamics, sticky = _less_friction(robot, dynamics)
    loads, skeleton = _loads(held), bare_skeleton(robot, True)
    alone = {name: load for name, load in held.items() if not (load.others and load.mass)}
    unshared = _with_loads(skeleton, dynamics, _loads(alone)) if len(alone) < len(held) else None
    if loads:
        dynamics = _with_loads(skeleton, dynamics, loads)
        holding = greatest_holding(dynamics, skeleton.ranges)
    weights = None if can_hold(dynamics, holding) else dynamics
    if weights and weights.fixed:
        bodies = bare_skeleton(robot, False).bearing([*inertias.items(), *loads]).bodies
        weights = replace(weights, bodies=bodies, max_effort=weights.max_effort[: weights.joint_count], fixed=())
    return Efforts(torque, dynamics, left_out + named("the friction of", sticky), weights, unshared)


def _less_friction(robot: Robot, dynamics: Dynamics) -> tuple[Dynamics, list[str]]:
    """With the most that the joints can lose taken off their limits; and the joints for which that would leave none."""
    losses = friction_of(robot)
    if losses is None:
        return dynamics, []
    losses = np.pad(losses, (0, len(dynamics.fixed)))
    is_sticky = np.isfinite(dynamics.limits) & (losses >= dynamics.limits)
    limits = dynamics.max_effort - np.where(losses < dynamics.limits, losses, 0.0) / dynamics.torque
    return replace(dynamics, max_effort=limits), [robot.joint_names[joint] for joint in np.flatnonzero(is_sticky)]


def dynamics_fault(robot: Robot, held: Mapping[str, Held]) -> Cause | None:
    """Why efforts cannot be held against limits."""
    if fault := inertia_fault_of(robot):
        return fault
    if np.isinf(robot.max_effort).all():
        message = "no joint has an effort limit; give max_effort= to robots.load, or limits= with a joint_limits.yaml"
        return Cause("no limit", message, joint=robot.joint_names[0])
    for joint in description_of(robot).joints.values():
        if joint.unmodelled:
            message = (
                f"the file gives joint {joint.name!r} {joint.unmodelled}, which the efforts do not count; "
                "take that out of the file, or plan without torque="
            )
            return Cause("inertia", message, joint=joint.name)
    for name, load in held.items():
        if load.mass is None:
            return Cause("inertia", f"the held object {name!r} has no mass; give mass= to attach", link=name)
    return None


def dynamics_with(robot: Robot, held: Mapping[str, Held]) -> Dynamics:
    """For showing the efforts of the joints that move, with all the masses, whether or not they can be believed."""
    return _with_loads(bare_skeleton(robot, False), dynamics_of(robot), _loads(held))


def _with_loads(skeleton: Skeleton, own: Dynamics, loads: list[tuple[str, Inertia]]) -> Dynamics:
    dynamics = skeleton.bearing(loads, own)
    dynamics.bodies["held_mass"] = dynamics.bodies["mass"] - own.bodies["mass"]
    return dynamics


def _loads(held: Mapping[str, Held]) -> list[tuple[str, Inertia]]:
    return [(link, inertia_of([shape], load.mass)) for load in held.values() if load.mass for link, shape in load.grips]


def holding_fault(robot: Robot, held: Mapping[str, Held], dynamics: Dynamics, q: FloatArray) -> Cause | None:
    """If a joint cannot hold the pose, which, and the greatest mass that the arm can hold there."""
    # A sweep stops a little short of the reserve.
    needed, allowed = dynamics.efforts(q), dynamics.limits * (1 - 1.1 * HOLDING_RESERVE)
    joint = int((np.abs(needed) / allowed).argmax())
    if abs(needed[joint]) <= allowed[joint]:
        return None
    skeleton = bare_skeleton(robot, bool(dynamics.fixed))
    name, effort, limit = skeleton.names[joint], abs(float(needed[joint])), float(dynamics.limits[joint])
    unit = "N" if description_of(robot).joints[name].kind == "prismatic" else "N m"
    message = f"joint {name!r} needs {effort:.4g} {unit} to hold the pose, and may use {limit:.4g}"
    message += ", which leaves too little to move" * (effort <= limit)
    names, loads = ([name for name, load in held.items() if load.mass], _loads(held)) if _loads(held) else _tool(robot)
    weightless = [(link, replace(inertia, mass=-inertia.mass)) for link, inertia in loads]
    bare = skeleton.bearing(weightless, dynamics).efforts(q)
    with np.errstate(divide="ignore", invalid="ignore"):
        fraction = np.nanmin((allowed - np.sign(needed - bare) * bare) / np.abs(needed - bare))
    mass = sum(load.mass or 0.0 for load in held.values()) or sum(inertia.mass for _, inertia in loads)
    if not loads or (np.abs(bare) > allowed).any() or not fraction > 0:
        message += "; the arm cannot hold even its own weight there"
    else:
        most = _rounded_down(fraction * mass)
        message += f"; there it can hold at most {most:g} kg, not the {mass:g} kg of {listed(names)}"
    message += "; torque=False ignores that" * dynamics.is_default
    return Cause("effort", message, joint=name, value=effort, limit=limit)


def _tool(robot: Robot) -> tuple[list[str], list[tuple[str, Inertia]]]:
    """The last mass that was put on the tool's body."""
    mounts, description = kinematics_of(robot).mounts, description_of(robot)
    links = [link for link in description.inertias if mounts[link][0] == mounts[robot.tool][0]]
    links = [link for link in links if description.inertias[link].mass][-1:]
    return links, [(link, description.inertias[link]) for link in links]


def _rounded_down(value: float) -> float:
    """To three digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 2)
    return math.floor(value / unit) * unit
