"""Jerk limits and caps on the tool, on every kind of move. The tool's motion is judged by differences of its poses."""

import itertools

import numpy as np
import pytest
from scipy.signal import find_peaks
from scipy.spatial import cKDTree

import cspace
import planners
import robots
from benchmarks import timing_costs
from benchmarks.motion_oracle import limit_faults
from planners import Arc, Line, Move, ToolPath, Wait
from planners.timing import limits
from planners.timing.constraints import speed_cap
from planners.timing.profiles import PROFILES
from robots import Pose

HOME = np.array([0, -1.57, 1.57, -1.57, -1.57, 0])
AWAY = HOME + np.array([1.2, 0.2, -0.3, 0.1, 0, 0.5])
PLANK = np.array([0.6, 0.04, 0.04])
CAPS = {"max_tool_speed": 0.3, "max_tool_acceleration": 0.8}


@pytest.fixture(scope="module")
def space():
    return cspace.Space(robots.load("ur5e"))


@pytest.fixture(scope="module")
def holding(space):
    plank = cspace.Box(PLANK, at=space.robot.fk(HOME) @ Pose((0, 0, 0.03)))
    return space.with_scene({"plank": plank}).attach("plank", HOME)


def shifted(space, *shift):
    return Pose(shift) @ space.robot.fk(HOME)


def tool_rates(robot, motion, points=((0, 0, 0),), link=None, step=1e-3):
    """Times, and the greatest speed and acceleration of any of the points then."""
    t = np.arange(0, motion.duration, step)
    poses = robot.fk(motion.at(t), link or robot.tool)
    places = poses.rotation @ np.transpose(points) + poses.position[..., None]
    speeds, accelerations = (np.linalg.norm(np.diff(places, n, axis=0), axis=1).max(axis=1) / step**n for n in (1, 2))
    return t[1:-1], speeds[1:], accelerations


def plank_rates(space, motion):
    corners = np.array(list(itertools.product((-0.5, 0.5), repeat=3))) * PLANK + (0, 0, 0.03)
    return tool_rates(space.robot, motion, corners)


def calls(space):
    line, far = shifted(space, 0, 0.2, 0), shifted(space, 0.1, 0.2, -0.1)
    blended = [Line(line, blend=0.03), Arc(shifted(space, 0.07, 0.22, -0.03).position, far, blend=0.04), Move(AWAY)]
    recording = np.linspace(HOME, AWAY, 60) + 0.1 * np.sin(np.linspace(0, 2 * np.pi, 60))[:, None]
    path = planners.rrt_connect(space, HOME, [AWAY])
    return {
        "plan": lambda **o: planners.plan(space, HOME, AWAY, **o),
        "spin": lambda **o: planners.plan(space, HOME, HOME + np.eye(6)[5], **o),
        "line": lambda **o: planners.plan_line(space, HOME, line, **o),
        "path": lambda **o: planners.follow_poses(space, HOME, [shifted(space, 0, 0, 0), line, far], **o),
        "blends": lambda **o: planners.plan_program(space, HOME, [*blended, Wait(0.1), HOME], **o).trajectory,
        "follow": lambda **o: planners.follow(space, recording, **o),
        "trapezoid": lambda **o: planners.trapezoid(path, 3, 5, 100, **o),
    }


KINDS = ["plan", "spin", "line", "path", "blends", "follow", "trapezoid"]


@pytest.mark.parametrize("speed", [1, 0.6])
@pytest.mark.parametrize("kind", KINDS)
def test_every_call_keeps_jerk_limits_and_caps_on_what_the_tool_holds(holding, kind, speed):
    motion = calls(holding)[kind](speed=speed, **CAPS)
    assert "jerk" in motion.limited and not limit_faults(holding.robot, motion, 0.0)
    _, speeds, accelerations = plank_rates(holding, motion)
    assert 0.95 * 0.3 < speeds.max() <= 0.3 and accelerations.max() <= 0.8
    assert all(s.kind == "wait" or (s.max_tool_speed, s.max_tool_acceleration) == (0.3, 0.8) for s in motion.segments)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("kind", KINDS)
def test_every_call_takes_every_profile(space, kind, profile):
    motion = calls(space)[kind](profile=profile, max_tool_speed=0.4)
    assert len(motion.limited) >= PROFILES[profile].keeps and not limit_faults(space.robot, motion, 0.0)
    assert ("jerk" in motion.limited) == (PROFILES[profile].keeps == 3)
    assert tool_rates(space.robot, motion)[1].max() <= 0.4


def test_the_default_profile_is_what_the_robot_has_limits_for():
    for jerk, limited in ((None, 2), (20, 3), ({"joint1": 20}, 3)):
        arm = robots.planar([0.3, 0.25], lower=-3, upper=3, max_jerk=jerk)
        motion = planners.plan(cspace.Space(arm), [0, 0], [1, 1])
        assert len(motion.limited) == limited and not limit_faults(arm, motion, 0.0)


def test_a_linear_profile_cannot_cap_an_acceleration(space):
    with pytest.raises(planners.PlanningError, match="linear profile"):
        planners.plan(space, HOME, AWAY, profile="linear", max_tool_acceleration=1)


