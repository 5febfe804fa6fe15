"""Beginning a program with an arm that is moving, touching something or past a limit."""

import math
from dataclasses import replace

import numpy as np

from cspace.space import Space, validator_of
from planners.goals.active_joints import moving, require_locked_still
from planners.goals.ends import checked_ends, read_start
from planners.inverse_kinematics.contact_escape import recovery
from planners.programs.free_move import at_pace, free_move
from planners.programs.options import Options
from planners.programs.step import Here, Part
from planners.smoothing.corner_blending import Leg
from planners.timing.limits import Limits, caps_for
from planners.timing.pace import Pace
from planners.timing.profiles import PROFILES
from planners.timing.stopping import coming_to_rest
from robots.model.configuration import Configuration
from robots.trajectory.trajectory import from_pieces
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
    if options.start_velocity is not None and not (takes_moving_start and _can_go_on(space, q, options)):
        here = here.after(parts := [_braking(space, q, options)])
        if not takes_moving_start:
            parts.append(Part(Leg(free_move(space, here.q, q, here.options)), space))
    elif options.recover and (way := recovery(space, q)):
        parts.append(Part(Leg(free_move(space, q, way.clear, options)), space))
    return parts, here.after(parts)


def going_on(space: Space, start: Configuration, options: Options) -> Options | None:
    """The options for a free move that grows out of a moving start; None if anything must come before it."""
    if options.start_velocity is None or options.recover:
        return None
    q = read_start(space, start)
    options = options._replace(start_velocity=_without_noise(space, q, options.start_velocity))
    return options if options.start_velocity is not None and _can_go_on(space, q, options) else None


def _can_go_on(space: Space, q: FloatArray, options: Options) -> bool:
    """Whether a move at this pace can grow out of the arm's velocity, with no stop."""
    pace, velocity = options.pace, options.start_velocity
    assert velocity is not None
    is_within = pace.speed == 1 or bool((np.abs(velocity) <= pace.speed * space.robot.max_velocity).all())
    is_within = is_within and _kept_at_start(space, q, velocity, pace) == pace
    return PROFILES[pace.profile].blends and is_within and options.duration is None


def _kept_at_start(space: Space, q: FloatArray, velocity: FloatArray, pace: Pace) -> Pace:
    """Without the caps that the arm is past already, which no motion can undo."""
    if not (pace.max_tool_speed or pace.max_tool_acceleration):
        return pace
    instant = from_pieces(space.robot.joint_names, np.array([0.0, 1e-9]), np.array([[q, velocity]]), q.copy())

    def kept(cap: float | None, alone: Pace) -> float | None:
        constraints = caps_for(space.robot, validator_of(space).held, alone)
        return cap if all(one.excess(instant) <= 1 for one in constraints) else None

    speed, acceleration = pace.max_tool_speed, pace.max_tool_acceleration
    return pace._replace(
        max_tool_speed=kept(speed, Pace(max_tool_speed=speed)),
        max_tool_acceleration=kept(acceleration, Pace(max_tool_acceleration=acceleration)),
    )


def _braking(space: Space, q: FloatArray, options: Options) -> Part:
    """At the joints' full rates."""
    velocity, profile = options.start_velocity, options.pace.profile
    assert velocity is not None
    pace = _kept_at_start(space, q, velocity, options.pace._replace(speed=1.0))
    limits = Limits.in_space(space, velocity != 0, pace._replace(profile="trapezoid") if profile == "linear" else pace)
    stop = coming_to_rest(checked_ends(space, q, q)[0], q, velocity, limits).motion
    if options.joints is not None:
        require_locked_still(moving(space, options.joints).robot, stop)
    return Part(Leg(at_pace(stop, "move", pace, options.joints), is_paced=True), space)


def _without_noise(space: Space, start: FloatArray, velocity: FloatArray) -> FloatArray | None:
    """A measured speed may be a hair over its limit, or over what the joint can brake from before its end stop."""
    robot = space.robot
    columns = velocity, start, robot.lower, robot.upper, robot.max_velocity, robot.max_acceleration
    speeds = []
    for speed, q, lower, upper, top, acceleration in zip(*(column.tolist() for column in columns), strict=True):
        room = upper - q if speed > 0 else q - lower
        fastest = min(top, math.sqrt(2 * acceleration * room)) if room > 0 else 0.0
        is_noise = fastest < abs(speed) <= fastest + _SPEED_NOISE * (top if top < math.inf else 0.0)
        speeds.append(math.copysign(fastest, speed) if is_noise else speed)
    return np.array(speeds) if any(speeds) else None
