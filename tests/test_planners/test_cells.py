"""Planning and running with several arms."""

import itertools
import runpy

import coal
import numpy as np
import pytest

import cspace
import planners
import robots
from benchmarks.oracle import Oracle
from cspace.space import validator_of
from planners import AllOf, PoseGoal
from planners.programs.program import stretches_of
from robots.control.loop import SimulatedClock
from tests.helpers import BUNDLED, ROOT

START = np.array([1.0, 0, 0.3, 0.2])


def arm_at(x, y):
    return robots.planar([0.3, 0.25], lower=-2.8, upper=2.8, base=(x, y, 0))


@pytest.fixture(scope="module")
def parts():
    return {"left": arm_at(0, 0), "right": arm_at(0, -1.2)}


@pytest.fixture(scope="module")
def space(parts):
    return cspace.Space(robots.combine(parts), {"post": cspace.Sphere(0.03, at=(0.45, 0, 0))})


@pytest.fixture(scope="module")
def crossing():
    """The right arm lies across the left one's way, and its first link is too long to fold past."""
    stick = robots.planar([0.5], lower=-3, upper=3)
    return cspace.Space(
        robots.combine({"left": stick, "right": robots.planar([0.5], lower=-4, upper=4, base=(0.7, 0, 0))})
    )


def stays(trajectory, columns):
    return (trajectory.sample(50)[1][:, columns] == trajectory.start[columns]).all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"seed": 3},
        {"effort": 3},
        {"profile": "smooth"},
        {"planner": planners.Anytime(3)},
        {"joints": "left"},
        {"start_velocity": [0.3, 0, 0, 0]},
    ],
    ids=str,
)
@pytest.mark.parametrize("goal", [{"left/joint1": -1}, PoseGoal((0.3, -0.4, 0))], ids=["joints", "pose"])
def test_an_idle_arm_stays_still(space, goal, options):
    motion = planners.plan(space, START, goal, **options)
    assert stays(motion, slice(2, None)) and not stays(motion, 1) and planners.verify(space, motion)


def test_an_idle_arm_stays_a_hair_past_its_limit(space):
    assert stays(planners.plan(space, [1, 0, 2.8005, 0], PoseGoal((0.3, -0.4, 0)), joints="left"), slice(2, None))


def test_an_idle_arm_gives_way_if_it_must_and_may(crossing):
    motion = planners.plan(crossing, [1, np.pi], [-1, np.pi])
    assert not stays(motion, 1) and motion.end.tolist() == [-1, np.pi]
    with pytest.raises(planners.NoRouteError, match="right/link1"):
        planners.plan(crossing, [1, np.pi], [-1, np.pi], joints="left")


def test_goals_for_a_group(space):
    assert planners.plan(space, START, [1, 1], joints="right").end.tolist() == [1, 0, 1, 1]
    assert planners.plan(space, START, [1.0004, 0, 1, 1], joints=["right/joint2", "right/joint1"]).end.tolist() == [
        1,
        0,
        1,
        1,
    ]
    reached = planners.plan(space, START, PoseGoal((0.4, -1, 0)), joints="right")
    assert space.robot.fk(reached.end, "right/tool").position == pytest.approx((0.4, -1, 0), abs=1e-4)
    line = planners.plan_line(space, reached.end, PoseGoal((0.3, -1, 0), link="right/tool"))
    assert stays(reached, slice(2)) and stays(line, slice(2)) and planners.verify(space, line)


@pytest.mark.parametrize(
    ("goal", "options", "message"),
    [
        ({"left/joint1": 2}, {"joints": "right"}, "'left/joint1', which is not among joints="),
        (AllOf({"left/joint1": 2}), {"joints": "right"}, "'left/joint1', which is not among joints="),
        ({"right/joint1": 2}, {"joints": "right", "start_velocity": [0.5, 0, 0, 0]}, "not among joints="),
        (START, {"joints": "rigth"}, "did you mean 'right'"),
        (START, {"joints": []}, "joints is empty"),
        (START, {"joints": ["right", "left"]}, "values by name"),
        (AllOf({"left/joint1": 2}, {"left/joint1": 1}), {}, "two values"),
        (AllOf({"left/joint1": 3}), {}, "out of range"),
        (AllOf(PoseGoal((0.3, 0.3, 0)), PoseGoal((2, 0, 0), link="right/tool")), {}, "out of reach by"),
        (AllOf(PoseGoal((0.3, 0.3, 0)), PoseGoal((0.3, -0.3, 0))), {}, "all at once"),
        (AllOf(PoseGoal((0.45, 0, 0)), {"right/joint1": 1}), {}, "only in collision"),
    ],
)
def test_mistakes(space, goal, options, message):
    with pytest.raises(planners.PlanningError, match=message):
        planners.plan(space, START, goal, **options)


