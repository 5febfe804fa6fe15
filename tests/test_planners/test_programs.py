"""Programs: each step does what it says, at the time that the program gives, and errors name the step."""

import pickle

import numpy as np
import pytest

import cspace
import planners
import robots
from planners import Arc, EditScene, Line, Move, Output, Pick, Place, PoseGoal, ToolPath, Wait, plan_program
from planners.programs.program import stretches_of
from tests.helpers import PANDA_READY, UR_HOME, distances_to_polyline, down

SEAM = [down(0.5, y, 0.1) for y in np.linspace(-0.1, 0.1, 9)]
WELD = [
    Move(down(0.5, -0.1, 0.15), blend=0.02, name="above"),
    Line(SEAM[0], tool_speed=0.03),
    Output("arc", True),
    Wait(0.3, name="strike"),
    ToolPath(SEAM, tool_speed=0.05, name="seam"),
    Output("arc", False),
    Line(down(0.5, 0.1, 0.15), blend=0.02),
    UR_HOME,
]
CUBES = {
    "table": cspace.Box((0.6, 1.2, 0.04), at=(0.6, 0, -0.02)),
    "cube": cspace.Box((0.04,) * 3, at=(0.5, -0.2, 0.02)),
}


def tool_during(program, step, robot, link=None):
    t = np.linspace(program.steps[step].start_time, program.steps[step].end_time, 400)
    positions = robot.fk(program.trajectory.at(t), link).position
    return positions, np.linalg.norm(np.diff(positions, axis=0), axis=1) / np.diff(t)


def assert_each_stretch_verifies(program):
    for stretch in stretches_of(program):
        assert planners.verify(stretch.space, stretch.motion).violations == ()


@pytest.fixture(scope="module")
def weld(ur_space):
    return plan_program(ur_space, UR_HOME, WELD)


def test_a_weld_is_one_call(ur_space, weld):
    steps, motion = weld.steps, weld.trajectory
    assert [step.start_time for step in steps] == [0.0, *(step.end_time for step in steps[:-1])]
    assert steps[-1].end_time == pytest.approx(motion.duration) and weld.order == tuple(range(8))
    assert steps[2].start_time == steps[2].end_time == steps["strike"].start_time
    assert steps["strike"].end_time - steps["strike"].start_time == pytest.approx(0.3)
    positions, speeds = tool_during(weld, "seam", ur_space.robot)
    assert distances_to_polyline(positions, np.array([pose.position for pose in SEAM])).max() < 0.001
    np.testing.assert_allclose(speeds[10:-10], 0.05, rtol=0.01)
    assert [name for name, _ in motion.marks] == ["above", "strike", "seam"]
    assert [one.kind for one in motion.segments] == ["move", "blend", "line", "wait", "path", "line", "blend", "move"]
    assert planners.verify(ur_space, motion) and np.allclose(motion.end, UR_HOME)
    assert np.array_equal(pickle.loads(pickle.dumps(weld)).trajectory.coefficients, motion.coefficients)


@pytest.mark.parametrize("kind", [Move, Line])
def test_an_output_does_not_stop_the_arm_and_a_wait_does(ur_space, kind):
    def speed_at_corner(middle):
        steps = [down(0.4, -0.1, 0.3), kind(down(0.5, 0, 0.3), blend=0.03), middle, kind(down(0.4, 0.1, 0.3))]
        program = plan_program(ur_space, UR_HOME, steps)
        return np.abs(program.trajectory.at(program.steps[2].start_time, 1)).max()

    assert speed_at_corner(Output("lamp", 1)) > 0.05 and speed_at_corner(Wait(0)) < 1e-9


def test_a_step_has_its_own_speed_cap_and_joints(ur_space):
    there, arm = np.add(UR_HOME, 0.4), ur_space.robot
    full = planners.plan(ur_space, UR_HOME, there).duration
    steps = [Move(there, speed=1), UR_HOME, Move(there, max_tool_speed=0.1), Move([0.0], joints=arm.joint_names[:1])]
    program = plan_program(ur_space, UR_HOME, steps, speed=0.5, max_tool_speed=50)
    assert [step.end_time - step.start_time for step in program.steps[:2]] == pytest.approx([full, 2 * full], rel=0.03)
    assert 0.085 < tool_during(program, 2, arm)[1].max() <= 0.1001
    np.testing.assert_array_equal(program.trajectory.end, [0, *there[1:]])


