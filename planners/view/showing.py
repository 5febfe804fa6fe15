"""One call that opens the viewer on a result."""

from __future__ import annotations

import itertools
import logging
import sys
from typing import TYPE_CHECKING

import numpy as np

from cspace.space import Space
from cspace.validation.certification import is_proven_in
from cspace.validation.verification import in_joint_order, verify
from planners.errors import PlanningError
from planners.request import checked_space
from planners.tasks.pick.steps import PickPlan
from planners.view.exploring import Answer, Question, touching_in
from robots.arguments import explains_arguments
from robots.model.configuration import Configuration, as_configuration
from robots.model.robot import joint_space_of
from robots.trajectory.editing import between
from robots.trajectory.trajectory import Trajectory
from robots.values import whole

if TYPE_CHECKING:
    from planners.view.viewer import Viewer

log = logging.getLogger("cspace.view")


@explains_arguments
def show(
    space: Space,
    what: Trajectory | PickPlan | PlanningError | Configuration | None = None,
    *,
    port: int = 8080,
    wait: bool | None = None,
) -> Viewer:
    """Serve a page on 127.0.0.1 that shows a motion, a pose, or the pose behind an error. It needs the `view` extra.

    It takes the next free port if `port` is in use. It waits for Ctrl-C, unless `wait` is false or this is a notebook;
    the result then has a `url`, and `close()`.
    """
    viewer = opened(*described(checked_space(space), what), port)
    if "ipykernel" not in sys.modules if wait is None else wait:
        log.warning("The viewer is at %s; Ctrl-C closes it.", viewer.url)
        viewer.wait()
    return viewer


def opened(question: Question, answer: Answer | None, port: int) -> Viewer:
    from planners.view.viewer import Viewer

    if whole(port, "port", PlanningError) > 65535:
        raise PlanningError(f"port must be at most 65535, not {port}")
    return Viewer(question, answer, port)


def described(
    space: Space, what: Trajectory | PickPlan | PlanningError | Configuration | None
) -> tuple[Question, Answer]:
    robot = space.robot
    if isinstance(what, PickPlan):
        times = itertools.accumulate((leg.duration for leg in what.steps.values()), initial=0.0)
        motion, stages = what.trajectory, tuple(zip(times, what.spaces.values(), strict=False))
        answer = Answer(f"A proven pick and place of {motion.duration:.2f} s.", motion, stages=stages)
        return Question.about(stages[0][1], motion.start, motion.end, motion), answer
    if isinstance(what, Trajectory):
        motion = in_joint_order(robot, what)
        return Question.about(space, motion.start, motion.end, motion), _judged(space, motion)
    given = what.configuration if isinstance(what, PlanningError) else what
    q = (
        joint_space_of(robot).zero()
        if given is None
        else as_configuration(robot, given, "the pose", PlanningError, joint_space_of(robot).zero())
    )
    if isinstance(what, PlanningError):
        answer = Answer(str(what), goal_usable=False, touching=frozenset() if given is None else touching_in(space, q))
    else:
        answer = Answer(
            ", ".join(map(str, space.contacts(q))) or "Drag the handle at the tool to set a goal.",
            touching=touching_in(space, q),
        )
    return Question.about(space, q, q), answer


def _judged(space: Space, motion: Trajectory) -> Answer:
    if is_proven_in(space, motion):
        return Answer(f"A proven motion of {motion.duration:.2f} s.", motion)
    verdict = verify(space, motion)
    if verdict.time is None:
        return Answer(f"A motion of {motion.duration:.2f} s, which passes in this space.", motion)
    touching = touching_in(space, motion.at(np.nextafter(verdict.time, np.inf)))
    shown = between(motion, 0.0, verdict.time) if touching else motion
    return Answer(f"It fails at {verdict.time:.2f} s: {verdict.violation}.", shown, touching=touching)
