"""Refusals of goals for the tool: what is proven is true, and no refusal costs much."""

import copy
import pickle

import numpy as np
import pytest

import cspace
import planners
import robots
from benchmarks.serial_arms import serial_arm
from planners import PoseGoal
from planners.inverse_kinematics import refusals, solver
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import read_poses
from tests.helpers import PANDA_READY, UR_HOME, down

TABLE = {"table": cspace.Box((0.8, 1, 0.04), at=(0.65, 0, -0.02))}
DOWN = (0, 0, -1)


@pytest.fixture
def attempts(monkeypatch):
    """Counts those that are made in lanes."""
    counts, real = [], solver.solve_rows
    monkeypatch.setattr(solver, "solve_rows", lambda *given: counts.append(len(given[-1])) or real(*given))
    return counts


@pytest.fixture(scope="module")
def holding(panda):
    space = cspace.Space(panda, TABLE | {"block": cspace.Box((0.04, 0.04, 0.1), at=(0.5, 0, 0.05))})
    grasp = planners.ik(space, down(0.5, 0, 0.08), PANDA_READY).q
    return space.attach("block", grasp), grasp


def refusal(*given, **keywords):
    with pytest.raises(planners.UnreachableError) as error:
        planners.ik(*given, **keywords)
    return error.value


@pytest.mark.parametrize("goal", [down(0.5, 0, 0.22), PoseGoal((0.5, 0, 0.22), direction=DOWN)])
def test_a_hand_in_a_block_is_a_proof(panda, attempts, goal):
    space = cspace.Space(panda, {"block": cspace.Box((0.1, 0.1, 0.1), at=(0.5, 0, 0.3))})
    error = refusal(space, goal, PANDA_READY)
    assert sum(attempts) <= 32
    assert "proven for every posture" in str(error)
    assert (error.kind, error.obstacle, error.value) == ("collision", "block", 0)
    assert cspace.Contact(error.link, "block", 0.0) in space.contacts(error.configuration)


def test_the_hand_is_proven_to_touch_meshes_and_clouds(panda):
    corners = np.array([(0, -1, -1), (0, 1, -1), (0, 0, 1)]) * 0.3
    sheet = cspace.Mesh(corners, [(0, 1, 2)], at=(0.5, 0, 0.3))
    cloud = cspace.PointCloud(np.random.default_rng(0).normal((0.5, 0, 0.3), 0.03, (500, 3)), 0.005)
    for shape in (sheet, cloud):
        assert "proven" in str(refusal(cspace.Space(panda, {"it": shape}), down(0.5, 0, 0.22), PANDA_READY))


def test_what_a_spin_a_tolerance_or_the_fingers_can_mend_is_not_proven(panda):
    fin = cspace.Space(panda, {"fin": cspace.Box((0.01, 0.01, 0.2), at=(0.5, 0.08, 0.2))})
    assert "proven" in str(refusal(fin, down(0.5, 0, 0.2), PANDA_READY))
    assert fin.is_free(planners.ik(fin, PoseGoal((0.5, 0, 0.2), direction=DOWN), PANDA_READY).q)
    assert fin.is_free(planners.ik(fin, PoseGoal(down(0.5, 0, 0.2), position_tolerance=0.05), PANDA_READY).q)
    allowed = fin.with_scene(fin.scene, allow=[("panda_hand", "fin")])
    assert planners.ik(allowed, down(0.5, 0, 0.2), PANDA_READY)

    cube = cspace.Space(panda, {"cube": cspace.Box((0.03,) * 3, at=(0.5, 0, 0.2))})
    shut = [*PANDA_READY[:7], 0.0]
    assert "finger" in refusal(cube, down(0.5, 0, 0.2), shut).link
    assert planners.ik(cube, down(0.5, 0, 0.2), PANDA_READY)
    assert planners.ik(cube, planners.AllOf(down(0.5, 0, 0.2), {"panda_finger_joint1": 0.04}), shut)


