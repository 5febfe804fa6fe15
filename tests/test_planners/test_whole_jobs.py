"""Postures, whole turns, the order and the base, chosen for a whole program."""

import itertools
import logging
import pickle
import runpy

import numpy as np
import pytest

import cspace
import planners
import robots
from benchmarks.jobs import HOME, drilling_cell, holes
from planners import AnyOrder, EditScene, Line, Move, Output, Pick, Place, PoseGoal, ToolPath, Wait, plan_program
from planners.cli.main import main
from planners.goals.deadline import Deadline
from planners.programs.choosing.offers import NO_WAY
from planners.programs.choosing.search import Search
from planners.programs.choosing.tour import improved_tour
from planners.programs.step import Step
from planners.view.session import Session
from planners.view.showing import opening_on
from robots import Pose
from robots.control.loop import SimulatedClock
from robots.drivers.sim import SimDriver
from tests.helpers import PANDA_READY, ROOT, down

DOWN = (0, 0, -1)
# The planar arm meets this point with its elbow to the right, as it starts, or to the left.
POINT, START = PoseGoal((0.4, 0, 0)), (-0.5, 1.2)
POST = cspace.Sphere(0.03, at=(0.235, -0.187, 0))


@pytest.fixture(scope="module")
def plane():
    return cspace.Space(robots.planar([0.3, 0.25]))


@pytest.fixture(scope="module")
def belt():
    arm = robots.load("ur5e").with_tool(cspace.Cylinder(0.03, 0.1, at=(0, 0, 0.05)), tcp=(0, 0, 0.1))
    return cspace.Space(arm, {"belt": cspace.Box((0.5, 1.5, 0.04), at=(0.55, 0, -0.02))})


def end_of(program, number):
    return program.trajectory.at(program.steps[number].end_time)


def carton(y, layer=0):
    return cspace.Box((0.1,) * 3, at=(0.5, y, 0.05 + 0.1 * layer))


class OnlyToTheLeft(Step):
    """It tells the search nothing."""

    def motion(self, here, options):
        if here.q[1] > 0:
            raise planners.PlanningError("the elbow is to the right")
        return here.standing()


@pytest.mark.parametrize(
    "later",
    [
        [EditScene({"post": POST})],
        [EditScene({"post": POST.moved((0.12, -0.27, 0))}), Line(PoseGoal((0.3, -0.15, 0)))],
        [Wait(0.1), OnlyToTheLeft()],
    ],
    ids=["an edit", "a line after an edit", "a user's step"],
)
def test_an_early_posture_leaves_no_later_step_stuck(plane, later):
    nearest = planners.plan(plane, START, POINT).end
    with pytest.raises(planners.PlanningError):
        plan_program(plane, START, [nearest, *later])
    program = plan_program(plane, START, [POINT, *later])
    assert nearest[1] > 0 > end_of(program, 0)[1]
    assert planners.verify(plane, program)


def test_of_several_goals_it_takes_one_from_which_the_line_can_be_done(plane):
    space, goals = plane.with_scene({"post": POST.moved((0.12, -0.27, 0))}), planners.ik_all(plane, POINT, near=START)
    program = plan_program(space, START, [Move(list(goals)), Line(PoseGoal((0.3, -0.15, 0)))])
    assert goals[0, 1] > 0 > end_of(program, 0)[1]


def test_a_step_that_no_choice_helps_gives_its_own_error(plane):
    with pytest.raises(planners.UnreachableError, match=r"step 2 \(Line\)") as raised:
        plan_program(plane, START, [POINT, EditScene({}), Line(PoseGoal((0.7, 0, 0))), START])
    assert raised.value.step == 2


@pytest.mark.parametrize("sense", [1, -1])
def test_the_wrist_is_wound_back_before_a_later_step_turns_it_far(sense):
    space, poses = cspace.Space(robots.load("ur5e")), [down(0.5, 0, 0.3, sense * a) for a in np.linspace(0, 10, 21)]
    program = plan_program(space, HOME, [poses[0], EditScene({}), ToolPath(poses)])
    assert abs(end_of(program, 2) - end_of(program, 0))[5] == pytest.approx(10, abs=0.01)


