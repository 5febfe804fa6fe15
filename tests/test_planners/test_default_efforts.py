"""Without `torque=`, motions keep the masses that were given and the bundled arms' limits, as pinocchio finds."""

import pickle

import numpy as np
import pytest

import cspace
import planners
import robots
from benchmarks.effort_oracle import EffortOracle
from cspace.space import validator_of
from planners.cli.main import main
from robots.control.loop import SimulatedClock
from robots.drivers.sim import SimDriver
from tests.helpers import BUNDLED, PANDA_READY, UR_HOME

OUT = np.array([1.5, 0.9, 0, -1, 0, 1.9, 0.785, PANDA_READY[-1]])
PANDA, UR5E = BUNDLED / "panda/panda.urdf", BUNDLED / "ur5e/ur5e.urdf"


def carrying(arm, mass, q=PANDA_READY):
    return cspace.Space(arm, {"load": cspace.Sphere(0.005, at=arm.fk(q))}).attach("load", q, mass=mass)


def peak(space, motion, urdf=PANDA):
    return EffortOracle(urdf, space.robot, validator_of(space).held.values()).peak_fraction(motion, 300)


def plays(robot, motion, **options):
    with robots.connect("sim", robot, start=motion.start) as driver:
        return robots.execute(motion, driver, clock=SimulatedClock(), **options).completed


def pendulum(effort=20, mass=1, moments=(0.01, 0.01, 0.01), at=0.25, **options):
    """It is level at zero, and half a metre long."""
    tensor = 'ixx="{}" iyy="{}" izz="{}"'.format(*moments)
    inertial = f'<inertial><origin xyz="{at} 0 0"/><mass value="{mass}"/><inertia {tensor}/></inertial>'
    return robots.load(
        f"""<robot name="pendulum"><link name="base"/><link name="tip"/><link name="rod">{inertial * bool(mass)}
        <collision><origin xyz="0.2 0 0"/><geometry><box size="0.4 0.02 0.02"/></geometry></collision></link>
        <joint name="hinge" type="revolute"><parent link="base"/><child link="rod"/><axis xyz="0 1 0"/>
        <limit lower="-1.5" upper="1.5" velocity="3" effort="{effort}"/></joint>
        <joint name="end" type="fixed"><parent link="rod"/><child link="tip"/><origin xyz="0.5 0 0"/></joint>
        </robot>""",
        max_acceleration=40,
        tool="tip",
        **options,
    )


@pytest.fixture(scope="module")
def space(panda):
    return carrying(panda, 6)


@pytest.fixture(scope="module")
def motion(space):
    return planners.plan(space, PANDA_READY, OUT * (1, 0.3, 1, 1.6, 1, 1, 1, 1))


def test_the_bundled_arms_have_their_makers_inertias(panda, ur5e):
    """pinocchio gives these for franka_description's "fer", and for Universal Robots' description."""
    assert panda.inverse_dynamics([0, 0, 0, -1.57, 0, 3.14, 0.785, 0])[1] == pytest.approx(-24.8, abs=0.05)
    q = [0, -1.57, 1.57, -1.57, -1.57, 0]
    assert (ur5e.inverse_dynamics(q, 0, np.eye(6)[1]) - ur5e.inverse_dynamics(q))[1] == pytest.approx(2.59, abs=0.01)


def test_a_bundled_arm_is_retimed_only_if_it_must_be():
    space = cspace.Space(arm := robots.load("panda", max_acceleration=35))
    poses = np.random.default_rng(0).uniform(arm.lower, arm.upper, (60, 8))
    poses, retimed = poses[space.is_free(poses)][:24], []
    for ends in zip(poses[::2], poses[1::2], strict=True):
        kept, plain = planners.plan(space, *ends), planners.plan(space, *ends, torque=False)
        assert (kept.proof.torque, kept.proof.left_out, plain.proof.torque) == (1, (), None)
        assert peak(space, kept) <= 1
        retimed.append(not np.array_equal(kept.coefficients, plain.coefficients))
        assert retimed[-1] == (peak(space, plain) > 1)
    assert 0 < sum(retimed) < len(retimed)


