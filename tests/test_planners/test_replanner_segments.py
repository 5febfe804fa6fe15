"""A replanner does what each segment asked, or stops."""

import dataclasses
import pickle

import numpy as np
import pytest

import cspace
import planners
import robots
from benchmarks import running_jobs
from robots.control.loop import SimulatedClock
from robots.control.playback import consulting
from robots.model.robot import dynamics_of
from robots.trajectory.editing import cut, with_segments
from robots.trajectory.segments import Segment
from tests.test_planners.test_replanner import play, with_hand
from tests.test_released import Hardware
from tests.test_robots.test_execution import at_time
from tests.test_robots.test_handover import PANDA_READY, PlayingArm

HOME = (1.5, -1.57, 1.57, -1.57, -1.57, 0)
LINE = np.linspace((0.5, -0.1, 0.1), (0.5, 0.1, 0.1), 50)
TURN = np.linspace(0, 2 * np.pi, 100)
RING = np.column_stack([0.45 + 0.04 * np.cos(TURN), 0.04 * np.sin(TURN), 0 * TURN + 0.1])
PANDA_HOME = running_jobs.HOMES["panda"]


@pytest.fixture(scope="module")
def cell():
    return cspace.Space(robots.load("ur5e"))


@pytest.fixture
def empty(planar_space):
    return planar_space.with_scene({})


def down(point):
    return robots.Pose(point, rpy=(np.pi, 0, 0))


def weld(space, **options):
    seam = planners.Line(down(LINE[-1]), tool_speed=0.1)
    return planners.plan_through(space, {"home": HOME, "strike": down(LINE[0]), "end": seam, "back": HOME}, **options)


def ball_at(space, motion, t, radius=0.02):
    return space.with_scene(space.scene | {"ball": cspace.Sphere(radius, at=space.robot.fk(motion.at(t)).position)})


def tool_speeds(robot, commands):
    return np.linalg.norm(np.diff(robot.fk(commands).position, axis=0), axis=1) * 100


def shares(robot, commands):
    """Of the limits on speed, acceleration and jerk."""
    q, limits = np.pad(commands, ((3, 3), (0, 0)), "edge"), (robot.max_velocity, robot.max_acceleration, robot.max_jerk)
    return np.array([(np.abs(np.diff(q, n, axis=0)) * 100**n / limit).max() for n, limit in enumerate(limits, 1)])


def run(space, motion, *changes, **options):
    """Each change is a time and a space. Gives the report, the guard, and the loop's progress at each command."""
    guard, clock, progress = planners.Replanner(space, motion, timeout=2, **options), SimulatedClock(), []
    pending = list(changes)

    def watch(*_):
        progress.append(consulting.get().progress)
        if pending and clock.now >= pending[0][0]:
            guard.update(pending.pop(0)[1])

    report = play(motion, space.robot, watch, guard, clock=clock)
    return report, guard, np.array(progress)[: len(report.commanded)]


def assert_plays_as_planned(motion, report, progress, since):
    """During a stop or a restart, the progress is right to a millisecond."""
    later = progress > since + 1e-6
    np.testing.assert_allclose(report.commanded[: len(progress)][later], motion.at(progress[later]), atol=2e-3)


@pytest.mark.parametrize("kind", ["ring", "line"])
def test_a_detour_through_the_air_leaves_the_seam_as_it_was(cell, kind):
    if kind == "ring":
        motion = planners.follow_poses(cell, HOME, [down(point) for point in RING], tool_speed=0.1)
    else:
        motion = weld(cell)
    seam = next(segment for segment in motion.segments if segment.kind != "move")
    blocked = ball_at(cell, motion, seam.start / 2)
    report, guard, progress = run(cell, motion, (0, blocked))
    assert (report.completed, guard.events) == (True, ["replanned"])
    assert blocked.is_free(report.commanded).all()
    on_seam = (progress > seam.start) & (progress < seam.end)
    assert on_seam.sum() == pytest.approx(100 * (seam.end - seam.start), abs=1.01)
    commands = report.commanded[: len(progress)][on_seam]
    np.testing.assert_allclose(commands, motion.at(progress[on_seam]), atol=1e-9)
    assert tool_speeds(cell.robot, commands).max() == pytest.approx(0.1, rel=0.01)