def test_both_hands_at_once(space):
    goal = AllOf(PoseGoal((0.3, -0.4, 0)), PoseGoal((0.3, -0.8, 0), link="right/tool"))
    end = planners.plan(space, START, goal).end
    for pose in goal.goals:
        assert space.robot.fk(end, pose.link).position == pytest.approx(pose.position, abs=1e-4)
    assert planners.ik(space, AllOf(goal.goals[0], {"right/joint2": 1}), START).q[2:].tolist() == [0.3, 1]


def test_both_hands_on_one_rail_that_only_one_place_suits():
    sticks = {name: robots.planar([0.5], lower=-3, upper=3, base=(0, y, 0)) for name, y in (("a", 0), ("b", 2))}
    robot = robots.combine(sticks).mounted_on(robots.rail(3))
    q = np.array([1.7, 0.6, -2.0])
    found = planners.ik(
        robot, AllOf(*(PoseGoal(robot.fk(q, f"{name}/tool").position, link=f"{name}/tool") for name in "ab"))
    )
    assert found.q == pytest.approx(q, abs=1e-3) and found.position_error <= 1e-4


def sims(parts, **options):
    return {
        name: robots.connect("sim", part, start=q, **options)
        for (name, part), q in zip(parts.items(), START.reshape(2, 2), strict=True)
    }


@pytest.mark.parametrize(
    "arrange", [dict, lambda drivers: dict(reversed(drivers.items())), lambda drivers: list(drivers.values())]
)
def test_one_trajectory_on_two_drivers(parts, space, arrange):
    drivers, motion = sims(parts), planners.plan(space, START, [-1, 0, 1, 1])
    for driver in drivers.values():
        driver.simulated = False
    report = robots.execute(motion, arrange(drivers), clock=SimulatedClock())
    assert report.completed and np.concatenate([driver.read().q for driver in drivers.values()]) == pytest.approx(
        motion.end
    )
    np.testing.assert_allclose(report.commanded[:50], motion.at(np.arange(50) / 100), atol=1e-12)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("frozen", "stale"),
        ("nan", "not finite"),
        ("unplugged", "link"),
        ("emergency stop", "emergency stop"),
        ("blocked", "tracking"),
    ],
)
def test_a_fault_in_one_driver_stops_all(parts, space, fault, kind):
    drivers, motion, held = sims(parts, lag=0.02), planners.plan(space, START, [-1, 0, 2, 2]), []
    drivers["right"].hold = lambda: held.append(drivers["right"].read().q)

    def guard(_, t):
        if t > 0.2:
            drivers["left"].inject(fault)

    with pytest.raises(robots.DriverError) as raised:
        robots.execute(motion, drivers, guard=guard, clock=SimulatedClock())
    assert raised.value.kind == kind and len(held) == 1 and held[0][0] < 1


def test_an_arm_and_its_rail_have_a_driver_each():
    arm, rail = arm_at(0, 0), robots.rail(1)
    whole = arm.mounted_on(rail)
    motion, drivers = (
        planners.plan(cspace.Space(whole), [0, 0, 0], [1, 1, 1]),
        [robots.connect("sim", r) for r in (arm, rail)],
    )
    with pytest.raises(robots.DriverError, match="pass it as robot="):
        robots.execute(motion, drivers)
    with pytest.raises(robots.DriverError, match="no driver has joints 'rail'"):
        robots.execute(motion, drivers[:1], robot=whole)
    with pytest.raises(robots.DriverError, match="tighter limits"):
        robots.execute(motion, [drivers[0], robots.connect("sim", robots.rail(1, max_velocity=0.1))], robot=whole)
    with pytest.raises(robots.DriverError, match="need one rate"):
        robots.execute(motion, [drivers[0], robots.connect("sim", rail, rate=50)], robot=whole)
    assert robots.Execution(motion, drivers, robot=whole, clock=SimulatedClock()).wait().completed
    assert drivers[1].read().q == pytest.approx([1])