def calls(space, end):
    here = space.robot.fk(PANDA_READY)
    out, aside = (robots.Pose(shift) @ here for shift in ((0.25, 0, -0.1), (0.2, 0.3, -0.1)))
    lines = [PANDA_READY, planners.Line(planners.PoseGoal(out)), planners.Line(planners.PoseGoal(aside)), end]
    path, rates = (
        planners.rrt_connect(space, PANDA_READY, end),
        (space.robot.max_velocity, space.robot.max_acceleration),
    )
    return {
        "plan": lambda **kw: planners.plan(space, PANDA_READY, end, **kw),
        "jerk": lambda **kw: planners.plan(space, PANDA_READY, end, profile="jerk_limited", effort=2, **kw),
        "smooth": lambda **kw: planners.plan(space, PANDA_READY, end, profile="smooth", planner=planners.rrt, **kw),
        "moving": lambda **kw: planners.plan(space, PANDA_READY, end, start_velocity={"panda_joint2": -0.5}, **kw),
        "pose": lambda **kw: planners.plan(space, PANDA_READY, planners.PoseGoal(aside), **kw),
        "joints": lambda **kw: planners.plan(space, PANDA_READY, end, joints=space.robot.joint_names[:7], **kw),
        "many": lambda **kw: next(planners.plan_many([(space, PANDA_READY, end)], workers=1, **kw)),
        "line": lambda **kw: planners.plan_line(space, PANDA_READY, planners.PoseGoal(out), **kw),
        "poses": lambda **kw: planners.follow_poses(space, PANDA_READY, [here, out, aside], **kw),
        "through": lambda **kw: planners.plan_through(space, lines, blend=0.05, **kw),
        "follow": lambda **kw: planners.follow(space, [PANDA_READY, (PANDA_READY + end) / 2, end], **kw),
        "trapezoid": lambda **kw: planners.trapezoid(path, *rates, **kw),
    }


def test_every_call_keeps_a_given_mass_unless_told_not_to(panda, motion):
    space = pickle.loads(pickle.dumps(carrying(panda, 8)))
    for name, call in calls(space, motion.end).items():
        kept, ignored = call(), call(torque=False)
        assert peak(space, kept) <= 1 < peak(space, ignored), name
        assert (kept.proof.torque, ignored.proof.torque) == (1, None), name
        assert "torque=False" in repr(ignored), name
        assert planners.verify(space, kept), name
        assert [violation.kind for violation in planners.verify(space, ignored).violations] == ["effort"], name
        assert planners.verify(space, ignored, torque=False), name


@pytest.mark.parametrize("name", ["plan", "smooth", "moving", "line", "poses", "through", "follow", "trapezoid"])
def test_a_load_that_cannot_be_held_is_refused(panda, name):
    call = calls(carrying(panda, 30), OUT)[name]
    with pytest.raises(planners.PlanningError, match=r"can hold at most.*torque=False") as raised:
        call()
    assert raised.value.kind == "effort"


def test_stops_copies_and_files_keep_the_proof(space, motion, tmp_path):
    motion.save(tmp_path / "motion.json")
    loaded = robots.Trajectory.load(tmp_path / "motion.json")
    assert loaded.proof == motion.proof
    stops = [loaded.braking(t, space.robot.max_acceleration) for t in np.linspace(0.1, 0.9, 5) * motion.duration]
    for own in (*stops, motion.scaled(0.5), motion.then(planners.plan(space, motion.end, PANDA_READY), pause=0.1)):
        assert own.proof.torque == 1
        assert peak(space, own) <= 1
    assert plays(space.robot, loaded)


def test_the_search_goes_round_poses_that_cannot_be_held(ur5e):
    start, goal = [0, -0.9, -1.6, 0, 0, 0], [0, -0.9, 2.2, 0, 0, 0]
    space = carrying(ur5e, 16, start)
    assert space.is_motion_free(start, goal)
    assert peak(space, planners.plan(space, start, goal, torque=False).scaled(0.2), UR5E) > 1
    assert peak(space, planners.plan(space, start, goal), UR5E) <= 1


