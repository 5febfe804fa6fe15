"""What the joints must bear: the robot's own masses, and the objects that it holds."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cspace.held import Held
from robots.dynamics.inertias import inertia_of, weightless_links
from robots.dynamics.rigid_bodies import Dynamics, loaded
from robots.errors import Cause, ModelWarning, MotionError, listed
from robots.model.description import Inertia
from robots.model.robot import Robot, description_of, dynamics_of, inertia_fault_of, kinematics_of
from robots.values import FloatArray, positive

# A pose is free only with this fraction of each joint's effort to spare, or the arm could never leave it.
HOLDING_RESERVE = 0.005


def dynamics_fault(robot: Robot, held: Mapping[str, Held]) -> Cause | None:
    """Why efforts cannot be held against limits."""
    if fault := inertia_fault_of(robot):
        return fault
    if np.isinf(robot.max_effort).all():
        message = "no joint has an effort limit; give max_effort= to robots.load, or limits= with a joint_limits.yaml"
        return Cause("no limit", message, joint=robot.joint_names[0])
    for name, load in held.items():
        if load.mass is None:
            return Cause("inertia", f"the held object {name!r} has no mass; give mass= to attach", link=name)
    return None


def checked_dynamics(robot: Robot, held: Mapping[str, Held], torque: float, error: type[MotionError]) -> Dynamics:
    if positive(torque, "torque", error) > 1:
        raise error(f"torque must be a fraction of the effort limits, up to 1, not {torque!r}")
    if fault := dynamics_fault(robot, held):
        raise error(f"efforts cannot be kept within limits: {fault}", cause=fault)
    if links := weightless_links(description_of(robot), kinematics_of(robot)):
        message = f"these links have shapes but no mass, so they weigh nothing: {listed(links)}; with_tool takes mass="
        warnings.warn(message, ModelWarning, stacklevel=2)
    for joint in description_of(robot).joints.values():
        if joint.unmodelled:
            message = f"the file gives joint {joint.name!r} {joint.unmodelled}, which the efforts do not count"
            warnings.warn(message, ModelWarning, stacklevel=2)
            break
    return dynamics_with(robot, held, float(torque))


def dynamics_with(robot: Robot, held: Mapping[str, Held], torque: float) -> Dynamics:
    own = dynamics_of(robot)
    bodies = loaded(own.bodies, kinematics_of(robot), _loads(held))
    bodies["held_mass"] = bodies["mass"] - own.bodies["mass"]
    return Dynamics(bodies, own.max_effort, torque)


def _loads(held: Mapping[str, Held]) -> list[tuple[str, Inertia]]:
    return [(load.link, inertia_of([load.shape], load.mass)) for load in held.values() if load.mass]


def holding_fault(robot: Robot, held: Mapping[str, Held], dynamics: Dynamics, q: FloatArray) -> Cause | None:
    """If a joint cannot hold the pose, which, and the greatest mass that the arm can hold there."""
    # A sweep stops a little short of the reserve.
    needed, allowed = dynamics.efforts(q), dynamics.limits * (1 - 1.1 * HOLDING_RESERVE)
    joint = int((np.abs(needed) / allowed).argmax())
    if abs(needed[joint]) <= allowed[joint]:
        return None
    name, effort, limit = robot.joint_names[joint], abs(float(needed[joint])), float(dynamics.limits[joint])
    unit = "N" if robot.units[joint] == "m" else "N m"
    message = f"joint {name!r} needs {effort:.4g} {unit} to hold the pose, and may use {limit:.4g}"
    message += ", which leaves too little to move" * (effort <= limit)
    names, loads = ([name for name, load in held.items() if load.mass], _loads(held)) if _loads(held) else _tool(robot)
    weightless = [(link, replace(inertia, mass=-inertia.mass)) for link, inertia in loads]
    bare = replace(dynamics, bodies=loaded(dynamics.bodies, kinematics_of(robot), weightless)).efforts(q)
    with np.errstate(divide="ignore", invalid="ignore"):
        fraction = np.nanmin((allowed - np.sign(needed - bare) * bare) / np.abs(needed - bare))
    mass = sum(inertia.mass for _, inertia in loads)
    if not loads or (np.abs(bare) > allowed).any() or not fraction > 0:
        message += "; the arm cannot hold even its own weight there"
    else:
        most = _rounded_down(fraction * mass)
        message += f"; there it can hold at most {most:g} kg, not the {mass:g} kg of {listed(names)}"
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
