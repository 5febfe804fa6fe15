"""When a margin gives way, and when it does not. A ball on an x-y-z stage makes each gap a closed form."""

import pickle
import re

import numpy as np
import pytest

import cspace
import planners
import robots
from planners import Line, PoseGoal
from tests.helpers import PANDA_READY, UR_HOME, collision, down, joint, link, write_urdf

RADIUS = 0.03
# Its face is where the ball's centre is at x = 0.
WALL = {"walkway": cspace.Box((1, 8, 8), at=(0.5 + RADIUS, 0, 0))}


def stage(folder, **options):
    slides = [joint(f"j{i}", f"l{i}", f"l{i + 1}", "prismatic", axis=np.eye(3)[i], limits=(-2, 2)) for i in range(3)]
    links = [link("l0"), link("l1"), link("l2"), link("l3", collision(f'<sphere radius="{RADIUS}"/>'))]
    return robots.load(write_urdf(folder, *links, *slides), max_acceleration=2, **options)


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    return stage(tmp_path_factory.mktemp("stage"))


@pytest.fixture(scope="module")
def guarded(ball):
    return cspace.Space(ball, WALL, margin=0.2)


def poses_of(motion):
    return motion.at(np.linspace(0, motion.duration, 2000))


def straight(robot, *poses):
    return planners.trapezoid(
        np.array(poses), robot.max_velocity, robot.max_acceleration, joint_names=robot.joint_names
    )


CLEAR, INSIDE = [-0.5, 0, 0], [-0.1, 0, 0]
WAYS_TO_END_INSIDE = {
    "plan": lambda space: planners.plan(space, CLEAR, INSIDE),
    "a list of goals": lambda space: planners.plan(space, CLEAR, [INSIDE, [-0.1, 1, 0]]),
    "a goal for the tool": lambda space: planners.plan(space, CLEAR, PoseGoal(INSIDE)),
    "from a start that is inside too": lambda space: planners.plan(space, INSIDE, [-0.1, 0.02, 0]),
    "a waypoint": lambda space: planners.plan_through(space, [CLEAR, INSIDE, CLEAR]),
    "a blended waypoint": lambda space: planners.plan_through(space, [CLEAR, PoseGoal(INSIDE), CLEAR], blend=0.01),
    "back to the start": lambda space: planners.plan_through(space, [INSIDE, CLEAR, INSIDE]),
    "a line": lambda space: planners.plan_line(space, CLEAR, PoseGoal(INSIDE)),
    "a line along it": lambda space: planners.plan_line(space, INSIDE, PoseGoal((-0.1, 0.5, 0))),
    "between lines": lambda space: planners.plan_through(space, [CLEAR, Line(PoseGoal(INSIDE)), Line(PoseGoal(CLEAR))]),
    "a path's first pose": lambda space: planners.follow_poses(space, None, [PoseGoal(INSIDE), PoseGoal(CLEAR)]),
    "a recording": lambda space: planners.follow(space, [CLEAR, INSIDE]),
    "a search": lambda space: planners.rrt_connect(space, CLEAR, INSIDE),
    "shorten": lambda space: planners.shorten(space, cspace.JointPath([CLEAR, INSIDE])),
    "ik": lambda space: planners.ik(space, PoseGoal(INSIDE), CLEAR),
}


@pytest.mark.parametrize("way", WAYS_TO_END_INSIDE)
def test_a_goal_inside_a_safety_distance_is_refused(guarded, way):
    with pytest.raises(planners.PlanningError, match=r"'l3' is 100\.0 mm from 'walkway'") as refusal:
        WAYS_TO_END_INSIDE[way](guarded)
    assert (refusal.value.obstacle, refusal.value.limit) == ("walkway", 0.2)