@pytest.mark.parametrize("since_strike", [-1.0, 0.3])
@pytest.mark.parametrize("patience", [0, 5])
def test_a_blocked_seam_is_waited_for_and_never_left(cell, since_strike, patience):
    motion = weld(cell)
    strike, end = (dict(motion.marks)[name] for name in ("strike", "end"))
    blocked, when = ball_at(cell, motion, end - 0.6, 0.01), strike + since_strike
    report, guard, progress = run(cell, motion, (when, blocked), (when + 2, cell), resume_within=patience)
    assert (report.completed, guard.events[0], guard.error.obstacle) == (bool(patience), "braked", "ball")
    assert guard.events[-1] == ("stopped" if not patience else "resumed" if since_strike > 0 else "replanned")
    assert np.diff(progress).min() >= 0
    assert progress[-1] == pytest.approx(motion.duration) if patience else progress[-1] < end - 0.6
    assert shares(cell.robot, report.commanded)[:2].max() <= 1 + 1e-6
    assert_plays_as_planned(motion, report, progress, strike)
    commands = report.commanded[: len(progress)][(progress > strike) & (progress < end)]
    assert tool_speeds(cell.robot, commands).max(initial=0) <= 0.101


def test_a_move_after_the_seam_is_replaced_without_a_break_in_the_seam(cell):
    motion = weld(cell)
    strike, end = (dict(motion.marks)[name] for name in ("strike", "end"))
    blocked = ball_at(cell, motion, (end + motion.duration) / 2)
    report, guard, progress = run(cell, motion, (strike + 0.5, blocked))
    assert (report.completed, guard.events) == (True, ["replanned"])
    np.testing.assert_allclose(np.diff(progress[progress < end]), 0.01, atol=1e-9)
    assert blocked.is_free(report.commanded[round(100 * end) :]).all()


@pytest.mark.parametrize("when", [0, 0.15])
def test_a_detour_keeps_the_blends_at_both_ends(cell, when):
    motion = weld(cell, blend=0.03)
    first, second = (segment for segment in motion.segments if segment.kind == "blend")
    both = {
        f"ball {t}": ball_at(cell, motion, t).scene["ball"]
        for t in (first.start * 0.6, (second.end + motion.duration) / 2)
    }
    blocked = cell.with_scene(both)
    report, guard, progress = run(cell, motion, (when, blocked))
    assert (report.completed, guard.events[-1]) == (True, "replanned")
    assert blocked.is_free(report.commanded).all()
    kept = (progress > first.start) & (progress < second.end)
    np.testing.assert_allclose(np.diff(progress[kept]), 0.01, atol=1e-9)
    np.testing.assert_allclose(report.commanded[: len(progress)][kept], motion.at(progress[kept]), atol=1e-9)
    assert shares(cell.robot, report.commanded)[:2].max() <= 1 + 1e-6


def test_a_blend_that_is_blocked_gives_way_to_a_stop_near_its_waypoint(empty):
    corner = [0.3, 1.2]
    motion = planners.plan_through(empty, {"a": [2, 1.2], "corner": corner, "b": [0.3, -1]}, blend=0.15)
    blend = motion.segments[1]
    blocked = ball_at(empty, motion, blend.start + 0.01, 0.01)
    report, guard, _ = run(empty, motion, (0, blocked))
    assert (blend.kind, report.completed, guard.events) == ("blend", True, ["replanned"])
    assert blocked.is_free(report.commanded).all()
    tool = empty.robot.fk(report.commanded).position
    assert np.linalg.norm(tool - empty.robot.fk(corner).position, axis=1).min() <= 0.15


def test_the_join_of_two_moves_is_kept(empty):
    motion = planners.plan(empty, [1, 0], [-1, 0]).then(planners.plan(empty, [-1, 0], [-1, 2]))
    report, guard, _ = run(empty, motion, (0, with_hand(empty, (0.5, 0, 0))))
    assert (report.completed, guard.events) == (True, ["replanned"])
    assert np.abs(report.commanded - [-1, 0]).max(axis=1).min() < 1e-3


