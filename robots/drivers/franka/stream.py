"""A command for every millisecond, from targets that come when they do."""

from collections.abc import Sequence

import numpy as np

from robots._jit.compiler import kernel
from robots.drivers.franka.limits import CYCLE, JOINTS, MAX_ACCELERATION, MAX_JERK, MAX_SPEED, speed_limit
from robots.drivers.franka.pacing import COLUMNS, DONE, PACE, ROWS, bound_last_piece, move_along
from robots.trajectory.curve import MAX_DEVIATION
from robots.values import FloatArray

# The shares of the limits that the path may use. The rest is for coming back to it after missed cycles.
_PATH_SPEED, _PATH_ACCELERATION = 0.95, 0.85
# Those that a command may use. The controller reports its last command in single precision, which costs the rest.
_ACCELERATION, _JERK = 0.95 * MAX_ACCELERATION * CYCLE**2, 0.85 * MAX_JERK * CYCLE**3
# Each command is the mean of so many poses. That keeps the jerk to a third of its limit, within 0.04 mrad of the path.
_MEAN_OF = 10
# The arm trails the targets by a few ticks, for their jitter, and by a little more than it needs to stop. So that last
# bound, which would switch the acceleration at every target, is met only if targets are late.
_JITTER_TICKS, _STOPS = 3, 1.3
# In seconds: the time constant of the pace, and the most that the arm trails before the targets must wait for it.
_EASING, _LONGEST_TRAIL = 0.02, 1.0
# A cycle's gains on an error in position and in velocity, and the deceleration with which an error is closed.
_POSITION_GAIN, _VELOCITY_GAIN, _CLOSING = 0.04, 0.25, 0.05 * MAX_ACCELERATION * CYCLE**2
_CAPACITY = 2048


@kernel
def _follow(poses: FloatArray, wanted: FloatArray, sent: FloatArray, is_sent: bool) -> float:
    """Move `wanted` on to the mean of the poses, and `sent` as near to it as the limits allow. Gives their distance.

    Each has a row of positions, and of their first and second differences.
    """
    distance = 0.0
    for joint in range(JOINTS):
        mean = 0.0
        for row in range(_MEAN_OF):
            mean += (poses[row, joint] - wanted[0, joint]) / _MEAN_OF
        error, drift = sent[0, joint] - wanted[0, joint], sent[1, joint] - wanted[1, joint]
        wanted[0, joint], wanted[1, joint], wanted[2, joint] = wanted[0, joint] + mean, mean, mean - wanted[1, joint]
        if is_sent:
            q, v, a = sent[0, joint], sent[1, joint], sent[2, joint]
            closing = np.sign(error) * min(_POSITION_GAIN * abs(error), np.sqrt(2 * _CLOSING * abs(error)))
            change = wanted[2, joint] - _VELOCITY_GAIN * (drift + closing)
            # As in libfranka's limitRate, the acceleration must have time to fade before a limit on speed is reached.
            up, down = speed_limit(joint, q + 2 * v, 1.0) * CYCLE - v, -speed_limit(joint, q + 2 * v, -1.0) * CYCLE - v
            change = max(min(change, up * _JERK / _ACCELERATION), down * _JERK / _ACCELERATION)
            change = min(max(change, a - _JERK, -_ACCELERATION), a + _JERK, _ACCELERATION)
            sent[0, joint], sent[1, joint], sent[2, joint] = q + v + change, v + change, change
            distance = max(distance, abs(sent[0, joint] - wanted[0, joint]))
    return distance


