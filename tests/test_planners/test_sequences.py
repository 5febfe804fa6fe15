"""`plan_through` with goals for the tool, lines, arcs and blends; and the same from problem files."""

import numpy as np
import pytest

import cspace
import planners
import robots
from planners import Arc, Line, PoseGoal, plan_through
from robots.trajectory import trajectory
from tests.helpers import (
    PANDA_READY,
    UR_HOME,
    assert_sound_curve,
    collision,
    distances_to_polyline,
    down,
    slider,
    tool_speeds,
)

TOUR = [UR_HOME, down(0.4, -0.3, 0.2), down(0.1, -0.5, 0.3), down(-0.3, -0.4, 0.2)]


def points_of(robot, motion, begin=0.0, end=None):
    return robot.fk(motion.at(np.linspace(begin, end or motion.duration, 4000))).position


def test_a_weld_of_lines_and_an_arc_keeps_its_speed_and_its_seam(ur_space):
    robot, slow = ur_space.robot, {"tool_speed": 0.03}
    weld = {
        "home": UR_HOME,
        "strike": down(0.4, -0.1, 0.1),
        "side": Line(down(0.5, -0.1, 0.1), **slow),
        "bend": Arc((0.55, -0.05, 0.1), down(0.5, 0, 0.1, 1), **slow),
        "end": Line(down(0.4, 0, 0.1, 1), **slow),
    }
    motion = plan_through(ur_space, weld, blend={"side": 0.005, "bend": 0.005})
    marks, (t, speeds) = dict(motion.marks), tool_speeds(robot, motion)
    assert list(marks) == list(weld)
    assert speeds[(t > marks["strike"] + 0.1) & (t < marks["end"] - 0.1)] == pytest.approx(0.03, rel=0.01)
    assert marks["bend"] - marks["side"] == pytest.approx(np.pi * 0.05 / 0.03, abs=0.005 / 0.03)
    radii = np.linalg.norm(points_of(robot, motion, marks["side"], marks["bend"]) - (0.5, -0.05, 0.1), axis=1)
    assert radii == pytest.approx(0.05, abs=2e-4)
    assert_sound_curve(motion, (robot.max_velocity, robot.max_acceleration, robot.max_jerk))
    assert planners.verify(ur_space, motion)


@pytest.mark.parametrize("blend", [0.0005, 0.001, 0.006, 0.03])
def test_any_blend_keeps_the_speed_of_follow_poses_where_the_tool_starts_to_turn(ur_space, blend):
    def fillet(angle, along=0.0):
        outward = np.array([np.cos(angle), np.sin(angle), 0])
        return PoseGoal(np.array([0.55 + along, 0, 0.1]) + 0.05 * outward, direction=-outward - (0, 0, 1))

    seam = [fillet(np.pi / 2, 0.08), *map(fillet, np.linspace(np.pi / 2, np.pi, 7))]
    start = planners.follow_poses(ur_space, None, seam).start
    with pytest.raises(planners.PlanningError) as refusal:
        planners.follow_poses(ur_space, start, seam, tool_speed=2)
    speed = 0.85 * refusal.value.limit
    motion = plan_through(ur_space, [start, *(Line(pose, tool_speed=speed) for pose in seam[1:])], blend=blend)
    t, speeds = tool_speeds(ur_space.robot, motion)
    assert speeds[(t > 0.5) & (t < motion.duration - 0.5)] == pytest.approx(speed, rel=0.01)


def test_an_arc_goes_the_long_way_if_its_via_does(ur_space):
    motion = plan_through(ur_space, [UR_HOME, down(0.5, 0, 0.2), Arc((0.4, 0, 0.2), down(0.45, -0.05, 0.2))])
    points = points_of(ur_space.robot, motion, motion.marks[1][1])
    assert np.linalg.norm(np.diff(points, axis=0), axis=1).sum() == pytest.approx(1.5 * np.pi * 0.05, rel=0.01)
    with pytest.raises(planners.PlanningError, match=r"from 'waypoint 1' to 'waypoint 2'.*not in line"):
        plan_through(ur_space, [UR_HOME, down(0.5, 0, 0.2), Arc((0.45, 0, 0.2), down(0.4, 0, 0.2))])


@pytest.mark.parametrize("options", [{}, {"speed": 0.5}, {"start_velocity": [-0.5, 0, 0, 0, 0, 0]}], ids=str)
def test_a_blend_does_not_stop_and_leaves_the_path_only_near_its_corner(ur_space, options):
    robot, waypoints = ur_space.robot, [*TOUR, Line(down(-0.3, -0.4, 0.1)), Line(down(-0.2, -0.4, 0.1))]
    stopping, motion = (plan_through(ur_space, waypoints, blend=blend, **options) for blend in (0, 0.04))
    t, speeds = tool_speeds(robot, motion)
    assert speeds[(t > 0.2) & (t < motion.duration - 0.2)].min() > 0.02
    assert motion.duration < 0.95 * stopping.duration
    np.testing.assert_allclose(motion.at(0, 1), stopping.at(0, 1), atol=1e-6)
    assert np.abs(motion.sample(1000)[3]).max() <= 5 * options.get("speed", 1) ** 2 * (1 + 1e-6)
    points, corners = points_of(robot, motion), robot.fk(stopping.at([time for _, time in stopping.marks])).position
    off = distances_to_polyline(points, points_of(robot, stopping)[::4]) > 1e-3
    assert off.any()
    assert np.linalg.norm(points[off, None] - corners, axis=2).min(axis=1).max() <= 0.04
    passed = robot.fk(motion.at([time for _, time in motion.marks])).position
    assert np.linalg.norm(passed - corners, axis=1).max() <= 0.04
    assert planners.verify(ur_space, motion)


