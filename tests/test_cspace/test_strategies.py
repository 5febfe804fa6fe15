"""The problems that `cspace.testing` draws need planning, and can be solved."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cspace
import planners
import robots
from cspace import testing


@pytest.mark.parametrize("name", [None, "so101", "ur5e"])
def test_obstacles_are_in_the_way_of_solvable_problems_for_any_robot(name):
    robot, blocked = name and robots.load(name, base=(3, -2, 1)), []

    @settings(max_examples=30)
    @given(st.data(), testing.spaces(robot))
    def draw(data, space):
        start, goal = (data.draw(testing.free_configurations(space)) for _ in range(2))
        testing.assert_valid_path(space, planners.rrt_connect(space, start, goal, timeout=60), start, goal)
        blocked.append(space.with_scene({}).is_motion_free(start, goal) and not space.is_motion_free(start, goal))

    draw()
    assert sum(blocked) >= len(blocked) / 4


def test_a_planner_that_ignores_obstacles_fails_on_a_small_example(panda):
    failures = []

    @settings(max_examples=10)
    @given(st.data(), testing.spaces(panda))
    def go_straight(data, space):
        start, goal = (data.draw(testing.free_configurations(space)) for _ in range(2))
        if space.with_scene({}).is_motion_free(start, goal) and not space.is_motion_free(start, goal):
            failures.append(space)
            testing.assert_valid_path(space, [start, goal])

    with pytest.raises(AssertionError, match="the path is blocked"):
        go_straight()
    assert isinstance(failures[-1], cspace.Space) and len(failures[-1].scene) == 1
