"""A program is played as it was planned, and its outputs fire where the arm is."""

import signal
import threading
import time

import numpy as np
import pytest
from PIL import Image

import cspace
import planners
import robots
from planners import EditScene, Line, Move, Output, Pick, Place, Wait
from robots.control.loop import SimulatedClock
from robots.drivers.sim import SimDriver
from tests.helpers import down
from tests.test_robots.test_handover import PANDA_READY, PlayingArm

HOME = (1.5, -1.57, 1.57, -1.57, -1.57, 0)
STRIKE, MIDDLE, END = (0.5, -0.1, 0.1), (0.5, 0, 0.1), (0.5, 0.1, 0.1)
CUBE = cspace.Box((0.04, 0.04, 0.04), at=(0.45, 0.2, 0.02))
TABLE = cspace.Box((0.6, 1, 0.04), at=(0.55, 0, -0.02))
WHOLE_WELD = [("gas", True), ("arc", True), ("amps", 90), ("arc", False), ("gas", False)]


def weld_steps():
    return [
        down(*STRIKE),
        Output("gas", True),
        Output("arc", True),
        Wait(0.2),
        Line(down(*MIDDLE), tool_speed=0.1, blend=0.01),
        Output("amps", 90),
        Line(down(*END), tool_speed=0.1, name="seam"),
        Output("arc", False),
        Output("gas", False),
        HOME,
    ]


@pytest.fixture(scope="module")
def cell(ur5e):
    return cspace.Space(ur5e)


@pytest.fixture(scope="module")
def weld(cell):
    return planners.plan_program(cell, HOME, weld_steps())


@pytest.fixture(scope="module")
def bench(panda):
    return cspace.Space(panda, {"table": TABLE, "cube": CUBE})


@pytest.fixture(scope="module")
def carry(bench):
    steps = [Pick("cube", blend=0.02), Output("lamp", True), Place("cube", (0.45, -0.2, 0.02)), Output("lamp", False)]
    return planners.plan_program(bench, PANDA_READY, steps)


class Rig:
    """Records when each output fired, and where the tool was."""

    def __init__(self, program, driver=None, clock=None):
        self.program, self.clock, self.seen, self.times, self.places = program, clock or SimulatedClock(), [], [], []
        self.driver = driver or SimDriver(program.space.robot, start=program.trajectory.start)
        self.outputs = {name: self.handler(name) for name in ("gas", "arc", "amps", "lamp")}

    def handler(self, name):
        def record(value):
            self.seen.append((name, value))
            self.times.append(self.clock.monotonic())
            self.places.append(self.driver.tool_pose()[:3])

        return record

    def run(self, **keywords):
        return planners.run_program(self.program, self.driver, outputs=self.outputs, clock=self.clock, **keywords)

    def after(self, seconds):
        return type("Flag", (), {"is_set": lambda _: self.clock.monotonic() >= seconds})()


def on_seam(weld, share=0.25):
    return weld.steps[4].start_time + share * (weld.steps["seam"].end_time - weld.steps[4].start_time)


def test_outputs_fire_once_in_order_at_their_instants_and_stop_nothing(weld):
    rig = Rig(weld)
    report = rig.run()
    assert report and report.completed and report.reason is None and report.step is None
    assert rig.seen == list(report.outputs) == WHOLE_WELD
    np.testing.assert_allclose(rig.times, [weld.steps[n].start_time for n in (1, 2, 5, 7, 8)], atol=0.021)
    np.testing.assert_allclose(rig.places, [STRIKE, STRIKE, MIDDLE, END, END], atol=0.0025)
    np.testing.assert_allclose(report.commanded, weld.trajectory.at(report.times), atol=1e-9)


