"""Rounds of attempts at one goal, until there are solutions that a plan can end at, or a reason that there are none."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from cspace.constraints.constraint import stated
from cspace.margins import MAX_WORKING_CLEARANCE
from cspace.space import Space, changed, settings_without, validator_of
from cspace.validation.reliefs import safety_fault
from planners.errors import UnreachableError
from planners.goals.all_of import AllOf
from planners.goals.constrained import constrained_rounds
from planners.goals.pose_goal import ANYWHERE, PoseGoal
from planners.goals.tolerances import has_room, narrowed, room_of
from planners.inverse_kinematics.all_of_solver import AllOfSolver, solved_together, solver_for
from planners.inverse_kinematics.contact_escape import pose_fault
from planners.inverse_kinematics.damped_least_squares import MAX_ITERATIONS
from planners.inverse_kinematics.refusals import (
    blocked,
    hand_of,
    least_blocked,
    poses_of,
    require_room_for_hand,
    require_within_reach,
    unreachable,
)
from planners.inverse_kinematics.results import IkResult, concatenated
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import Targets, target_of
from planners.inverse_kinematics.turns import turned_towards
from robots.errors import Cause
from robots.model.kinematics import Between
from robots.model.robot import Robot
from robots.values import BoolArray, FloatArray

MAX_GOALS = 12
# Where the rounds of attempts begin and end. Of 60,000 poses for each bundled arm, none needed more than 256.
_ROUNDS = (0, 32, 128, 512)
# For each joint to spare, a plan's first try makes this many attempts, and keeps this many solutions. With more of them
# the search often ends at a far one, and the Panda's motions to MotionBenchMaker's poses take longer.
_FIRST_ATTEMPTS, _FIRST_GOALS = 48, 4
# Joints to spare give a continuum of solutions, of which only a short stretch may be free. So many more attempts then
# start near each solution that is known, provided that there are more of those than a six-joint arm can have.
_ATTEMPTS_AROUND_EACH, _MOST_POSTURES, _MOST_CENTRES = 8, 16, 256
# Several goals at once are met less often. These are their attempts in a round, before any solution, and in all.
_ALL_OF_ROUND, _ALL_OF_UNMET, _ALL_OF_ATTEMPTS = 100, 1500, 6000
# A plan waits for two rounds and this many free solutions, repeats included, unless they are hard to find.
_ENOUGH = 4
# After these attempts at the exact goal, its tolerances are tried in so many even shells, each in so many directions,
# from at most so many known solutions.
_EXACT_ATTEMPTS = range(64)
_SHELLS, _DIRECTIONS, _SEEDS = 16, 24, 32


def rounds(robot: Robot, goal: PoseGoal | AllOf, start: FloatArray, seed: int) -> Iterator[IkResult]:
    """The solutions of each round that has any, with their repeats. It raises if none has."""
    solver, known, iterations = solver_for(robot, goal), list[IkResult](), 0
    require_within_reach(robot, goal, solver, start)
    ends = _ROUNDS if isinstance(solver, IkSolver) else range(0, _ALL_OF_ATTEMPTS + 1, _ALL_OF_ROUND)
    for first, end in itertools.pairwise(ends):
        if first >= _ALL_OF_UNMET and not known:
            break
        found = solver.solutions(start, range(first, end), seed=seed, spacing=0.0)
        iterations = found.iterations = iterations + found.iterations
        if found.solved:
            known.append(found)
            yield found
            iterations = 0
    if not known:
        raise unreachable(robot, goal, start)
    if isinstance(solver, IkSolver):
        centres = concatenated(known).distinct(robot, start[None].copy()).q
        if len(centres) > _MOST_POSTURES:
            attempts = range(_ATTEMPTS_AROUND_EACH * min(len(centres), _MOST_CENTRES))
            yield solver.solutions(start, attempts, seed=seed, spacing=0.0, around=centres)


def _rounds_in(space: Space, goal: PoseGoal | AllOf, start: FloatArray, seed: int) -> Iterator[IkResult]:
    """As `rounds`. If none is within narrow constraints, the goal's own solutions follow, to show what they break."""
    is_met = False
    for found in _constrained(space, goal, start, seed) if validator_of(space).narrowest else ():
        if found.solved:
            is_met = True
            yield found
    if not is_met:
        _require_no_conflict(space, goal, start, seed)
        yield from rounds(space.robot, goal, start, seed)