def test_real_drivers_refuse_a_motion_for_arms_that_stand_elsewhere(parts, space):
    drivers = sims(parts | {"right": arm_at(0, -0.5)})
    drivers["left"].simulated = False
    with pytest.raises(robots.DriverError, match="no proof for this robot"):
        robots.execute(planners.plan(space, START, [-1, 0, 1, 1]), drivers)


def test_a_problem_file_says_it_all(tmp_path):
    (tmp_path / "cell.yaml").write_text(
        """
robot:
  combine:
    left:
      source: so101
      with_tool: {shapes: {sphere: 1cm, at: [0, 0, 2cm]}, tcp: [0, 0, 3cm], mass: 0.1}
      mounted_on: {robot: {rail: {length: 0.5, axis: [0, 1, 0]}}, at: [0, 0, 0.1]}
    right: {source: so101, base: [0, -1, 0]}
scene:
  other: {robot: {source: so101, base: [1, 0, 0]}, joints: {shoulder_pan: 90deg}}
  table: {box: [1, 1, 0.1], at: [0, 0, -0.2]}
margins: {table: 2cm, left: {right: 3cm}}
start: {left/rail: 0.1}
goal: {all_of: [{at: [0.3, 0.6, 0.3]}, {left/gripper: 1}]}
joints: left
"""
    )
    problem, so101 = planners.load_problem(tmp_path / "cell.yaml"), robots.load("so101")
    left = so101.with_tool(robots.Sphere(0.01, at=(0, 0, 0.02)), tcp=(0, 0, 0.03)).mounted_on(
        robots.rail(0.5, axis=(0, 1, 0)), at=(0, 0, 0.1)
    )
    assert (
        problem.space.robot.digest
        == robots.combine({"left": left, "right": robots.load("so101", base=(0, -1, 0))}).digest
    )
    assert (
        dict(problem.space.margins) == {"table": 0.02, ("left", "right"): 0.03}
        and "other/shoulder_link" in problem.space.scene
    )
    motion = problem.plan()
    assert problem.space.robot.fk(motion.end).position == pytest.approx((0.3, 0.6, 0.3), abs=1e-4)
    assert motion.end[6] == 1 and stays(motion, slice(7, None))


