"""Problem files: a robot, a scene, a start and a goal, in YAML. docs/formats.md describes them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import robots
from cspace.space import Space
from planners.inverse_kinematics.pose_goal import PoseGoal
from planners.problems.robot import joint_numbers, name_pairs, read_robot
from planners.problems.scene import POSE_KEYS, file_named, pose_of, read_shape
from planners.search.a_star import AStar
from planners.search.aorrtc import Anytime
from planners.search.rrt_connect import rrt, rrt_connect
from planners.timing.profiles import profile_named
from robots.errors import unknown
from robots.formats.yaml_files import Entry, read_yaml
from robots.model.configuration import as_configuration
from robots.model.robot import Robot, joint_space_of
from robots.values import FloatArray

VERSION = 1

SPACE_KEYS = ("scene", "moveit_scene", "margin", "self_margin", "allow")
_KEYS = (
    *("version", "robot", *SPACE_KEYS, "hold", "cone"),
    *("start", "goal", "goals", "waypoints", "pick"),
    *("planner", "profile", "effort", "speed", "duration", "recover", "seed", "timeout"),
)
_PLANNERS = {"rrt_connect": rrt_connect, "rrt": rrt, "anytime": Anytime()}


@dataclass(frozen=True)
class Problem:
    space: Space
    start: FloatArray
    goals: list[FloatArray | PoseGoal]
    waypoints: list[tuple[str, FloatArray]]
    # Keywords of `planners.plan`, or of `plan_through` if there are waypoints.
    options: dict[str, Any]
    # Keywords of `planners.plan_pick`.
    pick: dict[str, Any] = field(default_factory=dict)
    retries: int = 1

    @property
    def for_simulators(self) -> dict[str, Any]:
        return {"start": self.start, "scene": self.space.scene, "ignore_pairs": list(self.space.ignored_pairs)}


def check_version(top: Entry, kind: str, known: int) -> None:
    version = top.mapping().get("version")
    if version and version.integer() != known:
        raise version.error(f"this is {kind} of version {version.text()}, and this cspace reads version {known}")


def read_source(source: str, **keywords: Any) -> Problem:
    """A problem file, which need ask for no motion; or a robot, which `keywords` load, in an empty scene."""
    if Path(source).suffix.lower() in (".yaml", ".yml"):
        return read_problem(Path(source), motion=False)
    robot = robots.load(source, **keywords)
    return Problem(Space(robot), joint_space_of(robot).zero(), [], [], {})


def read_problem(path: Path, motion: bool = True, pick: bool = False) -> Problem:
    """Without `motion`, the file may leave out its start and goal. With `pick`, it must ask for one."""
    top = read_yaml(path)
    check_version(top, "a problem file", VERSION)
    fields = top.mapping(_KEYS, needed=["robot", *["start"] * motion, *["pick"] * pick])
    asked = sum(key in fields for key in ("goal", "goals", "waypoints", "pick"))
    if asked > 1 or (motion and not asked):
        raise top.error("the file needs exactly one of 'goal', 'goals', 'waypoints' and 'pick'")
    robot = read_robot(fields["robot"])
    start = _configuration(fields["start"], robot, None) if "start" in fields else joint_space_of(robot).zero()
    inside = np.clip(start, robot.lower, robot.upper)
    goals = fields["goals"].items() if "goals" in fields else [fields["goal"]] if "goal" in fields else []
    space, options = (
        _constrained(_holding(read_space(fields, top, robot), fields.get("hold"), start), fields.get("cone")),
        _options(fields),
    )
    waypoints: list[tuple[str, FloatArray]] = []
    for number, entry in enumerate(fields["waypoints"].items() if "waypoints" in fields else (), start=1):
        waypoint = entry.mapping(["name", "joints", "pause"], ["joints"])
        name = waypoint["name"].text() if "name" in waypoint else f"waypoint {number}"
        waypoints.append((name, _configuration(waypoint["joints"], robot, waypoints[-1][1] if waypoints else inside)))
        pause = waypoint["pause"].number("s") if "pause" in waypoint else 0.0
        if options.setdefault("pause", {"start": 0.0}).setdefault(name, pause) != pause:
            raise entry.error(f"waypoints named {name!r} have different pauses; give them different names")
    job = _pick(fields["pick"], robot, inside) if "pick" in fields else {}
    retries = job.pop("retries", 1)
    return Problem(space, start, [_goal(goal, robot, inside) for goal in goals], waypoints, options, job, retries)


def _pick(entry: Entry, robot: Robot, start: FloatArray) -> dict[str, Any]:
    known = ("object", "to", "pick_at", "place_at", "direction", "axis", "approach", "retries")
    job: dict[str, Any] = {}
    for key, value in entry.mapping(known, ["object"]).items():
        if key == "object":
            job["name"] = value.text()
        elif key == "to":
            job[key] = pose_of(value.mapping(POSE_KEYS, ["at"])) if value.is_mapping else value.numbers(3, "m")
        elif key in ("pick_at", "place_at"):
            job[key] = _configuration(value, robot, start)
        else:
            job[key] = (
                value.integer() if key == "retries" else value.number("m") if key == "approach" else value.numbers(3)
            )
    return job


def _goal(entry: Entry, robot: Robot, start: FloatArray) -> FloatArray | PoseGoal:
    if not entry.is_mapping or "at" not in entry.mapping() or "at" in robot.joint_names:
        return _configuration(entry, robot, start)
    fields = entry.mapping((*POSE_KEYS, "direction", "axis", "link", "position_tolerance", "angle_tolerance"))
    keywords: dict[str, Any] = {key: fields[key].numbers(3) for key in ("direction", "axis") if key in fields}
    keywords |= {
        key: fields[key].number(unit)
        for key, unit in (("position_tolerance", "m"), ("angle_tolerance", "rad"))
        if key in fields
    }
    pose, oriented = pose_of(fields), any(key in fields for key in POSE_KEYS[1:])
    with entry.blamed():
        return PoseGoal(
            pose if oriented else pose.position, link=fields["link"].text() if "link" in fields else None, **keywords
        )


def _constrained(space: Space, entry: Entry | None) -> Space:
    if entry is None:
        return space
    fields = entry.mapping(["direction", "angle", "axis", "link"], ["direction", "angle"])
    axis = fields["axis"].numbers(3) if "axis" in fields else (0, 0, 1)
    link = fields["link"].text() if "link" in fields else None
    with entry.blamed():
        return space.with_cone(fields["direction"].numbers(3), fields["angle"].number("rad"), axis=axis, link=link)


def _holding(space: Space, entry: Entry | None, start: FloatArray) -> Space:
    for name, held in (entry.mapping() if entry else {}).items():
        fields = held.mapping(["link", "touch"])
        link = fields["link"].text() if "link" in fields else None
        touch = [one.text() for one in fields["touch"].items()] if "touch" in fields else None
        with held.blamed():
            space = space.attach(name, start, link=link, touch=touch)
    return space


def _configuration(entry: Entry, robot: Robot, others: FloatArray | None) -> FloatArray:
    """Joints that a start does not name are at zero, and those that a goal does not name are as at the start."""
    units = dict(zip(robot.joint_names, robot.units, strict=True))
    given: Any
    if entry.is_mapping:
        given = {name: value.number(units[name]) if name in units else 0.0 for name, value in entry.mapping().items()}
    elif entry.is_list:
        values = entry.items()
        given = [value.number(unit) for value, unit in zip(values, robot.units, strict=False)] + [0.0] * (
            len(values) - len(units)
        )
    else:
        given = entry.text()
    with entry.blamed():
        return as_configuration(robot, given, "it", others=joint_space_of(robot).zero() if others is None else others)


def read_space(fields: dict[str, Entry], top: Entry, robot: Robot) -> Space:
    margins: dict[str, Any] = {key: fields[key].number("m") for key in ("margin", "self_margin") if key in fields}
    shapes = {name: read_shape(entry) for name, entry in fields["scene"].mapping().items()} if "scene" in fields else {}
    with (fields.get("moveit_scene") or fields.get("margin") or top).blamed():
        if "moveit_scene" in fields:
            space = Space.from_moveit(robot, file_named(fields["moveit_scene"]), **margins)
        else:
            space = Space(robot, **margins)
    with (fields.get("allow") or fields.get("scene") or top).blamed():
        return space.with_scene(space.scene | shapes, allow=name_pairs(fields["allow"]) if "allow" in fields else ())


def _options(fields: dict[str, Entry]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if "seed" in fields:
        options["seed"] = fields["seed"].integer()
    for key, unit in (("timeout", "s"), ("duration", "s"), ("effort", None), ("speed", None)):
        if key in fields:
            options[key] = fields[key].number(unit)
    if "recover" in fields:
        options["recover"] = fields["recover"].flag()
    if "profile" in fields:
        options["profile"] = fields["profile"].text()
        with fields["profile"].blamed():
            profile_named(options["profile"])
    planner = fields.get("planner")
    if planner and planner.is_mapping:
        grid = planner.mapping(["astar"], ["astar"])["astar"].mapping(["joints", "resolution"], ["resolution"])
        joints = [joint.text() for joint in grid["joints"].items()] if "joints" in grid else None
        options["planner"] = AStar(joints, joint_numbers(grid["resolution"]))
    elif planner and planner.text() in _PLANNERS:
        options["planner"] = _PLANNERS[planner.text()]
    elif planner:
        raise planner.error(unknown("planner", planner.text(), [*_PLANNERS, "astar: {joints, resolution}"]))
    return options
