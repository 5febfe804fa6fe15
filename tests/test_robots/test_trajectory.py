"""Blended plans, and what can be done with a trajectory."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cspace
import planners
import robots
from planners.problems.wall import GOAL, START
from robots.trajectory import polynomials
from robots.trajectory.editing import backwards
from robots.trajectory.trajectory import braked, resumed
from tests.helpers import DATA, assert_sound_curve

SO101_LIMITS = 2, 5, 100
PLANAR_LIMITS = 1, 2


@pytest.fixture(scope="module")
def motion(planar_space):
    return planners.plan(planar_space, [1, 0], [-1, 0])


@pytest.mark.parametrize("profile", ["trapezoid", "jerk_limited", "linear", "smooth", "minimum_jerk"])
def test_every_profile_is_free_and_within_its_limits(wall, profile):
    for seed in range(4):
        trajectory = planners.plan(wall, START, GOAL, profile=profile, seed=seed)
        assert_sound_curve(trajectory, SO101_LIMITS)
        assert wall.is_free(trajectory.sample(300)[1]).all()
        assert planners.verify(wall, trajectory)
        slowest = np.linalg.norm(trajectory.at(np.linspace(0.2, 0.8, 3000) * trajectory.duration, 1), axis=1).min()
        assert slowest > 0.05 or profile in ("smooth", "minimum_jerk"), "it stopped at a corner"


def test_effort_buys_time_repeatably(wall):
    stopping = planners.trapezoid(planners.shorten(wall, planners.rrt_connect(wall, START, GOAL)), 2, 5)
    plain, hard, again = (planners.plan(wall, START, GOAL, effort=effort) for effort in (1, 8, 8))
    assert hard.duration <= plain.duration < stopping.duration
    assert np.array_equal(hard.coefficients, again.coefficients)
    assert planners.verify(wall, hard)


def test_speed_and_duration(planar_space, motion):
    slow = planners.plan(planar_space, [1, 0], [-1, 0], speed=0.25)
    np.testing.assert_allclose(slow.at(4.0), motion.at(1.0))
    assert planners.plan(planar_space, [1, 0], [-1, 0], duration=30).duration == 30
    assert planners.plan(planar_space, [1, 0], [1, 0], duration=2).at([1, 2]).tolist() == [[1, 0]] * 2
    with pytest.raises(planners.PlanningError, match=r"needs \d\.\d+ s, more than the 0\.5 s"):
        planners.plan(planar_space, [1, 0], [-1, 0], duration=0.5)
    with pytest.raises(robots.ModelError, match="raise the limits"):
        motion.scaled(2)


@given(st.floats(0.05, 0.95))
def test_replanning_from_a_moving_state(planar_space, motion, share):
    q, velocity = (motion.at(share * motion.duration, order) for order in (0, 1))
    try:
        trajectory = planners.plan(planar_space, q, [2, 1], start_velocity=velocity)
    except planners.PlanningError as error:
        assert "cannot stop in time" in str(error)
        return
    np.testing.assert_allclose([trajectory.at(0), trajectory.at(0, 1)], [q, velocity], atol=1e-12)
    assert_sound_curve(trajectory, PLANAR_LIMITS)
    assert planners.verify(planar_space, trajectory)


def test_a_moving_start_does_not_stop_first(planar_space):
    # From 1 rad/s, 1.5 rad takes 1.25 s of cruise and 0.5 s of braking.
    assert planners.plan(planar_space, [1, 0], [2.5, 0], start_velocity=[1, 0]).duration == pytest.approx(1.75)
    with pytest.raises(planners.PlanningError, match=r"cannot stop in time.*'post'"):
        planners.plan(planar_space, [0.2, 0], [1, 0], start_velocity=[-1, 0])
    with pytest.raises(planners.PlanningError, match=r"cannot stop in time.*upper limit"):
        planners.plan(planar_space, [2.9, 0], [1, 0], start_velocity=[1, 0])


@pytest.mark.parametrize("profile", ["trapezoid", "jerk_limited", "minimum_jerk"])
def test_braking_stays_on_the_path_and_within_the_limits(wall, profile):
    from scipy.spatial import cKDTree

    trajectory = planners.plan(wall, START, GOAL, profile=profile)
    path = cKDTree(trajectory.sample(50_000)[1])
    for t in np.linspace(0, trajectory.duration, 23):
        stop = trajectory.braking(t, wall.robot.max_acceleration)
        np.testing.assert_allclose([stop.at(0), stop.at(0, 1)], [trajectory.at(t), trajectory.at(t, 1)], atol=1e-9)
        assert path.query(stop.sample(200)[1])[0].max() < 1e-4
        assert_sound_curve(stop, SO101_LIMITS)
        assert stop.proof == trajectory.proof
        assert stop.duration < 1.2


@pytest.mark.parametrize("profile", ["trapezoid", "jerk_limited", "minimum_jerk"])
def test_stopping_and_resuming_again_and_again_keeps_the_path_and_the_limits(wall, profile):
    from scipy.spatial import cKDTree

    planned = motion = planners.plan(wall, START, GOAL, profile=profile)
    path = cKDTree(planned.sample(50_000)[1])
    for t in (0.3, 0.02, 0.11, 0.004, 0.07, 0.25):
        stop, clock = braked(motion, t, wall.robot.max_acceleration)
        motion, _ = resumed(motion, clock.sources[-1], wall.robot.max_acceleration)
        np.testing.assert_allclose([motion.start, motion.at(0, 1)], [stop.end, 0 * stop.end], atol=1e-9)
        for part in (stop, motion):
            assert (part.limited, part.proof) == (planned.limited, planned.proof)
            assert path.query(part.sample(200)[1])[0].max() < 1e-4
            assert_sound_curve(part, SO101_LIMITS)
    assert motion.end.tolist() == planned.end.tolist()


def test_resuming_on_a_line_takes_the_textbook_time():
    # From rest, 9 rad at 1 rad/s take half a second more, for a start and a stop at 2 rad/s².
    onward, clock = resumed(planners.trapezoid([[0], [10]], 1, 2), 1.25, 2)
    assert (onward.duration, *onward.start, clock.source_at(5)) == pytest.approx((9.5, 1.0, 6.0))


def test_braking_on_a_line_takes_the_textbook_time():
    stop = planners.trapezoid([[0], [10]], 1, 2).braking(3, 2)
    assert (stop.duration, *stop.end) == pytest.approx((0.5, 3.0))


def test_named_waypoints_with_pauses(planar_space):
    waypoints = [("home", [1, 0]), ("left", {"joint1": 2}), ("right", [-1, 0]), ("home", [1, 0])]
    trajectory = planners.plan_through(planar_space, waypoints, pause={"left": 1.5, "home": 0.25})
    assert [name for name, _ in trajectory.marks] == ["home", "left", "right", "home"]
    arrivals = np.array([moment for _, moment in trajectory.marks])
    np.testing.assert_allclose(trajectory.at(arrivals), [[1, 0], [2, 0], [-1, 0], [1, 0]], atol=1e-12)
    np.testing.assert_allclose(trajectory.at([0.25, arrivals[1] + 1.5]), [[1, 0], [2, 0]], atol=1e-12)
    assert trajectory.duration == pytest.approx(arrivals[-1] + 0.25)
    assert trajectory.proof == planners.verify(planar_space, trajectory).trajectory.proof


def test_one_error_names_every_bad_waypoint(planar_space):
    with pytest.raises(planners.PlanningError) as error:
        planners.plan_through(planar_space, {"a": [1, 0], "b": [4, -5], "c": [0, 0], "d": {"elbow": 1}, "e": [2, 0]})
    b, c, d = str(error.value).splitlines()
    assert all(word in b for word in ("'b'", "'joint1'", "'joint2'"))
    assert ("'post'" in c, "'elbow'" in d) == (True, True)


def test_joining_needs_the_ends_to_meet(planar_space, motion):
    back = planners.plan(planar_space, [-1, 0], [-2, 0])
    assert motion.then(back, pause=1).duration == pytest.approx(motion.duration + 1 + back.duration)
    assert motion.then(planners.trapezoid([[-1, 0], [-2, 0]], 1, 1)).proof is None
    with pytest.raises(robots.ModelError, match="positions of joint 'joint1' differ by 3"):
        back.then(motion)


def test_verify_finds_the_first_violation(planar_space, ball_space):
    sweep = planners.trapezoid([[0], [1]], 1, 1, joint_names=["turn"])
    verdict = planners.verify(ball_space, sweep)
    assert (verdict.violation.count("'bead'"), verdict.trajectory.proof) == (1, None)
    assert sweep.at(verdict.time) == pytest.approx([0.521], abs=1e-4)
    for waypoints, limits, expected in [
        ([[1, 0], [2, 0]], (1, 3), "'joint1' reaches 150.0% of its acceleration limit"),
        ([[1, 0], [1, 2.5]], (1.1, 2), "'joint2' reaches 110.0% of its velocity limit"),
        ([[1, 0], [3.2, 0], [1, 0]], (1, 2), "past its upper limit"),
    ]:
        assert expected in planners.verify(planar_space, planners.trapezoid(waypoints, *limits)).violation


def test_verify_measures_what_passes(planar_space):
    verdict = planners.verify(
        planar_space, planners.trapezoid([[0, 1.0], [0, 0.5]], 0.5, 0.5, joint_names=["joint2", "joint1"])
    )
    assert verdict.trajectory.proof.margin == 0.005
    assert verdict.clearance == pytest.approx(0.45 * np.sin(0.5) - 0.04, abs=1e-4)
    assert [*verdict.shares["velocity"], *verdict.shares["acceleration"]] == pytest.approx([0.5, 0, 0.25, 0])


@given(st.integers(0, 2**32))
def test_the_highest_value_of_a_polynomial(seed):
    random = np.random.default_rng(seed)
    coefficients, spans = random.normal(size=(3, random.integers(1, 9), 2)), random.uniform(0, 2, 3)
    sampled = np.max([polynomials.evaluate(coefficients, spans * share) for share in np.linspace(0, 1, 2001)], axis=0)
    excess = polynomials.highest(coefficients, spans) - sampled
    assert -1e-12 <= excess.min() <= excess.max() < 1e-4


@given(st.integers(0, 2**32))
def test_a_polynomial_stays_within_limits_just_above_its_peaks(seed):
    random = np.random.default_rng(seed)
    coefficients, spans = random.normal(size=(3, random.integers(3, 9), 2)), random.uniform(0, 2, 3)
    rates = polynomials.derivative(coefficients, 2)
    peaks = np.abs([polynomials.evaluate(rates, spans * share) for share in np.linspace(0, 1, 2001)]).max(axis=(0, 1))
    assert polynomials.stays_within(coefficients, spans, 2, peaks * 1.001)
    assert not polynomials.stays_within(coefficients, spans, 2, peaks * (1.001, 0.999))


def test_json_loses_nothing(tmp_path, planar_space):
    trajectory = planners.plan_through(planar_space, {'é,"': [0.097, 0], "b": [-1, 0]})
    assert trajectory.proof.reliefs
    trajectory.save(tmp_path / "t.json")
    for twin in (robots.Trajectory.load(tmp_path / "t.json"), pickle.loads(pickle.dumps(trajectory))):
        assert vars(twin).keys() == vars(trajectory).keys()
        for name, value in vars(trajectory).items():
            assert (
                np.array_equal(value, getattr(twin, name))
                if isinstance(value, np.ndarray)
                else value == getattr(twin, name)
            )


def test_an_edited_file_loses_its_proof_and_a_newer_one_is_refused(tmp_path, motion):
    motion.save(tmp_path / "t.json")
    document = json.loads((tmp_path / "t.json").read_text())
    document["coefficients"][1][0][0] += 0.5
    (tmp_path / "t.json").write_text(json.dumps(document))
    with pytest.warns(robots.ModelWarning, match="changed"):
        assert robots.Trajectory.load(tmp_path / "t.json").proof is None
    (tmp_path / "t.json").write_text(json.dumps(document | {"version": 3}))
    with pytest.raises(robots.ModelError, match="version is 3"):
        robots.Trajectory.load(tmp_path / "t.json")


@pytest.mark.parametrize("name", ["trajectory-1.json", "trajectory-1.csv"])
def test_stored_files_of_each_version_open(name):
    trajectory = robots.Trajectory.load(DATA / "formats" / name)
    assert trajectory.joint_names == ("joint1", "joint2")
    np.testing.assert_allclose([trajectory.start, trajectory.end], [[0.097, 0], [1, 0.5]])
    assert bool(trajectory.proof) == name.endswith("json")


def test_csv_round_trips_and_verifies(tmp_path, planar_space, motion):
    motion.save(tmp_path / "t.csv", rate=200)
    loaded = robots.Trajectory.load(tmp_path / "t.csv")
    t = np.linspace(0, motion.duration, 999)
    np.testing.assert_allclose(loaded.at(t), motion.at(t), atol=1e-5)
    assert planners.verify(planar_space, loaded)


def test_csv_names_stay_text(tmp_path):
    names = ("=cmd()", "'a", 'b,"c"')
    planners.trapezoid([[0, 0, 0], [1, 1, 1]], 1, 1, joint_names=names).save(tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().startswith("time,'=cmd(),''a,")
    assert robots.Trajectory.load(tmp_path / "t.csv").joint_names == names


@pytest.mark.parametrize(
    "text",
    ["time;a\r\n0;0,5\r\n1,5;2\r\n", ",t,a\n0,10,0.5\n1,11.5,2\n\n", "Run 7\n\na\tTime\tnote\n.5\t0\tok\n2\t1.5\t\n"],
)
def test_csv_from_other_programs(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode("utf-16"))
    trajectory = robots.Trajectory.load(tmp_path / "t.csv")
    assert (trajectory.joint_names, trajectory.duration, *trajectory.at(0.75)) == (("a",), 1.5, 1.25)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,1\n1,2", '"time" column'),
        ("t,a\n0,1\n0,2", "must rise"),
        ("t,a\n0,1\n#REF!,2", "line 3"),
        ("t,a,b\n0,1", "2 values"),
    ],
)
def test_bad_csv_is_named(tmp_path, text, expected):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(robots.ModelError, match=expected):
        robots.Trajectory.load(tmp_path / "t.csv")


def test_the_ros_message_serialises_with_the_real_types(motion):
    from rosbags.typesys import Stores, get_typestore

    store, name = get_typestore(Stores.ROS2_JAZZY), "trajectory_msgs/msg/JointTrajectory"

    def build(kind, fields):
        values = {}
        for field, (_, detail) in store.fielddefs[kind][1]:
            value = fields[field]
            if isinstance(value, dict):
                value = build(detail, value)
            elif field == "points":
                value = [build(detail[0][1], point) for point in value]
            elif isinstance(value, list) and field != "joint_names":
                value = np.array(value, np.float64)
            values[field] = value
        assert values.keys() == fields.keys()
        return store.types[kind](**values)

    message = store.deserialize_cdr(store.serialize_cdr(build(name, motion.to_ros(30)), name), name)
    nanoseconds = [point.time_from_start.sec * 10**9 + point.time_from_start.nanosec for point in message.points]
    assert np.median(np.diff(nanoseconds)) == pytest.approx(1e9 / 30)
    assert (message.joint_names, message.points[-1].positions.tolist()) == (["joint1", "joint2"], [-1, 0])


def test_the_plot_shows_the_limits(planar_space, motion):
    from matplotlib.figure import Figure

    speed = motion.plot(planar_space.robot, figure=Figure()).axes[1]
    assert {line.get_ydata()[0] for line in speed.lines[2:]} == {-1, 1}


@given(st.floats(0.3, 3), st.floats(0.01, 0.14), st.sampled_from([1, 0.99, 0.5]))
def test_braking_while_speeding_up_takes_the_textbook_time(planar_space, travel, t, fraction):
    """The acceleration may be a rounding error over its limit, or well over what the stop may use."""
    stop = planners.plan(planar_space, [3, 0.1], [3 - min(travel, 2), 0.1 + travel / 3]).braking(t, 2 * fraction)
    assert stop.duration == pytest.approx(t / fraction, rel=0.2, abs=0.008 / fraction)
    assert_sound_curve(stop, PLANAR_LIMITS)


def test_a_join_allows_no_more_of_a_jump_than_verify_does():
    space = cspace.Space(robots.planar([0.3], max_velocity=0.1, max_acceleration=1))
    motion = planners.plan(space, [0], [0.1])
    last = motion.braking(motion.duration - 5e-7, 1)
    with pytest.raises(robots.ModelError, match="do not meet"):
        motion.then(last)


def test_a_standstill_plays_backwards():
    still = robots.Trajectory.from_samples(["a"], [0], [[0.5]])
    assert backwards(still).at(0).tolist() == [0.5]