def test_a_duration_stretches_only_what_has_no_speed_or_time_to_keep(ur_space):
    steps = [SEAM[0], Wait(0.3), ToolPath(SEAM, tool_speed=0.05), UR_HOME]
    program = plan_program(ur_space, UR_HOME, steps, duration=12)
    assert program.trajectory.duration == pytest.approx(12)
    assert program.steps[1].end_time - program.steps[1].start_time == pytest.approx(0.3)
    np.testing.assert_allclose(tool_during(program, 2, ur_space.robot)[1][10:-10], 0.05, rtol=0.01)
    with pytest.raises(planners.PlanningError, match="fix the motion's duration"):
        planners.follow_poses(ur_space, None, SEAM, tool_speed=0.05, duration=12)


def test_an_edit_of_the_scene_holds_from_its_step_on(ur_space):
    there = np.add(UR_HOME, (1.5, 0, 0, 0, 0, 0))
    post = cspace.Sphere(0.05, at=ur_space.robot.fk((there + UR_HOME) / 2).position)
    program = plan_program(
        ur_space, UR_HOME, [there, EditScene({"post": post}), UR_HOME, EditScene({"post": None}), there]
    )
    assert ["post" in step.space.scene for step in program.steps] == [False, False, True, True, False]
    gaps = [
        np.linalg.norm(tool_during(program, n, ur_space.robot)[0] - post.at.position, axis=1).min() for n in (0, 2, 4)
    ]
    assert gaps[0] < 0.01 and gaps[1] > 0.055 and gaps[2] < 0.01


def test_a_pick_and_its_place_may_have_steps_between_them(panda):
    look = Move(down(0.4, 0, 0.4), name="look")
    steps = [Pick("cube", mass=0.2), look, Wait(0.2), Place("cube", (0.5, 0.2, 0.02), blend=0.02), PANDA_READY]
    program = plan_program(cspace.Space(panda, CUBES), PANDA_READY, steps)
    assert [list(step.space.held) for step in program.steps] == [[], ["cube"], ["cube"], ["cube"], []]
    np.testing.assert_allclose(program.space.scene["cube"].at.position, (0.5, 0.2, 0.02), atol=3e-4)
    assert program.trajectory.proof.torque == 1
    assert_each_stretch_verifies(program)


@pytest.mark.parametrize("name", ["panda", "ur5e"])
def test_a_pick_and_a_place_each_stand_alone_with_their_own_ways(name):
    arm, start = (robots.load(name), PANDA_READY) if name == "panda" else (robots.load(name), UR_HOME)
    out = np.array([0.6, 0, 0.8])
    pick = Pick("cube", out_direction=out, in_speed=0.02, out_speed=0.05, approach=0.05)
    picked = plan_program(cspace.Space(arm, CUBES), start, [pick])
    marks, motion = dict(picked.trajectory.marks), picked.trajectory
    np.testing.assert_allclose(
        np.diff(arm.fk(motion.at([marks["grasp"], marks["lift"]])).position, axis=0)[0], 0.05 * out, atol=1e-3
    )
    assert marks["descend"] - marks["approach"] > 0.05 / 0.02 and marks["lift"] - marks["grasp"] > 0.05 / 0.05
    placed = plan_program(picked.space, motion.end, [Place("cube", (0.5, 0.2, 0.02))])
    np.testing.assert_allclose(placed.space.scene["cube"].at.position, (0.5, 0.2, 0.02), atol=3e-4)
    assert_each_stretch_verifies(picked)
    assert_each_stretch_verifies(placed)


@pytest.fixture(scope="module")
def facing(panda):
    other = robots.load("panda", base=robots.Pose((1.2, 0, 0), rpy=(0, 0, np.pi)))
    return robots.combine({"left": panda, "right": other})


