"""Saving an edited problem as a new file. What was not edited stays as its own file spelt it, comments aside."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import robots
from cspace.constraints.conditions import Conditions
from cspace.space import Space, given_margin, given_self_margin, validator_of
from planners.errors import PlanningError
from planners.problems import constraints, spelling
from planners.problems.problem import VERSION, Problem, read_problem
from planners.problems.scene import POSE_KEYS
from robots import catalog
from robots.formats.files import replacing
from robots.formats.yaml_files import Entry, read_yaml
from robots.geometry.shapes import Shape, dispatch
from robots.model.robot import Robot, joint_space_of

# Stands for a robot that was made in Python, whose files are not known.
UNKNOWN_ROBOT = "YOUR_ROBOT.urdf"


@dataclass(frozen=True, eq=False)
class Origin:
    """A problem as it was opened, and the file or the `robot` entry that it came from."""

    problem: Problem
    top: Entry | None = None
    robot: Any = None

    @classmethod
    def of_file(cls, problem: Problem, path: Path) -> Origin:
        return cls(problem, read_yaml(path.absolute()))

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


def save_problem(problem: Problem, origin: Origin, path: Path) -> bool:
    """The path must be in the origin's folder. It gives False if the robot has to be filled in by hand."""
    geometry = spelling.Geometry()
    document = _document(problem, origin, geometry)
    is_whole = document["robot"] != UNKNOWN_ROBOT
    for name, text in geometry.files.items():
        with replacing(path.with_name(name)) as scratch:
            scratch.write_text(text, encoding="utf-8")
    with replacing(path) as scratch:
        scratch.write_text(yaml.serialize(_node(document, 0), width=120, allow_unicode=True), encoding="utf-8")
        if is_whole:
            read_problem(scratch, motion=False)
    return is_whole


def _node(value: Any, depth: int) -> yaml.Node:
    """Each key of the file, each obstacle and each step gets one line."""
    if isinstance(value, Entry):
        return _written_out(value.node)
    if isinstance(value, spelling.Quoted):
        return yaml.ScalarNode("tag:yaml.org,2002:str", str(value), style="'")
    if isinstance(value, dict):
        pairs = [(_node(key, 0), _node(item, depth + 1)) for key, item in value.items()]
        return yaml.MappingNode("tag:yaml.org,2002:map", pairs, flow_style=depth > 1)
    if isinstance(value, list | tuple):
        items, is_block = [_node(item, 2) for item in value], depth == 1 and isinstance(value[0], dict)
        return yaml.SequenceNode("tag:yaml.org,2002:seq", items, flow_style=not is_block)
    return yaml.representer.SafeRepresenter().represent_data(value)


def _written_out(node: yaml.Node) -> yaml.Node:
    """A copy that shares no node, so it needs no anchors. Between braces, PyYAML would write a blank as empty text."""
    if isinstance(node, yaml.ScalarNode):
        text = node.value or ("null" if node.tag.endswith(":null") else "")
        return yaml.ScalarNode(node.tag, text, style=node.style or None)
    if isinstance(node, yaml.MappingNode):
        pairs = [(_written_out(key), _written_out(value)) for key, value in node.value]
        return yaml.MappingNode(node.tag, pairs, flow_style=node.flow_style)
    assert isinstance(node, yaml.SequenceNode)
    return yaml.SequenceNode(node.tag, list(map(_written_out, node.value)), flow_style=node.flow_style)


def _document(problem: Problem, origin: Origin, geometry: spelling.Geometry) -> dict[str, Any]:
    space, before = problem.space, origin.problem
    document: dict[str, Any] = {"version": VERSION} | (origin.fields or _settings(problem, origin.robot, geometry))
    if not origin.top or before.space.scene.keys() - space.scene.keys():
        document |= _pairs(space)
    has_moved = not (origin.top and np.array_equal(problem.start, before.start))
    document["scene"] = _scene(problem, origin, geometry, has_moved)
    if has_moved or ("start" not in origin.fields and (problem.has_start or not problem.path)):
        document["start"] = spelling.joint_values(space.robot, problem.start)
    # A joint that a goal omits is as at the start, so with another start it must be spelt out.
    if problem.goals and (has_moved or problem.goals is not before.goals):
        goals = [spelling.goal(space.robot, goal) for goal in problem.goals]
        document |= {"goal": goals[0], "goals": None} if len(goals) == 1 else {"goals": goals}
    if problem.waypoints and has_moved:
        document["waypoints"] = [
            _waypoint(space.robot, entry, waypoint)
            for entry, (_, waypoint) in zip(origin.fields["waypoints"].items(), problem.waypoints, strict=True)
        ]
    if problem.pick and (has_moved or problem.pick is not before.pick):
        document["pick"] = _pick(problem, origin)
    if problem.program and not origin.top:
        document["program"] = [spelling.step(space.robot, step, geometry) for step in problem.program]
    return {key: value for key, value in document.items() if value not in (None, {}, [])}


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
        elif old is not None and old.content_digest == shape.content_digest:
            kept = {key: value for key, value in entries[name].mapping().items() if key not in POSE_KEYS}
            scene[name] = kept | spelling.pose(shape.at)
        else:
            scene[name] = dispatch(shape, geometry) | spelling.pose(shape.at)
    return {name: scene[name] for name in (*entries, *scene) if name in scene}


def _waypoint(robot: Robot, entry: Entry, waypoint: Any) -> Any:
    if not isinstance(waypoint, np.ndarray):
        return entry
    kept = {key: value for key, value in entry.mapping().items() if key != "goal"}
    return kept | {"joints": spelling.joint_values(robot, waypoint)}


def _pick(problem: Problem, origin: Origin) -> dict[str, Any]:
    robot, job = problem.space.robot, problem.pick
    keys: dict[str, Any] = {"object": job["name"]} | (origin.fields["pick"].mapping() if origin.top else {})
    for key, value in job.items():
        if key in ("to", "pick_at", "place_at") or (key != "name" and not origin.top):
            keys[key] = spelling.keyword(robot, key, value)
    return keys
