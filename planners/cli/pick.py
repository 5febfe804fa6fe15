"""`cspace pick`."""

import argparse
import dataclasses
import json
import math

from planners.cli.devices import clock_for, confirmed, connected, driver_options, show_motion, speed_for
from planners.cli.plan import report_proof
from planners.cli.sources import with_given_torque
from planners.cli.terminal import Terminal
from planners.problems.problem import for_simulators, plan_of, read_problem
from planners.programs.pick_plan import program_of
from planners.running.picks import PickReport, run_pick
from robots.drivers.driver import driver_class
from robots.drivers.mujoco_sim import MujocoDriver
from robots.errors import ModelError


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    if options.output and options.output.suffix.lower() != ".gif":
        raise ModelError(f"the animation is a .gif, and cannot be written as {options.output}")
    with terminal.working("Planning"):
        problem = with_given_torque(read_problem(options.problem, pick=True), options)
        problem = dataclasses.replace(problem, options=problem.options | {"start_velocity": None})
        speed = speed_for(options.driver, options.speed, problem.options.get("speed", 1.0))
        job = plan_of(problem, problem.start, speed)
    robot, shut = problem.space.robot, job.grip_percent
    settings = driver_options(
        options.driver, options.set, **for_simulators(problem), loose=[job.name], object_percent=shut
    )
    # A simulated tool with no jaws is taken to hold.
    hold = bool if shut is None and driver_class(options.driver).simulated else None
    with connected(options, robot, settings, terminal) as driver:
        if ((start := driver.read().q) != problem.start).any():
            job = plan_of(problem, start, speed)
        if not options.json:
            terminal.say(f"Planned {len(job.steps)} steps, of {job.trajectory.duration:.2f} s in all.")
            report_proof(job.trajectory, terminal)
        if not driver.simulated and not options.json:
            show_motion(robot, job.trajectory, speed, terminal)
        if not confirmed(options.driver, options.yes, terminal):
            return 1
        report = run_pick(job, driver, retries=problem.retries, hold=hold, clock=clock_for(options.driver))
    if options.json:
        terminal.say(json.dumps(dataclasses.asdict(report), indent=1))
    else:
        _describe(report, terminal)
        if isinstance(driver, MujocoDriver):
            miss = math.dist(driver.pose_of(job.name).position, job.target.position)
            terminal.say(f"In MuJoCo, {job.name} is {miss * 1000:.2f} mm from its target.")
    if options.output:
        from planners.view.animation import save_program

        with terminal.working("Drawing"):
            save_program(options.output, problem.space, program_of(job))
        terminal.note(f"Wrote the plan as {options.output}")
    return 0 if report else 1


def _describe(report: PickReport, terminal: Terminal) -> None:
    rows = [
        [record.state, str(record.attempt), f"{record.duration:.2f}", str(record.ik_iterations or "")]
        for record in report.log
    ]
    if rows:
        terminal.table(["State", "Attempt", "Seconds", "IK iterations"], rows)
    if report.placement_error is not None and report:
        terminal.say(
            f"Done. By the arm's joints, it is {report.placement_error * 1000:.2f} mm from its target.", "green"
        )
    elif report:
        terminal.say("Done.", "green")
    else:
        terminal.say(f"Failed: {report.reason}.", "red")
