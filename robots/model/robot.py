"""The robot that everything else works with."""

from __future__ import annotations

import hashlib
import math
import reprlib
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from robots.arguments import explains_arguments
from robots.digests import Record, formatted, little_endian
from robots.dynamics.inertias import believable_inertias, inertia_faults
from robots.dynamics.known import Known, all_dynamics, known_dynamics
from robots.dynamics.rigid_bodies import Dynamics
from robots.dynamics.skeleton import Skeleton, skeleton_of
from robots.errors import Cause, ModelError, ModelWarning, unknown
from robots.formats.mjcf.compiling import Data, Model
from robots.geometry.pose import Placement, Pose, as_pose, trusted_pose
from robots.geometry.shapes import Shape
from robots.model.blueprint import Blueprint
from robots.model.building import composition
from robots.model.building.groups import arms_of_links
from robots.model.configuration import Configuration, as_configuration, as_configurations
from robots.model.description import Description, Joint, parents_among, unused
from robots.model.gripper import Gripper, joints_in
from robots.model.joint_space import JointSpace
from robots.model.kinematics import Kinematics
from robots.model.limits import RATES
from robots.simulation.controls import read_targets, write_targets
from robots.simulation.joints import named_values, read_positions, write_positions
from robots.values import BoolArray, FloatArray, Frozen, assign, cached_property, numbers, positive


