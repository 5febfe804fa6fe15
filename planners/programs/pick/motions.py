"""Planning the motions of a pick or a place, for one choice of grasp and postures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from cspace.collision.checker import Check
from cspace.held import Held
from cspace.space import Space, changed, validator_of, with_contacts_asked, with_same_reliefs, without_pairs
from cspace.validation.asked_contacts import contacts_of_load
from cspace.validation.explanations import explain_pose, pose_along
from cspace.validation.reliefs import with_reliefs
from planners.cartesian.lines import for_link
from planners.errors import PlanningError
from planners.goals.active_joints import moving
from planners.goals.held_jaws import require_jaws_still
from planners.goals.pose_goal import PoseGoal
from planners.goals.proving import proven
from planners.inverse_kinematics.solver import IkSolver
from planners.programs.free_move import at_pace, free_move
from planners.programs.options import Options
from planners.programs.pick.choosing import Choice, first_that_works
from planners.programs.pick.flight import can_fly, flown
from planners.programs.pick.grasps import has_jaws, room_around
from planners.programs.pick.jaws import with_opening
from planners.programs.pick.request import UP, Request, in_phase
from planners.programs.pick.straight import Contact, Straight
from planners.programs.pick.ways import Way, spans
from planners.programs.step import Grip, Here, Part, Step
from planners.search.rrt_connect import rrt_connect
from planners.smoothing.corner_blending import Leg
from planners.timing.limits import Limits
from planners.timing.polyline import edges_within
from planners.timing.profiles import PROFILES
from robots.errors import Cause
from robots.model.pairs import Pair, holding_links
from robots.model.robot import kinematics_of
from robots.trajectory.editing import with_marks, with_segments
from robots.trajectory.proof import Exemption
from robots.trajectory.trajectory import Trajectory
from robots.values import BoolArray, FloatArray

_TRIES = 3
_ANY_GOAL = PoseGoal((0, 0, 0))
# [m] The least that is straight next to a contact.
_LEAST = 0.01
# Two directions whose cosine is over this are one.
_PARALLEL = 1 - 1e-4


def next_moving(steps: Sequence[Step]) -> Step | None:
    """The step that the arm goes on into, unless it must stop first."""
    step = next((step for step in steps if step.stops or not step.lets_pass), None)
    return None if step is None or step.stops else step


def towards(way: Way, following: Step | None) -> Way:
    """By default a way out blends only into a free move, as the start of a line was asked for too."""
    is_free = following is not None and following.takes_moving_start
    return way._replace(blend=0.0) if following is None or (way.blend is None and not is_free) else way


def held_in_one_hand(here: Here, name: str) -> Held:
    if (load := validator_of(here.space).held[name]).others:
        message = f"two hands hold {name!r}, and Pick and Place are for one; move it with a Line, and then use release"
        raise PlanningError(message, cause=Cause("grasp", obstacle=name))
    return load


def offered(here: Here, name: str) -> Space:
    """The space in which the object is an obstacle. If it is held, it stays where it is, and that hand may touch it."""
    if name not in here.space.held:
        return here.space
    hand = held_in_one_hand(here, name).touch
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

    def from_pose(self, here: Here, choice: Choice) -> Choice:
        """With the joints that are not this arm's as they are here. It may have been found from another pose."""
        robot, grasp = self.arm(here.space).robot, choice.grasp
        before, pick = np.where(self.active(here.space), [choice.before_pick, choice.pick], here.q)
        before, pick = with_opening(robot, before, grasp.open_percent), with_opening(robot, pick, grasp.shut_percent)
        return replace(choice, before_pick=before, pick=pick)

    def way_in(self, here: Here, choice: Choice, way: Way) -> tuple[Straight, list[Part]]:
        """The descent, outwards; and the grasp, unless the descent goes on until the tool lies on the object."""
        with _named("descend"):
            descent = self._empty(
                here, choice.pick, choice.before_pick, choice, None, way, way.in_speed, way.blend != 0
            )
        if descent.contact.on_object:
            return descent, []
        with _named("grasp"):
            return descent, [self._part(self._closing(here, choice.before_pick, choice.pick), here.space, "grasp")]

    def lifting(self, here: Here, choice: Choice, way: Way, is_flown: bool) -> Part:
        """If it `is_flown`, a `Place` is next. That proves it, together with its own way in."""
        with _named("lift"):
            back = self._back(here.space, choice.pick)
            lift = self._loaded(here, choice.pick, [back, UP], way.out_direction, way, way.out_speed)
            part = self._way_out(lift, here.space, "lift", way, is_flown)
        return replace(part, grip=self.grip(here.space, choice, True))

    def placing(self, here: Here, choice: Choice, way: Way, way_out: Way) -> list[Part]:
        """From wherever the arm is, and with its other joints as they are."""
        place = np.where(self.active(here.space), choice.place, here.q)
        placed = replace(here, space=here.space.release(self.name, place))
        with _named("lower"):
            back, given = self._back(here.space, place), None if way.direction is None else -way.direction
            lowering = self._loaded(here, place, [UP, back], given, way, way.in_speed)
        leaving = self.leaving(placed, place, choice, way_out, way.blend != 0)
        return [*self.arriving(here, lowering, "transport", "lower", way), *leaving]

    def leaving(self, here: Here, place: FloatArray, choice: Choice, way: Way, merges: bool) -> list[Part]:
        """Letting go at `place`, where the object is an obstacle of `here`."""
        beside = np.where(self.active(here.space), choice.after_place, place)
        beside, parts = with_opening(self.arm(here.space).robot, beside, choice.grasp.open_percent), []
        with _named("retreat"):
            retreat = self._empty(here, place, beside, choice, way.out_direction, way, way.out_speed, merges)
        if not retreat.contact.on_object:
            with _named("release"):
                parts.append(self._part(self._closing(here, beside, place, opens=True), here.space, "release"))
        with _named("retreat"):
            parts.append(self._way_out(retreat, here.space, "retreat", way, False))
        return [replace(parts[0], grip=self.grip(here.space, choice, False)), *parts[1:]]

    def letting_go(self, here: Here, way: Way) -> list[Part]:
        """Where it stands, as the giver does in a hand-over. The object is an obstacle of `here`."""
        request, deadline = replace(self.request_as_held(here), place_at=here.q), self.options.deadline
        way = way._replace(out_direction=None, blend=0.0)
        return first_that_works(
            self.arm(here.space),
            here.q,
            request,
            deadline,
            lambda choice: self.leaving(here, here.q, choice, way, False),
        )

    def active(self, space: Space) -> BoolArray:
        """The joints that carry the tool, and may move."""
        return IkSolver(self.arm(space).robot, _ANY_GOAL).active

    def request_as_held(self, here: Here) -> Request:
        return Request(self.name, -UP, self.axis, 0.0, self.options.seed, here.q, is_held=True)

    def grip(self, space: Space, choice: Choice, takes_hold: bool) -> Grip:
        robot = self.arm(space).robot
        gripper = robot.gripper if has_jaws(robot) else None
        return Grip(self.name, takes_hold, self.tool, gripper, choice.grasp.shut_percent)

    def arriving(self, here: Here, into: Straight, route: str, line: str, way: Way) -> list[Part]:
        """A free move and a way in, whose phases these are. It takes in the way out before it if it can."""
        before, grasp = here.before, ("grasp",) if into.contact.on_object else ()
        options = self.options._replace(start_velocity=here.options.start_velocity, recover=here.options.recover)
        with _named(route):
            if part := flown(here, self.arm(here.space), into, options, (route, line, *grasp)):
                return [part]
        parts = []
        if before and before.straight and before.leg.motion.proof is None:
            with _named(before.phase):
                motion = before.straight.proven()
            motion = with_marks(motion, tuple((name, motion.duration) for name, _ in before.marks))
            parts.append(replace(before, leg=replace(before.leg, motion=motion), supersedes=1))
            here = replace(here, q=motion.end)
        with _named(line):
            last = self._part(into.proven(inwards=True), here.space, line, also=grasp)
        return [*parts, self._route(here, last.leg.motion.start, options, route, _radius(into, way)), last]

    def _route(self, here: Here, goal: FloatArray, options: Options, phase: str, blend: float) -> Part:
        """A way round something is the fastest of a few tries, which cost little beside the other motions."""
        space, joints = self.arm(here.space), self.options.joints
        options = options._replace(joints=None)
        is_open = options.recover or options.planner is not rrt_connect or space.is_motion_free(here.q, goal)
        seeds = range(options.seed, options.seed + (1 if is_open else _TRIES))
        with _named(phase):
            routes = (free_move(space, here.q, goal, options._replace(seed=seed)) for seed in seeds)
            best = min(routes, key=lambda route: route.duration)
        best = with_segments(best, tuple(segment._replace(joints=joints) for segment in best.segments))
        return self._part(best, here.space, phase, blend)

    def _part(self, motion: Trajectory, space: Space, phase: str, blend: float = 0.0, also: Sequence[str] = ()) -> Part:
        marks = tuple((name, motion.duration) for name in (phase, *also))
        return Part(Leg(with_marks(motion, marks), blend, self.options.pace, link=self.tool), space, phase)

    def _way_out(self, straight: Straight, space: Space, phase: str, way: Way, is_flown: bool) -> Part:
        radius = _radius(straight, way)
        motion = straight.curve if is_flown and straight.contact.flies and radius else straight.proven()
        part = self._part(motion, space, phase, radius)
        if straight.contact.on_object:
            part = replace(part, leg=replace(part.leg, motion=with_marks(motion, (("release", 0.0), *part.marks))))
        return replace(part, straight=straight)

    def _loaded(
        self,
        here: Here,
        q: FloatArray,
        usual: list[FloatArray],
        given: FloatArray | None,
        way: Way,
        speed: float | None,
    ) -> Straight:
        """With the object in hand: in the direction that is `given`, or in the first of the `usual` ones that works."""
        directions = [given] if given is not None else [UP] if usual[0] @ usual[1] > _PARALLEL else usual
        return self._straight(here, q, directions, way, speed, room_around(self.arm(here.space), self.name))

    def _empty(
        self,
        here: Here,
        holding: FloatArray,
        beside: FloatArray,
        choice: Choice,
        direction: FloatArray | None,
        way: Way,
        speed: float | None,
        merges: bool,
    ) -> Straight:
        """By default back along the tool's axis. If that `merges`, a tool with no jaws does not stop `beside`."""
        space, grasp = self.arm(here.space), choice.grasp
        back = self._back(space, beside)
        if merges and not has_jaws(space.robot) and (direction is None or direction @ back > _PARALLEL):
            offset = float(np.linalg.norm(grasp.aside))
            return self._straight(here, holding, [back], way, speed, 1.1 * offset, self._on_object(space), offset)
        # By default the fingers are off the object before they turn aside.
        least = grasp.depth + room_around(space, self.name) if way.blend is None else 0.0
        return self._straight(here, beside, [back if direction is None else direction], way, speed, least)

    def _straight(
        self,
        here: Here,
        q: FloatArray,
        directions: list[FloatArray],
        way: Way,
        speed: float | None,
        least: float,
        on_object: Sequence[Check] = (),
        offset: float = 0.0,
    ) -> Straight:
        space, options = self.arm(here.space), self.options._replace(pace=self.options.pace.capped(speed))
        if way.blend is None and not PROFILES[options.pace.profile].blends:
            way = way._replace(blend=0.0)
        flies, room = way.blend != 0 and can_fly(space.robot, options), room_around(space, self.name)
        lines = spans(
            space, q, directions, way, is_slow=bool(speed), offset=offset, least=max(least, _LEAST), room=room
        )
        return Contact(space, q, self.axis, way.tilt, options, flies, on_object, offset).first_of(lines, here.q)

    def _back(self, space: Space, q: FloatArray) -> FloatArray:
        """The direction in which the tool withdraws."""
        return -kinematics_of(space.robot).link_frame(q, self.tool)[:3, :3] @ self.axis

    def _on_object(self, space: Space) -> list[Check]:
        """The checks of the hand against the object."""
        validator, links = validator_of(space), holding_links(space.robot, space.robot.tool)
        return [check for check in validator.checks_against(self.name) if validator.names(check)[0] in links]

    def _closing(self, here: Here, before: FloatArray, holding: FloatArray, opens: bool = False) -> Trajectory:
        """The move onto the object, or off it. The rest of the jaws' way is swept too: they shut if it is missing."""
        space, pace = self.arm(here.space), self.options.pace
        robot, validator, checks = space.robot, validator_of(space), self._on_object(space)
        waypoints = np.array([before, holding, with_opening(robot, holding, 0.0 if has_jaws(robot) else None)])
        require_jaws_still(space, waypoints[:2])
        others = with_reliefs(without_pairs(space, checks), None, waypoints, since=here.q)
        if (block := validator_of(others).first_block_on(waypoints)) is not None:
            pose = pose_along(waypoints, block.position)
            fault = explain_pose(others, pose)
            raise PlanningError(fault.message, pose, cause=fault)
        limits = Limits.in_space(space, before != holding, pace.at_full_speed())
        leg = edges_within(waypoints[[1, 0]] if opens else waypoints[:2], limits, PROFILES[pace.profile])
        exemption = Exemption(f"the tool touches {self.name!r}", 0.0, leg.duration, tuple(map(validator.names, checks)))
        relieved = with_same_reliefs(space, validator_of(others).reliefs)
        leg = proven(relieved, leg, [exemption], grasping=True)
        return at_pace(leg, "grasp", pace, self.options.joints)


def _radius(straight: Straight, way: Way) -> float:
    """For a corner that is blended as any step's is."""
    return way.blend if way.blend and not straight.span.is_tight else straight.run_out


@contextmanager
def _named(phase: str) -> Iterator[None]:
    try:
        yield
    except PlanningError as error:
        raise in_phase(phase, error) from None