def _constrained(space: Space, goal: PoseGoal | AllOf, start: FloatArray, seed: int) -> Iterator[IkResult]:
    solver, free = solver_for(space.robot, goal), np.ones(len(start), np.bool_)
    if isinstance(solver, AllOfSolver):
        start, free = solver.with_given_values(start), np.isnan(solver.with_given_values(np.full(len(start), np.nan)))
    poses = [one for one in (goal.goals if isinstance(goal, AllOf) else [goal]) if isinstance(one, PoseGoal)]
    for q, errors in constrained_rounds(space, poses, start, free, seed):
        yield IkResult(len(q) > 0, q, errors[:, 0], errors[:, 1], np.zeros(len(q), np.int64), 0)


def _require_no_conflict(space: Space, goal: PoseGoal | AllOf, start: FloatArray, seed: int) -> None:
    """For a goal that is not met within the constraints: name those that it is met without."""
    validator = validator_of(space)
    if not validator.narrowest or len(constraints := stated(validator.constraints)) < 2:
        return
    ways = [
        one.when_dropped
        for one in constraints
        if any(
            found.solved for found in _constrained(changed(space, **settings_without(space, one)), goal, start, seed)
        )
    ]
    if ways:
        message = f"{goal!r} was not met within all of the constraints. It is met {'; and '.join(ways)}"
        raise UnreachableError(message, cause=Cause("constraint"))


def first_solution(space: Space | Robot, goal: PoseGoal | AllOf, start: FloatArray, seed: int) -> IkResult:
    """The nearest solution of the first round that has a usable one. This decides what `ik` and `ik_many` can solve."""
    if isinstance(space, Space):
        return free_solutions(space, goal, start, seed, most=1)
    exact = solver_for(space, narrowed(goal)).solutions(start, _EXACT_ATTEMPTS, seed=seed) if has_room(goal) else None
    if exact and exact.solved:
        return exact.only(slice(1))
    return next(rounds(space, goal, start, seed)).distinct(space, start[None].copy()).only(slice(1))


