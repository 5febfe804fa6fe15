"""The straight ways of picks, and how one blends into the next."""

import pickle
import runpy

import numpy as np
import pytest
import shapely

import cspace
import planners
import robots
from benchmarks.picking import empty_bin
from planners import EditScene, Line, Pick, Place, Wait, plan_program
from planners.goals.proving import proven_backwards
from planners.programs.choosing.offers import Preference, standing_at
from planners.programs.options import read_options
from planners.programs.program import planned
from planners.programs.step import Here
from robots import Pose
from robots.control.loop import SimulatedClock
from robots.trajectory.editing import backwards
from tests.helpers import PANDA_READY, ROOT

HOME = (0, -1.57, 1.57, -1.57, -1.57, 0)
BELT = cspace.Box((0.5, 1.5, 0.04), at=(0.55, 0, -0.02))
CARTON, TO = cspace.Box((0.1,) * 3, at=(0.5, -0.3, 0.05)), (0.5, 0.3, 0.05)
ALONG_X = (0, np.pi / 2, 0)


@pytest.fixture(scope="module")
def cup(ur5e):
    return ur5e.with_tool(cspace.Cylinder(0.009, 0.2, at=(0, 0, 0.1)), tcp=(0, 0, 0.2))


@pytest.fixture(scope="module")
def belt(cup):
    return cspace.Space(cup, {"belt": BELT, "carton": CARTON})


def stops(motion):
    """Between its ends."""
    still = np.abs(motion.sample(round(2000 * motion.duration))[2]).max(axis=1) < 0.003
    return int((np.diff(still.astype(int)) == 1).sum()) - 1


def trace(robot, motion, begin=0.0, end=None):
    return robot.fk(motion.at(np.linspace(begin, motion.duration if end is None else end, 3000))).position


def two_cartons(between=(), **keywords):
    steps = [Pick("carton", **keywords), Place("carton", TO, **keywords), *between, EditScene({"next": CARTON})]
    return [*steps, Pick("next", **keywords), Place("next", (0.5, 0.198, 0.05), **keywords)]


@pytest.mark.parametrize(
    "options", [{}, {"profile": "trapezoid"}, {"max_tool_speed": 0.5}, {"speed": 0.5}, {"torque": 0.8}], ids=str
)
def test_the_arm_stops_only_to_grip_and_to_let_go(ur5e, options):
    arm = ur5e.with_tool(cspace.Cylinder(0.03, 0.1, at=(0, 0, 0.05)), tcp=(0, 0, 0.1), mass=0.5)
    space = cspace.Space(arm, {"belt": BELT, "carton": CARTON})
    steps = [step.changed(mass=1.0) if isinstance(step, Pick) else step for step in two_cartons()]
    program = plan_program(space, HOME, steps, **options)
    motion = program.trajectory
    assert stops(motion) == 4
    assert planners.verify(space, program) and pickle.loads(pickle.dumps(program)).trajectory.proof
    assert ["next" in step.space.scene for step in program.steps[:4]] == [False, False, False, True]
    tool = trace(arm, motion)
    assert np.linalg.norm(np.diff(tool, axis=0), axis=1).max() * 2999 / motion.duration <= options.get(
        "max_tool_speed", np.inf
    )
    straight = [segment for segment in motion.segments if segment.kind in ("line", "grasp")]
    for exemption in motion.proof.exemptions:
        for t in np.linspace(exemption.start, exemption.end, 9):
            assert any(segment.start - 1e-9 <= t <= segment.end + 1e-9 for segment in straight)
    for segment in straight:
        assert np.ptp(trace(arm, motion, segment.start, segment.end)[:, :2], axis=0).max() < 1e-3


@pytest.mark.parametrize(("between", "count"), [([Wait(0)], 5), ([EditScene({"carton": None})], 5)], ids=repr)
def test_a_wait_or_a_removal_still_stops_it(belt, between, count):
    assert stops(plan_program(belt, HOME, two_cartons(between)).trajectory) == count


