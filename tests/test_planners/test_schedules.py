"""Arms that work independently: the schedule, and its proof for every timing. coal is the judge."""

import csv
import functools
import itertools
import pickle

import numpy as np
import pytest

import cspace
import planners
import robots
from benchmarks.schedules import MARGIN, Gaps, table
from planners import Output, Pick, Place, Wait
from robots import Pose
from tests.helpers import assert_sound_curve

FACING = (0, 0, np.pi)
READY = (0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04)
# A link of 0.6 m, and another that faces it from 1 m. Each is in the other's way within about 0.6 rad of zero.
UP, DOWN = 1.5, -1.5


def sticks(*more, **limits):
    """The second's values are mirrored, so at UP the two point opposite ways."""
    bases = {"a": Pose((0, 0, 0)), "b": Pose((1, 0, 0), rpy=FACING), **dict(more)}
    arms = {name: robots.planar([0.6], lower=-3, upper=3, base=base, **limits) for name, base in bases.items()}
    return cspace.Space(robots.combine(arms), margin=0.01), arms


def sweeps(space, start=(UP, UP), **steps):
    """Each job is planned with the other arm out of its way, wherever that one starts."""
    jobs = {}
    for number, name in enumerate("ab"):
        own = [[step] if isinstance(step, float | int) else step for step in steps.get(name, [DOWN])]
        jobs[name] = planners.plan_program(space, np.where(np.arange(2) == number, start, UP), own, joints=name)
    return jobs


@functools.cache
def relay():
    """One Panda puts a cube between them, and the other takes it away. Each also has a cube of its own to move."""
    arms = {"a": robots.load("panda"), "b": robots.load("panda", base=Pose((1.1, 0, 0), rpy=FACING))}
    scene = {"table": cspace.Box((0.7, 1.2, 0.04), at=(0.55, 0, -0.02))}
    scene |= {name: cspace.Box((0.04,) * 3, at=(x, 0.3, 0.02)) for name, x in (("cube", 0.35), ("own", 0.75))}
    space, start = cspace.Space(robots.combine(arms), scene), READY * 2
    first = planners.plan_program(space, start, [Pick("cube"), Place("cube", (0.55, 0, 0.02)), READY], joints="a")
    steps = [Pick("cube"), Place("cube", (0.75, -0.3, 0.02)), Pick("own"), Place("own", (0.55, 0, 0.02)), READY]
    return space, arms, {"a": first, "b": planners.plan_program(first.space, start, steps, joints="b")}


def allowed(schedule, progress):
    """For rows of each arm's progress, whether the interlocks let the arms be there."""
    locks = schedule.interlocks
    return np.all([(progress[one.arm] <= one.at) | (progress[one.other] >= one.until) for one in locks], axis=0)


@pytest.fixture(scope="module")
def crossing():
    space, _ = sticks(max_jerk=50)
    return space, (jobs := sweeps(space)), planners.coordinate(space, jobs)


@pytest.mark.parametrize(("count", "seed"), [(2, 0), (2, 1), (3, 2)])
def test_the_arms_keep_their_margin_wherever_the_interlocks_let_them_be(count, seed):
    space, arms, jobs = table(count, seed, 2)
    schedule, random = planners.coordinate(space, jobs), np.random.default_rng(seed)
    progress = {name: random.uniform(0, job.trajectory.duration, 1500) for name, job in jobs.items()}
    # The corners are where they come nearest.
    for row, one in enumerate(schedule.interlocks * 8):
        progress[one.arm][row], progress[one.other][row] = one.at, one.until - (row % 2) * random.uniform(0, 0.5)
    poses = {
        name: np.split(job.trajectory.at(progress[name]), count, axis=1)[k]
        for k, (name, job) in enumerate(jobs.items())
    }
    gaps, is_allowed = Gaps(), allowed(schedule, progress)
    assert gaps.least(arms, {name: own[is_allowed] for name, own in poses.items()}, MARGIN + 0.01) >= MARGIN
    assert gaps.least(arms, {name: own[~is_allowed][:150] for name, own in poses.items()}, MARGIN) < MARGIN
    assert schedule.duration < 0.8 * sum(job.trajectory.duration for job in jobs.values())


def test_a_map_is_free_only_where_the_arms_are(crossing):
    space, jobs, schedule = crossing
    cells, random = schedule.map, np.random.default_rng(0)
    free = np.repeat(np.argwhere(~cells.blocked), 4, axis=0)
    places = (free + random.uniform(size=free.shape)) / cells.blocked.shape
    poses = [job.trajectory.at(places[:, k] * job.trajectory.duration)[:, k] for k, job in enumerate(jobs.values())]
    assert space.is_free(np.column_stack(poses)).all()
    assert cells.joints == ("a", "b") and 0 < cells.blocked.mean() < 0.2
    assert np.array_equal(schedule.map_of("b", "a").blocked, cells.blocked.T)
    assert cells.plot().get_xlabel() == "a (s)"