def test_both_ways_out_that_the_refusal_names_work(ball, guarded):
    with pytest.raises(planners.PlanningError, match=r"101 mm further off.*margins={\('l3', 'walkway'\): 0.025}"):
        planners.plan(guarded, CLEAR, INSIDE)
    assert planners.plan(guarded, CLEAR, [-0.201, 0, 0]).proof.reliefs == ()
    assert planners.plan(cspace.Space(ball, WALL, margin=0.2, margins={("l3", "walkway"): 0.025}), CLEAR, INSIDE).proof


@pytest.mark.parametrize("seed", range(5))
def test_a_start_inside_a_safety_distance_comes_no_nearer_and_soon_regains_it(guarded, seed):
    motion = planners.plan(guarded, [-0.026, -1, 0], [-0.202, 1.5, 0], seed=seed)
    q = poses_of(motion)
    assert -q[:, 0].max() >= 0.025
    assert np.linalg.norm(q[q[:, 0] > -0.2] - q[0], axis=1).max() < 2 * 0.174
    assert re.search(r"'l3' keeps only 25.0 mm from 'walkway' within 0\.\d+ m of the start", repr(motion))
    for derived in (motion, motion.braking(0.1, 2.0), pickle.loads(pickle.dumps(motion))):
        assert planners.verify(guarded, derived)


def test_a_start_deep_in_a_slot_may_leave_it(ball):
    walls = {f"wall{side}": cspace.Box((0.1, 1.2, 8), at=(side * (0.05 + RADIUS + 0.003), 0, 0)) for side in (-1, 1)}
    q = poses_of(planners.plan(cspace.Space(ball, walls), [0, 0.2, 0], [0, 1, 0]))
    assert np.abs(q[q[:, 1] < 0.6, 0]).max() <= 0.00076


@pytest.mark.parametrize("margin", [0.005, 0.025])
def test_working_clearance_gives_way_only_near_the_goal(ball, margin):
    motion = planners.plan(cspace.Space(ball, WALL, margin=margin), [-margin - 0.002, -1.5, 0], [-0.002, 1, 0])
    q = poses_of(motion)
    assert -q[:, 0].max() >= 0.0015
    assert np.linalg.norm(q[q[:, 0] > -margin] - q[-1], axis=1).max() <= 0.1
    assert "near a goal" in repr(motion)


@pytest.mark.parametrize(
    ("poses", "passes"),
    [
        ([INSIDE, CLEAR], True),
        ([INSIDE, INSIDE], True),
        ([CLEAR, INSIDE], False),
        ([INSIDE, [-0.09, 0, 0], CLEAR], False),
        ([INSIDE, [-0.1, 0.05, 0]], False),
        ([INSIDE, [-0.1, 1, 0], [-0.5, 1, 0]], False),
        ([INSIDE, CLEAR, INSIDE], False),
        ([INSIDE, CLEAR, INSIDE, CLEAR], False),
    ],
)
def test_verify_holds_another_tools_motion_to_the_same_rules(ball, guarded, poses, passes):
    assert bool(planners.verify(guarded, straight(ball, *poses))) == passes


def test_reliefs_that_were_due_with_a_small_margin_are_not_with_a_safety_distance(ball, guarded):
    tour = planners.plan_through(cspace.Space(ball, WALL), [CLEAR, [-0.002, 0, 0], CLEAR])
    assert planners.verify(guarded, tour).violations[0].obstacle == "walkway"


def test_a_carriage_keeps_the_gap_that_it_has_over_its_floor(ur5e):
    riding = ur5e.mounted_on(robots.rail(2.0), at=(0, 0, 0.05))
    space = cspace.Space(riding, {"floor": cspace.Box((9, 9, 0.1), at=(0, 0, -0.05))}, margin=0.08)
    motion = planners.plan(space, [0, *UR_HOME], [2, 1, *UR_HOME[1:]])
    assert {(r.link, r.reason, round(r.margin, 3)) for r in motion.proof.reliefs} == {
        ("base_link_inertia", "unavoidable", 0.049)
    }
    assert planners.verify(space, motion)


