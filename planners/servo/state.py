"""What a servo's kernels work on. A *stride* is one tick's change of the joints, so speeds here are per tick."""

import numpy as np

from cspace.collision.kernel_api import CONE_ENTITY, MAX_ROWS, ContactRows, forget_contacts, new_contact_rows
from planners.servo.projection import Projection, new_projection
from robots._jit.bundle import Bundle, integer, nested, opener, real, table
from robots._jit.compiler import inline
from robots.values import BoolArray, FloatArray, IntArray

# What held the last step back. Each outranks those before it.
NOTHING, ACCELERATION, VELOCITY, OUT_OF_REACH, POSITION, CONTACT = range(6)
# What a link is asked for. METRIC asks nothing: the link is only kept near where the joints' targets would put it.
METRIC, POSE, TWIST = range(3)


class Tasks(Bundle):
    """Some links, and what each is asked for."""

    # A row of `address_table` for each link's `SolverState`.
    states: IntArray = table(np.int64, 2)
    kinds: IntArray = table(np.int64)
    # As `SolverState.mode` and `.target`. For a twist, the first two columns are its linear and angular strides.
    modes: IntArray = table(np.int64)
    targets: FloatArray = table(np.float64, 3)
    # The last targets, and how they had moved in a tick.
    previous: FloatArray = table(np.float64, 3)
    motions: FloatArray = table(np.float64, 2)
    # Joints that have the same number here are slowed together, so that their link keeps its direction.
    groups: IntArray = table(np.int64)
    group_count: int = integer()
    # Whether each joint follows its own target, and whether it may give way to what is near.
    led: BoolArray = table(np.bool_)
    yields: BoolArray = table(np.bool_)
    # In metres: about how far the links reach.
    size: float = real()


class ServoState(Bundle):
    q: FloatArray = table(np.float64)
    stride: FloatArray = table(np.float64)
    # The limits: on position, on a stride, and on its change.
    lower: FloatArray = table(np.float64)
    upper: FloatArray = table(np.float64)
    longest: FloatArray = table(np.float64)
    change: FloatArray = table(np.float64)
    wraps: BoolArray = table(np.bool_)
    # The furthest that one unit of each joint moves any part, in metres.
    levers: FloatArray = table(np.float64)
    rate: float = real()
    tasks: Tasks = nested(Tasks)
    # The joints' targets; the last ones; and how they had moved in a tick.
    target: FloatArray = table(np.float64)
    previous: FloatArray = table(np.float64)
    motion: FloatArray = table(np.float64)
    # The number of ticks in a row, up to this one, that have had a target of this kind.
    streak: int = integer()
    # From `make_wish`: the stride that keeps up with the target, what is left to catch up, and the stride to wish for.
    pace: FloatArray = table(np.float64)
    lag: FloatArray = table(np.float64)
    wish: FloatArray = table(np.float64)
    # The least eigenvalue of the metric in which the arm gives way.
    floor: float = real()
    # Rises to 1 while something is in the way, and falls to 0 otherwise.
    pressing: float = real()
    # The fraction of its usual pull that the lag has. It falls while the arm rocks against what is in its way.
    gain: float = real()
    # The fraction of the line on which the arm can stop that is proven in this scene. It is 1 but for a new one.
    proven: float = real()
    held_by: int = integer()
    held_joint: int = integer()
    held_row: int = integer()
    candidate: FloatArray = table(np.float64)
    scratch: FloatArray = table(np.float64)
    contacts: ContactRows = nested(ContactRows)
    projection: Projection = nested(Projection)


open_servo = opener(ServoState)


def new_servo_state(tasks: Tasks, **given: object) -> ServoState:
    joints = len(tasks.groups)
    zeroed = "stride", "target", "previous", "motion", "pace", "lag", "wish", "candidate", "scratch"
    return ServoState(
        **{name: np.zeros(joints) for name in zeroed},
        **given,
        tasks=tasks,
        proven=1.0,
        gain=1.0,
        contacts=new_contact_rows(joints),
        projection=new_projection(joints, 2 * joints + MAX_ROWS),
    )


def begin_scene(state: ServoState, levers: FloatArray) -> None:
    forget_contacts(state.contacts)
    state.levers[:] = levers


def holding_contact(state: ServoState) -> tuple[int | None, int] | None:
    """The entity and obstacle that held the last step back, or else the nearest. A cone is None and its number."""
    rows = state.contacts.rows[: state.contacts.count]
    if not len(rows):
        return None
    row = rows[state.held_row if state.held_row >= 0 else rows["gap"].argmin()]
    return None if row["entity"] == CONE_ENTITY else row["entity"], row["obstacle"]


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
