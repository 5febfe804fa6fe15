"""Every kind of motion keeps within `torque`, as pinocchio finds."""

import json

import numpy as np
import pytest

import cspace
import planners
import robots
from benchmarks.effort_oracle import EffortOracle
from benchmarks.timing_peers import toppra_duration
from cspace.space import validator_of
from planners.cli.main import main
from robots.control.loop import SimulatedClock
from tests.helpers import BUNDLED, DATA, PANDA_READY, UR_HOME, assert_sound_curve, down

ASIDE = PANDA_READY + np.array([1.6, 0.9, 0, 0.9, 0, 0, 0.5, 0])
POST = {"post": cspace.Box((0.06, 0.06, 0.6), at=(0.36, 0.36, 0.3))}


def carrying(arm, mass, scene=POST, q=PANDA_READY):
    load = cspace.Box((0.03, 0.03, 0.06), at=arm.fk(q) @ robots.Pose((0, 0, 0.02)))
    return cspace.Space(arm, scene | {"load": load}).attach("load", q, mass=mass)


@pytest.fixture(scope="module")
def space(panda):
    return carrying(panda, 3)


@pytest.fixture(scope="module")
def motion(space):
    return planners.plan(space, PANDA_READY, ASIDE, torque=0.7)


def peak(space, motion):
    name = space.robot.name.split("_")[0]
    oracle = EffortOracle(BUNDLED / name / f"{name}.urdf", space.robot, validator_of(space).held.values())
    return oracle.peak_fraction(motion)


def assert_within(space, motion, torque):
    assert motion.proof.torque == torque
    assert peak(space, motion) <= torque
    assert planners.verify(space, motion).violations == ()


@pytest.mark.parametrize("profile", ["trapezoid", "jerk_limited", "smooth", "minimum_jerk"])
def test_a_plan_uses_its_efforts_and_no_more(space, profile):
    motion = planners.plan(space, PANDA_READY, ASIDE, torque=0.7, profile=profile)
    assert_within(space, motion, 0.7)
    assert peak(space, motion) > 0.64
    assert_sound_curve(motion, [space.robot.max_velocity, space.robot.max_acceleration, space.robot.max_jerk])


def test_it_is_faster_than_slowing_the_plain_motion_evenly(space, motion):
    plain = planners.plan(space, PANDA_READY, ASIDE, torque=False)
    assert plain.proof.torque is None
    assert peak(space, plain.scaled(plain.duration / motion.duration)) > 0.7


def test_no_limit_on_acceleration_is_needed():
    arm = robots.load(BUNDLED / "ur5e/ur5e.urdf")
    space, goal = cspace.Space(arm), np.add(UR_HOME, 1)
    with pytest.raises(planners.PlanningError, match="max_acceleration"):
        planners.plan(space, UR_HOME, goal)
    motion = planners.plan(space, UR_HOME, goal, torque=0.5)
    assert_within(space, motion, 0.5)
    assert peak(space, motion) > 0.49
    with robots.connect("sim", arm, start=UR_HOME) as driver:
        assert robots.execute(motion, driver, clock=SimulatedClock()).completed
    assert_within(space, motion.braking(motion.duration / 3, arm.max_acceleration), 0.5)


@pytest.mark.parametrize("profile", ["trapezoid", "jerk_limited"])
@pytest.mark.parametrize("when", [0.2, 0.5, 0.8])
def test_a_moving_start(space, motion, profile, when):
    q, velocity = (motion.at(when * motion.duration, order) for order in range(2))
    onward = planners.plan(space, q, PANDA_READY, start_velocity=velocity / 2, torque=0.7, profile=profile)
    assert_within(space, onward, 0.7)
    np.testing.assert_allclose(onward.at(0, 1), velocity / 2, atol=1e-9)


