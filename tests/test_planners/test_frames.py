"""Goals and paths in other frames, the room in their tolerances, and spare joints; judged by pinocchio at 1 kHz."""

import pickle
import runpy

import numpy as np
import pinocchio
import pytest

import cspace
import planners
import robots
from benchmarks.frame_oracle import goal_faults, misses, path_faults, seen
from benchmarks.oracle import Oracle
from planners import AllOf, PoseGoal
from planners.cartesian.deviation import first_stray
from planners.cartesian.tool_path import uniform_path
from planners.inverse_kinematics.targets import read_poses
from planners.problems import spelling
from planners.problems.goals import read_path_goal
from planners.timing.pace import Pace
from robots import Pose, catalog
from robots.formats.yaml_files import read_yaml
from tests.helpers import ROOT, down

HOME, DOWN = (0, -1.57, 1.57, -1.57, -1.57, 0), (0, 0, -1)


def oracle_for(robot, length=0.0, prefix=""):
    """Of a UR5e whose tool is so far along its flange's axis."""
    oracle = Oracle(catalog.find("ur5e").urdf, robots.load("ur5e"))
    model, flange = oracle.model, oracle.model.frames[oracle.model.getFrameId(oracle.robot.tool)]
    at = flange.placement * pinocchio.SE3(np.eye(3), np.array([0, 0, length]))
    if length:
        model.addFrame(pinocchio.Frame(robot.tool, flange.parentJoint, at, pinocchio.BODY))
    oracle.data = model.createData()
    return oracle


def test_a_bead_under_a_fixed_nozzle_keeps_its_speed_and_place():
    made = runpy.run_path(str(ROOT / "examples/16_glue_under_a_nozzle.py"))
    assert not path_faults(oracle_for(made["arm"], 0.065), made["space"], made["goals"], made["motion"], speed=0.01)


def test_a_positioner_turns_a_saddle_seam_under_a_torch_that_points_down():
    made = runpy.run_path(str(ROOT / "examples/15_weld_on_a_positioner.py"))
    space, weld, oracle = made["space"], made["weld"], oracle_for(made["cell"], 0.225)
    table = pinocchio.buildModelFromUrdf(str(ROOT / "examples/positioner.urdf"))
    table.frames[table.getFrameId("plate")].name = made["cell"].tools["table"]
    stand = pinocchio.SE3(np.eye(3), np.array([0.55, 0, 0]))
    oracle.model = pinocchio.appendModel(oracle.model, table, 0, stand)
    columns = [[*oracle.robot.joint_names, "tilt", "turn"].index(name) for name in list(oracle.model.names)[1:]]
    oracle.data, oracle.configuration = oracle.model.createData(), lambda q: q[:, columns]
    begin, seam = weld.marks[0][1], [pose.goals[0] for pose in made["seam"]]
    assert not path_faults(oracle, space, seam, weld, speed=0.008, begin=begin)
    assert not goal_faults(oracle, space, made["down"], weld.at(np.arange(begin, weld.duration, 0.001)))
    assert not goal_faults(oracle, space, seam[40], planners.ik(space, made["seam"][40]).q[None])


@pytest.fixture(scope="module")
def holding(ur5e):
    scene = {"jig": cspace.Sphere(0.01, at=Pose((0.4, 0.3, -0.2), rpy=(0.2, 0.1, 1)))}
    scene["part"] = cspace.Sphere(0.01, at=ur5e.fk(HOME) @ Pose((0.02, 0, 0.06), rpy=(1, 0, 0)))
    return cspace.Space(ur5e, scene).attach("part", HOME), oracle_for(ur5e)


TIP = Pose((0.45, 0.1, 0.3), rpy=(0.3, 0, 0.2))


@pytest.mark.parametrize(
    ("link", "frame"), [(None, "jig"), (None, TIP), ("part", "jig"), ("part", None), (TIP, "part")]
)
def test_every_call_takes_every_kind_of_frame(holding, link, frame):
    space, oracle = holding
    now = Pose.from_matrix(seen(oracle, space, PoseGoal((0, 0, 0), link=link, frame=frame), np.array([HOME]))[0])
    first, via, goal = (
        PoseGoal(Pose(shift) @ now, link=link, frame=frame) for shift in ((0, 0, 0), (0.03, 0.02, 0), (0.06, 0, 0))
    )
    servo = planners.Servo(space, HOME, rate=100)
    arc = planners.plan_program(space, HOME, [planners.Arc(via, goal)]).trajectory
    ends = [planners.ik(space, pickle.loads(pickle.dumps(goal))).q, planners.plan(space, HOME, goal).end, arc.end]
    ends += [
        *planners.ik_many(space, [goal]).q,
        *planners.ik_all(space, goal),
        [servo.step(goal) for _ in range(150)][-1],
    ]
    assert len(ends) > 8 and not goal_faults(oracle, space, goal, np.array(ends))
    assert misses(oracle, space, via, arc.sample(1000)[1])[:, 0].min() < 0.001
    assert not path_faults(oracle, space, [first, goal], planners.plan_line(space, HOME, goal))
    steps = [planners.Line(goal, tool_speed=0.05)]
    assert not path_faults(
        oracle, space, [first, goal], planners.plan_program(space, HOME, steps).trajectory, speed=0.05
    )


