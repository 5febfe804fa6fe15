"""Problem files: a robot, a scene, a start and a motion, in YAML. docs/formats.md describes them."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import robots
from cspace.space import Space, with_margins
from planners.errors import PlanningError, prefixed
from planners.goals.all_of import AllOf
from planners.goals.pose_goal import PoseGoal
from planners.problems.constraints import with_constraints
from planners.problems.goals import read_configuration, read_goal
from planners.problems.options import options_in
from planners.problems.robot import name_pairs, read_robot
from planners.problems.scene import file_named, read_obstacle
from planners.problems.steps import Waypoint, read_path, read_pick, read_program, read_waypoints, step_lines
from planners.programs.calls import follow_poses, plan, plan_pick
from planners.programs.options import OPTION_NAMES
from planners.programs.pick_plan import PickPlan
from planners.programs.program import Program, plan_program
from planners.programs.step import Step
from planners.programs.waypoints import plan_through
from robots.arguments import explains_arguments
from robots.errors import ModelError, listed
from robots.formats.yaml_files import Entry, read_yaml
from robots.geometry.shapes import Shape
from robots.model.robot import Robot, joint_space_of
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

VERSION = 1

SPACE_KEYS = ("scene", "moveit_scene", "margin", "self_margin", "margins", "allow")
_MOTIONS = ("goal", "goals", "waypoints", "path", "pick", "program")
_KEYS = (
    "version",
    "robot",
    *SPACE_KEYS,
    "hold",
    "cone",
    "constraints",
    "start",
    *_MOTIONS,
    "blend",
    *sorted(OPTION_NAMES),
)


@dataclass(frozen=True)
class Problem:
    """What a problem file says. Of `goals`, `waypoints`, `path`, `pick` and `program`, all but one are empty."""

    space: Space
    start: FloatArray
    goals: list[FloatArray | PoseGoal | AllOf]
    waypoints: list[tuple[str, Waypoint]]
    # Keywords of `planners.plan`, or of `plan_through` if there are waypoints.
    options: dict[str, Any]
    # Keywords of `planners.plan_pick`.
    pick: dict[str, Any] = field(default_factory=dict)
    retries: int = 1
    # Keywords of `planners.follow_poses`. Without a start, a path may begin in any posture.
    path: dict[str, Any] = field(default_factory=dict)
    has_start: bool = True
    program: list[Step] = field(default_factory=list)
    # For each step, its file and line.
    step_lines: list[str] = field(default_factory=list)

    def plan_program(self) -> Program:
        """The file's `program`, for `run_program`."""
        if not self.program:
            raise PlanningError("the problem has no 'program'")
        try:
            return plan_program(self.space, self.start, self.program, **self.options)
        except PlanningError as error:
            if error.step is None or not self.step_lines:
                raise
            raise prefixed(self.step_lines[error.step], error) from None

    def plan(self) -> Trajectory:
        """The motion that the file asks for, with its settings."""
        if self.program:
            return self.plan_program().trajectory
        if self.pick:
            return plan_of(self, self.start, self.options.get("speed", 1.0)).trajectory
        if self.path:
            return follow_poses(self.space, self.start if self.has_start else None, **self.path, **self.options)
        if self.waypoints:
            return plan_through(self.space, [("start", self.start), *self.waypoints], **self.options)
        if not self.goals:
            raise PlanningError("the problem has no 'goal', 'goals', 'waypoints', 'path', 'pick' or 'program'")
        return plan(self.space, self.start, self.goals, **self.options)


@explains_arguments
def load_problem(path: str | os.PathLike[str]) -> Problem:
    """Read a problem file, as the commands do. The result has `space`, `start`, `goals`, `options` and `plan()`.

    For a file with a `program`, `plan_program()` gives the `Program`.

    Examples:
        >>> problem = planners.load_problem("examples/wall.yaml")
        >>> list(problem.space.scene), problem.space.margin, bool(problem.plan().proof)
        (['table', 'wall'], 0.02, True)
    """
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"load_problem needs the path of a YAML file, not a {type(path).__name__}")
    return read_problem(Path(path), motion=False)


def for_simulators(problem: Problem) -> dict[str, Any]:
    return {"start": problem.start, "scene": problem.space.scene, "ignore_pairs": list(problem.space.ignored_pairs)}


def plan_of(problem: Problem, start: FloatArray, speed: float = 1.0) -> PickPlan:
    options: dict[str, Any] = problem.options | {"speed": speed}
    return plan_pick(problem.space, start, **problem.pick, **options)


def check_version(top: Entry, kind: str, known: int) -> None:
    version = top.mapping().get("version")
    if version and version.integer() != known:
        raise version.error(f"this is {kind} of version {version.text()}, and this cspace reads version {known}")


