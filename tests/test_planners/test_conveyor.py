"""Planning among moving obstacles, meeting one, and playing the result on time."""

import pickle
import re
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import planners
import robots
from benchmarks import courses
from benchmarks.oracle import Oracle
from cspace import Box, Compound, Cylinder, Moving, PointCloud, Space, Sphere
from planners import AnyOrder, EditScene, Line, Output, Pick, Place, PoseGoal, Wait
from planners.cli.main import main
from planners.problems.saving import Origin, save_problem
from planners.programs.verifying import stages_in
from robots import Pose, catalog
from robots.control.loop import SimulatedClock
from robots.drivers.sim import SimDriver

A, B = [1.0, 0.5], [-1.0, 0.5]
HOME, ALONG = np.array(courses.HOMES["panda"]), np.array([0, 0.25, 0])
CUBE, SPOT = Box((0.04, 0.04, 0.04), at=(0.5, -0.5, 0.02)), (0.1, 0.55, 0.02)
FIXED = {"belt": Box((0.3, 4, 0.04), at=(0.5, 0, -0.02)), "tray": Box((0.3, 0.3, 0.04), at=(0.1, 0.55, -0.02))}
UR_HOME = (0, -1.57, 1.57, -1.57, -1.57, 0)
ABOVE = PoseGoal((0, 0, 0.1), direction=(0, 0, -1), frame="part")


@pytest.fixture(scope="module")
def two_links():
    return robots.planar([0.3, 0.25], lower=-3, upper=3)


@pytest.fixture(scope="module")
def gated(two_links):
    """A ball is in the way until it has risen, after 2 s."""
    return Space(two_links, {"gate": Moving(Sphere(0.05), {2: (0.2, 0, 0), 6: (0.2, 0, 1)})})


@pytest.fixture(scope="module")
def line(panda):
    parts = {"part": CUBE, "next": CUBE.moved((0.5, -0.6, 0.02)), "late": CUBE.moved((0.5, -1.4, 0.02))}
    return Space(panda, FIXED | {name: Moving(shape, ALONG) for name, shape in parts.items()})


@pytest.fixture(scope="module")
def suction():
    return robots.load("ur5e").with_tool(Cylinder(0.02, 0.12, at=(0, 0, 0.06)), tcp=(0, 0, 0.12), mass=0.8)


@pytest.fixture(scope="module")
def job(line):
    return planners.plan_program(line, HOME, [Pick("part"), Place("part", SPOT), HOME])


def is_free_throughout(space, motion, count=60):
    return all(space.after(t).is_free(motion.at(t)) for t in np.linspace(0, motion.duration, count))


@pytest.mark.parametrize("name", courses.HOMES)
def test_coal_finds_no_contact_among_twenty_spheres(name):
    oracle = Oracle(catalog.find(name).urdf, robots.load(name))
    space, start, goal, ways = courses.spheres(name, oracle.robot, np.random.default_rng(5))
    motion, direct = (planners.plan(one, start, goal) for one in (space, Space(oracle.robot)))
    for tried, is_hit in ((motion, False), (direct, True)):
        frames = {sphere: way(courses.instants(tried)) for sphere, way in ways.items()}
        assert bool(courses.contacts(oracle, tried, space.scene, frames)) == is_hit
    np.testing.assert_allclose(motion.end, goal)
    np.testing.assert_array_equal(planners.plan(space, start, goal).coefficients, motion.coefficients)


# With the UR5e, the flange presses the part against the belt: in one case before it takes hold, and in the other after.
@pytest.mark.parametrize(("name", "seed"), [("panda", 5), ("ur5e", (2, 34)), ("ur5e", (2, 5))])
def test_a_part_is_picked_from_a_running_belt_and_in_mujoco_too(name, seed):
    oracle = Oracle(catalog.find(name).urdf, robots.load(name))
    case = courses.belt(name, oracle.robot, np.random.default_rng(seed))
    program = planners.plan_program(case.space, case.start, [Pick("part")])
    contacts, off, slip = courses.audit_pick(oracle, case, program)
    assert contacts == 0 and off < 1e-3 and slip < 1e-3
    assert planners.verify(case.space, program) and courses.runs_in_mujoco(case, program)