def test_frames_that_cannot_be_used_say_why(holding):
    space = holding[0]
    with pytest.raises(planners.PlanningError, match=r"unknown frame 'jog'.*the frames are 'part', 'jig'"):
        planners.plan(space, HOME, PoseGoal((0, 0, 0), frame="jog"))
    with pytest.raises(planners.PlanningError, match="no joint moves jig in the world"):
        planners.ik(space, PoseGoal((0, 0, 0), link="jig"))
    with pytest.raises(planners.PlanningError, match="a path needs a position"):
        planners.plan_line(space, HOME, PoseGoal(direction=DOWN))
    with pytest.raises(planners.UnreachableError, match=r"for part in jig.* out of reach"):
        planners.ik(space, PoseGoal((3, 0, 0), link="part", frame="jig"))


def test_a_problem_file_holds_frames(ur5e, tmp_path):
    goal = AllOf(
        PoseGoal((0.1, 0, 0), link=Pose((1, 2, 3)), frame="part"), PoseGoal(direction=DOWN, angle_tolerance=0.2)
    )
    (path := tmp_path / "goal.yaml").write_text(str(spelling.goal(ur5e, goal)))
    for old, new in zip(goal.goals, read_path_goal(read_yaml(path)).goals, strict=True):
        np.testing.assert_equal(vars(new), vars(old))


@pytest.mark.parametrize("tight", [0, 1])
def test_the_proof_of_a_deviation_is_sound_and_close(ur5e, tight):
    """A move of the joints bows away from the straight line, by as much as dense samples show."""
    motion = planners.plan(cspace.Space(ur5e), HOME, np.add(HOME, (0.3, 0.1, -0.1, 0.3, 0, 0)))
    ends = [PoseGoal(ur5e.fk(q).position, direction=ur5e.fk(q).rotation[:, 2]) for q in (motion.start, motion.end)]
    space, table, verdicts = cspace.Space(ur5e), read_poses(ends, ur5e.tool), []
    for size in np.geomspace(0.002, 0.1, 16):
        deviations = (0.1, size) if tight else (size, 0.5)
        is_proven = first_stray(ur5e, uniform_path(table, *deviations, np.inf, Pace()), motion, 0.0) is None
        verdicts.append((is_proven, not path_faults(oracle_for(ur5e), space, ends, motion, deviations)))
    proven, kept = np.transpose(verdicts)
    assert (proven <= kept).all() and 0 < proven.sum() >= kept.sum() - 1 and not kept.all()


def test_a_tolerance_gets_round_a_clamp_and_little_of_it_is_spent():
    arm = robots.load("ur5e").with_tool(cspace.Cylinder(0.008, 0.2, at=(0, 0, 0.1)), tcp=(0, 0, 0.215))
    space, oracle = (
        cspace.Space(arm, {"clamp": cspace.Sphere(0.01, at=(0.315, 0, 0.2))}, margin=0.003),
        oracle_for(arm, 0.215),
    )
    room = np.radians(15)
    seam = [PoseGoal((0.3, y, 0.1), direction=DOWN, angle_tolerance=room) for y in np.linspace(-0.1, 0.1, 21)]
    # The torch must lean by 3.4 degrees to keep its margin.
    ends = np.array([planners.ik(space, seam[10]).q, planners.plan(space, HOME, seam[10]).end])
    assert (misses(oracle, space, seam[10], ends) < (1e-4, np.radians(5))).all() and space.is_free(ends).all()
    assert misses(oracle, space, seam[0], planners.ik(space, seam[0]).q[None])[0, 1] < 1e-3
    motion = planners.follow_poses(space, None, seam, tool_speed=0.02)
    assert not path_faults(oracle, space, seam, motion, (0.001, room), 0.02)
    leans = np.degrees(misses(oracle, space, seam[0], motion.sample(100)[1])[:, 1])
    assert leans.max() < 9 and leans[[0, -1]].max() < 1


def test_a_position_tolerance_is_room_too(ur5e):
    space = cspace.Space(ur5e, {"pin": cspace.Sphere(0.01, at=(0.4, 0, 0.305))})
    q = planners.ik(space, PoseGoal(down(0.4, 0, 0.3), position_tolerance=0.08)).q
    assert space.is_free(q) and np.linalg.norm(ur5e.fk(q).position - (0.4, 0, 0.3)) < 0.06


@pytest.mark.parametrize("has_start", [True, False])
def test_a_rail_does_not_lag_until_the_elbow_is_straight(ur5e, has_start):
    arm, start = ur5e.mounted_on(robots.rail(4.5, axis=(0, 1, 0))), (0.2, *HOME)
    seam = [arm.fk(start), Pose((0, 3, 0)) @ arm.fk(start)]
    motion = planners.follow_poses(cspace.Space(arm), start if has_start else None, seam, tool_speed=0.2)
    assert np.abs(motion.sample(10)[1][:, 3]).min() > 1
