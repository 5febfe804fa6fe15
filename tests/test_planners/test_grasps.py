"""Picks from ranked grasps, from clouds and from beside a neighbour; with blends, leaning and a second arm."""

import itertools
import runpy

import numpy as np
import pytest
import shapely

import cspace
import planners
import robots
from benchmarks import picking
from planners.goals import deadline
from robots import Pose
from robots.control.loop import SimulatedClock
from tests.helpers import PANDA_READY, ROOT, UR_HOME, down, tool_speeds

SCENE = {
    "table": cspace.Box((2, 2, 0.04), at=(0, 0, -0.03)),
    "part": cspace.Box((0.04, 0.04, 0.08), at=(0.48, 0, 0.03)),
}
TO = (0.3, 0.45, 0.03)


def verified(job):
    assert all(planners.verify(job.spaces[step], leg) for step, leg in job.steps.items())
    return job


def pick(robot, more=(), **options):
    return verified(planners.plan_pick(cspace.Space(robot, SCENE | dict(more)), PANDA_READY, "part", TO, **options))


def beside(gap):
    return {"neighbour": cspace.Box((0.04, 0.04, 0.04), at=(0.52 + gap, 0, 0.01))}


@pytest.mark.parametrize("gap", [0.001, 0.003])
def test_a_part_is_lifted_past_a_close_neighbour(panda, gap):
    job = pick(panda, beside(gap), approach=0.1)
    assert job.spaces["lift"].clearance(job.steps["lift"].sample(2000)[1], "neighbour").min() > 0.7 * gap


def test_a_neighbour_that_the_part_is_sunk_in_is_named(panda):
    with pytest.raises(planners.PlanningError, match="'part' touches 'neighbour', and lies more than 2 mm deep"):
        pick(panda, beside(-0.004))


def test_the_first_grasp_that_works_is_used_from_any_direction(panda):
    top, side = down(0.48, 0, 0.05), Pose((0.48, 0, 0.055), rpy=(np.pi, 1.1, 0))
    lid = {"lid": cspace.Box((0.05, 0.3, 0.01), at=(0.44, 0, 0.16))}
    grasps = [down(0.7, 0, 0.05), top, side]
    assert pick(panda, grasps=grasps).grasp_index == 1
    job = pick(panda, lid, grasps=grasps, approach=0.03)
    assert job.grasp_index == 2
    np.testing.assert_allclose(panda.fk(job.steps["lift"].start).matrix, side.matrix, atol=1e-3)
    np.testing.assert_allclose(job.target.matrix, Pose(TO).matrix, atol=1e-3)
    with pytest.raises(planners.PlanningError, match="at each of the 1 grasps, 'part' does not lie between"):
        pick(panda, grasps=grasps[:1])


def test_a_long_list_of_grasps_keeps_to_the_timeout(panda, monkeypatch):
    monkeypatch.setattr(deadline, "_clock", itertools.count().__next__)
    with pytest.raises(planners.PlanningTimeoutError, match="sets of grasps"):
        planners.plan_pick(
            cspace.Space(panda, SCENE), PANDA_READY, "part", (9, 0, 0), grasps=[down(0.48, 0, 0.05)] * 1000, timeout=5
        )


def test_a_wide_object_is_taken_by_its_rim(panda):
    ring = cspace.Prism(shapely.box(-0.08, -0.08, 0.08, 0.08) - shapely.box(-0.07, -0.07, 0.07, 0.07), 0.05)
    space = cspace.Space(panda, SCENE | {"part": ring.moved((0.48, 0, -0.01))})
    job = verified(
        planners.plan_pick(space, PANDA_READY, "part", (0.3, 0.45, -0.01), grasps=[down(0.48, 0.075, 0.025)])
    )
    assert job.grip_percent == pytest.approx(12.5, abs=3)


def test_a_part_leaves_a_noisy_cloud_and_clears_the_true_bin(panda):
    random = np.random.default_rng(1)
    cloud = cspace.Space(panda).without_robot(picking.depth_cloud(panda, random, 320), PANDA_READY)
    space, grasps = cspace.Space(panda, {"bin": cloud, "part": picking.PART}), picking.leaning_grasps(random)
    job = verified(planners.plan_pick(space, PANDA_READY, "part", picking.TO, grasps=grasps, blend=0.03))
    carry, walls = job.steps["transport"], {name: box for name, box in picking.BIN.items() if name != "floor"}
    true = cspace.Space(panda, walls | {"part": picking.PART}).attach("part", carry.start)
    assert true.clearance(carry.sample(1000)[1]).min() > 0.004
    assert not carry.proof.exemptions
    assert not job.spaces["transport"].allow
    kept = {tuple(point) for point in job.spaces["approach"].scene["bin"].points}
    gone = cloud.at @ np.array([point for point in cloud.points if tuple(point) not in kept]) - picking.PART.at.position
    assert np.linalg.norm(np.maximum(np.abs(gone) - picking.PART.size / 2, 0), axis=1).max() < 0.0041