@explains_arguments
class Robot(Frozen):
    """An arm's joints, limits, kinematics and collision shapes. Make one with `robots.load` or `robots.planar`.

    Arrays follow `joint_names`. A limit that is not known, and a continuous joint's range, are infinite.

    Joint values are in radians, or in metres for a joint that slides; `units` says which. Their limits are in the same
    units for each second, and `max_effort` is in N·m or N.

    Examples:
        >>> arm.fk(start).position.round(2)[[0, 2]].tolist()
        [0.31, 0.49]
        >>> arm.jacobian(start).shape
        (6, 8)
    """

    name: str
    joint_names: tuple[str, ...]
    lower: FloatArray
    upper: FloatArray
    max_velocity: FloatArray
    max_acceleration: FloatArray
    max_jerk: FloatArray
    # In newton metres, or newtons for a joint that slides.
    max_effort: FloatArray
    tool: str
    base: Pose
    gripper: Gripper | None
    # Pairs of links that the user or the SRDF said not to check, each sorted by name.
    ignore_pairs: frozenset[tuple[str, str]]
    _description: Description
    _kinematics: Kinematics
    _blueprint: Blueprint
    # If only some joints may move, their names.
    _moving: frozenset[str] | None = None

    def __init__(self, blueprint: Blueprint) -> None:
        if not isinstance(blueprint, Blueprint):
            raise ModelError("make a Robot with robots.load, robots.planar or robots.combine")
        description, names = blueprint.description, blueprint.joint_names
        joints, first = [description.joints[name] for name in names], next(iter(blueprint.groups.values()))
        assign(
            self,
            name=description.name,
            joint_names=names,
            lower=np.array([joint.lower for joint in joints]),
            upper=np.array([joint.upper for joint in joints]),
            max_velocity=_shared_limits(description, joints, "velocity"),
            max_acceleration=_shared_limits(description, joints, "acceleration"),
            max_jerk=_shared_limits(description, joints, "jerk"),
            max_effort=np.array([joint.effort for joint in joints]),
            tool=first.tool,
            base=blueprint.base,
            gripper=first.gripper or next(iter(blueprint.hands), None),
            ignore_pairs=frozenset((min(pair), max(pair)) for pair in blueprint.ignore_pairs),
            _blueprint=blueprint,
            _description=description,
            _kinematics=Kinematics(description, names, blueprint.fixed, blueprint.base),
        )

    @property
    def links(self) -> Mapping[str, tuple[Shape, ...]]:
        """Each link's collision shapes, in the link's frame, root first."""
        return MappingProxyType(self._description.links)

    @property
    def fixed(self) -> Mapping[str, float]:
        """The values at which the joints outside `joint_names` are held."""
        return MappingProxyType(dict(self._blueprint.fixed))

    @property
    def states(self) -> Mapping[str, Mapping[str, float]]:
        """The SRDF's named states. Each holds the joints of `joint_names` that it mentions."""
        return MappingProxyType(
            {name: MappingProxyType(dict(values)) for name, values in self._blueprint.states.items()}
        )

    @property
    def groups(self) -> Mapping[str, tuple[str, ...]]:
        """The joints of each group: an SRDF's, a part of `combine`, or an arm that was found from the structure."""
        return MappingProxyType({name: group.joints for name, group in self._blueprint.groups.items()})

    @property
    def tools(self) -> Mapping[str, str]:
        """The tool link of each group. `tool` is the first."""
        return MappingProxyType({name: group.tool for name, group in self._blueprint.groups.items()})

    @property
    def grippers(self) -> Mapping[str, Gripper]:
        """The gripper of each group that has one. `gripper` is the first."""
        return MappingProxyType(
            {name: group.gripper for name, group in self._blueprint.groups.items() if group.gripper}
        )

    @cached_property
    def units(self) -> tuple[str, ...]:
        """For each joint, "m" if it slides and "rad" if it turns."""
        joints = self._description.joints
        return tuple("m" if joints[name].kind == "prismatic" else "rad" for name in self.joint_names)

    @property
    def wraps(self) -> BoolArray:
        """For each joint, whether it has no limits and a whole turn brings the robot back to the same pose."""
        return self._joint_space.wraps

    @cached_property
    def _joint_space(self) -> JointSpace:
        joints = [self._description.joints[name] for name in self.joint_names]
        prismatic = np.array(self.units) == "m"
        periodic = ~prismatic
        for body in self._kinematics.bodies:
            if body.prismatic or body.multiplier != round(body.multiplier):
                periodic[body.source] = False
        # Proofs keep to a mimic joint's rates even where its leader's are not known.
        limits = [_shared_limits(self._description, joints, rate, only_if_known=False) for rate in RATES]
        inactive = self._blueprint.passive | joints_in(self._description, self._blueprint.hands)
        locked = np.array([self._moving is not None and name not in self._moving for name in self.joint_names])
        active = ~locked & [name not in inactive for name in self.joint_names]
        rates = (*self.max_velocity.tolist(), *self.max_acceleration.tolist())
        return JointSpace(
            limits=np.array([self.lower, self.upper, *limits], np.float64),
            rates=None if math.inf in rates else rates,
            prismatic=prismatic,
            periodic=periodic,
            active=active,
            locked=locked,
            branches=_branches(self, active),
        )

    @cached_property
    def _dynamics(self) -> Dynamics:
        return self._skeletons[False].bearing(self._description.inertias.items())

    @cached_property
    def _skeletons(self) -> tuple[Skeleton, Skeleton]:
        """Without the joints that are held still, and with them."""
        model = self._description, self.joint_names, self._blueprint.fixed, self.base
        plain = skeleton_of(*model, with_fixed=False)
        return plain, skeleton_of(*model, with_fixed=True) if self._blueprint.fixed else plain

    @cached_property
    def _friction(self) -> FloatArray | None:
        joints = zip(map(self._description.joints.__getitem__, self.joint_names), self.max_velocity, strict=True)
        losses = np.array([joint.friction + (joint.damping and joint.damping * speed) for joint, speed in joints])
        return losses if losses.any() else None

    @cached_property
    def _mass_sources(self) -> frozenset[str]:
        """Other than a file."""
        return frozenset(inertia.source for inertia in self._description.inertias.values()) - {"file"}

    @cached_property
    def _link_margins(self) -> dict[str, float]:
        return {joint.child: joint.margin for joint in self._description.joints.values() if joint.margin}

    @cached_property
    def _all_dynamics(self) -> Known:
        return all_dynamics(self._description, self._skeletons[True])

    @cached_property
    def _known_dynamics(self) -> dict[bool, Known]:
        return {}

    @cached_property
    def _inertia_faults(self) -> tuple[Cause, ...]:
        return tuple(inertia_faults(self._description, self._kinematics))

    @cached_property
    def _arms(self) -> dict[str, frozenset[str]]:
        return arms_of_links(self._blueprint)

    @cached_property
    def _variants(self) -> dict[tuple[frozenset[str], str], Robot]:
        return {}

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("_joint_space", "_variants")}

    @cached_property
    def digest(self) -> str:
        """Names all that a collision proof depends on: kinematics, base, position limits, shapes and ignored pairs."""
        hands, ranges = self._blueprint.hands, (self.lower.tolist(), self.upper.tolist())
        fingers = tuple(link for hand in hands for link in hand.fingers)
        return robot_digest(self, fingers, ranges, self.links, has_several_hands=len(hands) > 1)

    def fk(self, q: Configuration, link: str | None = None) -> Pose:
        """The pose of `link` (by default the tool) in the world, for one configuration or a stack of them."""
        frame = self._kinematics.for_one_pose(q, self.tool if link is None else link, False)
        if frame is None:
            link = self._link(link)
            frame = self._kinematics.link_frame(as_configurations(self, q, link=link), link)
        return trusted_pose(frame)

    def jacobian(self, q: Configuration, link: str | None = None) -> FloatArray:
        """The 6 x n Jacobian of `link`'s origin in world axes, linear rows first; one for each configuration."""
        if (jacobian := self._kinematics.for_one_pose(q, self.tool if link is None else link, True)) is not None:
            return jacobian
        link = self._link(link)
        return self._kinematics.jacobian(as_configurations(self, q, link=link), link)

    def inverse_dynamics(self, q: Configuration, qd: ArrayLike = 0.0, qdd: ArrayLike = 0.0) -> FloatArray:
        """Each joint's effort for these positions, speeds and accelerations; for one state or a stack of them.

        It counts gravity along the world's -z and the masses of tools, and no friction.
        """
        if fault := inertia_fault_of(self):
            if not self._dynamics.bodies["mass"].any():
                raise ModelError(fault.message, cause=fault)
            warnings.warn(fault.message, ModelWarning, stacklevel=3)
        positions = as_configurations(self, q)
        rates = [numbers(rate, what) for rate, what in ((qd, "qd"), (qdd, "qdd"))]
        for rate, what in zip(rates, ("qd", "qdd"), strict=True):
            if rate.shape not in ((), positions.shape, positions.shape[-1:]) or not np.isfinite(rate).all():
                raise ModelError(f"{what} must be finite numbers shaped like q, {positions.shape}, not {rate.shape}")
        return self._dynamics.efforts(positions, rates[0], rates[1])

    def with_tool(
        self,
        tool: Shape | Iterable[Shape] | Robot | None = None,
        *,
        tcp: Placement = None,
        at: Placement = None,
        link: str | None = None,
        mass: float | None = None,
    ) -> Robot:
        """A new robot that carries a shape, several shapes or a gripper, on `link`: by default the present tool.

        `at` places it in that link's frame. `tcp`, a position or pose in the same frame, becomes the new tool. Without
        it, a gripper's own tool does, and shapes leave the tool as it is. `mass` is in kilograms.
        """
        if tool is None and tcp is None and mass is None:
            raise ModelError("with_tool needs a tool, a tcp or a mass")
        shapes = [] if tool is None else list(tool) if isinstance(tool, Iterable) else [tool]
        if not isinstance(tool, Robot) and not all(isinstance(one, Shape) and not one._has_course for one in shapes):
            raise ModelError(
                f"a tool is a shape such as a Cylinder, a list of shapes or a Robot, not {reprlib.repr(tool)}"
            )
        part = tool._blueprint if isinstance(tool, Robot) else cast(list[Shape], shapes)
        kilograms = None if mass is None else positive(mass, "mass", or_zero=True)
        frame = None if tcp is None else as_pose(tcp)
        return Robot(composition.with_tool(self._blueprint, part, frame, as_pose(at), link, kilograms))

    def mounted_on(self, carrier: Robot, *, link: str | None = None, at: Placement = None) -> Robot:
        """A new robot, in which this one rides on a rail, a mobile base or any other. The carrier's joints come first.

        `link` is by default the carrier's tool. `at`, in that link's frame, takes the place of this robot's world.
        """
        if not isinstance(carrier, Robot):
            raise ModelError(f"a carrier must be a Robot, as from robots.rail, not a {type(carrier).__name__}")
        return Robot(composition.mounted_on(self._blueprint, carrier._blueprint, link, as_pose(at)))

    def shapes_at(self, q: Configuration) -> dict[str, Shape]:
        """Its collision shapes in the world, to put in another robot's scene. They are named `ROBOT/LINK`.

        A link's further shapes have `/2`, `/3` and so on after that.
        """
        pose, shapes = as_configuration(self, q), dict[str, Shape]()
        for link, own in self.links.items():
            frame = self._kinematics.pose_for_digests(pose, link)
            for number, shape in enumerate(own, start=1):
                name = unused(f"{self.name}/{link}" + f"/{number}" * (number > 1), shapes)
                shapes[name] = shape.moved(frame @ shape.at)
        return shapes

    def read_qpos(self, model: Model, data: Data) -> FloatArray:
        """Its configuration in a MuJoCo simulation, whose joints have the same names."""
        return read_positions(self._blueprint, model, data)

    def write_qpos(self, model: Model, data: Data, q: Configuration) -> None:
        """Put it at `q` in `data.qpos`, with its mimic joints. A mapping sets only the joints that it names."""
        write_positions(self._blueprint, model, data, named_values(self, q))

    def read_ctrl(self, model: Model, data: Data, joints: Sequence[str] | None = None) -> FloatArray:
        """The values that `data.ctrl` asks of its joints, or of those named. They must have position servos."""
        names = self.joint_names if joints is None else [joints] if isinstance(joints, str) else list(joints)
        for name in names:
            if name not in self.joint_names:
                raise ModelError(f"joints names an {unknown('joint', name, self.joint_names)}")
        return read_targets(self._blueprint, model, data, names)

    def write_ctrl(self, model: Model, data: Data, q: Configuration) -> None:
        """Set `data.ctrl` so that position servos hold `q`, through their gears, gains and tendons.

        A mapping sets only the joints that it names. A joint with any other actuator, such as a motor, is refused.
        """
        write_targets(self._blueprint, model, data, named_values(self, q))

    def _link(self, link: str | None) -> str:
        if link is None:
            return self.tool
        if link not in self.links:
            raise ModelError(unknown("link", link, self.links))
        return link

    def __repr__(self) -> str:
        return f"<Robot {self.name!r}: joints {', '.join(self.joint_names)}; tool {self.tool}>"


