"""Following a list of poses with the tool."""

import math
from typing import Any

import numpy as np

from cspace.space import Space
from planners.cartesian.denoising import denoised
from planners.cartesian.lines import for_link, read_line_start, straight_line
from planners.cartesian.pacing import Paced
from planners.cartesian.path_following import PathFollower
from planners.cartesian.tool_path import uniform_path
from planners.cartesian.tracker import NODE_ROOM, DeadEndError
from planners.errors import NoRouteError, PlanningError, PlanningTimeoutError, prefixed
from planners.goals.arguments import checked_seed, checked_size, checked_space, checked_speed, within_torque
from planners.goals.deadline import Deadline
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import Poses, read_poses
from planners.programs.planning import plan
from robots.arguments import explains_arguments
from robots.model.configuration import Configuration
from robots.model.robot import joint_space_of
from robots.trajectory.editing import as_one_segment, turned_to, with_marks
from robots.trajectory.trajectory import Trajectory, joined
from robots.values import FloatArray

MAX_POSES = 100_000
# A tool that starts within so many metres and radians of the first pose goes straight there.
_CLOSE = 0.05, 0.2


@explains_arguments
def follow_poses(
    space: Space,
    start: Configuration | None,
    poses: Poses,
    *,
    tool_speed: float | None = None,
    deviation: float = 0.001,
    angle_deviation: float | None = None,
    speed: float = 1.0,
    seed: int = 0,
    timeout: float = 10.0,
    torque: float | None = None,
) -> Trajectory:
    """A proven motion that takes the tool through the poses in turn, with no joint jumping.

    The posture, redundant joints, rotation about the tool's axis and whole turns are chosen for the whole path.

    Args:
        start: With None, the motion begins at the first pose, in whichever posture suits. A tool that starts elsewhere
            goes there first: straight from within 5 cm and 0.2 rad, or else by a planned move. A mark gives the time.
        poses: `Pose`s or `PoseGoal`s, or a stack from `Robot.fk`. A goal with only a direction leaves the spin free.
        tool_speed: In m/s, to be kept within 1% except around stops. By default it goes as fast as the limits allow.
        deviation: How far the tool may be from the straight segments between the poses, in metres.
        angle_deviation: The same for its orientation, in radians. By default it is 0.01 for each millimetre.
        speed: A fraction of the joints' full speed, for the move to the first pose too.
        timeout: In seconds.
        torque: As for `plan`.

    Examples:
        >>> seam = [planners.PoseGoal((0.5, y, 0.1), direction=(0, 0, -1)) for y in (-0.1, 0, 0.1)]
        >>> round(planners.follow_poses(space, None, seam, tool_speed=0.02).duration)
        10
    """
    deadline, seed, speed = Deadline(timeout), checked_seed(seed), checked_speed(speed)
    table = read_poses(poses, checked_space(space).robot.tool)
    count = len(table.tolerances)
    if not 1 <= count <= MAX_POSES:
        raise PlanningError(f"a path needs from 1 to {MAX_POSES:,} poses, and this has {count:,}")
    space = for_link(within_torque(space, torque), table.link)
    path = uniform_path(
        table if count > 1 else table.followed_by(table),
        checked_size(deviation, "deviation"),
        None if angle_deviation is None else checked_size(angle_deviation, "angle_deviation"),
        math.inf if tool_speed is None else checked_size(tool_speed, "tool_speed"),
        keeps_speed=True,
    )
    path = denoised(path)
    q = joint_space_of(space.robot).middle.copy() if start is None else read_line_start(space, start)
    room = NODE_ROOM * path.deviations[0]
    first = path.goal_at(0.0, np.minimum(room, table.tolerances[0]))
    misses = np.array(IkSolver(space.robot, first).errors_at(q))
    is_close = start is not None and bool((misses <= np.maximum(_CLOSE, room)).all())
    approach = None
    if is_close and (misses > (room if path.length else table.tolerances[0])).any():
        approach = _lead_in(space, q, first, float(path.deviations[0, 0]), float(path.speeds[0]), speed)
    follower = PathFollower(space, path, approach.end if approach else q, deadline, not is_close, speed, seed)
    try:
        if start is None or is_close:
            motions = next(follower.motions())
        else:
            approach, motions = approach_and_follow(follower, {"speed": speed, "seed": seed})
    except DeadEndError as failure:
        number = int(path.pose_nearest(np.array([failure.s]))[0])
        error = failure.explained(f"the path fails at pose {number}, counting from 0, at {path.place(failure.s)}")
        error.pose_index = number
        raise error from None
    before = [with_marks(approach, (("first pose", approach.duration),))] if approach else []
    asked = {"tool_speed": tool_speed, "deviation": deviation, "angle_deviation": angle_deviation}
    return joined([*before, *(as_one_segment(motion.curve, "path", speed, **asked) for motion in motions)])


def _lead_in(
    space: Space, q: FloatArray, goal: PoseGoal, deviation: float, tool_speed: float, speed: float
) -> Trajectory:
    try:
        return straight_line(space, q, goal, deviation, tool_speed / speed, may_search=True).scaled(speed)
    except PlanningError as refusal:
        error = prefixed("on the way to the path's first pose", refusal)
        error.pose_index = 0
        raise error from None


def approach_and_follow(follower: PathFollower, options: dict[str, Any]) -> tuple[Trajectory, list[Paced]]:
    """A planned move from the follower's start to a posture that suits its whole path, and the motions along that."""
    refusal = None
    try:
        for motions in follower.motions():
            # A posture that cannot be reached may only time out, so each leaves some time for the next.
            timeout = max(follower.deadline.left / 2, 1e-9)
            try:
                approach = plan(follower.space, follower.start, motions[0].curve.start, **options, timeout=timeout)
            except (NoRouteError, PlanningTimeoutError) as error:
                refusal = refusal or error
                continue
            turns = approach.end - motions[0].curve.start
            return approach, [m._replace(curve=turned_to(m.curve, m.curve.start + turns)) for m in motions]
    except (DeadEndError, PlanningTimeoutError):
        if refusal is None:
            raise
    assert refusal is not None
    raise prefixed("on the way to the path's first pose", refusal)
