"""How earlier versions named a robot and its shapes, so that what users stored with them still matches.

Nothing else in this package knows those rules. `cspace.earlier_versions` has the ones for a space.
"""

import copy
from dataclasses import replace

from robots.digests import DIGEST_VERSION, formatted
from robots.dynamics.rigid_bodies import Dynamics
from robots.formats.meshes import turned_over
from robots.geometry.shapes import Capsule, Cylinder, Mesh, Shape, content_digest
from robots.model.building.end_effectors import GripperJoints, checked_names, links_moved
from robots.model.building.finger_search import named_like_a_gripper
from robots.model.description import Description
from robots.model.robot import Robot, bare_skeleton, blueprint_of, description_of, robot_digest
from robots.values import assign

# The versions of the digests that these releases wrote.
V0_1, V0_2 = 1, 2

# In kilograms, by link: the masses of bundled robots in 0.2.0, where they differ. Its proofs of torque hold these.
_MASSES_IN_0_2 = {
    "panda_link0": 0.629769,
    "panda_link1": 4.970684,
    "panda_link2": 0.646926,
    "panda_link3": 3.228604,
    "panda_link4": 3.587895,
    "panda_link5": 1.225946,
    "panda_link6": 1.666555,
    "panda_link7": 0.735522,
    "panda_hand": 0.73,
    "panda_leftfinger": 0.015,
    "panda_rightfinger": 0.015,
}


def is_named_by(robot: Robot, digest: str, version: int) -> bool:
    """Whether a digest of that version is the robot's."""
    return digest == robot.digest or (version == V0_1 and digest == _digest_in_0_1(robot))


def had_dynamics(robot: Robot, proven: Dynamics, version: int) -> bool:
    """Whether a proof's dynamics are for this robot, with the masses that the catalog had in that version."""
    if version == DIGEST_VERSION or proven.is_default:
        return False
    inertias = dict(description_of(robot).inertias)
    for link, inertia in inertias.items():
        for name, mass in _MASSES_IN_0_2.items():
            # In a cell, a link's name has its arm's in front.
            if inertia.source == "catalog" and link.endswith(name):
                inertias[link] = replace(inertia, mass=mass)
    return proven.covers(bare_skeleton(robot, bool(proven.fixed)).bearing(inertias.items()))


def shape_in_0_1(shape: Shape) -> Shape:
    """With the digest that it had: a rod's two sizes ran together, and a file's mirrored parts were inside out."""
    if isinstance(shape, Capsule | Cylinder):
        digest = content_digest(shape._TAG, [formatted(shape.radius), formatted(shape.length)])
    elif isinstance(shape, Mesh) and len(shape._turned):
        faces = turned_over(shape.faces, shape._turned)
        digest = content_digest("Mesh", [shape.vertices, faces, formatted(shape.solid)])
    else:
        return shape
    twin = copy.copy(shape)
    assign(twin, content_digest=digest)
    return twin


def fingers_in_0_1(description: Description, joints: GripperJoints | None) -> tuple[str, ...]:
    """The links that it took as fingers, in its order. It knew one gripper, and went by names."""
    names = named_like_a_gripper(description) if joints is None else checked_names(description, joints)
    return links_moved(description, names)


def _digest_in_0_1(robot: Robot) -> str:
    """It ignored the ranges of mimic joints."""
    lower, upper = robot.lower.tolist(), robot.upper.tolist()
    for index, name in enumerate(robot.joint_names):
        if narrowing := description_of(robot).joints[name].narrowing:
            lower[index], upper[index] = narrowing.stated
    links = {link: [shape_in_0_1(shape) for shape in shapes] for link, shapes in robot.links.items()}
    return robot_digest(robot, blueprint_of(robot).fingers_in_0_1, (lower, upper), links, has_several_hands=False)
