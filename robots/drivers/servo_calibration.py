"""LeRobot's calibration of a bus of servos, and the map between their steps and joint values."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from robots.errors import DriverError, listed, unknown
from robots.formats.files import MEGABYTE, read_text
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray, IntArray, numbers

# LeRobot takes a turn as 4095 steps, though it has 4096. Its files and data sets mean that angle, so we do too.
LAST_STEP = 4095
_RADIANS_A_STEP = math.tau / LAST_STEP
# A joint resting on its stop can read this many steps outside its range, which is too few to be a jump.
SLACK_STEPS = 12
# No register holds a greater magnitude.
_MAX_VALUE = 0x7FFF
_FOLDERS = (
    *(f"robots/{arm}_follower" for arm in ("so", "so101", "so100")),
    *(f"teleoperators/{arm}_leader" for arm in ("so", "so101", "so100")),
)


@dataclass(frozen=True)
class Motor:
    id: int
    drive_mode: int
    homing_offset: int
    range_min: int
    range_max: int


def read_calibration(path: Path) -> dict[str, Motor]:
    try:
        document = json.loads(read_text(path, MEGABYTE), parse_float=_number, parse_int=_number)
        motors = {name: Motor(*(entry[field.name] for field in fields(Motor))) for name, entry in document.items()}
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DriverError(f"{path} is not a LeRobot calibration file: {error!r}") from None
    for name, motor in motors.items():
        whole = all(type(value) is int and abs(value) <= _MAX_VALUE for value in vars(motor).values())
        if not (whole and 0 <= motor.id <= 252):
            raise DriverError(
                f"{path}: the values of {name!r} must be integers within ±{_MAX_VALUE}, with an id from 0 to 252"
            )
    return motors


def _number(text: str) -> int | float:
    """Some tools write 700 as 700.0."""
    value = float(text)
    return int(value) if value.is_integer() else value


def calibration_paths(source: str | os.PathLike[str]) -> list[Path]:
    """The file itself, or every file that LeRobot has saved under an id: a leader and a follower may share one."""
    if (arm_id := str(source)).lower().endswith(".json"):
        return [Path(source)]
    variable = os.environ.get
    hub = os.path.expandvars(variable("HF_HOME") or Path(variable("XDG_CACHE_HOME") or "~/.cache") / "huggingface")
    home = Path(variable("HF_LEROBOT_HOME") or Path(hub) / "lerobot")
    root = Path(variable("HF_LEROBOT_CALIBRATION") or home / "calibration").expanduser()
    if paths := [path for folder in _FOLDERS if (path := root / folder / f"{arm_id}.json").is_file()]:
        return paths
    raise DriverError(f"there is no calibration {arm_id!r} in {root}; give its id or the path of its .json file")


class ServoMap:
    """A joint is at sign * (the motor's angle from the middle of its range) + offset.

    A gripper's angle is counted from the shut end of its range, and added to the joint's lower limit.
    """

    def __init__(
        self,
        robot: Robot,
        motors: Sequence[Motor],
        signs: Mapping[str, float] | None,
        offsets: Mapping[str, float] | None,
    ) -> None:
        self._names = robot.joint_names
        self._signs, self._offsets = _by_joint(robot, signs, 1.0, "signs"), _by_joint(robot, offsets, 0.0, "offsets")
        if not (np.abs(self._signs) == 1).all():
            raise DriverError("each of signs must be 1 or -1")
        self.lowest, self.highest = np.array([(motor.range_min, motor.range_max) for motor in motors]).T
        self._zeros = (self.lowest + self.highest) / 2
        for joint, (name, motor) in enumerate(zip(robot.joint_names, motors, strict=True)):
            span = motor.range_max - motor.range_min
            if span <= 0 or (span > 0.95 * LAST_STEP and "roll" not in name):
                raise DriverError(
                    f"motor {name!r} has a range of {motor.range_min} to {motor.range_max}, so it is uncalibrated or "
                    "its travel crosses the encoder's seam; calibrate it again from the middle of its travel"
                )
            if not joint_space_of(robot).active[joint]:
                self._zeros[joint] = motor.range_max if motor.drive_mode else motor.range_min
                self._signs[joint] *= -1 if motor.drive_mode else 1
                self._offsets[joint] += robot.lower[joint]

    def to_joints(self, steps: FloatArray | IntArray) -> FloatArray:
        return self._signs * (steps - self._zeros) * _RADIANS_A_STEP + self._offsets

    def to_efforts(self, torques: FloatArray) -> FloatArray:
        """For torques that are positive towards higher steps."""
        return self._signs * torques

    def to_steps(self, q: FloatArray) -> FloatArray:
        return (q - self._offsets) * self._signs / _RADIANS_A_STEP + self._zeros

    def goals(self, steps: FloatArray | IntArray, joints: BoolArray) -> IntArray:
        """Whole steps for a mask of joints. A servo would clamp a goal outside its range, so that is refused."""
        if not np.isfinite(steps[joints]).all():
            raise DriverError("a target is not finite, so none was sent", "not finite")
        inside = np.clip(np.rint(steps), self.lowest, self.highest)
        for joint in np.flatnonzero(joints & (np.abs(steps - inside) > SLACK_STEPS)).tolist():
            raise DriverError(
                f"joint {self._names[joint]!r} is, or would go, outside its calibrated range: step "
                f"{steps[joint]:.0f} is not within {self.lowest[joint]} to {self.highest[joint]}"
            )
        return inside[joints].astype(np.int64)


def motors_of(robot: Robot, calibration: Mapping[str, Motor]) -> list[Motor]:
    if missing := [name for name in robot.joint_names if name not in calibration]:
        raise DriverError(f"the calibration has {listed(calibration)}, but not {listed(missing)}")
    return [calibration[name] for name in robot.joint_names]


def _by_joint(robot: Robot, given: Mapping[str, float] | None, default: float, what: str) -> FloatArray:
    if given is not None and not isinstance(given, Mapping):
        raise DriverError(f"{what} must map joint names to numbers")
    for name in given or ():
        if name not in robot.joint_names:
            raise DriverError(f"{what} names an {unknown('joint', name, robot.joint_names)}")
    values = numbers([(given or {}).get(name, default) for name in robot.joint_names], what, DriverError)
    if not np.isfinite(values).all():
        raise DriverError(f"{what} must be finite")
    return values