def test_a_move_grows_out_of_a_way_out(belt):
    program = plan_program(belt, HOME, [Pick("carton"), planners.Move(HOME, blend=0.1), Place("carton", TO), HOME])
    assert stops(program.trajectory) == 2 and planners.verify(belt, program)
    np.testing.assert_allclose(program.trajectory.end, HOME)


def test_a_way_out_with_no_room_to_brake_in_ends_in_a_stop_and_is_proven(belt):
    ceiling = {"ceiling": cspace.Box((0.02, 0.1, 0.01), at=(0.465, -0.3, 0.155))}
    space = belt.with_scene(belt.scene | ceiling)
    program = plan_program(space, HOME, [Pick("carton", approach=0.0445), Place("carton", TO)])
    assert stops(program.trajectory) == 3 and program.trajectory.proof and planners.verify(space, program)


def test_a_blended_suction_pick_stops_twice_and_can_try_again(belt):
    job = planners.plan_pick(belt, HOME, "carton", TO, approach=0.15, blend=0.15)
    assert stops(job.trajectory) == 2
    answers = iter([False, None, True, None])
    with robots.connect("sim", belt.robot, start=HOME) as driver:
        report = planners.run_pick(job, driver, hold=lambda on: next(answers), clock=SimulatedClock())
    assert report and [record.state for record in report.log].count("back out") == 1


def test_all_of_an_approach_is_straight_and_at_its_own_speed(belt):
    keywords = {"approach": 0.1, "in_speed": 0.1, "out_speed": 0.2}
    motion = plan_program(belt, HOME, [Pick("carton", **keywords), Place("carton", TO, **keywords)]).trajectory
    tool = trace(belt.robot, motion)
    low = np.flatnonzero(tool[:-1, 2] < 0.199)
    assert np.abs(np.abs(tool[low, :2]) - (0.5, 0.3)).max() < 1e-3
    rises = np.diff(tool[:, 2])[low] * 2999 / motion.duration
    assert (rises.min(), rises.max()) == pytest.approx((-0.1, 0.2), rel=0.04)
    assert rises.min() >= -0.1 and rises.max() <= 0.2 and stops(motion) == 2


def test_a_line_after_a_pick_is_not_cut_short(belt):
    lifted = belt.robot.fk(plan_program(belt, HOME, [Pick("carton")]).trajectory.end)
    program = plan_program(belt, HOME, [Pick("carton"), Line(Pose((0, 0.1, 0)) @ lifted)])
    tool = trace(belt.robot, program.trajectory, program.steps[1].start_time)
    np.testing.assert_allclose(tool[[0, -1]], [(0.5, -0.3, 0.14), (0.5, -0.2, 0.14)], atol=1e-3)


@pytest.mark.parametrize("gap", [1e-4, 0, -5e-4])
@pytest.mark.parametrize("keywords", [{}, {"approach": 0.16, "blend": 0}], ids=str)
def test_a_part_slides_along_a_wall_that_it_touches(belt, gap, keywords):
    space = belt.with_scene(belt.scene | {"wall": cspace.Box((0.01, 0.3, 0.12), at=(0.555 + gap, -0.3, 0.06))})
    program = plan_program(space, HOME, [Pick("carton", **keywords), Place("carton", TO)])
    assert planners.verify(space, program)
    lifts = dict(program.trajectory.marks)["grasp"]
    x, _, z = trace(belt.robot, program.trajectory, lifts, lifts + 0.6).T
    assert x[z < 0.22].max() < 0.5 + 1.5e-4


def test_a_part_that_would_sink_into_a_wall_is_refused_at_the_place(belt):
    ledge = cspace.Box((0.02, 0.3, 0.01), at=(0.557, -0.3, 0.135))
    wall = cspace.Compound([cspace.Box((0.01, 0.3, 0.14), at=(0.555, -0.3, 0.07)), ledge])
    with pytest.raises(
        planners.PlanningError, match=r"^step 0.*'lift'.*stops 3\d mm out.*'carton' sinks further into 'wall'"
    ):
        plan_program(belt.with_scene(belt.scene | {"wall": wall}), HOME, [Pick("carton"), Place("carton", TO)])


