"""Planning lines, arcs and tool paths that follow each other as one path, with the move that leads to them."""

from __future__ import annotations

import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from planners.cartesian.frames import turns_between
from planners.cartesian.lines import for_link, read_line_start
from planners.cartesian.pacing import Paced
from planners.cartesian.path_following import PathFollower
from planners.cartesian.routes import Route, route_through, with_blends
from planners.cartesian.tool_path import CartesianPath
from planners.cartesian.tracker import NODE_ROOM, DeadEndError
from planners.errors import NoRouteError, PlanningError, PlanningTimeoutError, prefixed
from planners.goals.active_joints import moving
from planners.goals.all_of import AllOf
from planners.goals.constrained import with_grasps_kept
from planners.goals.ends import each_goal, require_outside_safety_distances
from planners.goals.pose_goal import ANYWHERE, PoseGoal
from planners.inverse_kinematics.damped_least_squares import DIRECTION
from planners.inverse_kinematics.targets import GoalTable, read_poses
from planners.programs.choosing.offers import Offer
from planners.programs.choosing.postures import AlongPath, goals_offer, postures_at, preferred_posture
from planners.programs.free_move import free_move
from planners.programs.options import Options
from planners.programs.step import Here, Part, Step, plan_steps
from planners.programs.steps.tool_step import ToolStep
from planners.smoothing.corner_blending import Leg
from robots.model.robot import Robot, kinematics_of
from robots.trajectory.editing import at_rest, turned_to, with_marks, with_segments
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# A blend that stops the path is made this much smaller, and left out once it is below so many deviations.
_SHRINK, _SMALLEST = 0.4, 2.0
# A tool that is within so many metres and radians of a path's first pose goes straight there.
_CLOSE = 0.05, 0.2
_FIRST_POSE, _ON_THE_WAY = "first pose", "on the way to the path's first pose"


@dataclass
class _Piece:
    """Some of the sequence: a tool step's path, or the planned move that leads in, which has none."""

    step: Step
    options: Options
    path: CartesianPath | None
    mark: str
    radius: float = 0.0
    # The waits and outputs that follow it.
    passive: list[Step] = field(default_factory=list)


class _Lead(ToolStep):
    """The straight way to a path's first pose."""

    kind = "line"

    def where(self, path: CartesianPath, s: float) -> tuple[str, int | None]:
        return f"{_ON_THE_WAY}: {super().where(path, s)[0]}", 0