@pytest.mark.parametrize(
    "options", [{}, {"speed": 0.5}, {"duration": 6.0}, {"start_velocity": [0.3, 0]}, {"profile": "linear"}]
)
def test_a_plan_waits_for_what_it_cannot_go_round(gated, options):
    motion = planners.plan(gated, A, B, **options)
    assert motion.duration == pytest.approx(options.get("duration", motion.duration)) and motion.duration > 2
    assert planners.verify(gated, motion) and is_free_throughout(gated, motion)
    np.testing.assert_allclose(motion.at(0, 1), options.get("start_velocity", motion.at(0, 1)))


def test_the_other_calls_wait_too(gated):
    through = planners.plan_through(gated, {"a": A, "b": B})
    (outcome,) = planners.plan_many([(gated, A, B)], workers=1)
    ordered = planners.plan_program(gated, A, [AnyOrder([B, [0.9, 0.5]])])
    assert ordered.order == (1, 0)
    assert all(planners.verify(gated, motion) for motion in (through, outcome, ordered))
    with pytest.raises(planners.PlanningError, match=r"needs .* more than the 1\.9 s"):
        planners.plan(gated, [0.6, 0], [-0.6, 0], duration=1.9)


def test_an_arm_that_cannot_wait_gets_out_of_the_way(two_links):
    tip = two_links.fk(A).position
    space = Space(two_links, {"ball": Moving(Sphere(0.04, at=tip + np.array([0, 0, 0.6])), (0, 0, -0.3))})
    with pytest.raises(planners.NoRouteError, match=r"no wait gets this motion clear.*'ball'"):
        planners.plan_program(space, A, [Wait(4)])
    motion = planners.plan(space, A, A, duration=4)
    assert motion.duration == pytest.approx(4) and is_free_throughout(space, motion)


def test_an_arrival_leaves_time_for_what_follows_and_says_what_comes_later(two_links):
    def falling(seconds):
        start = two_links.fk(B).position + np.array([0, 0, seconds])
        return Space(two_links, {"ball": Moving(Sphere(0.04, at=start), (0, 0, -1))})

    soon = planners.plan(Space(two_links), A, B).duration + 0.3
    assert planners.plan(falling(soon), A, B).proof.timing.clear_until == np.inf
    hit_later = planners.plan(falling(soon + 3), A, B)
    assert hit_later.proof.timing.clear_until == pytest.approx(soon + 3, abs=0.1) and "reaches its end" in repr(
        hit_later
    )
    program = planners.plan_program(falling(soon + 3), A, [B, Wait(4)])
    assert program.steps[1].start_time > soon + 3 and is_free_throughout(falling(soon + 3), program.trajectory)


def test_a_goal_on_which_an_obstacle_stays_gives_way_to_the_next(two_links):
    space = Space(two_links, {"ball": Moving(Sphere(0.04), {0: (0, 0, 2), 0.1: two_links.fk(B).position})})
    assert planners.plan(space, A, [B, [2.9, -2.9]]).goal_index == 1
    with pytest.raises(planners.NoRouteError, match=r"goal is not free at any time.*'ball'"):
        planners.plan(space, A, B)


def test_each_step_has_the_courses_at_its_own_time(line, job):
    spaces = [(step.start_time, step.space) for step in job.steps] + [(job.trajectory.duration, job.space)]
    for t, space in spaces:
        assert space.scene["late"].at.position == pytest.approx((0.5, -1.4 + 0.25 * t, 0.02))
    assert job.space.scene["part"].at.position == pytest.approx(SPOT, abs=1e-3) and "part" not in job.space.scene.moving
    assert "late" in planners.plan_program(job.space, HOME, [Pick("late")]).space.held


def test_a_program_is_verified_against_the_courses_of_the_world_that_is_given(line, job):
    assert planners.verify(line, pickle.loads(pickle.dumps(job))).trajectory.proof.timing == job.trajectory.proof.timing
    assert not planners.verify(line.after(0.1), job)
    assert not planners.verify(line.with_scene(line.scene | {"part": CUBE}), job)
    t = job.steps[1].start_time + 0.3
    where = line.robot.fk(job.trajectory.at(t)).position
    verdict = planners.verify(
        line.with_scene(line.scene | {"bird": Moving(Sphere(0.01, at=where + t * 8 * ALONG), -8 * ALONG)}), job
    )
    assert verdict.violations[0].obstacle == "bird" and verdict.time < t