def test_one_shadow_needs_one_interlock_and_only_one_arm_waits(crossing):
    _, jobs, schedule = crossing
    (interlock,), times = schedule.interlocks, np.linspace(0, schedule.duration, 500)
    progress = schedule.progress(times)
    assert allowed(schedule, progress).all()
    assert progress[interlock.other] == pytest.approx(np.minimum(times, jobs[interlock.other].trajectory.duration))
    assert all((np.diff(own) >= 0).all() for own in progress.values())


def test_the_whole_motion_is_proven_and_keeps_each_path_and_limit(crossing):
    space, jobs, schedule = crossing
    motion, robot, times = schedule.trajectory, space.robot, np.linspace(0, schedule.duration, 200)
    assert motion.proof and planners.verify(space, motion) and motion.duration == pytest.approx(schedule.duration)
    assert_sound_curve(motion, (robot.max_velocity, robot.max_acceleration, robot.max_jerk))
    for column, (name, job) in enumerate(jobs.items()):
        expected = job.trajectory.at(schedule.progress(times)[name])[:, column]
        assert motion.at(times)[:, column] == pytest.approx(expected, abs=0.01)


def test_arms_that_never_meet_have_no_interlock():
    space, _ = sticks()
    jobs = sweeps(space, a=[2.5], b=[2.5, UP])
    schedule = planners.coordinate(space, jobs)
    assert not schedule.interlocks and schedule.duration == pytest.approx(jobs["b"].trajectory.duration)
    assert not schedule.map.blocked.any()


def test_an_arm_that_comes_later_anyway_is_not_slowed():
    space, _ = sticks()
    jobs = sweeps(space, b=[Wait(4), DOWN])
    schedule = planners.coordinate(space, jobs)
    assert [one.arm for one in schedule.interlocks] == ["b"]
    assert schedule.duration == pytest.approx(jobs["b"].trajectory.duration)


def test_motions_of_each_arm_alone_are_proven_afresh_in_the_cell():
    space, arms = sticks()
    jobs = {name: planners.plan(cspace.Space(arm), [UP], [DOWN]) for name, arm in arms.items()}
    assert planners.verify(space, planners.coordinate(space, jobs).trajectory)
    with pytest.raises(planners.PlanningError, match=r"job of 'b' fails in this space by itself.*post"):
        planners.coordinate(space.with_scene({"post": cspace.Sphere(0.02, at=(0.9, 0.4, 0))}), jobs)


def test_an_arm_that_starts_in_the_way_goes_first_and_one_that_ends_there_goes_last():
    space, _ = sticks()
    for start, steps, waiting in (((UP, 0), {}, "a"), ((UP, UP), {"a": [0]}, "a"), ((0, UP), {"b": [0]}, "b")):
        schedule = planners.coordinate(space, sweeps(space, start, **steps))
        assert [one.arm for one in schedule.interlocks] == [waiting] and schedule.trajectory.proof


@pytest.mark.parametrize(
    ("start", "steps", "words"),
    [
        ((0, 0), {}, "'a' and 'b' start too close together: .*link1"),
        ((UP, UP), {"a": [0], "b": [0]}, "'a' and 'b' end too close together.*move aside"),
        ((0, UP), {"a": [0.05]}, "'a' ends in the way of 'b' at .* s.*end the job of 'a' with a move aside"),
    ],
)
def test_what_waiting_cannot_solve_is_explained(start, steps, words):
    space, _ = sticks()
    with pytest.raises(planners.PlanningError, match=words) as refusal:
        planners.coordinate(space, sweeps(space, start, **steps))
    assert refusal.value.kind == "collision"


def test_bad_jobs_are_refused(crossing):
    space, jobs, _ = crossing
    both = planners.plan(space, (UP, UP), (2, 2))
    moving = planners.plan(space, (UP, UP), [2.5], joints="a", start_velocity=[0.3, 0])
    ball = cspace.Moving(cspace.Sphere(0.1, at=(0, 3, 0)), (0, 1, 0))
    for cell, given, words in [
        (space, jobs | {"a": both}, "job of 'a' moves 'b/joint1'.*must not share a joint"),
        (space, {"a": jobs["a"]}, "2 to 8 arms"),
        (space, {"a": jobs["a"], "c": jobs["b"]}, "unknown group 'c'"),
        (space, jobs | {"a": moving}, "must start and end at rest"),
        (space.with_scene({"ball": ball}), jobs, "'ball' is Moving"),
        (space, sweeps(space.with_scene({"ball": ball})), "among Moving obstacles"),
        (space, sweeps(space, b=[planners.EditScene({"ball": ball}), DOWN]), "job of 'b' is among Moving"),
    ]:
        with pytest.raises(robots.MotionError, match=words):
            planners.coordinate(cell, given)


