"""What a servo's kernels work on. The unit of time is the tick, so a velocity is one step's change of the joints."""

from typing import TypeVar

import numpy as np

from cspace.collision.kernel_api import CONSTRAINT_ENTITY, MAX_ROWS, ContactRows, forget_contacts, new_contact_rows
from planners.servo.qp import QuadraticProgram, new_qp
from robots._jit.bundle import Bundle, integer, nested, opener, real, table
from robots._jit.compiler import inline
from robots._jit.lanes import empty_lanes
from robots.dynamics.newton_euler import BODY_ROWS, STATE_BLOCKS
from robots.dynamics.rigid_bodies import BODY, Dynamics
from robots.model.robot import Robot
from robots.values import BoolArray, FloatArray, IntArray, RecordArray

# What held the last step back. Each outranks those before it.
NOTHING, JERK, ACCELERATION, VELOCITY, OUT_OF_REACH, EFFORT, POSITION, CONTACT = range(8)
# What a link is asked for. METRIC asks nothing: the link is only kept near where the joints' targets would put it.
METRIC, POSE, TWIST = range(3)
# Accelerations and jerks are differences of far greater numbers, so they may pass their limits by this factor.
ROUNDING = 1 + 1e-7


class Tasks(Bundle):
    """Some links, and what each is asked for."""

    # A row of `address_table` for each link's `SolverState`.
    states: IntArray = table(np.int64, 2)
    kinds: IntArray = table(np.int64)
    # As `SolverState.mode` and `.target`. For a twist, the first two columns are its linear and angular velocities.
    modes: IntArray = table(np.int64)
    targets: FloatArray = table(np.float64, 3)
    # The last targets, and how they had moved in a tick.
    previous: FloatArray = table(np.float64, 3)
    motions: FloatArray = table(np.float64, 2)
    # For a twist, the unit vector along which its link may move, weighted as its Jacobian is; or zero.
    directions: FloatArray = table(np.float64, 2)
    has_twist: int = integer()
    # In distance and in angle: how near counts as met, and by how much the last step missed.
    tolerances: FloatArray = table(np.float64, 2)
    misses: FloatArray = table(np.float64, 2)
    # Joints that have the same number here are slowed together, so that their link keeps its direction.
    groups: IntArray = table(np.int64)
    group_count: int = integer()
    # Whether each joint follows its own target, and whether it may give way to what is near.
    led: BoolArray = table(np.bool_)
    yields: BoolArray = table(np.bool_)
    # In metres: about how far the links reach.
    size: float = real()


class Braking(Bundle):
    """A step, as tick 0, and the stop that follows it. `braking.py` has its shape."""

    velocity: FloatArray = table(np.float64)
    acceleration: FloatArray = table(np.float64)
    # The ticks in which the acceleration is eased off, and the velocity after them.
    easing: int = integer()
    coasting: FloatArray = table(np.float64)
    # The ticks to brake from there with no limit on jerk, and those over which that is smoothed.
    ticks: float = real()
    ramp: int = integer()
    # The next tick; and the way that is left, in which a step counts as 1 until it begins to shrink.
    tick: int = integer()
    length: float = real()


class EffortTables(Bundle):
    """As in `Dynamics`, with no bodies if efforts are not kept."""

    bodies: RecordArray = table(BODY)
    limits: FloatArray = table(np.float64)
    # The most that holding the end of a stop may take.
    resting_limits: FloatArray = table(np.float64)
    # In lanes, for `newton_euler`.
    scratch: FloatArray = table(np.float64, 2)
    states: FloatArray = table(np.float64, 2)
    # The fractions of the limits on speed and acceleration that the efforts leave, and the joints that set them.
    velocity_share: float = real()
    acceleration_share: float = real()
    velocity_joint: int = integer()
    acceleration_joint: int = integer()


