"""Choosing a grasp, and the arm's posture and whole turns at each end, with the placing in view."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from cspace.space import Space, validator_of
from planners.errors import PlanningError, PlanningTimeoutError, UnreachableError
from planners.goals.deadline import Deadline
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.damped_least_squares import DIRECTION, FULL
from planners.inverse_kinematics.refusals import nearest_miss
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import GoalTable, Targets
from planners.inverse_kinematics.turns import turned_towards
from planners.programs.choosing.move_times import breaks_constraint
from planners.programs.choosing.offers import Offer, Preference, as_given
from planners.programs.pick.grasps import Grasp, Grasps, has_jaws
from planners.programs.pick.jaws import with_opening
from planners.programs.pick.request import ANGLE_TOLERANCE, UP, Request, in_phase
from robots.errors import Cause
from robots.geometry.pose import frame_about, rotation_about
from robots.model.pairs import holding_links
from robots.model.robot import joint_space_of, kinematics_of
from robots.values import BoolArray, FloatArray, IntArray

# The turns that an object may be put down with if it must, and those of a tool that may spin.
_TURNS = np.radians([90, -90, 180, 30, -30, 60, -60, 120, -120, 150, -150])
_SPINS = np.radians(np.arange(0, 360, 20))
# Rounds of search, each wider: the solver's attempts for each pose.
_ATTEMPTS = (12, 64)
# The most postures that are paired with placings, and choices that are tried, for one set of grasps.
_MAX_PICKS, _MAX_CHOICES = 24, 8
# It gives up after so many choices have failed, and a few more for each of the user's grasps.
_MAX_FAILURES, _FAILURES_FOR_A_GRASP = 60, 10
# In the order in which they are planned. None stands for the steps between a pick and its place.
_PHASES = ("descend", "grasp", "lift", None, "lower", "release", "retreat", "transport", "approach")
_SAME_POSTURE = 0.05
# The share of each tolerance that is left where the arm can meet a pose.
_EXACT = 1e-3
# A placing that is off by more radians than this is tried after the others.
_TILTED = 1e-3
# A leaning finger comes closer to what the object stands on, so it tries going less far too.
_LEANING_REACHES = (0.8, 0.55)
# Beside the slowest joint's time, a choice pays this share of the others' times, and these seconds for a joint that
# ends at its limit. A joint with more than one turn pays from its middle on, so that it does not creep round.
_OTHER_JOINTS, _AT_A_LIMIT, _WOUND = 0.05, 0.2, 0.4
# A carry whose straight move breaks a constraint pays this, as it may have to tip the tool right over.
_OFF_CONSTRAINT = 1.0
# To the search of a whole program, such a carry costs these seconds more. So does a tilt, and each later turn.
_LAST_RESORT = 10.0

Planned = TypeVar("Planned")


class Task(NamedTuple):
    """What a choice is made for: a tool, where the object is, and the pose or the joint values that it goes to."""

    tool: str
    # In the tool's frame, if it is held already.
    source: FloatArray
    target: FloatArray | None

    @classmethod
    def of(cls, space: Space, request: Request) -> Task:
        source = space.scene[request.name].at
        if request.is_held and request.pick_at is not None:
            source = space.robot.fk(request.pick_at).inverse() @ source
        return cls(space.robot.tool, source.matrix, request.target.matrix if request.target else request.place_at)

    def does_for(self, other: Task) -> bool:
        pairs = [(self.source, other.source), *([] if other.target is None else [(self.target, other.target)])]
        return self.tool == other.tool and all(
            own is not None and own.shape == given.shape and np.abs(own - given).max() < 1e-9 for own, given in pairs
        )


@dataclass(frozen=True)
class Choice:
    """The arm at each end: open beside the object, and holding it."""

    before_pick: FloatArray
    pick: FloatArray
    place: FloatArray
    after_place: FloatArray
    grasp: Grasp
    # The solver's steps up to this choice.
    iterations: int
    # What it is taken to cost from the pick on.
    seconds: float
    task: Task


def first_that_works(
    space: Space,
    start: FloatArray,
    request: Request,
    deadline: Deadline,
    attempt: Callable[[Choice], Planned],
    preference: Preference | None = None,
) -> Planned:
    """If no choice does, the error is that of the one that got furthest."""
    hand = {*holding_links(space.robot, space.robot.tool), request.name}
    failures, hopeless = list[PlanningError](), list[Grasp]()
    # The search may have taken the object to be elsewhere.
    preferred = [preference.choice] if preference and preference.choice.task.does_for(Task.of(space, request)) else []
    for choice in itertools.chain(preferred, _choices(space, start, request, deadline)):
        if any(choice.grasp is grasp for grasp in hopeless):
            continue
        try:
            return attempt(choice)
        except PlanningTimeoutError:
            raise
        except PlanningError as error:
            if preference and error.obstacle in preference.movable and error.obstacle != request.name:
                raise
            failures.append(error)
            # What the hand or the object runs into while picking, it does in every posture.
            is_blocked = error.link in hand and error.obstacle in space.scene and error.phase in _PHASES[:3]
            if is_blocked and not choice.grasp.spins:
                hopeless.append(choice.grasp)
        if len(failures) >= _MAX_FAILURES + (choice.grasp.index or 0) * _FAILURES_FOR_A_GRASP or deadline.left <= 0:
            break
    # What stops the hand stops it in every posture, and so is more to the point than what one elbow meets.
    raise max(failures, key=lambda failure: (_PHASES.index(failure.phase), failure.link in hand))


def first_choices(space: Space, start: FloatArray, request: Request, deadline: Deadline) -> list[Choice]:
    """Those that `first_that_works` tries before it searches wider."""
    return list(_choices(space, start, request, deadline, widens=False))


def offer_of(
    number: int, spaces: tuple[Space, Space], choices: list[Choice], begins: FloatArray, ends: FloatArray
) -> Offer:
    """For the space that the arm comes in, and the one afterwards."""
    robot, tags = spaces[0].robot, np.arange(len(choices))
    moved = IkSolver(robot, PoseGoal((0, 0, 0), link=choices[0].task.tool)).active
    seconds = np.array([choice.seconds for choice in choices])
    return Offer(
        number, *spaces, moved, as_given(robot, begins)._replace(ends=ends, seconds=seconds, tags=tags), choices
    )


def _choices(
    space: Space, start: FloatArray, request: Request, deadline: Deadline, widens: bool = True
) -> Iterator[Choice]:
    """At least one choice, or an error. The user's grasps come in their order, and otherwise the quickest first."""
    chooser, blocked, found = _Chooser(space, start, request), list[Choice](), False
    found_clear = False
    for number, (grasps, attempts, turning) in enumerate(chooser.rounds()):
        if number:
            deadline.check(f"none of the {number} sets of grasps that were tried will do")
        for choice, is_clear in chooser.pairs(grasps, attempts, turning):
            found = True
            if is_clear:
                found_clear = True
                yield choice
            else:
                blocked.append(choice)
        if found_clear and not widens:
            return
    # These touch something, but only trying them gives the error that says where.
    yield from blocked[:_MAX_CHOICES]
    if not found:
        step, goal = chooser.missed
        fault, q = nearest_miss(space.robot, goal, start)
        message = _unplaceable(request, fault) if step == "lower" else fault.message
        raise in_phase(step, UnreachableError(message, q, cause=fault))