@pytest.mark.parametrize(("on", "off"), [(True, False), ("on", "off"), (False, True), (180, 5)])
def test_no_arm_waits_while_a_signal_is_on(on, off):
    space, _ = sticks()
    lit = {name: [1.0, Output(name, on), -1.0, Output(name, off), DOWN] for name in "ab"}
    jobs = sweeps(space, **lit)
    (interlock,) = planners.coordinate(space, jobs).interlocks
    assert interlock.at < jobs[interlock.arm].steps[1].start_time
    with pytest.raises(planners.PlanningError, match="both set 'a'"):
        planners.coordinate(space, sweeps(space, a=lit["a"], b=lit["a"]))


def test_a_step_waits_for_another_arms_if_asked():
    space, _ = sticks()
    jobs = sweeps(space, a=[Wait(2), 2.5], b=[2.0, Output("camera", 1, name="look"), 2.5])
    for step in ("look", 0):
        (interlock,) = planners.coordinate(space, jobs, after={("b", step): ("a", 1)}).interlocks
        assert interlock.arm == "b" and interlock.until == jobs["a"].trajectory.duration
        assert interlock.at == 0 if step == 0 else 0 < interlock.at < jobs["b"].steps["look"].start_time
    for after, words in [
        ({("b", 0): ("a", 1), ("a", 0): ("b", 1)}, r"no waiting lets .*\('b', 0\) is after"),
        ({("b", "loo"): ("a", 1)}, "look"),
        ({("b", 9): ("a", 1)}, "that job lacks"),
        ({("b", 1): ("b", 0)}, "are of one"),
        ({"b": "a"}, "pairs of an arm and a step"),
    ]:
        with pytest.raises(planners.PlanningError, match=words):
            planners.coordinate(space, jobs, after=after)


def test_an_arm_works_near_an_object_only_while_that_is_where_it_was_planned():
    space, _ = sticks()
    part = cspace.Sphere(0.03, at=(1 + 0.68 * np.cos(np.pi + 2.5), 0.68 * np.sin(np.pi + 2.5), 0))
    brings = sweeps(space, a=[Wait(3), planners.EditScene({"part": part}), 2.0])["a"]
    works = planners.plan_program(brings.space, (UP, UP), [[2.5], [UP]], joints="b")
    (interlock,) = planners.coordinate(space, {"a": brings, "b": works}).interlocks
    assert interlock.arm == "b" and interlock.until >= 3 and 0 < interlock.at < works.steps[0].end_time


def test_an_object_is_not_taken_from_under_one_that_is_yet_to_be_put_on_it():
    space = relay()[0].with_scene(relay()[0].scene | {"own": cspace.Box((0.04,) * 3, at=(0.55, 0, 0.02))})
    stacking = [Wait(3), Pick("cube"), Place("cube", (0.55, 0, 0.06)), Pick("cube"), Place("cube", (0.35, 0.3, 0.02))]
    jobs = {
        "a": planners.plan_program(space, READY * 2, [*stacking, READY], joints="a"),
        "b": planners.plan_program(space, READY * 2, [Pick("own"), Place("own", (0.75, 0.3, 0.02)), READY], joints="b"),
    }
    first = planners.coordinate(space, jobs).interlocks[0]
    assert first.arm == "b" and first.until > jobs["a"].steps[3].start_time


def test_a_wait_does_not_slow_a_stretch_that_has_a_tool_speed():
    space, arms, _ = table(2, 0, 1)
    start, jobs = (1.3, -1.57, 1.57, -1.57, -1.57, 0) * 2, {}
    for name, arm in arms.items():
        ends = [planners.PoseGoal((arm.base @ Pose((0.5, y, 0.1))).position, direction=(0, 0, -1)) for y in (0.4, -0.1)]
        steps = [ends[0], planners.Line(ends[1], tool_speed=0.5, name="seam"), start[:6]]
        jobs[name] = planners.plan_program(space, start, steps, joints=name)
    schedule = planners.coordinate(space, jobs)
    assert schedule.interlocks
    times = np.linspace(0, schedule.duration, 2000)
    for name, progress in schedule.progress(times).items():
        seam = jobs[name].steps[1]
        on_seam = (progress[:-1] > seam.start_time) & (progress[1:] < seam.end_time)
        assert np.diff(progress)[on_seam] == pytest.approx(times[1])


