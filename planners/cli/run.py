"""`cspace run`."""

import argparse
import dataclasses

from planners.cli.devices import confirmed, connected, driver_options, show_motion, speed_for
from planners.cli.plan import plan_and_report, report_proof
from planners.cli.sources import with_given_torque
from planners.cli.terminal import Terminal
from planners.goals.arguments import checked_speed
from planners.problems.problem import Problem, for_simulators, read_problem
from planners.programs.calls import plan
from planners.timing.following import follow
from robots.control.execution import execute
from robots.control.flight_log import FlightLog
from robots.drivers.mujoco_sim import MujocoDriver
from robots.errors import ModelError, listed
from robots.trajectory.trajectory import Trajectory
from robots.units import quantity


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    with terminal.working("Loading"):
        problem = with_given_torque(read_problem(options.problem, motion=not options.replay), options)
    if problem.pick and not options.replay:
        raise ModelError(f"{options.problem} asks for a pick and place, which `cspace pick` runs")
    robot, speed = problem.space.robot, speed_for(options.driver, options.speed, problem.options.get("speed", 1.0))
    settings = driver_options(options.driver, options.set, **for_simulators(problem))
    problem = dataclasses.replace(problem, options=problem.options | {"speed": speed})
    recorded = _smoothed(problem, options, terminal) if options.replay else None

    def planned(problem: Problem) -> Trajectory:
        trajectory = _replay(problem, *recorded, terminal) if recorded else plan_and_report(problem, terminal)
        show_motion(robot, trajectory, speed, terminal)
        return trajectory

    if options.dry_run:
        planned(problem)
        terminal.say("This was a dry run from the file's start; no device was opened.")
        return 0
    with connected(options, robot, settings, terminal) as driver:
        trajectory = planned(dataclasses.replace(problem, start=driver.read().q, has_start=True))
        if not confirmed(options.driver, options.yes, terminal):
            return 1
        report = execute(trajectory, driver, log=options.log)
    terminal.say(f"Done, at {report.rate:.0f} Hz; the arm was at most {report.tracking_error:.4f} rad off its path.")
    if isinstance(driver, MujocoDriver):
        terminal.say(f"In MuJoCo, these touched: {', '.join(map(' and '.join, sorted(driver.contacts))) or 'none'}.")
    return 0


def _smoothed(problem: Problem, options: argparse.Namespace, terminal: Terminal) -> tuple[Trajectory, int]:
    """The recording as a proven motion, and its number of records. Neither depends on where the arm is."""
    log, space = FlightLog.load(options.replay), problem.space
    if log.joint_names != space.robot.joint_names:
        raise ModelError(f"{options.replay} records {listed(log.joint_names)}, not {listed(space.robot.joint_names)}")
    if not len(log.commanded):
        raise ModelError(f"{options.replay} holds no record")
    tolerance, torque = quantity(options.smooth, "rad"), problem.options.get("torque")
    with terminal.working("Planning"):
        return follow(space, log.commanded, tolerance=tolerance, torque=torque), len(log.times)


def _replay(problem: Problem, recorded: Trajectory, records: int, terminal: Terminal) -> Trajectory:
    """Go to the recording's start, and then along it."""
    with terminal.working("Planning"):
        settings = {
            key: problem.options[key] for key in ("recover", "seed", "timeout", "torque") if key in problem.options
        }
        trajectory = plan(problem.space, problem.start, recorded.start, **settings).then(recorded)
    trajectory = trajectory.scaled(checked_speed(problem.options["speed"]))
    terminal.say(f"Smoothed {records:,} records into a motion of {trajectory.duration:.2f} s.")
    report_proof(trajectory, terminal)
    return trajectory
