"""Running a command, and turning a user's mistake into one message."""

import importlib
import sys
from collections.abc import Sequence

from planners.cli.arguments import parser

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    # These take most of a second to import, which asking for help should not.
    import cspace  # noqa: F401 (it checks that no module of the user's hides `robots`)
    from planners.cli.terminal import Terminal
    from robots.errors import MotionError

    try:
        with Terminal() as terminal:
            return importlib.import_module(f"planners.cli.{options.command}").run(options, terminal)
    except MotionError as error:
        print(f"cspace: error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("cspace: interrupted", file=sys.stderr)
        return _INTERRUPTED
