"""Stand-ins with the members and units of LeRobot's SO arms, for where LeRobot is not installed."""

import json
from types import SimpleNamespace

import numpy as np

from tests.emulators.servo_bus import NAMES, RANGES

# By LeRobot's names: the address and the size.
REGISTERS = {
    "Min_Position_Limit": (9, 2),
    "Max_Position_Limit": (11, 2),
    "Max_Torque_Limit": (16, 2),
    "Homing_Offset": (31, 2),
    "Operating_Mode": (33, 1),
    "Torque_Enable": (40, 1),
    "Goal_Position": (42, 2),
    "Torque_Limit": (48, 2),
    "Present_Position": (56, 2),
    "Status": (65, 1),
}


class MotorsBus:
    """It deals only in raw values."""

    def __init__(self, port):
        self.port, self._client = port, None
        self.motors = {name: SimpleNamespace(id=id, model="sts3215") for id, name in enumerate(NAMES, start=1)}

    def connect(self):
        import rustypot

        self._client = rustypot.Sts3215PyController(self.port, 1_000_000, 0.05)

    def disconnect(self, disable_torque=True):
        assert not disable_torque
        self._connected().close()
        self._client = None

    def _connected(self):
        if self._client is None:
            raise ConnectionError("the bus is not connected")
        return self._client

    def sync_read(self, register, names, *, normalize):
        assert not normalize
        ids = [self.motors[name].id for name in names]
        replies = self._connected().sync_read_raw_data_with_error(ids, *REGISTERS[register])
        return {name: int.from_bytes(data, "little") for name, (data, _) in zip(names, replies, strict=True)}

    def sync_write(self, register, values, *, normalize):
        assert not normalize
        address, size = REGISTERS[register]
        rows = [list(value.to_bytes(size, "little")) for value in values.values()]
        self._connected().sync_write_raw_data([self.motors[name].id for name in values], address, rows)


class _SoArm:
    """Connected to a `ServoBus`."""

    is_connected = True

    def __init__(self, servos):
        self.config, self.bus = SimpleNamespace(use_degrees=True, port=servos.port), MotorsBus(servos.port)
        entries = json.loads(servos.calibration.read_text())
        self.calibration = {name: SimpleNamespace(**entry) for name, entry in entries.items()}
        self.action_features = {f"{name}.pos": float for name in NAMES}
        self._units = {name: (np.mean(span), 4095 / 360) for name, span in zip(NAMES, RANGES, strict=True)}
        self._units["gripper"] = RANGES[5][0], np.ptp(RANGES[5]) / 100
        self.bus.connect()

    @property
    def is_calibrated(self):
        stored = self.bus.sync_read("Homing_Offset", NAMES, normalize=False)
        offsets = {name: motor.homing_offset for name, motor in self.calibration.items()}
        return stored == {name: abs(offset) | (offset < 0) << 11 for name, offset in offsets.items()}

    def _positions(self):
        steps = self.bus.sync_read("Present_Position", NAMES, normalize=False)
        return {f"{name}.pos": (steps[name] - zero) / scale for name, (zero, scale) in self._units.items()}


class SoLeader(_SoArm):
    get_action = _SoArm._positions


class SoFollower(_SoArm):
    get_observation = _SoArm._positions

    def send_action(self, action):
        goals = {
            name: int(zero + scale * action[f"{name}.pos"])
            for name, (zero, scale) in self._units.items()
            if f"{name}.pos" in action
        }
        self.bus.sync_write("Goal_Position", goals, normalize=False)


class LeRobotFollower:
    """A follower with no bus, which is at its targets at once."""

    is_connected = is_calibrated = True
    record_sent_action = False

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


def recorded_action(robot, action):
    """What one frame of LeRobot 0.7's record loop puts in its dataset."""
    sent = robot.send_action(action)
    return sent if robot.record_sent_action else action
