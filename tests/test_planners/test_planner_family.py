import pickle

import networkx
import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import cspace
import planners
import robots
from cspace import testing
from planners.problems.wall import GOAL, START
from tests.helpers import DATA, collision, slider


def by_roadmap(space, start, goals, **options):
    return planners.Roadmap(space, 60)(space, start, goals, **options)


@pytest.mark.parametrize("planner", [planners.rrt_connect, planners.rrt, planners.Anytime(3), by_roadmap])
@settings(max_examples=20)
@given(data=st.data(), space=testing.spaces())
def test_every_planner_gives_valid_motions(planner, data, space):
    start, goal = (data.draw(testing.free_configurations(space)) for _ in range(2))
    try:
        testing.assert_valid_path(space, planner(space, start, goal, timeout=0.2), start, goal)
        testing.assert_valid_trajectory(
            space, planners.plan(space, start, goal, planner=planner, timeout=0.2), start, goal
        )
    except planners.PlanningTimeoutError:
        reject()


def test_the_assertions_fail_when_they_should(planar_space):
    with pytest.raises(AssertionError, match="'post'"):
        testing.assert_valid_path(planar_space, [[1, 0], [-1, 0]])
    with pytest.raises(AssertionError, match="it ends at"):
        testing.assert_valid_path(planar_space, [[1, 0], [2, 0]], goal=[2, 1])
    with pytest.raises(AssertionError, match="velocity limit"):
        testing.assert_valid_trajectory(planar_space, planners.trapezoid([[1, 0], [3, 0]], 1.5, 2))


def test_the_anytime_planner_nears_the_closed_form(tmp_path):
    space = cspace.Space(slider(tmp_path, collision('<sphere radius="0.1"/>')), {"ball": cspace.Sphere(0.4)}, margin=0)
    shortest = 2 * np.sqrt(0.75) + 0.5 * np.pi / 3
    lengths = [planners.Anytime(rounds)(space, [-1, 0, 0], [1, 0, 0]).length for rounds in (0, 100)]
    assert shortest < lengths[1] < min(lengths[0], 1.005 * shortest)


def test_a_roadmap_is_a_graph_that_can_be_saved(tmp_path, wall):
    roadmap = planners.Roadmap(wall, 300, through=[GOAL])
    graph = roadmap.graph
    assert networkx.is_connected(graph)
    assert all(wall.is_motion_free(graph.nodes[a]["q"], graph.nodes[b]["q"]) for a, b in list(graph.edges)[::20])
    roadmap.save(tmp_path / "roadmap.npz")
    path = roadmap(wall, START, GOAL)
    assert len({tuple(q) for q in path.waypoints} & {tuple(q) for q in roadmap.nodes}) >= 2
    for twin in (planners.Roadmap.load(tmp_path / "roadmap.npz"), pickle.loads(pickle.dumps(roadmap))):
        assert np.array_equal(twin(wall, START, GOAL).waypoints, path.waypoints)


def test_a_stored_roadmap_is_proven_again_in_a_changed_scene(wall):
    roadmap = planners.Roadmap.load(DATA / "formats/roadmap-1.npz")
    space = cspace.Space(robots.planar([0.3, 0.25]), {"wire": cspace.Sphere(0.001, at=(0.45, 0, 0))}, margin=0)
    assert (len(roadmap.nodes), roadmap.joint_names) == (200, ("joint1", "joint2"))
    for end in np.linspace(0.2, 1.5, 10):
        testing.assert_valid_path(space, roadmap(space, [end, 0], [-end, 0]), [end, 0], [-end, 0])
    with pytest.raises(planners.PlanningError, match="the roadmap is for 'joint1'"):
        roadmap(wall, START, GOAL)
