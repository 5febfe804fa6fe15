"""What ros2_control's joint trajectory controller does with a trajectory, apart from ROS."""

import numpy as np
from scipy.interpolate import BPoly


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
    """An arm that trails the controller's target with the time constant `lag`."""

    def __init__(self, q, lag=0.01):
        self.q, self.target, self.speeds = np.array(q, float), np.array(q, float), np.zeros(len(q))
        self.lag, self.slider, self.is_blocked, self._points = lag, 1.0, False, []

    @property
    def is_playing(self):
        return bool(self._points)

    def play(self, points):
        """Before the first point it interpolates from the arm's present state."""
        self._time, self._points = 0.0, [(0.0, self.q.copy(), self.speeds.copy(), ()), *points]

    def go_to(self, q):
        self.target, self._points = np.array(q, float), []

    def advance(self, seconds):
        if self._points:
            self._time += seconds * self.slider
            while len(self._points) > 1 and self._points[1][0] <= self._time:
                del self._points[0]
            if len(self._points) == 1:
                self.go_to(self._points[0][1])
            else:
                ends = self._points[:2]
                # A line, a cubic or a quintic, by the fields that both ends have.
                fields = min(sum(len(field) > 0 for field in end[1:]) for end in ends)
                spline = BPoly.from_derivatives([end[0] for end in ends], [end[1 : 1 + fields] for end in ends])
                self.target = spline(self._time)
        change = (self.target - self.q) * -np.expm1(-seconds / self.lag) * (not self.is_blocked)
        self.q, self.speeds = self.q + change, change / seconds