def test_caps_bound_every_tool_of_a_cell():
    arm = robots.load("ur5e")
    cell = robots.combine({"left": arm, "right": robots.load("ur5e", base=(3, 0, 0))})
    motion = planners.plan(cspace.Space(cell), [*HOME, *HOME], [*HOME + 0.01, *AWAY], max_tool_speed=0.2)
    assert 0.17 < tool_rates(cell, motion, link=cell.tools["right"])[1].max() <= 0.2


@pytest.mark.parametrize("profile", ["trapezoid", "jerk_limited"])
def test_a_cap_slows_only_its_own_step_of_a_blend(space, profile):
    steps = [
        Move(AWAY, blend=0.05),
        Move(AWAY + 0.3, max_tool_speed=0.1, name="slow", blend=0.05),
        Move(HOME, speed=0.5),
    ]
    motion = planners.plan_program(space, HOME, steps, profile=profile).trajectory
    (t, speeds, _), (fast, first, slow, second, half) = tool_rates(space.robot, motion), motion.segments
    assert speeds[(t > first.start) & (t < second.end)].max() <= 0.1 and speeds[t < fast.end].max() > 0.8
    assert speeds[(t > 0.3) & (t < motion.duration - 0.3)].min() > 0.005
    assert (slow.max_tool_speed, half.max_tool_speed) == (0.1, None)
    assert np.abs(motion.at(t[t < fast.end], 2)).max() > 4.9 > 4 * np.abs(motion.at(t[t > half.start], 2)).max() - 0.11


@pytest.mark.parametrize("profile", ["trapezoid", "jerk_limited"])
def test_a_capped_carry_is_about_as_fast_as_toppras(profile):
    ours, theirs = timing_costs.capped_carry(1.0, profile=profile)
    assert ours == pytest.approx(theirs, rel=0.05)


@pytest.mark.parametrize("blend", [0, 0.05])
@pytest.mark.parametrize("profile", ["trapezoid", "jerk_limited"])
def test_a_moving_start_within_its_caps_does_not_stop(space, profile, blend):
    velocity, steps = np.array([0.45, 0, 0, 0, 0, 0]), [Move(AWAY, blend=blend), Move(AWAY + 0.2)]
    program = planners.plan_program(space, HOME, steps, start_velocity=velocity, profile=profile, **CAPS)
    t, speeds, accelerations = tool_rates(space.robot, motion := program.trajectory)
    assert motion.at(0, 1) == pytest.approx(velocity) and not limit_faults(space.robot, motion, 0.0)
    assert len(motion.limited) == PROFILES[profile].keeps and ("blend" in [s.kind for s in motion.segments]) == bool(
        blend
    )
    assert speeds[t < 1].min() > 0.15 and speeds.max() <= 0.3 and accelerations.max() <= 0.8


def test_a_start_that_is_over_a_cap_brakes_within_the_other(space):
    motion = planners.plan(space, HOME, AWAY, start_velocity=[0.9, 0, 0, 0, 0, 0], **CAPS)
    (t, speeds, accelerations), (stop, _) = tool_rates(space.robot, motion), motion.segments
    assert stop.max_tool_speed is None and speeds[t > stop.end].max() <= 0.3 and accelerations.max() <= 0.8


@pytest.mark.parametrize("blend", [0, 0.02])
@pytest.mark.parametrize("deviation", [1e-3, 1e-4])
def test_a_fast_jerk_limited_line_keeps_its_deviation(deviation, blend):
    space = cspace.Space(robots.load("ur5e", max_jerk=50))
    goal, steps = shifted(space, 0, -0.6, 0), [Move(AWAY)]
    motion = planners.plan_program(space, HOME, [Line(goal, deviation=deviation, blend=blend), *steps]).trajectory
    offsets = space.robot.fk(motion.at(np.linspace(0, motion.segments[0].end, 2000))).position - goal.position
    assert "jerk" in motion.limited and not limit_faults(space.robot, motion, 0.0)
    assert np.linalg.norm(offsets[:, [0, 2]], axis=1).max() <= deviation


def test_a_jerk_limited_seam_keeps_its_deviation_and_any_speed_that_it_offers(space):
    corners = [(0, 0, 0), (0.05, 0, 0), (0.05, 0.05, 0), (0.1, 0.07, 0)]
    seam = [shifted(space, *corner) for corner in corners]
    with pytest.raises(planners.PlanningError, match="cannot keep") as raised:
        planners.plan_program(space, HOME, [ToolPath(seam, tool_speed=0.2)])
    motion = planners.follow_poses(space, HOME, seam, tool_speed=raised.value.limit)
    t, speeds, _ = tool_rates(space.robot, motion)
    assert raised.value.limit > 0.02 and "jerk" in motion.limited
    assert speeds[(t > 0.2) & (t < motion.duration - 0.2)] == pytest.approx(raised.value.limit, rel=0.01)
    dense = np.vstack([np.linspace(a.position, b.position, 2000) for a, b in itertools.pairwise(seam)])
    assert cKDTree(dense).query(space.robot.fk(motion.at(t)).position)[0].max() <= 1e-3


