"""Why a goal for the tool has no solution: the two proofs, and explanations that wait until they are read."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from cspace.space import Space, validator_of
from cspace.validation.explanations import explain_pose, whereabouts
from cspace.validation.penetration import unavoidable_touch
from cspace.validation.reliefs import safety_fault
from planners.errors import UnreachableError, explained_when_read
from planners.goals.all_of import AllOf
from planners.goals.framing import carrier_of
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.all_of_solver import AllOfSolver
from planners.inverse_kinematics.analytic.reach import POSITION, UNPROVEN, WRIST
from planners.inverse_kinematics.results import IkResult
from planners.inverse_kinematics.solver import IkSolver
from robots.errors import Cause
from robots.geometry.pose import frame_about
from robots.model.kinematics import WORLD, Between
from robots.model.robot import Robot, joint_space_of, kinematics_of
from robots.values import BoolArray, FloatArray

_ATTEMPTS_TO_EXPLAIN = 300
_SOLUTIONS_COMPARED = 192
_PROOFS = {
    UNPROVEN: "",
    POSITION: "; it is proven to lie beyond the arm's full stretch",
    WRIST: "; it is proven to put the wrist beyond the arm's full stretch",
}


def poses_of(goal: PoseGoal | AllOf) -> list[PoseGoal]:
    return [one for one in goal.goals if isinstance(one, PoseGoal)] if isinstance(goal, AllOf) else [goal]


def require_within_reach(
    robot: Robot, goal: PoseGoal | AllOf, solver: IkSolver | AllOfSolver, start: FloatArray
) -> None:
    start = start if isinstance(solver, IkSolver) else solver.with_given_values(start)
    for pose in poses_of(goal):
        if proof := int((solver if isinstance(solver, IkSolver) else IkSolver(robot, pose)).out_of_reach(start)[0]):
            kind = "out of reach" if proof == POSITION else None
            raise explained_when_read(partial(_unreachable, robot, pose, start.copy(), proof), kind)


def require_room_for_hand(space: Space, goal: PoseGoal | AllOf, active: BoolArray, found: IkResult) -> None:
    """Refuse a goal if what is rigid with its link is proven to touch the scene, given any one solution."""
    robot, q = space.robot, found.q[0]
    for pose in poses_of(goal):
        if isinstance(link := pose.link or robot.tool, Between):
            continue
        # Two solutions differ by at most the tolerances, and the errors of the one that is known.
        shift = pose.position_tolerance + float(found.position_errors[0])
        pivot, spins = robot.fk(q, link).matrix.copy(), pose.direction is not None
        angle = pose.angle_tolerance + float(found.angle_errors[0]) if pose.pose or spins else math.pi
        if spins:
            pivot[:3, :3] = pivot[:3, :3] @ frame_about(pose.axis)
        if pair := unavoidable_touch(validator_of(space), q, hand_of(space, link, active), pivot, shift, angle, spins):
            raise explained_when_read(partial(_hand_in_collision, space, pose, q, pair), "collision")


def hand_of(space: Space, link: str, active: BoolArray) -> set[str]:
    """The links and held objects that no `active` joint moves against this link. Fingers are among them."""
    kinematics, tops = kinematics_of(space.robot), [WORLD]
    for number, body in enumerate(kinematics.bodies, start=1):
        tops.append(number if active[body.source] else tops[body.parent])
    top = tops[kinematics.mounts[link][0]]
    links = {name for name, (body, _) in kinematics.mounts.items() if tops[body] == top}
    return links | {name for name, load in validator_of(space).held.items() if load.link in links}


def unreachable(robot: Robot, goal: PoseGoal | AllOf, start: FloatArray) -> UnreachableError:
    """For a goal that no attempt has met."""
    return explained_when_read(partial(_unreachable, robot, goal, start.copy(), UNPROVEN))


def blocked(space: Space, goal: PoseGoal | AllOf, start: FloatArray, found: IkResult) -> UnreachableError:
    """For a goal at none of whose solutions a plan can end."""
    return explained_when_read(partial(_blocked, space, goal, start.copy(), found))


def least_blocked(space: Space, found: IkResult, start: FloatArray) -> IkResult:
    """Of the nearest solutions, those that touch nothing and have the fewest contacts come first."""
    if len(found.q) < 2:
        return found
    validator, found = validator_of(space), found.distinct(space.robot, np.array([start]))
    found = found.only(slice(_SOLUTIONS_COMPARED))
    return found.only(np.lexsort((validator.count_contacts(found.q), validator.are_touching(found.q))))


def nearest_miss(robot: Robot, goal: PoseGoal, start: FloatArray) -> tuple[Cause, FloatArray]:
    """Whether it is the position or the orientation that cannot be had, and by how much; and the pose that shows it."""
    link = goal.link or robot.tool
    anyhow = PoseGoal(goal.position, link=link, position_tolerance=goal.position_tolerance)
    link, best = carrier_of(link), IkSolver(robot, anyhow).solve(start, attempts=range(_ATTEMPTS_TO_EXPLAIN))
    if not best.solved:
        miss = float(best.position_errors[0])
        message = f"{goal} is out of reach by {miss * 1000:.1f} mm"
        return Cause("out of reach", message, link=link, value=miss, limit=goal.position_tolerance), best.q[0]
    best = IkSolver(robot, goal).weigh(angle=0.003).solve(start, attempts=range(_ATTEMPTS_TO_EXPLAIN))
    miss = float(best.angle_errors[0])
    message = (
        f"the position of {goal} can be reached, but its orientation is unreachable there: the nearest found is "
        f"{math.degrees(miss):.1f} deg off"
    )
    return Cause("orientation", message, link=link, value=miss, limit=goal.angle_tolerance), best.q[0]


def _unreachable(robot: Robot, goal: PoseGoal | AllOf, start: FloatArray, proof: int) -> UnreachableError:
    if isinstance(goal, AllOf):
        for pose in poses_of(goal):
            if not IkSolver(robot, pose).solve(start, attempts=range(_ATTEMPTS_TO_EXPLAIN)).solved:
                return _unreachable(robot, pose, start, proof)
        return UnreachableError(f"each goal of {goal} can be reached, but no way was found to reach all at once", start)
    fault, q = nearest_miss(robot, goal, start)
    cure = "a direction in place of the full pose" if goal.pose else "the position alone"
    hint = f"; give {cure}, or a wider angle_tolerance" if fault.kind == "orientation" else ""
    if joint_space_of(robot).locked.any():
        hint += "; only the joints in joints= were moved"
    return UnreachableError(f"{fault}{_PROOFS[proof]}{hint}", q, cause=fault)


def _hand_in_collision(space: Space, goal: PoseGoal, q: FloatArray, pair: tuple[str, str]) -> UnreachableError:
    (part, obstacle), link = pair, goal.link or space.robot.tool
    spin = ", and at every other spin something does" if goal.direction is not None else ""
    message = (
        f"{goal} is reachable only in collision: {part!r} touches {obstacle!r}{spin}. That is proven for every "
        f"posture, since the goal for {link!r} fixes where {part!r} is; move the goal or {obstacle!r}"
    )
    margin = validator_of(space).margins.to_obstacle(part, obstacle)
    return UnreachableError(message, q, cause=Cause("collision", link=part, obstacle=obstacle, value=0.0, limit=margin))


def _blocked(space: Space, goal: PoseGoal | AllOf, start: FloatArray, found: IkResult) -> UnreachableError:
    q = least_blocked(space, found, start).q[0]
    fault = explain_pose(space, q)
    where = whereabouts(fault)
    if fault.kind == "collision" and fault.value and (unsafe := safety_fault(space, q, start)):
        fault, where = unsafe, "too close to something"
    return UnreachableError(f"{goal} is reachable only {where}; at best, {fault}", q, cause=fault)