def test_an_edit_brings_a_course_that_counts_from_the_programs_start(panda):
    space, steps = Space(panda, FIXED), [Wait(0.5), EditScene({"part": Moving(CUBE, ALONG)}), Pick("part")]
    program = planners.plan_program(space, HOME, steps)
    t = dict(program.trajectory.marks)["grasp"]
    assert panda.fk(program.trajectory.at(t)).position[1] == pytest.approx(-0.5 + 0.25 * t, abs=1e-3)
    assert planners.verify(space, program)


def test_a_goal_in_a_moving_frame_is_met_at_its_speed_and_followed(panda):
    course = Moving(Box(CUBE.size), {0: Pose((0.5, -0.4, 0.02)), 5: Pose((0.5, 0.6, 0.02), rpy=(0, 0, 1))})
    space, ends = Space(panda, {"part": course}), [(0.02, 0, 0.1), (0.02, 0.03, 0.08)]
    first, second = (PoseGoal(end, direction=(0, 0, -1), frame="part") for end in ends)
    program = planners.plan_program(
        space, HOME, [first, Output("glue", True), Wait(0.3), Line(second), Wait(0.2), HOME]
    )
    for step, end in zip((program.steps[2], program.steps[4]), ends, strict=True):
        times = np.linspace(step.start_time, step.end_time, 201)
        places = (course.pose_at(times).inverse() @ panda.fk(program.trajectory.at(times))).position
        assert np.abs(places - end).max() < 1e-4
        assert np.abs(np.diff(places, axis=0)).max() / (times[1] - times[0]) < 1e-3
    assert planners.verify(space, program)
    with pytest.raises(planners.PlanningError, match="must first be met by a Move"):
        planners.plan_line(space, HOME, first)


@pytest.mark.parametrize(
    "scene",
    [
        {"belt": Moving(FIXED["belt"], ALONG)},
        {"part": Moving(Box((0.04, 0.04, 0.008), at=(0.5, -0.5, 0.004)), ALONG)},
        {"part": Moving(CUBE.moved((0.5, -20, 0.019)), ALONG)},
        {"next": Moving(Box((0.04, 0.04, 0.2), at=(0.5, -0.61, 0.1)), ALONG)},
    ],
    ids=["the belt moves too", "flat", "far off and sunk in", "a tall neighbour"],
)
def test_other_belts(line, scene):
    space = line.with_scene(line.scene | scene)
    assert planners.verify(space, planners.plan_program(space, HOME, [Pick("part")]))


def test_a_pick_keeps_the_pace_that_is_asked(line):
    motion = planners.plan_program(line, HOME, [Pick("part")], speed=0.7, max_tool_speed=0.4).trajectory
    times = np.linspace(0, motion.duration, 2000)
    assert np.linalg.norm(np.diff(line.robot.fk(motion.at(times)).position, axis=0), axis=1).max() <= 0.401 * times[1]
    assert (np.abs(motion.at(times, 2)) <= 0.49001 * line.robot.max_acceleration).all()
    with pytest.raises(planners.PlanningError, match="keeping pace with 'part' takes"):
        planners.plan_program(line, HOME, [Pick("part")], max_tool_speed=0.2)


@pytest.mark.parametrize(("pace", "speed"), [(0.5, 1.0), (0.6, 1.0), (0.1, 0.3)])
def test_a_pick_makes_the_most_of_a_short_time_within_reach(suction, pace, speed):
    space = Space(suction, FIXED | {"part": Moving(CUBE.moved((0.5, -1.5, 0.02)), (0, pace, 0))})
    assert planners.verify(space, planners.plan_program(space, UR_HOME, [Pick("part")], speed=speed))


def test_a_part_that_is_too_quick_is_refused_with_figures_that_agree(suction):
    space = Space(suction, {"part": Moving(CUBE.moved((0.5, -4, 0.02)), (0, 0.9, 0))})
    with pytest.raises(planners.UnreachableError, match="must follow it for") as refusal:
        planners.plan_program(space, UR_HOME, [Pick("part")])
    needed, had = map(float, re.findall(r"for ([\d.]+) s", str(refusal.value)))
    assert had < needed