def joint_space_of(robot: Robot) -> JointSpace:
    return robot._joint_space


def kinematics_of(robot: Robot) -> Kinematics:
    return robot._kinematics


def dynamics_of(robot: Robot) -> Dynamics:
    return robot._dynamics


def friction_of(robot: Robot) -> FloatArray | None:
    """The effort that each joint loses at its velocity limit; None if its file gives none any."""
    return robot._friction


def bare_skeleton(robot: Robot, with_fixed: bool) -> Skeleton:
    return robot._skeletons[with_fixed]


def has_believed_masses(robot: Robot) -> bool:
    """Whether the user or the catalog gave any."""
    return bool(robot._mass_sources)


def known_dynamics_of(robot: Robot, is_weighed: bool) -> Known | None:
    """What is kept without `torque=`; None if no mass was given, in the robot or (`is_weighed`) elsewhere."""
    is_weighed = is_weighed or "user" in robot._mass_sources
    if not (is_weighed or has_believed_masses(robot)):
        return None
    if is_weighed not in robot._known_dynamics:
        robot._known_dynamics[is_weighed] = known_dynamics(robot._description, robot._skeletons[True], is_weighed)
    return robot._known_dynamics[is_weighed]


def all_dynamics_of(robot: Robot) -> Known:
    """What is kept with a `torque=` of 1."""
    return robot._all_dynamics