def test_stops_and_slower_copies_keep_to_it(space, motion):
    for t in np.linspace(0.05, 0.95, 7) * motion.duration:
        assert_within(space, motion.braking(t, space.robot.max_acceleration), 0.7)
    assert_within(space, motion.braking(motion.duration / 2, None), 0.7)
    assert motion.braking(motion.duration / 2, 2 * space.robot.max_acceleration).proof is None
    assert_within(space, motion.scaled(0.4), 0.7)
    back = planners.plan(space, ASIDE, PANDA_READY, torque=0.8)
    assert_within(space, motion.then(back, pause=0.1), 0.8)
    assert_within(space, motion.then(planners.plan(space, ASIDE, PANDA_READY)), 1)
    assert motion.then(planners.plan(space, ASIDE, PANDA_READY, torque=False)).proof.torque is None


def test_lines_pose_paths_blends_and_recordings(panda):
    space, here = carrying(panda, 4, {}), panda.fk(PANDA_READY)
    out, aside = (robots.Pose(shift) @ here for shift in ((0.25, 0, -0.1), (0.2, 0.3, -0.1)))
    waypoints = [PANDA_READY, planners.Line(planners.PoseGoal(out)), planners.Line(planners.PoseGoal(aside)), ASIDE]
    jobs = (
        lambda **options: planners.plan_line(space, PANDA_READY, planners.PoseGoal(out), **options),
        lambda **options: planners.follow_poses(space, PANDA_READY, [here, out, aside], **options),
        lambda **options: planners.plan_through(space, waypoints, blend=0.05, **options),
        lambda **options: planners.follow(space, [PANDA_READY, (PANDA_READY + ASIDE) / 2, ASIDE], **options),
    )
    for job in jobs:
        assert peak(space, job()) > 0.65
        assert_within(space, job(torque=0.65), 0.65)


def test_a_cone_and_a_pose_goal(panda):
    space = carrying(panda, 3).with_cone((0, 0, -1), 0.3)
    assert_within(space, planners.plan(space, PANDA_READY, planners.PoseGoal(down(0, 0.5, 0.3)), torque=0.7), 0.7)


def test_a_pick_counts_the_object_only_while_it_is_held(panda):
    scene = {
        "table": cspace.Box((0.5, 1, 0.04), at=(0.5, 0, -0.02)),
        "cube": cspace.Box((0.04, 0.04, 0.04), at=(0.45, 0.2, 0.02)),
    }
    space, to = cspace.Space(panda, scene), (0.45, -0.2, 0.02)
    with pytest.raises(planners.PlanningError, match="needs the mass of 'cube'"):
        planners.plan_pick(space, PANDA_READY, "cube", to, torque=0.7)
    job = planners.plan_pick(space, PANDA_READY, "cube", to, torque=0.7, mass=3)
    for name, step in job.steps.items():
        assert_within(job.spaces[name], step, 0.7)
    assert {load.mass for own in job.spaces.values() for load in validator_of(own).held.values()} == {3}


def test_two_arms_each_keep_to_their_own_limits(ur5e):
    other = robots.load("ur5e", base=(0, 1.6, 0))
    cell = robots.combine({"left": ur5e, "right": other})
    start = np.tile(UR_HOME, 2)
    motion = planners.plan(cspace.Space(cell), start, start + np.repeat([0.8, -0.3], 6), torque=0.3)
    oracle = EffortOracle(BUNDLED / "ur5e/ur5e.urdf", ur5e)
    t = np.linspace(0, motion.duration, 500)
    states = np.array([motion.at(t, order) for order in range(3)]).reshape(3, -1, 6).swapaxes(0, 1)
    assert 0.29 < (np.abs([oracle.efforts(*state) for state in states]) / ur5e.max_effort).max() <= 0.3