@pytest.mark.parametrize("margin", [0.005, 0.03])
def test_a_hand_over_is_a_second_pick(facing, margin):
    bar = {"bar": cspace.Box((0.03, 0.03, 0.24), at=(0.55, 0.2, 0.42))}
    take, give = (robots.Pose(at, rpy=(0, np.pi / 2, 0)) for at in ((0.55, 0.2, 0.47), (0.6, 0, 0.65)))
    receive = robots.Pose((0.6, 0, 0.53), rpy=(0, -np.pi / 2, 0))
    steps = [Pick("bar", grasps=[take], mass=0.2), give, Pick("bar", grasps=[receive]), Place("bar", (0.7, -0.2, 0.42))]
    program = plan_program(cspace.Space(facing, bar, margin=margin), [*PANDA_READY] * 2, steps)
    grips = [part.grip for stretch in stretches_of(program) for part in stretch.parts if part.grip]
    assert [(grip.tool[0], grip.takes_hold) for grip in grips] == [("l", True), ("r", True), ("l", False), ("r", False)]
    np.testing.assert_allclose(program.space.scene["bar"].at.position, (0.7, -0.2, 0.42), atol=3e-4)
    giver = tool_during(program, 2, facing, facing.tools["left"])[0]
    # It withdraws until it is outside the safety distance.
    way = 0.04 if margin < 0.025 else 0.055
    np.testing.assert_allclose(giver[[0, -1]], [give.position, give.position - (way, 0, 0)], atol=0.002)
    assert_each_stretch_verifies(program)


def test_an_object_changes_hands_and_the_error_names_what_may_touch(facing):
    goals = [
        PoseGoal(robots.Pose((x, 0, 0.5), rpy=(0, pitch, 0)), link=facing.tools[name])
        for name, x, pitch in (("left", 0.52, np.pi / 2), ("right", 0.68, -np.pi / 2))
    ]
    both = planners.plan(cspace.Space(facing), [*PANDA_READY[:7], 0.0148] * 2, planners.AllOf(*goals)).end
    space = cspace.Space(facing, {"bar": cspace.Box((0.2, 0.03, 0.03), at=(0.6, 0, 0.5))}).attach("bar", both)
    taken = space.attach("bar", both, link=facing.tools["right"])
    np.testing.assert_allclose(
        (facing.fk(both, facing.tools["right"]) @ taken.held["bar"].at).position, (0.6, 0, 0.5), atol=1e-9
    )
    with pytest.raises(planners.PlanningError, match=r"touch=\)$"):
        planners.plan(taken, both, {"left/panda_finger_joint1": 0.04})


@pytest.mark.parametrize(
    ("steps", "number", "words"),
    [
        ([UR_HOME, Place("cube", (0, 0, 0), name="drop")], 1, r"^step 1 \(Place 'drop'\).*does not hold 'cube'"),
        ([Pick("cub")], 0, r"^step 0 \(Pick\).*'cube'"),
        ([Pick("cube"), Pick("cube")], 1, "held already"),
        ([Pick("cube"), Place("cube", (3, 0, 0))], 1, r"'lower'.*'cube' at \(3.0, 0.0, 0.0\).*out of reach"),
        ([Pick("cube"), down(3, 0, 0), Place("cube", (0.5, 0.2, 0.02))], 1, r"^step 1 \(Move\).*out of reach"),
        ([Pick("cube"), EditScene({"cube": None})], 1, "is held"),
        ([Pick("cube", gripper="left")], 0, "unknown group 'left'"),
        ([EditScene({"cub": None})], 0, "unknown obstacle 'cub'"),
        ([Wait(1), EditScene({"lid": cspace.Box((9, 9, 9))})], 1, "in the new scene.*'lid'"),
        ([Wait(1, name="a"), Wait(1, name="a")], 1, "same name"),
        ([SEAM[0], Output("a", 1), Line(down(0.5, 0, -0.3), name="dip")], 2, r"'dip'.*the line stops \d+%"),
        ([SEAM[0], ToolPath([*SEAM, down(0.5, 0.1, -0.3)])], 1, "fails at pose [89]"),
        ([Arc((0, 0, 0), robots.Pose((0, 0, 0)))], 0, "not in line"),
        ([Wait(1), Line(SEAM[0], tool_speed=0.2, max_tool_speed=0.1)], 1, "over the max_tool_speed"),
        ([Wait(1), Move(UR_HOME, joints="left")], 1, "unknown group or joint 'left'"),
        ([Wait(1), None], 1, "step 1"),
    ],
)
def test_an_error_names_its_step(ur5e, steps, number, words):
    with pytest.raises(planners.PlanningError, match=words) as refusal:
        plan_program(cspace.Space(ur5e, CUBES), UR_HOME, steps)
    assert refusal.value.step == number