class ToolSequence:
    """It begins with a tool step; or with a planned move to the one of `goals`, in a posture that suits the rest."""

    def __init__(
        self,
        here: Here,
        first: Step,
        goals: Sequence[PoseGoal] = (),
        begins_anywhere: bool = False,
        is_far: bool = False,
    ) -> None:
        """With `is_far`, a path has a planned move to its first pose wherever the tool is."""
        self._here, self._options, self._begins_anywhere = here, first.options_at(here), begins_anywhere
        self._pieces: list[_Piece] = []
        space = moving(here.space, self._options.joints) if self._options.joints else here.space
        self._read = lambda poses: read_poses(with_grasps_kept(poses, space), space.robot.tool, space)
        with first.blamed():
            table = self._read(first.poses if isinstance(first, ToolStep) else goals)
            self._space = for_link(space, table.link)
        # The last pose so far, and the link's axis once a pose has given it a direction.
        self._last = self._first = table.only(slice(1))
        self._axis = table.axis if DIRECTION in table.targets.modes.tolist() else None
        if not isinstance(first, ToolStep):
            self._pieces.append(_Piece(first, self._options, None, first.end_mark, first.blend))
            return
        self._last = self._last if begins_anywhere else _as_it_stands(table, self._space.robot, here.q)
        if is_far or not self._add(first, table):
            self._pieces.append(_Piece(first, self._options, None, _FIRST_POSE))
            self._last = table.only(slice(1))
            self._add(first, table)

    def take_in(self, following: Sequence[Step]) -> int:
        """As many of the steps as belong to the same path."""
        count, passive = 0, []
        for step in following:
            if step.is_passive:
                passive.append(step)
                continue
            if not isinstance(step, ToolStep) or step.options_at(self._here).joints != self._options.joints:
                break
            with step.blamed():
                table, before = self._read(step.poses), self._pieces[-1]
            if not (self._suits(table) and self._add(step, table)):
                break
            before.passive, before.radius = passive, 0.0 if any(one.stops for one in passive) else before.radius
            count, passive = count + len(passive) + 1, []
        return count

    def _suits(self, table: GoalTable) -> bool:
        if table.link != self._last.link or (
            (table.others or self._last.others) and _kinds(table) != _kinds(self._last)
        ):
            return False
        if DIRECTION in table.targets.modes.tolist():
            self._axis = table.axis if self._axis is None else self._axis
            return np.array_equal(self._axis, table.axis)
        return True

    def _add(self, step: ToolStep, table: GoalTable) -> bool:
        """False if it takes a planned move to get to the step's first pose."""
        axis = table.axis if self._axis is None else self._axis
        table, last = (one if one.axis is axis else replace(one, axis=axis) for one in (table, self._last))
        options = step.options_at(self._here)
        with step.blamed():
            path = step.placed(self._space).path(last, table, options.pace)
        if step.has_first_pose:
            first, room = path.table.only(slice(1)), NODE_ROOM * path.deviations[0]
            shift = first.targets.frames[..., 3] - last.targets.frames[..., 3]
            misses = np.linalg.norm([shift[0], turns_between(last.targets, first.targets, axis)[0]], axis=1)
            if (misses > np.maximum(_CLOSE, room)).any() or not all(map(_meets, last.others, first.others)):
                return False
            if (misses > (room if path.length else table.tolerances[0])).any():
                lead = _Lead([], None, step.deviation, step.angle_deviation).changed(
                    number=step.number, label=step.label
                )
                slow = options._replace(pace=options.pace.capped(step.tool_speed))
                self._pieces.append(_Piece(lead, slow, lead.path(last, first, slow.pace), _FIRST_POSE))
        self._pieces.append(_Piece(step, options, path, step.end_mark, step.blend))
        self._last = table.only(slice(-1, None))
        return True

    def offer(self, before: Offer) -> Offer:
        """The postures at its first pose that seem to get to its end; or those of `before`, if it has no choice."""
        if self._pieces[0].path is None:
            before = postures_at(
                self._space, self._here.q, self._first_goal, self._options, self._pieces[0].step.number
            )
        path = route_through([piece.path for piece in self._pieces if piece.path], self._axis).path
        before = replace(before, after=self._here.space)
        return before.then(AlongPath(self._space, path)) if path.length else before

    @property
    def _first_goal(self) -> PoseGoal | AllOf:
        goals = [one.goal_for(one.targets, one.tolerances[0]) for one in (self._first, *self._first.others)]
        return AllOf(*goals) if self._first.others else goals[0]

    def parts(self) -> list[Part]:
        pieces = [piece for piece in self._pieces if piece.path]
        route, approach, motions = self._planned(pieces)
        parts: list[Part] = []
        lead = [(self._pieces[0], _leg(self._pieces[0], approach))] if approach else []
        for piece, leg in [*lead, *_legs(pieces, route, motions)]:
            parts.append(Part(leg, self._here.space))
            parts += plan_steps(self._here.after(parts), piece.passive) if piece else []
        return parts

    def _planned(self, pieces: list[_Piece]) -> tuple[Route, Trajectory | None, list[Paced]]:
        paths, options, q = [piece.path for piece in pieces if piece.path], self._options, self._here.q
        sharp, radii = route_through(paths, self._axis), [piece.radius for piece in pieces[:-1]]
        leads_in = self._pieces[0].path is None
        while True:
            route, is_free_start = with_blends(sharp, radii), leads_in or self._begins_anywhere
            follower = PathFollower(
                self._space, route.path, q, options.deadline, is_free_start, options.seed, not self._begins_anywhere
            )
            try:
                if leads_in:
                    return route, *self._approach_and_follow(follower)
                if not self._begins_anywhere:
                    read_line_start(self._space, q)
                return route, None, next(follower.motions())
            except DeadEndError as failure:
                distances = np.abs(route.ends[:-1] - failure.s) - radii
                corner = int(distances.argmin()) if len(radii) else None
                if corner is None or distances[corner] >= 0 or failure.cause.kind == "tool speed":
                    raise _explained(pieces, route, failure) from None
                smaller = _SHRINK * min(radii[corner], paths[corner].length, paths[corner + 1].length)
                radii[corner] = smaller if smaller > _SMALLEST * paths[corner].deviations[-1, 0] else 0.0
            except PlanningError as error:
                raise self._pieces[0].step.blame(error) from None

    def _approach_and_follow(self, follower: PathFollower) -> tuple[Trajectory, list[Paced]]:
        """A planned move to a posture that suits the whole path, and the motions along that."""
        refusal = None
        try:
            for motions in itertools.chain(self._as_preferred(follower), follower.motions()):
                # A posture that cannot be reached may only time out, so each leaves some time for the next.
                options = self._options._replace(deadline=follower.deadline.halved())
                try:
                    approach = free_move(self._here.space, self._here.q, motions[0].curve.start, options)
                except (NoRouteError, PlanningTimeoutError) as error:
                    refusal = refusal or error
                    continue
                turns = approach.end - motions[0].curve.start
                return approach, [m._replace(curve=turned_to(m.curve, m.curve.start + turns)) for m in motions]
        except (DeadEndError, PlanningTimeoutError):
            if refusal is None:
                raise
        assert refusal is not None
        raise prefixed(_ON_THE_WAY, refusal)

    def _as_preferred(self, follower: PathFollower) -> Iterator[list[Paced]]:
        preferred = self._pieces[0].step.preferred
        if preferred and (q := preferred_posture(self._space, self._here.q, self._first_goal, preferred)) is not None:
            try:
                require_outside_safety_distances(self._space, q, self._here.q, "its first pose")
                motions = replace(follower, start=q, is_free_start=False).greedily()
            except (DeadEndError, PlanningError):
                return
            yield motions


