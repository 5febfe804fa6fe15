"""Taking planners' results through the gate that proves them, and turning its refusals into planning errors."""

import math
from collections.abc import Callable, Sequence

from cspace.path import JointPath, search_record_of
from cspace.space import Space, with_same_reliefs
from cspace.validation.certification import certify, certify_path, space_of
from cspace.validation.reliefs import with_reliefs
from cspace.validation.swept import Swept, swept_as_proven
from cspace.validation.violations import NotProvenError
from planners.errors import PlanningError, RejectedMotionError
from planners.goals.arguments import within_torque
from planners.goals.ends import require_outside_safety_distances
from robots.model.configuration import as_configurations
from robots.trajectory.editing import backwards
from robots.trajectory.efforts import torque_asked
from robots.trajectory.proof import Exemption, reversed_proof
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray


def proven(
    space: Space,
    curve: Trajectory | Swept[Trajectory],
    exemptions: Sequence[Exemption] = (),
    *,
    grasping: bool = False,
    starts: Sequence[FloatArray] = (),
) -> Trajectory:
    """As `certify`, for a planner's final answer."""
    try:
        return certify(space, curve, exemptions, grasping=grasping, starts=starts)
    except NotProvenError as error:
        first = error.violations()[0]
        raise RejectedMotionError(
            f"the motion cannot be proven: {first}", error.pose_at(first.time), cause=first
        ) from None


def proven_or_none(
    space: Space,
    curve: Trajectory | Swept[Trajectory],
    exemptions: Sequence[Exemption] = (),
    *,
    starts: Sequence[FloatArray] = (),
) -> Trajectory | None:
    """As `certify`, for one candidate among others."""
    try:
        return certify(space, curve, exemptions, starts=starts)
    except NotProvenError:
        return None


def proven_backwards(space: Space, motion: Trajectory, *, grasping: bool = False) -> Trajectory:
    """A motion that is proven in this space, from its end to its start. Whatever touches is examined again."""
    back, claims = backwards(motion), reversed_proof(motion.proof, motion.duration)
    if back.proof or not claims:
        return back
    space = with_same_reliefs(within_torque(space, torque_asked(claims)), claims.reliefs)
    return proven(space, back, claims.exemptions, grasping=grasping, starts=[motion.start])


def proven_path(space: Space, path: JointPath) -> tuple[Space, JointPath]:
    """The path with its proof, and the space that the proof is for: `space`, with any reliefs that the ends need."""
    if not isinstance(path, JointPath):
        path = JointPath(path)
    if space_of(path) is space:
        return space, path
    waypoints = as_configurations(space.robot, path.waypoints, "the path", PlanningError)
    require_outside_safety_distances(space, waypoints[-1], waypoints[0], "the path's end")
    space = with_reliefs(space, waypoints[0], waypoints[-1:])
    return space, found_path(swept_as_proven(waypoints, path.proof), space, search_record_of(path))


def found_path(swept: Swept[FloatArray], space: Space, searched: Callable[[], FloatArray] | None = None) -> JointPath:
    """As `certify_path`, for a planner's final answer. The path takes over the array."""
    try:
        return certify_path(space, swept, searched)
    except NotProvenError as error:
        first = error.violations()[0]
        fault = "out of range" if first.kind == "position" else "not free"
        where = f"{'at' if first.time.is_integer() else 'after'} waypoint {math.floor(first.time)}"
        message = f"the path is {fault} {where}, counting from 0: {first.message}"
        raise PlanningError(message, error.pose_at(first.time), cause=first) from None
