"""One sitting at the viewer: what is asked, what is selected, and what each change on the page does to them."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cspace.space import Space
from planners.errors import PlanningError
from planners.problems.problem import is_problem_file
from planners.problems.saving import UNKNOWN_ROBOT, Origin, save_problem
from planners.view.answer import Answer
from planners.view.answering import answer
from planners.view.map_choice import map_through
from planners.view.obstacles import new_shape, resized
from planners.view.question import End, Question, Target
from robots.geometry.pose import Pose, rpy_of
from robots.geometry.shapes import Shape
from robots.model.robot import joint_space_of
from robots.values import FloatArray

# The page shows lengths and degrees to these many decimals.
LENGTH_DECIMALS, DEGREE_DECIMALS = 4, 2
Watcher = Callable[[Space, FloatArray], Answer]


@dataclass(frozen=True)
class Opening:
    """What the viewer begins with, and goes back to."""

    title: str
    question: Question
    answer: Answer
    origin: Origin
    watcher: Watcher | None = None
    # What the viewer has assumed, to be said on the page.
    note: str = ""
    # Reads the file again.
    reopen: Callable[[], Opening] | None = None


class Session:
    def __init__(self, opening: Opening) -> None:
        self.opening, self.robot = opening, opening.question.problem.space.robot
        self.end: End = "goal"
        self.link = self.robot.tool
        self.map = map_through(opening.question.problem.space, opening.question.joints, opening.answer.goal)
        # What this sitting has written to each file.
        self._saved: dict[Path, bytes] = {}
        reached = self.robot.fk(
            np.random.default_rng(0).uniform(*joint_space_of(self.robot).finite_range, (200, len(self.robot.lower)))
        )
        self.reached: FloatArray = reached.position
        self.size = max(float(np.linalg.norm(self.reached - self.robot.base.position, axis=1).max()), 0.1)
        self._begin()

    def go_back(self) -> None:
        opening = self.opening.reopen() if self.opening.reopen else self.opening
        robot = opening.question.problem.space.robot
        if (robot.digest, robot.tool, robot.tools) != (self.robot.digest, self.robot.tool, self.robot.tools):
            raise PlanningError("the file now has another robot; start the viewer again to see it")
        self.opening, self.robot = opening, robot
        self._begin()

    def _begin(self) -> None:
        self.question, self.answer, self.watcher = self.opening.question, self.opening.answer, self.opening.watcher
        self.obstacle: str | None = None
        # What the user has asked of the tool. The arm may not be able to do that, so it cannot be read from the answer.
        self._aimed: Target | None = None
        self.is_stale = False

    @property
    def space(self) -> Space:
        return self.question.problem.space

    @property
    def q(self) -> FloatArray:
        """The end that is being edited."""
        return self.answer.goal if self.end == "goal" else self.answer.start

    @property
    def target(self) -> Target:
        return self._aimed or self.question.target(self.end, self.link, self.q)

    @property
    def shape(self) -> Shape | None:
        """The selected obstacle, if it can be edited."""
        name = self.obstacle
        return self.space.scene[name] if name is not None and self.opening.origin.owns(name) else None

    def refresh(self) -> None:
        """Plan again if anything was edited, and draw the map again if it no longer holds."""
        if self.is_stale:
            self.answer, self.is_stale = answer(self.question, self.map), False
        self.map = map_through(self.space, self.question.joints, self.answer.goal, self.answer.map or self.map)

    def watch(self) -> None:
        """One look at a running arm."""
        if self.watcher:
            self.answer = self.watcher(self.space, self.answer.start)

    def _ask(self, question: Question) -> None:
        self.question = question
        # An edit to the scene leaves a recording on show, to be compared with it.
        self.is_stale = not (self.watcher or self.answer.commanded) or self.is_stale

    def _ask_for_a_motion(self, question: Question) -> None:
        self.question, self.is_stale, self.watcher = question, True, None

    def set_option(self, name: str, value: Any) -> None:
        """`straight` or `planner`."""
        self._ask_for_a_motion(replace(self.question, **{name: value}))

    def set_map_joints(self, joints: tuple[str, ...]) -> None:
        self.question = replace(self.question, joints=tuple(dict.fromkeys(joints)))
        self.is_stale |= self.question.planner == "astar"

    def select_end(self, end: End, link: str) -> None:
        self.end, self.link, self._aimed = end, link, None

    def set_joint(self, joint: int, value: float) -> None:
        if self.end == "start" or self.question.has_goal:
            # Two sliders may move between plans, and the answer does not know of the first.
            pending = self.question.base_goal if self.end == "goal" else self.question.base_start
            q = (pending if self.is_stale and not self._aimed and isinstance(pending, np.ndarray) else self.q).copy()
            q[joint], self._aimed = np.clip(value, self.robot.lower[joint], self.robot.upper[joint]), None
            self._ask_for_a_motion(self.question.with_joints(self.end, q))

    def aim(self, position: Any = None, degrees: Any = None, orientation: Any = None) -> None:
        """Turning a target whose orientation was free makes it count."""
        if self.question.has_target(self.end):
            old = self.target
            pose = _edited(old.pose, position, degrees)
            is_turned = not np.allclose(pose.rotation, old.pose.rotation, atol=1e-9)
            kind = orientation or ("pose" if is_turned and old.orientation == "any" else old.orientation)
            target = Target(self.link, pose, kind)
            self._ask_for_a_motion(self.question.with_target(self.end, target))
            self._aimed = target

    def select(self, name: str | None) -> None:
        self.obstacle = name if name in self.space.scene else None

    def _put(self, shape: Shape | None) -> None:
        assert self.obstacle is not None
        self._ask(self.question.with_obstacle(self.obstacle, shape))

    def place(self, position: Any = None, degrees: Any = None) -> None:
        if shape := self.shape:
            self._put(shape.moved(_edited(shape.at, position, degrees)))

    def resize(self, key: str, value: Any) -> None:
        if shape := self.shape:
            self._put(resized(shape, key, value))

    def delete(self) -> None:
        if self.shape:
            self._put(None)
            self.obstacle = None

    def add(self, kind: str, name: str) -> None:
        """It appears at the edge of the workspace, where it is in view and in nothing's way."""
        taken = {*self.space.scene, *self.space.held, *self.robot.links, *self.robot.groups}
        taken |= self.opening.origin.obstacles.keys() - self.opening.origin.problem.space.scene.keys()
        name = name.strip() or next(one for n in itertools.count(1) if (one := f"{kind} {n}") not in taken)
        if name in taken:
            raise PlanningError(f"the name {name!r} is taken; type another, or none")
        scale = float(f"{self.size / 6:.1g}")
        at = np.round(self.robot.base.position + self.size * np.array([0.5, 0.6, 0.0]) + (0, 0, scale), 2)
        self._ask(self.question.with_obstacle(name, new_shape(kind, scale, tuple(at))))
        self.obstacle = name

    def save(self, name: str) -> str:
        """Any program on this machine can reach the page, so it writes only new problem files, and in one folder."""
        origin, name = self.opening.origin, name.strip()
        name += "" if is_problem_file(name) else ".yaml"
        if name.startswith(".") or not name.isprintable() or set(name) & set("/\\:") or len(name.encode()) > 200:
            raise PlanningError(f"type a file's name with no folder, such as cell.yaml; it is saved in {origin.folder}")
        path = origin.folder / name
        is_ours = path in self._saved and path.is_file() and path.read_bytes() == self._saved[path]
        if (path.exists() or path.is_symlink()) and not is_ours:
            raise PlanningError(f"{path} holds something else, and is never overwritten; type another name")
        is_whole = save_problem(self.question.problem, origin, path)
        self._saved[path] = path.read_bytes()
        return f"Saved {path}." + ("" if is_whole else f" In it, replace {UNKNOWN_ROBOT} with your robot.")


def _edited(pose: Pose, position: Any, degrees: Any) -> Pose:
    """The page's numbers are rounded, so one that still reads as it did keeps its exact value."""

    def merged(old: FloatArray, new: Any, decimals: int) -> FloatArray:
        return (
            old if new is None else np.where(np.abs(new - old) < 0.51 * 10.0**-decimals, old, np.round(new, decimals))
        )

    turns = np.degrees(rpy_of(pose.rotation))
    moved, turned = merged(pose.position, position, LENGTH_DECIMALS), merged(turns, degrees, DEGREE_DECIMALS)
    if (turned == turns).all():
        matrix = pose.matrix.copy()
        matrix[:3, 3] = Pose(moved).position
        return Pose.from_matrix(matrix)
    return Pose(moved, rpy=np.radians(turned))