@pytest.mark.parametrize("count", [40, 60, 120])
def test_a_turntable_is_followed_on_its_circle_and_not_on_the_chords(panda, count):
    def on_table(t):
        return Pose((0.55, 0, 0.02), rpy=(0, 0, 0.4 * t)) @ Pose((0.15, 0, 0))

    space = Space(panda, {"part": Moving(Box(CUBE.size), {t: on_table(t) for t in np.linspace(0, 20, count + 1)})})
    program = planners.plan_program(space, HOME, [Pick("part")])
    marks = dict(program.trajectory.marks)
    times = np.linspace(marks["descend"], marks["grasp"], 60)
    places = np.array([(on_table(t).inverse() @ panda.fk(program.trajectory.at(t))).position for t in times])
    assert np.ptp(places, axis=0).max() < 1e-4 and np.abs(np.gradient(places, times, axis=0)).max() < 1e-3
    assert planners.verify(space, program)


def stop_at(y):
    return Box((0.3, 0.02, 0.03), at=(0.5, y, 0.015))


@pytest.mark.parametrize(
    "stop",
    [
        stop_at(-0.4),
        Compound([FIXED["belt"], stop_at(-0.4)]),
        PointCloud([(0.5, -0.405, 0.02)], radius=0.005),
        Moving(stop_at(-0.328), -ALONG),
    ],
    ids=["box", "one with the belt", "cloud", "oncoming"],
)
def test_a_part_is_not_met_after_it_has_run_into_something(panda, stop):
    free = Space(panda, FIXED | {"part": Moving(CUBE, ALONG)})
    stopped = free.with_scene(free.scene | {"stop": stop})
    for step in (Pick("part"), ABOVE):
        # Its front is 70 mm from the stop, and may sink in by 2 mm.
        with pytest.raises(planners.PlanningError, match=r"'part' runs into 'stop' at 0\.29 s"):
            planners.plan_program(stopped, HOME, [step])
        verdict = planners.verify(stopped, planners.plan_program(free, HOME, [step]))
        assert verdict.time == pytest.approx(0.29, abs=0.005) and "'stop'" in verdict.violation


def test_a_part_may_slide_emerge_or_be_allowed_through(panda):
    rails = Compound([FIXED["belt"], Box((0.01, 0.2, 0.01), at=(0.525, -0.35, 0.005)), stop_at(0.6)])
    scene = {"belt": rails, "oven": Box((0.1, 0.1, 0.1), at=(0.5, -0.52, 0.05)), "curtain": stop_at(-0.4)}
    space = Space(panda, scene | {"part": Moving(CUBE.moved((0.5, -0.5, 0.019)), ALONG)}, allow=[("curtain", "part")])
    assert planners.verify(space, planners.plan_program(space, HOME, [Pick("part")]))


def test_a_turning_part_is_stopped_by_what_is_on_its_circle(panda):
    arm = Compound([Box(CUBE.size, at=(0.15, 0, 0))])
    part = Moving(arm, {t: Pose((0.5, 0, 0.02), rpy=(0, 0, t)) for t in (0, 3)})
    space = Space(
        panda, {"part": part, "post": Cylinder(0.01, 0.04, at=(0.5 + 0.15 * np.cos(0.4), 0.15 * np.sin(0.4), 0.02))}
    )
    with pytest.raises(planners.PlanningError, match=r"'part' runs into 'post' at 0\.21 s"):
        planners.plan_program(space, HOME, [Pick("part")])


def test_nothing_is_left_in_the_way_of_what_moves(line):
    space, put_back = line.with_scene(line.scene.without("next")), [Pick("part"), Place("part", (0.5, 0, 0.023))]
    assert planners.verify(space, planners.plan_program(space, HOME, put_back))
    for later in ([Pick("late")], [Pick("part")], []):
        with pytest.raises(planners.PlanningError, match=r"'late' runs into 'part' at 5\.45 s"):
            planners.plan_program(space, HOME, [*put_back, HOME, Wait(2.5), *later])


