"""Short ways to write common programs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from cspace.space import Space
from planners.goals.all_of import AllOf
from planners.goals.ends import Goal, as_goal
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.targets import Poses
from planners.programs.free_move import free_move
from planners.programs.options import check_names, read_options
from planners.programs.pick_plan import PickJob, PickPlan
from planners.programs.program import planned, stretches_of
from planners.programs.starts import going_on
from planners.programs.steps.line import Line
from planners.programs.steps.move import Move
from planners.programs.steps.tool_path import ToolPath
from planners.search.planner import Planner
from planners.search.rrt_connect import rrt_connect
from planners.timing.durations import lasting_in_all
from planners.timing.profiles import ProfileName
from robots.arguments import explains_arguments
from robots.geometry.pose import Placement, Pose
from robots.model.configuration import Configuration
from robots.model.gripper import Gripper
from robots.trajectory.editing import reaching
from robots.trajectory.trajectory import Trajectory
from robots.values import snapshot


@explains_arguments
def plan(
    space: Space,
    start: Configuration,
    goal: Goal,
    *,
    planner: Planner = rrt_connect,
    profile: ProfileName | None = None,
    effort: float = 1.0,
    speed: float = 1.0,
    duration: float | None = None,
    start_velocity: Configuration | None = None,
    recover: bool = False,
    seed: int = 0,
    timeout: float = 10.0,
    joints: str | Sequence[str] | None = None,
    torque: float | None = None,
    **caps: float | None,
) -> Trajectory:
    """A proven trajectory from `start` to the goal, or to any of a list of goals.

    Goals for the tool are solved in their order, and only until one can be reached. The result's `goal_index` says
    which goal it ends at. If there is no plan, a `PlanningError` names the cause. Every call that plans takes these
    options, and each means the same there.

    Args:
        profile: "trapezoid" and "jerk_limited" blend through corners. "smooth" and "minimum_jerk" stop at them, and
            "linear" is limited in velocity only. The default is "jerk_limited" if the robot has limits on jerk, and
            otherwise "trapezoid".
        effort: 2 or more buys a faster motion, for about that many times the computing.
        speed: A fraction of full speed.
        **caps: `max_tool_speed` in m/s, and `max_tool_acceleration` in m/s². They bound every tool and all that it
            holds, on dense samples, and are not lowered by `speed`.
        duration: The seconds that the motion must take.
        start_velocity: The joints' velocities in rad/s or m/s, if the arm is moving. Up to 2% over a limit is taken as
            noise. A jerk-limited motion begins with no acceleration.
        recover: If the start is past a limit or touching, first make a short move out. The proof exempts that move.
        seed: The same inputs and seed give the same result on the same machine.
        timeout: Seconds for all searching and improving. Running out raises, and never gives a worse result.
        joints: The only group, or groups and joints, that may move. Without it, a branch of the robot that starts at
            its goal stays still, unless a short search finds no way around it.
        torque: The fraction of each joint's `max_effort` to keep within, with the masses of the links, tools and held
            objects. Such a joint then needs no acceleration limit. By default the whole limits are kept, for a bundled
            robot or if any mass was given, as far as they are known. False ignores dynamics.

    Examples:
        >>> reach = planners.plan(space, start, planners.PoseGoal((0.5, 0.1, 0.2), direction=(0, 0, -1)), speed=0.5)
        >>> arm.fk(reach.end).position.round(3).tolist()
        [0.5, 0.1, 0.2]
    """
    if caps:
        check_names("plan", caps)
    keywords: dict[str, Any] = {"speed": speed, "profile": profile, **caps}
    if not (isinstance(space, Space) and space.scene.moving):
        own_space, read = read_options(
            space, planner, effort, duration, start_velocity, recover, seed, timeout, joints, torque, **keywords
        )
        if start_velocity is None:
            return lasting_in_all([free_move(own_space, start, as_goal(goal), read)], [False], duration)[0]
        if going := going_on(own_space, start, read):
            return free_move(own_space, start, as_goal(goal), going)
    keywords |= {"planner": planner, "effort": effort, "duration": duration, "start_velocity": start_velocity}
    keywords |= {"recover": recover, "seed": seed, "timeout": timeout, "joints": joints, "torque": torque}
    program = planned(space, start, [Move(goal)], keywords)
    indices = [one.motion.goal_index for one in stretches_of(program) if one.motion.goal_index is not None]
    return reaching(program.trajectory, indices[-1] if indices else 0)


@explains_arguments
def plan_line(
    space: Space,
    start: Configuration,
    goal: Pose | PoseGoal | AllOf,
    *,
    deviation: float = 1e-3,
    speed: float = 1.0,
    max_tool_speed: float | None = None,
    torque: float | None = None,
    **options: Any,
) -> Trajectory:
    """The program of one `Line`: a proven motion that takes the goal's link straight there, within `deviation` metres.

    No joint jumps: where the arm would have to change its posture, it is an error that says how far the line got. A
    held object may rest on something at an end. The options are those of `plan`.

    Examples:
        >>> lower = robots.Pose((0, 0, -0.1)) @ arm.fk(start)
        >>> round(planners.plan_line(space, start, lower, max_tool_speed=0.05).duration)
        2
    """
    check_names("plan_line", options := options | {"speed": speed, "max_tool_speed": max_tool_speed, "torque": torque})
    return planned(space, start, [Line(goal, deviation=deviation)], options).trajectory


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
    **options: Any,
) -> Trajectory:
    """The program of one `ToolPath`, which explains the path's keywords. The others are those of `plan`.

    With a `start` of None, the motion begins at the first pose, in whichever posture suits. Otherwise the mark "first
    pose" gives the time at which the tool has got there. `tool_speed` is in m/s, and the deviations in metres
    and radians.

    Examples:
        >>> seam = [planners.PoseGoal((0.5, y, 0.1), direction=(0, 0, -1)) for y in (-0.1, 0, 0.1)]
        >>> round(planners.follow_poses(space, None, seam, tool_speed=0.02).duration)
        10
    """
    check_names(
        "follow_poses", options := options | {"speed": speed, "seed": seed, "timeout": timeout, "torque": torque}
    )
    path = ToolPath(poses, tool_speed=tool_speed, deviation=deviation, angle_deviation=angle_deviation)
    return planned(space, start, [path.changed(begins_anywhere=start is None)], options).trajectory


@explains_arguments
def plan_pick(
    space: Space,
    start: Configuration,
    name: str,
    to: Placement = None,
    *,
    grasps: Poses | None = None,
    pick_at: Configuration | None = None,
    place_at: Configuration | None = None,
    direction: ArrayLike = (0.0, 0.0, -1.0),
    out_direction: ArrayLike | None = None,
    axis: ArrayLike = (0.0, 0.0, 1.0),
    approach: float = 0.04,
    in_speed: float | None = None,
    out_speed: float | None = None,
    tilt: float = 0.0,
    blend: float = 0.0,
    speed: float = 1.0,
    seed: int = 0,
    timeout: float = 10.0,
    mass: float | None = None,
    gripper: Gripper | str | None = None,
    **options: Any,
) -> PickPlan:
    """The program of a `Pick` and a `Place`, which explain their keywords. Nothing moves; `run_pick` plays the result.

    `name` is the object's, and the options are those of `plan`. Lengths are in metres, `tilt` in radians, and `mass` in
    kilograms. `direction` and `out_direction` are the pick's. Unless it has a `blend`, the arm stops after each motion.

    Its steps are "approach", "descend", "grasp", "lift", "transport", "lower", "release" and "retreat", and an error
    names the one that cannot be planned. The straight ones are `approach` long, or longer if they must be.

    Examples:
        >>> cube = cspace.Box((0.04, 0.04, 0.04), at=(0.5, 0, 0.01))
        >>> job = planners.plan_pick(space.with_scene(space.scene | {"cube": cube}), start, "cube", to=(0.4, 0.3, 0.01))
        >>> list(job.steps)
        ['approach', 'descend', 'grasp', 'lift', 'transport', 'lower', 'release', 'retreat']
    """
    check_names("plan_pick", options := options | {"speed": speed, "seed": seed, "timeout": timeout})
    shared = {"approach": approach, "tilt": tilt, "blend": blend, "in_speed": in_speed, "out_speed": out_speed}
    picking: dict[str, Any] = {"grasps": grasps, "pick_at": pick_at, "direction": direction, "axis": axis}
    picking |= {"out_direction": out_direction, "mass": mass, "gripper": gripper}
    keywords = snapshot((picking | shared, {"to": to, "place_at": place_at} | shared, options))
    return PickJob(name, *keywords).planned(space, start)
