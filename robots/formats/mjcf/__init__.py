"""MJCF, read through MuJoCo's own compiler."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from robots.errors import ModelError, ModelWarning, listed
from robots.formats.mjcf.bodies import WORLD, new_name, pose_of
from robots.formats.mjcf.compiling import Model, compile_model, is_compiled
from robots.formats.mjcf.contacts import colliding_geoms, explicit_pairs, ignored_pairs
from robots.formats.mjcf.division import Division
from robots.formats.mjcf.flexes import drawn_vertices, flex_name, flex_shape, refuse_flexes, solid_flexes
from robots.formats.mjcf.geoms import PLANE, GeomReader
from robots.formats.mjcf.linkages import joints_above
from robots.formats.mjcf.scenery import Scenery
from robots.formats.mjcf.tree import Tree
from robots.geometry.shapes import Shape
from robots.model.description import Description, Inertia, Semantics, Visual, describe

# A little over two turns, the most that limits in radians commonly are.
_MAX_RADIANS = 13.0


def read_mjcf(
    source: Path | str | Model, joints: Collection[str] = (), fixed: Mapping[str, float] | None = None
) -> tuple[Description, Semantics]:
    """The robot alone, from a path, a text or a compiled model. `joints` and `fixed` are those of `robots.load`."""
    model, in_degrees = (source, False) if is_compiled(source) else compile_model(source)
    label = source if isinstance(source, Path) else "the MJCF text" if isinstance(source, str) else "the MjModel"
    try:
        return _robot(model, Division(model, joints, fixed or {}), in_degrees)
    except ModelError as error:
        raise ModelError(f"{label}: {error}") from None


def read_obstacles(source: Path | str) -> tuple[dict[str, Shape], dict[str, Shape]]:
    """The objects that are not the robot's, in the world; and those taken for the robot's only as they have joints."""
    model, _ = compile_model(source)
    division = Division(model, (), {})
    if division.driven:
        refuse_flexes(model, division.in_robot)
    shapes, standby = Scenery(model, division, GeomReader(model)).as_drawn()
    if flexes := solid_flexes(model):
        vertices = drawn_vertices(model)
        for flex in flexes:
            shapes[new_name(flex_name(model, flex), "flex", shapes | standby)] = flex_shape(model, flex, vertices)
    return shapes, standby


def _robot(model: Model, division: Division, in_degrees: bool) -> tuple[Description, Semantics]:
    in_robot = division.in_robot
    refuse_flexes(model, in_robot)
    if not in_robot.any():
        raise ModelError(
            "it has no hinge or slide joint, so it describes no robot. cspace.Scene.from_mjcf reads static bodies and "
            "those with a free joint, as obstacles or as shapes for Robot.with_tool"
        )
    tree, reader = Tree(model, division), GeomReader(model)
    solid_geoms, colliding = reader.solid_geoms(in_robot), colliding_geoms(model)
    shapes: dict[str, list[Shape]] = {link: [] for link in tree.links}
    visuals: dict[str, list[Visual]] = defaultdict(list)
    for geom in np.flatnonzero(in_robot[model.geom_bodyid]).tolist():
        link = tree.link_of[model.geom_bodyid[geom]]
        if solid_geoms[geom]:
            shapes[link].append(reader.collision(geom, error=float(tree.errors[geom])))
        if not colliding[geom] and reader.colour(geom)[3] > 0:
            visuals[link].append(reader.visual(geom))
    description = describe(
        model.names.partition(b"\0")[0].decode(),
        {link: tuple(own) for link, own in shapes.items()},
        tree.joints,
        {link: _inertia(model, body) for body, link in tree.link_of.items() if body != WORLD and model.body_mass[body]},
        {link: tuple(own) for link, own in visuals.items()},
    )
    solid = [body for body, link in tree.link_of.items() if shapes[link]]
    ignored = frozenset((tree.link_of[a], tree.link_of[b]) for a, b in ignored_pairs(model, solid))
    for message in _doubts(model, division, tree, description, in_degrees):
        warnings.warn(message, ModelWarning, stacklevel=5)
    return _with_pairs(model, tree, description), Semantics(
        ignored,
        groups=division.groups,
        states=_states(model, tree, description),
        passive=frozenset(tree.name_of[joint] for joint in division.passive),
        ties={label: frozenset(map(tree.name_of.__getitem__, tied)) for label, tied in tree.ties.items()},
        furniture=Scenery(model, division, reader).furniture(),
        base=tree.base,
    )


def _inertia(model: Model, body: int) -> Inertia:
    at = pose_of(model.body_ipos[body], model.body_iquat[body])
    return Inertia(float(model.body_mass[body]), at, (*model.body_inertia[body].tolist(), 0.0, 0.0, 0.0))


def _with_pairs(model: Model, tree: Tree, description: Description) -> Description:
    """Adjacent links that a <pair> names are checked against each other."""
    joints = dict(description.joints)
    for bodies in filter(set(tree.link_of).issuperset, explicit_pairs(model)):
        above, below = (tree.link_of[body] for body in sorted(bodies))
        if above == next(
            (one.parent for one in description.joints_above(below) if description.links[one.parent]), None
        ):
            joint = description.parent_joints[below]
            joints[joint.name] = replace(joint, is_paired=True)
    return replace(description, joints=joints)


def _states(model: Model, tree: Tree, description: Description) -> dict[str, dict[str, float]]:
    columns = {name: model.jnt_qposadr[j] for j, name in tree.name_of.items() if description.joints[name].independent}
    return {
        model.key(key).name or f"key{key}": {name: float(qpos[column]) for name, column in columns.items()}
        for key, qpos in enumerate(model.key_qpos)
    }


def _doubts(model: Model, division: Division, tree: Tree, description: Description, in_degrees: bool) -> list[str]:
    """Where the robot is probably not as the file's author meant."""
    doubts = []
    ends = [max(-joint.lower, joint.upper) for joint in description.joints.values() if joint.kind == "revolute"]
    if in_degrees and ends and np.degrees(max(ends)) < _MAX_RADIANS:
        doubts.append(
            f"no hinge turns past {np.degrees(max(ends)):.3g} degrees, which is MJCF's default unit. If its angles are "
            'in radians, add <compiler angle="radian"/>, or load a file that has that line and includes this one'
        )
    if bare := [link for link in description.visuals if not description.links[link]]:
        doubts.append(f"links {listed(bare)} have only see-through geoms that do not collide, so are taken for markers")
    carriers = {above for joint in division.moving for above in joints_above(model, model.jnt_bodyid[joint])}
    if idle := [tree.name_of[joint] for joint in sorted(carriers & division.passive)]:
        doubts.append(
            f"joints {listed(idle)} have no actuator, so planners do not move them; if they have motors, list all "
            "that are to move in joints="
        )
    hung = [body for body in tree.link_of if model.body_parentid[body] == WORLD and joints_above(model, body)]
    if hung and (colliding_geoms(model) & (model.geom_bodyid == WORLD) & (model.geom_type != PLANE)).any():
        doubts.append(
            f"body {tree.link_of[hung[0]]!r} is jointed to the world, whose own geoms are not taken as the robot's. If "
            "one is its base, put both in a <body>. cspace.Scene.from_mjcf reads the others"
        )
    return doubts
