"""Guarded moves and force control. Forces are checked against MuJoCo's own contacts, at each of its steps."""

import itertools
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest

import cspace
import planners
import robots
from robots.control.loop import SimulatedClock
from robots.drivers.mujoco_sim import MujocoDriver
from tests.helpers import DATA, PANDA_READY, UR_HOME, down

TILT = np.radians(5)


class WatchedArm(MujocoDriver):
    """`normals` has the sum of the contacts' normal forces at each step of the simulation."""

    def __init__(self, *arguments, **options):
        self.normals, self.spoil = [], None
        super().__init__(*arguments, **options)
        self.device_clock = SimulatedClock()

    def _forces(self):
        forces = np.zeros((self.data.ncon, 6))
        for index, force in enumerate(forces):
            mujoco.mj_contactForce(self.model, self.data, index, force)
        self.normals.append(forces[:, 0].sum())
        return super()._forces()

    def read(self):
        state = super().read()
        return self.spoil(state) if self.spoil else state


@pytest.fixture(scope="module")
def pad(panda):
    return panda.with_tool(robots.Sphere(0.015, at=(0, 0, 0.03)), tcp=(0, 0, 0.045))


def cell(arm, height, rpy=(0, 0, 0), others=None, **options):
    """The table is known to be no higher than 0.135, and the tool begins at 0.14."""
    space = cspace.Space(arm, {"table": cspace.Box((0.6, 0.8, 0.04), at=(0.5, 0, 0.115))} | (others or {}))
    start = planners.ik(cspace.Space(arm), planners.PoseGoal(down(0.5, 0, 0.14)), near=[*PANDA_READY[:7], 0]).q
    table = cspace.Box((0.6, 0.8, 0.04), at=robots.Pose((0.5, 0, height), rpy=rpy) @ robots.Pose((0, 0, -0.02)))
    driver = WatchedArm(arm, scene={"table": table}, start=start, **options)
    find = lambda **more: planners.move_until_contact(  # noqa: E731
        space, driver, down(0.5, 0, 0.11), **{"touch": "table", "force": 10} | more
    )
    press = lambda force=None, **more: planners.press(space, driver, force or {"z": 10}, touch="table", **more)  # noqa: E731
    return SimpleNamespace(space=space, driver=driver, find=find, press=press, start=start)


@pytest.mark.parametrize(
    ("tool", "height", "rpy", "line"),
    [
        ("pad", 0.1317, (TILT, 0, 0), (0, 0.2, 0)),
        ("pad", 0.1262, (0, TILT, 0), (0.2, 0, 0)),
        ("panda", 0.1249, (TILT, 0, 0), (0, -0.2, 0)),
    ],
)
def test_a_panda_finds_a_table_and_wipes_it(tool, height, rpy, line, request):
    arm = request.getfixturevalue(tool)
    job = cell(arm, height, rpy)
    touch = job.find()
    # The arm's surface is at the table's, which is 1 cm above this.
    lower = cspace.Box((0.2, 0.2, 0.02), at=robots.Pose((0.5, 0, height), rpy=rpy) @ robots.Pose((0, 0, -0.02)))
    assert abs(cspace.Space(arm, {"lower": lower}).clearance(touch.q) - 0.01) < 1e-3
    assert 10 <= touch.peak < 15 and max(job.driver.normals) < 15
    report = job.press(along=robots.Pose(line) @ touch.pose, stiffness=touch.stiffness)
    travel = arm.fk(report.measured).position - touch.pose.position
    sliding = np.linalg.norm(travel[:, :2], axis=1) > 5e-4
    assert report.completed and np.abs(travel[-1, :2] - line[:2]).max() < 1e-3
    assert abs(abs(travel[-1, 2]) - 0.2 * np.tan(TILT)) < 1e-3
    assert np.abs(report.wrench[sliding, 2] - 10).max() < 2
    assert np.abs(np.array(job.driver.normals[-10 * sliding.sum() :]) - 10).max() < 2


def test_with_no_contact_the_result_is_false(pad):
    job = cell(pad, 0.05)
    touch = job.find(tool_speed=0.05)
    assert not touch and touch.pose is None and touch.report.completed and touch.peak == 0


