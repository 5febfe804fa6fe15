"""The robot of a problem file or an arms file."""

from pathlib import Path
from typing import Any

import robots
from planners.problems.scene import file_named, placement_of, read_shape
from robots import catalog
from robots.errors import listed
from robots.formats.yaml_files import Entry
from robots.model.robot import Robot

_SOURCES = ("source", "rail", "combine")
_ADDITIONS = ("with_tool", "mounted_on")
_RATES = ("max_velocity", "max_acceleration", "max_jerk")
_MAX_PARTS = 64
_LOAD_KEYS = (
    *("source", "srdf", "limits", "package_paths", "xacro_args", "joints", "fixed", "tool", "gripper", "base"),
    *("ignore_pairs", *_RATES, "max_effort"),
)


def _source(entry: Entry) -> str | Path:
    """A bundled robot's name, or a path. A misspelt name stays a name, so that the error lists the bundled ones."""
    path = file_named(entry)
    return entry.text() if catalog.find(entry.text()) or not (path.suffix or path.exists()) else path


def read_robot(entry: Entry, tool: Entry | None = None) -> Robot:
    """`tool` is stated outside the robot's own entry."""
    given = entry.mapping((*_LOAD_KEYS, *_SOURCES[1:], *_ADDITIONS)) if entry.is_mapping else {"source": entry}
    sources = [key for key in _SOURCES if key in given]
    if len(sources) != 1:
        raise entry.error(f"{entry.label} needs exactly one of {listed(_SOURCES)}")
    if sources == ["source"]:
        robot = _loaded(
            entry,
            {key: value for key, value in given.items() if key not in _ADDITIONS},
            None if "with_tool" in given else tool,
        )
    else:
        entry.mapping((*sources, *_ADDITIONS))
        robot = _rail(given["rail"]) if "rail" in given else _combined(given["combine"])
    tools = given.get("with_tool")
    for one in [] if tools is None else tools.items() if tools.is_list else [tools]:
        robot = _with_tool(robot, one)
    robot = _mounted(robot, given["mounted_on"]) if "mounted_on" in given else robot
    if tool and tool.text() != robot.tool:
        raise tool.error(f"the tool is {tool.text()!r} here, but {robot.tool!r} in the robot")
    return robot


def _rail(entry: Entry) -> Robot:
    fields = entry.mapping(("length", "axis", "base", *_RATES), ["length"]) if entry.is_mapping else {"length": entry}
    keywords: dict[str, Any] = {key: fields[key].number("m") for key in ("length", *_RATES) if key in fields}
    keywords |= {"axis": fields["axis"].numbers(3)} if "axis" in fields else {}
    with entry.blamed():
        return robots.rail(**keywords, base=placement_of(fields["base"]) if "base" in fields else None)


def _combined(entry: Entry) -> Robot:
    if len(parts := entry.mapping()) > _MAX_PARTS:
        raise entry.error(f"combine has more than {_MAX_PARTS} parts, which is the limit")
    with entry.blamed():
        return robots.combine({name: read_robot(part) for name, part in parts.items()})


def _with_tool(robot: Robot, entry: Entry) -> Robot:
    fields = entry.mapping(["shapes", "gripper", "tcp", "at", "link", "mass"])
    if "shapes" in fields and "gripper" in fields:
        raise entry.error("a tool has shapes or a gripper, but not both; with_tool takes a list of tools")
    keywords: dict[str, Any] = {key: placement_of(fields[key]) for key in ("tcp", "at") if key in fields}
    keywords |= {"link": fields["link"].text()} if "link" in fields else {}
    keywords |= {"mass": fields["mass"].number()} if "mass" in fields else {}
    if shapes := fields.get("shapes"):
        keywords["tool"] = [read_shape(shape) for shape in (shapes.items() if shapes.is_list else [shapes])]
    elif "gripper" in fields:
        keywords["tool"] = read_robot(fields["gripper"])
    with entry.blamed():
        return robot.with_tool(**keywords)


def _mounted(robot: Robot, entry: Entry) -> Robot:
    fields = entry.mapping(["robot", "link", "at"], ["robot"])
    link, at = fields.get("link"), fields.get("at")
    with entry.blamed():
        return robot.mounted_on(
            read_robot(fields["robot"]), link=link.text() if link else None, at=placement_of(at) if at else None
        )


def _loaded(entry: Entry, fields: dict[str, Entry], tool: Entry | None) -> Robot:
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
            keywords[key] = placement_of(value)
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
