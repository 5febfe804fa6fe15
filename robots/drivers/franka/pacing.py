"""Moving along the targets that have come so far, within the limits, and always able to stop at the last.

The path is the quadratic B-spline of the targets: piece i is shaped by rows i to i + 2, and takes a tick at full pace.
Only the pace changes, so no limit ever takes the arm off the path. As in TOPP-RA, x is the square of the pace and u is
its rate of change, so a joint accelerates at q' u + q'' x. While u is constant, that is linear along a piece, and is
within a limit if it is at both ends. Times are in ticks.
"""

import math

from robots._jit.compiler import inline, internal, kernel
from robots.drivers.franka.limits import JOINTS, speed_limit
from robots.values import FloatArray

# After its joints, a row has bounds on its piece's x: all along it, for the speeds; at its start, for the piece alone;
# and at its start, for all that follows.
_CRUISE, _ALONE, _ENTRY = range(JOINTS, JOINTS + 3)
COLUMNS = JOINTS + 3
# A cursor has the fraction of the first piece that is done, the pace, and the number of rows.
DONE, PACE, ROWS = range(3)
_ROUNDING, _STEEPEST = 1e-9, 1e6


@inline
def _terms(path: FloatArray, piece: int, row: int, done: float) -> tuple[float, float]:
    """The factors of u and of x in a joint's acceleration: here for an even row, and at the piece's end for an odd."""
    joint = row // 2
    first, last = path[piece + 1, joint] - path[piece, joint], path[piece + 2, joint] - path[piece + 1, joint]
    bend = last - first
    return (last + 2 * (1 - done) * bend if row % 2 else first + done * bend), bend


@internal
def _ends_at_rest(path: FloatArray, piece: int) -> bool:
    """At a target that is repeated, the arm is at rest whatever the pace."""
    is_repeated = True
    for joint in range(JOINTS):
        is_repeated &= path[piece + 1, joint] == path[piece + 2, joint]
    return is_repeated


@internal
def _exit_bound(path: FloatArray, piece: int, rows: int) -> float:
    if _ends_at_rest(path, piece):
        return path[piece, _CRUISE]
    return min(path[piece, _CRUISE], path[piece + 1, _ENTRY]) if piece + 3 < rows else 0.0


@internal
def _lowered(x: float, factor: float, room: float) -> float:
    """So that factor * x <= room."""
    return min(x, room / factor) if factor > 0 else x


@internal
def _entry_bound(path: FloatArray, piece: int, rows: int, acceleration: FloatArray) -> float:
    """The greatest x from which the pace can fall enough by the piece's end."""
    entry, leaving = path[piece, _ALONE], _exit_bound(path, piece, rows)
    for row in range(2 * JOINTS):
        a, b = _terms(path, piece, row, 0.0)
        entry = _lowered(entry, abs(a) - 2 * b * math.copysign(1.0, a), 2 * acceleration[row // 2] + abs(a) * leaving)
    return entry


@kernel
def bound_last_piece(path: FloatArray, rows: int, acceleration: FloatArray, speed_factor: float) -> None:
    """After a row is added. `speed_factor` turns a limit on speed into the distance that a tick may cover."""
    piece, cruise = rows - 3, 1.0
    for joint in range(JOINTS):
        for row in range(piece, piece + 2):
            step = path[row + 1, joint] - path[row, joint]
            if step:
                cruise = min(cruise, (speed_factor * speed_limit(joint, path[row + 1, joint], step) / step) ** 2)
                cruise = min(cruise, (speed_factor * speed_limit(joint, path[piece + 2, joint], step) / step) ** 2)
    # Each row allows a range of u. All must overlap, and leave the pace above zero.
    alone = cruise
    for row in range(2 * JOINTS):
        a, b = _terms(path, piece, row, 0.0)
        alone = _lowered(alone, 2 * b * math.copysign(1.0, a) - abs(a), 2 * acceleration[row // 2])
        for other in range(row):
            c, d = _terms(path, piece, other, 0.0)
            room = acceleration[row // 2] * abs(c) + acceleration[other // 2] * abs(a)
            alone = _lowered(alone, abs(b * c - d * a), room)
    path[piece, _CRUISE], path[piece, _ALONE] = cruise, alone
    for earlier in range(piece, -1, -1):
        path[earlier, _ENTRY] = _entry_bound(path, earlier, rows, acceleration)


@internal
def _nearest_change(path: FloatArray, cursor: FloatArray, acceleration: FloatArray, wanted: float) -> float:
    """The u nearest to the one wanted that can be kept until the end of the first piece."""
    done, x = cursor[DONE], cursor[PACE] ** 2
    least, most = -_STEEPEST, (_exit_bound(path, 0, int(cursor[ROWS])) - x) / (2 * (1 - done))
    for row in range(2 * JOINTS):
        a, b = _terms(path, 0, row, done)
        # A joint that is turning round has no say, and rounding must not give it one.
        if abs(a) > _ROUNDING * acceleration[row // 2]:
            middle, width = -b * x / a, acceleration[row // 2] * (1 + 1e3 * _ROUNDING) / abs(a)
            least, most = max(least, middle - width), min(most, middle + width)
    return max(min(wanted, most), least)


@kernel
def move_along(
    path: FloatArray, cursor: FloatArray, acceleration: FloatArray, change: float, ticks: float, out: FloatArray
) -> None:
    """Go on for some time with a u as near to `change` as can be, drop the pieces that are done, and give the pose."""
    while ticks > 0:
        left, pace, rows = 1 - cursor[DONE], cursor[PACE], int(cursor[ROWS])
        if left > _ROUNDING:
            u = _nearest_change(path, cursor, acceleration, change)
            last_pace = math.sqrt(max(pace**2 + 2 * u * left, 0.0))
            if last_pace > 0 and 2 * left <= ticks * (pace + last_pace):
                ticks -= 2 * left / (pace + last_pace)
                cursor[DONE], cursor[PACE] = 1.0, last_pace
            else:
                moving = min(ticks, -pace / u) if u < 0 else ticks
                cursor[DONE] = min(cursor[DONE] + moving * (pace + u * moving / 2), 1.0)
                cursor[PACE], ticks = max(pace + u * moving, 0.0) if moving == ticks else 0.0, 0.0
        elif rows > 3:
            for row in range(rows - 1):
                for column in range(COLUMNS):
                    path[row, column] = path[row + 1, column]
            cursor[DONE], cursor[PACE], cursor[ROWS] = 0.0, min(pace, math.sqrt(path[0, _ENTRY])), rows - 1
        else:
            cursor[DONE], cursor[PACE], ticks = 1.0, pace if _ends_at_rest(path, 0) else 0.0, 0.0
    for joint in range(JOINTS):
        behind, ahead = path[0, joint] - path[1, joint], path[2, joint] - path[1, joint]
        out[joint] = path[1, joint] + (behind * (1 - cursor[DONE]) ** 2 + ahead * cursor[DONE] ** 2) / 2