def test_the_order_and_postures_are_the_best_of_all(plane):
    goals = [PoseGoal((*point, 0)) for point in [(0.4, 0.2), (-0.2, 0.3), (0.1, -0.45), (0.2, 0.1), (0.45, -0.2)]]
    rows = [[np.array(START)], *(planners.ik_all(plane, goal) for goal in goals)]
    nodes = [(item, row) for item, own in enumerate(rows) for row in range(len(own))]
    seconds = {
        (a, b): planners.plan(plane, rows[a[0]][a[1]], rows[b[0]][b[1]], profile="trapezoid").duration
        for a, b in itertools.permutations(nodes, 2)
    }
    best = min(
        sum(seconds[pair] for pair in itertools.pairwise([(0, 0), *zip(order, elbows, strict=True), (0, 0)]))
        for order in itertools.permutations(range(1, 6))
        for elbows in itertools.product(*(range(len(rows[item])) for item in order))
    )
    program = plan_program(plane, START, [AnyOrder(goals), START], profile="trapezoid")
    assert program.trajectory.duration == pytest.approx(best, rel=0.01)


@pytest.mark.parametrize("seed", range(12))
def test_a_small_tour_is_the_shortest_that_keeps_its_rules(seed):
    count, costs = 2 + seed % 6, np.random.default_rng(seed).random((4 + seed % 6,) * 2)
    rules = [(0, count - 1)] * (seed % 2)

    def length(order):
        nodes = np.array([-1, *order, count]) + 1
        return costs[nodes[:-1], nodes[1:]].sum() + 100 * any(order.index(a) > order.index(b) for a, b in rules)

    found = improved_tour(costs, range(count), rules, 300, 0, Deadline(60))
    assert length(found) == pytest.approx(min(map(length, itertools.permutations(range(count)))))


def test_sixty_holes():
    space, goals = drilling_cell(), holes()
    program = plan_program(space, HOME, [AnyOrder(goals), HOME], profile="trapezoid")
    assert program.trajectory.duration < 26
    assert (sorted(program.order), program.order[-1]) == (list(range(61)), 60)
    tools = space.robot.fk(np.array([end_of(program, number) for number in range(60)]))
    np.testing.assert_allclose(tools.position, [goal.position for goal in goals], atol=1e-4)
    np.testing.assert_allclose(tools.matrix[:, :3, 2], [goal.direction for goal in goals], atol=1e-3)
    assert planners.verify(space, program)


def drilling(ys):
    def at(y, z):
        return PoseGoal((0.5, y, z), direction=DOWN)

    return [
        [at(y, 0.25), Output("hole", y), Line(at(y, 0.2), name=f"in {y}"), Wait(0.1), Line(at(y, 0.25))] for y in ys
    ]


def test_an_items_steps_stay_together_and_its_outputs_fire_as_they_are_done(panda):
    space, ys = cspace.Space(panda), (0.1, 0.3, 0.0, 0.2)
    program = pickle.loads(
        pickle.dumps(plan_program(space, PANDA_READY, [Wait(0.1), AnyOrder(drilling(ys)), down(0.3, 0.5, 0.25)]))
    )
    assert program.order == (0, *(1 + 5 * item + step for item in (2, 0, 3, 1) for step in range(5)), 21)
    assert [name for name, _ in program.trajectory.marks] == [f"in {y}" for y in sorted(ys)]
    np.testing.assert_allclose(panda.fk(end_of(program, "in 0.3")).position, (0.5, 0.3, 0.2), atol=1e-3)
    clock = SimulatedClock()
    with SimDriver(panda, start=PANDA_READY) as driver:
        guard = planners.Replanner(space, program)
        report = planners.run_program(program, driver, outputs={"hole": lambda _: None}, clock=clock, guard=guard)
    assert report.completed
    assert [y for _, y in report.outputs] == sorted(ys)


def test_the_last_item_is_one_from_which_the_next_line_can_be_done(panda):
    space = cspace.Space(panda, {"wall": cspace.Box((0.3, 0.01, 0.2), at=(0.55, 0.15, 0.1))})
    spots = AnyOrder([down(0.5, 0, 0.15), down(0.5, 0.55, 0.15)])
    assert plan_program(space, PANDA_READY, [spots, Line(down(0.5, 0.3, 0.15))]).order == (0, 1, 2)
    assert plan_program(space, PANDA_READY, [spots, Line(down(0.5, -0.1, 0.15))]).order == (1, 0, 2)
    far = AnyOrder([down(0.5, -0.5, 0.15), down(0.5, 0.3, 0.15)])
    assert plan_program(space, PANDA_READY, [far, Line(down(0.5, 0, 0.15))]).order == (1, 0, 2)


