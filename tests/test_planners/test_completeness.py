"""A route that exists is found, a failure names what was really tried, and every planner keeps its timeout."""

import itertools
import re

import numpy as np
import pytest

import cspace
import planners
import robots
from planners.goals import deadline
from tests.helpers import collision, joint, link, write_urdf


def box(size, at):
    return collision(f'<box size="{size}"/>', at)


@pytest.fixture
def hasty_clock(monkeypatch):
    """Each look at it takes 10 ms, so that a timeout is a number of looks. It gives the next reading."""
    readings = itertools.count()
    monkeypatch.setattr(deadline, "_clock", lambda: 0.01 * next(readings))
    return readings


def test_a_bounding_hull_does_not_wall_off_a_route(tmp_path):
    """The first link crosses a trough 2.5 mm deep, where only the plate's hull is within the margin."""
    xs = np.linspace(0.05, 0.25, 21)
    outline = [(x, -0.0025 * (1 - ((x - 0.15) / 0.1) ** 2)) for x in xs] + [(x, -0.04) for x in xs[::-1]]
    n = len(outline)
    sides = [face for i in range(n) for j in [(i + 1) % n] for face in ((i, j, j + n), (i, j + n, i + n))]
    caps = [face for i in range(20) for face in ((i, n - 1 - i, n - 2 - i), (i, n - 2 - i, i + 1))]
    faces = sides + caps + [(c + n, b + n, a + n) for a, b, c in caps]
    plate = cspace.Mesh([(x, y, z) for y in (-0.05, 0.05) for x, z in outline], faces)
    urdf = write_urdf(
        tmp_path,
        link("base"),
        link("upper", box(".02 .02 .02", (0.15, 0, 0.0139))),
        link("fore", box(".25 .03 .02", (0.125, 0, 0.2))),
        joint("j1", "base", "upper", limits=(-2, 2)),
        joint("j2", "upper", "fore", xyz=(0.3, 0, 0), limits=(-2.5, 2.5)),
    )
    scene = {"post": cspace.Sphere(0.03, at=(0.48, 0, 0.2)), "plate": plate}
    space = cspace.Space(robots.load(urdf, max_acceleration=4), scene)
    for seed in range(3):
        assert planners.verify(space, planners.plan(space, [1.8, 0], [-1.8, 0], seed=seed, timeout=60))


@pytest.mark.parametrize(("kind", "axis", "goal"), [("revolute", (0, 0, 1), 2.5), ("prismatic", (1, 0, 0), 0.6)])
def test_a_link_that_is_always_within_its_margin_keeps_that_gap_all_the_way(tmp_path, kind, axis, goal):
    urdf = write_urdf(
        tmp_path,
        link("world"),
        link("carriage", box(".2 .2 .05", (0, 0, 0.028))),
        link("boom", box(".3 .04 .04", (0.15, 0, 0))),
        joint("first", "world", "carriage", kind, axis=axis, limits=(-1, 1) if kind == "prismatic" else (-3, 3)),
        joint("second", "carriage", "boom", xyz=(0, 0, 0.2)),
    )
    space = cspace.Space(robots.load(urdf, max_acceleration=4), {"table": cspace.Box((3, 3, 0.1), at=(0, 0, -0.05))})
    motion = planners.plan(space, [0, 0], [goal, 1], timeout=60)
    assert {(relief.link, relief.other) for relief in motion.proof.reliefs} == {("carriage", "table")}
    assert all(0.002 < relief.margin < 0.003 for relief in motion.proof.reliefs)
    assert planners.verify(space, motion)


def failure(space, start=(1, 0), goal=(-1, 0)):
    with pytest.raises(planners.PlanningTimeoutError, match="no route was found") as raised:
        planners.plan(space, start, goal, timeout=0.6)
    return raised.value


def test_the_obstacle_that_walls_off_the_goal_is_named(planar_space, hasty_clock):
    """The straight move meets the post first, but only the bar leaves no way round."""
    scene = {"post": cspace.Sphere(0.06, at=(0.42, 0.27, 0)), "bar": cspace.Sphere(0.03, at=(0.15, -0.05, 0))}
    error = failure(planar_space.with_scene(scene), (1.2, 0), (-1.2, 0))
    assert re.search(r"'post'.*A route was found without 'bar', or with allow=\[\('link1', 'bar'\)\]", str(error))
    assert "margin=" not in str(error)
    assert (error.kind, error.link, error.obstacle) == ("timeout", "link1", "bar")


def test_a_margin_that_is_named_gives_a_route(planar_space, hasty_clock):
    scene = {"roof": cspace.Box((0.02, 0.02, 0.02), at=(0.15, 0, 0.023))}
    margin = float(re.search(r"with margin=([\d.]*\d)", str(failure(planar_space.with_scene(scene))))[1])
    assert 0 < margin < 0.003
    assert planners.plan(cspace.Space(planar_space.robot, scene, margin=margin), (1, 0), (-1, 0)).proof


def test_a_cone_that_walls_off_the_goal_is_named(planar_space, hasty_clock):
    space = planar_space.with_cone((1, 0, 0), 1.05, axis=(1, 0, 0)).with_scene(
        {"post": cspace.Sphere(0.1, at=(0.44, 0, 0))}
    )
    assert "without the 1.05 rad cone on 'tool'" in str(failure(space))


@pytest.mark.parametrize("options", [{"planner": planners.Anytime(100_000)}, {"effort": 10_000}])
def test_a_timeout_after_a_route_was_found_says_so(planar_space, hasty_clock, options):
    with pytest.raises(planners.PlanningTimeoutError, match="a route was found") as raised:
        planners.plan(planar_space, (1, 0), (-1, 0), timeout=0.2, **options)
    assert "no route" not in str(raised.value)
    assert "margin" not in str(raised.value)


@pytest.mark.parametrize("looks", [1, 4, 30])
def test_a_roadmap_looks_at_its_deadline_in_each_stage(planar_space, hasty_clock, looks):
    expected = {1: "free poses were found", 4: "had their neighbours", 30: "edges were proven"}[looks]
    with pytest.raises(planners.PlanningTimeoutError, match=expected):
        planners.Roadmap(planar_space, 10_000, timeout=0.01 * looks - 0.005)


def test_astar_looks_at_its_deadline_while_it_draws_its_map(planar_space, hasty_clock):
    with pytest.raises(planners.PlanningTimeoutError, match=r"only \d% of the map was drawn"):
        planners.plan(planar_space, (1, 0), (-1, 0), planner=planners.AStar(None, 0.001), timeout=0.03)