def test_the_search_goes_round_poses_that_cannot_be_held(ur5e):
    """The forearm must not pass through the horizontal while the upper arm leans the same way."""
    space, start, goal = cspace.Space(ur5e), [0, -0.9, -1.6, 0, 0, 0], [0, -0.9, 2.2, 0, 0, 0]
    holding = np.abs(ur5e.inverse_dynamics(np.linspace(start, goal, 50)))[:, 1] / ur5e.max_effort[1]
    torque = round((holding.max() + holding[[0, -1]].max()) / 2, 3)
    assert space.is_motion_free(start, goal) and holding.max() > 1.05 * torque
    assert_within(space, planners.plan(space, start, goal, torque=torque), torque)


def test_a_long_quintic_that_can_only_just_be_held_is_proven(so101):
    space, start = cspace.Space(so101), np.array([-1.8, 0.9, -1, 0, -2.5, 0.5])
    goal = start * (-1, 1, 1, 1, -1, 1)
    torque = 1.02 * (np.abs(so101.inverse_dynamics(np.linspace(start, goal))) / so101.max_effort).max()
    assert_within(space, planners.plan(space, start, goal, torque=torque, profile="minimum_jerk"), torque)


def test_a_pose_that_cannot_hold_its_load_names_the_joint_and_the_greatest_mass(panda):
    with pytest.raises(planners.PlanningError, match=r"can hold at most (\S+) kg, not the 30 kg of 'load'") as raised:
        planners.plan(carrying(panda, 30), PANDA_READY, PANDA_READY, torque=1)
    assert (raised.value.kind, raised.value.joint, raised.value.limit) == ("effort", "panda_joint6", 12)
    most = float(str(raised.value).split("at most ")[1].split()[0])
    assert planners.plan(carrying(panda, most), PANDA_READY, PANDA_READY, torque=1).proof.torque == 1
    with pytest.raises(planners.PlanningError, match="can hold at most"):
        planners.plan(carrying(panda, 1.02 * most), PANDA_READY, PANDA_READY, torque=1)


@pytest.mark.parametrize(
    ("mass", "options", "expected"),
    [
        (None, {"torque": 1}, "'load' has no mass"),
        (1, {"torque": 1.5}, "up to 1"),
        (1, {"torque": 0}, "torque must be"),
        (1, {"torque": 1, "profile": "linear"}, "changes speed at once"),
    ],
)
def test_what_is_missing_or_wrong_is_named(panda, mass, options, expected):
    with pytest.raises(planners.PlanningError, match=expected):
        planners.plan(carrying(panda, mass), PANDA_READY, ASIDE, **options)


def test_verify_reports_efforts(space, motion):
    plain = planners.plan(space, PANDA_READY, ASIDE)
    assert planners.verify(space, plain).shares["effort"].max() == pytest.approx(peak(space, plain), abs=0.005)
    (violation,) = planners.verify(space, plain, torque=0.7).violations
    assert violation.kind == "effort"
    assert violation.value > violation.limit
    assert not planners.verify(carrying(space.robot, 4), motion)


def test_the_plot_shows_efforts(motion):
    from matplotlib.figure import Figure

    lines = motion.plot(figure=Figure()).axes[3].lines
    assert 68 < max(np.abs(line.get_ydata()).max() for line in lines[:7]) <= 70


def test_a_file_keeps_the_masses_for_braking(space, motion, tmp_path):
    motion.save(path := tmp_path / "motion.json")
    for loaded in map(robots.Trajectory.load, (path, DATA / "formats/trajectory-1-torque.json")):
        assert_within(space, loaded.braking(loaded.duration / 2, space.robot.max_acceleration), 0.7)
    assert robots.Trajectory.load(path).proof == motion.proof
    document = json.loads(path.read_text())
    document["proof"]["loadings"][0]["bodies"]["parent"][0] = 99
    path.write_text(json.dumps(document))
    with pytest.raises(robots.ModelError, match="after their parent"):
        robots.Trajectory.load(path)


