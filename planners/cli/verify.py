"""`cspace verify`."""

import argparse
import math

from planners.cli.plan import report_proof
from planners.cli.sources import with_given_torque
from planners.cli.terminal import Terminal
from planners.problems.problem import read_problem
from planners.programs.steps.any_order import each_step
from planners.programs.steps.edit_scene import EditScene
from planners.programs.steps.pick import Pick
from planners.programs.steps.place import Place
from planners.programs.verifying import verify, verify_as
from robots.trajectory.trajectory import Trajectory

_MANY_SAMPLES = 20


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    with terminal.working("Checking"):
        trajectory = Trajectory.load(options.trajectory)
        problem = with_given_torque(read_problem(options.problem, motion=False), options)
        torque = problem.options.get("torque")
        # Only a plan says how a program holds what it picks up, and when its scene changes.
        if any(isinstance(step, Pick | Place | EditScene) for step in each_step(problem.program)):
            verdict = verify_as(problem.space, trajectory, problem.plan_program(), torque)
        else:
            verdict = verify(problem.space, trajectory, torque=torque)
    terminal.say(f"Read a motion of {trajectory.duration:.3f} s.")
    pieces = len(trajectory.coefficients)
    if not trajectory.limited and _MANY_SAMPLES <= pieces <= trajectory.duration:
        terminal.say("Its samples are a second or more apart. If its times are milliseconds, name the column time_ms.")
    if verdict:
        terminal.say(f"{options.trajectory} passes.", "green")
        report_proof(verdict.trajectory, terminal)
    else:
        terminal.say(f"{options.trajectory} fails at {verdict.time:.3f} s: {verdict.violation}.", "red")
        for later in verdict.violations[1:]:
            terminal.say(f"It also fails at {later.time:.3f} s: {later.message}.", "red")
    if math.isfinite(verdict.clearance):
        terminal.say(f"Its least clearance is {verdict.clearance * 1000:.1f} mm.")
    rows = [
        [name, *(f"{fraction:z.1%}" if math.isfinite(fraction) else "jumps" for fraction in fractions)]
        for name, *fractions in zip(verdict.trajectory.joint_names, *verdict.shares.values(), strict=True)
    ]
    terminal.table(["Fraction of limit", *verdict.shares], rows)
    if verdict and options.output:
        verdict.trajectory.save(options.output)
        terminal.say(f"Wrote {options.output}")
    return 0 if verdict else 1
