"""What ros2_control's joint trajectory controller does with a trajectory, apart from ROS."""

import numpy as np
from scipy.special import perm


def rejection(own_joints, joint_names, points):
    """Why the controller would refuse these, or None. A point is (seconds, positions, speeds, accelerations)."""
    if not points or sorted(joint_names) != sorted(own_joints):
        return "no points, or not the controller's joints"
    if (np.diff([point[0] for point in points]) <= 0).any():
        return "the times do not rise"
    count = len(joint_names)
    if any(len(q) != count or {len(speeds), len(changes)} - {0, count} for _, q, speeds, changes in points):
        return "a field has the wrong length"
    if np.abs(points[-1][2]).max(initial=0) > 1.19e-7:
        return "it ends in motion"
    return None


class Player:
    """An arm that trails the controller's target with the time constant `lag`.

    `joins` says where a new trajectory is joined from: the "measured" state, as by default up to Kilted; the "desired"
    one, as with `interpolate_from_desired_state`; or "blending", as by default from 6.9.0, which takes the desired one
    only while a trajectory of several points is playing.
    """

    def __init__(self, q, lag=0.01):
        self.q, self.target = np.array(q, float), np.array(q, float)
        self.speeds = self._target_speeds = np.zeros(len(q))
        self.lag, self.slider, self.is_blocked, self._points, self._has_several = lag, 1.0, False, [], False

    @property
    def is_playing(self):
        return bool(self._points)

    def play(self, points, joins):
        is_desired = joins == "desired" or (joins == "blending" and self.is_playing and self._has_several)
        state = (self.target, self._target_speeds) if is_desired else (self.q, self.speeds)
        self._time, self._points, self._has_several = 0.0, [(0.0, *state, ()), *points], len(points) > 1

    def go_to(self, q):
        self.target, self._target_speeds, self._points = np.array(q, float), np.zeros(len(q)), []

    def advance(self, seconds):
        if self._points:
            self._time += seconds * self.slider
            while len(self._points) > 1 and self._points[1][0] <= self._time:
                del self._points[0]
            if len(self._points) == 1:
                self.go_to(self._points[0][1])
            else:
                self.target, self._target_speeds = _interpolated(*self._points[:2], self._time)
        change = (self.target - self.q) * -np.expm1(-seconds / self.lag) * (not self.is_blocked)
        self.q, self.speeds = self.q + change, change / seconds


def _interpolated(before, after, time):
    """The position and speed on a line, a cubic or a quintic, by the fields that both ends have."""
    fields, span = min(sum(len(field) > 0 for field in end[1:]) for end in (before, after)), after[0] - before[0]
    powers = np.arange(2 * fields)

    def row(order, fraction):
        return perm(powers, order) * fraction ** (powers - order).clip(0)

    conditions = [row(order, fraction) for fraction in (0, 1) for order in range(fields)]
    values = [np.multiply(end[1 + order], span**order) for end in (before, after) for order in range(fields)]
    coefficients, fraction = np.linalg.solve(conditions, values), (time - before[0]) / span
    return row(0, fraction) @ coefficients, row(1, fraction) @ coefficients / span
