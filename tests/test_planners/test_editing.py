"""The viewer's edits, its readings and the files that it saves, with no browser."""

import re
import shutil

import numpy as np
import pytest
import trimesh
import yaml
from hypothesis import given
from hypothesis import strategies as st

import cspace
import planners
import robots
from benchmarks.schedules import table
from cspace.space import validator_of
from planners.problems.saving import UNKNOWN_ROBOT
from planners.problems.wall import GOAL, START
from planners.view.page.wording import in_plain_words
from planners.view.readings import nearest_pairs, usage_of, where_margins_gave_way
from planners.view.session import Session
from planners.view.showing import opening_on, watching
from planners.view.step_edits import NEW_KINDS, rows_of
from robots.control.flight_log import last_ticks
from robots.control.loop import SimulatedClock
from robots.geometry.pose import rpy_of
from tests.helpers import BELT, DATA, PANDA_READY, ROOT, as_shape, viewer_opening

EXAMPLES = sorted(path.name for path in ROOT.glob("examples/*.yaml"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def refreshed(session):
    session.refresh()
    return session.answer


def assert_saved_as_shown(session):
    """The file gives the same obstacles, and a plan that is proven in the space on show."""
    session.save("saved")
    problem, shown = planners.load_problem("saved.yaml"), refreshed(session).trajectory
    motion = problem.plan()
    assert [*problem.space.scene, *problem.space.held] == [*session.space.scene, *session.space.held]
    np.testing.assert_allclose([motion.start, motion.end], [shown.start, shown.end], atol=1e-6)
    assert motion.duration == pytest.approx(shown.duration, rel=1e-3)
    return problem


@given(
    st.tuples(st.floats(-3.2, 3.2), st.floats(-1.6, 1.6) | st.sampled_from([np.pi / 2, -np.pi / 2]), st.floats(-4, 4))
)
def test_roll_pitch_and_yaw_give_the_rotation_back(rpy):
    rotation = robots.Pose(rpy=rpy).rotation
    np.testing.assert_allclose(robots.Pose(rpy=rpy_of(rotation)).rotation, rotation, atol=1e-6)


def test_a_goal_does_not_depend_on_the_targets_before_it():
    wandering, direct = Session(viewer_opening()), Session(viewer_opening())
    for place in [(0, 0, 0.02), (0.9, 0, 0.2), (0.2, 0.15, 0.1), (0.26, 0, 0.1)]:
        wandering.aim(place)
        wandering.refresh()
    for place in [(0.35, 0.01, 0.06), (0.2, -0.15, 0.1)]:
        for session in (wandering, direct):
            session.aim(place)
        np.testing.assert_allclose(refreshed(wandering).goal, refreshed(direct).goal, atol=1e-6)
        np.testing.assert_allclose(direct.robot.fk(direct.answer.trajectory.end).position, place, atol=2e-3)
    assert "not on A*'s map" in direct.answer.message


def test_moving_the_wall_away_clears_its_shadow_and_going_back_restores_it():
    session = Session(viewer_opening())
    first = session.answer
    session.select("wall")
    session.place((0.26, 0.4, 0.08))
    assert refreshed(session).duration < first.duration and not session.map.shadows["wall"].any()
    session.go_back()
    assert refreshed(session) is first and session.map.shadows["wall"].any()


def test_a_pick_stays_a_pick_and_its_straight_move_carries_the_cube(folder):
    session = Session(viewer_opening("carry.yaml"))
    session.select("wall")
    session.place((0.27, 0, 0.08))
    assert "pick and place" in refreshed(session).message
    session.aim((0.2, -0.17, 0.0125))
    assert refreshed(session).stages[-1][1].scene["cube"].at.position == pytest.approx((0.2, -0.17, 0.0125), abs=1e-3)
    assert_saved_as_shown(session)
    session.set_option("straight", True)
    assert "The straight transport stops" in refreshed(session).message
    assert "cube" in session.answer.space_at(session.answer.duration, session.space).held
    session.select("cube")
    with pytest.raises(planners.PlanningError, match="object to pick"):
        session.delete()


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_keeps_its_settings_through_edits_and_saving(name, folder):
    session, before = Session(viewer_opening(name)), planners.load_problem(name)
    session.add("sphere", "yes")
    session.place((0, -1.5, 1), (10, 20, 30))
    session.select_end("start", session.link)
    session.set_joint(0, session.q[0] + 0.05)
    problem = assert_saved_as_shown(session)
    assert problem.options == before.options and problem.start[0] == pytest.approx(before.start[0] + 0.05)
    assert validator_of(problem.space).cones == validator_of(before.space).cones
    for held, shape in before.space.held.items():
        np.testing.assert_allclose(problem.space.held[held].at.matrix, shape.at.matrix, atol=1e-9)
    if not (before.path or before.program):
        session.set_option("straight", True)
        assert "straight" in refreshed(session).message


@pytest.mark.parametrize("orientation", ["direction", "pose"])
def test_a_bare_robot_gets_a_start_and_an_oriented_goal(orientation, folder):
    session = Session(viewer_opening("panda"))
    session.select_end("start", session.link)
    session.aim((0.4, -0.2, 0.4))
    session.refresh()
    session.select_end("goal", session.link)
    session.aim((0.4, 0.2, 0.3), (150, 0, 20), orientation)
    motion, wanted = assert_saved_as_shown(session).plan(), robots.Pose(rpy=np.radians((150, 0, 20))).rotation
    columns = [2] if orientation == "direction" else [0, 1, 2]
    np.testing.assert_allclose(session.robot.fk(motion.end).rotation[:, columns], wanted[:, columns], atol=2e-3)
    np.testing.assert_allclose(session.robot.fk(motion.start).position, (0.4, -0.2, 0.4), atol=1e-3)


def test_each_arms_goal_is_kept_while_the_other_is_edited(folder):
    (folder / "two.yaml").write_text(
        "robot: {combine: {a: so101, b: {source: so101, base: [0, 0.5, 0]}}}\n"
        "scene: {cup: {sphere: 1cm, at: [1, 1, 1]}, other: {robot: {source: so101, base: [0, -1, 0]}}}\n"
        "margins: {a: {b: 1cm}, cup: 2cm}\nallow: [[cup, a/gripper_link]]\nstart: {}\ngoal: {b/gripper: 0.5}"
    )
    session, places = Session(viewer_opening("two.yaml")), {"a": (0.25, 0.1, 0.1), "b": (0.2, 0.6, 0.15)}
    for side, place in places.items():
        session.select_end("goal", session.robot.tools[side])
        session.aim(place)
    for name in list(session.space.scene):
        session.select(name)
        session.delete()
    problem = assert_saved_as_shown(session)
    assert (
        "cup" not in problem.space.scene and problem.space.scene and dict(problem.space.margins) == {("a", "b"): 0.01}
    )
    for side, place in places.items():
        np.testing.assert_allclose(
            session.robot.fk(session.answer.goal, session.robot.tools[side]).position, place, atol=1e-3
        )
    assert session.answer.goal[-1] == 0.5


def test_a_space_from_python_is_saved_whole(panda, folder):
    scene = {
        "mesh": as_shape(trimesh.creation.icosphere(1, 0.05), at=robots.Pose((0.5, 0.4, 0.2), rpy=(1, 2, 3))),
        "prism": cspace.Prism([(0.5, -0.5), (0.6, -0.5), (0.6, -0.4)], 0.2),
        "dots": cspace.PointCloud([(0.7, 0, 0.1), (0.7, 0.1, 0.1)], 0.01),
        "rod": cspace.Capsule(0.005, 0.03, at=panda.fk(PANDA_READY)),
    }
    space = cspace.Space(panda, scene, margin=0.01, self_margin=0.001, margins={"mesh": 0.02, ("mesh", "rod"): 0.03})
    space = space.attach("rod", PANDA_READY, mass=1).with_cone((0, 0, -1), 0.3)
    problem = assert_saved_as_shown(
        Session(opening_on(space, planners.plan(space, PANDA_READY, {"panda_joint1": 0.3})))
    )
    poses = PANDA_READY + np.random.default_rng(0).normal(size=(300, 8)) * [1, 0.2, 0, 0.2, 0, 0.1, 1, 0]
    assert (problem.space.is_free(poses) == space.is_free(poses)).all()
    np.testing.assert_allclose(problem.space.clearance(poses), space.clearance(poses), atol=1e-4)
    assert validator_of(problem.space).held["rod"].mass == 1 and len(problem.space.margins) == 2


def test_a_pick_from_python_is_planned_again_with_its_own_settings(folder):
    problem = planners.load_problem("carry.yaml")
    job = planners.plan_pick(problem.space, problem.start, **problem.pick, approach=0.03, speed=0.5)
    session = Session(opening_on(problem.space, job))
    session.set_option("straight", False)
    assert refreshed(session).duration == job.trajectory.duration
    assert_saved_as_shown(session)


def test_saving_overwrites_nothing_and_stays_in_its_folder(planar_space, folder):
    session, before = Session(opening_on(planar_space, [1, 0])), sorted(folder.iterdir())
    for name in ("wall.yaml", "wall", "../x.yaml", "teleop/x.yaml", "", "a\0b", "x" * 300):
        with pytest.raises(planners.PlanningError):
            session.save(name)
    assert sorted(folder.iterdir()) == before
    assert UNKNOWN_ROBOT in session.save("new") and UNKNOWN_ROBOT in session.save("new.yaml")
    (folder / "new.yaml").write_text("edited by hand")
    with pytest.raises(planners.PlanningError, match="never overwritten"):
        session.save("new")


def test_a_start_that_is_refused_does_not_stay_on_show():
    session = Session(viewer_opening())
    session.select_end("start", session.link)
    before = session.target
    with pytest.raises(planners.UnreachableError):
        session.aim((0.2, 0, 5))
    assert session.target == before


def test_going_back_reads_the_file_again_and_aliases_are_kept(folder):
    text = "robot: so101\nstart: {}\ngoal: {shoulder_pan: 10deg}\nscene:\n  a: &a {sphere: 20mm, at: [1, 0, 0]}\n"
    (folder / "a.yaml").write_text(text)
    session = Session(viewer_opening("a.yaml"))
    (folder / "a.yaml").write_text(text + "  b: *a\n  c: {<<: *a, at: [0, 1, 0]}\n")
    session.go_back()
    assert list(assert_saved_as_shown(session).space.scene) == ["a", "b", "c"]
    assert "b: *a\n  c: {<<: *a, at: [0, 1, 0]}" in (folder / "saved.yaml").read_text()
    (folder / "a.yaml").write_text("robot: ur5e")
    with pytest.raises(planners.PlanningError, match="another robot"):
        session.go_back()


COMMENTED = """\
# A cell.
version: 1
robot: so101  # on the bench

scene:
  # Measured on Monday.
  wall: {box: [20mm, 200mm, 16e-2], at: [0.26, 0.3, 80mm], xyzw: [0, 0, 0, 1]}  # plywood
  010: {sphere: 1cm, at: [1, 1, 1]}  # goes
  lamp:
    sphere: 2cm  # the bulb
    at: [-1, 0, 0.5]
margins: {lamp: 2cm, 010: 3cm}
start: &home [
  0,  # pan
  -1, 0.6, 1, 0, !degrees 30]
goal: *home  # back again
# The end.
"""


def test_saving_changes_only_what_was_edited_and_keeps_every_comment(folder):
    (folder / "a.yaml").write_bytes(COMMENTED.replace("\n", "\r\n").encode())
    session = Session(viewer_opening("a.yaml"))
    session.select("wall")
    session.place((0.26, -0.35, 0.08))
    session.select("010")
    session.delete()
    session.select_end("start", session.link)
    session.set_joint(0, np.radians(-10))
    problem, text = assert_saved_as_shown(session), (folder / "saved.yaml").read_text()
    assert (problem.start[0], problem.goals[0][0]) == pytest.approx((np.radians(-10), 0))
    head = COMMENTED[: COMMENTED.index("margins")].replace("0.3, 80mm", "-0.35, 80mm")
    assert text.startswith(head.replace("010: {sphere: 1cm, at: [1, 1, 1]}  #", "#") + "margins: {lamp: 2cm}\n")
    assert "  - -10deg  # pan\n" in text and "!degrees 30" in text and text.endswith("# The end.\n")
    assert text.count("#") == COMMENTED.count("#") and "*" not in text


def test_a_urdf_with_no_acceleration_limits_gets_some_and_is_told_so(folder):
    session = Session(viewer_opening("scara.urdf"))
    session.aim((0.3, 0.2, 0.25))
    assert "max_acceleration" in session.opening.note
    assert assert_saved_as_shown(session).space.robot.max_acceleration.tolist() == [1, 1, 1]


def test_readings_agree_with_closed_forms_and_verify(planar_space, panda):
    assert nearest_pairs(planar_space, np.array([0.5, 0]))[0].distance == pytest.approx(
        0.45 * np.sin(0.5) - 0.04, abs=1e-4
    )
    space = cspace.Space(panda, {"part": cspace.Sphere(0.01, at=panda.fk(PANDA_READY))}).attach(
        "part", PANDA_READY, mass=2
    )
    motion = planners.plan(space, PANDA_READY, {"panda_joint1": 2, "panda_joint2": 0.3}, torque=0.8)
    usage, shares = usage_of(opening_on(space, motion).answer, space), planners.verify(space, motion).shares
    np.testing.assert_allclose(usage.speeds.max(axis=0), shares["velocity"], atol=0.02)
    np.testing.assert_allclose(usage.efforts.max(axis=0), shares["effort"], atol=0.05)


def test_another_tools_motion_is_judged_and_can_be_planned_afresh():
    space = cspace.Space(robots.planar([0.5]), {"dots": cspace.PointCloud([(0.4, 0, 0)], 0.01)})
    session = Session(opening_on(space, robots.Trajectory.from_samples(["joint1"], [0, 9], [[1], [-1]])))
    assert "It fails" in session.answer.message
    session.set_option("planner", "rrt_connect")
    assert refreshed(session).goal[0] == pytest.approx(2 * np.pi - 1)


def test_a_log_is_replayed_as_measured_and_its_end_is_read_alone(wall, planar_space, folder):
    with robots.connect("sim", wall.robot, start=START, lag=0.02) as driver:
        robots.execute(planners.plan(wall, START, GOAL, speed=0.3), driver, log="run.jsonl", clock=SimulatedClock())
    log, answer = robots.FlightLog.load("run.jsonl"), viewer_opening("wall.yaml", "--replay", "run.jsonl").answer
    np.testing.assert_allclose(answer.trajectory.at(log.times - log.times[0]), log.measured, atol=1e-9)
    np.testing.assert_array_equal(last_ticks(folder / "run.jsonl", 4).measured, log.measured[-3:])
    with pytest.raises(planners.PlanningError, match="the flight log is of joints"):
        opening_on(planar_space, log)
    with pytest.raises(robots.ModelError, match="not a flight log"):
        viewer_opening("wall.yaml", "--watch", "wall.yaml")


def test_a_function_is_watched_until_a_goal_is_set(planar_space):
    poses = iter([[1, 0], [1.1, 0], [1.2, 0]])
    session = Session(watching(opening_on(planar_space, None), lambda: next(poses)))
    session.watch()
    session.add("box", "")
    session.watch()
    assert refreshed(session).pose_at(session.answer.duration)[0] == pytest.approx(1.2)
    session.set_joint(0, 2.0)
    assert "proven" in refreshed(session).message and not session.watcher


class JitteryClock(SimulatedClock):
    random = np.random.default_rng(0)

    def sleep(self, seconds, /):
        self.now += seconds + self.random.uniform(0, 0.003)


@pytest.mark.parametrize("lag", [0.0, 0.02])
def test_a_replay_agrees_with_the_report_of_its_run(lag, wall, folder):
    motion = planners.plan(wall, START, GOAL, speed=0.5 if lag else 1.0)
    with robots.connect("sim", wall.robot, start=START, lag=lag) as driver:
        report = robots.execute(motion, driver, log="run.jsonl", clock=JitteryClock())
    session = Session(viewer_opening("wall.yaml", "--replay", "run.jsonl"))
    assert f"at most {report.tracking_error:.4f} rad" in session.answer.message
    peak = planners.verify(wall, motion).shares["velocity"].max()
    assert 0.97 * peak < usage_of(session.answer, wall).speeds.max() < peak + 1e-6


def test_saving_says_what_the_file_lacks(folder):
    session = Session(viewer_opening("wall.yaml"))
    session.set_option("straight", True)
    assert refreshed(session).is_fault and session.save("a").endswith("a.yaml.")
    session.aim((0.26, 0, 0.06))
    assert "But it has no plan: the goal" in session.save("a")
    assert Session(viewer_opening("so101")).save("b").endswith("But it has no goal.")


def test_messages_are_put_in_plain_words(panda):
    space = cspace.Space(panda).with_constraint(cspace.PoseRegion(z=(0.3, 0.7)))
    far, low = (robots.Pose(place, rpy=(np.pi, 0, 0.1)) for place in ((2, 0, 0.5), (0.4, 0, 0.1)))
    for step in (planners.Move(far), planners.Line(low), planners.AnyOrder([far, low]), planners.ToolPath([low, far])):
        with pytest.raises(planners.PlanningError) as error:
            planners.plan_program(space, PANDA_READY, [step])
        assert not re.search(r"\w\(|=|[a-z][A-Z]", in_plain_words(str(error.value)))
    assert in_plain_words(f"{planners.PoseGoal(far)} is out of reach") == "the target at (2, 0, 0.5) is out of reach"


def test_a_goal_grows_into_a_program_with_each_kind_of_step(folder):
    (folder / "a.yaml").write_text(
        "robot: panda\nscene:\n  table: {box: [0.6, 1, 0.04], at: [0.55, 0, -0.02]}\n"
        "  cube: {box: [4cm, 4cm, 4cm], at: [0.45, 0.2, 0.02]}\n"
        f"start: {list(map(float, PANDA_READY))}\ngoal: {{at: [0.45, 0, 0.2], direction: [0, 0, -1]}}\n"
    )
    session = Session(viewer_opening("a.yaml"))
    for kind in NEW_KINDS:
        session.add_step(kind)
        assert "A proven program" in refreshed(session).message
    session.aim((np.nan, -0.2, np.nan))
    program = assert_saved_as_shown(session).plan_program()
    assert len(program.steps) == 1 + len(NEW_KINDS)
    np.testing.assert_allclose(program.space.scene["cube"].at.position, (0.45, -0.2, 0.02), atol=1e-4)


def test_an_edited_step_keeps_all_its_other_keywords(folder):
    shutil.copy(DATA / "formats/problem-1-program.yaml", "a.yaml")
    session = Session(viewer_opening("a.yaml"))
    for number in range(len(session.program)):
        session.select_step(session.program[number])
        session.edit_step(name=f"step {number}")
    assert_saved_as_shown(session)
    before, after = (yaml.safe_load((folder / name).read_text()) for name in ("a.yaml", "saved.yaml"))
    before["program"] = [step | {"name": f"step {number}"} for number, step in enumerate(before["program"])]
    assert after == before


def test_steps_in_frames_and_in_any_order_are_edited_where_they_are(folder):
    (folder / "a.yaml").write_text("""\
robot: ur5e
scene:
  jig: {box: [0.1, 0.1, 0.02], at: [0.5, 0, 0], rpy: [0, 0, 90deg]}
start: [0, -90deg, 90deg, -90deg, -90deg, 0]
program:
  - any_order:
      # The first hole.
      - move: {at: [0, 0, 0.2], xyzw: [1, 0, 0, 0], frame: jig}
      # The second.
      - - move: {at: [0.4, 0.2, 0.3]}
        - wait: 1s  # drilling
      - wait: 2s
  - move: {elbow_joint: 80deg}
""")
    session = Session(viewer_opening("a.yaml"))

    def select(row):
        session.select_step(list(rows_of(session.program))[row])

    select(1)
    assert session.target.pose.position == pytest.approx((0.5, 0, 0.2))
    session.aim((np.nan, 0.1, np.nan))
    session.shift_step(1)
    select(4)
    session.delete_step()
    select(4)
    session.set_joint(0, np.radians(-5))
    session.shift_step(-1)
    with pytest.raises(planners.PlanningError, match="first step already"):
        session.shift_step(-1)
    assert_saved_as_shown(session)
    assert (
        (folder / "saved.yaml").read_text().partition("program:\n")[2]
        == """\
  - move: {elbow_joint: 80deg, shoulder_pan_joint: -5deg}
  - any_order:
      # The second.
      -   - move: {at: [0.4, 0.2, 0.3]}
          - wait: 1s  # drilling
      # The first hole.
      - move: {at: [0.1, 0, 0.2], xyzw: [1, 0, 0, 0], frame: jig}
"""
    )


def test_a_moving_obstacle_is_edited_and_saved_with_its_course(folder):
    (folder / "a.yaml").write_text(BELT)
    session = Session(viewer_opening("a.yaml"))
    for name in ("behind", "gate"):
        session.select(name)
        session.place((np.nan, session.shape.at.position[1] - 0.05, np.nan))
        session.resize("size", (0.03, 0.03, 0.03))
    scene = assert_saved_as_shown(session).space.scene
    assert scene["behind"] == cspace.Moving(cspace.Box((0.03, 0.03, 0.03), at=(0.5, -0.63, 0.02)), (0, 0.25, 0))
    np.testing.assert_allclose(scene["gate"].pose_at(2).position, (0.5, 0.85, 0.3))
    assert "# the next one" in (folder / "saved.yaml").read_text() and not session.question.has_straight_move


def test_each_kind_of_motion_is_shown_with_obstacles_where_their_courses_have_them(folder):
    (folder / "a.yaml").write_text(BELT)
    problem = planners.load_problem("a.yaml")
    space, start, program = problem.space, problem.start, problem.plan_program()
    meeting = planners.PoseGoal((0, 0, 0.15), direction=(0, 0, -1), frame="part")
    pick, other = (
        planners.plan_pick(space, start, "part", (0.1, 0.55, 0.02)),
        space.with_scene(space.scene.without("gate")),
    )
    for own, what in ((space, program), (other, program), (space, pick), (space, planners.plan(space, start, meeting))):
        shown = Session(opening_on(own, what)).answer
        assert not shown.is_fault
        for time in np.linspace(0, shown.duration, 7):
            place = shown.space_at(time, own).scene["behind"].at.position
            np.testing.assert_allclose(place, (0.5, -0.58 + 0.25 * time, 0.02), atol=1e-9)


def test_a_files_goal_on_a_moving_part_has_its_handle_where_they_meet(folder):
    goal = "goal: {at: [0, 0, 0.15], direction: [0, 0, -1], frame: part}\n"
    (folder / "a.yaml").write_text(BELT.partition("program:")[0] + goal)
    session = Session(viewer_opening("a.yaml"))
    x, y, z = session.target.pose.position
    assert session.answer.trajectory and (x, z) == pytest.approx((0.5, 0.17), abs=1e-3) and y > -0.45


def test_a_motion_is_judged_against_an_obstacle_where_that_is_by_then():
    space = cspace.Space(robots.planar([0.5]), {"ball": cspace.Moving(cspace.Sphere(0.02, at=(0.3, 1, 0)), (0, -1, 0))})
    shown = opening_on(space, robots.Trajectory.from_samples(["joint1"], [0, 9], [[0], [0.01]])).answer
    assert shown.is_fault and shown.touching and 0.9 < shown.duration < 1


def test_a_schedules_jobs_are_coordinated_again_in_an_edited_scene(folder):
    space, _, jobs = table(2, 0, 1)
    schedule = planners.coordinate(space, jobs)
    session = Session(opening_on(space, schedule))
    assert session.answer.schedule is schedule and not (session.target or session.has_joints)
    session.add("sphere", "ball")
    session.place((0, 0, 3))
    assert refreshed(session).duration == pytest.approx(schedule.duration, rel=0.05)
    session.place(space.robot.fk(jobs["arm1"].trajectory.end, space.robot.tools["arm1"]).position)
    assert "the job of 'arm1' fails" in refreshed(session).message and not session.answer.schedule
    assert opening_on(session.space, schedule).answer.is_fault
    assert session.save("a").endswith("cannot hold a schedule.")


def test_a_margin_that_gave_way_in_a_schedule_is_found_at_the_schedules_time():
    space, _, jobs = table(2, 0, 1)
    start, low = jobs["arm0"].trajectory.start, planners.PoseGoal((0, 0, -0.007), direction=(0, 0, -1))
    jobs = {name: planners.plan_program(space, start, [low, start], joints=name) for name in jobs}
    schedule = planners.coordinate(space, jobs)
    found = where_margins_gave_way(opening_on(space, schedule).answer, space)
    assert len(found) == 2
    for one in found:
        arm = re.search(r"arm\d", one.words)[0]
        assert schedule.progress(one.time)[arm] == pytest.approx(jobs[arm].steps[0].end_time, abs=0.02)
