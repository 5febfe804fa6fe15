"""Arguments, and turning a user's mistake into one message."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from planners.cli.terminal import Terminal
from robots.errors import MotionError

_INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cspace", description="Plan proven motions for robot arms.")
    parser.add_argument("--version", action="version", version=metadata.version("cspace"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="take an SO-101 over a wall, and draw how")
    demo.add_argument(
        "-o", "--output", type=Path, default=Path("cspace-demo"), metavar="DIR", help="default: %(default)s"
    )
    demo.add_argument(
        "--robot", default="so101", metavar="URDF", help="another model of the SO-101, such as its makers'"
    )

    plan = commands.add_parser("plan", help="plan the motion that a problem file asks for")
    plan.add_argument("problem", type=Path, metavar="PROBLEM.yaml")
    plan.add_argument("-o", "--output", type=Path, metavar="OUT.csv", help="where to write it: .csv or .json")
    plan.add_argument("--rate", type=float, default=100.0, metavar="HZ", help="CSV rows a second (default: 100)")

    check = commands.add_parser("check", help="show what was understood of a robot or a problem, and what is wrong")
    check.add_argument("source", metavar="ROBOT_OR_PROBLEM", help="a bundled robot, a URDF, or a problem file")
    check.add_argument("--srdf", type=Path, help="for a URDF")
    check.add_argument("--limits", type=Path, metavar="YAML", help="for a URDF: a MoveIt joint_limits.yaml")
    check.add_argument("--package-path", type=Path, action="append", default=[], metavar="DIR", help="for a URDF")

    verify = commands.add_parser("verify", help="check a trajectory against a problem's robot and scene")
    verify.add_argument("problem", type=Path, metavar="PROBLEM.yaml")
    verify.add_argument("trajectory", type=Path, metavar="TRAJECTORY", help=".json or .csv")
    verify.add_argument("-o", "--output", type=Path, metavar="OUT.json", help="if it passes, save it with its proof")

    draw = commands.add_parser("map", help="draw a problem's arm beside its configuration space")
    draw.add_argument("problem", type=Path, metavar="PROBLEM.yaml")
    draw.add_argument(
        "--joints", nargs="+", metavar="JOINT", help="one to four (default: all); the rest stay as at the start"
    )
    draw.add_argument("--resolution", nargs="+", metavar="SIZE", help="such as 1deg (default: 2deg, or 5mm)")
    draw.add_argument(
        "-o", "--output", type=Path, default=Path("map.png"), help="a picture, or .npz (default: map.png)"
    )

    run = commands.add_parser("run", help="plan from where an arm is, and move it")
    run.add_argument("problem", type=Path, metavar="PROBLEM.yaml")
    run.add_argument(
        "--driver", required=True, metavar="NAME", help="sim, mujoco, feetech, ur, or one of another package"
    )
    run.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a driver option, such as port=..."
    )
    run.add_argument("--speed", type=float, metavar="SHARE", help="of full speed (default on real hardware: 0.25)")
    run.add_argument("--yes", action="store_true", help="move real hardware without asking")
    run.add_argument("--dry-run", action="store_true", help="plan from the file's start, and open no device")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with Terminal() as terminal:
            return importlib.import_module(f"planners.cli.{options.command}").run(options, terminal)
    except MotionError as error:
        print(f"cspace: error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("cspace: interrupted", file=sys.stderr)
        return _INTERRUPTED
