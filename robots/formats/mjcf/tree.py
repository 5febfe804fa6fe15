"""MuJoCo's bodies, joints and sites as a tree of links."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from robots.errors import ModelError
from robots.formats.mjcf.bodies import BALL, FREE, SLIDE, WORLD, body_name, joint_name, new_name, pose_of
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.equalities import couplings_of, joint_actuators
from robots.geometry.pose import IDENTITY, Pose
from robots.model.description import MAX_JOINTS, Joint, JointKind, Mimic
from robots.values import BoolArray, FloatArray


class Tree:
    """Each body and each site is a link, with the same frame.

    A link turns about its own origin, on one joint. So where a body has several joints, or one away from its origin,
    bare links named `JOINT_anchor` come between it and its parent.
    """

    def __init__(self, model: Model, in_robot: BoolArray) -> None:
        bodies = np.flatnonzero(in_robot).tolist()
        sites = [
            site
            for site, body in enumerate(model.site_bodyid.tolist())
            if model.site(site).name and (in_robot[body] or body == WORLD)
        ]
        own_joints = np.flatnonzero(in_robot[model.jnt_bodyid]).tolist()
        _require_size(max(len(bodies) + len(sites), len(own_joints)) - 1)
        self._model, self._couplings, self._efforts = model, couplings_of(model, in_robot), _efforts(model)
        self.links: set[str] = set()
        self.joints: list[Joint] = []
        self._joint_names: set[str] = set()
        # By MuJoCo's numbers. Names that the file gives come first, so that none is taken by one that is made up.
        self.link_of = {
            body: self._link(body_name(model, body), "body")
            for body in sorted(bodies, key=lambda body: not model.body(body).name)
        }
        self.name_of = {
            joint: self._name(joint_name(model, joint))
            for joint in sorted(own_joints, key=lambda joint: not model.joint(joint).name)
        }
        frames = {site: self._link(model.site(site).name, "site") for site in sites}
        if self._needs_world(bodies, sites):
            self.link_of[WORLD] = self._link("world", "body")
        for body in bodies:
            if model.body_parentid[body] in self.link_of:
                self._add_body(body)
        for site, link in frames.items():
            self._fix(self.link_of[model.site_bodyid[site]], link, pose_of(model.site_pos[site], model.site_quat[site]))
        _require_size(len(self.joints))

    def _needs_world(self, bodies: list[int], sites: list[int]) -> bool:
        """Without that link, an arm and a gripper from two files are less likely to have a name in common."""
        model, top = self._model, bodies[0]
        moved = pose_of(model.body_pos[top], model.body_quat[top]) != IDENTITY or model.body_jntnum[top]
        return bool(moved or (model.body_rootid[bodies] != top).any() or WORLD in model.site_bodyid[sites])

    def _link(self, name: str, kind: str) -> str:
        self.links.add(name := new_name(name, kind, self.links))
        return name

    def _name(self, name: str) -> str:
        self._joint_names.add(name := new_name(name, "joint", self._joint_names))
        return name

    def _fix(self, parent: str, child: str, origin: Pose) -> None:
        self.joints.append(Joint(self._name(f"{child}_fixed"), "fixed", parent, child, origin))

    def _add_body(self, body: int) -> None:
        model, link = self._model, self.link_of[body]
        parent, origin = self.link_of[model.body_parentid[body]], pose_of(model.body_pos[body], model.body_quat[body])
        joints = range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body])
        for joint in joints:
            anchor = np.zeros(3) if model.jnt_type[joint] == SLIDE else model.jnt_pos[joint]
            ends_here = joint == joints[-1] and not anchor.any()
            child = link if ends_here else self._link(f"{self.name_of[joint]}_anchor", "link")
            self.joints.append(self._joint(joint, parent, child, origin @ Pose(anchor)))
            parent, origin = child, Pose(-anchor)
        if parent != link:
            self._fix(parent, link, origin)

    def _joint(self, index: int, parent: str, child: str, origin: Pose) -> Joint:
        model, name = self._model, self.name_of[index]
        _refuse_unsupported(model, index)
        slides, axis, coupling = model.jnt_type[index] == SLIDE, model.jnt_axis[index], self._couplings.get(index)
        if coupling and coupling.leader is None:
            return Joint(name, "fixed", parent, child, origin @ _motion(slides, axis, coupling.offset))
        limited = model.jnt_limited[index]
        if slides and not limited and not coupling:
            raise ModelError(f'slide joint {name!r} has no limits; give it range="LOWER UPPER"')
        kind: JointKind = "prismatic" if slides else "revolute" if limited else "continuous"
        lower, upper = model.jnt_range[index].tolist() if limited else (-math.inf, math.inf)
        # The file draws the body as it stands when the joint is at its `ref`. Values stay those of MuJoCo's qpos.
        origin = origin @ _motion(slides, axis, -self._ref(index))
        joint = Joint(name, kind, parent, child, origin, tuple(axis.tolist()), lower, upper)
        if coupling and coupling.leader is not None:
            offset = self._ref(index) + coupling.offset - coupling.multiplier * self._ref(coupling.leader)
            joint = replace(joint, mimic=Mimic(self.name_of[coupling.leader], coupling.multiplier, offset))
        armature = float(model.dof_armature[model.jnt_dofadr[index]])
        unmodelled = "a spring" if np.any(model.jnt_stiffness[index]) else ""
        if not np.allclose(model.opt.gravity, (0, 0, -9.81), rtol=0, atol=0.02):
            unmodelled = f"a gravity of {tuple(model.opt.gravity.tolist())}"
        return replace(joint, effort=self._efforts.get(index, math.inf), armature=armature, unmodelled=unmodelled)

    def _ref(self, joint: int) -> float:
        return float(self._model.qpos0[self._model.jnt_qposadr[joint]])


def _require_size(joint_count: int) -> None:
    if joint_count > MAX_JOINTS:
        raise ModelError(f"the robot has more than {MAX_JOINTS} bodies, joints and sites, which is the limit")


def _refuse_unsupported(model: Model, joint: int) -> None:
    body = body_name(model, model.jnt_bodyid[joint])
    if model.jnt_type[joint] == FREE:
        raise ModelError(
            f"body {body!r} has a free joint, and a robot's base must be fixed. Remove that joint, with its 7 numbers "
            "in any keyframe, and place the robot with base=, or on a mobile base with Robot.mounted_on"
        )
    if model.jnt_type[joint] == BALL:
        raise ModelError(
            f"body {body!r} has a ball joint, which is not supported. Put three hinge joints in its place, in the "
            'same body, with axis="1 0 0", "0 1 0" and "0 0 1"'
        )


def _motion(slides: bool, axis: FloatArray, value: float) -> Pose:
    return Pose(axis * value) if slides else Pose(rotvec=axis * value)


def _efforts(model: Model) -> dict[int, float]:
    """What a joint's actuators can give together in either direction, within its own `actuatorfrcrange`."""
    efforts: dict[int, float] = defaultdict(float)
    for joint, actuator in joint_actuators(model):
        force = np.abs(model.actuator_forcerange[actuator]).min() if model.actuator_forcelimited[actuator] else math.inf
        kinds = model.actuator_dyntype, model.actuator_gaintype, model.actuator_biastype
        # In a plain motor the force is the control times a gain.
        if model.actuator_ctrllimited[actuator] and not any(kind[actuator] for kind in kinds):
            force = min(force, np.abs(model.actuator_ctrlrange[actuator] * model.actuator_gainprm[actuator, 0]).min())
        if gear := abs(model.actuator_gear[actuator, 0]):
            efforts[joint] += float(force * gear)
    for joint in np.flatnonzero(model.jnt_actfrclimited).tolist():
        efforts[joint] = min(efforts.get(joint, math.inf), float(np.abs(model.jnt_actfrcrange[joint]).min()))
    # A range that ends at zero, as of a motor that only pulls, has no one limit.
    return {joint: effort for joint, effort in efforts.items() if effort > 0}
