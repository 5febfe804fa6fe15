"""One sitting at the viewer: what is asked, what is selected, and what each change on the page does to them."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from cspace.maps.map import Map
from cspace.moving.traffic import still_part
from cspace.space import Space
from planners.errors import PlanningError
from planners.problems.problem import is_problem_file
from planners.problems.saving import UNKNOWN_ROBOT, Origin, save_problem
from planners.programs.step import Step
from planners.programs.steps.move import Move
from planners.view import step_edits
from planners.view.answer import Answer
from planners.view.answering import answer
from planners.view.map_choice import map_through
from planners.view.obstacles import new_shape, resized
from planners.view.question import End, Question, Target
from robots.geometry.pose import Pose, rpy_of
from robots.geometry.shapes import Shape
from robots.model.configuration import Configuration, as_configuration
from robots.model.robot import joint_space_of
from robots.values import FloatArray

# Begins what a saved file lacks.
BUT = "But it has"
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
        # What this sitting has written to each file.
        self._saved: dict[Path, bytes] = {}
        reached = self.robot.fk(
            np.random.default_rng(0).uniform(*joint_space_of(self.robot).finite_range, (200, len(self.robot.lower)))
        )
        self.reached: FloatArray = reached.position
        self.size = max(float(np.linalg.norm(self.reached - self.robot.base.position, axis=1).max()), 0.1)
        self._begin()
        self.map = self._map_of_the_answer(None)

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
        self.step: Step | None = None
        # For each step that has been edited, the one that it was when the problem was opened.
        self._originals: dict[Step, Step] = {}
        # A recording, while a straight move is shown in its place.
        self._set_aside: tuple[Answer, Watcher | None] | None = None
        # What the user has asked of the tool. The arm may not be able to do that, so it cannot be read from the answer.
        self._aimed: Target | None = None
        self.is_stale = False

    @property
    def space(self) -> Space:
        return self.question.problem.space

    @property
    def program(self) -> list[Step]:
        return self.question.problem.program

    @property
    def is_recording(self) -> bool:
        return bool(self.watcher or self.answer.commanded)

    @property
    def step_end(self) -> float | None:
        """The time at which the selected step ends, if it was planned."""
        return self.answer.times[self.step][1] if self.step in self.answer.times else None

    @property
    def q(self) -> FloatArray:
        """The end that is being edited."""
        if self.end == "start":
            return self.answer.start
        q = self.answer.goal if self.step_end is None else self.answer.pose_at(self.step_end)
        if isinstance(self.step, Move) and step_edits.has_joint_goal(self.step):
            # A blend cuts its corner, so the arm may never be there.
            with contextlib.suppress(PlanningError):
                return as_configuration(self.robot, cast(Configuration, self.step.goal), "the goal", PlanningError, q)
        return q

    @property
    def target(self) -> Target | None:
        """Of the start, the goal or the selected step."""
        if self._aimed:
            return self._aimed
        if self.step:
            return step_edits.target_of(self.step, self.program, self.space, self.link, self.q)
        return self.question.target(self.end, self.link, self.q) if self.question.has_target(self.end) else None

    @property
    def has_joints(self) -> bool:
        """Whether that can be given as joint values."""
        if self.step:
            return isinstance(self.step, Move) and bool(self.target)
        return self.question.has_goal or (self.end == "start" and not self.question.jobs)

    @property
    def shape(self) -> Shape | None:
        """The selected obstacle, if it can be edited."""
        name = self.obstacle
        return self.space.scene[name] if name is not None and self.opening.origin.owns(name) else None

    def refresh(self) -> None:
        """Plan again if anything was edited, and draw the map again if it no longer holds."""
        if self.is_stale:
            self.answer, self.is_stale = answer(self.question, self.map), False
        self.map = self._map_of_the_answer(self.answer.map or self.map)

    def _map_of_the_answer(self, earlier: Map | None) -> Map:
        if self.answer.schedule:
            return self.answer.schedule.map_of(*self.question.arms)
        return map_through(still_part(self.space), self.question.joints, self.answer.goal, earlier)

    @property
    def map_choices(self) -> tuple[str, ...]:
        """What the map's axes may be: joints, or a schedule's arms."""
        return tuple(self.question.jobs) if self.answer.schedule else self.robot.joint_names

    def watch(self) -> None:
        """One look at a running arm."""
        if self.watcher:
            self.answer = self.watcher(self.space, self.answer.start)

    def _ask(self, question: Question) -> None:
        self.question = question
        # An edit to the scene leaves a recording on show, to be compared with it.
        self.is_stale = not self.is_recording or self.is_stale

    def _ask_for_a_motion(self, question: Question) -> None:
        self.question, self.is_stale, self.watcher, self._set_aside = question, True, None, None

    def set_option(self, name: str, value: Any) -> None:
        """`straight` or `planner`. A recording comes back once `straight` is off again."""
        aside = (self.answer, self.watcher) if self.is_recording and not self.is_stale else self._set_aside
        self._ask_for_a_motion(replace(self.question, **{name: value}))
        if aside and not self.question.straight:
            (self.answer, self.watcher), self.is_stale = aside, False
        else:
            self._set_aside = aside

    def set_map_axis(self, axis: int, name: str) -> None:
        """Choosing what the other axis has swaps the two."""
        old = self.question.arms if self.answer.schedule else self.question.joints
        new = old[::-1] if name in old and name != old[axis] else (*old[:axis], name, *old[axis + 1 :])
        self.question = replace(self.question, arms=new) if self.answer.schedule else replace(self.question, joints=new)
        self.is_stale |= self.question.planner == "astar" and not self.is_recording

    def select_end(self, end: End, link: str) -> None:
        self.end, self.link, self._aimed, self.obstacle = end, link, None, None
        self.step = self.step if end == "goal" else None

    def set_joint(self, joint: int, value: float) -> None:
        if not self.has_joints:
            return
        # Two sliders may move between plans, and the answer does not know of the first.
        pending = self.question.base_goal if self.end == "goal" else self.question.base_start
        q = (pending if self.is_stale and not self._aimed and isinstance(pending, np.ndarray) else self.q).copy()
        q[joint], self._aimed = np.clip(value, self.robot.lower[joint], self.robot.upper[joint]), None
        self.obstacle = None
        if isinstance(self.step, Move):
            named = dict(zip(self.robot.joint_names, q.tolist(), strict=True))
            arm = dict(itertools.compress(named.items(), joint_space_of(self.robot).active))
            goal = self.step.goal
            kept = goal if isinstance(goal, dict) else named if step_edits.has_joint_goal(self.step) else arm
            self.edit_step(goal=kept | {self.robot.joint_names[joint]: float(q[joint])})
        else:
            self._ask_for_a_motion(self.question.with_joints(self.end, q))

    def aim(self, position: Any = None, degrees: Any = None, orientation: Any = None) -> None:
        """A number that is NaN stays as it is. Turning a target whose orientation was free makes it count."""
        if old := self.target:
            pose = _edited(old.pose, position, degrees)
            is_turned = not np.allclose(pose.rotation, old.pose.rotation, atol=1e-9)
            kind = orientation or ("pose" if is_turned and old.orientation == "any" else old.orientation)
            target = Target(old.link, pose, kind)
            if self.step:
                self._replace_step(step_edits.with_target(self.step, self.program, self.space, target))
            else:
                self._ask_for_a_motion(self.question.with_target(self.end, target))
            self._aimed, self.obstacle = target, None

    def select_step(self, step: Step | None) -> None:
        self.select_end("goal", self.link)
        self.step = step

    def _note(self, old: Step, new: Step) -> None:
        self._originals[new] = self._originals.pop(old, old)

    def _splice(self, *new: Step) -> None:
        assert self.step is not None
        self._ask_for_a_motion(self.question.with_program(step_edits.spliced(self.program, self.step, new, self._note)))

    def _replace_step(self, new: Step) -> None:
        assert self.step is not None
        self._splice(new)
        self._note(self.step, new)
        self.step = new

    def edit_step(self, **changes: Any) -> None:
        if self.step and changes.keys() <= step_edits.arguments_of(self.step).keys():
            self._replace_step(step_edits.rebuilt(self.step, **changes))

    def shift_step(self, by: int) -> None:
        if self.step:
            steps = step_edits.shifted(self.program, self.step, by, self._note)
            self._ask_for_a_motion(self.question.with_program(steps))

    def delete_step(self) -> None:
        if self.step:
            self._splice()
            self.select_step(None)

    def add_step(self, kind: str) -> None:
        """After the selected one, or else last. A problem's goal becomes the first step of a new program."""
        if not (self.program or self.question.has_goal):
            raise PlanningError("only a program, or a move to a goal, can be given steps")
        goals = self.question.problem.goals
        steps = self.program or ([Move(goals[0] if len(goals) == 1 else goals)] if goals else [])
        rows = list(step_edits.rows_of(steps))
        before, q = (rows[: rows.index(self.step) + 1], self.q) if self.step else (rows, self.answer.goal)
        new = step_edits.new_step(kind, self.space, self.link, q, before, float(f"{self.size / 12:.1g}"))
        if self.step:
            self._splice(self.step, new)
        else:
            self._ask_for_a_motion(self.question.with_program([*steps, new]))
        self.select_step(new)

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
        is_whole = save_problem(self.question.problem, origin, path, self._originals)
        self._saved[path] = path.read_bytes()
        placeholder = "" if is_whole else f" In it, replace {UNKNOWN_ROBOT} with your robot."
        return f"Saved {path}.{placeholder}{self._lack_of_a_plan()}"

    def _lack_of_a_plan(self) -> str:
        """Of the problem as its file will have it, whatever is on show."""
        if self.question.jobs:
            return f" {BUT} only the cell, as a problem file cannot hold a schedule."
        own = replace(self.question, straight=False, planner="own")
        is_shown = not (self.is_stale or self.is_recording or self.question.straight or self.question.planner != "own")
        # In a context of its own, the page's next change does not cut the plan short.
        shown = self.answer if is_shown else contextvars.Context().run(answer, own)
        if shown.is_fault:
            return f" {BUT} no plan: {shown.message.removeprefix('There is no plan: ')}"
        return "" if shown.trajectory else f" {BUT} no goal."


def _edited(pose: Pose, position: Any, degrees: Any) -> Pose:
    def merged(old: FloatArray, new: Any) -> FloatArray:
        return old if new is None else np.where(np.isnan(new), old, new)

    turns = np.degrees(rpy_of(pose.rotation))
    moved, turned = merged(pose.position, position), merged(turns, degrees)
    if (turned == turns).all():
        matrix = pose.matrix.copy()
        matrix[:3, 3] = Pose(moved).position
        return Pose.from_matrix(matrix)
    return Pose(moved, rpy=np.radians(turned))
