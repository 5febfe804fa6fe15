"""Planning the motions of a pick or a place, for one choice of grasp and postures."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cspace.space import Space, changed, validator_of, with_contacts_asked, with_same_reliefs, without_pairs
from cspace.validation.asked_contacts import contacts_of_load
from cspace.validation.explanations import explain_pose, pose_along
from cspace.validation.reliefs import no_nearer, safety_fault, with_reliefs
from planners.cartesian.close_ends import resting_at
from planners.cartesian.lines import for_link, straight_line
from planners.errors import PlanningError, UnreachableError
from planners.goals.active_joints import moving
from planners.goals.arguments import checked_size
from planners.goals.pose_goal import PoseGoal
from planners.goals.proving import proven
from planners.inverse_kinematics.solver import IkSolver
from planners.programs.free_move import at_pace, free_move
from planners.programs.options import Options
from planners.programs.pick.choosing import Choice, first_that_works
from planners.programs.pick.grasps import has_jaws
from planners.programs.pick.jaws import with_opening
from planners.programs.pick.request import ANGLE_TOLERANCE, UP, Request, in_phase
from planners.programs.step import Grip, Here, Part
from planners.search.rrt_connect import rrt_connect
from planners.smoothing.corner_blending import Leg
from planners.timing.limits import Limits
from planners.timing.polyline import edges_within
from planners.timing.profiles import PROFILES
from robots.geometry.pose import Pose
from robots.model.pairs import Pair, holding_links
from robots.trajectory.editing import backwards, with_marks, with_segments
from robots.trajectory.proof import Exemption
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray, positive, unit_vector

_TRIES, _DEVIATION = 3, 1e-3
# Where the tool must lean, a radian of that counts as much as missing its place by this many metres.
_LEAN_WEIGHT = 1e-3


class Way(NamedTuple):
    """The straight ways in and out, as `Pick` and `Place` take them."""

    direction: FloatArray
    out_direction: FloatArray | None
    approach: float
    in_speed: float | None
    out_speed: float | None
    tilt: float

    @classmethod
    def read(
        cls,
        direction: ArrayLike,
        out_direction: ArrayLike | None,
        approach: float,
        in_speed: float | None,
        out_speed: float | None,
        tilt: float,
    ) -> Way:
        if positive(tilt, "tilt", PlanningError, or_zero=True) > np.pi / 2:
            raise PlanningError(f"tilt must be from 0 to pi / 2 radians, not {tilt!r}")
        return cls(
            unit_vector(direction, "direction"),
            None if out_direction is None else unit_vector(out_direction, "out_direction"),
            checked_size(approach, "approach"),
            None if in_speed is None else checked_size(in_speed, "in_speed"),
            None if out_speed is None else checked_size(out_speed, "out_speed"),
            float(tilt),
        )


def offered(here: Here, name: str) -> Space:
    """The space in which the object is an obstacle. If it is held, it stays where it is, and that hand may touch it."""
    if name not in here.space.held:
        return here.space
    hand = validator_of(here.space).held[name].touch
    return changed(here.space.release(name, here.q), allow=[*here.space.allow, *((link, name) for link in hand)])


@dataclass(frozen=True)
class Handling:
    """One tool, the object that it handles, and the pairs that this brings together."""

    name: str
    tool: str
    axis: FloatArray
    options: Options
    contacts: frozenset[Pair] = frozenset()

    def arm(self, space: Space) -> Space:
        """With this tool, and only the joints that may move."""
        space = moving(space, self.options.joints, self.tool) if self.options.joints else for_link(space, self.tool)
        return with_contacts_asked(space, self.contacts) if self.contacts else space

    def touching(self, holding: Space, *poses: FloatArray) -> Handling:
        """With the pairs among the hands, the object, and what it stands on at these poses."""
        if not validator_of(holding).has_safety_distances:
            return self
        return replace(self, contacts=self.contacts.union(*(contacts_of_load(holding, q, self.name) for q in poses)))

    def taking(self, here: Here, choice: Choice, way: Way) -> list[Part]:
        """The descent and the grasp."""
        with _named("descend"):
            descent = backwards(self._line(here, choice.before_pick, None, way, way.in_speed))
        with _named("grasp"):
            closing = self._closing(here, choice.before_pick, choice.pick)
        return [self._part(descent, here.space, "descend"), self._part(closing, here.space, "grasp")]

    def lifting(self, here: Here, choice: Choice, way: Way, blend: float) -> Part:
        with _named("lift"):
            lift = self._line(here, choice.pick, way.out_direction, way, way.out_speed)
        return replace(self._part(lift, here.space, "lift", blend), grip=self.grip(here.space, choice, True))

    def placing(self, here: Here, choice: Choice, way: Way, blend: float) -> list[Part]:
        """From wherever the arm is, and with its other joints as they are."""
        robot = self.arm(here.space).robot
        place = np.where(IkSolver(robot, PoseGoal((0, 0, 0))).active, choice.place, here.q)
        placed = replace(here, space=here.space.release(self.name, place))
        with _named("lower"):
            lowering = backwards(self._line(here, place, -way.direction, way, way.in_speed))
        parts = [self._part(lowering, here.space, "lower"), *self.leaving(placed, place, choice, way, blend)]
        return [self.route(here, parts[0], "transport", blend), *parts]

    def leaving(self, here: Here, place: FloatArray, choice: Choice, way: Way, blend: float) -> list[Part]:
        """Letting go at `place`, where the object is an obstacle of `here`."""
        robot = self.arm(here.space).robot
        beside = np.where(IkSolver(robot, PoseGoal((0, 0, 0))).active, choice.after_place, place)
        beside = with_opening(robot, beside, choice.grasp.open_percent)
        with _named("release"):
            opening = self._part(backwards(self._closing(here, beside, place)), here.space, "release")
        with _named("retreat"):
            retreat = self._line(here, beside, way.out_direction, way, way.out_speed)
        return [
            replace(opening, grip=self.grip(here.space, choice, False)),
            self._part(retreat, here.space, "retreat", blend),
        ]

    def letting_go(self, here: Here, way: Way) -> list[Part]:
        """Where it stands, as the giver does in a hand-over. The object is an obstacle of `here`."""
        request, deadline = replace(self.request_as_held(here), place_at=here.q), self.options.deadline
        return first_that_works(
            self.arm(here.space), here.q, request, deadline, lambda choice: self.leaving(here, here.q, choice, way, 0.0)
        )

    def request_as_held(self, here: Here) -> Request:
        return Request(self.name, -UP, self.axis, 0.0, self.options.seed, here.q, is_held=True)

    def grip(self, space: Space, choice: Choice, takes_hold: bool) -> Grip:
        return Grip(self.name, takes_hold, self.tool, self.arm(space).robot.gripper, choice.grasp.shut_percent)

    def route(self, here: Here, to: Part, phase: str, blend: float) -> Part:
        """A way round something is the fastest of a few tries, which cost little beside the other motions."""
        space, goal, joints = self.arm(here.space), to.leg.motion.start, self.options.joints
        options = self.options._replace(
            start_velocity=here.options.start_velocity, recover=here.options.recover, joints=None
        )
        is_open = options.recover or options.planner is not rrt_connect or space.is_motion_free(here.q, goal)
        seeds = range(options.seed, options.seed + (1 if is_open else _TRIES))
        with _named(phase):
            routes = (free_move(space, here.q, goal, options._replace(seed=seed)) for seed in seeds)
            best = min(routes, key=lambda route: route.duration)
        best = with_segments(best, tuple(segment._replace(joints=joints) for segment in best.segments))
        return self._part(best, here.space, phase, blend)

    def _part(self, motion: Trajectory, space: Space, phase: str, blend: float = 0.0) -> Part:
        leg = Leg(with_marks(motion, ((phase, motion.duration),)), blend, self.options.pace, link=self.tool)
        return Part(leg, space, phase)

    def _line(
        self, here: Here, q: FloatArray, direction: FloatArray | None, way: Way, speed: float | None
    ) -> Trajectory:
        """Away from `q`; by default, back along the tool's axis."""
        space, options = self.arm(here.space), self.options
        if not (space.is_free(q) or no_nearer(space, [q]).is_free(q) or resting_at(space, q)):
            fault = explain_pose(space, q)
            raise PlanningError(fault.message, q, cause=fault)
        # The arm comes here along this line, or has been brought here by the job.
        if unsafe := safety_fault(space, q, here.q):
            raise PlanningError(unsafe.message, q, cause=unsafe)
        pose, pace, refusals = space.robot.fk(q), options.pace.capped(speed), []
        shift = way.approach * (-pose.rotation @ self.axis if direction is None else direction)
        for goal in self._far_ends(space, q, Pose(shift) @ pose, way.tilt):
            try:
                line = straight_line(space, q, goal, _DEVIATION, pace, options.deadline, None)
            except UnreachableError as error:
                refusals.append(error)
            else:
                segment = pace.segment("line", 0.0, line.duration, options.joints)._replace(deviation=_DEVIATION)
                return with_segments(line, (segment,))
        raise refusals[0]

    def _far_ends(self, space: Space, q: FloatArray, pose: Pose, tilt: float) -> Iterator[PoseGoal]:
        """The tool keeps its orientation if it can. Otherwise one with no jaws may spin, and any may lean."""
        robot, axis = space.robot, self.axis
        yield PoseGoal(pose, angle_tolerance=ANGLE_TOLERANCE)
        goal = PoseGoal(pose)
        if not has_jaws(robot):
            yield (
                goal := PoseGoal(
                    pose.position, direction=pose.rotation @ axis, axis=axis, angle_tolerance=ANGLE_TOLERANCE
                )
            )
        if tilt:
            found = IkSolver(robot, goal).weigh(angle=_LEAN_WEIGHT).solve(q)
            if found.position_errors[0] < _DEVIATION / 2 and found.angle_errors[0] <= tilt:
                # The least lean is at the very edge of the arm's reach, where a line is slow, so it takes some more.
                reached = robot.fk(found.q[0])
                turn = (reached @ pose.inverse()).rotvec
                turn *= min(1.25, tilt / max(float(np.linalg.norm(turn)), 1e-9))
                leaning = Pose(pose.position, rotvec=turn) @ Pose(-pose.position) @ pose
                yield from (PoseGoal(end, angle_tolerance=ANGLE_TOLERANCE) for end in (leaning, reached))

    def _closing(self, here: Here, before: FloatArray, holding: FloatArray) -> Trajectory:
        """The move onto the object. The jaws' way on from there is swept too, as they shut if it is missing."""
        space, pace = self.arm(here.space), self.options.pace
        robot, validator = space.robot, validator_of(space)
        links = holding_links(robot, robot.tool)
        checks = [check for check in validator.checks_against(self.name) if validator.names(check)[0] in links]
        waypoints = np.array([before, holding, with_opening(robot, holding, 0.0 if has_jaws(robot) else None)])
        others = with_reliefs(without_pairs(space, checks), None, waypoints, since=here.q)
        if (block := validator_of(others).first_block_on(waypoints)) is not None:
            pose = pose_along(waypoints, block.position)
            fault = explain_pose(others, pose)
            raise PlanningError(fault.message, pose, cause=fault)
        limits = Limits.in_space(space, before != holding, pace.at_full_speed())
        leg = edges_within(waypoints[:2], limits, PROFILES[pace.profile])
        exemption = Exemption(f"the tool touches {self.name!r}", 0.0, leg.duration, tuple(map(validator.names, checks)))
        relieved = with_same_reliefs(space, validator_of(others).reliefs)
        leg = proven(relieved, leg, [exemption], grasping=True)
        return at_pace(leg, "grasp", pace, self.options.joints)


@contextmanager
def _named(phase: str) -> Iterator[None]:
    try:
        yield
    except PlanningError as error:
        raise in_phase(phase, error) from None