def test_a_problem_file_gives_masses_and_torque(tmp_path, capsys):
    (path := tmp_path / "job.yaml").write_text(
        f"robot: {{source: ur5e, max_effort: 100}}\nstart: {list(UR_HOME)}\ngoal: [1, -1, 1, -1, -1, 0]\ntorque: 0.8\n"
        "scene: {load: {sphere: 3cm, at: [0.49, 0.13, 0.44]}}\nhold: {load: {mass: 2}}"
    )
    assert main(["plan", str(path)]) == 0
    assert "at most 80% of each joint's effort limit" in capsys.readouterr().out


@pytest.mark.parametrize("seed", range(3))
def test_a_given_path_is_timed_as_well_as_by_toppra(ur5e, seed):
    from scipy.interpolate import CubicSpline

    knots = np.add(UR_HOME, np.random.default_rng(seed).uniform(-0.8, 0.8, (4, 6)))
    path = CubicSpline(range(4), knots)(np.linspace(0, 3, 300))
    arm = robots.load("ur5e", max_acceleration=1000)
    efforts = EffortOracle(BUNDLED / "ur5e/ur5e.urdf", arm).efforts, 0.6 * arm.max_effort
    theirs = toppra_duration(path, arm.max_velocity, arm.max_acceleration, 1000, efforts)
    assert planners.follow(arm, path, torque=0.6, profile="trapezoid").duration == pytest.approx(theirs, rel=0.03)


def test_a_corner_is_not_proven_though_the_robot_has_no_limit_on_acceleration():
    arm = robots.load(BUNDLED / "ur5e/ur5e.urdf")
    waypoints = [UR_HOME, np.add(UR_HOME, [1, 0, 0, 0, 0, 0]), UR_HOME]
    linear = planners.trapezoid(waypoints, 1.0, profile="linear", joint_names=arm.joint_names)
    (violation,) = planners.verify(cspace.Space(arm), linear, torque=0.8).violations
    assert (violation.kind, violation.joint) == ("effort", "shoulder_pan_joint")
    assert planners.verify(cspace.Space(arm), linear).trajectory.limited == ("velocity",)


def test_a_torque_holds_only_for_the_masses_and_limits_that_it_was_proven_for(panda, motion):
    heavy = panda.with_tool(link="panda_hand", mass=2)
    for other in (heavy, robots.load("panda", max_effort=11)):
        with (
            robots.connect("sim", other, start=PANDA_READY) as driver,
            pytest.raises(robots.DriverError, match="masses"),
        ):
            robots.execute(motion, driver, clock=SimulatedClock())
    with robots.connect("sim", panda, start=PANDA_READY) as driver:
        assert robots.execute(motion, driver, clock=SimulatedClock()).completed
    back = planners.plan(cspace.Space(robots.load("panda", max_effort=80)), ASIDE, PANDA_READY, torque=0.7)
    assert motion.then(back).proof.torque is None
    with pytest.warns(robots.ModelWarning, match="torque is not checked again"):
        assert planners.verify(carrying(panda, None), motion).trajectory.proof.left_out == ("the mass of 'load'",)


def test_a_replanner_does_not_go_on_with_a_load_that_has_become_too_heavy(panda, space, motion):
    for own, completes in ((space, True), (carrying(panda, 6), False)):
        with robots.connect("sim", panda, start=PANDA_READY) as driver:
            report = robots.execute(motion, driver, guard=planners.Replanner(own, motion), clock=SimulatedClock())
        assert report.completed == completes


def test_an_mjcf_with_another_gravity_is_refused_a_torque(tmp_path):
    (path := tmp_path / "arm.xml").write_text(
        """<mujoco><option gravity="0 0 9.81"/><worldbody><body><joint name="a" axis="0 1 0" range="-90 90"
        actuatorfrcrange="-40 40"/><geom type="capsule" size=".03" fromto="0 0 0 .3 0 0"/>
        </body></worldbody></mujoco>"""
    )
    with pytest.raises(planners.PlanningError, match="a gravity of"):
        planners.plan(cspace.Space(robots.load(path, max_velocity=1)), [0], [1], torque=1)
