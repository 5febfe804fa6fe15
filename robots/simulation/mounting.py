"""Finding a robot in a model: its bodies, where its base stands, and whether the two still agree."""

import math
import sys

import numpy as np

from robots.errors import ModelError
from robots.formats.mjcf.bodies import (
    BALL,
    FREE,
    SLIDE,
    WORLD,
    body_name,
    drawn_value,
    joint_name,
    pose_of,
    stated_range,
)
from robots.formats.mjcf.compiling import Data, Model
from robots.formats.mjcf.equalities import couplings_of, joints_tied_by, label_of, loops_of, with_tied_joints
from robots.formats.mjcf.geoms import GeomReader
from robots.formats.mjcf.linkages import joints_above
from robots.geometry.pose import Pose, trusted_pose
from robots.geometry.shapes import Mesh, Shape
from robots.model.configuration import LIMIT_NOISE
from robots.model.joint_states import dependent
from robots.model.robot import Robot, blueprint_of, with_base
from robots.simulation.joints import joint_numbers, write_positions
from robots.values import BoolArray, FloatArray, IntArray

# In metres, and in the entries of a rotation.
SAME_POSE = 1e-8
_RELOAD = "robots.load(model) gives the robot as the model has it now"


def frames_of(data: Data, bodies: IntArray) -> FloatArray:
    """The bodies' poses, as matrices."""
    frames = np.zeros((len(bodies), 4, 4))
    frames[:, :3, :3] = data.xmat.take(bodies, 0).reshape(-1, 3, 3)
    frames[:, :3, 3] = data.xpos.take(bodies, 0)
    frames[:, 3, 3] = 1.0
    return frames


class Mounting:
    """For one model as it is now, and a robot on any base. `scratch` is an `MjData` to work in."""

    def __init__(self, robot: Robot, model: Model, reader: GeomReader, scratch: Data) -> None:
        blueprint, self._model = blueprint_of(robot), model
        self.in_robot = _bodies_of(robot, model)
        self._held = [
            (name, int(model.jnt_qposadr[joint]), dependent(blueprint.description, blueprint.fixed, name))
            for name, joint in zip(robot.fixed, joint_numbers(model, blueprint, robot.fixed), strict=True)
        ]
        _check_ranges(robot, model)
        _check_shapes(robot, model, reader, self.in_robot)
        tops = np.flatnonzero(self.in_robot & (model.body_parentid == WORLD))
        # For each of the robot's trees, the body that its base is fixed to, and where.
        self._carriers, self._tops = np.where(is_loose(model)[tops], tops, WORLD), tops
        self._offsets = self._measured_offsets(robot, scratch)
        self._base = None if self._carriers.any() else self._base_in(scratch)

    def base(self, data: Data) -> FloatArray:
        """`data` has been through `mj_kinematics`."""
        for name, column, held in self._held:
            if not held.agrees(data.qpos[column] - held.offset):
                raise ModelError(
                    f"joint {name!r} is at {data.qpos[column]:g} in the simulation, but {held.reason} and so is at "
                    f"{held.offset:g} in the robot; {held.cure}"
                )
        return self._base_in(data) if self._base is None else self._base

    def _base_in(self, data: Data) -> FloatArray:
        bases = frames_of(data, self._carriers) @ self._offsets
        if len(bases) > 1 and (errors := np.abs(bases - bases[0]).max(axis=(1, 2))).max() > SAME_POSE:
            first, other = (body_name(self._model, top) for top in self._tops[[0, errors.argmax()]])
            raise ModelError(
                f"the robot has both {first!r} and {other!r}, and one has moved against the other. Load each by "
                f"itself, as with robots.load(model, joints={first!r})"
            )
        return bases[0] + 0.0

    def _measured_offsets(self, robot: Robot, scratch: Data) -> FloatArray:
        """It holds the robot's links against MuJoCo's bodies, at a pose that has no joint at a round value."""
        model, blueprint = self._model, blueprint_of(robot)
        q = np.sin(np.arange(1.0, len(robot.joint_names) + 1)) / 4 + 0.5
        scratch.qpos = model.qpos0
        write_positions(blueprint, model, scratch, dict(zip(robot.joint_names, q.tolist(), strict=True)))
        own = np.flatnonzero(self.in_robot[model.jnt_bodyid] & (model.jnt_type != FREE)).tolist()
        for number in own:
            if (joint := blueprint.description.joints[joint_name(model, number)]).kind == "fixed":
                scratch.qpos[model.jnt_qposadr[number]] = _pinned_value(model, number, joint.origin)
        _check_equalities(model, set(own), scratch.qpos - model.qpos0)
        _check_followers(robot, model, own)
        sys.modules["mujoco"].mj_kinematics(model, scratch)
        bodies, at_origin = np.flatnonzero(self.in_robot), with_base(robot, Pose())
        links = [at_origin.fk(q, body_name(model, body)) for body in bodies.tolist()]
        frames = frames_of(scratch, bodies)
        from_top = np.array([links[place].inverse().matrix for place in bodies.searchsorted(self._tops)])
        bases = frames_of(scratch, self._tops) @ from_top
        expected = bases[self._tops.searchsorted(model.body_rootid[bodies])] @ [link.matrix for link in links]
        if (strays := ~(np.abs(expected - frames).max(axis=(1, 2)) <= SAME_POSE)).any():
            first = strays.argmax()
            millimetres = 1000 * np.linalg.norm((expected - frames)[first, :3, 3])
            angle = np.linalg.norm(trusted_pose(np.linalg.inv(expected[first]) @ frames[first]).rotvec)
            raise ModelError(
                f"the model has body {body_name(model, bodies[first])!r} {millimetres:.3g} mm and {angle:.3g} rad "
                f"from the robot's link; {_RELOAD}"
            )
        return np.where(self._carriers[:, None, None] == WORLD, bases, from_top)


