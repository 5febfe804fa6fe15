"""`cspace run`."""

import argparse
import dataclasses
import functools
from collections.abc import Iterable

from planners.cli.devices import confirmed, connected, driver_options, show_motion, speed_for
from planners.cli.plan import plan_and_report, report_proof, trajectory_of
from planners.cli.sources import with_given_torque
from planners.cli.terminal import Terminal
from planners.goals.arguments import checked_speed
from planners.problems.problem import Problem, for_simulators, read_problem
from planners.programs.calls import plan
from planners.programs.pick_plan import parts_of
from planners.programs.program import Program
from planners.programs.step import Step
from planners.programs.steps.any_order import AnyOrder, each_step
from planners.programs.steps.output import Output
from planners.programs.steps.pick import Pick
from planners.running.playing import ProgramReport
from planners.running.programs import run_program
from planners.timing.following import follow
from robots.control.execution import execute
from robots.control.flight_log import FlightLog
from robots.control.report import Report
from robots.drivers.driver import Driver, driver_class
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
    problem = _from_rest(problem, speed, speed_for(options.driver, options.speed))
    if problem.program and not (options.replay or options.dry_run):
        _check_outputs(problem, options)
    picked = {step.obstacle for step in each_step(problem.program) if isinstance(step, Pick)}
    loose = [name for name in problem.space.scene if name in picked and not options.replay]
    settings = driver_options(options.driver, options.set, **for_simulators(problem), loose=loose)
    recorded = _smoothed(problem, options, terminal) if options.replay else None

    def planned(problem: Problem) -> Trajectory | Program:
        motion = _replay(problem, *recorded, terminal) if recorded else plan_and_report(problem, terminal)
        show_motion(robot, trajectory_of(motion), speed, terminal)
        return motion

    if options.dry_run:
        planned(problem)
        terminal.say("This was a dry run from the file's start; no device was opened.")
        return 0
    with connected(options, robot, settings, terminal) as driver:
        motion = planned(dataclasses.replace(problem, start=driver.read().q, has_start=True))
        if isinstance(motion, Program) and not driver.simulated:
            _check_grips(motion)
        if not confirmed(options.driver, options.yes, terminal):
            return 1
        if isinstance(motion, Program):
            report: Report = (done := _run_program(motion, driver, options, terminal))
            if not done:
                terminal.say(f"Failed: {done.reason}.", "red")
                return 1
        else:
            report = execute(motion, driver, log=options.log)
    terminal.say(f"Done, at {report.rate:.0f} Hz; the arm was at most {report.tracking_error:.4f} rad off its path.")
    if isinstance(driver, MujocoDriver):
        terminal.say(f"In MuJoCo, these touched: {', '.join(map(' and '.join, sorted(driver.contacts))) or 'none'}.")
    return 0


def _from_rest(problem: Problem, speed: float, top_speed: float) -> Problem:
    """A step's own speed replaces the program's, but must not undo `--speed`, or the caution on real hardware."""

    def capped(step: Step) -> Step:
        if isinstance(step, AnyOrder):
            return AnyOrder([list(map(capped, item)) for item in step.items])
        return step.changed(speed=min(step.speed, top_speed)) if step.speed else step

    steps = list(map(capped, problem.program))
    return dataclasses.replace(
        problem, program=steps, options=problem.options | {"speed": speed, "start_velocity": None}
    )


def _signals(steps: Iterable[Step]) -> list[str]:
    every = (one for step in each_step(steps) for one in (step, *step.while_gripping))
    return list(dict.fromkeys(step.signal for step in every if isinstance(step, Output)))


def _check_outputs(problem: Problem, options: argparse.Namespace) -> None:
    signals = _signals(problem.program)
    if signals and not (options.print_outputs or driver_class(options.driver).simulated):
        raise ModelError(
            f"the program switches {listed(signals)}, which this command cannot do. In Python, pass "
            "load_problem(path).plan_program() to planners.run_program, with a function for each; or give "
            "--print-outputs, to move the arm with nothing switched"
        )


def _check_grips(program: Program) -> None:
    if tools := {part.grip.tool for part in parts_of(program) if part.grip and part.grip.percent is None}:
        raise ModelError(
            f"the program picks with {listed(sorted(tools))}, which has no jaws, and this command cannot switch it; "
            "in Python, give planners.run_program a hold="
        )


def _run_program(program: Program, driver: Driver, options: argparse.Namespace, terminal: Terminal) -> ProgramReport:
    def say(signal: str, value: object) -> None:
        terminal.say(f"  output {signal} = {value}")

    outputs = {signal: functools.partial(say, signal) for signal in _signals(one.step for one in program.steps)}
    # A simulator with no physics has nothing to grip, so it is taken to hold.
    is_assumed = driver.simulated and not isinstance(driver, MujocoDriver)
    hold = {part.grip.tool: bool for part in parts_of(program) if part.grip and is_assumed}
    return run_program(program, driver, outputs=outputs, hold=hold, log=options.log)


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