class ServoState(Bundle):
    q: FloatArray = table(np.float64)
    velocity: FloatArray = table(np.float64)
    acceleration: FloatArray = table(np.float64)
    lower: FloatArray = table(np.float64)
    upper: FloatArray = table(np.float64)
    max_velocity: FloatArray = table(np.float64)
    max_acceleration: FloatArray = table(np.float64)
    max_jerk: FloatArray = table(np.float64)
    # The ticks by which its limit on jerk makes each joint late, which is 0 if it can reverse its acceleration in one.
    delays: FloatArray = table(np.float64)
    # The limits, less what the efforts do not allow here.
    usable_velocity: FloatArray = table(np.float64)
    usable_acceleration: FloatArray = table(np.float64)
    efforts: EffortTables = nested(EffortTables)
    wraps: BoolArray = table(np.bool_)
    # The furthest that one unit of each joint moves any part, in metres.
    levers: FloatArray = table(np.float64)
    rate: float = real()
    tasks: Tasks = nested(Tasks)
    # The joints' targets; the last ones; and how they had moved in a tick.
    target: FloatArray = table(np.float64)
    previous: FloatArray = table(np.float64)
    motion: FloatArray = table(np.float64)
    # Joints that carry a link with a goal, and have targets too; and jaws that stay as they are, on what they hold.
    named: BoolArray = table(np.bool_)
    gripping: BoolArray = table(np.bool_)
    # Jaws that stay as they are, since the space says that they hold something.
    holding: BoolArray = table(np.bool_)
    # The number of ticks in a row, up to this one, that have had a target of this kind.
    streak: int = integer()
    # From `find_desired`: the velocity that keeps up with the target, and what is left to catch up.
    pace: FloatArray = table(np.float64)
    lag: FloatArray = table(np.float64)
    # For the last tick: the pace, its change, and the velocity that would have met the target.
    last_pace: FloatArray = table(np.float64)
    last_trend: FloatArray = table(np.float64)
    last_exact: FloatArray = table(np.float64)
    # The velocity to have, were nothing in the way, and the acceleration that keeping it takes.
    desired: FloatArray = table(np.float64)
    feedforward: FloatArray = table(np.float64)
    # The least eigenvalue of the metric in which the arm gives way.
    floor: float = real()
    # Rises to 1 while something is in the way, and falls to 0 otherwise.
    pressing: float = real()
    # The fraction of its usual pull that the lag has. It falls while the arm rocks against what is in its way.
    gain: float = real()
    # The stop that the arm can make, and the fraction of it that is proven in this scene: 1, but for a new one.
    braking: Braking = nested(Braking)
    proven: float = real()
    held_by: int = integer()
    held_joint: int = integer()
    held_row: int = integer()
    # The velocity that steering proposes, and its stop.
    candidate: FloatArray = table(np.float64)
    trial: Braking = nested(Braking)
    scratch: FloatArray = table(np.float64)
    contacts: ContactRows = nested(ContactRows)
    qp: QuadraticProgram = nested(QuadraticProgram)
    # The QP's bounds, while some are loosened.
    tight_bounds: FloatArray = table(np.float64)


open_servo = opener(ServoState)
AnyBundle = TypeVar("AnyBundle", bound=Bundle)


def new_servo_state(
    tasks: Tasks, robot: Robot, q: FloatArray, rate: float, max_velocity: FloatArray, max_acceleration: FloatArray
) -> ServoState:
    """At rest. The limits are in seconds."""
    joints = len(q)

    def zeros(names: str) -> dict[str, FloatArray]:
        return {name: np.zeros(joints) for name in names.split()}

    velocity, acceleration, jerk = max_velocity / rate, max_acceleration / rate**2, robot.max_jerk / rate**3
    return ServoState(
        **zeros("velocity acceleration target previous motion pace lag last_pace last_trend last_exact"),
        **zeros("desired feedforward candidate scratch"),
        **{name: np.zeros(joints, np.bool_) for name in ("named", "gripping", "holding")},
        **{
            name: Braking(**zeros("velocity acceleration coasting"), ticks=1.0, ramp=1, tick=1)
            for name in ("braking", "trial")
        },
        q=q.copy(),
        lower=np.minimum(robot.lower, q),
        upper=np.maximum(robot.upper, q),
        max_velocity=velocity,
        max_acceleration=acceleration,
        max_jerk=jerk,
        delays=np.maximum(acceleration / jerk - 0.5, 0.0),
        usable_velocity=velocity.copy(),
        usable_acceleration=acceleration.copy(),
        efforts=_new_efforts(None, joints),
        wraps=robot.wraps,
        levers=np.ones(joints),
        rate=rate,
        tasks=tasks,
        proven=1.0,
        gain=1.0,
        contacts=new_contact_rows(joints),
        qp=new_qp(joints, 2 * joints + MAX_ROWS),
        tight_bounds=np.zeros(2 * joints + MAX_ROWS),
    )


