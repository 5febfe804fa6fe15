"""The commands and their arguments."""

import argparse
from importlib import metadata
from pathlib import Path
from typing import Any


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="cspace", description="Plan proven motions for robot arms.")
    top.add_argument("--version", action="version", version=metadata.version("cspace"))
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    _add_planning(commands)
    _add_moving(commands)
    _add_teleop(commands)
    return top


def _add_planning(commands: Any) -> None:
    demo = commands.add_parser("demo", help="take an SO-101 over a wall, and draw how")
    demo.add_argument(
        "-o", "--output", type=Path, default=Path("cspace-demo"), metavar="DIR", help="default: %(default)s"
    )
    demo.add_argument(
        "--robot", default="so101", metavar="URDF", help="another model of the SO-101, such as its makers'"
    )
    _add_robot_options(demo)

    plan = commands.add_parser("plan", help="plan the motion that a problem file asks for")
    plan.add_argument("problem", type=Path, metavar="PROBLEM.yaml")
    plan.add_argument(
        "-o", "--output", type=Path, metavar="OUT", help="write it as .csv or .json, or draw it as .png or .gif"
    )
    plan.add_argument("--rate", type=float, default=100.0, metavar="HZ", help="CSV rows a second (default: 100)")
    _add_torque(plan)

    check = commands.add_parser("check", help="show what was understood of a robot or a problem, and what is wrong")
    check.add_argument("source", metavar="ROBOT_OR_PROBLEM", help="a bundled robot, a URDF, or a problem file")
    _add_robot_options(check)

    verify = commands.add_parser("verify", help="check a trajectory against a problem's robot and scene")
    verify.add_argument("problem", type=Path, metavar="PROBLEM.yaml")
    verify.add_argument("trajectory", type=Path, metavar="TRAJECTORY", help=".json or .csv")
    verify.add_argument("-o", "--output", type=Path, metavar="OUT.json", help="if it passes, save it with its proof")
    _add_torque(verify)

    view = commands.add_parser("view", help="explore, edit and save a problem in a browser")
    view.add_argument("source", nargs="?", metavar="ROBOT_OR_PROBLEM", help="default: the demo's scene")
    view.add_argument("--port", type=int, default=8080, help="on 127.0.0.1 (default: 8080, or the next that is free)")
    logs = view.add_mutually_exclusive_group()
    logs.add_argument("--replay", type=Path, metavar="LOG", help="show what a flight log recorded")
    logs.add_argument("--watch", type=Path, metavar="LOG", help="follow a flight log while an arm writes it")
    _add_robot_options(view)

    warmup = commands.add_parser("warmup", help="compile all kernels now, as for a container's image")
    warmup.add_argument("sources", nargs="*", metavar="ROBOT_OR_PROBLEM", help="also fit these robots and scenes")
    _add_robot_options(warmup)

    cache = commands.add_parser("cache", help="show where the cache is and what it holds, or clear it")
    cache.add_argument("--clear", action="store_true", help="delete what it holds")

    draw = commands.add_parser("map", help="draw a problem's arm beside its configuration space")
    draw.add_argument("problem", type=Path, metavar="PROBLEM.yaml")
    draw.add_argument(
        "--joints", nargs="+", metavar="JOINT", help="one to four (default: all); the rest stay as at the start"
    )
    draw.add_argument("--resolution", nargs="+", metavar="SIZE", help="such as 1deg (default: 2deg, or 5mm)")
    draw.add_argument(
        "-o", "--output", type=Path, default=Path("map.png"), help="a picture, or .npz (default: map.png)"
    )


