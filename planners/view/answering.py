"""Planning the viewer's problem, of whatever kind, and saying what was done."""

import itertools
from dataclasses import replace

import numpy as np

from cspace.maps.map import Map
from cspace.path import JointPath
from cspace.space import Space, validator_of
from cspace.validation.swept import terms_in
from planners.coordination.coordinating import coordinate
from planners.coordination.schedule import Schedule
from planners.errors import PlanningError, UnreachableError
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.contact_escape import pose_fault
from planners.inverse_kinematics.solutions import ik
from planners.problems.problem import Problem, plan_of
from planners.programs.pick_plan import PickPlan
from planners.programs.program import Program, first_space
from planners.programs.stages import stages_of
from planners.programs.step import Step
from planners.programs.steps.any_order import each_step
from planners.programs.verifying import verify
from planners.search.a_star import AStar, astar
from planners.search.aorrtc import Anytime
from planners.search.rrt_connect import last_trees, rrt, rrt_connect
from planners.view.answer import Answer, touching_in
from planners.view.map_choice import leaves_the_map, map_through
from planners.view.question import Question
from planners.view.straight_moves import straight_pick, straight_through
from robots.trajectory.editing import between
from robots.trajectory.proof import what_gave_way, what_is_left_out
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray


def answer(question: Question, earlier: Map | None = None) -> Answer:
    """`earlier` is a map that may still hold."""
    problem = question.problem
    space, start = problem.space, problem.start
    try:
        if question.jobs:
            schedule = coordinate(space, question.jobs, after=question.after)
            return of_schedule(schedule, "The same jobs were coordinated in this scene.")
        if problem.program:
            how = f"{_own_planner(problem)} planned each free move."
            return of_program(space, replace(problem, step_lines=[]).plan_program(), problem.program, how)
        if problem.pick:
            job = plan_of(problem, start, problem.options.get("speed", 1.0))
            return straight_pick(job) if question.straight else of_pick(job, _own_planner(problem))
        if question.has_goal:
            return _to_a_goal(question, earlier) if problem.goals else of_pose(space, start)
        motion = problem.plan()
    except PlanningError as error:
        return _of_failure(problem, error)
    if problem.path:
        return _proven(motion, "The tool's path is given, so only the joints that follow it were searched for.")
    if question.straight:
        return straight_through(space, motion.at([time for _, time in motion.marks]))
    return _proven(motion, f"{_own_planner(problem)} planned each leg that is not a line or an arc.")


def _proven(motion: Trajectory, how: str, what: str = "motion") -> Answer:
    closest = what_gave_way(motion.proof) if motion.proof else []
    if len(closest) > 2:
        closest = [f"{closest[0]}, and {len(closest) - 1} more"]
    phrases = closest + what_is_left_out(motion.proof) if motion.proof else []
    message = " ".join([f"A proven {what} of {motion.duration:.2f} s. {how}".strip(), *(f"But {p}." for p in phrases)])
    return Answer(message, motion.start, motion.end, motion)


def _own_planner(problem: Problem) -> str:
    planner = problem.options.get("planner")
    if planner is None:
        return "RRT-Connect, the default planner,"
    known = {rrt_connect: "RRT-Connect", rrt: "RRT", AStar: "A*", Anytime: "The anytime planner"}
    name = next((name for own, name in known.items() if own is planner or own is type(planner)), "A custom planner")
    return f"{name}, which the problem asks for,"


def _to_a_goal(question: Question, earlier: Map | None) -> Answer:
    problem, joints = question.problem, question.joints
    space, start, goal = problem.space, problem.start, problem.goals[0]
    if question.straight:
        end = goal if isinstance(goal, np.ndarray) else _solved(problem)
        return replace(
            straight_through(space, np.array([start, end])), goal_usable=not pose_fault(space, end, False, start)
        )
    is_plain = len(problem.goals) == 1 and isinstance(goal, np.ndarray)
    if question.planner == "astar" and is_plain and not leaves_the_map(space.robot, joints, np.array([start, goal])):
        return _by_astar(problem, map_through(space, joints, np.asarray(goal), earlier))
    how = {
        "own": f"{_own_planner(problem)} found the route.",
        "rrt_connect": "RRT-Connect found the route, as you chose.",
        "astar": "RRT-Connect found the route, because the goal needs joints that are not on A*'s map.",
    }[question.planner]
    options = problem.options | ({} if question.planner == "own" else {"planner": rrt_connect})
    motion = replace(problem, options=options).plan()
    has_trees = options.get("planner", rrt_connect) in (rrt_connect, rrt) and not space.scene.moving
    return replace(_proven(motion, how), edges=last_trees(space) if has_trees else None)


