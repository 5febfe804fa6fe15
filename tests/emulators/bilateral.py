"""Two arms in MuJoCo, with a hand on the leader, and delays between them."""

from collections import deque

import numpy as np

import planners
import robots
from robots.control.loop import SimulatedClock
from robots.drivers.mujoco_sim import MujocoDriver


class DelayedArm(MujocoDriver):
    """Its states come `late` ticks old, and its efforts take effect `slow` ticks late."""

    def __init__(self, robot, late=0, slow=0, hides=(), **options):
        super().__init__(robot, **options)
        self._states, self._hides, self.is_frozen = deque([super().read()], maxlen=late + 1), hides, False
        self._efforts, self.on_tick = deque([0 * robot.lower] * (slow + 1), maxlen=slow + 1), None

    def read(self):
        if not self.is_frozen:
            self._states.append(super().read())
        state = self._states[0]
        return robots.State(**vars(state) | dict.fromkeys(self._hides))

    def command_effort(self, effort):
        self._efforts.append(effort)
        self.on_tick(effort)
        super().command_effort(self._efforts[0])


def lead_by_hand(leader, follower, aim, seconds, space=None, hand=(8.0, 0.4), each_tick=None, **options):
    """The hand is a spring and a damper on each joint, whose other end is at `aim(t)`.

    It gives rows of the leader's joints, the follower's, the leader's efforts and the follower's wrench.
    """
    rows, clock = [], SimulatedClock()

    def on_tick(effort):
        q, speed = leader.data.qpos[leader._own], leader.data.qvel[leader._own]
        leader.data.qfrc_applied[leader._own] = hand[0] * (aim(clock.now) - q) - hand[1] * speed
        rows.append((q, follower.data.qpos[follower._own], effort, follower._wrenches[0]))
        if each_tick:
            each_tick(clock.now)

    class Timer:
        def is_set(self):
            return clock.now > seconds

    leader.on_tick, fault = on_tick, None
    try:
        planners.Teleoperation(leader, follower, space, stop=Timer(), clock=clock, **options).wait()
    except robots.DriverError as error:
        fault = error
    return *map(np.array, zip(*rows, strict=True)), fault
