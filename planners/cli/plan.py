"""`cspace plan`."""

import argparse

from planners.cli.problem import Problem, read_problem
from planners.cli.terminal import Terminal
from planners.planning import plan
from planners.waypoints import plan_through
from robots.trajectory import Trajectory


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    with terminal.working("Loading"):
        problem = read_problem(options.problem)
    trajectory = plan_and_report(problem, terminal)
    if options.output:
        trajectory.save(options.output, rate=options.rate)
        terminal.say(f"Wrote {options.output}")
    return 0


def plan_and_report(problem: Problem, terminal: Terminal) -> Trajectory:
    with terminal.working("Planning"):
        if problem.waypoints:
            trajectory = plan_through(problem.space, [("start", problem.start), *problem.waypoints], **problem.options)
        else:
            trajectory = plan(problem.space, problem.start, problem.goals, **problem.options)
    terminal.say(f"Planned a motion of {trajectory.duration:.2f} s.")
    for name, moment in trajectory.marks[1:]:
        terminal.say(f"  {name} at {moment:.2f} s")
    report_proof(trajectory, terminal)
    return trajectory


def report_proof(trajectory: Trajectory, terminal: Terminal) -> None:
    proof = trajectory.proof
    assert proof is not None
    terminal.say(f"It is proven to stay {proof.margin * 1000:g} mm from the scene, and clear of itself.")
    for relief in proof.reliefs:
        terminal.say(f"  Near one end, {relief.link} keeps only {relief.margin * 1000:.2f} mm from {relief.other}.")
    for stretch in proof.exemptions:
        terminal.say(f"  From {stretch.start:.2f} to {stretch.end:.2f} s it is outside the proof: {stretch.reason}.")
