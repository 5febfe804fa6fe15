"""A stand-in with the members and units of LeRobot's SO follower. It has no bus."""

from types import SimpleNamespace

import numpy as np

from tests.emulators.servo_bus import NAMES, RANGES


class LeRobotFollower:
    is_connected = is_calibrated = True

    def __init__(self, folder, q, use_degrees=True):
        self.config = SimpleNamespace(use_degrees=use_degrees, port=str(folder / "port"))
        self.calibration = {
            name: SimpleNamespace(drive_mode=0, range_min=low, range_max=high)
            for name, (low, high) in zip(NAMES, RANGES, strict=True)
        }
        self.action_features = {f"{name}.pos": float for name in NAMES}
        low, high = np.transpose(RANGES)
        self._zeros = np.append((low + high)[:5] / 2, low[5])
        self._steps_a_unit = np.append(
            np.full(5, 4095 / 360) if use_degrees else (high - low)[:5] / 200, (high - low)[5] / 100
        )
        self.steps = self._zeros + np.add(q, [0, 0, 0, 0, 0, 0.174533]) * 4095 / (2 * np.pi)
        self.fault = None

    def get_observation(self):
        if self.fault == "unplugged":
            raise ConnectionError("Failed to sync read 'Present_Position'")
        values = (self.steps - self._zeros) / self._steps_a_unit * (np.nan if self.fault == "nan" else 1)
        return dict(zip(self.action_features, values, strict=True)) | {"camera": np.zeros((2, 2, 3))}

    def send_action(self, action):
        for index, key in enumerate(self.action_features):
            if key in action and self.fault != "blocked":
                self.steps[index] = int(self._zeros[index] + action[key] * self._steps_a_unit[index])
        return action