@pytest.mark.parametrize("profile", ["jerk_limited", "minimum_jerk"])
@pytest.mark.parametrize("when", [0.02, 0.1, 0.3])
def test_detours_and_stops_keep_the_limits_on_jerk(cell, profile, when):
    motion = planners.plan(cell, HOME, np.array(HOME) - [3.5, 0, 0, 0, 0, 0], profile=profile)
    blocked = ball_at(cell, motion, motion.duration * 0.65)
    report, guard, _ = run(cell, motion, (when, blocked))
    assert (report.completed, guard.events) == (True, ["braked"] * (profile == "minimum_jerk") + ["replanned"])
    assert shares(cell.robot, report.commanded).max() <= 1 + 1e-6
    assert blocked.is_free(report.commanded).all()


def test_a_detour_moves_only_the_joints_that_its_move_could(cell):
    names = cell.robot.joint_names[:2]
    motion = planners.plan(cell, HOME, np.array(HOME) - [2.5, 0, 0, 0, 0, 0], joints=names)
    report, guard, _ = run(cell, motion, (0, ball_at(cell, motion, motion.duration / 2)))
    assert (report.completed, guard.events) == (True, ["replanned"])
    assert not np.ptp(report.commanded[:, 2:], axis=0).any()


@pytest.mark.parametrize("profile", ["trapezoid", "jerk_limited", "linear"])
def test_a_motion_with_no_segments_gets_no_detour_but_resumes(cell, profile):
    goal = np.array(HOME) - [3.5, 0, 0, 0, 0, 0]
    motion = with_segments(planners.plan(cell, HOME, goal, profile=profile, speed=0.5), ())
    blocked = ball_at(cell, motion, motion.duration * 0.75)
    report, guard, progress = run(cell, motion, (0.4, blocked), (2, cell), resume_within=5)
    assert (report.completed, guard.events) == (True, ["braked", "resumed"])
    assert "no segments" in str(guard.error)
    assert_plays_as_planned(motion, report, progress, 0)
    assert (shares(cell.robot, report.commanded) <= np.array([0.5, 1, 1]) + 1e-6)[: len(motion.limited)].all()


def test_samples_resume_only_where_they_need_no_proof(empty):
    t, q, *_ = planners.plan(empty, [1.5, 0], [-1.5, 0], speed=0.7).sample(100)
    motion = planners.verify(empty, robots.Trajectory.from_samples(empty.robot.joint_names, t, q)).trajectory
    for unproven in (False, True):
        guard, clock = planners.Replanner(empty, motion, resume_within=2), SimulatedClock()
        blocks = at_time(0.5, lambda guard=guard: guard.update(with_hand(empty, (0.5, 0, 0))))
        clears = lambda *_, guard=guard, clock=clock: guard.update(empty) if clock.now > 1.5 else None  # noqa: E731
        assert play(motion, empty.robot, blocks, clears, guard, clock=clock, unproven=unproven).completed == unproven


def test_a_stop_and_a_restart_keep_the_cap_on_the_tools_acceleration(empty):
    slow = planners.plan(empty, [1.5, 0], [-1.5, 0], speed=0.3)
    motion = with_segments(slow, (Segment("path", 0.0, slow.duration, max_tool_acceleration=0.15),))
    report, guard, _ = run(empty, motion, (2.5, with_hand(empty, (0.5, 0, 0))), (5, empty), resume_within=5)
    assert (report.completed, guard.events) == (True, ["braked", "resumed"])
    accelerations = np.diff(empty.robot.fk(report.commanded).position, 2, axis=0) * 100**2
    assert np.linalg.norm(accelerations, axis=1).max() <= 0.15 * 1.02


def test_a_restart_keeps_a_torque_that_binds(cell):
    motion = with_segments(planners.plan(cell, HOME, np.array(HOME) - [3.5, 0.3, 0, 0, 0, 0], torque=0.25), ())
    blocked = ball_at(cell, motion, motion.duration * 0.85)
    report, guard, _ = run(cell, motion, (0.3, blocked), (2, cell), resume_within=5)
    assert (report.completed, guard.events) == (True, ["braked", "resumed"])
    q = report.commanded
    efforts = dynamics_of(cell.robot).efforts(q[1:-1], (q[2:] - q[:-2]) * 50, np.diff(q, 2, axis=0) * 1e4)
    assert (np.abs(efforts) / cell.robot.max_effort).max() <= 0.25 * 1.01


