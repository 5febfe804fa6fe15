"""Arms whose behaviour is known exactly."""

from collections import deque

import numpy as np

import robots


class ScriptedLeader(robots.Driver):
    """It reads as each pose in turn, and then serves as a stop flag that is set."""

    def __init__(self, robot, poses):
        self.robot, self._poses, self._count = robot, poses, 0

    def read(self):
        self._count += 1
        return robots.State(self._poses[min(self._count, len(self._poses)) - 1], self._count)

    def is_set(self):
        return self._count >= len(self._poses)

    def command(self, q):
        raise AssertionError("a leader is only read")

    def hold(self):
        raise AssertionError("a leader is only read")


class BacklashArm(robots.Driver):
    simulated = True

    def __init__(self, robot, start, backlash=0.0, delay=0, blocked=None, drift=0.0, flaky=False):
        self.robot, self._q, self.commands, self._reads = robot, np.array(start), [], 0
        self._play, self._blocked, self._drift, self._flaky = backlash / 2, blocked, drift, flaky
        self._queue = deque([self._q] * delay)

    def read(self):
        self._reads += 1
        self._q = self._q + self._drift
        if self._flaky and self._reads % 10 == 3:
            raise robots.DriverError("no reply", "link")
        return robots.State(self._q, self._reads - (self._flaky and self._reads % 10 == 7))

    def command(self, q):
        self.commands.append(q)
        self._queue.append(q)
        target = self._queue.popleft()
        moved = np.clip(self._q, target - self._play, target + self._play)
        self._q = np.where(np.arange(len(q)) == self._blocked, self._q, moved)

    def hold(self):
        pass