def has_dynamics(robot: Robot, proven: Dynamics) -> bool:
    """Whether a proof's are for this robot: with its masses, or by default with those that can be believed."""
    if proven.covers(robot._dynamics):
        return True
    skeleton = robot._skeletons[bool(proven.fixed)]
    choices = [robot._description.inertias]
    if proven.is_default:
        choices.append(believable_inertias(robot._description, skeleton.kinematics))
    return any(proven.covers(skeleton.bearing(masses.items())) for masses in choices)


def inertia_fault_of(robot: Robot) -> Cause | None:
    return next(iter(robot._inertia_faults), None)


def link_margins_of(robot: Robot) -> Mapping[str, float]:
    """The default margins, in metres, of the links of those bundled arms that cannot keep the usual one."""
    return robot._link_margins


def description_of(robot: Robot) -> Description:
    return robot._description


def blueprint_of(robot: Robot) -> Blueprint:
    return robot._blueprint


def hands_of(robot: Robot) -> tuple[Gripper, ...]:
    return robot._blueprint.hands


def robot_digest(
    robot: Robot,
    fingers: tuple[str, ...],
    ranges: tuple[list[float], list[float]],
    links: Mapping[str, Sequence[Shape]],
    has_several_hands: bool,
) -> str:
    """The arguments are the parts that one version has seen differently from another."""
    joints, hands = robot._description.joints, robot._blueprint.hands
    content = hashlib.sha256(formatted((robot.joint_names, sorted(robot.ignore_pairs), fingers)).encode())
    content.update(formatted((sorted(robot._blueprint.fixed.items()), *ranges)).encode())
    strict = [name for name, joint in joints.items() if joint.strict]
    if strict or has_several_hands:
        content.update(formatted((strict, [hand.links for hand in hands])).encode())
    if paired := [name for name, joint in joints.items() if joint.is_paired]:
        content.update(formatted(("paired", paired)).encode())
    content.update(_rounded(robot.base))
    for joint in joints.values():
        axis, mimic = [round(part, 9) + 0.0 for part in joint.axis], joint.mimic
        drive = mimic and Record(
            "Mimic", {"leader": mimic.leader, "multiplier": mimic.multiplier, "offset": mimic.offset}
        )
        content.update(formatted((joint.name, joint.kind, joint.parent, joint.child, axis, drive)).encode())
        content.update(_rounded(joint.origin))
    for link, shapes in links.items():
        content.update(formatted(link).encode())
        for shape in shapes:
            content.update(shape.content_digest)
            content.update(_rounded(shape.at))
    return content.hexdigest()