CUBE = {"table": cspace.Box((0.6, 1.2, 0.04), at=(0.65, 0, -0.02)), "cube": cspace.Box((0.04,) * 3, at=(0.5, 0, 0.02))}


@pytest.mark.parametrize("blend", [0, 0.02])
def test_a_pick_brings_the_hand_the_object_and_its_support_together(panda, blend):
    job = planners.plan_pick(cspace.Space(panda, CUBE, margin=0.06), PANDA_READY, "cube", (0.5, 0.3, 0.02), blend=blend)
    assert {relief.reason for relief in job.trajectory.proof.reliefs} == {"contact"}
    assert all(planners.verify(job.spaces[name], step) for name, step in job.steps.items())
    assert "keeps only" in repr(job)


@pytest.mark.parametrize("to", [(0.5, 0.3, 0.02), (0.5, 0.399, 0.02)])
def test_a_pick_does_not_go_inside_the_safety_distance_of_anything_else(panda, to):
    fence = {"fence": cspace.Box((1, 0.02, 0.03), at=(0.5, 0.43, 0.015))}
    with pytest.raises(planners.PlanningError, match="'fence', inside a safety distance"):
        planners.plan_pick(cspace.Space(panda, CUBE | fence, margins={"fence": 0.15}), PANDA_READY, "cube", to)


def test_a_grasp_and_setting_down_that_are_planned_by_hand_are_contact_too(panda):
    space = cspace.Space(panda, CUBE, margin=0.04)
    grasp = planners.plan(space, PANDA_READY, PoseGoal(down(0.5, 0, 0.025))).end
    holding = space.attach("cube", grasp)
    carry = planners.plan(holding, grasp, {"panda_joint1": grasp[0] + 0.5})
    assert planners.verify(holding, carry)
    with pytest.raises(planners.PlanningError, match="'table', inside a safety distance"):
        planners.plan(holding, grasp, PoseGoal(down(0.5, 0.2, 0.045)))


def test_a_load_that_touches_a_wall_is_not_set_down_on_it(ball):
    load = {"load": cspace.Box((0.1, 0.1, 0.1), at=(-0.42, 0, 0))}
    holding = cspace.Space(ball, WALL | load, margins={("load", "walkway"): 0.2}).attach("load", CLEAR)
    with pytest.raises(planners.PlanningError, match="safety distance"):
        planners.plan(holding, CLEAR, [-0.1, 0, 0])


# Separate arms, and an arm and itself


@pytest.fixture(scope="module")
def two_balls(tmp_path_factory):
    return robots.combine({side: stage(tmp_path_factory.mktemp(side)) for side in ("left", "right")})


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, 0.005),
        ({"margin": 0.1}, 0.1),
        ({"margin": 0.1, "self_margin": 0}, 0.1),
        ({"self_margin": 0.03}, 0.03),
        ({"margins": {"left": 0.05}}, 0.05),
        ({"margin": 0.1, "margins": {("left", "right"): 0.002}}, 0.002),
    ],
)
def test_separate_arms_and_what_they_hold_keep_the_margin(two_balls, options, kept):
    space = cspace.Space(two_balls, {"load": cspace.Sphere(0.1, at=(1, 0, 0))}, **options)
    holding = space.attach("load", [0, 0, 0, 1, 0, 0], link="right/l3")
    for one, reach in ((space, 2 * RADIUS), (holding, RADIUS + 0.1)):
        near = [[0, 0, 0, 0, reach + kept + spare, 0] for spare in (-0.0001, 0.0011)]
        assert one.is_free(near).tolist() == [False, True]
    q = poses_of(planners.plan(space, [0, 2 * RADIUS + 2e-4, 0, -0.5, 0, 0], [0.5, 0, 0], joints="right"))
    assert np.linalg.norm(q[:, :3] - q[:, 3:], axis=1).min() >= 2 * RADIUS + kept


