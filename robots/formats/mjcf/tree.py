"""MuJoCo's bodies, joints and sites as a tree of links."""

import math
from dataclasses import replace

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
    motion_of,
    new_name,
    pose_of,
)
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.division import Division
from robots.formats.mjcf.efforts import joint_loads
from robots.formats.mjcf.equalities import Coupling, couplings_of, loops_of, refuse_tethers
from robots.formats.mjcf.loops import close_loops
from robots.formats.mjcf.ranges import joint_ranges
from robots.geometry.pose import IDENTITY, Pose
from robots.model.description import MAX_JOINTS, Joint, JointKind, Mimic


class Tree:
    """Each body and each site is a link, with the same frame.

    A link turns about its own origin, on one joint. So where a body has several joints, or one away from its origin,
    bare links named `JOINT_anchor` come between it and its parent. A free joint is held where the file draws it.
    """

    def __init__(self, model: Model, division: Division) -> None:
        in_robot = division.in_robot
        bodies = np.flatnonzero(in_robot).tolist()
        # Such a robot's root link is its floating body, so that `base=` stands in for the free joint.
        top = bodies[0]
        floats = (model.body_rootid[bodies] == top).all() and FREE in model.jnt_type[model.jnt_bodyid == top]
        self.base = pose_of(model.body_pos[top], model.body_quat[top]) if floats else IDENTITY
        sites = [
            site
            for site, body in enumerate(model.site_bodyid.tolist())
            if model.site(site).name and (in_robot[body] or (body == WORLD and not floats))
        ]
        own_joints = sorted(division.own)
        _require_size(max(len(bodies) + len(sites), len(own_joints)) - 1)
        refuse_tethers(model, in_robot)
        self._model, self._couplings = model, couplings_of(model, division.own, division.motorised, loops_of(model))
        for ball in (joint for joint in own_joints if model.jnt_type[joint] == BALL):
            _require_held(model, division, ball)
            self._couplings[ball] = Coupling(None, 0.0, 0.0)
        # In metres, how far each geom may be from where mimic joints put it.
        strokes, self.errors = close_loops(model, division, self._couplings)
        self._loads = joint_loads(model, division, self._couplings)
        self._ranges, self.ties = joint_ranges(model, division, self._couplings, strokes)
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
        if not floats and self._needs_world(bodies, sites):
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
        joints = np.flatnonzero((model.jnt_bodyid == body) & (model.jnt_type != FREE)).tolist()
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
        coupling, drawn = self._couplings.get(index), drawn_value(model, index)
        if coupling and coupling.leader is None:
            return Joint(name, "fixed", parent, child, origin @ motion_of(model, index, coupling.offset))
        slides, (lower, upper) = model.jnt_type[index] == SLIDE, self._ranges[index]
        limited = math.isfinite(lower)
        kind: JointKind = "prismatic" if slides else "revolute" if limited else "continuous"
        # Values stay those of MuJoCo's qpos, whatever the joint's `ref`.
        origin, axis = origin @ motion_of(model, index, -drawn), tuple(model.jnt_axis[index].tolist())
        joint = Joint(name, kind, parent, child, origin, axis, lower, upper, **vars(self._loads[index]))
        if coupling and coupling.leader is not None:
            offset = drawn + coupling.offset - coupling.multiplier * drawn_value(model, coupling.leader)
            joint = replace(joint, mimic=Mimic(self.name_of[coupling.leader], coupling.multiplier, offset))
        return joint


def _require_size(joint_count: int) -> None:
    if joint_count > MAX_JOINTS:
        raise ModelError(f"the robot has more than {MAX_JOINTS} bodies, joints and sites, which is the limit")


def _require_held(model: Model, division: Division, ball: int) -> None:
    if ball not in division.held - division.posed:
        raise ModelError(
            f"body {body_name(model, model.jnt_bodyid[ball])!r} has a ball joint, which can only be held as drawn, "
            'by listing other joints in joints=. To move it, put three hinge joints in its place, with axis="1 0 0", '
            '"0 1 0" and "0 0 1"'
        )