@pytest.mark.parametrize("approach", [0.02, 0.08])
def test_a_part_leaves_a_chuck_the_way_that_the_tool_came(cup, approach):
    ring = shapely.Point(0, 0).buffer(0.1).difference(shapely.Point(0, 0).buffer(0.0256))
    chuck = cspace.Prism(ring, 0.06, at=Pose((0.66, 0, 0.3), rpy=ALONG_X))
    space = cspace.Space(
        cup, {"chuck": chuck, "part": cspace.Cylinder(0.025, 0.1, at=Pose((0.65, 0, 0.3), rpy=ALONG_X))}
    )
    job = planners.plan_pick(space, (1, *HOME[1:]), "part", (0.5, 0.3, 0.3), direction=(1, 0, 0), approach=approach)
    tool = trace(cup, job.steps["lift"])
    assert np.abs(tool[:, 1:] - (0, 0.3)).max() < 2e-4 and 0.6 - tool[-1, 0] >= max(approach - 1e-4, 0.045)


def test_a_carton_is_drawn_from_a_low_shelf_but_lifted_from_an_open_one(cup):
    shelf = {"shelf": cspace.Box((0.2, 0.6, 0.02), at=(0.7, 0, 0.29)), "carton": CARTON.moved((0.66, 0, 0.35))}
    for headroom, way in ((0.008, (-1, 0, 0)), (0.3, (0, 0, 1))):
        above = {"above": cspace.Box((0.2, 0.6, 0.02), at=(0.7, 0, 0.41 + headroom))}
        job = planners.plan_pick(
            cspace.Space(cup, shelf | above), (1, *HOME[1:]), "carton", (0.5, 0.4, 0.35), direction=(1, 0, 0)
        )
        shift = np.diff(trace(cup, job.steps["lift"])[[0, -1]], axis=0)[0]
        np.testing.assert_allclose(shift / np.linalg.norm(shift), way, atol=1e-2)


def test_a_lathe_is_unloaded_and_loaded():
    names = runpy.run_path(str(ROOT / "examples/13_tend_a_lathe.py"))
    program = names["program"]
    assert planners.verify(names["space"], program) and stops(program.trajectory) == 4
    np.testing.assert_allclose(program.space.scene["blank"].at.position, (0.65, 0, 0.3), atol=1e-5)


def test_a_bin_that_is_seen_only_in_noisy_frames_is_emptied():
    picks = empty_bin(seed=0, count=12, columns=320)
    assert len(picks) == 12 and min(pick.clearance for pick in picks) > 0


def test_suction_carries_one_carton_after_another_in_mujoco(cup):
    scene = {"belt": BELT, "carton": CARTON, "next": CARTON.moved((0.65, -0.3, 0.05))}
    program = plan_program(cspace.Space(cup, scene), HOME, [s for s in two_cartons() if not isinstance(s, EditScene)])
    with robots.connect("mujoco", cup, scene=scene, start=HOME, loose=["carton", "next"]) as driver:
        assert planners.run_program(program, driver, clock=SimulatedClock())
        np.testing.assert_allclose(driver.pose_of("next").position, (0.5, 0.198, 0.05), atol=2e-3)


@pytest.fixture(scope="module")
def two_hands(ur5e, tmp_path_factory):
    def link(name, size, z):
        box = f'<origin xyz="0 0 {z}"/><geometry><box size="{size}"/></geometry>'
        return f'<link name="{name}"><collision>{box}</collision></link>'

    parts = [link("palm", ".05 .1 .07", 0.035), '<link name="tcp"/>']
    parts += ['<joint name="t" type="fixed"><parent link="palm"/><child link="tcp"/><origin xyz="0 0 .115"/></joint>']
    for name, side, extra in (("left", 1, ""), ("right", -1, '<mimic joint="left"/>')):
        parts += [
            link(f"{name}_finger", ".02 .01 .06", 0.03),
            f'<joint name="{name}" type="prismatic"><parent link="palm"/><child link="{name}_finger"/>{extra}',
            f'<origin xyz="0 {side * 0.005} .07"/><axis xyz="0 {side} 0"/>',
            '<limit lower="0" upper=".035" velocity="2" effort="1"/></joint>',
        ]
    path = tmp_path_factory.mktemp("hand") / "hand.urdf"
    path.write_text(f'<robot name="hand">{"".join(parts)}</robot>')
    arm = ur5e
    for side in (1, -1):
        at = Pose((side * 0.035, 0, 0.06), rpy=(0, side * np.pi / 4, 0))
        arm = arm.with_tool(robots.load(path, max_acceleration=2), link=ur5e.tool, at=at)
    return cspace.Space(
        arm, {name: cspace.Cylinder(0.02, 0.1, at=(0.5, y, 0.05)) for name, y in (("a", 0), ("b", -0.3))}
    )