def plainly_free_solutions(
    space: Space, goal: PoseGoal | AllOf, start: FloatArray, seed: int, is_first_try: bool = False
) -> FloatArray:
    """Those that a few attempts find to keep the whole margin, nearest first. There may be none."""
    if validator_of(space).narrowest:
        found = next(_constrained(space, goal, start, seed))
        return found.only(validator_of(space).are_free(found.q)).distinct(space.robot, start[None].copy()).q[:MAX_GOALS]
    solver = solver_for(space.robot, narrowed(goal))
    spare = min(solver.spare_joints, MAX_GOALS // _FIRST_GOALS) if isinstance(solver, IkSolver) else 0
    attempts = max(_FIRST_ATTEMPTS * spare, _ROUNDS[1])
    most = _FIRST_GOALS * spare if is_first_try and spare > 0 else MAX_GOALS
    return solver.solutions(start, range(attempts), seed=seed, free_in=validator_of(space)).q[:most]


def free_solutions(
    space: Space,
    goal: PoseGoal | AllOf,
    start: FloatArray,
    seed: int,
    check_time: Callable[[], None] = lambda: None,
    most: int = MAX_GOALS,
) -> IkResult:
    """Up to `most` solutions that a plan can end at, nearest first. Those that keep the whole margin are preferred."""
    robot, validator, near = space.robot, validator_of(space), start[None].copy()
    if has_room(goal) and (least := _spending_least(space, goal, start, seed)):
        return least.distinct(robot, near).only(slice(most))
    loose, active = validator.only_touches(), solver_for(robot, goal).active
    # All the solutions; those in which nothing touches, but for a load on the scene; and those that are free.
    every, apart, free = list[IkResult](), list[IkResult](), list[IkResult]()
    # How many rounds it takes to see all the places of the hand.
    to_place_hand = 0 if isinstance(goal, AllOf) else 1 if goal.pose else len(_ROUNDS) - 1
    for number, found in enumerate(_rounds_in(space, goal, start, seed), start=1):
        every.append(found)
        apart.append(found.only(loose.are_free(found.q)))
        free.append(apart[-1].only(validator.are_free(apart[-1].q)))
        count = sum(len(some.q) for some in free)
        if count and (most == 1 or number >= len(_ROUNDS) - 1 or (number > 1 and count >= _ENOUGH)):
            break
        if number == 1 and not count:
            require_room_for_hand(space, goal, active, found)
        if number == to_place_hand and not count and isinstance(goal, PoseGoal):
            usable = with_hand_close(space, goal, active, concatenated(apart), start, most)
            if usable:
                return usable
        check_time()
    if (found := concatenated(free)).solved:
        return found.distinct(robot, near).only(slice(most))
    close = concatenated(apart)
    if usable := _usable(space, close, start, most):
        return usable
    raise blocked(space, goal, start, close if close.solved else concatenated(every))


def _spending_least(space: Space, goal: PoseGoal | AllOf, start: FloatArray, seed: int) -> IkResult | None:
    """Free solutions: exact ones, or else those that use about as little of the tolerances as any can."""
    for asked in (narrowed(goal), goal):
        if (found := solver_for(space.robot, asked).solutions(start, _EXACT_ATTEMPTS, seed=seed)).solved:
            free = found.only(validator_of(space).are_free(found.q))
            return free if free.solved else _within_tolerances(space, goal, found, start)
    return None


def _within_tolerances(space: Space, goal: PoseGoal | AllOf, found: IkResult, start: FloatArray) -> IkResult | None:
    """Free solutions from near those that were `found`, in the first shell of the tolerances that has any."""
    robot, poses, random = space.robot, poses_of(goal), np.random.default_rng(0)
    known = found.q[:_SEEDS]
    seeds, active = known.repeat(_DIRECTIONS, axis=0), solver_for(robot, goal).active
    if isinstance(goal, AllOf):
        active = active & np.isnan(AllOfSolver(robot, goal).with_given_values(np.full(len(start), np.nan)))
    solvers = [IkSolver(robot, pose, active) for pose in poses]
    exact = [target_of(pose).only(np.zeros(len(seeds), int)) for pose in poses]
    tolerances = np.array([(pose.position_tolerance, pose.angle_tolerance) for pose in poses])[:, None]
    for shell in np.linspace(0, 0.99, _SHELLS + 1)[1:]:
        moved = [_moved(pose, own, shell, random) for pose, own in zip(poses, exact, strict=True)]
        q, errors = solved_together(solvers, solved_together(solvers, seeds, moved, MAX_ITERATIONS)[0], exact, 0)
        errors[tolerances[:, 0, 0] >= ANYWHERE, :, 0] = 0.0
        q = turned_towards(robot, q, start)
        usable = (errors <= tolerances).all(axis=(0, 2)) & validator_of(space).are_free(q)
        if usable.any():
            worst = errors.max(axis=0)
            return IkResult(True, q, worst[:, 0], worst[:, 1], np.zeros(len(q), np.int64), found.iterations).only(
                usable
            )
    return None


def _moved(goal: PoseGoal, targets: Targets, fraction: float, random: np.random.Generator) -> Targets:
    """Each shifted and turned by this fraction of the goal's room, in a random direction."""
    from scipy.spatial.transform import Rotation

    frames, ways = targets.frames.copy(), random.normal(size=(2, len(targets.modes), 3))
    if goal.direction is not None:
        ways[1] = np.cross(ways[1], goal.direction)
    ways *= fraction * np.reshape(room_of(goal), (2, 1, 1)) / np.linalg.norm(ways, axis=2, keepdims=True)
    frames[..., 3], frames[..., :3] = (
        frames[..., 3] + ways[0],
        Rotation.from_rotvec(ways[1]).as_matrix() @ frames[..., :3],
    )
    return Targets(frames, targets.modes)


def with_hand_close(
    space: Space, goal: PoseGoal, active: BoolArray, found: IkResult, start: FloatArray, most: int
) -> IkResult | None:
    """Usable solutions, if the hand itself is inside a margin in all that were `found`, so that none can be free."""
    if isinstance(goal.link, Between):
        return None
    hand = hand_of(space, goal.link or space.robot.tool, active)
    of_hand, of_others = validator_of(space).are_close(found.q, hand)
    if not (found.solved and of_hand.all()):
        return None
    unsafe = safety_fault(space, found.q[0], start) if goal.pose else None
    if unsafe and unsafe.link in hand and unsafe.obstacle in space.scene:
        raise blocked(space, goal, start, found)
    return _usable(space, found.only(~of_others), start, most)


def _usable(space: Space, close: IkResult, start: FloatArray, most: int) -> IkResult | None:
    """Of solutions that are not free, those that are merely close to something, or that set an object down."""
    best, rows, unsafe = least_blocked(space, close, start), list[int](), set[tuple[str | None, str | None]]()
    for row, q in enumerate(best.q[:MAX_GOALS]):
        if unsafe and any((contact.link, contact.other) in unsafe for contact in space.contacts(q)):
            continue
        if (fault := pose_fault(space, q, False, start)) is None:
            rows.append(row)
        elif fault.kind == "collision" and fault.value and (fault.limit or 0) > MAX_WORKING_CLEARANCE:
            unsafe.add((fault.link, fault.obstacle))
        if len(rows) == most:
            break
    return best.only(np.array(rows)).distinct(space.robot, start[None].copy()) if rows else None