def _unplaceable(request: Request, fault: Cause) -> str:
    """In terms of the object's place, as the tool's pose there is not the user's."""
    if request.target is None or fault.value is None:
        return fault.message
    name, place = request.name, tuple((request.target.position.round(4) + 0.0).tolist())
    if fault.kind != "orientation":
        return f"with {name!r} at {place}, the tool is out of reach by {fault.value * 1000:.1f} mm"
    cure = "give a Pose to tip it, as a bare position turns it only about the vertical"
    return (
        f"the arm reaches {place}, but cannot hold {name!r} there as it is grasped: the nearest orientation found is "
        f"{math.degrees(fault.value):.1f} deg off; move the place, "
        f"or {cure if request.may_turn else 'grasp it from another direction'}"
    )


class _Chooser:
    def __init__(self, space: Space, start: FloatArray, request: Request) -> None:
        robot = self._robot = space.robot
        self._space, self._start, self._request = space, np.clip(start, robot.lower, robot.upper), request
        goal = PoseGoal((0, 0, 0), axis=request.axis, angle_tolerance=ANGLE_TOLERANCE)
        self._tolerances = np.array([goal.position_tolerance, goal.angle_tolerance])
        self._solver, self._random = IkSolver(robot, goal), np.random.default_rng(request.seed)
        self._solver.state.iterations = 0
        self._exact = self._solver.like(goal).within(*(_EXACT * self._tolerances))
        validator = validator_of(space)
        self._elsewhere = validator.without_pairs(validator.checks_against(request.name))
        rates = np.array([robot.max_velocity, robot.max_acceleration])
        self._rates = np.where(rates < np.inf, rates, 1.0)
        self._task = Task.of(space, request)
        self._source = space.scene[request.name].at
        # The furthest step that had poses with no solution, and the first of them.
        self.missed: tuple[str, PoseGoal] = "", goal

    def rounds(self) -> Iterator[tuple[list[Grasp], int, bool]]:
        """Grasps to try together, the solver's attempts, and whether the object may turn."""
        request, (few, many) = self._request, _ATTEMPTS
        try:
            ways = Grasps(self._space, request.name, request.axis)
            sets = []
            for grasps in self._grasps(ways):
                sets.append(grasps)
                # Ranked grasps get their best chance at once, so that a later one does not win by luck.
                yield grasps, many if request.grasps else few, False
        except PlanningError as error:
            raise in_phase("grasp", error) from None
        may_turn = request.may_turn and request.place_at is None
        yield from ((grasps, many, False) for grasps in sets if not request.grasps and not grasps[0].spins)
        yield from ((grasps, many, may_turn) for grasps in sets if may_turn or grasps[0].spins)
        for direction in (
            self._leaning() if has_jaws(self._robot) and not request.grasps and request.pick_at is None else ()
        ):
            for reach in _LEANING_REACHES:
                with suppress(PlanningError):
                    grasps = ways.along(direction, reach)
                    yield from ((grasps, few, turning) for turning in dict.fromkeys((False, may_turn)))

    def _grasps(self, ways: Grasps) -> Iterator[list[Grasp]]:
        request, found = self._request, False
        if request.pick_at is not None:
            tool = self._robot.fk(request.pick_at)
            grasp = ways.at(tool) if has_jaws(self._robot) else ways.anywhere(tool)
            # Whatever was attached by other means is let go by opening wide.
            if not (grasp := grasp or (Grasp(tool, np.zeros(3), 100.0, None) if request.is_held else None)):
                raise ways.missed("the taught pose", request.pick_at)
            yield [grasp]
        elif request.grasps is None:
            yield ways.along(request.direction)
        else:
            for index in range(len(request.grasps.matrix)):
                if grasp := ways.at(self._source @ request.grasps[index]):
                    found = True
                    yield [replace(grasp, index=index)]
            if not found:
                raise ways.missed(f"each of the {len(request.grasps.matrix)} grasps")

    def _frames(self, q: FloatArray) -> FloatArray:
        return kinematics_of(self._robot).link_frame(q, self._robot.tool)

    def _outwards(self, position: FloatArray) -> FloatArray:
        """From the arm's first joint, across the vertical. An arm with five joints can lean only in that plane."""
        kinematics = kinematics_of(self._robot)
        first = kinematics.bodies[kinematics.lineage(kinematics.mounts[self._robot.tool][0])[0] - 1]
        return (position - first.origin[:3, 3]) * (1 - UP)

    def _leaning(self) -> Iterator[FloatArray]:
        request, own_axes = self._request, self._source.rotation.T
        x, y, _ = frame_about(request.direction, own_axes[np.abs(own_axes @ request.direction).argmin()]).T
        outwards = self._outwards(self._source.position)
        outwards -= request.direction * (outwards @ request.direction)
        sides = [x, y, *([outwards / length] if (length := np.linalg.norm(outwards)) > 1e-6 else [])]
        for angle in request.tilt * np.array([1 / 3, 2 / 3, 1]) if request.tilt else ():
            for side in (sign * side for side in sides for sign in (1, -1)):
                yield math.cos(angle) * request.direction + math.sin(angle) * side

    def pairs(self, grasps: list[Grasp], attempts: int, turning: bool) -> Iterator[tuple[Choice, bool]]:
        """Choices, and whether the open tool touches nothing at either end of each."""
        robot = self._robot
        picks, owners = self._picks(grasps, attempts)
        before, clear, solved = self._beside("descend", picks, grasps, owners)
        order = np.lexsort((self._times(self._start, picks), ~clear))
        order = order[solved[order]][:_MAX_PICKS]
        if not len(order):
            return
        places, rows, ranks, is_tilted = self._places(picks[order], grasps[0], attempts, turning)
        rows = order[rows]
        after, clear_after, solved = self._beside("lower", places, grasps, owners[rows])
        pick_turns, place_turns = self._whole_turns(picks[rows], places)
        ends = picks[rows] + pick_turns, places + place_turns
        is_off = breaks_constraint(self._space, *ends)
        costs = self._costs(*ends) + _OFF_CONSTRAINT * is_off
        clear = clear[rows] & clear_after
        onwards = self._times(*ends) + _LAST_RESORT * (ranks + is_off + is_tilted)
        order = np.lexsort((costs, is_tilted, ranks, ~clear))
        # Each grasp gets its turn before any gets a second, as what stops one posture often stops them all.
        order = order[solved[order]]
        kinds = (owners[rows] * (len(_TURNS) + 2) + ranks)[order]
        firsts = np.zeros(len(order), np.bool_)
        firsts[list({kind: row for row, kind in reversed(list(enumerate(kinds.tolist())))}.values())] = True
        order = np.concatenate([order[firsts], order[~firsts][:_MAX_CHOICES]])
        for index in order[(is_tilted | ~clear)[order].argsort(kind="stable")]:
            grasp, row, turns = grasps[owners[rows[index]]], rows[index], (pick_turns[index], place_turns[index])
            pick, place = (
                with_opening(robot, q, grasp.shut_percent) for q in (picks[row] + turns[0], places[index] + turns[1])
            )
            iterations = self._solver.state.iterations
            yield (
                Choice(
                    before[row] + turns[0],
                    pick,
                    place,
                    after[index] + turns[1],
                    grasp,
                    iterations,
                    onwards[index],
                    self._task,
                ),
                bool(clear[index]),
            )

    def _picks(self, grasps: list[Grasp], attempts: int) -> tuple[FloatArray, IntArray]:
        """Postures, and the grasp of each."""
        if self._request.pick_at is not None:
            return self._request.pick_at[None], np.zeros(1, int)
        frames = np.array([grasp.pose.matrix[:3] for grasp in grasps])
        targets = Targets(frames, np.full(len(frames), DIRECTION if grasps[0].spins else FULL))
        q, owners = self._solve("descend", np.tile(self._start, (len(frames), 1)), targets, attempts)
        if not (grasps[0].spins and len(q)):
            return q, owners
        # The spin that is quickest to reach may be slow to place from, so the best postures try all the others.
        best = q[self._times(self._start, q).argsort()[:2]].repeat(len(_SPINS), axis=0)
        spun = self._frames(best)[:, :3]
        spun[..., :3] = spun[..., :3] @ rotation_about(self._request.axis, np.resize(_SPINS, len(best)))
        q = np.vstack([q, self._solve("descend", best, Targets(spun, np.full(len(best), FULL)), 1, self._start)[0]])
        return q, np.zeros(len(q), int)

    def _places(
        self, picks: FloatArray, grasp: Grasp, attempts: int, turning: bool
    ) -> tuple[FloatArray, IntArray, IntArray, BoolArray]:
        """Postures; the row of `picks` that each is for; its turn's rank; and whether it leaves the object tilted."""
        request, rows = self._request, np.arange(len(picks))
        if request.target is None:
            return (
                picks if request.place_at is None else np.tile(request.place_at, (len(picks), 1)),
                rows,
                np.zeros_like(rows),
                np.zeros(len(rows), np.bool_),
            )
        held = self._source.inverse().matrix @ self._frames(picks)
        targets = request.target.matrix[None]
        if turning:
            (x0, y0, _), (x1, y1, _) = map(self._outwards, (self._source.position, request.target.position))
            turns = np.append(_TURNS, math.atan2(y1, x1) - math.atan2(y0, x0))
            targets = targets.repeat(len(turns), axis=0)
            targets[:, :3, :3] = rotation_about(UP, turns) @ request.target.rotation
        frames, modes = (targets[:, None] @ held).reshape(-1, 4, 4)[:, :3], np.full(len(targets) * len(picks), FULL)
        # Spinning the tool would swing an object whose own origin is off its axis away from the target.
        offset = (request.target.position - frames[0, :, 3]) @ frames[0, :, :3]
        upright = abs(UP @ frames[0, :, :3] @ request.axis) > 1 - 1e-6
        if turning and grasp.shut_percent is None and upright and np.linalg.norm(np.cross(offset, request.axis)) < 2e-4:
            frames, modes = frames[: len(picks)], np.full(len(picks), DIRECTION)
        # An arm with joints to spare gets there from its pick. Another may have to find that posture again by chance.
        attempts = max(attempts // 4, 4 if self._solver.active.sum() > 6 else _ATTEMPTS[0])
        near = np.resize(picks, (len(frames), picks.shape[1]))
        q, owners = self._solve("lower", near, asked := Targets(frames, modes), attempts)
        angles = self._exact.solve_each(q, asked.only(owners), iterations=0)[1][:, 1]
        return q, owners % len(picks), owners // len(picks), angles > _TILTED

    def _beside(
        self, step: str, q: FloatArray, grasps: list[Grasp], owners: IntArray
    ) -> tuple[FloatArray, BoolArray, BoolArray]:
        """The open tool beside each pose; whether it touches nothing there; and whether it can be there at all."""
        frames = self._frames(q)[:, :3]
        frames[..., 3] += (frames[..., :3] @ np.array([grasp.aside for grasp in grasps])[owners, :, None])[..., 0]
        for mode in (FULL, DIRECTION):
            found, errors = self._solver.solve_each(q, targets := Targets(frames, np.full(len(q), mode)))
            solved = (errors / self._tolerances).max(axis=1) <= 1
            if solved.any() or has_jaws(self._robot):
                break
        if len(q) and not solved.any():
            self._miss(step, targets)
        for percent in {grasp.open_percent for grasp in grasps}:
            rows = np.array([grasp.open_percent == percent for grasp in grasps])[owners]
            found[rows] = with_opening(self._robot, found[rows], percent)
        clear = self._elsewhere.are_free(found)
        if not clear.all():
            clear[~clear] = ~self._elsewhere.are_touching(found[~clear])
        return found, clear, solved

    def _solve(
        self, step: str, near: FloatArray, targets: Targets, attempts: int, towards: FloatArray | None = None
    ) -> tuple[FloatArray, IntArray]:
        """Each distinct solution, and the row that it is for. The first attempt for a row starts at its `near`."""
        seed = int(self._random.integers(2**31))
        found = self._solver.solutions(near, range(attempts), seed=seed, targets=targets, spacing=_SAME_POSTURE)
        if not found.solved:
            self._miss(step, targets)
        q = self._refined(found.q, targets.only(found.owners))
        return q if towards is None else turned_towards(self._robot, q, towards), found.owners

    def _refined(self, q: FloatArray, targets: Targets) -> FloatArray:
        """The search stops anywhere within the tolerances. Only what the arm cannot mend may stay."""
        refined, errors = self._exact.solve_each(q, targets)
        return np.where((errors <= self._tolerances).all(axis=1, keepdims=True), refined, q)

    def _miss(self, step: str, targets: Targets) -> None:
        if self.missed[0] not in (step, "lower"):
            table = GoalTable(targets, self._tolerances[None], self._robot.tool, self._request.axis)
            self.missed = step, table.strictest()

    def _whole_turns(self, picks: FloatArray, places: FloatArray) -> tuple[FloatArray, FloatArray]:
        """What to add to each pick and its place so that the two moves are shortest together."""
        robot, request, turns = self._robot, self._request, math.tau * np.array([0, 1, -1])
        free = joint_space_of(robot).periodic & self._solver.active & ~robot.wraps
        if not (free & (robot.upper - robot.lower >= math.tau)).any():
            return np.zeros_like(picks), np.zeros_like(places)
        first, second = turns.repeat(3)[:, None, None] * free, np.tile(turns, 3)[:, None, None] * free
        first, second = first * (request.pick_at is None), second * (request.place_at is None)
        ends = np.array([picks + first, places + second])
        outside = ((ends < robot.lower) | (ends > robot.upper)).any(axis=0)
        # A carry is the slower move, and has to go round more.
        travel = np.abs(ends[0] - self._start) + 1.5 * np.abs(ends[1] - ends[0])
        best, joints = np.where(outside, np.inf, travel).argmin(axis=0), np.arange(len(free))
        return first[best, 0, joints], second[best, 0, joints]

    def _costs(self, picks: FloatArray, places: FloatArray) -> FloatArray:
        """In seconds, for each pick and its place."""
        robot, active = self._robot, self._solver.active
        low, high = joint_space_of(robot).finite_range
        offsets = np.where(robot.wraps, 0.0, (2 * places - low - high) / np.maximum(high - low, 1e-9))
        squares = offsets[:, active] ** 2
        costs = self._times(self._start, picks) + self._times(picks, places)
        costs += _AT_A_LIMIT * (squares**2).max(axis=1, initial=0.0)
        costs += _WOUND * squares @ (high - low > math.tau)[active]
        return costs

    def _times(self, start: FloatArray, end: FloatArray) -> FloatArray:
        """About how long the straight moves take."""
        robot, (speeds, accelerations) = self._robot, self._rates
        distances = np.abs(joint_space_of(robot).difference(start, end)) * self._solver.active
        peaks = np.minimum(np.sqrt(distances * accelerations), speeds)
        times = distances / np.maximum(peaks, 1e-12) + peaks / accelerations
        return times.max(axis=-1) + _OTHER_JOINTS * times.sum(axis=-1)
