"""`cspace view`."""

import argparse

import numpy as np

from cspace.space import Space
from planners.cli.sources import load_keywords, problem_from
from planners.cli.terminal import Terminal
from planners.errors import PlanningError
from planners.inverse_kinematics.all_of import AllOf
from planners.inverse_kinematics.pose_goal import PoseGoal
from planners.inverse_kinematics.solutions import ik
from planners.problems import wall
from planners.problems.problem import Problem, plan_of
from planners.view.exploring import Answer, Question
from planners.view.showing import described, opened
from planners.warming import warm_planning
from robots.model.building.loading import load


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    with terminal.working("Loading"):
        if options.source:
            question, answer = _posed(problem_from(options.source, options))
        else:
            arm = load("so101", **load_keywords(options))
            question, answer = Question.about(Space(arm, wall.SCENE), wall.START, wall.GOAL), None
        warm_planning()
        viewer = opened(question, answer, options.port)
    terminal.say(f"Open {viewer.url} in a browser. Ctrl-C ends it.")
    viewer.wait()
    return 0


def _posed(problem: Problem) -> tuple[Question, Answer | None]:
    space, start = problem.space, problem.start
    try:
        if problem.pick:
            return described(space, plan_of(problem, start))
        if problem.waypoints or problem.path:
            return described(space, problem.plan())
        if not problem.goals:
            return described(space, start)
        goal = problem.goals[0]
        return Question.about(
            space, start, ik(space, goal, start).q if isinstance(goal, PoseGoal | AllOf) else np.array(goal)
        ), None
    except PlanningError as error:
        return described(space, error)
