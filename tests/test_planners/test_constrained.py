"""Motions within regions, and of two hands on one object, judged at 1 kHz by plain kinematics."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import cspace
import planners
import robots
from benchmarks.constraints import Carry, box, tray
from cspace import KeepInside, LookAt, PoseRegion
from cspace.space import validator_of, with_torque
from cspace.validation.reliefs import with_reliefs
from planners import PoseGoal
from planners.problems.problem import Problem
from planners.problems.saving import Origin, save_problem
from planners.timing.limits import Limits
from planners.timing.pace import Pace
from robots import Pose
from robots.control.loop import SimulatedClock
from robots.trajectory.editing import proven_limits, with_proof

READY = (0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04)
LEFT, RIGHT = (Pose((0.5, y, 0.3), rpy=(np.pi, 0, 0)) for y in (-0.35, 0.35))
LEVEL = PoseRegion(LEFT, z=0, tilt=0.01)


@pytest.fixture(scope="module")
def free():
    return cspace.Space(robots.load("panda"), {"post": cspace.Box((0.1, 0.1, 0.5), at=(0.55, 0, 0.25))})


@pytest.fixture(scope="module")
def start(free):
    return planners.ik(free, LEFT, near=READY).q


@pytest.fixture(scope="module")
def carry():
    carry = tray()
    return carry, *carry.picked_up(np.random.default_rng(0))


def poses(space, motion, link=None):
    return space.robot.fk(motion.at(np.arange(0, motion.duration, 1e-3)), link)


@pytest.mark.parametrize("profile", ["jerk_limited", "trapezoid", "smooth"])
def test_a_hand_goes_round_a_post_in_a_plane(free, start, profile):
    space = free.with_constraint(LEVEL)
    motion = planners.plan(space, start, PoseGoal(RIGHT.position), profile=profile)
    hand = poses(space, motion)
    assert np.abs(hand.position[:, 2] - 0.3).max() < 1e-3 and hand.rotation[:, 2, 2].max() < -np.cos(0.01)
    assert np.linalg.norm(space.robot.fk(motion.end).position - RIGHT.position) < 1e-4
    assert planners.verify(pickle.loads(pickle.dumps(space)), motion)
    if profile != "smooth":
        speeds = np.linalg.norm(motion.at(np.linspace(0.1, 0.9, 200) * motion.duration, 1), axis=1)
        assert speeds.min() > 0.2 * speeds.max()


def test_a_slow_jerk_still_keeps_to_the_plane(free, start):
    space = cspace.Space(robots.load("panda", max_jerk=30), free.scene).with_constraint(LEVEL)
    motion = planners.plan(space, start, RIGHT)
    assert "jerk" in motion.limited and np.abs(poses(space, motion).position[:, 2] - 0.3).max() < 1e-3


def test_the_gate_finds_a_brief_excursion(free, start):
    goal = start + 0.3 * np.eye(8)[1] - 0.25 * np.eye(8)[3] + 0.5 * np.eye(8)[2]
    motion = planners.plan(cspace.Space(free.robot), start, goal)
    for axis, name in enumerate("xyz"):
        values = poses(free, motion).position[:, axis]
        for spare, holds in ((3e-4, True), (-2e-5, False)):
            region = PoseRegion(**{name: (values.min() - spare, values.max() + spare)})
            verdict = planners.verify(cspace.Space(free.robot).with_constraint(region), motion)
            assert bool(verdict) == holds and (holds or verdict.violations[0].kind == "constraint")


def test_a_camera_stays_on_an_obstacle(free):
    space = free.with_scene({"part": cspace.Sphere(0.02, at=(0.45, 0, 0))}).with_constraint(LookAt(frame="part"))
    first = planners.ik(space, PoseGoal((0.4, -0.25, 0.35)), near=READY).q
    camera = poses(space, planners.plan(space, first, PoseGoal((0.4, 0.25, 0.35))))
    sight = (0.45, 0, 0) - camera.position
    assert ((sight * camera.rotation[:, :, 2]).sum(axis=1) > np.cos(0.02) * np.linalg.norm(sight, axis=1)).all()


@pytest.mark.parametrize("shape", [cspace.Box((1.1, 1.0, 1.9)), cspace.Sphere(0.85), cspace.Cylinder(0.55, 2)])
def test_keep_inside_is_exact_to_a_millimetre(shape):
    ball = cspace.Sphere(0.05, at=(0, 0, 0.06))
    bare = cspace.Space(robots.load("panda").with_tool(ball), margin=0)
    robot, space = bare.robot, bare.with_constraint(KeepInside(shape))
    q = np.random.default_rng(0).uniform(robot.lower, robot.upper, (400, 8))
    q, outside = q[bare.is_free(q)], []
    for link, shapes in list(robot.links.items())[1:]:
        for one in shapes:
            points, pad = (one.vertices, 0) if isinstance(one, cspace.Mesh) else (np.zeros((1, 3)), one.radius)
            frames = robot.fk(q, link)
            x = (one.at @ points) @ frames.rotation.swapaxes(1, 2) + frames.position[:, None]
            if isinstance(shape, cspace.Box):
                beyond = (np.abs(x) - shape.size / 2).max(axis=2)
            elif isinstance(shape, cspace.Sphere):
                beyond = np.linalg.norm(x, axis=2) - shape.radius
            else:
                beyond = np.maximum(np.linalg.norm(x[..., :2], axis=2) - shape.radius, np.abs(x[..., 2]) - 1)
            outside.append(beyond.max(axis=1) + pad)
    outside, is_free = np.max(outside, axis=0), space.is_free(q)
    assert is_free.any() and not is_free.all() and outside[is_free].max() < 0 and outside[~is_free].min() > -1e-3
    assert planners.verify(space, planners.plan(space, *q[is_free][:2]))


def test_two_hands_keep_their_grasp_and_each_may_bear_the_load(carry):
    carry, space, q = carry
    for hand, grasp in carry.grasps.items():
        motion = planners.plan(space, q, PoseGoal(carry.goal @ grasp, link=hand))
        moved, turned = carry.slip(space, motion)
        assert moved < 1e-3 and turned < 0.01 and planners.verify(pickle.loads(pickle.dumps(space)), motion)
        released = space.release("load", motion.end)
        assert np.linalg.norm(released.scene["load"].at.position - carry.goal.position) < 1e-3
        assert not validator_of(released).constraints
    assert validator_of(with_torque(space, 1.0)).dynamics.bodies["held_mass"].sum() == pytest.approx(0.6)
    with pytest.raises(planners.PlanningError, match=r"is off its grasp on 'load', by \d+\.\d+ mm"):
        planners.plan(space, q, q + 0.1 * np.eye(16)[0])


def played(robot, scene, start, commands):
    """Where the loose load is in MuJoCo afterwards."""
    pytest.importorskip("mujoco")
    with robots.connect("mujoco", robot, scene=scene, start=start, loose=["load"]) as sim:
        for q in commands:
            sim.command(q)
            sim.read()
        return sim.pose_of("load").position


def with_pauses(motion):
    return motion.at(np.arange(-0.3, motion.duration + 0.3, 0.01).clip(0, motion.duration))


def test_friction_alone_holds_the_tray(carry):
    carry, space, q = carry
    motion, is_finger = planners.plan(space, q, PoseGoal(carry.goal, link="load")), np.arange(16) % 8 == 7
    start, commands = np.where(is_finger, 0.015, q), np.where(is_finger, 0.01, with_pauses(motion))
    end = played(space.robot, space.release("load", q).scene, start, commands)
    assert np.linalg.norm(end - carry.goal.position) < 0.005


def test_friction_alone_holds_a_box_between_a_humanoids_wrists():
    """Its hands have no shapes. The simulated box is wider than the gap, so the wrists squeeze it."""
    g1 = box()
    scene = {"load": g1.space.scene["load"].moved((0.23, 0, 0.1))}
    grasps = {hand: Pose((0.04, np.sign(at.position[1]) * 0.138, 0)) for hand, at in g1.grasps.items()}
    carry = Carry(g1.space.with_scene(scene), g1.near, grasps, Pose((0.13, 0.26, 0.24), rpy=(0, 0, 1.1)))
    space, q = carry.picked_up(np.random.default_rng(0))
    space = space.attach("load", q, link=list(grasps), touch=[link for link in space.robot.links if "wrist" in link])
    motion, released = planners.plan(space, q, PoseGoal(carry.goal, link="load")), space.release("load", q)
    wider = cspace.Box((0.12, 0.2 + 2 * (released.clearance(q) + 0.004), 0.1), at=released.scene["load"].at)
    assert np.linalg.norm(played(space.robot, {"load": wider}, q, with_pauses(motion)) - carry.goal.position) < 0.01


def test_a_resting_tray_is_lifted_by_both_hands(carry):
    carry, space, q = carry
    at = space.release("load", q).scene["load"].at
    space = space.with_scene(space.scene | {"rest": cspace.Box((0.1, 0.1, 0.02), at=at @ Pose((0, 0, -0.025)))})
    motion = planners.plan(space, q, PoseGoal(carry.goal, link="load"))
    assert motion.proof.exemptions and carry.slip(space, motion)[0] < 1e-3


def test_the_servo_slides_along_a_plane(free, start):
    space = cspace.Space(free.robot).with_constraint(LEVEL)
    servo = planners.Servo(space, start, rate=100)
    q = np.array([servo.step(PoseGoal((0.45, 0.0, 0.35))) for _ in range(400)])
    hand = space.robot.fk(q).position
    assert np.abs(hand[:, 2] - 0.3).max() < 1e-3 and np.linalg.norm(hand[-1, :2] - (0.45, 0)) < 0.01


def test_lines_the_servo_and_roadmaps_move_both_hands(carry):
    carry, space, q = carry
    above = Pose((0, -0.05, 0.1)) @ space.release("load", q).scene["load"].at @ Pose(rpy=(0, 0, 0.2))
    goal, servo = PoseGoal(above, link="load"), planners.Servo(space, q, rate=100)
    line = planners.plan_line(space, q, goal)
    routed = planners.plan(
        space, q, PoseGoal(carry.goal, link="load"), planner=planners.Roadmap(space, 300, through=[q])
    )
    assert max(carry.slip(space, motion)[0] for motion in (line, routed)) < 1e-3
    commands = np.array([servo.step(goal) for _ in range(200)])
    assert space.is_free(commands).all()
    for end in (line.end, commands[-1]):
        assert np.linalg.norm(space.release("load", end).scene["load"].at.position - above.position) < 1e-3


def test_a_constraint_needs_the_obstacle_that_it_names(free):
    with pytest.raises(cspace.SpaceError, match=r"the scene lacks what LookAt.*unknown frame 'post'"):
        free.with_constraint(LookAt(frame="post")).with_scene({})


def test_a_map_shows_a_region():
    arm = robots.planar([0.3, 0.2])
    drawn = cspace.Space(arm).with_constraint(PoseRegion(x=(0.1, np.inf))).rasterize(None, 0.2)
    assert 0.3 < drawn.blocked.mean() < 0.8


def test_ends_say_how_far_out_they_are_and_conflicts_are_named(free, start):
    with pytest.raises(
        planners.PlanningError, match=r"the start breaks a constraint: .* along z, by 49.\d+ mm"
    ) as error:
        planners.plan(free.with_constraint(PoseRegion(z=0.35)), start, start)
    assert error.value.kind == "constraint" and error.value.value == pytest.approx(0.049, abs=2e-4)
    with pytest.raises(planners.UnreachableError, match=r"by 99.\d+ mm"):
        planners.plan(free.with_constraint(PoseRegion(z=0.3)), start, Pose((0, 0, 0.1)) @ RIGHT)
    both = free.with_constraint(PoseRegion(z=0.3)).with_constraint(PoseRegion(x=(0.48, 0.52)))
    with pytest.raises(planners.UnreachableError, match=r"met without PoseRegion\(x=\(0.48, 0.52\)\)$"):
        planners.plan(both, start, PoseGoal((0.4, 0.35, 0.3)))
    with pytest.raises(planners.PlanningTimeoutError, match=r"found without PoseRegion\(z=.*without PoseRegion\(x="):
        planners.plan(both, start, planners.ik(both, RIGHT, near=start).q, timeout=0.6)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (PoseRegion, "at least one"),
        (lambda: PoseRegion(z=(0.3, 0.2)), "a lowest and a highest"),
        (lambda: PoseRegion(z=np.nan), "a lowest and a highest"),
        (lambda: PoseRegion(yaw=2), "under 1.571"),
        (lambda: PoseRegion(z=0, frame="psot"), "did you mean 'post'"),
        (lambda: KeepInside(cspace.Capsule(1, 1)), "not a Capsule"),
        (lambda: KeepInside(cspace.Prism([(0, 0), (2, 0), (2, 2), (1, 0.5), (0, 2)], 1)), "must be convex"),
        (lambda: "level", "not a str"),
    ],
)
def test_bad_constraints_are_refused(free, make, words):
    with pytest.raises(cspace.SpaceError, match=words):
        free.with_constraint(make())


def test_a_problem_file_keeps_constraints(free, start, tmp_path):
    given = [PoseRegion(LEFT, x=(-np.inf, 0.1), z=0, yaw=0.5), LookAt((0.5, -0.35, 0), frame=Pose((0, 0, 0.1)))]
    space = free
    for one in [*given, KeepInside(cspace.Box((2, 2, 1.8)), frame="post")]:
        space = space.with_constraint(one)
    problem = Problem(space, start, [start], [], {})
    save_problem(problem, Origin(problem), tmp_path / "problem.yaml")
    read = planners.load_problem(tmp_path / "problem.yaml").space
    q = start + np.random.default_rng(0).normal(size=(20, 8))
    for before, after in zip(validator_of(space).constraints, validator_of(read).constraints, strict=True):
        np.testing.assert_allclose(after.gaps(read.robot, q), before.gaps(read.robot, q), atol=1e-8)


def test_a_guard_keeps_the_load_and_the_constraints_that_an_update_leaves_out(carry):
    carry, space, q = carry
    space = space.with_constraint(PoseRegion(tilt=0.2, link="load"))
    motion = planners.plan(space, q, PoseGoal(carry.goal, link="load"))
    hands = [space.robot.fk(motion.at(0.6 * motion.duration), hand).position for hand in carry.grasps]
    ball = {"ball": cspace.Sphere(0.02, at=np.mean(hands, axis=0))}
    guard = planners.Replanner(space, motion, timeout=5, resume_within=1)
    guard.update(carry.space.with_scene(carry.space.scene | ball))
    with robots.connect("sim", space.robot, start=q) as driver:
        report = robots.execute(motion, driver, guard=guard, clock=SimulatedClock())
    assert report.completed and "replanned" in guard.events
    assert space.with_scene(space.scene | ball).is_free(report.commanded).all()


def test_a_pick_keeps_a_narrow_region():
    scene = {
        "table": cspace.Box((1, 2, 0.04), at=(0.7, 0, -0.02)),
        "cube": cspace.Box((0.04,) * 3, at=(0.5, -0.2, 0.02)),
    }
    scene["wall"] = cspace.Box((0.3, 0.02, 0.2), at=(0.5, 0, 0.1))
    space = cspace.Space(robots.load("panda"), scene).with_constraint(PoseRegion(LEFT, tilt=0.05))
    program = planners.plan_program(space, READY, [planners.Pick("cube"), planners.Place("cube", (0.5, 0.2, 0.02))])
    assert poses(space, program.trajectory).rotation[:, 2, 2].max() < -np.cos(0.05)


@pytest.mark.parametrize("step", [planners.Pick("load", joints="right"), planners.Place("load", (0.6, 0.25, 0.15))])
def test_one_hand_cannot_pick_or_place_what_two_hold(carry, step):
    with pytest.raises(planners.PlanningError, match="two hands hold 'load'"):
        planners.plan_program(*carry[1:], [step])


def test_a_carry_is_timed_for_a_hand_that_bears_none_of_the_load(carry):
    """Where a load lightens a joint's work, timing for the loaded arm alone gives a motion that the gate refuses."""
    _, space, q = carry
    space = with_torque(space, 0.9)
    limits, efforts = Limits.in_space(space, np.ones(len(q), bool), Pace()), validator_of(space).efforts
    assert [one.dynamics for one in limits.constraints] == [efforts.dynamics, efforts.unshared]


