"""The joint values and the goals of a problem file."""

from collections.abc import Sequence
from typing import Any

from planners.goals.all_of import AllOf
from planners.goals.pose_goal import PoseGoal
from planners.problems.pose_csv import read_pose_csv
from planners.problems.robot import joint_numbers
from planners.problems.scene import POSE_KEYS, file_named, placement_of, pose_of
from robots.formats.yaml_files import Entry
from robots.geometry.pose import Pose
from robots.model.configuration import as_configuration
from robots.model.robot import Robot, joint_space_of
from robots.values import FloatArray

GOAL_KEYS = ("direction", "axis", "link", "frame", "position_tolerance", "angle_tolerance")


def read_configuration(entry: Entry, robot: Robot, others: FloatArray | None) -> FloatArray:
    """Joints that a start does not name are at zero, and those that a goal does not name are as at the start."""
    units = dict(zip(robot.joint_names, robot.units, strict=True))
    given: Any
    if entry.is_mapping:
        given = {
            name: value.number(units[name]) if name in units else joint_numbers(value)
            for name, value in entry.mapping().items()
        }
    elif entry.is_list:
        values = entry.items()
        given = [value.number(unit) for value, unit in zip(values, robot.units, strict=False)]
        # Values that are too many have no unit, and are only counted.
        given += [0.0 for _ in values[len(units) :]]
    else:
        given = entry.text()
    with entry.blamed():
        return as_configuration(robot, given, "it", others=joint_space_of(robot).zero() if others is None else others)


def read_named_joints(entry: Entry, robot: Robot) -> dict[str, float] | str:
    """Only the joints that it gives, for where the others are not known yet."""
    values = zip(robot.joint_names, read_configuration(entry, robot, None).tolist(), strict=True)
    if not (entry.is_mapping or entry.is_list):
        return entry.text()
    return {name: value for name, value in values if entry.is_list or name in entry.mapping()}


def read_goal(entry: Entry, robot: Robot, start: FloatArray) -> FloatArray | PoseGoal | AllOf:
    return _goal_for_tools(entry, robot) or read_configuration(entry, robot, start)


def read_partial_goal(entry: Entry, robot: Robot) -> PoseGoal | AllOf | dict[str, float] | str:
    return _goal_for_tools(entry, robot) or read_named_joints(entry, robot)


def _goal_for_tools(entry: Entry, robot: Robot) -> PoseGoal | AllOf | None:
    keys = entry.mapping().keys() - robot.joint_names if entry.is_mapping else set()
    if "all_of" in keys:
        with entry.blamed():
            return AllOf(*(read_partial_goal(one, robot) for one in entry.mapping(["all_of"])["all_of"].items()))
    return read_pose_goal(entry) if keys & {"at", "direction"} else None


def read_pose_goal(entry: Entry, also: tuple[str, ...] = (), **shared: Any) -> PoseGoal:
    fields = entry.mapping((*POSE_KEYS, *GOAL_KEYS, *also), also)
    if "at" not in fields and "direction" not in fields:
        entry.mapping(needed=["at"])
    pose, oriented = pose_of(fields), any(key in fields for key in POSE_KEYS[1:])
    with entry.blamed():
        return PoseGoal(
            pose if oriented else pose.position if "at" in fields else None, **shared | goal_keywords(fields)
        )


def read_path_goal(entry: Entry, also: tuple[str, ...] = (), **shared: Any) -> PoseGoal | AllOf:
    """Of an `all_of`, only the first goal takes the `shared` keywords."""
    if not (entry.is_mapping and "all_of" in entry.mapping()):
        return read_pose_goal(entry, also, **shared)
    items = entry.mapping(("all_of", *also), also)["all_of"].items()
    with entry.blamed():
        return AllOf(*(read_pose_goal(item, **({} if place else shared)) for place, item in enumerate(items)))


def goal_keywords(fields: dict[str, Entry]) -> dict[str, Any]:
    keywords: dict[str, Any] = {key: fields[key].numbers(3) for key in ("direction", "axis") if key in fields}
    units = {"position_tolerance": "m", "angle_tolerance": "rad"}
    keywords |= {key: fields[key].number(unit) for key, unit in units.items() if key in fields}
    return keywords | {key: _frame(fields[key]) for key in ("link", "frame") if key in fields}


def _frame(entry: Entry) -> str | Pose:
    return placement_of(entry) if entry.is_mapping or entry.is_list else entry.text()


def read_poses(entry: Entry, **shared: Any) -> Sequence[PoseGoal | AllOf]:
    """A list, or the name of a CSV file."""
    if entry.is_list:
        return [read_path_goal(item, **shared) for item in entry.items()]
    with entry.blamed():
        return read_pose_csv(file_named(entry), **shared)
