"""Arms files, which bind each physical arm to its driver, calibration and tool. docs/formats.md describes them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cspace.space import Space
from planners.problems.driver_settings import option_value, parameters_of, wants_text
from planners.problems.problem import SPACE_KEYS, check_version, read_space
from planners.problems.robot import joint_numbers, read_robot
from planners.problems.scene import file_named
from robots.drivers.driver import check_options
from robots.drivers.servo_calibration import calibration_paths, motors_of, read_calibration
from robots.errors import DriverError, listed, unknown
from robots.formats.yaml_files import Entry, read_yaml
from robots.model.robot import Robot

VERSION = 1
_MAPPING_KEYS = ("joints", "scale", "offset", "mirror", "anchored", "by_tool")
_REFLECTION_KEYS = ("reflect", "max_reflected")
LIMIT_KEYS = ("max_velocity", "max_acceleration")


@dataclass(frozen=True)
class Arm:
    name: str
    robot: Robot
    driver: str
    options: dict[str, Any]
    # Several if a leader and a follower share the id. The driver then takes the one that the servos hold.
    calibrations: tuple[Path, ...]
    entry: Entry

    def check_stated(self, tool: str | None, calibration: str | None) -> None:
        """Refuse what the user believes of this arm, if the file says otherwise."""
        if tool is not None and tool != self.robot.tool:
            raise DriverError(f"arm {self.name!r} has the tool {self.robot.tool!r}, not {tool!r}")
        if calibration is not None and not (self.calibrations and {*self.calibrations} <= {*_files_of(calibration)}):
            own = " or ".join(map(str, self.calibrations)) or None
            raise DriverError(f"arm {self.name!r} has the calibration {own}, not {calibration}")


@dataclass(frozen=True)
class Arms:
    arms: dict[str, Arm]
    # Keywords of `planners.Teleoperation`.
    mapping: dict[str, Any]
    limits: dict[str, Any]
    reflection: dict[str, Any]
    realtime: bool
    top: Entry

    def roles(self, leader: str | None, follower: str | None) -> tuple[Arm, Arm]:
        for name in filter(None, (leader, follower)):
            if name not in self.arms:
                raise DriverError(unknown("arm", name, self.arms))
        if leader and leader == follower:
            raise DriverError(f"{leader!r} cannot be both the leader and the follower")
        others = [name for name in self.arms if name not in (leader, follower)]
        if not (leader and follower) and len(others) != 1:
            flags = "--leader or --follower" if len(self.arms) == 2 else "--leader and --follower"
            raise DriverError(f"give the roles with {flags}; the arms are {listed(self.arms)}")
        return self.arms[leader or others[0]], self.arms[follower or others[0]]

    def space_of(self, arm: Arm) -> Space | None:
        """The file's scene, in which the arm's own keys replace the shared ones; None if there is no scene."""
        fields = {
            key: entry for part in (self.top, arm.entry) for key, entry in part.mapping().items() if key in SPACE_KEYS
        }
        return read_space(fields, self.top, arm.robot) if fields else None


def read_arms(path: Path) -> Arms:
    top = read_yaml(path)
    check_version(top, "an arms file", VERSION)
    fields = top.mapping(
        ("version", "arms", "mapping", "realtime", *LIMIT_KEYS, *_REFLECTION_KEYS, *SPACE_KEYS), ["arms"]
    )
    arms = {name: _arm(name, entry) for name, entry in fields["arms"].mapping().items()}
    if len(arms) < 2:
        raise fields["arms"].error("teleoperation needs two or more arms")
    owners: dict[tuple[str, Any], list[str]] = {}
    for arm in arms.values():
        port = arm.options.get("port")
        own = {
            "port": port and os.path.realpath(port),
            "host": arm.options.get("host"),
            "calibration": arm.calibrations,
        }
        for what, value in own.items():
            others = owners.setdefault((what, str(value)), [])
            if value and len(others) >= (len(arm.calibrations) if what == "calibration" else 1):
                raise arm.entry.error(f"{arm.name!r} has the same {what} as {others[0]!r}")
            others.append(arm.name)
    limits = {key: joint_numbers(fields[key]) for key in LIMIT_KEYS if key in fields}
    mapping = _mapping(fields["mapping"]) if "mapping" in fields else {}
    reflection = {key: joint_numbers(fields[key]) for key in _REFLECTION_KEYS if key in fields}
    return Arms(arms, mapping, limits, reflection, "realtime" in fields and fields["realtime"].flag(), top)


def _arm(name: str, entry: Entry) -> Arm:
    fields = entry.mapping(("robot", "driver", "options", "calibration", "tool", *SPACE_KEYS), ["robot", "driver"])
    robot, driver = read_robot(fields["robot"], fields.get("tool")), fields["driver"].text()
    given = fields["options"].mapping() if "options" in fields else {}
    calibrations: tuple[Path, ...] = ()
    with entry.blamed():
        options = {
            key: value.text() if wants_text(driver, key) else option_value(value) for key, value in given.items()
        }
        if "calibration" in options:
            raise given["calibration"].error("calibration belongs beside driver, not among the options")
        if stated := fields.get("calibration"):
            if "calibration" not in parameters_of(driver):
                raise stated.error(f"the driver {driver!r} takes no calibration")
            is_file = stated.text().lower().endswith(".json")
            calibrations = _files_of(file_named(stated) if is_file else stated.text())
            if len(calibrations) == 1:
                motors_of(robot, read_calibration(calibrations[0]))
            options["calibration"] = str(calibrations[0]) if len(calibrations) == 1 else stated.text()
        check_options(driver, options)
    return Arm(name, robot, driver, options, calibrations, entry)


def _files_of(calibration: str | Path) -> tuple[Path, ...]:
    return tuple(path.resolve() for path in calibration_paths(calibration))


def _mapping(entry: Entry) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in entry.mapping(_MAPPING_KEYS).items():
        if key == "joints":
            mapping[key] = {own: other.text() for own, other in value.mapping().items()}
        elif key in ("scale", "offset"):
            mapping[key] = joint_numbers(value)
        else:
            mapping[key] = (
                [name.text() for name in value.items()] if key == "mirror" and value.is_list else value.flag()
            )
    return mapping