@pytest.mark.parametrize(
    ("carrier", "height"),
    [
        (Box((0.2, 0.2, 0.06), at=(0.5, -0.8, 0.03)), 0.08),
        (Box((0.2, 0.2, 0.06), at=(0.5, -0.8, 0.03)), 0.2),
        (Box((0.3, 6, 0.004), at=(0.5, 0, 0.002)), 0.024),
        (
            Compound([Box((0.2, 0.2, 0.004), at=(0, 0, 0.002)), Box((0.2, 0.004, 0.1), at=(0, -0.1, 0.05))]).moved(
                (0.5, -3, 0)
            ),
            0.024,
        ),
    ],
    ids=["onto a pallet", "over it", "onto a belt", "into a tote"],
)
def test_a_place_on_what_moves_is_refused(panda, carrier, height):
    space = Space(panda, FIXED | {"part": CUBE.moved(SPOT), "carrier": Moving(carrier, ALONG)})
    with pytest.raises(planners.PlanningError, match=r"step 1 \(Place\).*let go onto.*the moving 'carrier'"):
        planners.plan_program(space, HOME, [Pick("part"), Place("part", (0.5, 0, height))])
    with pytest.raises(planners.PlanningError, match="cannot be placed on what moves"):
        Place("part", PoseGoal((0, 0, 0.05), frame="carrier"))


def test_a_carrier_that_has_stopped_takes_a_place(panda):
    pallet = Box((0.2, 0.2, 0.06), at=(0.5, 0, 0.03))
    space = Space(
        panda, FIXED | {"part": CUBE.moved(SPOT), "pallet": Moving(pallet, {0: (0.5, -0.5, 0.03), 2: pallet.at})}
    )
    steps = [Pick("part"), Wait(2), EditScene({"pallet": pallet}), Place("part", (0.5, 0, 0.08))]
    assert planners.verify(space, planners.plan_program(space, HOME, steps))


def test_a_part_that_gets_away_is_refused_with_by_how_much(line):
    with pytest.raises(
        planners.UnreachableError, match=r"leaves the workspace at .* s too soon.* mm further on"
    ) as late:
        planners.plan_pick(line.after(4), HOME, "part", SPOT)
    with pytest.raises(planners.UnreachableError, match=r"not within reach.* out of reach by \d+") as gone:
        planners.plan(line.after(8), HOME, ABOVE)
    assert late.value.obstacle == "part" and 0.1 < late.value.value < 0.6 and 0.5 < gone.value.value < 1


class Real(SimDriver):
    """It notes when each command comes, and has a speed slider."""

    simulated, slider = False, 1.0

    def __init__(self, robot, clock):
        super().__init__(robot, start=A)
        self.clock, self.sent, self.usual_lag = clock, [], 0.05

    def read(self):
        return replace(super().read(), speed_scaling=self.slider)

    def command(self, q):
        self.sent.append(self.clock.now)
        super().command(q)


def test_a_timed_motion_starts_on_time_or_is_refused(gated):
    motion, clock = planners.plan(gated, A, B), SimulatedClock()
    with Real(gated.robot, clock) as driver:
        for start_time, slider, words in ((None, 1, "start_time="), (0.0, 1, "50 ms late"), (1.0, 0.9, "slider")):
            driver.slider = slider
            with pytest.raises(robots.DriverError, match=words) as refusal:
                robots.execute(motion, driver, clock=clock, start_time=start_time)
            assert refusal.value.kind == "refused" and not driver.sent
        driver.slider = 1.0
        assert robots.execute(motion, driver, clock=clock, start_time=3.0).completed
    assert driver.sent[0] == pytest.approx(3.0 - driver.usual_lag)


@pytest.mark.parametrize("trouble", ["stall", "slider", "guard"])
def test_a_timed_motion_that_falls_behind_brakes(gated, trouble):
    motion, clock = planners.plan(gated, A, B), SimulatedClock()

    def guard(trajectory, t):
        if t > 1 and trouble == "guard":
            return trajectory.braking(t, 1)
        clock.now += 0.02 * (t > 1 and trouble == "stall")
        driver.slider = 0.5 if t > 1 and trouble == "slider" else 1.0
        return None

    with Real(gated.robot, clock) as driver:
        with pytest.raises(robots.DriverError, match="has braked"):
            robots.execute(motion, driver, clock=clock, start_time=0.1, guard=guard)
        assert driver.read().q[0] > 0
    with pytest.raises(planners.PlanningError, match="changes a motion's timing"):
        planners.Replanner(Space(gated.robot), motion)