def test_a_stop_of_a_carry_keeps_the_efforts_of_a_hand_that_bears_nothing(carry, tmp_path):
    """The limits of the unloaded arms are lowered until they bind, as they do where a load lightens a joint's work."""
    carry, space, q = carry
    planners.plan(space, q, PoseGoal(carry.goal, link="load"), speed=0.3).save(tmp_path / "carry.json")
    motion = robots.Trajectory.load(tmp_path / "carry.json")
    (loading,) = motion.proof.loadings
    peaks = loading.unshared.peaks(motion.times, motion.coefficients).bound
    weak = replace(loading.unshared, max_effort=np.maximum(1.05 * peaks, 1.0))
    motion = with_proof(
        motion, replace(motion.proof, loadings=(replace(loading, unshared=weak),)), proven_limits(motion)
    )
    stops = [motion.braking(share * motion.duration, space.robot.max_acceleration) for share in (0.2, 0.4, 0.6, 0.8)]
    for stop in (stop for stop in stops if stop.proof and stop.proof.loadings):
        t = np.linspace(0, stop.duration, 500)
        assert (np.abs(weak.efforts(stop.at(t), stop.at(t, 1), stop.at(t, 2))) <= weak.limits).all()
    assert any(stop.proof and stop.proof.loadings for stop in stops)


def test_a_start_inside_a_safety_distance_regains_it_along_a_line_of_sight(free, start):
    """No straight way out keeps the line, and with none found the pair would keep its small gap all the way."""
    balls = {side: cspace.Sphere(0.03, at=LEFT @ (0.04 * side, 0.03, 0.08)) for side in (1, -1)}
    space = cspace.Space(free.robot, {str(side): ball for side, ball in balls.items()}, margin=0.15)
    space = space.with_constraint(LookAt(LEFT @ (0.01, 0.02, 0.15), axis=(0.01, 0.02, 0.15), angle=0.005))
    reliefs = validator_of(with_reliefs(space, start)).reliefs
    assert reliefs and max(relief.within for relief in reliefs if relief.other in space.scene) < 1