def test_two_pandas_hand_a_bar_over(monkeypatch):
    run_program = planners.run_program
    monkeypatch.setattr(planners, "run_program", lambda *both: run_program(*both, clock=SimulatedClock()))
    names = runpy.run_path(str(ROOT / "examples/7_hand_over.py"))

    arms, cell, program = names["arms"], names["cell"], names["program"]
    assert names["report"] and planners.verify(names["space"], program)
    assert np.linalg.norm(arms.pose_of("bar").position - (0.65, -0.25, 0.42)) < 0.002
    assert {other for pair in arms.contacts for other in pair} == {"bar", "stand", "shelf"} | {
        f"{side}/panda_{which}finger" for side in cell.groups for which in ("left", "right")
    }
    assert all("bar" in pair for pair in arms.contacts)

    # pinocchio places each arm by itself, and coal holds every part of one against the other's and the bar.
    fingers = [("panda_leftfinger", "panda_rightfinger")]
    oracles = [Oracle(BUNDLED / "panda/panda.urdf", names[side], ignored=fingers) for side in cell.groups]
    for _, motion, space, (part, *_) in stretches_of(program):
        # The jaws close on the bar, and open from it.
        if part.phase in ("grasp", "release") or not motion.duration:
            continue
        holder = validator_of(space).held["bar"].link.partition("/")[0] if space.held else None
        offered = {*space.allow, *(pair[::-1] for pair in map(tuple, space.allow))}
        for oracle in oracles:
            oracle.set_scene(space.scene)
        for q in motion.sample(10)[1]:
            placed = []
            for side, oracle, own in zip(cell.groups, oracles, q.reshape(2, -1), strict=True):
                # While the bar is offered, it is an obstacle that the giver's jaws touch.
                assert all("finger" in a and (f"{side}/{a}", b) in offered for a, b in oracle.touching(own))
                frames = (oracle.robot.base.matrix @ frame.homogeneous for frame in oracle.state.oMg)
                parts = zip(oracle.names, oracle.geometry.geometryObjects, frames, strict=True)
                placed.append([(f"{side}/{n}", p.geometry, f) for n, p, f in parts if n.startswith("panda")])
            pairs = list(itertools.product(*placed))
            if holder:
                bar = (
                    "bar",
                    coal.Box(*space.held["bar"].size),
                    (cell.fk(q, cell.tools[holder]) @ space.held["bar"].at).matrix,
                )
                pairs += [
                    (bar, part)
                    for part in placed[0] + placed[1]
                    if not (part[0].startswith(holder) and "finger" in part[0])
                ]
            for (a, first, f), (b, second, g) in pairs:
                request = coal.Transform3s(f[:3, :3], f[:3, 3]), second, coal.Transform3s(g[:3, :3], g[:3, 3])
                assert not coal.collide(first, *request, coal.CollisionRequest(), coal.CollisionResult()), (a, b)


def test_a_problem_file_cannot_move_a_joint_that_the_robot_holds(tmp_path):
    text = "robot: {source: so101, fixed: {gripper: 0}}\nstart: {shoulder_pan: 0, gripper: %s}\n"
    (tmp_path / "held.yaml").write_text(text % "30deg")
    with pytest.raises(robots.ModelError, match=r"0\.52.* for joint 'gripper'"):
        planners.load_problem(tmp_path / "held.yaml")
    (tmp_path / "held.yaml").write_text(text % "0")
    assert not planners.load_problem(tmp_path / "held.yaml").start.any()


def test_the_whole_robot_is_no_way_round_the_check_of_each_drivers_own(parts, space):
    motion, whole = planners.plan(space, START, START), space.robot
    longer, tooled = robots.planar([3, 1], lower=-2.8, upper=2.8), parts["left"].with_tool(cspace.Sphere(0.5))
    for left, message in ((parts["right"], "base is elsewhere"), (longer, "'joint2' differs"), (tooled, "differs")):
        with pytest.raises(robots.DriverError, match=message):
            robots.execute(motion, sims(parts | {"left": left}), robot=whole)


def test_three_drivers_for_two_arms_and_a_rail(parts):
    rail = robots.rail(1)
    whole = robots.combine(parts | {"left": parts["left"].mounted_on(rail)})
    motion = planners.plan(cspace.Space(whole), [0, *START], [0.1, *START])
    drivers = sims(parts) | {"rail": robots.connect("sim", rail)}
    assert robots.execute(motion, drivers, robot=whole, clock=SimulatedClock()).completed


def test_a_detour_keeps_to_the_joints_that_it_is_given():
    whole = arm_at(0, 0).mounted_on(robots.rail(1))
    space, start = cspace.Space(whole), [0.5, -1.2, 0]
    motion = planners.plan(space, start, [1.2, 0], joints="arm")
    guard = planners.Replanner(space, motion, timeout=5, joints="arm")
    guard.update(space.with_scene({"post": cspace.Sphere(0.03, at=(0.98, 0.1, 0))}))
    report = robots.execute(motion, robots.connect("sim", whole, start=start), guard=guard, clock=SimulatedClock())
    assert report.completed and "replanned" in guard.events and (report.commanded[:, 0] == 0.5).all()


def test_a_misspelt_group_in_a_problem_file_gets_its_line(tmp_path):
    (tmp_path / "typo.yaml").write_text("robot: so101\njoints: Arm\n")
    with pytest.raises(robots.ModelError, match=r"line 2.*did you mean 'arm'"):
        planners.load_problem(tmp_path / "typo.yaml")