def test_a_guarded_move_also_leaves_a_contact(pad):
    job = cell(pad, 0.138)
    assert job.find()
    with pytest.raises(robots.DriverError, match="already"):
        job.find(force=8)
    up = planners.move_until_contact(
        job.space, job.driver, down(0.5, 0, 0.16), touch="table", force=30, tool_speed=0.05
    )
    assert not up and job.space.is_free(job.driver.read().q)


def test_only_the_named_pair_may_touch(pad):
    job = cell(pad, 0.13, others={"bead": cspace.Sphere(0.004, at=(0.5, 0, 0.11))})
    with pytest.raises(planners.PlanningError, match="bead"):
        job.find()
    for touch, words in [
        (("panda_link4", "table"), "cannot feel"),
        ("tabel", "did you mean"),
        (["a", "b", "c"], "pair"),
    ]:
        with pytest.raises(planners.PlanningError, match=words):
            job.find(touch=touch)
    with pytest.raises(planners.PlanningError, match="table"):
        job.find(touch=("bead", "tool"))
    assert np.array_equal(job.driver.read().q, job.start)


def test_an_arm_with_no_wrench_is_refused_and_one_that_loses_it_stops(pad):
    job = cell(pad, 0.1)
    with pytest.raises(robots.DriverError, match="does not report the force"):
        planners.press(job.space, robots.connect("sim", pad, start=job.start), {"z": 5}, touch="table")
    for motion in (job.find, job.press):
        limit = job.driver._reads + 30
        job.driver.spoil = lambda state, limit=limit: (
            state if state.stamp < limit else robots.State(state.q, state.stamp)
        )
        with pytest.raises(robots.DriverError, match="no longer reports"):
            motion()
        assert job.driver._reads < limit + 10


def test_a_held_part_is_what_touches_and_the_jaws_keep_it(panda):
    start = planners.ik(cspace.Space(panda), planners.PoseGoal(down(0.5, 0, 0.16)), near=[*PANDA_READY[:7], 0.0151]).q
    scene = {
        "table": cspace.Box((0.6, 0.8, 0.04), at=(0.5, 0, 0.1)),
        "part": cspace.Box((0.03, 0.03, 0.05), at=(0.5, 0, 0.145)),
    }
    driver = WatchedArm(panda, scene=scene, start=start, loose=["part"])
    assert robots.grip(driver, 0).holding
    space = cspace.Space(panda, scene).attach("part", driver.read().q)
    up = planners.move_until_contact(space, driver, down(0.5, 0, 0.163), touch="table", force=40, tool_speed=0.02)
    driver.tare()
    touch = planners.move_until_contact(space, driver, down(0.5, 0, 0.155), touch="table", force=5, tool_speed=0.001)
    assert not up and abs(touch.pose.position[2] - 0.16) < 5e-4
    report = planners.press(space, driver, {"z": 8}, touch="table", stiffness=touch.stiffness, dwell=0.3)
    assert abs(report.wrench[-1, 2] - 8) < 1 and not report.commanded[:, 7].any()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("force", {"max_force": 14, "stiffness": 2000}),
        ("travel", {"max_travel": 0.002, "along": down(0.5, -0.2, 0)}),
        ("timeout", {"timeout": 0.3, "stiffness": 1e8, "force": {"z": 20}}),
        ("collision", {"along": down(0.56, 0, 0)}),
    ],
)
def test_a_tripped_cap_retracts(pad, kind, options):
    job = cell(pad, 0.138, (TILT, 0, 0), {"kerb": cspace.Box((0.02, 0.1, 0.02), at=(0.535, 0, 0.15))})
    height = job.find().pose.position[2]
    with pytest.raises(robots.DriverError, match="has backed off") as caught:
        job.press(**{"stiffness": 2e4} | options)
    assert caught.value.kind == kind and job.driver.tool_pose()[2] > height + 0.009
    assert not job.driver.read().wrench.any()


@pytest.mark.parametrize("force", [{"z": -10}, {"z": -2}, {"x": 2}])
def test_a_retreat_never_presses_harder_whatever_was_asked(pad, force):
    job = cell(pad, 0.138)
    job.find(touch=["table"])
    with pytest.raises(robots.DriverError, match=r"has backed off$"):
        job.press(force, stiffness=2e4, max_travel=0.01)
    assert max(job.driver.normals) < 11 and not job.driver.read().wrench.any()