def offer_from_here(step: ToolStep, here: Here, following: Sequence[Step], before: Offer) -> tuple[Offer, int]:
    """For a step that begins wherever the tool is. If that may be anywhere, only its end is known."""
    if before.is_anywhere:
        offer = goals_offer(step.space_at(here), here.q, each_goal(step.poses), step.options_at(here), step.number)
        return replace(offer, after=here.space), 0
    taken = (sequence := ToolSequence(here, step)).take_in(following)
    return sequence.offer(before), taken


def _as_it_stands(table: GoalTable, robot: Robot, q: FloatArray) -> GoalTable:
    """One row, at `q`. A further goal that is met there already holds from the start."""
    here = table.at_frame(kinematics_of(robot).link_frame(q, table.link))
    ends = [(_as_it_stands(other, robot, q), other.only(slice(1))) for other in table.others]
    return replace(here, others=tuple(goal if _meets(now, goal) else now for now, goal in ends)) if ends else here


def _meets(now: GoalTable, goal: GoalTable) -> bool:
    shift = goal.targets.frames[..., 3] - now.targets.frames[..., 3]
    misses = np.linalg.norm([shift[0], turns_between(now.targets, goal.targets, goal.axis)[0]], axis=1)
    return bool((misses <= goal.tolerances[0]).all())


def _kinds(table: GoalTable) -> list[object]:
    return [(other.link, other.axis.tolist(), other.tolerances[0, 0] >= ANYWHERE) for other in table.others]


def _leg(piece: _Piece, motion: Trajectory) -> Leg:
    return Leg(with_marks(motion, ((piece.mark, motion.duration),)), piece.radius, piece.options.pace)


def _legs(pieces: list[_Piece], route: Route, motions: list[Paced]) -> Iterator[tuple[_Piece | None, Leg]]:
    """Each with the piece that it ends; or None, where the path turns back within one."""
    ends, passed = route.ends.tolist(), 0

    def standing(curve: Trajectory, t: float, s: float) -> Iterator[tuple[_Piece, Leg]]:
        """A piece that goes nowhere has a leg too, as a wait may follow it."""
        for piece in pieces[passed : bisect_right(ends, s)]:
            yield piece, replace(_leg(piece, at_rest(curve, t)), radius=0.0)

    yield from standing(motions[0].curve, 0.0, 0.0)
    for motion in motions if route.path.length else ():
        passed, last = bisect_right(ends, motion.s[0]), bisect_left(ends, motion.s[-1])
        own, arrives, curve = pieces[passed : last + 1], bool(ends[last] == motion.s[-1]), motion.curve
        knots = [0.0, *np.interp(ends[passed:last], motion.s, motion.times).tolist(), curve.duration]
        stretches = list(zip(own, knots, knots[1:], strict=False))
        marks = tuple((piece.mark, end) for piece, _, end in stretches[: len(own) - 1 + arrives])
        segments = (p.step.segment(a, b, p.options) for p, a, b in stretches if a < b and isinstance(p.step, ToolStep))
        curve = with_segments(with_marks(curve, marks), tuple(segments))
        radius = pieces[-1].radius if last == len(ends) - 1 and arrives else 0.0
        is_paced = any(segment.tool_speed for segment in curve.segments)
        leg = Leg(curve, radius, own[-1].options.pace, is_paced, route.path.table.link, motion.used)
        yield pieces[last] if arrives else None, leg
        passed = last + arrives
        yield from standing(curve, curve.duration, motion.s[-1])


def _explained(pieces: list[_Piece], route: Route, failure: DeadEndError) -> PlanningError:
    index = min(int(route.ends.searchsorted(failure.s)), len(pieces) - 1)
    (begin, end), step, path = np.append(0.0, route.ends)[index : index + 2], pieces[index].step, pieces[index].path
    assert isinstance(step, ToolStep) and path is not None
    where, pose_index = step.where(path, (failure.s - begin) * path.length / max(end - begin, 1e-300))
    error = step.blame(failure.explained(f"{where}, at {route.path.place(failure.s)}"))
    error.pose_index = pose_index
    return error
