"""`follow_poses`, and lines that slide past a neighbour or leave a singularity."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cspace
import planners
import robots
from benchmarks.oracle import Oracle
from benchmarks.soak_worlds import make_arm
from cspace import testing
from planners import PoseGoal, follow_poses
from planners.cartesian import tracker
from planners.goals import deadline
from robots import Pose
from tests.helpers import BUNDLED, PANDA_READY, UR_HOME, distances_to_polyline, down, tool_speeds

SQUARE = [down(0.4, 0, 0.2), down(0.5, 0, 0.2), down(0.5, 0.1, 0.2), down(0.4, 0.1, 0.2)]


def positions(poses):
    return np.array([pose.position for pose in poses])


def trace(robot, motion, count=20_000):
    return robot.fk(motion.at(np.linspace(0, motion.duration, count)))


def test_a_door_stays_on_its_hinge_by_pinocchios_kinematics(panda):
    hinge, handle = Pose((0.75, 0.3, 0.5)), Pose((-0.05, -0.4, 0), rpy=(0, np.pi / 2, 0))
    poses = [hinge @ Pose(rpy=(0, 0, -angle)) @ handle for angle in np.linspace(0, 1, 50)]
    motion, oracle = follow_poses(cspace.Space(panda), None, poses), Oracle(BUNDLED / "panda/panda.urdf", panda)
    hinges = np.array([oracle.fk(q, panda.tool) for q in motion.sample(500)[1]]) @ handle.inverse().matrix
    assert np.linalg.norm(hinges[:, :3, 3] - hinge.position, axis=1).max() < 2e-4
    np.testing.assert_allclose(hinges[-1, :3, :3], Pose(rpy=(0, 0, -1)).rotation, atol=1e-3)


@pytest.mark.parametrize("deviation", [1e-4, 5e-3])
def test_the_deviation_holds_both_ways(ur_space, deviation):
    points = trace(ur_space.robot, motion := follow_poses(ur_space, None, SQUARE, deviation=deviation)).position
    assert deviation / 3 < distances_to_polyline(points, positions(SQUARE)).max() <= deviation
    assert distances_to_polyline(positions(SQUARE), points).max() <= deviation
    testing.assert_valid_trajectory(ur_space, motion)


@settings(max_examples=8)
@given(st.integers(0, 2**32), st.sampled_from(["panda", "ur5e"]), st.booleans())
def test_the_poses_of_a_free_motion_can_be_followed(panda, ur5e, seed, name, has_start):
    robot = panda if name == "panda" else ur5e
    space, random = cspace.Space(robot), np.random.default_rng(seed)
    ends = random.uniform(np.maximum(robot.lower, -3), np.minimum(robot.upper, 3), (40, len(robot.lower)))
    known = planners.plan(space, *ends[space.is_free(ends)][:2])
    poses = trace(robot, known, 150)
    motion = follow_poses(space, known.start if has_start else None, poses)
    assert distances_to_polyline(trace(robot, motion, 3000).position, poses.position).max() <= 1e-3
    np.testing.assert_allclose(robot.fk(motion.end).matrix, poses[-1].matrix, atol=1e-3)
    assert planners.verify(space, motion)


def test_a_spare_joint_swings_the_elbow_round_a_post_long_before_it():
    arm, start = robots.planar([0.3, 0.3, 0.3], lower=-3, upper=3), np.array([1.2, -1.2, -0.6])
    line = [PoseGoal(point) for point in np.linspace(arm.fk(start).position, (0.6, -0.3, 0), 30)]
    greedy = follow_poses(cspace.Space(arm), start, line)
    elbow = arm.fk(greedy.end, "link3").position
    space = cspace.Space(arm, {"post": cspace.Cylinder(0.03, 0.2, at=elbow)})
    motion = follow_poses(space, start, line)
    assert not planners.verify(space, greedy)
    assert planners.verify(space, motion)
    assert distances_to_polyline(trace(arm, motion).position, positions(line)).max() <= 1e-3
    np.testing.assert_array_equal(motion.start, start)


def test_the_first_turn_of_a_wrist_is_chosen_for_the_whole_path(ur_space):
    spin = [down(0.45, 0, 0.2, yaw) for yaw in np.linspace(0, 3.5 * np.pi, 60)]
    motion = follow_poses(ur_space, UR_HOME, spin)
    ((name, began),) = motion.marks
    assert name == "first pose"
    assert abs(motion.end[5] - motion.at(began)[5]) == pytest.approx(3.5 * np.pi, abs=1e-3)
    np.testing.assert_array_equal(motion.start, UR_HOME)
    with pytest.raises(planners.UnreachableError, match="'wrist_3_joint' is at its limit"):
        follow_poses(ur_space, None, [down(0.45, 0, 0.2, yaw) for yaw in np.linspace(0, 4.5 * np.pi, 60)])


def test_a_free_spin_keeps_a_wide_tool_off_a_wall(ur5e):
    arm = ur5e.with_tool(cspace.Box((0.3, 0.02, 0.02), at=(0, 0, 0.03)), tcp=(0, 0, 0.05))
    walls = {f"wall {y}": cspace.Box((0.05, 0.2, 0.1), at=(0.6, y, 0.2)) for y in (-0.16, 0.16)}
    space = cspace.Space(arm, walls)
    start = planners.ik(space, PoseGoal(down(0.35, 0, 0.2, np.pi / 2)), UR_HOME).q
    motion = follow_poses(space, start, [PoseGoal((x, 0, 0.2), direction=(0, 0, -1)) for x in (0.35, 0.62)])
    assert abs(arm.fk(motion.end).rotation[0, 0]) > 0.9
    assert planners.verify(space, motion)


def test_the_speed_is_kept_round_corners_and_through_noise(ur_space):
    noise = np.random.default_rng(0).normal(0, 1e-4, (200, 3))
    noisy = [down(*point) for point in np.linspace((0.4, 0, 0.2), (0.5, 0.1, 0.2), 200) + noise]
    for poses in (SQUARE, noisy):
        t, speeds = tool_speeds(ur_space.robot, motion := follow_poses(ur_space, None, poses, tool_speed=0.02))
        assert speeds[(t > 0.08) & (t < motion.duration - 0.08)] == pytest.approx(0.02, rel=0.01)


def test_a_dense_recording_is_smoothed_and_not_stopped_on(ur_space):
    turn, random = np.linspace(0, 2 * np.pi, 1500), np.random.default_rng(0)
    points = np.column_stack([0.45 + 0.1 * np.cos(turn), 0.1 * np.sin(turn), 0.2 + 0 * turn])
    poses = [
        down(*point, yaw)
        for point, yaw in zip(points + random.normal(0, 3e-4, points.shape), random.normal(0, 2e-3, 1500), strict=True)
    ]
    motion = follow_poses(ur_space, None, poses, tool_speed=0.05, deviation=0.002)
    t, speeds = tool_speeds(ur_space.robot, motion)
    assert speeds[(t > 0.1) & (t < motion.duration - 0.1)] == pytest.approx(0.05, rel=0.01)
    assert motion.duration == pytest.approx(0.2 * np.pi / 0.05, rel=0.02)
    assert distances_to_polyline(positions(poses), trace(ur_space.robot, motion, 1000).position).max() <= 0.002


@settings(max_examples=6)
@given(st.integers(0, 2**32))
def test_the_speed_that_an_error_offers_can_be_kept(ur_space, seed):
    poses = [
        down(*row) for row in np.random.default_rng(seed).uniform((0.3, -0.1, 0.1, -0.5), (0.6, 0.1, 0.3, 0.5), (4, 4))
    ]
    with pytest.raises(planners.PlanningError, match="it can keep") as error:
        follow_poses(ur_space, None, poses, tool_speed=3)
    assert follow_poses(ur_space, None, poses, tool_speed=error.value.limit).proof


def test_the_timeout_holds_from_a_start_on_the_path(ur_space, monkeypatch):
    monkeypatch.setattr(deadline, "_clock", itertools.count().__next__)
    monkeypatch.setattr(tracker, "_NODES_AT_ONCE", 2)
    with pytest.raises(planners.PlanningTimeoutError):
        follow_poses(ur_space, UR_HOME, [ur_space.robot.fk(UR_HOME), *SQUARE], timeout=5)


def test_a_speed_that_cannot_be_kept_says_where_and_what_can(ur_space):
    for poses, places in ((SQUARE, (1, 2)), (SQUARE[:2], (0, 1))):
        with pytest.raises(planners.PlanningError, match="cannot keep 2 m/s there") as error:
            follow_poses(ur_space, None, poses, tool_speed=2)
        assert (error.value.kind, error.value.value) == ("tool speed", 2)
        assert error.value.pose_index in places
        motion = follow_poses(ur_space, None, poses, tool_speed=error.value.limit)
        assert tool_speeds(ur_space.robot, motion)[1].max() == pytest.approx(error.value.limit, rel=0.01)


def test_the_tool_stops_to_turn_back_and_to_turn_in_place(ur_space):
    poses = [SQUARE[0], SQUARE[1], SQUARE[0], down(0.4, 0, 0.2, 1), down(0.4, 0.1, 0.2, 1)]
    motion = follow_poses(ur_space, None, poses, tool_speed=0.1)
    assert distances_to_polyline(positions(poses), trace(ur_space.robot, motion).position).max() < 1e-4
    assert 3 + 2 * (1 / 5) ** 0.5 < motion.duration < 4.3


def test_repeats_and_the_sign_of_a_quaternion_change_nothing(ur_space):
    flipped = [Pose(pose.position, xyzw=sign * pose.xyzw) for pose in SQUARE for sign in (1, -1, 1)]
    assert follow_poses(ur_space, None, flipped).duration == pytest.approx(
        follow_poses(ur_space, None, SQUARE).duration
    )


def test_one_pose_is_reached_and_none_is_refused(ur_space):
    here = ur_space.robot.fk(UR_HOME)
    assert follow_poses(ur_space, UR_HOME, [here]).duration == 0
    assert planners.plan_line(ur_space, UR_HOME, PoseGoal(here)).duration == 0
    for start, pose in ((None, SQUARE[0]), (UR_HOME, SQUARE[0]), (UR_HOME, Pose((0, 0, 5e-4)) @ here)):
        motion = follow_poses(ur_space, start, [pose])
        np.testing.assert_allclose(ur_space.robot.fk(motion.end).matrix, pose.matrix, atol=1e-4)
        assert motion.proof
    for poses, words in (
        ([], "has 0"),
        ([here, (0, 0, 1)], "pose 1 must be"),
        ([here, PoseGoal(here, link="base")], "one link"),
    ):
        with pytest.raises(planners.PlanningError, match=words):
            follow_poses(ur_space, None, poses)


def test_a_start_near_the_path_keeps_its_posture(ur_space):
    poses = [Pose((0, y, 0)) @ ur_space.robot.fk(UR_HOME) for y in (0.02, 0.04, 0.06)]
    motion = follow_poses(ur_space, UR_HOME, poses, tool_speed=0.05)
    assert np.ptp(trace(ur_space.robot, motion).position, axis=0) == pytest.approx([0, 0.06, 0], abs=1e-4)
    assert tool_speeds(ur_space.robot, motion)[1].max() <= 0.05
    assert ur_space.robot.fk(motion.at(dict(motion.marks)["first pose"])).position == pytest.approx(
        poses[0].position, abs=1e-4
    )


@pytest.mark.parametrize(
    ("x", "scene", "kind", "index"),
    [
        (1.5, {}, "out of reach", range(7, 11)),
        (0.7, {"lamp": cspace.Sphere(0.03, at=(0.6, 0, 0.22))}, "collision", range(6, 10)),
    ],
)
def test_a_failure_says_at_which_pose_and_why(ur_space, x, scene, kind, index):
    with pytest.raises(planners.PlanningError, match=r"fails at pose \d") as error:
        follow_poses(ur_space.with_scene(scene), None, [down(along, 0, 0.2) for along in np.linspace(0.4, x, 20)])
    assert error.value.kind in (kind, "orientation")
    assert error.value.pose_index in index
    assert error.value.obstacle == next(iter(scene), None)


def test_a_line_leaves_a_straight_elbow(ur5e):
    end = planners.plan_line(cspace.Space(robots.planar([0.3, 0.25])), [0, 0], PoseGoal((0.45, 0, 0))).end
    assert abs(end[1]) == pytest.approx(np.arccos((0.45**2 - 0.3**2 - 0.25**2) / 0.15), abs=1e-4)
    upright = np.array([0, -1, 0, -1, 1, 0]) * np.pi / 2
    ends = [ur5e.fk(upright), Pose((0, 0, -0.1)) @ ur5e.fk(upright)]
    line = planners.plan_line(cspace.Space(ur5e), upright, PoseGoal(ends[1]))
    assert distances_to_polyline(trace(ur5e, line).position, positions(ends)).max() <= 1e-3
    assert abs(line.end[2]) == pytest.approx(1, abs=0.01)


def test_a_short_line_keeps_to_its_cap(panda):
    goal = PoseGoal(Pose((0, 0, -0.004)) @ panda.fk(PANDA_READY))
    line = planners.plan_line(cspace.Space(panda), PANDA_READY, goal, max_tool_speed=0.01)
    assert 0.0099 < tool_speeds(panda, line)[1].max() <= 0.01


def beside_a_neighbour(panda, **more):
    q = planners.ik(panda, PoseGoal(down(0.5, 0, 0.05)), [*PANDA_READY[:7], 0.02]).q
    scene = {
        "table": cspace.Box((3, 3, 0.1), at=(0, 0, -0.05)),
        "box": cspace.Box((0.04, 0.04, 0.06), at=(0.5, 0, 0.03)),
        "neighbour": cspace.Box((0.04, 0.04, 0.06), at=(0.542, 0, 0.03)),
    }
    return cspace.Space(panda, scene | more).attach("box", q), q


def test_a_box_slides_past_its_neighbour_and_back(panda):
    space, q = beside_a_neighbour(panda)
    up = planners.plan_line(space, q, PoseGoal(down(0.5, 0, 0.17)))
    for line in (up, planners.plan_line(space, up.end, PoseGoal(down(0.5, 0, 0.05)))):
        relief = next(relief for relief in line.proof.reliefs if relief.other == "neighbour")
        assert relief.margin == pytest.approx(0.0015, abs=1e-5)
        assert space.clearance(line.sample(2000)[1], "neighbour").min() > 0.0015
        assert planners.verify(space, line)
        assert planners.verify(space, line.braking(line.duration / 4, panda.max_acceleration))


def test_a_pair_that_comes_close_only_on_the_way_gets_no_relief(panda):
    space, q = beside_a_neighbour(panda, ledge=cspace.Box((0.04, 0.04, 0.01), at=(0.457, 0, 0.08)))
    with pytest.raises(planners.PlanningError, match="'ledge'"):
        planners.plan_line(space, q, PoseGoal(down(0.5, 0, 0.17)))


def test_a_path_may_lift_an_object_and_set_it_down_again(panda):
    space, q = beside_a_neighbour(panda)
    hop = [down(0.5, 0, 0.05), down(0.5, 0, 0.15), down(0.4, 0, 0.15), down(0.4, 0, 0.05)]
    motion = follow_poses(space, q, hop, deviation=2e-4)
    assert [(e.start == 0, e.end == motion.duration) for e in motion.proof.exemptions] == [(True, False), (False, True)]
    assert planners.verify(space, motion)


def test_a_line_that_five_joints_only_nearly_follow_needs_few_nodes(so101):
    start = [-1.4305561, 0.2779989, -1.2557458, -1.6580551, -0.6227545, 0.5]
    end = Pose((0.03753843, 0.0234811, 0.44460921), xyzw=(0.1674827, -0.3823635, 0.7800735, 0.4660827))
    line = planners.plan_line(cspace.Space(so101, margin=0), start, end)
    points = so101.fk(line.sample(500)[1]).position
    assert len(line.times) < 5000
    assert distances_to_polyline(points, np.array([points[0], end.position])).max() < 0.001


def test_ramping_the_accelerations_does_not_take_the_tool_over_its_speed(tmp_path):
    arm, start = make_arm("linkage", 5001, tmp_path).robot, (-0.07898, 1.162903, -2.221559, -0.559278, -0.016463)
    ends = [planners.PoseGoal(end) for end in ((0.0234, 0.368896, 0.223132), (-0.120099, 0.290173, 0.192213))]
    lines = [planners.Line(ends[0], tool_speed=0.01, blend=0.03), planners.Line(ends[1], tool_speed=0.01)]
    motion, t = planners.plan_program(cspace.Space(arm), start, lines).trajectory, np.linspace(0, 2, 2001)
    speeds = np.linalg.norm(np.diff(arm.fk(motion.at(t)).position, axis=0), axis=1) / t[1]
    assert speeds.max() == pytest.approx(0.01, rel=0.01)
