"""Opening the viewer on a result, a problem or a running arm."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cspace.space import Space, validator_of
from cspace.validation.verification import in_joint_order
from planners.coordination.schedule import Schedule, after_of, jobs_of, space_of
from planners.errors import PlanningError
from planners.goals.arguments import checked_space
from planners.problems.problem import Problem
from planners.problems.saving import Origin
from planners.programs.pick_plan import PickPlan, arguments_of
from planners.programs.program import Program, options_of, written_steps
from planners.view.answer import Answer
from planners.view.answering import answer, of_error, of_motion, of_pick, of_pose, of_program, of_schedule
from planners.view.map_choice import furthest_joints, poses_along
from planners.view.question import Planner, Question
from planners.view.recordings import LogWatcher, PoseWatcher, of_log
from planners.view.session import Opening
from robots.arguments import explains_arguments
from robots.control.flight_log import FlightLog
from robots.model.configuration import Configuration, as_configuration
from robots.model.robot import joint_space_of
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray, whole

if TYPE_CHECKING:
    from planners.view.page.viewer import Viewer

log = logging.getLogger("cspace.view")

Showable = Trajectory | Program | Schedule | PickPlan | PlanningError | FlightLog | Configuration | None
Watched = str | os.PathLike[str] | Callable[[], Configuration]
_POSES_TRIED = 2000


@explains_arguments
def show(
    space: Space, what: Showable = None, *, port: int = 8080, wait: bool | None = None, watch: Watched | None = None
) -> Viewer:
    """Serve the viewer on 127.0.0.1. It needs the `view` extra, and never moves an arm.

    Args:
        what: A motion, a program, a schedule, a pick, a flight log, a configuration, or an error whose pose to show.
            By default, a free pose.
        port: If it is in use, the next free one is taken.
        wait: Whether to wait for Ctrl-C, as it does except in a notebook. If not, the result has `url` and `close()`.
        watch: A running arm to follow: the path of its flight log, or a function that gives its joint values.

    Examples:
        >>> with planners.show(space, motion, wait=False) as viewer:
        ...     viewer.url
        'http://127.0.0.1:...'
    """
    opening = opening_on(checked_space(space, may_move=True), what)
    viewer = opened(opening if watch is None else watching(opening, watch), port)
    if "ipykernel" not in sys.modules if wait is None else wait:
        log.warning("The viewer is at %s; Ctrl-C closes it.", viewer.url)
        viewer.wait()
    return viewer


def opened(opening: Opening, port: int) -> Viewer:
    from planners.view.page.viewer import Viewer

    if whole(port, "port", PlanningError) > 65535:
        raise PlanningError(f"port must be at most 65535, not {port}")
    return Viewer(opening, port)


def opening_of(title: str, origin: Origin, given: Answer | None = None, planner: Planner = "own") -> Opening:
    """The problem is planned, unless an answer is given. The map is of the two joints that move furthest."""
    problem = origin.problem
    ends = np.array([problem.start, *(goal for goal in problem.goals if isinstance(goal, np.ndarray))])
    question = Question.about(problem, furthest_joints(problem.space.robot, ends), planner)
    shown = given or answer(question)
    if shown.trajectory and not shown.map:
        question = replace(question, joints=furthest_joints(problem.space.robot, poses_along(shown.trajectory)))
    return Opening(title, question, shown, origin)


def watching(opening: Opening, watched: Watched) -> Opening:
    watcher = PoseWatcher(watched) if callable(watched) else LogWatcher(Path(watched))
    return replace(opening, answer=watcher(opening.question.problem.space, opening.answer.start), watcher=watcher)


def opening_on(space: Space, what: Showable) -> Opening:
    robot = space.robot
    if isinstance(what, Schedule):
        return _opening_on_a_schedule(space, what)
    if isinstance(what, PickPlan):
        job, options = arguments_of(what)
        problem, shown = Problem(space, what.trajectory.start, [], [], options, job), of_pick(what)
    elif isinstance(what, Program):
        steps = written_steps(what)
        problem = Problem(space, what.trajectory.start, [], [], options_of(what), program=steps)
        shown = of_program(space, what, steps)
    elif isinstance(what, Trajectory | FlightLog):
        shown = of_log(space, what) if isinstance(what, FlightLog) else of_motion(space, in_joint_order(robot, what))
        problem = Problem(space, shown.start, [shown.goal], [], {})
    else:
        given, zero = what.configuration if isinstance(what, PlanningError) else what, joint_space_of(robot).zero()
        q = free_pose(space) if given is None else as_configuration(robot, given, "the pose", PlanningError, zero)
        shown = of_error(space, q, what) if isinstance(what, PlanningError) else of_pose(space, q)
        problem = Problem(space, q, [], [], {})
    return opening_of(robot.name, Origin(problem), shown)


def _opening_on_a_schedule(space: Space, schedule: Schedule) -> Opening:
    """Its interlocks hold only in its own space. In any other, its jobs are coordinated again."""
    if space.robot.joint_names != space_of(schedule).robot.joint_names:
        raise PlanningError("the schedule is for another robot; show it in the space that it was coordinated in")
    origin = Origin(Problem(space, schedule.trajectory.start, [], [], {}))
    opening = opening_of(space.robot.name, origin, of_schedule(schedule))
    jobs = {name: job.program or job.motion for name, job in jobs_of(schedule).items()}
    question = replace(opening.question, jobs=jobs, after=after_of(schedule), arms=tuple(schedule.map.joints))
    is_own = validator_of(space).terms == validator_of(space_of(schedule)).terms
    return replace(opening, question=question, answer=opening.answer if is_own else answer(question))


def free_pose(space: Space) -> FloatArray:
    """A named state, or else zero, the middle of the ranges, or a free pose near that. Zero if none is found."""
    robot, joints = space.robot, joint_space_of(space.robot)
    zero = joints.zero()
    states = [as_configuration(robot, name, "a state", PlanningError, zero) for name in robot.states]
    middle = np.where(joints.active, joints.middle, zero)
    drawn = np.random.default_rng(0).uniform(*joints.finite_range, (_POSES_TRIED, len(zero)))
    nudged = middle + (drawn - middle) * joints.active * np.linspace(0, 1, _POSES_TRIED)[:, None]
    poses = np.array([*states, zero, *nudged])
    free = validator_of(space).are_free(poses)
    return poses[free.argmax()] if free.any() else zero
