"""The motions that a problem file may ask for: goals, waypoints, a tool path or a pick."""

from typing import Any

import numpy as np

from planners.goals.all_of import AllOf
from planners.goals.pose_goal import PoseGoal
from planners.problems.pose_csv import read_pose_csv
from planners.problems.robot import joint_numbers
from planners.problems.scene import POSE_KEYS, file_named, pose_of
from planners.programs.steps.arc import Arc
from planners.programs.steps.line import Line
from robots.formats.yaml_files import Entry
from robots.model.configuration import as_configuration
from robots.model.robot import Robot, joint_space_of
from robots.values import FloatArray

Waypoint = FloatArray | dict[str, float] | str | PoseGoal | AllOf | Line | Arc

_GOAL_KEYS = ("direction", "axis", "link", "position_tolerance", "angle_tolerance")
_PATH_UNITS = {"tool_speed": "m", "deviation": "m", "angle_deviation": "rad"}
_WAYPOINT_KINDS = ("joints", "goal", "line", "arc")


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
        given = [value.number(unit) for value, unit in zip(values, robot.units, strict=False)] + [0.0] * (
            len(values) - len(units)
        )
    else:
        given = entry.text()
    with entry.blamed():
        return as_configuration(robot, given, "it", others=joint_space_of(robot).zero() if others is None else others)


def read_pick(entry: Entry, robot: Robot, start: FloatArray) -> dict[str, Any]:
    known = (
        "object",
        "to",
        "pick_at",
        "place_at",
        "direction",
        "axis",
        "approach",
        "retries",
        "grasps",
        "tilt",
        "blend",
        "mass",
    )
    job: dict[str, Any] = {}
    for key, value in entry.mapping(known, ["object"]).items():
        if key == "object":
            job["name"] = value.text()
        elif key == "to":
            job[key] = pose_of(value.mapping(POSE_KEYS, ["at"])) if value.is_mapping else value.numbers(3, "m")
        elif key in ("pick_at", "place_at"):
            job[key] = read_configuration(value, robot, start)
        elif key == "grasps":
            job[key] = _poses(value)
        elif key in ("direction", "axis"):
            job[key] = value.numbers(3)
        else:
            job[key] = (
                value.integer() if key == "retries" else value.number({"tilt": "rad", "mass": None}.get(key, "m"))
            )
    return job


def read_goal(entry: Entry, robot: Robot, start: FloatArray) -> FloatArray | PoseGoal | AllOf:
    if entry.is_mapping and "all_of" in entry.mapping() and "all_of" not in robot.joint_names:
        with entry.blamed():
            return AllOf(*(_part_of_goal(one, robot, start) for one in entry.mapping(["all_of"])["all_of"].items()))
    if not entry.is_mapping or "at" not in entry.mapping() or "at" in robot.joint_names:
        return read_configuration(entry, robot, start)
    return _pose_goal(entry)


def _part_of_goal(entry: Entry, robot: Robot, start: FloatArray) -> PoseGoal | AllOf | dict[str, float] | str:
    goal = read_goal(entry, robot, start)
    if isinstance(goal, PoseGoal | AllOf):
        return goal
    if not (entry.is_mapping or entry.is_list):
        return entry.text()
    values = zip(robot.joint_names, goal.tolist(), strict=True)
    return {name: value for name, value in values if entry.is_list or name in entry.mapping()}


def _pose_goal(entry: Entry, also: tuple[str, ...] = (), **shared: Any) -> PoseGoal:
    fields = entry.mapping((*POSE_KEYS, *_GOAL_KEYS, *also), ["at", *also])
    pose, oriented = pose_of(fields), any(key in fields for key in POSE_KEYS[1:])
    with entry.blamed():
        return PoseGoal(pose if oriented else pose.position, **shared | _goal_keywords(fields))


def _goal_keywords(fields: dict[str, Entry]) -> dict[str, Any]:
    keywords: dict[str, Any] = {key: fields[key].numbers(3) for key in ("direction", "axis") if key in fields}
    keywords |= _numbers(fields, {"position_tolerance": "m", "angle_tolerance": "rad"})
    return keywords | ({"link": fields["link"].text()} if "link" in fields else {})


def _numbers(fields: dict[str, Entry], units: dict[str, str]) -> dict[str, Any]:
    return {key: fields[key].number(unit) for key, unit in units.items() if key in fields}


def _poses(entry: Entry, **shared: Any) -> list[PoseGoal]:
    """A list, or the name of a CSV file."""
    if entry.is_list:
        return [_pose_goal(item, **shared) for item in entry.items()]
    with entry.blamed():
        return read_pose_csv(file_named(entry), **shared)


def read_path(entry: Entry) -> dict[str, Any]:
    """The keywords of `follow_poses`. A list or a file's name stands for `poses` alone."""
    fields = entry.mapping(("poses", *_PATH_UNITS, *_GOAL_KEYS), ["poses"]) if entry.is_mapping else {"poses": entry}
    return {"poses": _poses(fields["poses"], **_goal_keywords(fields)), **_numbers(fields, _PATH_UNITS)}


def read_waypoints(
    entry: Entry, robot: Robot, start: FloatArray, blend: float
) -> tuple[list[tuple[str, Waypoint]], dict[str, Any]]:
    """The named waypoints, and the keywords `pause` and `blend` of `plan_through`."""
    waypoints: list[tuple[str, Waypoint]] = []
    settings: dict[str, dict[str, float]] = {"pause": {"start": 0.0}, "blend": {}}
    for number, item in enumerate(entry.items(), start=1):
        fields = item.mapping(["name", *_WAYPOINT_KINDS, "pause", "blend", *_PATH_UNITS])
        name = fields["name"].text() if "name" in fields else f"waypoint {number}"
        waypoints.append((name, _waypoint(item, fields, robot, waypoints[-1][1] if waypoints else start)))
        for key, value in ({"pause": 0.0, "blend": blend} | _numbers(fields, {"pause": "s", "blend": "m"})).items():
            if settings[key].setdefault(name, value) != value:
                raise item.error(f"waypoints named {name!r} have different {key}s; give them different names")
    return waypoints, {
        key: values for key, values in settings.items() if key == "pause" or any(values.values())
    } if waypoints else {}


def _waypoint(item: Entry, fields: dict[str, Entry], robot: Robot, before: Waypoint) -> Waypoint:
    kinds, keywords = [kind for kind in _WAYPOINT_KINDS if kind in fields], _numbers(fields, _PATH_UNITS)
    if len(kinds) != 1:
        raise item.error("a waypoint needs exactly one of 'joints', 'goal', 'line' and 'arc'")
    entry = fields[kinds[0]]
    with item.blamed():
        if "line" in fields:
            return Line(_pose_goal(entry), **keywords)
        if "arc" in fields:
            goal = _pose_goal(entry, ("via",))
            return Arc(entry.mapping()["via"].numbers(3, "m"), goal, **keywords)
    if keywords:
        raise item.error(f"only a line or an arc takes {next(iter(keywords))!r}")
    if isinstance(before, np.ndarray):
        return read_configuration(entry, robot, before) if "joints" in fields else read_goal(entry, robot, before)
    # The joints that it omits are not known until the waypoint before it has been planned.
    return _part_of_goal(entry, robot, joint_space_of(robot).zero())