def test_either_of_two_grippers_picks(two_hands):
    names, home = two_hands.robot.joint_names, (*HOME, 0.035, 0.035)
    first = next(group for group, hand in two_hands.robot.grippers.items() if hand.joints[0] == names[6])
    for keywords, jaw in (({}, 7), ({"joints": names[:7]}, 6), ({"gripper": first}, 6)):
        job = planners.plan_pick(two_hands, home, "a", (0.5, 0.2, 0.05), **keywords)
        assert np.flatnonzero(job.steps["grasp"].end[6:] < 0.03).tolist() == [jaw - 6]
    with pytest.raises(planners.PlanningError, match="joints holds none that moves"):
        planners.plan_pick(two_hands, home, "a", (0.5, 0.2, 0.05), joints=first)
    both = plan_program(two_hands, home, [Pick("a"), Pick("b")])
    assert (both.trajectory.end[6:] < 0.03).all() and planners.verify(two_hands, both)


def test_either_of_two_cups_picks_and_so_does_a_cup_beside_jaws(ur5e, panda):
    arm = ur5e
    for side in (1, -1):
        at = Pose((side * 0.03, 0, 0.02), rpy=(0, side * 0.7, 0))
        arm = arm.with_tool(
            cspace.Cylinder(0.01, 0.15, at=(0, 0, 0.075)), at=at, tcp=at @ Pose((0, 0, 0.15)), link=ur5e.tool
        )
    at = Pose((0.06, 0.06, 0), rpy=(-0.9, 0.9, 0))
    mixed = panda.with_tool(
        cspace.Cylinder(0.01, 0.15, at=(0, 0, 0.075)), at=at, tcp=at @ Pose((0, 0, 0.15)), link="panda_link8"
    )
    cube = cspace.Box((0.04,) * 3, at=(0.5, -0.2, 0.02))
    for robot, home in ((arm, HOME), (mixed, (0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04))):
        space = cspace.Space(robot, {"belt": BELT, "cube": cube})
        assert len(set(robot.tools.values())) == 2
        for group, tool in robot.tools.items():
            program = plan_program(space, home, [Pick("cube", gripper=group), Place("cube", (0.5, 0.2, 0.02))])
            held = robot.fk(program.trajectory.at(dict(program.trajectory.marks)["grasp"]), tool).position
            assert np.linalg.norm(held - (0.5, -0.2, 0.03)) < 0.015 and planners.verify(space, program)


def test_a_guard_finds_a_way_round_in_the_middle_of_a_carry(belt):
    program = plan_program(belt, HOME, [Pick("carton"), Place("carton", TO)], speed=0.3)
    post = {"post": cspace.Box((0.3, 0.02, 0.1), at=(0.58, 0.05, 0.05))}
    guard = planners.Replanner(belt, program, timeout=2)
    with robots.connect("sim", belt.robot, start=HOME) as driver:

        def hold(on):
            guard.update(belt.with_scene(belt.scene | post))
            return on

        report = planners.run_program(program, driver, hold=hold, guard=guard, clock=SimulatedClock())
    assert report and "replanned" in guard.events and not planners.verify(belt.with_scene(belt.scene | post), program)


