"""OMPL's RRTConnect and simplifier, where it is installed, with its default resolution and coal as the checker."""

import importlib.util
import time

import numpy as np

from benchmarks.mbm_data import Problem
from benchmarks.oracle import Oracle
from robots.values import FloatArray

INSTALLED = importlib.util.find_spec("ompl") is not None
_SECONDS = 2.0


def solve(oracle: Oracle, problem: Problem) -> tuple[float, float, FloatArray] | None:
    """Seconds to search, seconds to simplify, and the path."""
    from ompl import base, geometric, util

    util.setLogLevel(util.LogLevel.LOG_NONE)
    oracle.set_scene(problem.scene)
    joints = range(len(problem.start))
    space, bounds = base.RealVectorStateSpace(len(joints)), base.RealVectorBounds(len(joints))
    start, goal = space.allocState(), space.allocState()
    for joint in joints:
        bounds.setLow(joint, oracle.robot.lower[joint])
        bounds.setHigh(joint, oracle.robot.upper[joint])
        start[joint], goal[joint] = problem.start[joint], problem.goal[joint]
    space.setBounds(bounds)
    setup = geometric.SimpleSetup(space)
    setup.setStateValidityChecker(lambda state: not oracle.surfaces_meet(np.array([state[joint] for joint in joints])))
    setup.setStartAndGoalStates(start, goal)
    setup.setPlanner(geometric.RRTConnect(setup.getSpaceInformation()))
    began = time.perf_counter()
    setup.solve(_SECONDS)
    searched = time.perf_counter()
    if not setup.haveExactSolutionPath():
        return None
    setup.simplifySolution()
    path = np.array([[state[joint] for joint in joints] for state in setup.getSolutionPath().getStates()])
    return searched - began, time.perf_counter() - searched, path