def bench(margin=0.005):
    cube = cspace.Box((0.04, 0.04, 0.04), at=(0.45, 0.25, 0.02))
    scene = {"table": cspace.Box((0.5, 1, 0.02), at=(0.55, 0, -0.01)), "cube": cube}
    return cspace.Space(robots.load("panda"), scene, margin=margin)


def run_pick(job, guard, **options):
    """Gives the report, and the commands of the arm's motions."""
    commands = []

    def watch(trajectory, t):
        commands.append(trajectory.at(t))
        return guard(trajectory, t)

    robot = job.spaces["approach"].robot
    with Hardware(robot, start=job.trajectory.start, object_percent=job.grip_percent) as driver:
        return planners.run_pick(job, driver, guard=watch, clock=SimulatedClock(), **options), np.array(commands)


@pytest.mark.parametrize(("blend", "margin"), [(0, 0.005), (0.02, 0.005), (0, 0.03)])
@pytest.mark.parametrize("whole", [False, True])
def test_a_pick_goes_around_what_only_its_load_would_hit(blend, margin, whole):
    space = bench(margin)
    job = pickle.loads(pickle.dumps(planners.plan_pick(space, PANDA_HOME, "cube", to=(0.45, -0.25, 0.02), blend=blend)))
    carry = job.steps["transport"]
    below = space.robot.fk(carry.at(carry.duration / 2)).position - (0, 0, 0.02 + margin)
    seen = space.with_scene(space.scene | {"ball": cspace.Sphere(0.003, at=below)})
    assert seen.is_free(carry.at(carry.duration * np.linspace(0.3, 0.7, 200))).all()
    guard = planners.Replanner(space, job, timeout=2)
    guard.update(seen)
    if whole:
        report = play(job.trajectory, space.robot, guard)
        done, commands = report.completed, report.commanded
    else:
        done, commands = run_pick(job, guard)
    assert (bool(done), guard.events[-1]) == (True, "replanned")
    held = job.spaces["transport"].with_scene({"ball": seen.scene["ball"]})
    assert held.clearance(commands).min() >= margin


def test_a_pick_waits_on_its_way_down_and_says_why_it_stopped():
    space = bench()
    job = planners.plan_pick(space, PANDA_HOME, "cube", to=(0.45, -0.25, 0.02), approach=0.1)
    guard = planners.Replanner(space, job, resume_within=0.2)
    guard.update(space.with_scene(space.scene | {"ball": cspace.Sphere(0.01, at=(0.45, -0.25, 0.01))}))
    with Hardware(space.robot, start=PANDA_HOME, object_percent=job.grip_percent) as driver:
        report = planners.run_pick(job, driver, guard=guard, clock=SimulatedClock())
        np.testing.assert_allclose(driver.read().q[:7], job.steps["lower"].start[:7], atol=1e-9)
    assert report.state == "stopped"
    assert "the guard stopped the arm during 'lower'" in report.reason
    assert "'ball'" in report.reason


@pytest.mark.parametrize(
    ("shift", "look", "state"), [(0.001, False, "done"), (0.1, False, "stopped"), (0.1, True, "done")]
)
def test_an_object_that_has_moved_is_not_grasped_where_it_was(shift, look, state):
    space = bench()
    job, place = planners.plan_pick(space, PANDA_HOME, "cube", to=(0.45, -0.25, 0.02)), (0.45 + shift, 0.25, 0.02)
    guard = planners.Replanner(space, job, timeout=2)
    guard.update(space.with_scene(space.scene | {"cube": space.scene["cube"].moved(place)}))
    assert run_pick(job, guard, look=(lambda: place) if look else None)[0].state == state


def test_a_pick_is_free_of_its_own_points_and_takes_updates_from_any_step():
    space = bench()
    job = planners.plan_pick(space, PANDA_HOME, "cube", to=(0.45, -0.25, 0.02))
    top = np.random.default_rng(0).uniform((0.43, 0.23, 0.04), (0.47, 0.27, 0.04), (100, 3))
    cloud = {"cloud": cspace.PointCloud(np.vstack([top, (0, 2, 0)]), 0.003)}
    for step in ("approach", "transport", "retreat"):
        seen = job.spaces[step].with_scene(job.spaces[step].scene | cloud)
        report, guard, _ = run(space, job.trajectory, (0, seen))
        assert (report.completed, guard.events) == (True, ["still free"])