def test_a_problem_file_takes_the_ways_keywords(panda, tmp_path):
    ways = f"out_direction: [0, 1, 0], in_speed: 5cm/s, out_speed: 0.1, gripper: {next(iter(panda.groups))}"
    (tmp_path / "pick.yaml").write_text(
        "version: 1\nrobot: panda\nstart: [0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04]\n"
        "scene: {cube: {box: [0.04, 0.04, 0.04], at: [0.5, 0, 0.1]}}\n"
        f"pick: {{object: cube, to: [0.4, 0.2, 0.1], {ways}}}\n"
    )
    problem = planners.load_problem(tmp_path / "pick.yaml")
    job = planners.plan_pick(problem.space, problem.start, **problem.pick)
    np.testing.assert_allclose(trace(problem.space.robot, job.steps["lift"])[-1, :2], (0.5, 0.04), atol=1e-3)
    assert job.steps["lower"].duration > 0.8 > job.steps["retreat"].duration > 0.4


def test_a_preferred_choice_is_planned_if_it_was_made_for_the_same_task(belt):
    pick, place = Pick("carton"), Place("carton", TO)
    space, options = read_options(belt)
    here = Here(space, np.array(HOME) + 0.3, options)
    choices = pick.offer(here, [place], standing_at(space, here.q, True))[0].choices
    assert len(choices) > 1
    pick = pick.changed(preferred=Preference(choices[-1], choices[-1].before_pick))
    elsewhere = planned(belt, HOME, [pick, Place("carton", (0.5, 0.2, 0.05)).changed(number=1)], {})
    np.testing.assert_allclose(elsewhere.space.scene["carton"].at.position, (0.5, 0.2, 0.05), atol=1e-3)
    motion = planned(belt, HOME, [pick, place.changed(number=1)], {}).trajectory
    marks = dict(motion.marks)
    np.testing.assert_allclose(
        motion.at([marks["grasp"], marks["lower"]]), [choices[-1].pick, choices[-1].place], atol=1e-9
    )


@pytest.mark.parametrize("max_tool_speed", [0.3, 0.2, None])
def test_a_slide_onto_a_shelf_is_proven_in_the_direction_that_it_is_played(panda, max_tool_speed):
    x, y, z = 0.835069, 0.079119, 0.432733
    scene = {
        "shelf": cspace.Box((0.25, 0.5, 0.02), at=(x, 0, z - 0.05)),
        "above": cspace.Box((0.25, 0.5, 0.02), at=(x, 0, z + 0.13)),
        "tin": cspace.Box((0.04, 0.04, 0.08), at=(x - 0.02, y, z)),
    }
    space = cspace.Space(panda, scene)
    place = Place("tin", Pose((x - 0.05, -y, z)), in_speed=0.1, approach=0.12, max_tool_speed=max_tool_speed)
    program = plan_program(space, PANDA_READY, [Pick("tin", direction=(1, 0, 0)), place])
    assert planners.verify(space, program)
    slide = program.trajectory.proof.exemptions[-2]
    held = program.steps[1].space.held["tin"].at.matrix
    frames = panda.fk(program.trajectory.at(np.linspace(slide.start, slide.end, 500))).matrix @ held
    corners = np.array([(a, b, -0.04, 1) for a in (-0.02, 0.02) for b in (-0.02, 0.02)]).T
    assert slide.pairs == (("tin", "shelf"),) and (frames @ corners)[:, 2].min() > z - 0.04 - 1e-4


def test_a_motion_that_touches_loses_its_proof_when_it_is_reversed(belt):
    job = planners.plan_pick(belt, HOME, "carton", TO)
    assert backwards(job.steps["transport"]).proof and not backwards(job.steps["lift"]).proof
    assert planners.verify(job.spaces["lift"], proven_backwards(job.spaces["lift"], job.steps["lift"]))


@pytest.mark.parametrize(("x", "z"), [(0.65, 0.3), (0.7, 0.3), (0.75, 0.35)])
def test_an_object_is_placed_as_exactly_as_the_arm_can(panda, x, z):
    scene = {"tin": cspace.Box((0.04, 0.04, 0.08), at=(0.78, 0.1, 0.42))}
    steps = [Pick("tin", direction=(1, 0, 0)), Place("tin", to := Pose((x, -0.1, z)))]
    miss = to.inverse() @ plan_program(cspace.Space(panda, scene), PANDA_READY, steps).space.scene["tin"].at
    assert np.linalg.norm(miss.rotvec) < 1e-5 and np.linalg.norm(miss.position) < 1e-6