@pytest.mark.parametrize("steps", [[], (), None, Wait(1)])
def test_a_program_needs_a_list_of_steps(ur_space, steps):
    with pytest.raises(planners.PlanningError, match="one or more steps"):
        plan_program(ur_space, UR_HOME, steps)


def test_a_planner_of_your_own_sees_its_joints_and_can_keep_its_path(planar_space):
    seen, via = [], [1.5, 1.0]

    def planner(space, start, goals, *, seed, timeout):
        seen.append(space.active_joints)
        return cspace.JointPath([start, via, goals[0]] if len(seen) == 1 else [start, goals[0]], as_is=True)

    motion = planners.plan(planar_space, [1, 0], [2, 0], planner=planner)
    q = motion.at(np.linspace(0, motion.duration, 500))
    assert distances_to_polyline(q, np.array([[1, 0], via, [2, 0]])).max() < 1e-9 and q[:, 1].max() > 0.999
    planners.plan(planar_space, [1, 0], [2], planner=planner, joints=["joint1"])
    assert seen == [("joint1", "joint2"), ("joint1",)]


def test_a_goal_that_would_open_the_jaws_in_a_carry_is_refused(panda):
    steps = [Pick("cube"), Wait(0.1), PANDA_READY, Place("cube", (0.5, 0.2, 0.02))]
    with pytest.raises(planners.PlanningError, match=r"step 2 \(Move\).*which would drop it"):
        plan_program(cspace.Space(panda, CUBES), PANDA_READY, steps)


def test_an_edit_that_buries_a_load_is_a_collision(planar_space):
    holding = planar_space.with_scene({"load": cspace.Sphere(0.2, at=(0.9, 0, 0))}).attach("load", (0, 0))
    with pytest.raises(planners.PlanningError, match=r"in collision.*'load'.*'block'"):
        plan_program(holding, (0, 0), [EditScene({"block": cspace.Sphere(0.2, at=(0.95, 0, 0))})])


def test_what_an_earlier_program_picked_is_not_dropped_either(panda):
    first = plan_program(cspace.Space(panda, CUBES), PANDA_READY, [Pick("cube")])
    with pytest.raises(planners.PlanningError, match=r"step 0 \(Move\).*which would drop it"):
        plan_program(first.space, first.trajectory.end, [PANDA_READY])
    assert not plan_program(
        first.space, first.trajectory.end, [Place("cube", (0.5, 0.2, 0.02)), PANDA_READY]
    ).space.held


def test_glue_is_not_left_on_for_a_move_that_nobody_asked_for(panda):
    space, seam = cspace.Space(panda), [down(0.55, -0.2, 0.3), down(0.55, 0, 0.3)]
    steps = [Output("glue", True), Wait(0.3), ToolPath(seam, tool_speed=0.05)]
    with pytest.raises(planners.PlanningError, match=r"step 2 \(ToolPath\).*'glue' would be on"):
        plan_program(space, PANDA_READY, steps)
    for allowed in ([seam[0], *steps], [Output("glue", False), steps[2]]):
        assert plan_program(space, PANDA_READY, allowed).trajectory.proof


@pytest.mark.parametrize("profile", ["trapezoid", "jerk_limited"])
def test_a_line_is_never_faster_than_its_tool_speed_in_its_blends(panda, profile):
    line = Line(down(0.4, -0.2, 0.3), tool_speed=0.1, blend=0.02)
    steps = [Move(down(0.4, -0.2, 0.4), blend=0.02), line, down(0.55, 0, 0.3)]
    program = plan_program(cspace.Space(panda), PANDA_READY, steps, profile=profile)
    t = np.linspace(program.steps[1].start_time, program.steps[1].end_time, 2000)
    speeds = np.linalg.norm(np.diff(panda.fk(program.trajectory.at(t)).position, axis=0), axis=1) / (t[1] - t[0])
    assert [segment.kind for segment in program.trajectory.segments] == ["move", "blend", "line", "blend", "move"]
    assert 0.099 < speeds.max() < 0.101