def test_paths_and_lines_are_items_too(panda):
    seams = [ToolPath([down(x, 0, 0.3), down(x + 0.05, 0, 0.3)]) for x in (0.6, 0.4, 0.5)]
    lines = [Line(down(0.65, y, 0.3)) for y in (0.2, 0.1)]
    program = plan_program(cspace.Space(panda), PANDA_READY, [AnyOrder(seams), AnyOrder(lines)])
    assert program.order == (1, 2, 0, 4, 3)


@pytest.mark.parametrize("written", [(0, 1, 2), (1, 2, 0)])
def test_a_stack_is_taken_from_the_top_and_built_from_the_bottom(belt, written):
    space = belt.with_scene(belt.scene | {f"c{layer}": carton(-0.3, layer) for layer in range(3)})
    items = [[Pick(f"c{layer}"), Place(f"c{layer}", carton(0.3, 2 - layer).at)] for layer in written]
    program = plan_program(space, HOME, [AnyOrder(items), HOME])
    assert [program.steps[number].step.obstacle for number in program.order[:-1:2]] == ["c2", "c1", "c0"]
    np.testing.assert_allclose(program.space.scene["c0"].at.position, (0.5, 0.3, 0.25), atol=1e-3)
    assert planners.verify(space, program)


def test_a_place_is_cleared_before_it_is_used(belt):
    space = belt.with_scene(belt.scene | {"near": carton(0.1), "far": carton(-0.3)})
    items = [[Pick("near"), Place("near", carton(-0.3).at)], [Pick("far"), Place("far", carton(-0.5).at)]]
    assert plan_program(space, HOME, [AnyOrder(items)]).order == (2, 3, 0, 1)


def test_what_only_planning_shows_to_be_in_the_way_changes_the_order(belt):
    space = belt.with_scene(belt.scene | {"far": carton(-0.4)})
    items = [[Pick("far"), Place("far", carton(0.1).at)], PoseGoal((0.5, 0.1, 0.05), direction=DOWN)]
    after = PoseGoal((0.5, 0.1, 0.3), direction=DOWN)
    start = planners.ik(space, PoseGoal((0.5, -0.4, 0.3), direction=DOWN), near=HOME).q
    assert plan_program(space, start, [AnyOrder(items), after]).order == (2, 0, 1, 3)


def test_a_carton_goes_in_before_those_that_the_arm_would_have_to_reach_over():
    cell = runpy.run_path(str(ROOT / "examples/8_palletize.py"))
    items = [cell["steps"][3 * number : 3 * number + 3] for number in np.random.default_rng(0).permutation(12)]
    program = plan_program(cell["space"], HOME, [AnyOrder(items)])
    for name, carton in cell["program"].space.scene.items():
        np.testing.assert_allclose(program.space.scene[name].at.position, carton.at.position, atol=1e-3)


def test_two_items_that_each_block_the_other_are_named(belt):
    space = belt.with_scene(belt.scene | {"a": carton(0.2), "b": carton(-0.2)})
    items = [[Pick("a"), Place("a", carton(-0.2).at)], [Pick("b"), Place("b", carton(0.2).at)]]
    with pytest.raises(planners.PlanningError, match="no order was found, as neither of items 0 and 1"):
        plan_program(space, HOME, [AnyOrder(items)])


def test_items_may_be_done_with_something_in_hand(belt):
    space = belt.with_scene(belt.scene | {"sponge": carton(-0.3)})
    spots = AnyOrder([PoseGoal((0.5, y, 0.25), direction=DOWN) for y in (0.1, -0.2, 0.2, -0.05)])
    program = plan_program(space, HOME, [Pick("sponge"), spots, Place("sponge", carton(0.35).at)])
    assert program.order == (0, 2, 4, 1, 3, 5)
    np.testing.assert_allclose(program.space.scene["sponge"].at.position, (0.5, 0.35, 0.05), atol=1e-3)


def test_a_goal_for_a_held_object_is_met_whatever_grasp_the_search_expected(belt):
    space, to = belt.with_scene(belt.scene | {"box": carton(-0.3)}), Pose((0.4, 0.3, 0.3), rpy=(0, 0, 2))
    grasps = [down(0.52, -0.3, 0.1, yaw) for yaw in (0, 1.5)]
    for pick in (Pick("box"), Pick("box", grasps=grasps)):
        program = plan_program(space, HOME, [pick, PoseGoal(to, link="box"), EditScene({})])
        put = program.space.release("box", program.trajectory.end).scene["box"].at
        np.testing.assert_allclose(put.matrix, to.matrix, atol=2e-3)