def is_loose(model: Model) -> BoolArray:
    """For each body, whether a free joint or a mocap pose places it."""
    loose = model.body_mocapid >= 0
    loose[model.jnt_bodyid[model.jnt_type == FREE]] = True
    return loose


def _bodies_of(robot: Robot, model: Model) -> BoolArray:
    """Those that are named as its links are, in the trees that have its joints."""
    jointed = [name for name, joint in blueprint_of(robot).description.joints.items() if joint.kind != "fixed"]
    moved = model.jnt_bodyid[joint_numbers(model, blueprint_of(robot), jointed)]
    roots, links, in_robot = set(model.body_rootid[moved].tolist()), robot.links, np.zeros(model.nbody, np.bool_)
    for body, (parent, root) in enumerate(zip(model.body_parentid.tolist(), model.body_rootid.tolist(), strict=True)):
        in_robot[body] = root in roots and (parent == WORLD or in_robot[parent]) and body_name(model, body) in links
    if not in_robot[moved].all():
        body = moved[in_robot[moved].argmin()]
        while not in_robot[model.body_parentid[body]] and model.body_parentid[body] != WORLD:
            body = model.body_parentid[body]
        raise ModelError(f"the robot has no link for the model's body {body_name(model, body)!r}; {_RELOAD}")
    for joint in np.flatnonzero(in_robot[model.jnt_bodyid] & (model.jnt_type != FREE)).tolist():
        if joint_name(model, joint) not in blueprint_of(robot).description.joints:
            raise ModelError(f"the robot lacks the model's joint {joint_name(model, joint)!r}; {_RELOAD}")
    return in_robot


def _check_ranges(robot: Robot, model: Model) -> None:
    joints = joint_numbers(model, blueprint_of(robot), robot.joint_names)
    for name, joint, lower, upper in zip(robot.joint_names, joints, robot.lower, robot.upper, strict=True):
        least, most = stated_range(model, joint)
        if lower < least - LIMIT_NOISE or upper > most + LIMIT_NOISE:
            raise ModelError(
                f"the model keeps joint {name!r} from {least:g} to {most:g}, and the robot from {lower:g} to "
                f"{upper:g}; {_RELOAD}"
            )