class Stream:
    """For targets at `rate`. It keeps the FR3's limits, and the robot's own `max_acceleration` if that is lower."""

    def __init__(self, rate: float, max_acceleration: Sequence[float]) -> None:
        self._rate = rate
        # A motion at the robot's own limit must not be slowed by rounding.
        self._acceleration = np.minimum(np.multiply(max_acceleration, 1.01), _PATH_ACCELERATION * MAX_ACCELERATION)
        self._acceleration /= rate**2
        self._path, self._cursor = np.zeros((_CAPACITY, COLUMNS)), np.zeros(3)
        self._poses, (self._wanted, self._sent) = np.zeros((_MEAN_OF, JOINTS)), np.zeros((2, 3, JOINTS))
        self.longest_trail = min(self._trail_for(MAX_SPEED / rate), _LONGEST_TRAIL * rate) + _JITTER_TICKS
        # Whether a rest lasts as long as it was sent. If not, the arm catches up with the targets meanwhile.
        self.keeps_rests = False
        # This loads the kernels, which must not wait until the arm moves.
        self.begin(middle := [0.0, 0.0, 0.0, -1.5, 0.0, 2.5, 0.0])
        self.check(middle)
        self.next_command()

    def begin(self, q: Sequence[float]) -> None:
        """At rest, at the controller's last command."""
        self._poses[:], self._cycles = q, 0
        self._wanted[0], self._wanted[1:] = q, 0.0
        self._sent[:] = self._wanted
        # The furthest that a command has been from the path, in radians.
        self.deviation = self._error = 0.0
        self.is_braking, self.quiet = False, 0.0
        self._rest_at(np.array(q))

    def _rest_at(self, q: FloatArray) -> None:
        self._path[:2, :JOINTS], self._cursor[:], self._trail = q, (0.0, 1.0, 2), float(_JITTER_TICKS)
        for _ in range(_JITTER_TICKS - 1):
            self._append(q)

    def _append(self, q: FloatArray) -> None:
        rows = int(self._cursor[ROWS]) + 1
        self._path[rows - 1, :JOINTS], self._cursor[ROWS] = q, rows
        bound_last_piece(self._path, rows, self._acceleration, _PATH_SPEED / self._rate)

    @property
    def _targets(self) -> FloatArray:
        return self._path[: int(self._cursor[ROWS]), :JOINTS]

    @property
    def trail(self) -> float:
        """The ticks that it would take to reach the last target at full pace."""
        return float(self._cursor[ROWS] - 2 - self._cursor[DONE])

    def _trail_for(self, steps: FloatArray) -> float:
        stopping = np.minimum(np.abs(steps), MAX_SPEED / self._rate) / (2 * self._acceleration)
        return _JITTER_TICKS + _STOPS * float(stopping.max())

    def _has_arrived(self) -> bool:
        ahead = self._targets[int(self._cursor[DONE] == 1) :]
        return bool((ahead == ahead[-1]).all())

    def is_at_rest(self) -> bool:
        """Whether the commands have reached the last target, and stay there."""
        is_still = self._error < 1e-7 and np.abs(self._sent[1:]).max() < 1e-9
        return bool(is_still and self._has_arrived() and np.abs(self._poses - self._targets[-1]).max() < 1e-12)

    def check(self, target: Sequence[float]) -> int | None:
        """The first joint that cannot go on to this target, as it may have no speed there."""
        for joint, (q, last) in enumerate(zip(target, self._targets[-1].tolist(), strict=True)):
            if not speed_limit(joint, q, q - last) and q != last:
                return joint
        return None

    @property
    def is_full(self) -> bool:
        return bool(self._cursor[ROWS] + 3 > _CAPACITY)

    def add(self, target: Sequence[float]) -> None:
        """It must have passed `check`, and the stream must be neither full nor braking."""
        q, (before, last) = np.array(target), self._targets[-2:].copy()
        if not self.keeps_rests and self._has_arrived():
            self._rest_at(last)
        elif (before != last).any() and np.abs(q - 2 * last + before).max() > 8.1 * MAX_DEVIATION:
            # The spline would cut this corner by an eighth of that, so the arm stops on it.
            self._append(last)
        self._append(q)
        targets = self._targets
        self._trail, self.quiet = self._trail_for(targets[1:] - targets[:-1]), 0.0

    def brake(self) -> None:
        """Stop along the path as soon as can be, and forget the rest of it."""
        self.is_braking = True

    def resume_from(self, cycles: int, q: Sequence[float], qd: Sequence[float], qdd: Sequence[float]) -> None:
        """Take the controller's word for its last command. Where it had none, it has kept up the acceleration."""
        for _ in range(cycles - 1):
            self._advance(False)
        # Where ours is the same but for its rounding, it is the more exact.
        np.copyto(self._sent[0], q, where=self._sent[0].astype(np.float32) != np.array(q, np.float32))
        self._sent[1], self._sent[2] = np.multiply(qd, CYCLE), np.multiply(qdd, CYCLE**2)

    def next_command(self) -> list[float]:
        self._error = self._advance(True)
        self.deviation = max(self.deviation, self._error)
        return self._sent[0].tolist()

    def _advance(self, is_sent: bool) -> float:
        cursor, ticks, pose = self._cursor, CYCLE * self._rate, self._poses[self._cycles % _MEAN_OF]
        self._cycles, self.quiet = self._cycles + 1, self.quiet + CYCLE
        waited = self.quiet * self._rate
        # A spline ends short of its last target, unless that is repeated.
        if cursor[ROWS] == 3 and waited > 2 and (self._path[1, :JOINTS] != self._path[2, :JOINTS]).any():
            self._append(self._path[2, :JOINTS])
        change = (min((self.trail + waited) / self._trail, 1.0) - cursor[PACE]) / (_EASING * self._rate)
        move_along(self._path, cursor, self._acceleration, -np.inf if self.is_braking else change, ticks, pose)
        if self.is_braking and (cursor[PACE] == 0 or self.trail == 0):
            self._rest_at(pose)
        return _follow(self._poses, self._wanted, self._sent, is_sent)