def test_an_idle_arm_inside_a_safety_distance_does_not_stop_the_other(two_balls):
    space = cspace.Space(two_balls, WALL, margins={"walkway": 0.2})
    motion = planners.plan_through(space, [[*INSIDE, -1, 0, 0], [*INSIDE, -1, 1, 0], [*INSIDE, -1, 0, 1]])
    assert (poses_of(motion)[:, :3] == INSIDE).all()
    assert planners.verify(space, motion)


def test_a_hand_over_is_contact_that_was_asked_for(panda):
    cell = robots.combine(
        {"left": panda, "right": robots.load("panda", base=robots.Pose((1.2, 0, 0), rpy=(0, 0, np.pi)))}
    )
    give = PoseGoal(robots.Pose((0.6, 0, 0.65), rpy=(0, np.pi / 2, 0)))
    space = cspace.Space(cell, {"bar": cspace.Box((0.03, 0.03, 0.24), at=(0.6, 0, 0.6))}, margin=0.04)
    q = planners.plan(space, [*PANDA_READY] * 2, give, joints="left").end
    receive = PoseGoal(robots.Pose((0.6, 0, 0.52), rpy=(0, -np.pi / 2, 0)))
    motion = planners.plan(space.attach("bar", q), q, receive, joints="right")
    assert {relief.reason for relief in motion.proof.reliefs} == {"contact"}


def scara(folder, gap):
    """Its forearm passes `gap` over a plate on its base, and can touch nothing."""
    links = [
        link("base", collision('<box size="0.1 0.1 0.02"/>', (0, 0, -0.02 - gap))),
        link("upper", collision('<box size="0.3 0.04 0.02"/>', (0.15, 0, 0.03))),
        link("fore", collision('<box size="0.3 0.04 0.02"/>', (0.15, 0, 0))),
    ]
    joints = joint("shoulder", "base", "upper"), joint("elbow", "upper", "fore", "continuous", xyz=(0.3, 0, 0))
    return robots.load(write_urdf(folder, *links, *joints), max_acceleration=2)


def test_a_pair_that_is_built_closer_keeps_a_share_of_its_gap(tmp_path):
    arm, over_the_base = scara(tmp_path, 0.002), [0, np.pi]
    assert cspace.Space(arm).is_motion_free([0, 0], [0, 6])
    assert planners.plan(cspace.Space(arm), [0, 0], over_the_base).proof.self_margin == pytest.approx(
        0.0015, abs=1.1e-4
    )
    assert not cspace.Space(arm, self_margin=0.005).is_free(over_the_base)


@pytest.mark.parametrize("name", ["ur5e", "panda", "so101"])
@pytest.mark.parametrize(("margin", "kept"), [(0.002, 0.002), (0.005, 0.005), (0.1, 0.005)])
def test_an_arm_keeps_its_margin_from_itself_up_to_5_mm(name, margin, kept):
    arm = robots.load(name)
    space, poses = (
        cspace.Space(arm, margin=margin),
        np.random.default_rng(0).uniform(arm.lower, arm.upper, (300, len(arm.lower))),
    )
    gaps = np.array([min([0.01, *(near.distance for near in space.distances(q, 0.01))]) for q in poses])
    free = space.is_free(poses)
    assert gaps[free].min() >= kept and gaps[~free].max() <= kept + 0.001 and space.self_margin == kept


@pytest.fixture
def bare_flange(tmp_path):
    links = link("base"), link("fore", collision('<box size="0.3 0.04 0.04"/>', (0.15, 0, 0))), link("flange")
    joints = joint("elbow", "base", "fore"), joint("wrist", "fore", "flange", xyz=(0.34, 0, 0), limits=(-3.1, 3.1))
    return [*links, *joints]


