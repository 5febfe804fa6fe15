"""`cspace plan`."""

import argparse

from planners.cli.sources import with_given_torque
from planners.cli.terminal import Terminal
from planners.problems.problem import Problem, read_problem
from planners.programs.program import Program, in_order
from planners.programs.step import Step
from planners.programs.steps.move import Move
from planners.programs.steps.tool_step import ToolStep
from robots.trajectory.proof import what_gave_way, what_is_left_out, what_reaches_the_end
from robots.trajectory.trajectory import Trajectory


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    with terminal.working("Loading"):
        problem = with_given_torque(read_problem(options.problem), options)
    motion = plan_and_report(problem, terminal)
    if options.output and options.output.suffix.lower() in (".png", ".svg", ".pdf", ".gif"):
        from planners.view.pictures import draw

        draw(problem.space, motion, options.output)
    elif options.output:
        trajectory_of(motion).save(options.output, rate=options.rate)
        if problem.program:
            terminal.say("The file holds the motion alone, with no outputs or grips.")
    if options.output:
        terminal.say(f"Wrote {options.output}")
    return 0


def plan_and_report(problem: Problem, terminal: Terminal) -> Trajectory | Program:
    with terminal.working("Planning"):
        motion = problem.plan_program() if problem.program else problem.plan()
    terminal.say(f"Planned a motion of {trajectory_of(motion).duration:.2f} s.")
    if isinstance(motion, Program):
        for number, planned in zip(motion.order, in_order(motion), strict=True):
            name = "" if planned.name is None else f" {planned.name!r}"
            terminal.say(f"  {planned.start_time:7.2f} s  step {number}{name}: {_in_brief(planned.step)}")
    else:
        for name, moment in motion.marks[bool(problem.waypoints) :]:
            terminal.say(f"  {name} at {moment:.2f} s")
    report_proof(trajectory_of(motion), terminal)
    return motion


def trajectory_of(motion: Trajectory | Program) -> Trajectory:
    return motion.trajectory if isinstance(motion, Program) else motion


def _in_brief(step: Step) -> str:
    return type(step).__name__ if isinstance(step, Move | ToolStep) else repr(step)


def report_proof(trajectory: Trajectory, terminal: Terminal) -> None:
    proof = trajectory.proof
    assert proof is not None
    scene, own = 1000 * proof.margin, 1000 * proof.self_margin
    terminal.say(f"It is proven to stay {scene:g} mm from the scene, and {own:g} mm from itself.")
    if proof.timing:
        terminal.say("Obstacles move, so that holds only if it starts at their time zero, and keeps its own timing.")
    if proof.torque:
        terminal.say(f"It is proven to need at most {proof.torque:.0%} of each joint's effort limit.")
    for phrase in what_gave_way(proof) + what_is_left_out(proof) + what_reaches_the_end(proof):
        terminal.say(f"  But {phrase}.", "yellow")
    for stretch in proof.exemptions:
        terminal.say(f"  From {stretch.start:.2f} to {stretch.end:.2f} s it is exempt, as {stretch.reason}.")
