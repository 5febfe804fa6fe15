"""Saving an edited problem as a new file. What was not edited stays as its own file has it, with its comments."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import robots
from cspace.constraints.conditions import Conditions
from cspace.space import Space, given_margin, given_self_margin, validator_of
from planners.errors import PlanningError
from planners.problems import constraints, spelling
from planners.problems.problem import VERSION, Problem, read_problem
from planners.problems.scene import POSE_KEYS
from planners.programs.step import Step
from planners.programs.steps.any_order import AnyOrder
from robots import catalog
from robots.formats.files import read_text, replacing
from robots.formats.yaml_files import MAX_YAML_BYTES, Entry, Revised, parse_yaml
from robots.geometry.shapes import Shape
from robots.model.robot import Robot, joint_space_of
from robots.values import FloatArray

# Stands for a robot that was made in Python, whose files are not known.
UNKNOWN_ROBOT = "YOUR_ROBOT.urdf"


@dataclass(frozen=True, eq=False)
class Origin:
    """A problem as it was opened, and the file or the `robot` entry that it came from."""

    problem: Problem
    top: Entry | None = None
    robot: Any = None
    text: str = ""

    @classmethod
    def of_file(cls, problem: Problem, path: Path) -> Origin:
        text = read_text(path, MAX_YAML_BYTES).replace("\r\n", "\n").replace("\r", "\n")
        return cls(problem, parse_yaml(text, path.absolute()), text=text)

    @property
    def folder(self) -> Path:
        """Where a copy must go, for the relative paths in it to hold."""
        return self.top.path.parent if self.top else Path.cwd()

    @property
    def fields(self) -> dict[str, Entry]:
        return self.top.mapping() if self.top else {}

    @property
    def obstacles(self) -> dict[str, Entry]:
        return self.fields["scene"].mapping() if "scene" in self.fields else {}

    def owns(self, name: str) -> bool:
        """False for an obstacle that a MoveIt scene or another robot brings, which has no entry to change."""
        if not self.top or name not in self.problem.space.scene:
            return True
        return name in self.obstacles and "robot" not in self.obstacles[name].mapping()


def robot_entry(source: str, keywords: Mapping[str, Any]) -> Any:
    """For `robots.load(source, **keywords)` in the working folder."""
    given = {key: value if isinstance(value, dict) else _paths(value) for key, value in keywords.items()}
    return {"source": source} | given if given else source


def _paths(value: Any) -> Any:
    return [os.fspath(one) for one in value] if isinstance(value, list) else os.fspath(value)


def save_problem(problem: Problem, origin: Origin, path: Path, originals: Mapping[Step, Step] | None = None) -> bool:
    """The path must be in the origin's folder. It gives False if the robot has to be filled in by hand.

    `originals` gives, for each step that was edited, the step of the origin that it was made from.
    """
    try:
        from robots.formats.yaml_writing import written
    except ImportError:
        raise PlanningError("saving needs an extra: pip install ruamel.yaml") from None
    geometry = spelling.Geometry()
    document = _document(problem, origin, geometry, originals or {})
    is_whole = document["robot"] != UNKNOWN_ROBOT
    for name, text in geometry.files.items():
        with replacing(path.with_name(name)) as scratch:
            scratch.write_text(text, encoding="utf-8")
    with replacing(path) as scratch:
        scratch.write_text(written(document, origin.top, origin.text), encoding="utf-8")
        if is_whole:
            read_problem(scratch, motion=False)
    return is_whole


def _revised(entry: Entry | None, old: Any, new: Any) -> Any:
    """The entry, with only what differs between two spellings: that of its old value, and that of the new."""
    if entry is not None and old == new:
        return entry
    if not (entry and entry.is_mapping and isinstance(old, dict) and isinstance(new, dict) and old.keys() & new.keys()):
        return new
    changed = [key for key in new | old if key not in old or key not in new or old[key] != new[key]]
    # A file has three ways to give an orientation.
    gone = {*changed, *(POSE_KEYS[1:] if "rpy" in changed else ())} - new.keys()
    fields = entry.mapping()
    kept = {key: value for key, value in fields.items() if key not in gone}
    return kept | {key: _revised(fields.get(key), old.get(key), new[key]) for key in changed if key in new}


def _document(
    problem: Problem, origin: Origin, geometry: spelling.Geometry, originals: Mapping[Step, Step]
) -> dict[str, Any]:
    space, before, fields = problem.space, origin.problem, origin.fields
    document: dict[str, Any] = {"version": VERSION} | (fields or _settings(problem, origin.robot, geometry))
    if not origin.top:
        document |= _pairs(space)
    elif deleted := before.space.scene.keys() - space.scene.keys():
        document |= _pairs_without(deleted, fields)
    has_moved = not (origin.top and np.array_equal(problem.start, before.start))
    document["scene"] = _scene(problem, origin, geometry, has_moved)
    if has_moved or ("start" not in fields and (problem.has_start or not problem.path)):
        document["start"] = _joints(space.robot, problem.start, fields.get("start"))
    if has_moved or problem.goals is not before.goals:
        document |= _goals(problem, origin)
    if problem.waypoints and has_moved:
        document["waypoints"] = [
            _waypoint(space.robot, entry, waypoint)
            for entry, (_, waypoint) in zip(fields["waypoints"].items(), problem.waypoints, strict=True)
        ]
    if problem.pick and (has_moved or problem.pick is not before.pick):
        document["pick"] = _pick(problem, origin, has_moved)
    if not origin.top or problem.program is not before.program:
        entries = dict(_entries(before.program, fields["program"].items())) if "program" in fields else {}
        document["program"] = [_step(space.robot, step, entries, originals, geometry) for step in problem.program]
    return {key: value for key, value in document.items() if value not in (None, {}, [])}


def _joints(robot: Robot, q: FloatArray, old: Entry | None) -> Any:
    named = spelling.joint_values(robot, q)
    return list(named.values()) if old and old.is_list else named


def _goals(problem: Problem, origin: Origin) -> dict[str, Any]:
    robot, fields, before = problem.space.robot, origin.fields, origin.problem.goals
    entries = fields["goals"].items() if "goals" in fields else [fields["goal"]] if "goal" in fields else []
    goals = []
    for row, goal in enumerate(problem.goals):
        entry = entries[row] if row < len(entries) else None
        # A joint that a goal omits is as at the start, so with another start it must be spelt out.
        if isinstance(goal, np.ndarray):
            goals.append(_joints(robot, goal, entry))
        else:
            old = spelling.goal(robot, before[row]) if entry else None
            goals.append(_revised(entry, old, spelling.goal(robot, goal)))
    return {"goal": goals[0], "goals": None} if len(goals) == 1 else {"goal": None, "goals": goals}


def _entries(steps: Sequence[Step], entries: Sequence[Entry]) -> Iterator[tuple[Step, Entry]]:
    for step, entry in zip(steps, entries, strict=True):
        yield step, entry
        if isinstance(step, AnyOrder):
            for item, own in zip(step.items, entry.mapping()["any_order"].items(), strict=True):
                yield from _entries(item, own.items() if own.is_list else [own])


def _step(
    robot: Robot, step: Step, entries: dict[Step, Entry], originals: Mapping[Step, Step], geometry: spelling.Geometry
) -> Any:
    if step in entries:
        return entries[step]
    if (original := originals.get(step)) not in entries:
        return spelling.step(robot, step, geometry)
    entry = entries[original]
    if isinstance(step, AnyOrder):
        items = [[_step(robot, one, entries, originals, geometry) for one in item] for item in step.items]
        return Revised(entry, {"any_order": [item[0] if len(item) == 1 else item for item in items]})
    # Its shapes are not edited, so their files need not be written.
    return Revised(
        entry, _revised(entry, *(spelling.step(robot, one, spelling.Geometry()) for one in (original, step)))
    )


def _settings(problem: Problem, robot: Any, geometry: spelling.Geometry) -> dict[str, Any]:
    """All that an edit cannot change, for a problem that has no file."""
    space, validator = problem.space, validator_of(problem.space)
    settings = {
        "robot": robot or _bundled(space.robot),
        "margin": given_margin(space),
        "self_margin": given_self_margin(space),
    }
    for record in (cone.record for cone in validator.cones):
        if (key := record.tag.lower()) in settings:
            raise PlanningError(f"a problem file holds one {key}, and this space has more")
        settings[key] = fields = dict[str, Any](record.fields)
        if "angle" in fields:
            fields["angle"] = spelling.angle(fields["angle"])
    given = [one.specification for one in validator.constraints if isinstance(one, Conditions)]
    settings["constraints"] = list(filter(None, (constraints.spelt(one, geometry) for one in given)))
    settings["hold"] = {
        name: {"link": [link for link, _ in load.grips] if load.others else load.link, "touch": sorted(load.touch)}
        | ({} if load.mass is None else {"mass": load.mass})
        for name, load in validator.held.items()
    }
    options = {key: value for key, value in problem.options.items() if key != "planner" and value is not None}
    return settings | {key: spelling.keyword(space.robot, key, value) for key, value in options.items()}


def _bundled(robot: Robot) -> str:
    for name in catalog.names():
        known = robots.load(name)
        if known.digest == robot.digest and np.array_equal(joint_space_of(known).limits, joint_space_of(robot).limits):
            return name if known.tool == robot.tool else UNKNOWN_ROBOT
    return UNKNOWN_ROBOT


def _pairs_without(deleted: set[str], fields: dict[str, Entry]) -> dict[str, Any]:
    pairs = fields["allow"].items() if "allow" in fields else []
    margins = {
        name: {other: one for other, one in entry.mapping().items() if other not in deleted}
        if entry.is_mapping
        else entry
        for name, entry in (fields["margins"].mapping() if "margins" in fields else {}).items()
        if name not in deleted
    }
    return {
        "allow": [pair for pair in pairs if deleted.isdisjoint(name.text() for name in pair.items())],
        "margins": {name: margin for name, margin in margins.items() if margin},
    }


def _pairs(space: Space) -> dict[str, Any]:
    """Less those that name an obstacle which is gone."""
    names, margins = {*space.robot.links, *space.robot.groups, *space.scene, *space.held}, dict[str, Any]()
    margins |= {name: margin for name, margin in space.margins.items() if isinstance(name, str) and name in names}
    for pair, margin in space.margins.items():
        if not isinstance(pair, str) and names.issuperset(pair):
            first, second = sorted(pair, key=lambda name: isinstance(margins.get(name), float))
            if not isinstance(margins.setdefault(first, {}), dict):
                raise PlanningError(f"a problem file cannot hold margins for {first!r}, {second!r} and their pair")
            margins[first][second] = margin
    return {"allow": sorted(space.allow), "margins": margins}


def _scene(problem: Problem, origin: Origin, geometry: spelling.Geometry, has_moved: bool) -> dict[str, Any]:
    space, before, entries = problem.space, origin.problem.space, origin.obstacles
    scene: dict[str, Any] = {name: entry for name, entry in entries.items() if "robot" in entry.mapping()}
    shapes = {name: shape for name, shape in space.scene.items() if origin.owns(name)}
    for name, load in validator_of(space).held.items():
        # What a MoveIt scene attaches, it attaches again.
        if not origin.top or ("hold" in origin.fields and name in origin.fields["hold"].mapping()):
            if not origin.top or name in entries:
                shapes[name] = load.shape.moved(space.robot.fk(problem.start, load.link) @ load.shape.at)
            elif has_moved:
                raise PlanningError(
                    f"the held object {name!r} is placed by another file, so this start cannot be saved"
                )
    for name, shape in shapes.items():
        old: Shape | None = (before.scene.get(name) or before.held.get(name)) if name in entries else None
        if old is not None and (old == shape or (name in space.held and not has_moved)):
            scene[name] = entries[name]
        elif old is not None and name in space.held:
            kept = {key: value for key, value in entries[name].mapping().items() if key not in POSE_KEYS}
            scene[name] = kept | spelling.pose(shape.at)
        elif old is not None and old.content_digest == shape.content_digest:
            scene[name] = _revised(entries[name], spelling.pose(old.at), spelling.pose(shape.at))
        else:
            scene[name] = spelling.obstacle(shape, geometry)
    return {name: scene[name] for name in (*entries, *scene) if name in scene}


def _waypoint(robot: Robot, entry: Entry, waypoint: Any) -> Any:
    if not isinstance(waypoint, np.ndarray):
        return entry
    kept = {key: value for key, value in entry.mapping().items() if key != "goal"}
    return Revised(entry, kept | {"joints": _joints(robot, waypoint, kept.get("joints"))})


def _pick(problem: Problem, origin: Origin, has_moved: bool) -> dict[str, Any]:
    robot, job = problem.space.robot, problem.pick
    fields = origin.fields["pick"].mapping() if origin.top else {}
    keys: dict[str, Any] = fields.copy() or {"object": job["name"]}
    for key, value in job.items():
        if key == "to" and origin.top:
            keys[key] = _revised(
                fields[key], *(spelling.keyword(robot, key, to) for to in (origin.problem.pick[key], value))
            )
        elif (key in ("pick_at", "place_at") and has_moved) or (key != "name" and not origin.top):
            keys[key] = spelling.keyword(robot, key, value)
    return keys