def test_a_program_grips_without_losing_time_and_stops_if_the_grip_fails(line, job):
    with robots.connect("sim", line.robot, start=HOME, object_percent=50) as driver:
        report = planners.run_program(job, driver, clock=SimulatedClock())
    assert report and report.commanded[:, 7].min() == 0
    np.testing.assert_allclose(report.commanded[:, :7], job.trajectory.at(report.times)[:, :7], atol=1e-9)
    with robots.connect("sim", line.robot, start=HOME) as driver:
        report = planners.run_program(job, driver, clock=SimulatedClock())
    assert "did not take hold of 'part'" in report.reason and report.step == 0


def test_a_hold_is_called_within_the_dwell_and_run_pick_plays_the_same(line):
    plan, clock, calls = planners.plan_pick(line, HOME, "part", SPOT), SimulatedClock(), []
    with robots.connect("sim", line.robot, start=HOME) as driver:
        assert planners.run_pick(plan, driver, hold=lambda on: not calls.append((on, clock.now)), clock=clock)
    marks = dict(plan.trajectory.marks)
    assert [on for on, _ in calls] == [True, False] and all(step.proof.timing for step in plan.steps.values())
    assert marks["descend"] < calls[0][1] < marks["grasp"] and marks["lower"] < calls[1][1] < marks["lower"] + 0.16
    descent = plan.steps["descend"]
    with SimDriver(line.robot, start=descent.start) as driver, pytest.raises(robots.DriverError, match="not at rest"):
        robots.execute(descent, driver, clock=clock)
    stop = threading.Event()
    stop.set()
    with robots.connect("sim", line.robot, start=HOME) as driver:
        assert planners.run_pick(plan, driver, stop=stop, clock=clock).state == "stopped"


def test_a_slow_hold_does_not_hold_up_the_arm(suction):
    space, clock, ticks = Space(suction, FIXED | {"part": Moving(CUBE, ALONG)}), SimulatedClock(), []
    program = planners.plan_program(space, UR_HOME, [Pick("part")])

    def stepped(on):
        clock.sleep(0.1)
        return True

    def waits_for_the_arm(on):
        first, deadline = driver.course_time, time.monotonic() + 5
        while driver.course_time < first + 0.1 and time.monotonic() < deadline:
            time.sleep(0.005)
        ticks.append(driver.course_time - first)
        return True

    with robots.connect("sim", suction, start=UR_HOME) as driver:
        assert planners.run_program(program, driver, hold=stepped, start_time=0.2, clock=clock)
    with robots.connect("mujoco", suction, scene=space.scene, start=UR_HOME, loose=["part"]) as driver:
        assert planners.run_program(program, driver, hold=waits_for_the_arm)
        assert ticks[0] >= 0.1 and driver.pose_of("part").position[2] > 0.03


def test_the_courses_in_mujoco_are_at_time_zero_at_the_start_time(line, gated):
    later = planners.plan_program(line.after(0.5), HOME, [Pick("part")])
    with robots.connect("mujoco", line.robot, scene=line.scene, start=HOME, loose=["part"]) as driver:
        # Planning has used up 0.3 s of the 0.5 s.
        assert planners.run_program(later, driver, start_time=0.2, clock=SimulatedClock())
    motion = planners.plan(gated.after(2.5), A, B)
    with robots.connect("mujoco", gated.robot, scene=gated.scene, start=A) as driver:
        assert robots.execute(motion, driver, start_time=2.5, clock=SimulatedClock()).completed
        assert not driver.contacts and driver.course_time == pytest.approx(2.5 + motion.duration, abs=0.2)


def test_a_belt_in_mujoco_has_its_friction_again_once_the_part_is_off_it(line, job):
    with robots.connect("mujoco", line.robot, scene=line.scene, start=HOME, loose=["part"]) as driver:
        before = driver.model.geom_condim.copy(), driver.model.geom_priority.copy()
        assert planners.run_program(job, driver, clock=SimulatedClock())
        assert driver.pose_of("part").position == pytest.approx(SPOT, abs=2e-3)
        np.testing.assert_array_equal((driver.model.geom_condim, driver.model.geom_priority), before)