def test_a_held_object_casts_a_shadow():
    near, far = sticks()[0], cspace.Space(robots.combine(sticks(("b", Pose((1.4, 0, 0), rpy=FACING)))[1]))
    rod = cspace.Box((0.02, 0.3, 0.02), at=(0, 0.76, 0))
    holding = far.with_scene({"rod": rod}).attach("rod", (np.pi / 2, UP), link="a/link1")
    counts = [len(planners.coordinate(space, sweeps(space)).interlocks) for space in (near, far, holding)]
    assert counts == [1, 0, 1]


def test_an_object_is_taken_only_after_it_has_been_put_down():
    space, _, jobs = relay()
    schedule = planners.coordinate(space, jobs)
    first = next(one for one in schedule.interlocks if one.arm == "b")
    assert first.at < jobs["b"].steps[0].end_time and first.until > jobs["a"].steps[1].start_time
    assert schedule.trajectory.proof
    between = jobs["a"].space
    rivals = {name: planners.plan_program(between, READY * 2, [Pick("cube")], joints=name) for name in "ab"}
    with pytest.raises(planners.PlanningError, match="both move 'cube'"):
        planners.coordinate(between, rivals)


@pytest.mark.parametrize("delay", [0.3, 0.35, 1.0])
def test_the_whole_motion_is_proven_when_one_arm_grips_while_the_other_moves(delay):
    space, jobs = relay()[0], {}
    for arm, name, x, wait in (("a", "cube", 0.35, delay), ("b", "own", 0.75, 0.3)):
        steps = [Wait(wait), Pick(name), Place(name, (x, -0.3, 0.02)), READY]
        jobs[arm] = planners.plan_program(space, READY * 2, steps, joints=arm)
    assert planners.coordinate(space, jobs).trajectory.proof


def test_long_jobs_keep_one_order_of_passing_across_the_searchs_windows():
    space, _ = sticks()
    jobs = sweeps(space, a=[DOWN, UP] * 12, b=[DOWN, Wait(0.3), UP] * 10)
    schedule, random = planners.coordinate(space, jobs), np.random.default_rng(0)
    progress = {name: random.uniform(0, job.trajectory.duration, 200_000) for name, job in jobs.items()}
    progress["b"] = schedule.progress(progress["a"])["b"] + random.uniform(-3, 3, 200_000)
    rows = np.flatnonzero(allowed(schedule, progress))
    poses = [job.trajectory.at(progress[name][rows])[:, k] for k, (name, job) in enumerate(jobs.items())]
    assert len(rows) > 10_000 and space.is_free(np.column_stack(poses)).all()


def test_eight_arms_in_a_ring_each_wait_only_for_their_neighbours():
    turns = {f"arm{k}": Pose(rpy=(0, 0, k * np.pi / 4)) @ Pose((1.3, 0, 0)) for k in range(8)}
    arms = {name: robots.planar([0.6], lower=-3, upper=3, base=base) for name, base in turns.items()}
    space = cspace.Space(robots.combine(arms))
    jobs = {
        name: planners.plan_program(space, [0] * 8, [[2.5 * way], [-2.5 * way], [0]], joints=name)
        for name, way in zip(arms, itertools.cycle((1, -1)))
    }
    schedule = planners.coordinate(space, jobs)
    assert {abs(int(one.arm[3]) - int(one.other[3])) for one in schedule.interlocks} == {1, 7}
    assert schedule.trajectory.proof and schedule.duration < 2 * jobs["arm0"].trajectory.duration


def test_the_table_says_where_to_brake_and_keeps_names_as_text(tmp_path):
    arms = dict(zip(("=a", "b"), sticks(max_acceleration=2, max_velocity=1)[1].values(), strict=True))
    space = cspace.Space(robots.combine(arms))
    schedule = planners.coordinate(space, {name: planners.plan(space, (UP, UP), [DOWN], joints=name) for name in arms})
    schedule.save_interlocks(tmp_path / "plc.csv")
    with (tmp_path / "plc.csv").open(newline="") as file:
        (row,), (interlock,) = csv.DictReader(file), schedule.interlocks
    assert {row["arm"], row["other"]} == {"'=a", "b"}
    assert (float(row["at"]), float(row["until"])) == (interlock.at, interlock.until)
    assert interlock.at - float(row["brake_from"]) == pytest.approx(1 / (2 * 2), rel=0.1)


def test_a_schedule_can_be_pickled(crossing):
    schedule = crossing[2]
    again = pickle.loads(pickle.dumps(schedule))
    assert again.interlocks == schedule.interlocks and np.array_equal(
        again.trajectory.coefficients, schedule.trajectory.coefficients
    )