@pytest.mark.parametrize("profile", ["trapezoid", "jerk_limited"])
def test_a_line_keeps_its_speed_to_its_end_between_faster_steps(space, profile):
    slow = Line(shifted(space, 0.04, 0.02, 0), tool_speed=0.01, blend=0.01, speed=0.5)
    steps = [Move(HOME + 0.05, blend=0.01), slow, Line(shifted(space, 0.04, 0.2, 0.03))]
    motion = planners.plan_program(space, HOME, steps, profile=profile).trajectory
    (t, speeds, _), line = tool_rates(space.robot, motion), motion.segments[2]
    assert [segment.kind for segment in motion.segments] == ["move", "blend", "line", "line"]
    assert 0.0099 < speeds[(t > line.start + 1e-3) & (t < line.end - 1e-3)].max() < 0.0101


def test_a_pick_keeps_jerk_limits_and_caps_in_every_phase():
    space = timing_costs.pallet_space(robots.load("ur5e"))
    space = space.with_scene(space.scene | {"carton": cspace.Box((0.2, 0.15, 0.12), at=(0.55, -0.3, 0.06))})
    job = planners.plan_pick(space, HOME, "carton", Pose((0, 0.6, -0.14)), approach=0.15, blend=0.1, mass=4, **CAPS)
    _, speeds, accelerations = tool_rates(space.robot, motion := job.trajectory)
    assert "jerk" in motion.limited and not limit_faults(space.robot, motion, 0.0) and motion.proof.torque == 1
    assert speeds.max() <= 0.3 and accelerations.max() <= 0.8
    assert {segment.kind for segment in motion.segments} == {"move", "line", "grasp"}


def test_blends_share_a_short_leg(space):
    corners = [shifted(space, *shift) for shift in ((0.1, 0, 0), (0.1, 0, 0.002), (0.1, 0.1, 0.002))]
    motion = planners.plan_through(space, [HOME, *(Line(pose, tool_speed=0.05) for pose in corners)], blend=0.02)
    t, speeds, _ = tool_rates(space.robot, motion)
    assert speeds[(t > 0.2) & (t < motion.duration - 0.2)] == pytest.approx(0.05, rel=0.01)
    x, y, z = (space.robot.fk(motion.at(t)).position - corners[0].position).T
    assert (np.minimum(np.hypot(y, z), np.hypot(x, z - 0.002))[np.hypot(x, y) > 0.02] <= 1e-3).all()
    assert (np.diff([time for _, time in motion.marks]) > 0).all()


def test_jerk_limits_cost_the_weld_little():
    arm = robots.load("ur5e")
    (ramped,), (pure,) = timing_costs.weld(arm), timing_costs.weld(arm, profile="trapezoid")
    assert "jerk" in ramped.limited and pure.duration < ramped.duration < 1.08 * pure.duration


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_constraint_is_kept_by_every_call(space, kind, monkeypatch):
    class SlowJoints:
        def rows(self, cells):
            return speed_cap(np.linalg.norm(cells.dq, axis=2).max(axis=1) / 0.4)

        def excess(self, trajectory):
            return np.linalg.norm(trajectory.at(np.linspace(0, trajectory.duration, 500), 1), axis=1).max() / 0.4

    monkeypatch.setattr(limits, "_CAPS", (*limits._CAPS, lambda *_: [SlowJoints()]))
    assert 0.95 < SlowJoints().excess(calls(space)[kind]()) < 1.002


@pytest.mark.parametrize("kind", ["plan", "line", "blends", "follow"])
def test_accelerations_do_not_chatter(space, kind):
    motion = calls(space)[kind](max_tool_speed=0.5)
    accelerations = motion.at(np.arange(0, motion.duration, 1e-3), 2)
    # Peaks that stand out by a fifth of the limit. Setting off, stopping and each bend may make one.
    swings = max(len(find_peaks(column, prominence=1)[0]) for column in np.hstack([accelerations, -accelerations]).T)
    assert 1 <= swings <= 4 * len(motion.segments)


def test_a_long_chain_of_joins_does_not_grow_its_proof(space):
    out, back = (planners.plan(space, *ends, torque=0.8) for ends in ((HOME, HOME + 0.1), (HOME + 0.1, HOME)))
    whole = out
    for index in range(200):
        whole = whole.then(out if index % 2 else back)
    assert len(whole.proof.loadings) == 1 and len(whole.segments) == 201 and "jerk" in whole.limited
    assert whole.duration == pytest.approx(201 * out.duration)


@pytest.mark.parametrize("jerk", [2, 10, 50])
def test_ramping_the_accelerations_cuts_no_corner_by_more_than_its_blend(jerk):
    arm = robots.planar([0.5, 0.5], max_velocity=3, max_acceleration=5, max_jerk=jerk)
    corner = [0.6, 0.2]
    steps = [planners.Move(corner, blend=0.002), [0.1, 0.9]]
    motion = planners.plan_program(cspace.Space(arm), [0, 0], steps).trajectory
    assert np.linalg.norm(arm.fk(motion.sample(2000)[1]).position - arm.fk(corner).position, axis=1).min() <= 0.002