@pytest.mark.parametrize("kind", ["lag", "controller"])
def test_an_output_waits_for_an_arm_that_trails_its_commands(panda, kind):
    start = panda.fk(PANDA_READY)
    near, far = (robots.Pose((0, y, 0)) @ start for y in (0.1, 0.2))
    steps = [Line(near, tool_speed=0.1, blend=0.01), Output("lamp", True), Line(far, tool_speed=0.1)]
    program = planners.plan_program(cspace.Space(panda), PANDA_READY, steps)
    driver = SimDriver(panda, start=PANDA_READY, lag=0.08) if kind == "lag" else PlayingArm(panda)
    rig = Rig(program, driver, driver.device_clock)
    assert rig.run()
    np.testing.assert_allclose(rig.places, [near.position], atol=0.003)


@pytest.mark.parametrize("then", [[], [HOME]])
def test_a_wait_lasts_as_long_on_an_arm_that_comes_late(cell, then):
    class Late(SimDriver):
        most_lag = 0.6

        def command(self, q):
            sent.append(q)
            super().command(sent[max(len(sent) - 40, 0)])

    steps = [down(*STRIKE), Wait(0.2), Output("gas", True), Wait(0.3), Output("gas", False), *then]
    program, sent = planners.plan_program(cell, HOME, steps), []
    rig = Rig(program, Late(cell.robot, start=HOME, rate=100))
    assert rig.run()
    assert rig.times[0] == pytest.approx(program.steps[2].start_time + 0.4, abs=0.08)
    assert rig.times[1] - rig.times[0] == pytest.approx(0.3, abs=0.021)


def test_a_stop_switches_off_what_is_on_and_fires_nothing_else(weld):
    rig = Rig(weld)
    report = rig.run(stop=rig.after(on_seam(weld)))
    assert not report and report.step == 4 and "stop flag" in report.reason and "step 4 (Line)" in report.reason
    assert rig.seen == [("gas", True), ("arc", True), ("arc", False), ("gas", False)]
    assert rig.times[-1] == pytest.approx(on_seam(weld), abs=0.011)


def test_a_failed_grasp_does_not_open_the_clamp_that_holds_the_part(bench):
    steps = [Output("lamp", True), Output("gas", True), Pick("cube"), Output("lamp", False), Output("gas", False)]
    rig = Rig(planners.plan_program(bench, PANDA_READY, steps))
    assert not rig.run(hold=lambda on: False, on_stop={"gas": False})
    assert rig.seen == [("lamp", True), ("gas", True), ("gas", False)]


def test_a_stop_does_not_shut_a_door_on_the_arm_but_puts_the_arc_out(cell):
    door, bead = (cspace.Sphere(0.01, at=(x, 0, 2)) for x in (0, 1))
    steps = [Output("lamp", True), Wait(0.1), EditScene({"door": None}), down(*STRIKE), Output("arc", True)]
    steps += [Line(down(*MIDDLE)), EditScene({"bead": bead}), Line(down(*END)), Output("arc", False)]
    program = planners.plan_program(cell.with_scene({"door": door}), HOME, [*steps, HOME, Output("lamp", False)])
    rig = Rig(program)
    assert not rig.run(stop=rig.after(program.steps[7].start_time + 0.05))
    assert rig.seen == [("lamp", True), ("arc", True), ("arc", False)]


def test_wherever_it_is_stopped_the_arc_is_left_off(weld):
    for seconds in np.linspace(0, weld.trajectory.duration + 0.1, 25):
        rig = Rig(weld)
        report = rig.run(stop=rig.after(seconds))
        assert [value for name, value in rig.seen if name == "arc"] in ([], [True, False])
        assert not any(value for (_, value), t in zip(rig.seen, rig.times, strict=True) if t >= seconds)
        assert bool(report) == (report.step is None)


def test_ctrl_c_switches_the_arc_off(weld):
    rig = Rig(weld)
    with pytest.raises(KeyboardInterrupt):
        rig.run(guard=lambda _, t: signal.raise_signal(signal.SIGINT) if t > on_seam(weld) else None)
    assert rig.seen[2:] == [("arc", False), ("gas", False)]


def test_on_stop_gives_other_values(weld):
    rig = Rig(weld)
    rig.run(stop=rig.after(on_seam(weld)), on_stop={"gas": None, "lamp": "red"})
    assert rig.seen[2:] == [("arc", False), ("lamp", "red")]