@pytest.mark.parametrize("look", [None, lambda: (0.48, 0.01, 0.03)], ids=["blind", "looking"])
def test_a_blended_pick_stops_only_to_grasp_and_release(panda, look):
    job = pick(panda, approach=0.1, blend=0.05)
    assert job.trajectory.duration < 0.95 * pick(panda, approach=0.1).trajectory.duration
    assert [name for name, _ in job.trajectory.marks] == list(job.steps)
    for step in ("approach", "transport"):
        t, speeds = tool_speeds(panda, job.steps[step])
        assert speeds[(t > 0.1) & (t < t[-1] - 0.1)].min() > 0.05
    for percent, state in ((job.grip_percent, "done"), (None, "failed")):
        with robots.connect("sim", panda, start=PANDA_READY, object_percent=percent) as driver:
            assert planners.run_pick(job, driver, look=look, clock=SimulatedClock()).state == state


def test_a_pick_takes_the_options_of_plan(panda):
    assert pick(panda, duration=20).trajectory.duration == pytest.approx(20)
    assert "jerk" in pick(panda, profile="jerk_limited").steps["transport"].limited
    moving = pick(panda, start_velocity={"panda_joint1": 0.5}, blend=0.02)
    assert moving.trajectory.at(0, 1)[0] == pytest.approx(0.5)
    with pytest.raises(TypeError, match="'efort'"):
        pick(panda, efort=2)


def test_the_second_arm_picks_and_the_first_stays(panda):
    cell = robots.combine({"idle": robots.load("panda", base=(0, -1.2, 0)), "busy": panda})
    start = np.tile(PANDA_READY, 2)
    job = verified(planners.plan_pick(cspace.Space(cell, SCENE), start, "part", TO, joints="busy"))
    assert (job.trajectory.sample(50)[1][:, :8] == PANDA_READY).all()
    assert job.spaces["retreat"].robot is cell
    with robots.connect("sim", cell, start=start) as driver:
        assert planners.run_pick(job, driver, hold=bool, clock=SimulatedClock()).placement_error < 1e-4


def test_leaning_reaches_what_pointing_down_does_not(so101):
    scene = {
        "table": cspace.Box((1.2, 1.2, 0.04), at=(0.2, 0, -0.02)),
        "cube": cspace.Box((0.025,) * 3, at=(0.36, 0, 0.0125)),
    }
    job = (cspace.Space(so101, scene), (0, -1, 0.6, 1, 0, 0.6), "cube", (0.3, 0.15, 0.0125))
    with pytest.raises(planners.UnreachableError):
        planners.plan_pick(*job)
    plan = verified(planners.plan_pick(*job, tilt=0.8))
    assert 0.1 < np.arccos(-so101.fk(plan.steps["lift"].start).rotation[2, 2]) <= 0.81
    assert plan.target.rotation[2, 2] > np.cos(0.02)


def test_a_suction_cup_does_not_turn_what_it_need_not(ur5e):
    arm = ur5e.with_tool(cspace.Cylinder(0.02, 0.1, at=(0, 0, 0.05)), tcp=(0, 0, 0.1))
    job = verified(planners.plan_pick(cspace.Space(arm, SCENE), UR_HOME, "part", TO))
    np.testing.assert_allclose(job.target.matrix, Pose(TO).matrix, atol=1e-3)


def test_the_pallet_is_stacked_in_time_and_the_wrist_never_winds_up():
    names = runpy.run_path(str(ROOT / "examples/8_palletize.py"))
    program = names["program"]
    assert program.trajectory.duration <= 34 and planners.verify(names["space"], program)
    assert np.abs(program.trajectory.sample(50)[1][:, 5]).max() < 4
    for number in range(12):
        np.testing.assert_allclose(program.space.scene[f"carton {number}"].at.rotation, np.eye(3), atol=1e-4)