def test_each_stage_of_an_animation_has_the_parts_where_they_are_by_then(line, job, gated, tmp_path):
    stages = stages_in(line, job)
    assert len(stages) > 3 and "part" not in stages[-1].space.scene.moving
    for start, space in stages:
        assert space.scene["next"].at.position == pytest.approx((0.5, -0.6 + 0.25 * start, 0.02))
    planners.draw(gated, planners.plan_program(gated, A, [Wait(2.5)]), tmp_path / "gate.gif")
    # The arm stands still, and frames that are alike are saved as one.
    with Image.open(tmp_path / "gate.gif") as picture:
        assert picture.n_frames > 3


def test_a_motion_among_moving_obstacles_is_drawn(gated, tmp_path):
    motion = planners.plan(gated, A, A, duration=2.5)
    planners.draw(gated, motion, tmp_path / "gate.gif")
    planners.draw(gated, planners.plan_program(gated, A, [B]), tmp_path / "gate.png")
    with Image.open(tmp_path / "gate.gif") as moving, Image.open(tmp_path / "gate.png") as flat:
        assert moving.n_frames > 3 and flat.width > 1000


def test_timed_poses_do_not_drop_the_shapes_own_place():
    door, swing = Box((0.4, 0.02, 0.4), at=(0.2, 0, 0)), {0: Pose((1, 0, 0)), 1: Pose((1, 0, 0), rpy=(0, 0, np.pi / 2))}
    for shape in (door, door.moved(Pose(rpy=(1, 0, 0)))):
        with pytest.raises(robots.ModelError, match=r"would be lost.*Compound"):
            Moving(shape, swing)
    hinged = Moving(Compound([door]), swing)
    assert hinged.pose_at(1) @ door.at.position == pytest.approx((1, 0.2, 0))
    assert hinged.after(0.5).moved((2, 0, 0)).pose_at(1).position == pytest.approx((2, 0, 0))


FILE = """\
version: 1
robot: panda
start: [0, -0.3, 0, -2.2, 0, 2, 0.8, 0.04]
scene:
  belt: {box: [0.3, 4, 0.04], at: [0.5, 0, -0.02]}
  part: {box: [40mm, 40mm, 40mm], at: [0.5, -0.5, 0.02], velocity: [0, 25cm/s, 0]}
  door: {box: [0.1, 0.1, 0.1], poses: [{time: 0, at: [0, 1, 1]}, {time: 2s, at: [0, 1, 2], rpy: [0, 0, 90deg]}]}
program:
  - pick: part
  - place: part
    to: [0.5, 0, 0.02]
"""


def test_a_problem_file_has_courses_and_keeps_them(tmp_path, no_waiting):
    (path := tmp_path / "belt.yaml").write_text(FILE)
    problem, saved = planners.load_problem(path), str(tmp_path / "motion.json")
    assert problem.space.scene["door"].pose_at(1).rotvec == pytest.approx((0, 0, np.pi / 4))
    assert main(["plan", str(path), "-o", saved]) == main(["verify", str(path), saved]) == 0
    save_problem(problem, Origin(problem), tmp_path / "again.yaml")
    for name, again in planners.load_problem(tmp_path / "again.yaml").space.scene.moving.items():
        np.testing.assert_allclose(again.pose_at(1).matrix, problem.space.scene[name].pose_at(1).matrix, atol=1e-9)
    path.write_text(FILE.replace("time: 2", "time: -2"))
    with pytest.raises(robots.ModelError, match=r"belt\.yaml.*out of order"):
        planners.load_problem(path)


def test_a_sweep_refuses_a_part_that_moves(tmp_path, capsys):
    (path := tmp_path / "belt.yaml").write_text(FILE.split("program:")[0] + "pick: {object: part, to: [0.5, 0, 0.02]}")
    assert main(["sweep", str(path), "-n", "1", "-o", str(tmp_path / "sweep.png")]) == 1
    assert "are Moving" in capsys.readouterr().err