def test_a_blocked_arm_fires_nothing_ahead_of_it_and_the_arc_goes_off(weld):
    rig = Rig(weld, SimDriver(weld.space.robot, start=HOME, lag=0.02))
    with pytest.raises(robots.DriverError, match="off its path") as caught:
        rig.run(guard=lambda _, t: rig.driver.inject("blocked") if t > on_seam(weld, 0.4) else None)
    assert rig.seen == [("gas", True), ("arc", True), ("arc", False), ("gas", False)]
    assert "step 4" in caught.value.__notes__[-1]


def test_a_handler_that_raises_brakes_the_arm(weld):
    rig = Rig(weld)
    rig.outputs["amps"] = lambda _: 1 / 0
    with pytest.raises(ZeroDivisionError) as caught:
        rig.run()
    assert "'amps'" in caught.value.__notes__[0]
    assert rig.seen[2:] == [("arc", False), ("gas", False)]
    np.testing.assert_allclose(rig.driver.tool_pose()[:3], MIDDLE, atol=0.01)


def test_a_handler_that_cannot_switch_off_does_not_keep_the_others_on(weld):
    rig = Rig(weld)
    rig.outputs["arc"] = lambda on: 1 / on
    with pytest.raises(ZeroDivisionError):
        rig.run(stop=rig.after(on_seam(weld)))
    assert rig.seen == [("gas", True), ("gas", False)]


def test_a_slow_handler_delays_no_tick(cell):
    program = planners.plan_program(cell, HOME, [Output("lamp", True), Wait(0.05), Output("arc", True), Wait(0.05)])
    rig, passed = Rig(program, clock=time), threading.Event()
    rig.outputs["lamp"] = lambda _: rig.seen.append(passed.wait(5))
    assert rig.run(guard=lambda _, t: passed.set() if t > 0.08 else None)
    assert rig.seen == [True, ("arc", True)]


def test_a_speed_slider_delays_outputs_and_a_pause_suspends_them(weld):
    class Slid(SimDriver):
        def read(self):
            state, now = super().read(), rig.clock.monotonic()
            return robots.State(state.q, state.stamp, speed_scaling=0.5 * (not 0 < now - 2 * on_seam(weld) < 1))

    rig = Rig(weld, Slid(weld.space.robot, start=HOME))
    assert rig.run()
    assert rig.seen == [*WHOLE_WELD[:2], *WHOLE_WELD[3:], *WHOLE_WELD]
    np.testing.assert_allclose(rig.places[-3:], [MIDDLE, END, END], atol=0.0025)


def test_outputs_keep_their_places_after_a_detour(cell, weld):
    ball = cspace.Sphere(0.03, at=cell.robot.fk(weld.trajectory.at(0.6 * weld.steps[0].end_time)).position)
    rig, guard = Rig(weld), planners.Replanner(cell, weld, timeout=2)
    guard.update(cell.with_scene({"ball": ball}))
    assert rig.run(guard=guard) and "replanned" in guard.events
    assert rig.seen == WHOLE_WELD
    np.testing.assert_allclose(rig.places, [STRIKE, STRIKE, MIDDLE, END, END], atol=0.0025)


@pytest.mark.parametrize("clears", [True, False])
def test_the_arc_is_off_while_a_replanner_waits(cell, weld, clears):
    rig, replanner = Rig(weld), planners.Replanner(cell, weld, resume_within=1)
    updates = [(on_seam(weld), cell.with_scene({"hand": cspace.Sphere(0.02, at=END)}))]
    updates += [(on_seam(weld) + 0.5, cell)] * clears

    def guard(motion, t):
        if updates and rig.clock.monotonic() > updates[0][0]:
            replanner.update(updates.pop(0)[1])
        return replanner(motion, t)

    report = rig.run(guard=guard)
    assert bool(report) == clears and (clears or "the guard stopped" in report.reason)
    assert rig.seen == [*WHOLE_WELD[:2], *WHOLE_WELD[3:], *WHOLE_WELD * clears]