def moving_only(robot: Robot, joints: frozenset[str], tool: str) -> Robot:
    """The same robot, in which planners may move only these joints. It has the same digest, and the tool's gripper."""
    variants = robot._variants
    if (joints, tool) not in variants:
        variant = object.__new__(Robot)
        assign(variant, **robot.__getstate__() | {"_moving": joints, "tool": tool, "digest": robot.digest})
        if tool != robot.tool and (
            group := next((g for g in robot._blueprint.groups.values() if g.tool == tool), None)
        ):
            assign(variant, gripper=group.gripper)
        variants[joints, tool] = variant
    return variants[joints, tool]


def with_base(robot: Robot, base: Pose) -> Robot:
    """The same robot elsewhere, with the furniture that is fixed to its base."""
    blueprint = robot._blueprint
    return Robot(replace(blueprint, base=base, furniture=blueprint.furniture.with_base(base @ robot.base.inverse())))


def with_ranges(robot: Robot, lower: FloatArray, upper: FloatArray) -> Robot:
    """The same robot with other position limits."""
    changed = object.__new__(Robot)
    kept = {name: value for name, value in robot.__getstate__().items() if name != "digest"}
    assign(changed, **kept | {"lower": lower, "upper": upper})
    return changed


def _branches(robot: Robot, active: BoolArray) -> BoolArray:
    columns = {name: index for index, name in enumerate(robot.joint_names) if active[index]}
    parents = parents_among(robot._description, columns)
    child_counts = Counter(parents.values())
    roots = {name: row for row, name in enumerate(name for name in parents if child_counts[parents[name]] > 1)}
    branches = np.zeros((len(roots), len(active)), np.bool_)
    for name, parent in parents.items():
        if parent is not None:
            branches[:, columns[name]] = branches[:, columns[parent]]
        if name in roots:
            branches[roots[name], columns[name]] = True
    return branches


def _rounded(pose: Pose) -> memoryview:
    # Sines differ in their last bit between machines, and a proof made on one must be recognised on another.
    return little_endian(pose.matrix.round(9) + 0.0)


def _shared_limits(
    description: Description, joints: Sequence[Joint], quantity: str, only_if_known: bool = True
) -> FloatArray:
    """Each joint's limit, lowered where a joint that mimics it would otherwise pass its own.

    A joint whose own limit is not known cannot be planned for, whatever its followers allow.
    """
    limits = {joint.name: getattr(joint, quantity) for joint in joints}
    for follower in description.joints.values():
        drive = description.leader(follower)
        if follower.mimic and drive.multiplier and drive.leader in limits:
            if only_if_known and limits[drive.leader] == math.inf:
                continue
            limits[drive.leader] = min(limits[drive.leader], getattr(follower, quantity) / abs(drive.multiplier))
    return np.array(list(limits.values()), dtype=np.float64)
