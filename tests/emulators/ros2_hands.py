"""What the servers of grippers' actions do with a goal, apart from ROS."""

from typing import NamedTuple

import numpy as np


class Kind(NamedTuple):
    name: str
    action: str
    parameters: dict
    obeys_effort: bool


HANDS = {
    "parallel": Kind("gripper_cmd", "ParallelGripperCommand", {"max_effort_interface": ""}, False),
    "parallel with effort": Kind("gripper_cmd", "ParallelGripperCommand", {"max_effort_interface": "jaw/effort"}, True),
    "position": Kind("gripper_cmd", "GripperCommand", {}, False),
    "effort": Kind("gripper_cmd", "GripperCommand", {"gains.jaw.p": 100.0}, True),
    "franka": Kind("gripper_action", "GripperCommand", {"default_grasp_epsilon.inner": 0.005}, True),
}
# The jaws are far slower than the model's. A controller succeeds within its default goal_tolerance.
_SPEED, _GOAL_TOLERANCE, _GRASP_EPSILON = 0.02, 0.01, 0.005


class Hand:
    """One of a Panda's fingers, which meets an object at `least`. `grips` has each goal's position, and the effort
    that was obeyed.

    Franka's hand pre-empts no goal, never tells of a stall, and aborts a grasp that ends far from the asked width.
    What it does then is not known, so this one stops pressing.
    """

    def __init__(self, kind, at):
        self._kind, self._is_franka, self._end = HANDS[kind], kind == "franka", None
        self.at = self.target = float(at)
        self.least, self.is_broken, self.grips = 0.0, False, []

    @property
    def is_pressing(self):
        return self.target < self.least == self.at

    def take(self, goal, end):
        """`end` gets whether the goal succeeded, and the fields of its result."""
        if self._end:
            assert not self._is_franka, "two goals ran at once"
            self._finish(False)
        command, self._end = goal.command, end
        if self._kind.action == "GripperCommand":
            self.target, effort = command.position, command.max_effort
        else:
            (self.target,), effort = command.position, next(iter(command.effort), None)
        self.grips.append((self.target, effort if self._kind.obeys_effort else None))

    def _finish(self, succeeded, stalled=False):
        end, self._end = self._end, None
        end((succeeded, {"stalled": stalled, "position": self.at * (1 + self._is_franka)}))

    def advance(self, seconds):
        rest, reach = max(self.target, self.least), _SPEED * seconds * (not self.is_broken)
        self.at = float(np.clip(rest, self.at - reach, self.at + reach))
        if not self._end:
            return
        if self.is_broken:
            self._finish(False)
        elif self._is_franka:
            if self.at == rest:
                if not (succeeded := 2 * (self.at - self.target) < _GRASP_EPSILON):
                    self.target = self.at
                self._finish(succeeded)
        elif abs(self.at - self.target) < _GOAL_TOLERANCE:
            self._finish(True)
        elif self.at == rest:
            self._finish(False, stalled=True)