def test_a_guards_own_motion_fires_nothing(cell, weld):
    """It ends where the program does, but has welded nothing."""
    rig, own = Rig(weld), [planners.plan(cell, HOME, HOME)]
    report = rig.run(guard=lambda *_: own.pop() if own else None)
    assert not report and "guard's own motion" in report.reason and not rig.seen


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"outputs": {"gas": print, "arc": print}}, r"step 5 \(Output\).*'amps' has no handler"),
        ({"outputs": None}, "'gas' has no handler"),
        ({"outputs": {"gas": 3}}, "must be a function"),
        ({"outputs": [print]}, "must be a mapping"),
        ({"on_stop": {"ark": 0}}, "unknown signal 'ark'"),
    ],
)
def test_bad_outputs_are_refused_before_anything_moves(weld, keywords, message):
    rig = Rig(weld)
    with pytest.raises(planners.PlanningError, match=message):
        planners.run_program(weld, rig.driver, **{"outputs": rig.outputs} | keywords)
    assert rig.driver.read().q.tolist() == list(HOME) and not rig.seen


def test_an_arm_that_is_elsewhere_fires_nothing(cell):
    program = planners.plan_program(cell, HOME, [Output("arc", True), Wait(0.1)])
    rig = Rig(program, SimDriver(cell.robot, start=np.add(HOME, 0.1)))
    with pytest.raises(robots.DriverError, match="from the trajectory's start"):
        rig.run()
    assert not rig.seen


def test_a_pick_grips_and_its_log_is_one(carry, panda, tmp_path):
    rig = Rig(carry, SimDriver(panda, start=PANDA_READY, object_percent=50))
    report = rig.run(log=tmp_path / "run.jsonl", force=0.4, guard=planners.Replanner(carry.steps[0].space, carry))
    assert report and rig.seen == [("lamp", True), ("lamp", False)] and rig.driver.grip_force == 0.4
    log = robots.FlightLog.load(tmp_path / "run.jsonl")
    assert log.ending == "completed" and (np.diff(report.times) >= 0).all()
    np.testing.assert_allclose(log.times, report.times, atol=1e-6)
    np.testing.assert_allclose(log.commanded, report.commanded)
    # The jaws press all the way from the lift to the release.
    assert report.commanded[np.abs(report.times - rig.times[0]).argmin(), -1] == 0


def test_a_missed_grasp_ends_the_program(carry, tmp_path):
    rig = Rig(carry)
    report = rig.run(log=tmp_path / "run.jsonl")
    assert not report and report.step == 0 and "did not take hold of 'cube'" in report.reason and not rig.seen
    assert robots.FlightLog.load(tmp_path / "run.jsonl").ending == "stopped"


def test_a_bad_force_is_refused_before_anything_moves(carry):
    rig = Rig(carry)
    with pytest.raises(robots.DriverError, match="force"):
        rig.run(force=2)
    np.testing.assert_array_equal(rig.driver.read().q, PANDA_READY)


def test_a_tool_with_no_jaws_needs_hold_and_keeps_holding_through_a_stop(ur5e):
    arm = ur5e.with_tool(cspace.Cylinder(0.02, 0.1, at=(0, 0, 0.05)), tcp=(0, 0, 0.1))
    space = cspace.Space(arm, {"table": TABLE, "cube": CUBE})
    program = planners.plan_program(space, HOME, [Pick("cube"), Place("cube", (0.45, -0.2, 0.02))])
    rig, calls = Rig(program), []
    with pytest.raises(planners.PlanningError, match="needs hold="):
        rig.run()
    report = rig.run(hold=lambda on: calls.append(on) or on, stop=rig.after(program.steps[0].end_time + 0.2))
    assert report.step == 1 and calls == [True]
    pytest.importorskip("mujoco")
    with robots.connect("mujoco", arm, scene=space.scene, start=HOME, loose=["cube"]) as driver:
        assert Rig(program, driver).run()
        np.testing.assert_allclose(driver.pose_of("cube").position, (0.45, -0.2, 0.02), atol=0.003)


