"""The Franka Hand, which takes one whole move at a time, and can be neither read nor stopped meanwhile."""

import math
import threading
import time

from robots.drivers.session_link import SessionLink
from robots.errors import DriverError

# In newtons: the most with which it can go on pressing.
_MAX_FORCE = 70.0
# In metres: a finger is at its target within the first, and is blocked if it stops further off than the second.
_SAME, _BLOCKED = 1e-4, 1e-3
# A target that is changing is sent once it has rested, or else has waited, for so many seconds.
_RESTED, _WAITED = 0.05, 0.5
_POLL_SECONDS, _MOVE_SECONDS = 0.01, 10.0


class Hand:
    """Positions are a finger's: half of the width. A thread of its own waits for each move."""

    def __init__(self, link: SessionLink, max_width: float, width: float) -> None:
        if not max_width > 0:
            raise DriverError("the hand has not been homed, so it does not know its width; home it in Desk")
        self._link, self._widest, self._force = link, max_width / 2, _MAX_FORCE
        # As measured; the target; the last that was sent; and the last that the hand has finished with.
        self.position = self._target = self._sent = self._done = width / 2
        self._changed_at = self._waiting_since = math.inf
        self._is_planned = self._is_moving = self._is_pressing = False
        self._fault: DriverError | None = None
        self._lock = threading.Lock()
        threading.Thread(target=self._work, daemon=True, name="cspace Franka Hand").start()

    def check(self, *kinds: str) -> None:
        """Raise its fault, if that is of one of these kinds."""
        if (fault := self._fault) and fault.kind in kinds:
            raise DriverError(str(fault), fault.kind)

    def aim(self, target: float, is_planned: bool) -> None:
        """A trajectory's targets are sent as soon as can be. Others wait, so that one move does for a whole ramp."""
        self.check("link", "aborted")
        with self._lock:
            if (target := min(max(target, 0.0), self._widest)) != self._target:
                self._target, self._is_planned, self._changed_at = target, is_planned, time.monotonic()
                self._waiting_since = min(self._waiting_since, self._changed_at)

    def behind(self, target: float) -> float:
        """How far the jaws have yet to go. Those that press on something have arrived."""
        return min(abs(target - self.position), abs(target - self._done))

    def is_busy(self) -> bool:
        self.check("link", "aborted")
        with self._lock:
            return self._is_moving or abs(self._target - self._sent) > _SAME

    def limit_force(self, share: float) -> None:
        with self._lock:
            if share * _MAX_FORCE != self._force and self._is_pressing:
                # The next grip must be sent, even if it has the same target.
                self._target = self._sent = self.position
            self._force = share * _MAX_FORCE

    def hold(self) -> None:
        """Forget a target that has not been sent. A grasp goes on pressing."""
        with self._lock:
            self._target = self._sent
            if self._fault and self._fault.kind != "link":
                self._target = self._sent = self._done = self.position
                self._fault = None

    def _work(self) -> None:
        while not (self._fault and self._fault.kind == "link"):
            try:
                if self._takes_target():
                    self._move()
                else:
                    self.position = self._link.ask("read") / 2
                    time.sleep(_POLL_SECONDS)
            except DriverError as fault:
                self._fault = fault
            finally:
                self._is_moving = False

    def _takes_target(self) -> bool:
        with self._lock:
            now = time.monotonic()
            if self._fault or abs(self._target - self._sent) <= _SAME:
                self._waiting_since = math.inf
            elif self._is_planned or now - self._changed_at > _RESTED or now - self._waiting_since > _WAITED:
                self._sent, self._is_moving, self._waiting_since = self._target, True, math.inf
            return self._is_moving

    def _move(self) -> None:
        """Only a grasp presses, but it may close past its width. So it is kept for jaws that are shut, or blocked."""
        target, may_press = self._sent, not self._is_planned
        self._is_pressing = may_press and target <= _SAME
        if not self._is_pressing:
            self.position = self._link.ask("move", 2 * target, seconds=_MOVE_SECONDS) / 2
            self._is_pressing = may_press and self.position - target > _BLOCKED
        if self._is_pressing:
            self.position = self._link.ask("grasp", 2 * target, self._force, seconds=_MOVE_SECONDS) / 2
        self._done = target
        if target - self.position > _BLOCKED:
            widths = f"{2000 * self.position:.1f} mm, and not {2000 * target:.1f}"
            raise DriverError(f"the hand opened to {widths}; it may be blocked", "aborted")
