"""The robot of a problem file or an arms file."""

from pathlib import Path
from typing import Any

import robots
from planners.problems.scene import POSE_KEYS, file_named, pose_of
from robots import catalog
from robots.formats.yaml_files import Entry
from robots.model.robot import Robot

_ROBOT_KEYS = (
    *("source", "srdf", "limits", "package_paths", "xacro_args", "joints", "fixed", "tool", "gripper", "base"),
    *("ignore_pairs", "max_velocity", "max_acceleration", "max_jerk"),
)


def _source(entry: Entry) -> str | Path:
    """A bundled robot's name, or a path. A misspelt name stays a name, so that the error lists the bundled ones."""
    path = file_named(entry)
    return entry.text() if catalog.find(entry.text()) or not (path.suffix or path.exists()) else path


def read_robot(entry: Entry, tool: Entry | None = None) -> Robot:
    """`tool` is stated outside the robot's own entry."""
    fields = entry.mapping(_ROBOT_KEYS, needed=["source"]) if entry.is_mapping else {"source": entry}
    if tool and fields.setdefault("tool", tool).text() != tool.text():
        raise tool.error(f"the tool is {tool.text()!r} here, but {fields['tool'].text()!r} in the robot")
    keywords: dict[str, Any] = {}
    for key, value in fields.items():
        if key in ("srdf", "limits"):
            keywords[key] = file_named(value)
        elif key == "package_paths" and value.is_mapping:
            keywords[key] = {name: file_named(folder) for name, folder in value.mapping().items()}
        elif key == "package_paths":
            keywords[key] = [file_named(folder) for folder in (value.items() if value.is_list else [value])]
        elif key == "gripper" and value.is_mapping:
            keywords[key] = {name: joint_numbers(ends) for name, ends in value.mapping().items()}
        elif key in ("joints", "gripper", "tool"):
            keywords[key] = [name.text() for name in value.items()] if value.is_list and key != "tool" else value.text()
        elif key == "xacro_args":
            keywords[key] = {name: word.text() for name, word in value.mapping().items()}
        elif key == "base":
            keywords[key] = pose_of(value.mapping(POSE_KEYS)) if value.is_mapping else value.numbers(3, "m")
        elif key == "ignore_pairs":
            keywords[key] = name_pairs(value)
        elif key != "source":
            keywords[key] = joint_numbers(value)
    with entry.blamed():
        return robots.load(_source(fields["source"]), **keywords)


def joint_numbers(entry: Entry) -> Any:
    """One number, a list or a mapping. The joints' kinds are not known yet, so either kind of unit passes."""

    def number(one: Entry) -> float:
        return one.number("m" if one.text().partition("/")[0].endswith("m") else "rad")

    if entry.is_mapping:
        return {name: number(value) for name, value in entry.mapping().items()}
    return [number(value) for value in entry.items()] if entry.is_list else number(entry)


def name_pairs(entry: Entry) -> list[list[str]]:
    return [[name.text() for name in pair.items()] for pair in entry.items()]
