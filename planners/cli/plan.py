"""`cspace plan`."""

import argparse

from planners.cli.sources import with_given_torque
from planners.cli.terminal import Terminal
from planners.problems.problem import Problem, read_problem
from robots.trajectory.proof import what_gave_way, what_is_left_out
from robots.trajectory.trajectory import Trajectory


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    with terminal.working("Loading"):
        problem = with_given_torque(read_problem(options.problem), options)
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
        trajectory = problem.plan()
    terminal.say(f"Planned a motion of {trajectory.duration:.2f} s.")
    for name, moment in trajectory.marks[bool(problem.waypoints) :]:
        terminal.say(f"  {name} at {moment:.2f} s")
    report_proof(trajectory, terminal)
    return trajectory


def report_proof(trajectory: Trajectory, terminal: Terminal) -> None:
    proof = trajectory.proof
    assert proof is not None
    scene, own = 1000 * proof.margin, 1000 * proof.self_margin
    terminal.say(f"It is proven to stay {scene:g} mm from the scene, and {own:g} mm from itself.")
    if proof.torque:
        terminal.say(f"It is proven to need at most {proof.torque:.0%} of each joint's effort limit.")
    for phrase in what_gave_way(proof) + what_is_left_out(proof):
        terminal.say(f"  But {phrase}.", "yellow")
    for stretch in proof.exemptions:
        terminal.say(f"  From {stretch.start:.2f} to {stretch.end:.2f} s it is exempt, as {stretch.reason}.")
