"""Cloths, ropes and soft bodies, as obstacles that keep the form that they have."""

import numpy as np

from robots.errors import ModelError
from robots.formats.mjcf.bodies import WORLD, body_name, pose_of
from robots.formats.mjcf.compiling import Data, Model
from robots.formats.mjcf.contacts import inflations
from robots.geometry.compound import Compound
from robots.geometry.shapes import Capsule, Mesh, Shape, padded
from robots.values import BoolArray, FloatArray, IntArray


def flex_name(model: Model, flex: int) -> str:
    return model.names[model.name_flexadr[flex] :].partition(b"\0")[0].decode() or f"flex{flex}"


def solid_flexes(model: Model) -> list[int]:
    return np.flatnonzero(model.flex_contype | model.flex_conaffinity).tolist()


def flex_bodies(model: Model, flex: int) -> IntArray:
    """Those that place its vertices."""
    vertices = model.flex_vertbodyid[model.flex_vertadr[flex] :][: model.flex_vertnum[flex]]
    nodes = model.flex_nodebodyid[model.flex_nodeadr[flex] :][: model.flex_nodenum[flex]]
    return np.setdiff1d(np.concatenate([vertices, nodes]), (-1, WORLD))


def refuse_flexes(model: Model, in_robot: BoolArray) -> None:
    """Those that are on the robot."""
    for flex in range(model.nflex):
        bodies = flex_bodies(model, flex)
        bodies = np.concatenate([bodies, model.body_parentid[bodies]])
        if in_robot[bodies].any():
            raise ModelError(
                f"flex {flex_name(model, flex)!r} is on the robot's body "
                f"{body_name(model, bodies[in_robot[bodies].argmax()])!r}, and a robot cannot deform; put rigid geoms "
                "in its place, or if it is no part of the robot, name the robot's base in joints="
            )


def flex_shape(model: Model, flex: int, every_vertex: FloatArray) -> Shape:
    """In the world, from an `MjData`'s `flexvert_xpos`."""
    vertices = every_vertex[model.flex_vertadr[flex] :][: model.flex_vertnum[flex]].copy()
    radius = float(model.flex_radius[flex] + inflations(model, model.flex_margin)[flex])
    corners = model.flex_dim[flex] + 1
    elements = model.flex_elem[model.flex_elemdataadr[flex] :][: corners * model.flex_elemnum[flex]]
    if corners == 2:
        return Compound(_capsule(start, end, radius) for start, end in vertices[elements.reshape(-1, 2)])
    if corners == 3:
        return padded(Mesh(vertices, elements.reshape(-1, 3), solid=False), radius)
    shell = model.flex_shell[model.flex_shelldataadr[flex] :][: 3 * model.flex_shellnum[flex]]
    return padded(Mesh(vertices, shell.reshape(-1, 3), solid=True), radius)


def drawn_vertices(model: Model) -> FloatArray:
    """Of all the flexes."""
    import mujoco

    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    return placed_vertices(model, data)


def placed_vertices(model: Model, data: Data) -> FloatArray:
    """`data` has been through `mj_kinematics`."""
    import mujoco

    mujoco.mj_comPos(model, data)
    mujoco.mj_flex(model, data)
    return data.flexvert_xpos.copy()


def _capsule(start: FloatArray, end: FloatArray, radius: float) -> Capsule:
    import mujoco

    mujoco.mju_quatZ2Vec(wxyz := np.empty(4), end - start)
    return Capsule(radius, float(np.linalg.norm(end - start)), at=pose_of((start + end) / 2, wxyz))
