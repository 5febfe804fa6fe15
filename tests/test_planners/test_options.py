"""Every option, crossed with every call that plans: each is taken, checked, and means the same."""

import functools

import numpy as np
import pytest

import cspace
import planners
import robots
from planners import Arc, Line, Output, Pick, Place, ToolPath
from planners.programs.options import OPTION_NAMES
from tests.helpers import UR_HOME, tool_speeds

ARM = robots.load("ur5e", max_jerk=400).with_tool(cspace.Cylinder(0.02, 0.1, at=(0, 0, 0.05)), tcp=(0, 0, 0.1))
CELL = robots.combine({"arm": ARM, "slide": robots.rail(1.0, base=(3, 0, 0), max_jerk=100)})
START = np.array([*UR_HOME, 0.5])
NEAR, ASIDE, FAR = (robots.Pose(shift) @ CELL.fk(START) for shift in ((0, 0.06, 0), (0.03, 0.1, 0), (0, 0.3, -0.05)))
CUBE = CELL.fk(START).position - (0, 0, 0.2)
SPACE = cspace.Space(CELL, {"cube": cspace.Box((0.04,) * 3, at=CUBE)})
TO = CUBE + (0, 0.15, 0)


def program(start, **options):
    steps = [NEAR, Output("a", 1), Arc(ASIDE, FAR), Pick("cube", mass=0.1), Place("cube", TO)]
    return planners.plan_program(SPACE, start, steps, **options).trajectory


CALLS = {
    "plan": lambda start, **options: planners.plan(SPACE, start, FAR, **options),
    "plan_many": lambda start, **options: raised(next(planners.plan_many([(SPACE, start, FAR)], workers=1, **options))),
    "plan_line": lambda start, **options: planners.plan_line(SPACE, start, FAR, **options),
    "follow_poses": lambda start, **options: planners.follow_poses(SPACE, start, [NEAR, ASIDE, FAR], **options),
    "plan_through": lambda start, **o: planners.plan_through(SPACE, [start, NEAR, Line(FAR), START], blend=0.02, **o),
    "plan_pick": lambda start, **o: planners.plan_pick(SPACE, start, "cube", TO, mass=0.1, blend=0.02, **o).trajectory,
    "plan_program": program,
    "a lone tool path": lambda start, **o: planners.plan_program(SPACE, start, [ToolPath([FAR, NEAR])], **o).trajectory,
}


def raised(outcome):
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


@functools.cache
def plain(call):
    return CALLS[call](START)


def share(motion, order, limits):
    return (np.abs(motion.at(np.linspace(0, motion.duration, 3000), order)) / limits).max()


def tool_acceleration(motion):
    t = np.arange(0, motion.duration, 0.002)
    return np.linalg.norm(np.diff(CELL.fk(motion.at(t)).position, 2, axis=0), axis=1).max() / 0.002**2


VELOCITY = np.array([0.3, 0.1, 0, 0, 0, 0, 0])
# For each option: a value, what must then hold of the motion and the one without it, and a value that is refused.
OPTIONS = {
    "speed": (0.5, lambda m, plain: share(m, 1, CELL.max_velocity) <= 0.5001 and m.duration > 1.5 * plain.duration, 2),
    "duration": (20.0, lambda m, _: m.duration == pytest.approx(20), -1),
    "profile": ("trapezoid", lambda m, plain: "jerk" not in m.limited and "jerk" in plain.limited, "fast"),
    "max_tool_speed": (0.08, lambda m, _: 0.07 < tool_speeds(CELL, m)[1].max() <= 0.0801, 0),
    "max_tool_acceleration": (0.4, lambda m, _: 0.3 < tool_acceleration(m) <= 0.404, np.nan),
    "start_velocity": (VELOCITY, lambda m, _: np.allclose(m.at(0, 1), VELOCITY), [1, 2]),
    "recover": (True, lambda m, plain: m.duration == pytest.approx(plain.duration, rel=0.2), "yes"),
    "joints": (
        "arm",
        lambda m, _: all(set(s.joints) == set(CELL.groups["arm"]) for s in m.segments if s.kind == "move"),
        "leg",
    ),
    "torque": (False, lambda m, plain: m.proof.torque is None and plain.proof.torque == 1, 1.5),
    "planner": (planners.rrt, lambda m, _: m.proof, "rrt"),
    "effort": (2, lambda m, plain: m.duration <= 1.05 * plain.duration, -5),
    "seed": (7, lambda m, _: m.proof, 0.5),
    "timeout": (30.0, lambda m, plain: m.duration == plain.duration, 0),
}


def test_the_table_has_every_option():
    assert OPTIONS.keys() == OPTION_NAMES


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("option", OPTIONS)
def test_every_option_works_in_every_call(call, option):
    good, holds, bad = OPTIONS[option]
    motion = CALLS[call](START, **{option: good})
    assert motion.proof and np.array_equal(motion.start, START) and holds(motion, plain(call))
    with pytest.raises(planners.PlanningError, match=option):
        CALLS[call](START, **{option: bad})


@pytest.mark.parametrize("call", CALLS)
def test_options_that_used_to_exclude_each_other_work_together(call):
    motion = CALLS[call](START, start_velocity=VELOCITY, speed=0.5, duration=30, profile="minimum_jerk")
    assert np.allclose(motion.at(0, 1), VELOCITY) and motion.duration == pytest.approx(30)


@pytest.mark.parametrize("call", CALLS)
def test_every_call_recovers_from_a_bad_start(call):
    start = np.array([*UR_HOME, 1.05])
    assert CALLS[call](start, recover=True).end[-1] <= 1
    with pytest.raises(planners.PlanningError, match="slide/rail"):
        CALLS[call](start)


@pytest.mark.parametrize("call", CALLS)
def test_an_unknown_option_is_refused(call):
    with pytest.raises(TypeError, match="sped"):
        CALLS[call](START, sped=0.5)


def test_a_wrapped_planner_reaches_the_same_goal():
    wrapped = functools.partial(planners.rrt_connect)
    assert [
        planners.plan(SPACE, START, [FAR, NEAR], planner=p).goal_index for p in (planners.rrt_connect, wrapped)
    ] == [0, 0]
