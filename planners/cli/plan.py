"""`cspace plan`."""

import argparse

from planners.cli.terminal import Terminal
from planners.planning import plan
from planners.problems.problem import Problem, read_problem
from planners.tasks.pick.steps import PickPlan, plan_pick
from planners.waypoints import plan_through
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    with terminal.working("Loading"):
        problem = read_problem(options.problem)
    trajectory = plan_and_report(problem, terminal)
    if options.output and options.output.suffix.lower() in (".png", ".svg", ".pdf", ".gif"):
        from planners.view.pictures import draw

        draw(problem.space, trajectory, options.output)
    elif options.output:
        trajectory.save(options.output, rate=options.rate)
    if options.output:
        terminal.say(f"Wrote {options.output}")
    return 0


def plan_and_report(problem: Problem, terminal: Terminal) -> Trajectory:
    with terminal.working("Planning"):
        if problem.pick:
            trajectory = plan_of(problem, problem.start, problem.options.get("speed", 1.0)).trajectory
        elif problem.waypoints:
            trajectory = plan_through(problem.space, [("start", problem.start), *problem.waypoints], **problem.options)
        else:
            trajectory = plan(problem.space, problem.start, problem.goals, **problem.options)
    terminal.say(f"Planned a motion of {trajectory.duration:.2f} s.")
    for name, moment in trajectory.marks[bool(problem.waypoints) :]:
        terminal.say(f"  {name} at {moment:.2f} s")
    report_proof(trajectory, terminal)
    return trajectory


def plan_of(problem: Problem, start: FloatArray, speed: float = 1.0) -> PickPlan:
    settings = {key: problem.options[key] for key in ("seed", "timeout") if key in problem.options}
    return plan_pick(problem.space, start, **problem.pick, **settings, speed=speed)


def report_proof(trajectory: Trajectory, terminal: Terminal) -> None:
    proof = trajectory.proof
    assert proof is not None
    terminal.say(f"It is proven to stay {proof.margin * 1000:g} mm from the scene, and clear of itself.")
    for link, other, margin in dict.fromkeys((r.link, r.other, f"{r.margin * 1000:.2f}") for r in proof.reliefs):
        terminal.say(f"  Near an end, {link} keeps only {margin} mm from {other}.")
    for stretch in proof.exemptions:
        terminal.say(f"  From {stretch.start:.2f} to {stretch.end:.2f} s it is exempt, as {stretch.reason}.")