def test_an_edit_is_refused_inside_a_safety_distance_unless_the_arm_starts_there():
    space = cspace.Space(robots.planar([0.3, 0.25], max_acceleration=5), margin=0.1)
    edit = EditScene({"cart": cspace.Sphere(0.02, at=(0.63, 0, 0))})
    with pytest.raises(planners.PlanningError, match=r"step 1 \(EditScene\).*'cart', inside a safety distance"):
        plan_program(space, (1, 0), [(0, 0), edit])
    assert plan_program(space, (0, 0), [edit, (1, 0)]).trajectory.proof.reliefs


@pytest.mark.parametrize("kind", [np.array, list])
def test_steps_and_waypoints_keep_the_values_that_they_were_given(planar_space, kind):
    buffer = kind([1.0, 0.0])

    def goals():
        for angle in (1.0, 1.5, 2.0):
            buffer[0] = angle
            yield buffer

    program = plan_program(planar_space, (1, 0), [planners.Move(goal) for goal in goals()])
    assert [program.trajectory.at(step.end_time)[0] for step in program.steps] == pytest.approx([1, 1.5, 2])
    tour = planners.plan_through(planar_space, goals())
    assert [tour.at(time)[0] for _, time in tour.marks] == pytest.approx([1, 1.5, 2])
    pick, place = Pick("cube", pick_at=buffer), Place("cube", place_at=buffer)
    buffer[0] = 0.0
    assert pick.pick_at[0] == place.place_at[0] == 2


@pytest.fixture(scope="module")
def picked(panda):
    program = plan_program(cspace.Space(panda, CUBES), PANDA_READY, [Pick("cube"), {"panda_joint2": -0.5}])
    return program.space, program.trajectory.end


@pytest.mark.parametrize("opening", [0.0, 0.04])
def test_no_call_moves_jaws_that_hold_something(picked, opening):
    space, q = picked
    goal = np.array([q[0] + 0.1, *q[1:7], opening])
    calls = [
        lambda: planners.plan(space, q, goal),
        lambda: planners.plan(space, q, goal, start_velocity={"panda_joint1": 0.1}),
        lambda: planners.plan(space, q, planners.AllOf(space.robot.fk(goal), {"panda_finger_joint1": opening})),
        lambda: planners.plan_through(space, [q, goal, q]),
        lambda: planners.follow(space, [q, goal, q]),
        lambda: planners.home(space, robots.connect("sim", space.robot, start=q), goal),
    ]
    for call in calls:
        with pytest.raises(planners.PlanningError, match=r"would drop it.*space\.release") as caught:
            call()
        assert (caught.value.kind, caught.value.joint, caught.value.obstacle) == (
            "grasp",
            "panda_finger_joint1",
            "cube",
        )
    either = planners.plan(space, q, [goal, {"panda_joint1": 1.0}])
    assert either.goal_index == 1 and either.end[-1] == q[-1]


def test_a_servo_opens_its_jaws_only_once_their_object_is_released(picked):
    space, q = picked
    servo, target = planners.Servo(space, q, rate=100), [q[0] + 0.1, *q[1:7], 0.04]
    assert servo.filter([target] * 100).q[-1] == pytest.approx([*target[:7], q[-1]], abs=1e-4)
    assert servo.held_back.kind == "grasp"
    servo.update(space.release("cube", servo.q).with_scene({}))
    assert servo.filter([target] * 100).q[-1] == pytest.approx(target, abs=1e-4)


def test_the_move_that_grows_out_of_a_lift_is_blamed_for_its_jaws(panda):
    with pytest.raises(planners.PlanningError, match="would drop it") as caught:
        plan_program(cspace.Space(panda, CUBES), PANDA_READY, [Pick("cube"), PANDA_READY])
    assert caught.value.step == 1
