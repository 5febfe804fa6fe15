"""Keeping a motion free while its scene changes."""

from collections import deque
from contextlib import suppress

from cspace.space import Space
from planners.errors import PlanningError
from planners.planning import plan
from planners.proving import proven_or_none
from planners.timing.limits import Limits
from planners.timing.path_timing import coming_to_rest
from planners.warming import warm_planning
from robots.trajectory import Trajectory
from robots.values import Array, positive


class Replanner:
    """A guard for `robots.execute`. Hand it each new space with `update`, from any thread.

    On the next tick it proves what remains of the motion. If that fails, it plans from the moving state to the same
    goal, for at most `timeout` seconds, during which the loop waits. Failing that, it brakes, and tries once more from
    rest. `events` records what it did, and `error` why it last had to brake.
    """

    def __init__(self, space: Space, trajectory: Trajectory, *, timeout: float = 0.02) -> None:
        self._space, self._goal, self._timeout = space, trajectory.end, positive(timeout, "timeout", PlanningError)
        self._updates: deque[Space] = deque(maxlen=1)
        self._retry_at_rest = False
        self.events: list[str] = []
        self.error: PlanningError | None = None
        # Nothing may be compiled or loaded in mid-motion.
        warm_planning()

    def update(self, space: Space) -> None:
        if space.robot.digest != self._space.robot.digest:
            raise PlanningError("the new space is for another robot")
        self._updates.append(space)

    def __call__(self, trajectory: Trajectory, t: float, /) -> Trajectory | None:
        changed = bool(self._updates)
        if changed:
            self._space = self._updates.pop()
        elif not (self._retry_at_rest and t >= trajectory.duration):
            return None
        q, velocity = trajectory.at(t), trajectory.at(t, 1)
        if not self._retry_at_rest and self._still_free(trajectory._between(t, trajectory.duration)):
            self.events.append("still free")
            return None
        try:
            detour = plan(self._space, q, self._goal, start_velocity=velocity, timeout=self._timeout)
        except PlanningError as error:
            self.error, self._retry_at_rest = error, bool(velocity.any())
            return self._stop(trajectory, t, q, velocity)
        self._retry_at_rest = False
        self.events.append("replanned")
        return detour

    def _still_free(self, remainder: Trajectory) -> bool:
        space = self._space._relieved_at([remainder.start, remainder.end])
        return proven_or_none(space, remainder) is not None

    def _stop(self, trajectory: Trajectory, t: float, q: Array, velocity: Array) -> Trajectory:
        robot = self._space.robot
        braking = trajectory.braking(t, robot.max_acceleration)
        if not velocity.any() or self._still_free(braking):
            self.events.append("braked" if velocity.any() else "stopped")
            return braking
        with suppress(PlanningError):
            swerving = coming_to_rest(self._space, q, velocity, Limits.of(robot, velocity != 0, 2))
            self.events.append("braked")
            return swerving
        self.events.append("braked, too late to stay clear")
        return braking