@pytest.mark.parametrize("move", [Line, lambda goal: goal], ids=["lines", "planned"])
def test_a_blend_shrinks_to_miss_what_stands_inside_the_corner(tmp_path, move):
    ball = slider(tmp_path, collision('<sphere radius="0.005"/>'))
    waypoints = [[0, 0, 0], move(PoseGoal((0.2, 0, 0))), move(PoseGoal((0.2, 0.2, 0)))]
    wide = plan_through(cspace.Space(ball), waypoints, blend=0.08)
    space = cspace.Space(ball, {"pin": cspace.Sphere(0.002, at=wide.at(wide.marks[1][1]))}, margin=0)
    motion = plan_through(space, waypoints, blend=0.08)
    assert not planners.verify(space, wide)
    assert planners.verify(space, motion)
    assert np.abs(motion.at(motion.marks[1][1], 1)).max() > 0.05


def test_a_wide_blend_leaves_the_waypoint_before_it_alone(ur_space):
    b, c = down(0.5, 0, 0.2), down(0.5, 0.03, 0.2)
    waypoints = {"home": UR_HOME, "a": down(0.4, 0, 0.2), "b": Line(b), "c": Line(c, tool_speed=0.02), "end": UR_HOME}
    motion = plan_through(ur_space, waypoints, blend={"b": 0.002, "c": 0.05})
    assert np.linalg.norm(ur_space.robot.fk(motion.at(dict(motion.marks)["b"])).position - b.position) < 0.002


def test_a_small_blend_leaves_a_turn_in_place_and_a_grip_whole(panda):
    for joint, far in ((6, 2.0), (7, 0.0)):
        motion = plan_through(
            cspace.Space(panda), [PANDA_READY, {panda.joint_names[joint]: far}, PANDA_READY], blend=0.001
        )
        assert np.abs(motion.sample(2000)[1][:, joint] - far).min() < (0.005, 0.001)[joint - 6]


def test_a_tool_with_a_speed_stops_to_turn_in_place(ur_space):
    lines = [Line(down(*place), tool_speed=0.05) for place in ((0.5, 0, 0.2), (0.5, 1e-6, 0.2, 1), (0.5, 0.1, 0.2, 1))]
    motion = plan_through(ur_space, [UR_HOME, down(0.4, 0, 0.2), *lines], blend=0.02)
    np.testing.assert_allclose(motion.at([time for _, time in motion.marks[2:]], 1), 0, atol=1e-6)


def test_a_pause_wins_over_a_blend(ur_space):
    waypoints = {
        "a": UR_HOME,
        "b": TOUR[1],
        "c": Line(down(0.4, -0.3, 0.1)),
        "d": Line(down(0.4, -0.3, 0.1)),
        "e": Line(TOUR[1]),
    }
    motion = plan_through(ur_space, waypoints, blend=0.03, pause={"c": 0.5, "d": 0.25})
    marks = dict(motion.marks)
    assert marks["d"] - marks["c"] == pytest.approx(0.5)
    still = motion.at(marks["c"] + np.array([0, 0.4, 0.75]))
    np.testing.assert_allclose(ur_space.robot.fk(still).position, [(0.4, -0.3, 0.1)] * 3, atol=1e-4)


def test_each_arm_of_two_draws_its_own_line(ur5e):
    cell = robots.combine({"a": ur5e, "b": robots.load("ur5e", base=(0, 1.5, 0))})
    space, start = cspace.Space(cell), np.tile(UR_HOME, 2)
    ends = [robots.Pose((0, 0, -0.1)) @ cell.fk(start, tool) for tool in cell.tools.values()]
    lines = [Line(PoseGoal(end, link=tool)) for end, tool in zip(ends, cell.tools.values(), strict=True)]
    motion = plan_through(space, [start, *lines, {"a/wrist_3_joint": 1}], blend=0.01)
    assert (motion.at(0.1)[6:] == UR_HOME).all()
    np.testing.assert_allclose(cell.fk(motion.end, cell.tools["b"]).matrix, ends[1].matrix, atol=1e-4)
    assert planners.verify(space, motion)


def test_the_legs_are_copied_once(planar_space, monkeypatch):
    """Joining them one by one made the cost quadratic."""
    copied, real = [], trajectory.Trajectory._make
    monkeypatch.setattr(
        trajectory.Trajectory, "_make", staticmethod(lambda *given: copied.append(len(given[1])) or real(*given))
    )
    motion = plan_through(planar_space, [[1, 0], [2, 0]] * 100)
    assert len(motion.times) <= sum(copied) <= 2 * len(motion.times)