def test_the_speed_towards_a_surface_is_capped(pad):
    job = cell(pad, 0.13)
    report = job.press(stiffness=2e4, max_speed=0.002, timeout=1)
    assert 0.0019 < np.abs(np.diff(pad.fk(report.commanded).position[:, 2])).max() * 100 < 0.00201
    assert report.completed and abs(report.wrench[-1, 2] - 10) < 1


def test_a_route_may_be_a_function_and_the_log_has_the_forces(pad, tmp_path):
    job = cell(pad, 0.138)
    touch = job.find()
    route = lambda t: robots.Pose((0, 0.004 * t, 0)) @ touch.pose if t < 2 else None  # noqa: E731
    report = job.press(along=route, stiffness=touch.stiffness, log=tmp_path / "log")
    assert abs(job.driver.tool_pose()[1] - 0.008) < 2e-4
    log = robots.FlightLog.load(tmp_path / "log")
    np.testing.assert_allclose(log.wrench, report.wrench, atol=1e-6)
    # At rest, the motors carry the arm, less what the table does.
    q = log.measured[0]
    np.testing.assert_allclose(log.effort[0], pad.inverse_dynamics(q) - log.wrench[0] @ pad.jacobian(q), atol=0.05)


def test_torques_of_zero_lay_a_flat_tool_on_a_slope(panda):
    plate = panda.with_tool(robots.Box((0.1, 0.1, 0.01), at=(0, 0, 0.02)), tcp=(0, 0, 0.025))
    job = cell(plate, 0.135, (np.radians(3), 0, 0))
    job.press({"z": 10, "rx": 0, "ry": 0}, stiffness=5e4, dwell=4)
    assert plate.fk(job.driver.read().q).rotation[1, 2] == pytest.approx(np.sin(np.radians(3)), abs=0.003)


@pytest.mark.parametrize(
    ("force", "options", "words"),
    [
        ({"w": 1}, {}, "unknown direction 'w'"),
        (10, {}, "some of the tool's axes"),
        ({"z": np.nan}, {}, "finite"),
        ({"z": 0}, {}, "needs max_force"),
        ({"z": 10}, {"max_force": 9}, "above the 10 N"),
        ({"z": 10}, {"along": [(0, 0, 0)]}, "along must be"),
    ],
)
def test_bad_arguments_move_nothing(pad, force, options, words):
    job = cell(pad, 0.13)
    with pytest.raises(planners.PlanningError, match=words):
        job.press(force, **options)
    assert len(job.driver.normals) == 1


def test_logs_with_and_without_forces_open():
    old, new = (robots.FlightLog.load(DATA / f"formats/flight-log-1{name}.jsonl") for name in ("", "-forces"))
    assert old.effort is old.wrench is old.reflected is None
    assert new.effort.shape == new.reflected.shape == new.measured.shape and new.wrench.shape == (len(new.times), 6)


BLADE = robots.Box((0.4, 0.05, 0.02), at=(0, 0, 0.04))
BENCH = {"table": cspace.Box((0.6, 3, 0.04), at=(0.6, 0, 0.11))}


def over_the_bench(arm, height):
    return planners.ik(cspace.Space(arm, BENCH), planners.PoseGoal(down(0.55, 0, height)), near=UR_HOME).q


def blade_speed(arm, report):
    corners = BLADE.at @ (BLADE.size / 2 * list(itertools.product((-1, 1), repeat=3)))
    places = np.array([arm.fk(q, "tool0") @ corners for q in report.commanded])
    return np.linalg.norm(np.diff(places, axis=0), axis=2).max() * 100


def test_what_is_held_keeps_to_the_tool_speed_too(ur5e):
    arm = ur5e.with_tool(tcp=(0, 0, 0.05))
    start = over_the_bench(arm, 0.2)
    space = cspace.Space(arm, BENCH | {"blade": BLADE.moved(ur5e.fk(start) @ BLADE.at)}).attach("blade", start)
    goal, driver = arm.fk(start) @ robots.Pose(rpy=(0, 0.03, 0)), WatchedArm(arm, start=start)
    touch = planners.move_until_contact(space, driver, goal, touch="table", force=10, tool_speed=0.01)
    assert not touch and 0.009 < blade_speed(arm, touch.report) <= 0.01