def test_a_new_frame_of_the_cloud_that_a_pick_was_planned_in_is_heeded():
    top = np.random.default_rng(0).uniform((0.43, 0.23, 0.04), (0.47, 0.27, 0.04), (100, 3))
    space = bench().with_scene(bench().scene | {"cloud": cspace.PointCloud(np.vstack([top, (0, 2, 0)]), 0.003)})
    steps = [np.add(PANDA_HOME, 0.1 * np.eye(8)[0]), planners.Pick("cube"), planners.Place("cube", (0.45, -0.25, 0.02))]
    program = planners.plan_program(space, PANDA_HOME, steps)
    frame = cspace.PointCloud(np.vstack([top, (0.45, -0.25, 0.01)]), 0.003)
    report, guard, _ = run(space, program.trajectory, (0, space.with_scene(space.scene | {"cloud": frame})))
    assert (report.completed, guard.error.obstacle) == (False, "cloud")
    assert run(space, program.trajectory)[0].completed


def test_what_a_programs_first_step_adds_is_an_obstacle_to_detours(empty):
    crate = cspace.Sphere(0.02, at=(0.5, 0, 0))
    program = planners.plan_program(empty, [1.5, 0], [planners.EditScene({"crate": crate}), [-1.5, 0]])
    blocked = ball_at(empty, program.trajectory, program.trajectory.duration * 0.8)
    report, guard, _ = run(empty, program.trajectory, (0, empty.with_scene({"ball": blocked.scene["ball"]})))
    assert (report.completed, guard.events) == (True, ["replanned"])
    assert blocked.with_scene(blocked.scene | {"crate": crate}).is_free(report.commanded).all()


def test_a_pick_that_has_lost_its_spaces_is_refused():
    space = bench()
    job = planners.plan_pick(space, PANDA_HOME, "cube", to=(0.45, -0.25, 0.02))
    with pytest.raises(planners.PlanningError, match="guard a PickPlan's own trajectory"):
        planners.Replanner(space, job.trajectory.scaled(0.5))


@pytest.mark.parametrize("seed", [99, 402])
def test_a_stop_soon_after_a_restart_keeps_the_jerk_limits_and_a_restart_the_seams_speed(seed):
    assert not running_jobs.run("ur5e", seed)[1]


@pytest.mark.parametrize("name", running_jobs.HOMES)
def test_jobs_among_a_ball_that_moves_at_random(name):
    outcomes, faults = zip(*(running_jobs.run(name, seed) for seed in range(3)), strict=True)
    assert faults == ([], [], [])
    assert {"completed", "replanned", "resumed"} <= {word for words in outcomes for word in words}


def test_a_detour_may_take_a_continuous_joint_the_other_way_round():
    empty = cspace.Space(robots.planar([0.3, 0.25]))
    motion = planners.plan(empty, [1.2, 0], [-1.2, 0]).then(planners.follow(empty, [[-1.2, 0], [-1.5, 0.5]]))
    wall = empty.with_scene({"post": cspace.Sphere(0.03, at=(0.2, 0, 0))})
    report, guard, _ = run(empty, motion, (0, wall))
    assert (report.completed, guard.events) == (True, ["replanned"])
    np.testing.assert_allclose(np.cos(report.commanded[-1] - motion.end), 1)
    assert wall.is_free(report.commanded).all()


def test_a_later_move_with_the_linear_profile_gets_its_detour(empty):
    motion = planners.plan_through(empty, [[2, 0], [1, 0], [-1, 0]], profile="linear")
    blocked = with_hand(empty, (0.5, 0, 0))
    report, guard, _ = run(empty, motion, (0.2, blocked))
    assert (report.completed, guard.events) == (True, ["replanned"])
    assert blocked.is_free(report.commanded).all()


