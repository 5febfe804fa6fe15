"""Errors carry their cause as data."""

import copyreg
import pickle
import re

import numpy as np
import pytest

import cspace
import planners
import robots
from tests.helpers import ROOT

FREE, ON_POST = (1.0, 0.0), (0.0, 0.0)


def data_of(error):
    return error.kind, error.joint, error.link, error.obstacle, error.value, error.limit


def failure(job):
    with pytest.raises(robots.MotionError) as raised:
        job()
    assert data_of(pickle.loads(pickle.dumps(raised.value))) == data_of(raised.value)
    assert f'"{raised.value.kind}"' in (ROOT / "docs/errors.md").read_text()
    return data_of(raised.value)


@pytest.mark.parametrize(
    "job",
    [
        lambda space: planners.plan(space, ON_POST, FREE),
        lambda space: planners.plan(space, FREE, ON_POST),
        lambda space: planners.plan_through(space, {"a": FREE, "b": ON_POST}),
        lambda space: planners.rrt_connect(space, FREE, [ON_POST, ON_POST]),
    ],
)
def test_an_end_in_collision(planar_space, job):
    assert failure(lambda: job(planar_space)) == ("collision", None, "link2", "post", 0, 0.005)


@pytest.mark.parametrize(
    "job",
    [
        lambda space: planners.follow(space, [FREE, (-1, 0)]),
        lambda space: planners.shorten(space, cspace.JointPath([FREE, (-1, 0)])),
        lambda space: planners.plan_line(space, (0.9, -1), planners.PoseGoal((0.45, -0.2, 0))),
        lambda space: planners.plan(space, (0.15, 0), FREE, start_velocity=(-1, 0)),
    ],
)
def test_a_motion_in_collision(planar_space, job):
    assert failure(lambda: job(planar_space))[:4] == ("collision", None, "link2", "post")


@pytest.mark.parametrize(
    "job",
    [
        lambda space, q: planners.plan(space, FREE, q),
        lambda space, q: planners.plan(space, q, FREE),
        lambda space, q: planners.follow(space, [FREE, q]),
        lambda space, q: space.rasterize(["joint1"], 0.1, fixed=q),
    ],
)
def test_a_joint_out_of_range(planar_space, job):
    assert failure(lambda: job(planar_space, (1, -3.25))) == ("position", "joint2", None, None, -3.25, -3)


def test_goals_for_the_tool(planar_space):
    arm, tool = planar_space.robot, planar_space.robot.tool
    far, tilted = planners.PoseGoal((0, 0.75, 0)), planners.PoseGoal((0, 0.4, 0), direction=(1, 0, 0))
    assert failure(lambda: planners.ik(arm, far)) == ("out of reach", None, tool, None, pytest.approx(0.2, 1e-3), 1e-4)
    assert failure(lambda: planners.ik(arm, tilted)) == (
        "orientation",
        None,
        tool,
        None,
        pytest.approx(np.pi / 2),
        1e-3,
    )
    assert failure(lambda: planners.plan_line(planar_space, (1, 1), far))[0] == "out of reach"


def test_a_cone(planar_space):
    space, tool = planar_space.with_cone((1, 0, 0), 0.5, axis=(1, 0, 0)), planar_space.robot.tool
    assert failure(lambda: planners.plan(space, FREE, (1, -1))) == ("cone", None, tool, None, pytest.approx(1), 0.5)


def test_no_route_and_no_time(ball_space):
    assert failure(lambda: planners.plan(ball_space, [0], [1]))[::3] == ("no route", "bead")
    walled = cspace.Space(robots.planar([0.3, 0.25], lower=-3, upper=3), {"wall": cspace.Sphere(0.03, at=(0.2, 0, 0))})
    kind, _, _, obstacle, _, limit = failure(lambda: planners.plan(walled, FREE, (-1, 0), timeout=0.02))
    assert (kind, obstacle, limit) == ("timeout", "wall", 0.02)


def test_rates_and_durations(planar_space):
    fastest, top = planners.plan(planar_space, FREE, (2, 0)), planar_space.robot.max_velocity[1]
    kind, *_, value, limit = failure(lambda: planners.plan(planar_space, FREE, (2, 0), duration=0.01))
    assert (kind, value, limit) == ("duration", fastest.duration, 0.01)
    too_fast = failure(lambda: planners.plan(planar_space, FREE, (2, 0), start_velocity=(0, -2 * top)))
    assert too_fast == ("velocity", "joint2", None, None, 2 * top, top)
    assert failure(lambda: planners.trapezoid([[0], [1]], 1.0))[:2] == ("no limit", "joint1")


def test_a_step_of_a_pick_keeps_its_cause(wall):
    space = wall.with_scene(wall.scene | {"crate": cspace.Box((0.2, 0.2, 0.02), at=(0.2, 0.25, 0.01))})
    kind, _, _, obstacle, width, _ = failure(
        lambda: planners.plan_pick(space, [0, -1.7, 1, 1, 0, 0], "crate", (0.2, -0.2, 0))
    )
    assert (kind, obstacle, width) == ("grasp", "crate", pytest.approx(0.2))


def test_violations_and_drivers(planar_space):
    arm = planar_space.robot
    violations = {
        v.kind: v for v in planners.verify(planar_space, planners.trapezoid([FREE, (-1, 0)], 9, 99)).violations
    }
    assert (violations["collision"].link, violations["collision"].obstacle) == ("link2", "post")
    assert (violations["acceleration"].joint, violations["acceleration"].value) == ("joint1", pytest.approx(99))
    with robots.connect("sim", arm, start=(1, 0.5)) as driver:
        away = failure(lambda: robots.execute(planners.plan(planar_space, FREE, (2, 0)), driver))
    assert away[:2] + away[4:5] == ("refused", "joint2", 0.5)


def test_plain_bad_input():
    assert failure(lambda: cspace.Sphere(-1)) == ("input", None, None, None, None, None)


def test_the_docs_list_every_kind_that_the_code_names():
    sources = (
        path.read_text() for package in ("robots", "cspace", "planners") for path in (ROOT / package).rglob("*.py")
    )
    kinds = {kind for text in sources for kind in re.findall(r'(?:Cause|Violation)\(\s*("[a-z -]+")', text)}
    assert len(kinds) > 10
    assert [kind for kind in kinds if kind not in (ROOT / "docs/errors.md").read_text()] == []


def test_an_error_can_be_pickled_with_its_context_as_dask_does(planar_space, monkeypatch):
    pickling = pytest.importorskip("tblib.pickling_support")
    monkeypatch.setattr(
        copyreg, "pickle", lambda kind, reduce: monkeypatch.setitem(copyreg.dispatch_table, kind, reduce)
    )
    pickling.install()
    path = cspace.JointPath([FREE, (-1, 0)])
    assert failure(lambda: planners.shorten(planar_space, path))[0] == "collision"