@pytest.mark.parametrize("drop", [0.005, 0])
def test_a_guarded_turn_moves_no_edge_faster_than_the_tool_speed(ur5e, drop):
    arm = ur5e.with_tool(BLADE, tcp=(0, 0, 0.05), mass=0.3)
    start, space = over_the_bench(arm, 0.136), cspace.Space(arm, BENCH)
    driver = WatchedArm(arm, scene=BENCH, start=start)
    goal = arm.fk(start) @ robots.Pose((0, 0, drop), rpy=(0, 0.06, 0))
    touch = planners.move_until_contact(space, driver, goal, touch="table", force=10, tool_speed=0.004)
    assert touch and touch.peak < 18 and 15e3 < touch.stiffness < 120e3
    assert 0.003 < blade_speed(arm, touch.report) <= 0.004


@pytest.mark.parametrize("force", [{"z": 10}, {"z": 10, "rx": 0, "ry": 0}])
def test_pressing_moves_no_edge_faster_than_the_tool_speed(ur5e, force):
    arm = ur5e.with_tool(BLADE, tcp=(0, 0, 0.05), mass=0.3)
    start = over_the_bench(arm, 0.131)
    driver, turned = WatchedArm(arm, scene=BENCH, start=start), arm.fk(start) @ robots.Pose(rpy=(0, 0, 0.1))
    report = planners.press(cspace.Space(arm, BENCH), driver, force, touch="table", along=turned, tool_speed=0.005)
    assert report.completed and 0.004 < blade_speed(arm, report) <= 0.005 * 1.01


@pytest.mark.parametrize(("form", "chosen_by"), [("whole", "link"), ("parts", "link"), ("no bases", "pair")])
def test_the_second_arm_of_a_cell_finds_a_table_and_presses(form, chosen_by):
    def probe(base=None):
        return robots.load("ur5e", base=base).with_tool(robots.Sphere(0.015, at=(0, 0, 0.03)), tcp=(0, 0, 0.045))

    base = robots.Pose((0, 0, 0.1), rpy=(0.5, 0, 0))
    arms = {"left": probe((0, 1.3, 0)), "right": probe(base)}
    both, own = robots.combine(arms), over_the_bench(arms["right"], 0.133)
    space, start, tool = cspace.Space(both, BENCH), np.array([*UR_HOME, *own]), both.tools["right"]
    seen = BENCH if form == "parts" else {"table": BENCH["table"].moved(base.inverse() @ BENCH["table"].at)}
    driver = (
        WatchedArm(both, scene=BENCH, start=start)
        if form == "whole"
        else {
            "left": WatchedArm(arms["left"], start=UR_HOME),
            "right": WatchedArm(arms["right"] if form == "parts" else probe(), scene=seen, start=own),
        }
    )
    ball = [link for link, shapes in both.links.items() if shapes][-1]
    link, pair = (tool, "table") if chosen_by == "link" else (None, (ball, "table"))
    goal = planners.PoseGoal(down(0.55, 0, 0.125), link=link)
    touch = planners.move_until_contact(space, driver, goal, touch=pair, force=10)
    assert touch.peak < 15 and touch.wrench[2] > 9.9 and touch.pose.position[2] == pytest.approx(0.13, abs=1e-3)
    end = robots.Pose((0, 0.003, 0)) @ touch.pose
    report = planners.press(space, driver, {"z": 20}, touch=pair, link=link, along=end, stiffness=touch.stiffness)
    assert report.wrench[-1, 2] == pytest.approx(20, abs=2.5)
    assert both.fk(report.measured[-1], tool).position[1] == pytest.approx(0.003, abs=3e-4)
    np.testing.assert_allclose(report.commanded[:, :6] - UR_HOME, 0, atol=1e-6)
    with pytest.raises(planners.PlanningError, match="cannot feel"):
        planners.press(space, driver, {"z": 20}, touch=(ball, "table"), link=both.tools["left"])


@pytest.mark.parametrize("seconds", [1, 4])
def test_a_route_that_outruns_the_tool_is_still_wiped_whole(pad, seconds):
    job = cell(pad, 0.138)
    touch = job.find()

    def circle(t):
        turn = 2 * np.pi * t / seconds
        return robots.Pose((0.01 * np.sin(turn), 0.01 - 0.01 * np.cos(turn), 0)) @ touch.pose if t <= seconds else None

    report = job.press(along=circle, stiffness=touch.stiffness)
    points = pad.fk(report.commanded).position[:, :2] - touch.pose.position[:2] - (0, 0.01)
    assert report.completed
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 0.01, atol=2e-4)
    assert np.ptp(np.unwrap(np.arctan2(*points.T))) > 6.2