def test_a_linear_profile_and_samples_are_held_against_gravity():
    ends, light, heavy = ([-1.4], [1.4]), carrying(pendulum(), 3, [0]), carrying(pendulum(), 4, [0])
    linear = planners.plan(light, *ends, profile="linear")
    assert (linear.proof.torque, linear.proof.left_out) == (None, ("all but gravity, as the speed jumps",))
    samples = robots.Trajectory.from_samples(["hinge"], [0, 30], ends)
    for curve in (linear, samples):
        assert planners.verify(light, curve)
        (violation,) = planners.verify(heavy, curve).violations
        assert violation.value == pytest.approx(9.81 * (0.25 + 4 * 0.5), rel=0.01)
    with pytest.raises(planners.PlanningError, match="torque=False"):
        planners.plan(heavy, *ends, profile="linear")


def test_a_files_inertias_alone_do_not_count():
    arm = pendulum(effort=3)
    for space in (cspace.Space(arm), carrying(arm, None, [0])):
        proof = planners.plan(space, [-1], [1]).proof
        assert (proof.torque, proof.left_out) == (None, ())
    for space in (cspace.Space(arm.with_tool(mass=0.01)), carrying(arm, 0.01, [0])):
        assert planners.plan(space, [-1], [1]).proof.torque == 1


@pytest.mark.parametrize(
    ("model", "left_out", "most"),
    [
        ({"mass": 0}, "the mass of 'rod'", 4.05),
        ({"moments": (-1, 1, 5)}, "the impossible inertia of 'rod'", 3.55),
        ({"mass": 1000, "at": 250}, "the impossible inertia of 'rod'", 4.05),
        ({"effort": 0}, "the limit of 'hinge'", None),
        ({"effort": 0.1}, "the limit of 'hinge'", None),
    ],
)
def test_what_is_missing_or_impossible_is_left_out_and_named(model, left_out, most, tmp_path):
    arm = pendulum(**model)
    planners.plan(carrying(arm, 1, [0]), [-1], [1]).save(tmp_path / "motion.json")
    motion = robots.Trajectory.load(tmp_path / "motion.json")
    assert (motion.proof.torque, motion.proof.left_out) == (most and 1, (left_out,))
    assert left_out in repr(motion)
    assert plays(arm, motion)
    if most:
        with pytest.raises(planners.PlanningError, match=f"at most {most:g} kg"):
            planners.plan(carrying(arm, 5, [0]), [0], [1])


def test_a_limit_that_the_user_gave_is_never_left_out():
    with pytest.raises(planners.PlanningError, match="even its own weight"):
        planners.plan(carrying(pendulum(max_effort=0.1), 1, [0]), [0], [1])


def test_a_bundled_arm_stays_one_however_it_is_composed(ur5e):
    tooled = ur5e.with_tool(cspace.Cylinder(0.02, 0.1, at=(0, 0, 0.06)))
    cell = robots.combine({"a": ur5e, "b": pendulum(effort=3, base=(2, 0, 0))})
    for arm, start, left_out in (
        (tooled, UR_HOME, "the mass of 'tool'"),
        (ur5e.mounted_on(robots.rail(1)), [0, *UR_HOME], "the limit of 'rail'"),
        (cell, [*UR_HOME, 0], "the limit of 'b/hinge'"),
    ):
        motion = planners.plan(cspace.Space(pickle.loads(pickle.dumps(arm))), start, np.add(start, 0.5))
        assert (motion.proof.torque, motion.proof.left_out) == (1, (left_out,))
        assert plays(arm, motion)


def test_a_joint_that_is_held_still_keeps_its_limit(panda, tmp_path):
    values = dict(zip(panda.joint_names, PANDA_READY, strict=True))
    moving = ["panda_joint1", "panda_joint2", "panda_joint4"]
    arm = robots.load(
        "panda",
        joints=moving,
        tool=panda.tool,
        max_effort=1000,
        max_acceleration=40,
        fixed={n: v for n, v in values.items() if n not in moving},
    )
    start, columns = PANDA_READY[[0, 1, 3]], np.eye(8)[[0, 1, 3]]
    space = carrying(arm, 10, start)
    planners.plan(space, start, start + np.array([0.8, 0.3, 0.3])).save(tmp_path / "motion.json")
    motion, oracle = (
        robots.Trajectory.load(tmp_path / "motion.json"),
        EffortOracle(PANDA, panda, validator_of(space).held.values()),
    )
    for own in (motion, motion.braking(motion.duration / 2, arm.max_acceleration)):
        q, qd, qdd = (own.at(np.linspace(0, own.duration, 300), order) @ columns for order in range(3))
        states = zip(q + PANDA_READY - start @ columns, qd, qdd, strict=True)
        shares = (np.abs([oracle.efforts(*state) for state in states]) / panda.max_effort).max(axis=0)
        assert (0.95 if own is motion else 0.8) < shares[4:].max() <= 1
        assert (own.proof.torque, own.proof.left_out) == (1, ())
    assert plays(arm, motion)
    assert len(planners.verify(space, motion).shares["effort"]) == 3
    with pytest.raises(planners.PlanningError, match=r"'panda_joint6' needs.*at most"):
        planners.plan(carrying(arm, 13, start), start, start + np.array([0.5, 0, 0]))


