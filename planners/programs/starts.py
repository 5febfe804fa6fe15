"""Beginning a program with an arm that is moving, touching something or past a limit."""

from dataclasses import replace

import numpy as np

from cspace.space import Space
from planners.goals.active_joints import moving, require_locked_still
from planners.goals.ends import checked_ends
from planners.inverse_kinematics.contact_escape import recovery
from planners.programs.free_move import free_move
from planners.programs.options import Options
from planners.programs.step import Here, Part
from planners.smoothing.corner_blending import Leg
from planners.timing.limits import Limits
from planners.timing.profiles import PROFILES
from planners.timing.stopping import coming_to_rest
from robots.trajectory.editing import as_one_segment
from robots.values import FloatArray

# A measured speed may be off by this fraction of its limit.
_SPEED_NOISE = 0.02


def begun(here: Here, takes_moving_start: bool) -> tuple[list[Part], Here]:
    """Whatever must come before a first step that cannot begin as the arm is, and where that step then begins.

    A step such as a line begins at rest, and at the start. So the arm first brakes and comes back, or gets clear.
    """
    space, q, options = here.space, here.q, here.options
    if options.start_velocity is not None:
        options = options._replace(start_velocity=_without_noise(space, q, options.start_velocity))
    here, parts = replace(here, options=options), []
    if options.start_velocity is not None and not (takes_moving_start and _can_go_on(space, options)):
        here = here.after(parts := [_braking(space, q, options)])
        if not takes_moving_start:
            parts.append(Part(Leg(free_move(space, here.q, q, here.options)), space))
    elif options.recover and (way := recovery(space, q)):
        parts.append(Part(Leg(free_move(space, q, way.clear, options)), space))
    return parts, here.after(parts)


def _can_go_on(space: Space, options: Options) -> bool:
    """Whether a move at this pace can grow out of the arm's velocity, with no stop."""
    pace, velocity = options.pace, options.start_velocity
    assert velocity is not None
    is_within = pace.speed == 1 or bool((np.abs(velocity) <= pace.speed * space.robot.max_velocity).all())
    return PROFILES[pace.profile].blends and is_within and options.duration is None and pace.max_tool_speed is None


def _braking(space: Space, q: FloatArray, options: Options) -> Part:
    velocity, profile = options.start_velocity, options.pace.profile
    assert velocity is not None
    limits = Limits.in_space(space, velocity != 0, 2)
    limits_jerk = PROFILES[profile].keeps == 3 and bool(np.isfinite(limits.jerk[velocity != 0]).all())
    stop = coming_to_rest(checked_ends(space, q, q)[0], q, velocity, limits, limits_jerk).motion
    if options.joints is not None:
        require_locked_still(moving(space, options.joints).robot, stop)
    return Part(Leg(as_one_segment(stop, "move", 1.0, profile, options.joints), is_paced=True), space)


def _without_noise(space: Space, start: FloatArray, velocity: FloatArray) -> FloatArray | None:
    """A measured speed may be a hair over its limit, or over what the joint can brake from before its end stop."""
    robot = space.robot
    room = np.where(velocity > 0, robot.upper - start, start - robot.lower).clip(1e-300)
    fastest = np.where(room > 1e-300, np.minimum(robot.max_velocity, np.sqrt(2 * robot.max_acceleration * room)), 0.0)
    noisy = np.abs(velocity) <= fastest + _SPEED_NOISE * np.nan_to_num(robot.max_velocity, posinf=0.0)
    velocity = np.where(noisy, np.clip(velocity, -fastest, fastest), velocity)
    return velocity if velocity.any() else None