@pytest.mark.parametrize("spins", [False, True])
def test_no_goal_that_a_free_pose_meets_is_proven_blocked(panda, spins):
    """The proof starts from another pose within the goal's tolerances, which mostly touches something."""
    random, proofs = np.random.default_rng(0), 0
    active = IkSolver(panda, PoseGoal((0, 0, 0))).active
    for _ in range(60):
        q = PANDA_READY + random.uniform(-0.5, 0.5, 8) * active
        at = panda.fk(q)
        places = at @ random.normal((0, 0, -0.05), 0.08, (25, 3))
        scene = {f"box{i}": cspace.Box(random.uniform(0.005, 0.08, 3), at=place) for i, place in enumerate(places)}
        hit = {contact.other for contact in cspace.Space(panda, scene, margin=0).contacts(q)}
        space = cspace.Space(panda, {name: scene[name] for name in scene.keys() - hit}, margin=0)
        shift, turn = random.normal(0, 0.015, 3), random.normal(0, 0.1, 3)
        moved = at @ robots.Pose(shift, rotvec=turn) @ robots.Pose(rpy=(0, 0, spins * random.uniform(-3, 3)))
        target = {"target": moved.position, "direction": moved.rotation[:, 2]} if spins else {"target": moved}
        found = IkSolver(panda, PoseGoal(moved)).solve(q, attempts=range(50))
        wide = PoseGoal(**target, position_tolerance=np.linalg.norm(shift), angle_tolerance=np.linalg.norm(turn))
        if found.solved:
            refusals.require_room_for_hand(space, wide, active, found)
            try:
                refusals.require_room_for_hand(space, PoseGoal(moved), active, found)
            except planners.UnreachableError:
                proofs += 1
    assert proofs > 10


def test_a_held_object_may_rest_but_not_sink(holding, attempts):
    space, grasp = holding
    goals = [down(0.5, 0.2, z) for z in (0.09, 0.08, 0.0785, 0.07)]
    for goal in goals[:3]:
        planners.ik(space, goal, grasp)
    assert not attempts
    error = refusal(space, goals[3], grasp)
    assert (error.link, error.obstacle, "proven" in str(error)) == ("block", "table", True)
    assert planners.ik_many(space, goals, grasp).solved.tolist() == [True, True, True, False]


def test_a_target_beyond_the_stretch_needs_no_attempts(ur5e, attempts):
    far, wrist = refusal(ur5e, down(1.2, 0, 0.2)), refusal(ur5e, robots.Pose((0.95, 0, 0.16), rpy=(0, -1.57, 0)))
    assert not attempts
    assert (far.kind, wrist.kind) == ("out of reach", "orientation")
    assert "proven" in str(far)
    assert "proven to put the wrist" in str(wrist)


@pytest.mark.parametrize("kinds", ["RRRRRR", "PRRRRRR", "PPPRRR", "RRPRRR", "RRRP", "PP", "R"])
def test_nothing_that_an_arm_reaches_is_proven_out_of_reach(tmp_path, kinds):
    random = np.random.default_rng(len(kinds))
    arm = serial_arm(tmp_path, random.normal(size=(len(kinds), 3)), random.normal(0, 0.2, (len(kinds) + 1, 3)), kinds)
    q = np.clip(random.uniform(1.2 * arm.lower, 1.2 * arm.upper, (3000, len(kinds))), arm.lower, arm.upper)
    table = read_poses(arm.fk(q), arm.tool)
    solving = IkSolver(arm, table.strictest())
    stretched = table.targets.only(np.arange(len(q)))
    stretched.frames[:, :, 3] *= 3
    ends = solving.solve_each(q, stretched._replace(modes=0 * stretched.modes))[0]
    table = table.followed_by(read_poses(arm.fk(ends), arm.tool))
    table.targets.modes[:] = random.integers(3, size=2 * len(q))
    shifts = random.normal(0, 0.01, (2 * len(q), 3))
    table.targets.frames[:, :, 3] += shifts
    table.tolerances[:, 0] = np.linalg.norm(shifts, axis=1)
    assert not solving.out_of_reach(q[0], table.targets, table.tolerances).any()
    assert solving.out_of_reach(q[0], stretched).mean() > 0.2