@pytest.mark.parametrize(("kind", "swerves"), [("move", True), ("path", False)])
def test_a_stop_that_is_blocked_swerves_only_on_a_free_move(empty, kind, swerves):
    turn = np.linspace(0, np.pi, 60)
    bend = planners.follow(empty, np.column_stack([1 + 0.4 * np.cos(turn), 0.4 * np.sin(turn)]))
    motion, when = with_segments(bend, (Segment(kind, 0.0, bend.duration),)), 0.6
    stop = motion.braking(when, empty.robot.max_acceleration)
    events = set()
    for angle in np.linspace(0, 2 * np.pi, 8, endpoint=False):
        tip = empty.robot.fk(stop.end).position + 0.015 * np.array([np.cos(angle), np.sin(angle), 0])
        report, guard, _ = run(empty, motion, (when, empty.with_scene({"pin": cspace.Sphere(0.002, at=tip)})))
        path = motion.sample(5000)[1]
        strays = np.linalg.norm(report.commanded[:, None] - path, axis=2).min(axis=1).max() > 1e-3
        events.add(bool(strays) and guard.events[0] == "braked")
        assert shares(empty.robot, report.commanded)[:2].max() <= 1 + 1e-6
    assert any(events) == swerves


def test_a_detour_of_a_pick_keeps_the_efforts_with_its_load():
    space = bench()
    job = planners.plan_pick(space, PANDA_HOME, "cube", to=(0.45, -0.25, 0.02), mass=2.0, torque=0.8, approach=0.1)
    played = []
    guard = planners.Replanner(space, job, timeout=2)
    guard.update(ball_at(space, job.steps["transport"], job.steps["transport"].duration / 2))
    assert play(job.trajectory, space.robot, lambda playing, _: played.append(playing), guard).completed
    assert (guard.events, played[-1].proof.torque) == (["replanned"], 0.8)
    marks = dict(played[-1].marks)
    carry = cut(played[-1], marks["lift"], marks["transport"])
    assert planners.verify(job.spaces["transport"], carry).shares["effort"].max() <= 0.8 + 1e-9


def test_the_second_arm_of_a_cell_picks_while_the_first_stays_still():
    panda = robots.load("panda")
    both = robots.combine({"a": robots.load("panda", base=(0, 1.2, 0)), "b": panda})
    space, start = cspace.Space(both, bench().scene), PANDA_HOME * 2
    job = planners.plan_pick(space, start, "cube", to=(0.45, -0.25, 0.02), joints="b", approach=0.1)
    carry = job.steps["transport"]
    ball = cspace.Sphere(0.02, at=panda.fk(carry.at(carry.duration / 2)[8:]).position)
    report, guard, _ = run(space, job.trajectory, (0, space.with_scene(space.scene | {"ball": ball})))
    assert (report.completed, guard.events) == (True, ["replanned"])
    assert not np.ptp(report.commanded[:, :8], axis=0).any()


def test_a_pick_that_misses_backs_out_under_its_guard():
    space = bench()
    job = planners.plan_pick(space, PANDA_HOME, "cube", to=(0.45, -0.25, 0.02), blend=0.02)
    guard, tries = planners.Replanner(space, job), iter([False, False, True, False])
    assert run_pick(job, guard, hold=lambda _: next(tries))[0].state == "done"
    assert guard.events == []


def test_a_seam_resumes_on_a_controller_that_plays_it(panda):
    cell, seam = cspace.Space(panda), planners.Line(robots.Pose((0, 0.2, 0)) @ panda.fk(PANDA_READY), tool_speed=0.1)
    motion = planners.plan_through(cell, [PANDA_READY, seam])
    guard, blocked = planners.Replanner(cell, motion, resume_within=5), ball_at(cell, motion, motion.duration, 0.01)
    arm = PlayingArm(panda, {0.3: lambda _: guard.update(blocked), 1.0: lambda _: guard.update(cell)})
    assert robots.execute(motion, arm, guard=guard, clock=arm).completed
    assert guard.events == ["braked", "resumed"]


def test_a_stop_and_a_restart_under_a_speed_slider_meet(cell):
    class Slowed(Hardware):
        def read(self):
            return dataclasses.replace(super().read(), speed_scaling=0.5)

    motion, clock = weld(cell), SimulatedClock()
    strike, end = (dict(motion.marks)[name] for name in ("strike", "end"))
    guard, blocked = planners.Replanner(cell, motion, resume_within=5), ball_at(cell, motion, end - 0.3, 0.01)

    def watch(trajectory, t):
        if 0 < clock.now - 2 * strike - 1 < 1.5:
            guard.update(blocked if clock.now < 2 * strike + 2 else cell)
        return guard(trajectory, t)

    with Slowed(cell.robot, start=HOME) as driver:
        report = robots.execute(motion, driver, guard=watch, clock=clock)
    assert (report.completed, guard.events[:2]) == (True, ["braked", "resumed"])
    assert shares(cell.robot, report.commanded)[:2].max() <= 1 + 1e-6