def test_under_a_cap_on_the_tool_the_arm_is_not_swung_round_to_save_its_joints_time():
    space, poses = cspace.Space(robots.load("ur5e")), [down(0.2, -0.5, 0.3), down(0.5, 0, 0.3), down(0.2, 0.5, 0.3)]
    alone = planners.plan_through(space, [HOME, *poses], max_tool_speed=0.25)
    assert plan_program(space, HOME, poses, max_tool_speed=0.25).trajectory.duration <= alone.duration + 1e-6


def test_every_item_that_cannot_be_reached_is_named(plane):
    goals = [PoseGoal((x, 0, 0)) for x in (0.4, 0.6, 0.3, 0.7)]
    with pytest.raises(planners.UnreachableError, match="2 items of AnyOrder cannot be done, at steps 2, 4") as raised:
        plan_program(plane, START, [Wait(1), AnyOrder(goals)])
    assert (raised.value.step, raised.value.kind) == (2, "out of reach")
    assert "step 4 (Move) in item 3 of AnyOrder" in str(raised.value)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([], "one or more items"),
        ([POINT, []], "item 1 .* no steps"),
        ([0.1, 0.2], "joint values go in a list"),
        ([[POINT, AnyOrder([POINT])]], "another AnyOrder"),
        (POINT, "a list of items"),
    ],
)
def test_bad_items_are_refused(items, message):
    with pytest.raises(planners.PlanningError, match=message):
        AnyOrder(items)


FILE = """robot: panda
start: [0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04]
program:
  - any_order:
      - move: {at: [0.5, 0.3, 0.3], direction: [0, 0, -1]}
      - - {move: {at: [0.5, 0.1, 0.3], direction: [0, 0, -1]}, speed: 1}
        - output: {lamp: on}
  - line: {at: [0.5, 0.3, 0.4], direction: [0, 0, -1]}
"""


def test_a_file_holds_any_order_and_the_commands_and_the_viewer_take_it(tmp_path, monkeypatch, capsys, no_waiting):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.yaml").write_text(FILE)
    problem = planners.load_problem("job.yaml")
    program = problem.plan_program()
    assert program.order == (1, 2, 0, 3)
    assert (
        main(["plan", "job.yaml"])
        == main(["run", "job.yaml", "--driver", "sim", "--speed", "0.5", "--log", "log.jsonl"])
        == 0
    )
    said = capsys.readouterr().out
    assert said.index("step 2:") < said.index("step 0:") < said.index("output lamp = True")
    log = robots.FlightLog.load("log.jsonl")
    assert log.ending == "completed"
    Session(opening_on(problem.space, program)).save("saved")
    assert planners.load_problem("saved.yaml").plan_program().order == program.order
    (tmp_path / "job.yaml").write_text(FILE.replace("0.5, 0.1", "5, 0.1"))
    with pytest.raises(planners.UnreachableError, match=r"job.yaml.*\b6\b.*step 1"):
        planners.load_problem("job.yaml").plan_program()


def test_progress_is_logged(plane, caplog):
    with caplog.at_level(logging.INFO, "cspace.progress"):
        plan_program(plane, START, [AnyOrder([POINT, PoseGoal((0, 0.4, 0))])])
    assert "s of motion" in caplog.text


def test_the_best_base_is_as_good_as_any_on_a_grid(tmp_path):
    def cell(base):
        return cspace.Space(robots.planar([0.3, 0.25], base=base), {"post": cspace.Sphere(0.05, at=(0.5, 0.3, 0))})

    steps = [AnyOrder([PoseGoal((0.7, y, 0)) for y in (-0.2, 0.1, -0.05)]), START]
    found = planners.best_base(cell((0, 0, 0)), START, steps, within=[(0, -0.2, 0), (0.4, 0.2, 0)])
    durations = []
    for x, y in itertools.product((0.25, 0.3, 0.35, 0.4), (-0.2, -0.1, 0, 0.1)):
        if np.hypot(0.7 - x, max(abs(y + 0.2), abs(y - 0.1))) < 0.55:
            durations.append(plan_program(cell((x, y, 0)), START, steps).trajectory.duration)
    assert found.program.trajectory.duration < 1.03 * min(durations)
    assert planners.verify(cell(found.base), found.program)
    assert found.space.robot.digest == cell(found.base).robot.digest
    assert {site.failures for site in found.sites if site.position[0] == 0} == {(0, 1, 2)}
    found.plot().savefig(tmp_path / "bases.png")


