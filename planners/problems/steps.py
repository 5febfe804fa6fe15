"""The steps of a problem file's program; and its waypoints, tool path or pick, which share their keywords."""

import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from planners.goals.all_of import AllOf
from planners.goals.pose_goal import PoseGoal
from planners.problems.goals import (
    GOAL_KEYS,
    goal_keywords,
    read_configuration,
    read_goal,
    read_named_joints,
    read_partial_goal,
    read_path_goal,
    read_poses,
)
from planners.problems.scene import POSE_KEYS, pose_of, read_obstacle
from planners.programs.step import Step
from planners.programs.steps.any_order import AnyOrder
from planners.programs.steps.arc import Arc
from planners.programs.steps.edit_scene import EditScene
from planners.programs.steps.line import Line
from planners.programs.steps.move import Move
from planners.programs.steps.output import Output
from planners.programs.steps.pick import Pick
from planners.programs.steps.place import Place
from planners.programs.steps.tool_path import ToolPath
from planners.programs.steps.wait import Wait
from robots.errors import listed
from robots.formats.yaml_files import Entry
from robots.model.robot import Robot
from robots.values import FloatArray

Waypoint = FloatArray | dict[str, float] | str | PoseGoal | AllOf | Step

# The unit of each keyword that is a number. That of a rate is the unit of what changes.
_UNITS = {
    **dict.fromkeys(("blend", "approach", "deviation", "tool_speed", "in_speed", "out_speed"), "m"),
    **dict.fromkeys(("max_tool_speed", "max_tool_acceleration"), "m"),
    **dict.fromkeys(("tilt", "angle_deviation"), "rad"),
    **dict.fromkeys(("pause", "timeout", "duration"), "s"),
    **dict.fromkeys(("speed", "effort", "mass"), None),
}
_MOVING = tuple(inspect.signature(Step).parameters)
_ON_A_PATH = ("tool_speed", "deviation", "angle_deviation")
_IN_AND_OUT = ("direction", "out_direction", "axis", "approach", "in_speed", "out_speed", "tilt")
_HANDLING = (*_MOVING, *_IN_AND_OUT, "while_gripping")
_OF_PLAN_PICK = ("to", "pick_at", "place_at", *_IN_AND_OUT, "grasps", "blend", "mass", "gripper")
_WAYPOINT_KINDS = ("joints", "goal", "line", "arc")


def read_keyword(entry: Entry, robot: Robot) -> Any:
    """A key means the same wherever it stands."""
    key = entry.label
    if key in _UNITS:
        return entry.number(_UNITS[key])
    if key in ("direction", "out_direction", "axis"):
        return entry.numbers(3)
    if key in ("pick_at", "place_at"):
        return read_named_joints(entry, robot)
    if key == "to":
        return pose_of(entry.mapping(POSE_KEYS, ["at"])) if entry.is_mapping else entry.numbers(3, "m")
    if key == "while_gripping":
        return [_read_step(item, robot) for item in entry.items()]
    if key == "grasps":
        return read_poses(entry)
    if key == "joints" and entry.is_list:
        return [name.text() for name in entry.items()]
    return entry.integer() if key in ("seed", "retries") else entry.text()


def _keywords(fields: dict[str, Entry], keys: tuple[str, ...], robot: Robot) -> dict[str, Any]:
    return {key: read_keyword(entry, robot) for key, entry in fields.items() if key in keys}


def _move(entry: Entry, robot: Robot) -> tuple[Any, ...]:
    if entry.is_mapping and "any_of" in entry.mapping() and "any_of" not in robot.joint_names:
        return ([read_partial_goal(one, robot) for one in entry.mapping(["any_of"])["any_of"].items()],)
    return (read_partial_goal(entry, robot),)


def _arc(entry: Entry, robot: Robot) -> tuple[Any, ...]:
    goal = read_path_goal(entry, ("via",))
    return entry.mapping()["via"].numbers(3, "m"), goal


def _path(entry: Entry, robot: Robot, also: tuple[str, ...] = ()) -> tuple[Any, ...]:
    """A list or a file's name stands for `poses` alone."""
    fields = entry.mapping(("poses", *GOAL_KEYS, *also), ["poses"]) if entry.is_mapping else {"poses": entry}
    return (read_poses(fields["poses"], **goal_keywords(fields)),)


def _output(entry: Entry, robot: Robot) -> tuple[Any, ...]:
    if not entry.is_mapping or len(entry.mapping()) != 1:
        raise entry.error("an output is one signal and its value, as in {arc: true}")
    ((signal, value),) = entry.mapping().items()
    text = value.text()
    if getattr(value.node, "style", None):
        return signal, text
    if text.lower() in ("true", "false", "yes", "no", "on", "off"):
        return signal, value.flag()
    if re.fullmatch(r"[+-]?[0-9]{1,18}", text):
        return signal, int(text)
    return signal, value.number() if re.match(r"[+-]?\.?[0-9]", text) else text


def _edits(entry: Entry, robot: Robot) -> tuple[Any, ...]:
    return ({name: None if shape.is_null else read_obstacle(shape) for name, shape in entry.mapping().items()},)


class Kind(NamedTuple):
    """`arguments` reads the value of the key that names the kind. `keywords` may stand beside that key."""

    step: Callable[..., Step]
    arguments: Callable[[Entry, Robot], tuple[Any, ...]]
    keywords: tuple[str, ...] = ("name",)


