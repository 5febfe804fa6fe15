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
    plan.add_argument("-o", "--output", type=Path, metavar="OUT.csv", help="where to write the trajectory")
    plan.add_argument("--rate", type=float, default=100.0, metavar="HZ", help="CSV rows a second (default: 100)")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with Terminal() as terminal:
            return importlib.import_module(f"planners.cli.{options.command}").run(options, terminal)
    except MotionError as error:
        print(f"cspace: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("cspace: interrupted", file=sys.stderr)
        return _INTERRUPTED