def test_a_region_from_which_nothing_works_says_which_steps_rule_out_which_parts(plane):
    steps = [PoseGoal((-0.7, 0, 0)), PoseGoal((0.7, 0, 0))]
    with pytest.raises(planners.PlanningError) as raised:
        planners.best_base(plane, START, steps, within=[(-0.3, 0, 0), (0.3, 0, 0)])
    assert "at x from -0.3 to 0.1" in next(line for line in str(raised.value).splitlines() if "  step 1:" in line)
    assert " to 0.3, y 0" in next(line for line in str(raised.value).splitlines() if "  step 0:" in line)


@pytest.mark.parametrize(
    "within", [[(1, 0, 0), (0, 0, 0)], [(0, 0), (1, 1)], cspace.Box((1, 1, 1), at=Pose(rpy=(0, 0, 1)))]
)
def test_a_bad_region_is_refused(plane, within):
    with pytest.raises(planners.PlanningError, match="within"):
        planners.best_base(plane, START, [POINT], within=within)


@pytest.mark.parametrize("pace", [{"speed": 0.1}, {"max_tool_speed": 0.05}])
def test_a_slow_step_comes_after_its_nearest_neighbour(belt, pace):
    far, slow, near = (PoseGoal((0.5, y, 0.2), direction=DOWN) for y in (0.3, -0.3, -0.27))
    program = plan_program(belt, HOME, [AnyOrder([far, Move(slow, **pace), near]), HOME])
    assert program.order.index(1) == program.order.index(2) + 1
    assert program.trajectory.duration < 5


def test_parts_that_share_a_station_are_not_refused(belt):
    space = belt.with_scene(belt.scene | {"a": carton(0.2), "b": carton(0.0)})
    transfers = [("a", -0.3), ("a", 0.4), ("b", -0.3), ("b", 0.2)]
    items = [[Pick(name), Place(name, carton(y).at)] for name, y in transfers]
    program = plan_program(space, HOME, [AnyOrder(items), HOME])
    assert program.order == tuple(range(9))
    assert planners.verify(space, program)


def test_an_open_order_is_no_slower_than_the_written_one(belt):
    """The search takes a line for a free move, and knows nothing of its tool speed."""
    paces = (-0.27, None), (-0.3, 0.02), (0.3, None)
    lines = [Line(PoseGoal((0.5, y, 0.2), direction=DOWN), tool_speed=v) for y, v in paces]
    written = plan_program(belt, HOME, [*lines, HOME])
    assert plan_program(belt, HOME, [AnyOrder(lines), HOME]).trajectory.duration <= written.trajectory.duration


def test_what_plans_step_by_step_is_not_refused_by_the_search(plane):
    error = planners.PlanningError

    class Misleading(Wait):
        def offer(self, here, following, before):
            return before.then(self.fail), 0

        def fail(self, candidates):
            raise error("no offer")

    for first in (POINT, AnyOrder([[POINT, Misleading(0.1)]])):
        program = plan_program(plane, START, [first, Misleading(0.1), START])
        np.testing.assert_allclose(plane.robot.fk(end_of(program, 0)).position, POINT.position, atol=1e-3)
    # No clock may decide the result, so a timeout only raises.
    error = planners.PlanningTimeoutError
    with pytest.raises(error):
        plan_program(plane, START, [POINT, Misleading(0.1), START])


def test_a_site_has_a_time_on_the_planned_scale_or_else_a_failure(plane, monkeypatch):
    """Every estimate is in doubt where the base is to the left."""
    run = Search.run

    def doubting(search, effort):
        return run(search, effort) + NO_WAY * (search.offers()[0].space.robot.base.position[1] > 0)

    monkeypatch.setattr(Search, "run", doubting)
    found = planners.best_base(plane, START, [POINT, START], within=[(0, -0.1, 0), (0, 0.1, 0)], speed=0.25)
    assert found.sites[0].seconds == pytest.approx(found.program.trajectory.duration, rel=0.02)
    for site in found.sites:
        there = cspace.Space(robots.planar([0.3, 0.25], base=site.position))
        planned = plan_program(there, START, [POINT, START], speed=0.25).trajectory.duration
        assert (site.seconds, site.failures) == (pytest.approx(planned, rel=0.1), ())