def _pinned_value(model: Model, joint: int, origin: Pose) -> float:
    """Of a joint that an equality holds still, from the `origin` of the fixed joint that it has become."""
    body = model.jnt_bodyid[joint]
    if joint == model.body_jntadr[body]:
        motion = pose_of(model.body_pos[body], model.body_quat[body]).inverse() @ origin
    else:
        motion = Pose(model.jnt_pos[joint - 1] * (model.jnt_type[joint - 1] != SLIDE)) @ origin
    step = motion.position if model.jnt_type[joint] == SLIDE else motion.rotvec
    return drawn_value(model, joint) + float(step @ model.jnt_axis[joint])


def _check_equalities(model: Model, joints: set[int], travels: FloatArray) -> None:
    """`travels` is a `qpos` that the robot's mimic joints give, less `qpos0`."""
    for joint, (leader, multiplier, offset) in couplings_of(model, joints, set(), loops_of(model)).items():
        expected = offset + (0.0 if leader is None else multiplier * travels[model.jnt_qposadr[leader]])
        if abs(math.remainder(travels[model.jnt_qposadr[joint]] - expected, math.tau)) > LIMIT_NOISE:
            raise ModelError(f"the model ties joint {joint_name(model, joint)!r} as the robot does not; {_RELOAD}")


def _check_followers(robot: Robot, model: Model, own: list[int]) -> None:
    """What follows or stands still in the robot must be tied in the model, and a loop must have something follow."""
    numbers, joints = {joint_name(model, number): number for number in own}, blueprint_of(robot).description.joints
    loops = loops_of(model)
    in_loops = with_tied_joints(model, set().union(*loops.values()))
    pinned = {joint for joint, one in couplings_of(model, set(own), set(), loops).items() if one.leader is None}
    for name, number in numbers.items():
        if mimic := joints[name].mimic:
            is_tied = numbers.get(mimic.leader) in with_tied_joints(model, {number}, loops.values())
        else:
            is_tied = joints[name].kind != "fixed" or model.jnt_type[number] == BALL or number in pinned | in_loops
        if not is_tied:
            raise ModelError(f"the robot ties joint {name!r} as the model does not; {_RELOAD}")
    planned = {numbers.get(name) for name in robot.joint_names}
    for index in loops:
        if joints_tied_by(model, index, own) and loops[index] <= planned:
            raise ModelError(f"{label_of(model, index)} closes a linkage that the robot lacks; {_RELOAD}")


def _check_shapes(robot: Robot, model: Model, reader: GeomReader, in_robot: BoolArray) -> None:
    """A link may have more shapes than its body, as `with_tool` gives it; and in a linkage, they are grown."""
    in_loops = with_tied_joints(model, set().union(*loops_of(model).values()))
    for geom in np.flatnonzero(reader.solid_geoms(in_robot) & in_robot[model.geom_bodyid]).tolist():
        link, shape = body_name(model, model.geom_bodyid[geom]), reader.collision(geom)
        there = [own for own in robot.links[link] if np.abs(own.at.matrix - shape.at.matrix).max() <= SAME_POSE]
        is_grown = bool(in_loops and in_loops & joints_above(model, model.geom_bodyid[geom]))
        if not any(own.content_digest == shape.content_digest or (is_grown and _holds(own, shape)) for own in there):
            raise ModelError(
                f"the robot's link {link!r} lacks the model's geom {model.geom(geom).name or geom!r}, "
                f"which is {shape}; {_RELOAD}"
            )


def _holds(outer: Shape, inner: Shape) -> bool:
    """Whether it is the same shape, but for being grown."""
    if isinstance(outer, Mesh) and isinstance(inner, Mesh):
        return np.array_equal(outer.vertices, inner.vertices)
    sizes = vars(inner).keys() & {"size", "radius", "length"}
    return type(outer) is type(inner) and all(np.all(getattr(outer, name) >= getattr(inner, name)) for name in sizes)