def test_a_pick_keeps_its_mass_on_a_robot_from_a_file(panda):
    arm = robots.load(PANDA, limits=PANDA.with_name("joint_limits.yaml"))
    space = cspace.Space(arm, {"cube": cspace.Box((0.04, 0.04, 0.04), at=(0.45, 0.2, 0.02))})
    job = planners.plan_pick(space, PANDA_READY, "cube", (0.45, -0.2, 0.02), mass=9, blend=0.02)
    assert job.trajectory.proof.torque == 1
    assert 0.95 < max(peak(job.spaces[name], step) for name, step in job.steps.items() if step.duration) <= 1
    with pytest.raises(planners.PlanningError, match="can hold at most"):
        planners.plan_pick(space, PANDA_READY, "cube", (0.45, -0.2, 0.02), mass=30)
    job = planners.plan_pick(space, PANDA_READY, "cube", (0.45, -0.2, 0.02), mass=30, torque=False)
    assert not planners.verify(job.spaces["transport"], job.steps["transport"])


def test_a_replanner_keeps_what_the_motion_kept(panda, space, motion):
    heavy = carrying(panda, 30)
    ignored = planners.plan(heavy, PANDA_READY, motion.end, torque=False)
    for own, playing, completes in (
        (carrying(panda, None), motion, True),
        (heavy, motion, False),
        (heavy, ignored, True),
    ):
        assert plays(panda, playing, guard=planners.Replanner(own, playing)) == completes


def test_a_speed_slider_is_followed_within_the_efforts(space, motion):
    from robots.control.playback import Playback

    with SimDriver(space.robot, start=motion.start) as driver:
        playback, ticks = Playback(motion, driver, False, False), []
        while not playback.finished:
            ticks.append(playback.next_target(1.0 if len(ticks) // 15 % 2 else 0.2))
    q, oracle = np.array(ticks), EffortOracle(PANDA, space.robot, validator_of(space).held.values())
    states = zip(q[1:-1], (q[2:] - q[:-2]) * driver.rate / 2, np.diff(q, 2, axis=0) * driver.rate**2, strict=True)
    assert (np.abs([oracle.efforts(*state) for state in states]) / space.robot.max_effort).max() < 1.02


def test_problem_files_and_commands(tmp_path, capsys):
    text = (
        f"robot: ur5e\nstart: {list(UR_HOME)}\ngoal: [1, -1, 1, -1, -1, 0]\n"
        "scene: {load: {sphere: 3cm, at: [0.49, 0.13, 0.44]}}\nhold: {load: {mass: 40}}\n"
    )
    problem, out = tmp_path / "job.yaml", str(tmp_path / "out.json")
    problem.write_text(text)
    assert main(["plan", str(problem)]) != 0
    assert main(["plan", str(problem), "--torque", "false", "-o", out]) == 0
    assert "leave out everything" in capsys.readouterr().out
    assert main(["verify", str(problem), out]) == 1
    problem.write_text(text + "torque: false")
    assert main(["verify", str(problem), out]) == 0
    assert planners.load_problem(problem).plan().proof.torque is None


def test_a_stop_of_samples_does_not_inherit_their_estimated_efforts(panda):
    t = np.linspace(0, 4, 400)
    q = PANDA_READY + np.outer(1 - np.cos(t * np.pi / 4), np.eye(8)[0] / 10)
    samples = robots.Trajectory.from_samples(panda.joint_names, t, q)
    for torque, is_proven in ((None, False), (False, True)):
        motion = planners.verify(cspace.Space(panda), samples, torque=torque).trajectory
        assert motion.proof and bool(motion.braking(2, panda.max_acceleration / 4).proof) == is_proven
        assert plays(panda, motion)