def _new_efforts(dynamics: Dynamics | None, joints: int) -> EffortTables:
    bodies = dynamics.bodies if dynamics else np.empty(0, BODY)
    # Joints that are held still have rows after the others', whose states stay at zero.
    limits = dynamics.limits if dynamics else np.full(joints, np.inf)
    return EffortTables(
        bodies=bodies,
        limits=limits,
        resting_limits=np.zeros(len(limits)),
        scratch=empty_lanes(BODY_ROWS * (len(bodies) + 1), np.float64),
        states=empty_lanes(STATE_BLOCKS * len(limits), np.float64),
        velocity_share=1.0,
        acceleration_share=1.0,
    )


def copied(bundle: AnyBundle, **shared: object) -> AnyBundle:
    """With memory of its own, but for the fields that are given."""
    fields = {name: getattr(bundle, name) for name in type(bundle).__annotations__ if name not in shared}
    arrays = {name: value.copy() for name, value in fields.items() if isinstance(value, np.ndarray)}
    bundles = {name: copied(value) for name, value in fields.items() if isinstance(value, Bundle)}
    return bundle.replaced(**arrays, **bundles, **shared)


def copied_state(state: ServoState, tasks: Tasks, dynamics: Dynamics | None) -> ServoState:
    """Lanes must be aligned, so the efforts' memory is made anew."""
    fresh = _new_efforts(dynamics, len(state.q))
    efforts = copied(state.efforts, bodies=fresh.bodies, scratch=fresh.scratch, states=fresh.states)
    return copied(state, tasks=tasks, efforts=efforts)


def begin_scene(state: ServoState, levers: FloatArray, dynamics: Dynamics | None) -> None:
    forget_contacts(state.contacts)
    state.levers[:], state.efforts = levers, _new_efforts(dynamics, len(levers))
    state.usable_velocity[:], state.usable_acceleration[:] = state.max_velocity, state.max_acceleration


def holding_contact(state: ServoState) -> tuple[int | None, int] | None:
    """The entity and obstacle that held the last step back, or else the nearest. A constraint is None and its index."""
    rows = state.contacts.rows[: state.contacts.count]
    if not len(rows):
        return None
    row = rows[state.held_row if state.held_row >= 0 else rows["gap"].argmin()]
    return None if row["entity"] == CONSTRAINT_ENTITY else row["entity"], row["obstacle"]


@inline
def hold_back(state: ServoState, by: int, joint: int) -> None:
    if by > state.held_by:
        state.held_by, state.held_joint = by, joint


@inline
def greatest_ratio(state: ServoState, values: FloatArray, limits: FloatArray, group: int) -> tuple[float, int]:
    """Of a value to its limit, among a group's joints, or among all for -1; and the joint that has it."""
    most, which = 0.0, 0
    for joint in range(len(values)):
        if group in (-1, state.tasks.groups[joint]) and abs(values[joint]) > most * limits[joint]:
            most, which = abs(values[joint]) / limits[joint], joint
    return most, which


@inline
def delay_of(state: ServoState, group: int) -> float:
    """The greatest among a group's joints; or, for -1, among those that move or are asked to."""
    most = 0.0
    for joint in range(len(state.q)):
        is_moving = max(abs(state.velocity[joint]), abs(state.desired[joint])) > 1e-9 * state.max_acceleration[joint]
        if group == state.tasks.groups[joint] or (group == -1 and is_moving):
            most = max(most, state.delays[joint])
    return most