def _add_robot_options(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("for a robot's own file (a problem file has keys for these)")
    group.add_argument("--srdf", type=Path, help="an SRDF, or its xacro")
    group.add_argument("--limits", type=Path, metavar="YAML", help="a MoveIt joint_limits.yaml")
    group.add_argument(
        "--package-path", type=Path, action="append", default=[], metavar="DIR", help="a folder that holds packages"
    )
    group.add_argument(
        "--xacro-arg", type=_xacro_argument, action="append", default=[], metavar="NAME:=VALUE", help="may be repeated"
    )


def _xacro_argument(word: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if not equals or not name.removesuffix(":"):
        raise argparse.ArgumentTypeError(f"{word!r} is not NAME:=VALUE")
    return name.removesuffix(":"), value


def _add_torque(command: argparse.ArgumentParser) -> None:
    command.add_argument("--torque", metavar="FRACTION", help="of the effort limits, or false to ignore dynamics")


def _add_driver(command: argparse.ArgumentParser, default: str | None = None) -> None:
    names = "sim, mujoco, feetech, ur, franka, ros2, or one of another package"
    command.add_argument("--driver", required=not default, default=default, metavar="NAME", help=names)
    command.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a driver option, such as port=..."
    )
    command.add_argument("--yes", action="store_true", help="move real hardware without asking")


def _add_moving(commands: Any) -> None:
    run = commands.add_parser("run", help="plan from where an arm is, and move it")
    pick = commands.add_parser("pick", help="run a problem file's pick and place")
    for command, driver in ((run, None), (pick, "sim")):
        command.add_argument("problem", type=Path, metavar="PROBLEM.yaml")
        _add_driver(command, driver)
        _add_torque(command)
        command.add_argument(
            "--speed", type=float, metavar="FRACTION", help="of full speed (default on real hardware: 0.25)"
        )
        command.add_argument("--tracking-tolerance", metavar="ANGLE", help="how far off a joint counts as blocked")
    run.add_argument("--dry-run", action="store_true", help="plan from the file's start, and open no device")
    run.add_argument("--print-outputs", action="store_true", help="move real hardware with nothing switched")
    run.add_argument("--log", type=Path, metavar="NEW.jsonl", help="write a flight log")
    run.add_argument("--replay", type=Path, metavar="LOG", help="follow a flight log, in place of the file's goal")
    run.add_argument("--smooth", default="0.01", metavar="ANGLE", help="how far a replay may stray (default: 0.01 rad)")
    pick.add_argument("-o", "--output", type=Path, metavar="OUT.gif", help="write an animation of the plan")
    pick.add_argument("--json", action="store_true", help="print the log as JSON")

    sweep = commands.add_parser("sweep", help="measure how much error in an object's position a pick can bear")
    sweep.add_argument("problem", type=Path, nargs="?", metavar="PROBLEM.yaml", help="default: a two-link arm of 1.7 m")
    sweep.add_argument("-n", "--episodes", type=int, default=200, metavar="N", help="at each level (default: 200)")
    sweep.add_argument(
        "--noise", nargs="+", default=["0", "2mm", "5mm", "10mm", "20mm"], metavar="SIGMA", help="in x and y"
    )
    sweep.add_argument("--second-look", metavar="SIGMA", help="look again before the descent, with this noise")
    sweep.add_argument("--tolerance", default="1cm", metavar="LENGTH", help="of the grasp (default: 1cm)")
    sweep.add_argument("--angle-tolerance", default="10deg", metavar="ANGLE", help="default: 10deg")
    sweep.add_argument("--seed", type=int, default=0)
    sweep.add_argument("--json", action="store_true", help="print the rows as JSON")
    sweep.add_argument("-o", "--output", type=Path, metavar="PLOT", help="default, without --json: sweep.png")

    diagnose = commands.add_parser("diagnose", help="measure an arm's link, and its joints' lag and backlash")
    diagnose.add_argument(
        "source", metavar="ROBOT_OR_PROBLEM", help="with a problem file, steps keep clear of its scene"
    )
    _add_robot_options(diagnose)
    _add_driver(diagnose)
    diagnose.add_argument("--readings", type=int, default=200, metavar="N", help="default: 200")
    diagnose.add_argument("--steps", action="store_true", help="also move each joint a little")
    diagnose.add_argument("--step", default="0.02", metavar="ANGLE", help="default, and at most: 0.02 rad")
    diagnose.add_argument("--joints", nargs="+", metavar="JOINT", help="default: all but the gripper")
    diagnose.add_argument("--skip", nargs="+", default=[], metavar="JOINT")
    diagnose.add_argument("--resume", action="store_true", help="go on with the joints that the output lacks")
    diagnose.add_argument("-o", "--output", type=Path, help="default: diagnosis.json, or for --trace the folder trace")
    diagnose.add_argument("--trace", metavar="SECONDS", help="only capture the controller's traffic, through tcpdump")
    diagnose.add_argument("--interface", default="any", metavar="NAME", help="for --trace (default: any)")


def _add_teleop(commands: Any) -> None:
    teleop = commands.add_parser("teleop", help="let one arm lead another, behind a guard")
    actions = teleop.add_subparsers(dest="action", required=True, metavar="ACTION")
    plan = actions.add_parser("plan", help="show the roles and the mapping; opens no device")
    check = actions.add_parser("check", help="also check the ports and real-time priority; opens no device")
    start = actions.add_parser("start", help="follow until Ctrl-C")
    for action in (plan, check, start):
        action.add_argument("arms", type=Path, metavar="ARMS.yaml")
        for role in ("leader", "follower"):
            action.add_argument(f"--{role}", metavar="ARM", help="of two arms, naming one role implies the other")
            action.add_argument(f"--{role}-tool", metavar="LINK", help="refuse unless the file says so too")
            action.add_argument(f"--{role}-calibration", metavar="FILE_OR_ID", help="likewise")
        action.add_argument(
            "--no-guard", action="store_true", help="keep the follower clear of nothing, not even itself"
        )
    plan.add_argument("--json", action="store_true")
    start.add_argument("--log", type=Path, metavar="NEW.jsonl", help="write a flight log")
    start.add_argument("--duration", metavar="TIME", help="stop after this long")
    start.add_argument("--yes", action="store_true", help="move real hardware without asking")