@pytest.mark.parametrize(
    ("waypoints", "options", "words"),
    [
        (TOUR[1:], {}, "must be joint values"),
        (TOUR, {"blend": -1}, "blend must be"),
        (TOUR, {"blend": {"tip": 0.1}}, "unknown waypoint 'tip'"),
        (TOUR, {"start_velocity": np.ones(6), "pause": {"waypoint 0": 1}}, "cannot pause"),
        ([np.add(UR_HOME, 9), Line(TOUR[1])], {"recover": True}, "too far out of range"),
        ([UR_HOME, Arc((1e200, 0, 0), TOUR[1])], {}, "out of reach"),
        (
            {"a": UR_HOME, "b": TOUR[1], "c": Line(down(0.4, -0.3, -0.4))},
            {},
            r"'b' to 'c': the line stops 4\d%.*'table'",
        ),
    ],
)
def test_a_bad_request_is_explained(ur_space, waypoints, options, words):
    with pytest.raises(planners.PlanningError, match=words):
        plan_through(ur_space, waypoints, **options)


def problem(folder, text, **files):
    for name, content in files.items():
        (folder / f"{name}.csv").write_text(content, encoding="utf-8")
    (folder / "p.yaml").write_text(f"robot: ur5e\n{text}", encoding="utf-8")
    return planners.load_problem(folder / "p.yaml")


def test_a_file_gives_lines_arcs_and_blends(tmp_path, ur5e):
    text = f"""start: {list(UR_HOME)}
blend: 5mm
waypoints:
  - {{goal: {{at: [0.4, 0, 0.2], rpy: [180deg, 0, 0]}}, name: above}}
  - {{line: {{at: [0.4, 0, 0.1], rpy: [180deg, 0, 0]}}, pause: 0.5s, name: low}}
  - {{arc: {{via: [0.45, 0.05, 0.1], at: [0.4, 0.1, 0.1], rpy: [180deg, 0, 0]}}, tool_speed: 20mm/s, blend: 0}}
  - {{joints: {{wrist_3_joint: 0}}}}
"""
    motion = problem(tmp_path, text).plan()
    times = [time for _, time in motion.marks]
    assert np.abs(motion.at(times[1], 1)).max() > 0.01
    assert times[3] - times[2] == pytest.approx(0.5 + np.pi * 0.05 / 0.02, rel=0.01)
    np.testing.assert_allclose(ur5e.fk(motion.end).position, (0.4, 0.1, 0.1), atol=1e-4)


@pytest.mark.parametrize(
    "table",
    [
        "x,y,z,qx,qy,qz,qw\n0.4,0,0.2,1,0,0,0\n0.5,0,0.2,-1,0,0,0\n",
        "Seam 3\n\nNo;X (mm);Y (mm);Z (mm);Roll (deg);Pitch (deg);Yaw (deg);note\n"
        "1;400,0;0;200;180;0;0;a\n2;500;0;200;-180;0;0;b\n",
        "time\tq_w\tq_x\tq_y\tq_z\tz_cm\ty_cm\tx_cm\n0\t0\t1\t0\t0\t20\t0\t40\n1\t0\t1\t0\t0\t20\t0\t50\n",
        f",x,y,z,rotvec_x,rotvec_y,rotvec_z\n,m,m,m,rad,rad,rad\n0,.4,0,.2,{np.pi},0,0\n1,.5,0,.2,{np.pi},0,0\n",
    ],
)
def test_a_table_of_poses_reads_the_same_however_it_is_written(tmp_path, table):
    read = problem(tmp_path, "path: {poses: seam.csv, tool_speed: 5cm/s}", seam=table)
    np.testing.assert_allclose(
        [goal.pose.matrix for goal in read.path["poses"]], [down(x, 0, 0.2).matrix for x in (0.4, 0.5)], atol=1e-12
    )
    assert read.plan().duration == pytest.approx(2.05, rel=0.03)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("x,y,z\n", "has 0"),
        ("x,y\n1,2\n", "no row names x, y and z"),
        ("x,y,z\n1,2,3\n1,nan,3\n", "line 3: 'nan' in column 'y'"),
        ("x,y,z,a,b,c\n1,2,3,4,5,6\n", "column 'a' is not known"),
        ("x,y,z,qx,qy,qz\n1,2,3,0,0,0\n", "but not 'qw'"),
        ("x,y,z,qx,qy,qz,qw\n1,2,3,0,0,0,0\n", "line 2.*quaternion has a length of 0"),
        ("x,y,z,roll,pitch,yaw\n1,2,3,180,0,0\n", "seem to be in degrees"),
        ("x (mm),y,z\n1,2,3\n", "only some"),
        ("x (deg),y,z\n1,2,3\n", "wrong kind of unit"),
    ],
)
def test_a_doubtful_table_of_poses_is_refused(tmp_path, table, words):
    with pytest.raises(robots.ModelError, match=words):
        problem(tmp_path, "path: seam.csv", seam=table)