def test_joints_limits_what_moves_and_so_the_reach(tmp_path):
    arm = serial_arm(
        tmp_path, [(1, 0, 0), (0, 0, 1), (0, 0, 1)], [(0, 0, 0), (0, 0, 0), (0.3, 0, 0), (0.2, 0, 0)], "PRR"
    )
    goals, near, joints = [PoseGoal((0.9, 0.1, 0)), PoseGoal((0.4, 0.1, 0))], [0.1, 0, 1], ["joint2", "joint3"]
    assert planners.ik_many(arm, goals, near).solved.all()
    found = planners.ik_many(arm, goals, near, joints=joints)
    assert (found.solved.tolist(), found.q[1, 0]) == ([False, True], 0.1)
    assert planners.ik(arm, goals[1], near, joints=joints).q[0] == 0.1
    assert "proven" in str(refusal(arm, goals[0], near, joints=joints))
    assert "proven" in str(refusal(arm, PoseGoal((0, 0.501, 0)), near))
    assert planners.ik(arm, planners.AllOf(goals[0], {"joint1": 0.5}), [0.1, 0, 0], joints=[*joints, "joint1"])
    with pytest.raises(planners.PlanningError, match="unknown group or joint 'rail'"):
        planners.ik_many(arm, goals, joints="rail")


def test_ik_and_ik_many_solve_the_same_poses(ur5e):
    space = cspace.Space(ur5e, TABLE | {"roof": cspace.Box((0.5, 1, 0.02), at=(0.6, 0, 0.3))})
    places = np.random.default_rng(0).uniform((0.1, -0.6, -0.002), (1.0, 0.6, 0.01), (60, 3))
    places[::3, 2] *= 40
    goals = [PoseGoal(down(*at)) if row % 2 else PoseGoal(at, direction=DOWN) for row, at in enumerate(places)]
    found = planners.ik_many(space, goals, UR_HOME, seed=5)
    for goal, solved in zip(goals, found.solved, strict=True):
        assert planners.ik(space, goal, UR_HOME, seed=5) if solved else refusal(space, goal, UR_HOME, seed=5)
    assert 0 < space.is_free(found.q[found.solved]).sum() < found.solved.sum() < len(goals)


def test_an_error_is_explained_only_when_it_is_read(ur5e, monkeypatch):
    calls, real = [], refusals.nearest_miss
    monkeypatch.setattr(refusals, "nearest_miss", lambda *given: calls.append(1) or real(*given))
    near = np.array(UR_HOME)
    with pytest.raises(planners.UnreachableError) as error:
        planners.plan(cspace.Space(ur5e), near, down(2, 0, 0))
    assert (error.value.kind, calls) == ("out of reach", [])
    near[:] = np.nan
    assert error.value.value == pytest.approx(1.0, abs=0.05)
    assert error.value.args == (str(error.value),)
    assert calls == [1]


@pytest.mark.parametrize("through", [copy.copy, lambda error: pickle.loads(pickle.dumps(error))])
@pytest.mark.parametrize("goal", [down(2, 0, 0), down(0.5, 0, -0.01), PoseGoal((0.5, 0, -0.02))])
def test_an_unread_error_is_sent_whole_and_without_its_space(ur5e, through, goal):
    space = cspace.Space(ur5e, TABLE)
    sent, read = through(refusal(space, goal)), refusal(space, goal)
    assert (type(sent), repr(sent)) == (planners.UnreachableError, repr(read))
    np.testing.assert_equal(vars(sent), vars(read))
    assert len(pickle.dumps(refusal(space, goal))) < 1500