def is_problem_file(source: str) -> bool:
    return Path(source).suffix.lower() in (".yaml", ".yml")


def read_source(source: str, **keywords: Any) -> Problem:
    """A problem file, which need ask for no motion; or a robot, which `keywords` load, in an empty scene."""
    if is_problem_file(source):
        return read_problem(Path(source), motion=False)
    robot = robots.load(source, **keywords)
    return Problem(Space(robot), joint_space_of(robot).zero(), [], [], {})


def read_problem(path: Path, motion: bool = True, pick: bool = False) -> Problem:
    """Without `motion`, the file may leave out its start and goal. With `pick`, it must ask for one."""
    top = read_yaml(path)
    check_version(top, "a problem file", VERSION)
    needed = ["robot", "start"] if motion and "path" not in top.mapping() else ["robot"]
    fields = top.mapping(_KEYS, [*needed, "pick"] if pick else needed)
    asked = [key for key in fields if key in _MOTIONS]
    if len(asked) > 1:
        raise fields[asked[-1]].error(f"the file needs exactly one of {listed(_MOTIONS)}, but has {listed(asked)}")
    if motion and not asked:
        raise top.error(f"the file needs exactly one of {listed(_MOTIONS)}")
    robot = read_robot(fields["robot"])
    start = read_configuration(fields["start"], robot, None) if "start" in fields else joint_space_of(robot).zero()
    inside = np.clip(start, robot.lower, robot.upper)
    goals = fields["goals"].items() if "goals" in fields else [fields["goal"]] if "goal" in fields else []
    space = _constrained(_holding(read_space(fields, top, robot), fields.get("hold"), start), fields.get("cone"))
    space = with_constraints(space, fields.get("constraints"))
    blend = fields["blend"].number("m") if "blend" in fields else 0.0
    waypoints, settings = (
        read_waypoints(fields["waypoints"], robot, inside, blend) if "waypoints" in fields else ([], {})
    )
    job = read_pick(fields["pick"], robot, inside) if "pick" in fields else {}
    if "blend" in fields and not waypoints:
        raise fields["blend"].error("'blend' here is for waypoints; a pick or a step takes its own")
    return Problem(
        space,
        start,
        [read_goal(goal, robot, inside) for goal in goals],
        waypoints,
        options_in(fields, space) | settings,
        retries=job.pop("retries", 1),
        pick=job,
        path=read_path(fields["path"], robot) if "path" in fields else {},
        has_start="start" in fields,
        program=read_program(fields["program"], robot) if "program" in fields else [],
        step_lines=step_lines(fields["program"]) if "program" in fields else [],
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
        fields = held.mapping(["link", "touch", "mass"])
        hands = fields.get("link")
        link = None if hands is None else [one.text() for one in hands.items()] if hands.is_list else hands.text()
        touch = [one.text() for one in fields["touch"].items()] if "touch" in fields else None
        mass = fields["mass"].number() if "mass" in fields else None
        with held.blamed():
            space = space.attach(name, start, link=link, touch=touch, mass=mass)
    return space


def read_space(fields: dict[str, Entry], top: Entry, robot: Robot) -> Space:
    margins: dict[str, Any] = {key: fields[key].number("m") for key in ("margin", "self_margin") if key in fields}
    shapes = _obstacles(fields["scene"]) if "scene" in fields else {}
    with (fields.get("moveit_scene") or fields.get("margin") or top).blamed():
        if "moveit_scene" in fields:
            space = Space.from_moveit(robot, file_named(fields["moveit_scene"]), **margins)
        else:
            space = Space(robot, **margins)
    with (fields.get("allow") or fields.get("scene") or top).blamed():
        space = space.with_scene(space.scene | shapes, allow=name_pairs(fields["allow"]) if "allow" in fields else ())
    if "margins" not in fields:
        return space
    by_name: dict[Any, float] = {}
    for name, entry in fields["margins"].mapping().items():
        if entry.is_mapping:
            by_name |= {(name, other): value.number("m") for other, value in entry.mapping().items()}
        else:
            by_name[name] = entry.number("m")
    with fields["margins"].blamed():
        return with_margins(space, by_name)


def _obstacles(scene: Entry) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {}
    for name, entry in scene.mapping().items():
        if "robot" not in entry.mapping():
            own = {name: read_obstacle(entry)}
        else:
            fields = entry.mapping(["robot", "joints"])
            other = read_robot(fields["robot"])
            q = (
                read_configuration(fields["joints"], other, None)
                if "joints" in fields
                else joint_space_of(other).zero()
            )
            own = {name + link.removeprefix(other.name): shape for link, shape in other.shapes_at(q).items()}
        if taken := own.keys() & shapes.keys():
            raise entry.error(f"two obstacles are named {min(taken)!r}")
        shapes |= own
    return shapes