def test_two_drivers_each_grip(panda):
    right = robots.load("panda", base=robots.Pose((0, -1, 0)))
    cell = robots.combine({"left": panda, "right": right})
    space = cspace.Space(cell, {"a": CUBE.moved((0.45, 0.2, 0.2)), "b": CUBE.moved((0.45, -1, 0.2))})
    program = planners.plan_program(space, [*PANDA_READY] * 2, [Pick("a", joints="left"), Pick("b", joints="right")])
    arms = {"left": panda, "right": right}
    drivers = {name: SimDriver(arm, start=PANDA_READY, object_percent=50) for name, arm in arms.items()}
    with pytest.raises(planners.PlanningError, match="hold must say which"):
        planners.run_program(program, drivers, hold=bool)
    assert planners.run_program(program, drivers, force=0.5, clock=SimulatedClock())
    for driver in drivers.values():
        # A later motion of one arm by itself goes on pressing.
        still = planners.plan(cspace.Space(driver.robot), driver.read().q, {"panda_joint7": 0})
        assert not robots.execute(still, driver, clock=SimulatedClock()).commanded[:, -1].any()


def test_verify_takes_each_stretch_in_its_own_space(bench, carry):
    verdict = planners.verify(bench.with_scene(bench.scene | {"far": cspace.Sphere(0.1, at=(-1, 1, 1))}), carry)
    assert verdict and verdict.trajectory.proof and verdict.trajectory.marks == carry.trajectory.marks
    assert 0.5 < verdict.shares["acceleration"].max() <= 1 + 1e-6
    # Only the carried cube meets this.
    pebble = cspace.Sphere(0.003, at=(0.45, -0.2, 0.003))
    verdict = planners.verify(bench.with_scene(bench.scene | {"pebble": pebble}), carry)
    assert not verdict and verdict.trajectory.proof is None and "'cube'" in verdict.violation
    assert dict(carry.trajectory.marks)["lift"] < verdict.time < dict(carry.trajectory.marks)["lower"]
    moved = planners.verify(bench.with_scene(bench.scene | {"cube": CUBE.moved((0.6, 0.3, 0.02))}), carry)
    assert "no longer where its grasp was planned" in moved.violation


def test_an_edit_in_the_first_step_counts(cell):
    there, blocked = (
        (0, *HOME[1:]),
        cell.with_scene({"lid": cspace.Sphere(0.05, at=cell.robot.fk((0.7, *HOME[1:])).position)}),
    )
    program = planners.plan_program(blocked, HOME, [EditScene({"lid": None}), Move(there)])
    assert not planners.verify(blocked, program.trajectory) and planners.verify(blocked, program)
    guard = planners.Replanner(blocked, program)
    assert Rig(program).run(guard=guard) and not guard.events


def test_a_cloud_that_a_pick_has_thinned_is_still_the_worlds(bench):
    points = np.array([(0.45, 0.2, 0.04), (0, 1, 1)])
    space = bench.with_scene(bench.scene | {"seen": cspace.PointCloud(points, 0.002)})
    program = planners.plan_program(space, PANDA_READY, [Wait(0.1), Pick("cube"), Place("cube", (0.45, -0.2, 0.02))])
    assert planners.verify(space, program)
    later = cspace.PointCloud([*points, (0.45, -0.2, 0.02)], 0.002)
    assert planners.verify(space.with_scene(space.scene | {"seen": later}), program).violations[0].obstacle == "seen"


def test_a_program_is_drawn(bench, carry, tmp_path):
    planners.draw(bench, carry, tmp_path / "job.gif")
    with Image.open(tmp_path / "job.gif") as moving:
        assert moving.n_frames > 10 * carry.trajectory.duration


def test_home_takes_the_options_of_plan(cell):
    driver, goal = SimDriver(cell.robot, start=HOME), (1.2, *HOME[1:])
    report = planners.home(cell, driver, goal, duration=3, profile="smooth", seed=2, clock=SimulatedClock())
    assert report.completed and report.times[-1] == pytest.approx(3, abs=0.03)
    with pytest.raises(TypeError, match="sped"):
        planners.home(cell, driver, goal, sped=1)