def _solved(problem: Problem) -> FloatArray:
    """Joint values for a goal of the tool: free ones, or else any."""
    try:
        return ik(problem.space, problem.goals[0], problem.start).q  # type: ignore[arg-type]
    except UnreachableError as error:
        if error.kind != "collision" or error.configuration is None:
            raise
        return error.configuration


def _by_astar(problem: Problem, cells: Map) -> Answer:
    paths = []

    def on_the_map(_: Space, start: FloatArray, goals: FloatArray, /, *, seed: int, timeout: float) -> JointPath:
        paths.append(astar(cells, start, goals, timeout=timeout))
        return paths[0]

    motion = replace(problem, options=problem.options | {"planner": on_the_map}).plan()
    how = "A* found the route on the map, because the start and the goal differ only in the map's joints."
    return replace(_proven(motion, how), map=cells, cells=paths[0].searched if paths else None)


def _of_failure(problem: Problem, error: PlanningError) -> Answer:
    """The arm stands at the start, and the goal's ghost at the pose that the error is about."""
    space, start, goal = problem.space, problem.start, next(iter(problem.goals), None)
    q = goal if isinstance(goal, np.ndarray) else start if error.configuration is None else error.configuration
    start_fault = problem.has_start and pose_fault(space, start, is_start=True)
    touching = touching_in(space, start) if start_fault else frozenset()
    cause = str(error).replace(repr(goal), "the goal") if isinstance(goal, PoseGoal) else str(error)
    message = f"There is no plan: {cause.removesuffix('.')}."
    failed = dict(enumerate(each_step(problem.program))).get(-1 if error.step is None else error.step)
    return Answer(message, start, q, is_fault=True, goal_usable=bool(start_fault), touching=touching, failed=failed)


def of_pick(job: PickPlan, planner: str | None = None) -> Answer:
    times = itertools.accumulate((leg.duration for leg in job.steps.values()), initial=0.0)
    how = f"{planner} planned the approach and the transport. The other steps are lines." if planner else ""
    return replace(
        _proven(job.trajectory, how, "pick and place"), stages=tuple(zip(times, job.spaces.values(), strict=False))
    )


def of_program(space: Space, program: Program, written: list[Step], how: str = "") -> Answer:
    shown = _proven(program.trajectory, how, "program")
    stages = stages_of(program.trajectory)
    if space is not first_space(program):
        stages = stages_of((verdict := verify(space, program)).trajectory)
        if not verdict:
            shown = replace(shown, message=f"It fails at {verdict.time:.2f} s: {verdict.violation}.", is_fault=True)
    times = {
        step: (done.start_time, done.end_time) for step, done in zip(each_step(written), program.steps, strict=True)
    }
    return replace(shown, stages=stages, times=times)


def of_schedule(schedule: Schedule, how: str = "") -> Answer:
    count, motion = len(schedule.interlocks), schedule.trajectory
    how = f"It has {count} interlock{'s' * (count != 1)}, and is shown with no arm late. {how}"
    return replace(_proven(motion, how, "schedule"), stages=stages_of(motion), schedule=schedule)


def of_pose(space: Space, q: FloatArray) -> Answer:
    contacts = ", ".join(map(str, space.contacts(q)))
    message = f"{contacts}." if contacts else "Drag the handle at the tool, or type a position, to set a goal."
    return Answer(message, q, q, is_fault=bool(contacts), touching=touching_in(space, q))


def of_error(space: Space, q: FloatArray, error: PlanningError) -> Answer:
    touching = frozenset() if error.configuration is None else touching_in(space, q)
    return Answer(str(error), q, q, is_fault=True, goal_usable=False, touching=touching)


def of_motion(space: Space, motion: Trajectory) -> Answer:
    """For one that was made elsewhere."""
    if motion.proof and terms_in(motion.proof) == validator_of(space).terms:
        return _proven(motion, "")
    verdict = verify(space, motion)
    if verdict.time is None:
        return Answer(
            f"A motion of {motion.duration:.2f} s, which passes in this space.", motion.start, motion.end, motion
        )
    touching = touching_in(space.after(verdict.time), motion.at(np.nextafter(verdict.time, np.inf)))
    shown = between(motion, 0.0, verdict.time) if touching else motion
    message = f"It fails at {verdict.time:.2f} s: {verdict.violation}."
    return Answer(message, motion.start, motion.end, shown, is_fault=True, touching=touching)