def _items(entry: Entry, robot: Robot) -> tuple[Any, ...]:
    """An item is a step, or a list of steps."""
    return ([read_program(item, robot) if item.is_list else _read_step(item, robot) for item in entry.items()],)


KINDS = {
    "move": Kind(Move, _move, _MOVING),
    "line": Kind(Line, lambda entry, _: (read_path_goal(entry),), _MOVING + _ON_A_PATH),
    "arc": Kind(Arc, _arc, _MOVING + _ON_A_PATH),
    "path": Kind(ToolPath, _path, _MOVING + _ON_A_PATH),
    "wait": Kind(Wait, lambda entry, _: (entry.number("s"),)),
    "output": Kind(Output, _output),
    "edit_scene": Kind(EditScene, _edits),
    "pick": Kind(Pick, lambda entry, _: (entry.text(),), (*_HANDLING, "grasps", "pick_at", "mass", "gripper")),
    "place": Kind(Place, lambda entry, _: (entry.text(),), (*_HANDLING, "to", "place_at")),
    "any_order": Kind(AnyOrder, _items, ()),
}


def read_program(entry: Entry, robot: Robot) -> list[Step]:
    if not (steps := [_read_step(item, robot) for item in entry.items()]):
        raise entry.error("a program is a list of one or more steps")
    return steps


def step_lines(entry: Entry) -> list[str]:
    """Of a program that has been read: the file and line of each step, as they are numbered."""
    if entry.is_list:
        return [line for item in entry.items() for line in step_lines(item)]
    return step_lines(entry.mapping()["any_order"]) if "any_order" in entry.mapping() else [entry.line]


def _read_step(item: Entry, robot: Robot) -> Step:
    if not item.is_mapping:
        raise item.error(f"a step is a mapping with one of {listed(KINDS)}, as in `- move: home`")
    kinds = [key for key in item.mapping() if key in KINDS]
    if len(kinds) != 1:
        found = f"; begin each step with a dash, as this has {listed(kinds)}" if kinds else ""
        raise item.error(f"a step needs exactly one of {listed(KINDS)}{found}")
    fields = Entry(item.node, item.path, f"this {kinds[0]}").mapping((*kinds, *KINDS[kinds[0]].keywords))
    return _step(kinds[0], fields, KINDS[kinds[0]].keywords, robot)


def _step(kind: str, fields: dict[str, Entry], keywords: tuple[str, ...], robot: Robot) -> Step:
    with fields[kind].blamed():
        return KINDS[kind].step(*KINDS[kind].arguments(fields[kind], robot), **_keywords(fields, keywords, robot))


def read_pick(entry: Entry, robot: Robot, start: FloatArray) -> dict[str, Any]:
    """The keywords of `plan_pick`, and `retries`."""
    keys = (*_OF_PLAN_PICK, "retries")
    fields = entry.mapping(("object", *keys), ["object"])
    taught = {key: read_configuration(fields[key], robot, start) for key in ("pick_at", "place_at") if key in fields}
    return {"name": fields["object"].text()} | _keywords(fields, keys, robot) | taught


def read_path(entry: Entry, robot: Robot) -> dict[str, Any]:
    """The keywords of `follow_poses`."""
    (poses,) = _path(entry, robot, _ON_A_PATH)
    return {"poses": poses} | _keywords(entry.mapping() if entry.is_mapping else {}, _ON_A_PATH, robot)


def read_waypoints(
    entry: Entry, robot: Robot, start: FloatArray, blend: float
) -> tuple[list[tuple[str, Waypoint]], dict[str, Any]]:
    """The named waypoints, and the keywords `pause` and `blend` of `plan_through`."""
    waypoints: list[tuple[str, Waypoint]] = []
    settings: dict[str, dict[str, float]] = {"pause": {"start": 0.0}, "blend": {}}
    for number, item in enumerate(entry.items(), start=1):
        fields = item.mapping(["name", *_WAYPOINT_KINDS, "pause", "blend", *_ON_A_PATH])
        name = fields["name"].text() if "name" in fields else f"waypoint {number}"
        waypoints.append((name, _waypoint(item, fields, robot, waypoints[-1][1] if waypoints else start)))
        for key, value in ({"pause": 0.0, "blend": blend} | _keywords(fields, ("pause", "blend"), robot)).items():
            if settings[key].setdefault(name, value) != value:
                raise item.error(f"waypoints named {name!r} have different {key}s; give them different names")
    if not any(settings["blend"].values()):
        del settings["blend"]
    return waypoints, settings if waypoints else {}


def _waypoint(item: Entry, fields: dict[str, Entry], robot: Robot, before: Waypoint) -> Waypoint:
    kinds = [kind for kind in _WAYPOINT_KINDS if kind in fields]
    if len(kinds) != 1:
        raise item.error("a waypoint needs exactly one of 'joints', 'goal', 'line' and 'arc'")
    if kinds[0] in ("line", "arc"):
        return _step(kinds[0], fields, _ON_A_PATH, robot)
    if keywords := _keywords(fields, _ON_A_PATH, robot):
        raise item.error(f"only a line or an arc takes {next(iter(keywords))!r}")
    entry = fields[kinds[0]]
    if isinstance(before, np.ndarray):
        return read_configuration(entry, robot, before) if "joints" in fields else read_goal(entry, robot, before)
    # The joints that it omits are not known until the waypoint before it has been planned.
    return read_partial_goal(entry, robot)