def test_the_judge_of_those_jobs_sees_a_seam_that_is_rushed_or_cut_and_a_sudden_stop(cell):
    judge, motion = running_jobs._Judge("ur5e"), weld(cell)
    part, commands = running_jobs._Part(motion, seam=LINE, tool_speed=0.1), motion.sample(100)[1]
    middle = round(50 * sum(dict(motion.marks)[name] for name in ("strike", "end")))
    assert [*judge.task_faults(part, commands), *judge.limit_faults(part, commands)] == []
    assert "a seam at up to" in next(judge.task_faults(part, np.delete(commands, middle, axis=0)))
    assert "left some of it out" in next(
        judge.task_faults(part, np.delete(commands, slice(middle, middle + 20), axis=0))
    )
    assert "acceleration" in next(judge.limit_faults(part, commands[:50]))


def test_a_replanner_guards_what_another_guard_has_put_in_place(empty):
    motion, blocked = planners.plan(empty, [1.5, 0], [2.5, 0]), with_hand(empty, (0.5, 0, 0))
    guard = planners.Replanner(blocked, motion, timeout=2)

    def turn_back(playing, t):
        if playing is motion and t > 0.2:
            return planners.plan(empty, playing.at(t), [-1, 0], start_velocity=playing.at(t, 1))
        return guard(playing, t)

    report = play(motion, empty.robot, turn_back)
    assert (report.completed, guard.events) == (False, ["replanned"])
    np.testing.assert_allclose(report.commanded[-1], [-1, 0])
    assert blocked.is_free(report.commanded).all()


def test_a_detour_in_a_program_keeps_its_cap_and_goes_round_what_an_earlier_step_added(empty):
    crate = cspace.Sphere(0.08, at=(0.2, 0.42, 0))
    steps = [[-1, 0], planners.EditScene({"crate": crate}), [1.8, 0]]
    program, blocked = planners.plan_program(empty, [1.5, 0], steps, max_tool_speed=0.3), with_hand(empty, (0.5, 0, 0))
    report, guard, progress = run(empty, program.trajectory, (0.5, blocked))
    assert (report.completed, guard.events[-1]) == (True, "replanned")
    assert tool_speeds(empty.robot, report.commanded).max() <= 0.3 * 1.001
    later = report.commanded[: len(progress)][progress > program.steps[1].end_time]
    assert blocked.with_scene(blocked.scene | {"crate": crate}).is_free(later).all()


@pytest.mark.parametrize(("when", "y", "completes"), [(0.2, 0, True), (0.7, 0, False), (0.7, 0.01, False)])
def test_a_door_that_is_still_seen_after_its_edit_is_still_shut(cell, when, y, completes):
    shut = cell.with_scene({"door": cspace.Box((0.1, 0.3, 0.5), at=(0.45, 0, 0.25))})
    steps = [planners.Wait(0.5), planners.EditScene({"door": None}), down((0.45, 0, 0.3))]
    seen = cell.with_scene({"door": shut.scene["door"].moved((0.45, y, 0.25))})
    report, _, _ = run(shut, planners.plan_program(shut, HOME, steps).trajectory, (when, seen))
    assert report.completed == completes
    assert seen.is_free(report.commanded).all() != completes


def test_a_move_that_is_blocked_just_past_its_blend_is_left_from_rest(cell):
    corner, ball = (0.5, 0, 0.3), cspace.Sphere(0.02, at=(0.45, 0.12, 0.3))
    first = planners.plan(cell, (0, *HOME[1:]), down((0.2, -0.5, 0.3))).end
    steps = [first, planners.Move(down(corner), blend=0.03), down((0.2, 0.5, 0.3))]
    program, blocked = planners.plan_program(cell, (0, *HOME[1:]), steps, speed=0.4), cell.with_scene({"ball": ball})
    report, guard, _ = run(cell, program.trajectory, (0.2, blocked))
    assert (report.completed, guard.events) == (True, ["replanned"])
    assert blocked.is_free(report.commanded).all()
    assert np.linalg.norm(cell.robot.fk(report.commanded).position - corner, axis=1).min() < 0.03
    assert (shares(cell.robot, report.commanded)[:2] < [0.401, 0.161]).all()