def test_a_load_keeps_clear_of_its_arm_unless_it_is_held_closer(tmp_path, bare_flange):
    arm = robots.load(write_urdf(tmp_path, *bare_flange), tool="flange")
    disc = cspace.Space(arm, {"disc": cspace.Cylinder(0.038, 0.02, at=(0.34, 0, 0))}).attach("disc", [0, 0])
    assert disc.is_free([[0, 0], [0, 3.1]]).all()
    long = cspace.Space(arm, {"rod": cspace.Sphere(0.01, at=(0.54, 0, 0))}).attach("rod", [0, 0])
    passing = [[0, np.pi - np.arcsin((0.03 + gap) / 0.2)] for gap in (0.004, 0.007)]
    assert long.is_free(passing).tolist() == [False, True]


@pytest.mark.parametrize("is_in_the_file", [False, True])
def test_a_tool_on_a_bare_flange_is_checked_against_the_link_before_it(tmp_path, bare_flange, is_in_the_file):
    if is_in_the_file:
        blade = (
            link("tool", collision('<box size="0.2 0.02 0.02"/>', (0.1, 0, 0))),
            joint("on", "flange", "tool", "fixed"),
        )
        arm = robots.load(write_urdf(tmp_path, *bare_flange, *blade))
    else:
        blade = cspace.Box((0.2, 0.02, 0.02), at=(0.1, 0, 0))
        arm = robots.load(write_urdf(tmp_path, *bare_flange)).with_tool(blade, link="flange")
    assert cspace.Space(arm).is_free([[0, 0], [0, 3.1]]).tolist() == [True, False]


def test_a_load_that_is_lifted_from_a_table_soon_regains_a_safety_distance(ur5e):
    arm = ur5e.with_tool(cspace.Box((0.06, 0.06, 0.12), at=(0, 0, 0.06)), tcp=(0, 0, 0.12))
    start, goal = (planners.ik(arm, down(*at), UR_HOME).q for at in ((0.42, 0, 0.09), (0.3, 0.7, 0.3)))
    scene = {
        "table": cspace.Box((1.4, 2, 0.04), at=(0, 0, -0.03)),
        "walkway": cspace.Box((0.5, 4, 3), at=(1.05, 0, 0.5)),
        "box": cspace.Box((0.3, 0.1, 0.1), at=(0.5, 0, 0.04)),
    }
    holding = cspace.Space(arm, scene, margins={"walkway": 0.25}).attach("box", start)
    q = poses_of(planners.plan(holding, start, goal))
    tool = arm.fk(q[holding.clearance(q, to="walkway") < 0.249]).position
    assert np.linalg.norm(tool - tool[0], axis=1).max() < 0.22


def test_a_margin_on_a_link_that_cannot_move_is_refused(ur5e):
    with pytest.raises(cspace.SpaceError, match=r"cannot move.*\('arm', 'base_link_inertia'\)"):
        cspace.Space(ur5e, margins={"base_link_inertia": 0.1})


def test_an_object_that_was_put_down_keeps_its_mass(panda):
    space = cspace.Space(panda, {"bar": cspace.Sphere(0.01, at=panda.fk(PANDA_READY))}).attach(
        "bar", PANDA_READY, mass=30
    )
    with pytest.raises(planners.PlanningError, match="30 kg"):
        planners.plan(space.release("bar", PANDA_READY).attach("bar", PANDA_READY), PANDA_READY, {"panda_joint1": 1})


def test_a_path_with_no_start_leaves_no_idle_arm_inside_a_safety_distance():
    arms = {name: robots.planar([0.3, 0.25], max_acceleration=5, base=(x, 0, 0)) for name, x in (("a", -2), ("b", 0))}
    walkway = {"walkway": cspace.Box((0.1, 2, 1), at=(0.7, 0, 0))}
    space = cspace.Space(robots.combine(arms), walkway, margins={"walkway": 0.2})
    with pytest.raises(planners.PlanningError, match="safety distance"):
        planners.follow_poses(space, None, [planners.PoseGoal((-1.6, y, 0)) for y in (0, 0.1)])
