"""data/public_api.txt lists the public names, so that none is added by accident. test_released.py guards the old."""

import ast

from planners.cli.arguments import parser
from scripts import api_page
from tests.helpers import DATA, ROOT


def commands(top, prefix):
    words = [action.option_strings[-1] if action.option_strings else action.dest.upper() for action in top._actions]
    yield " ".join([prefix, *words[1:]])
    for action in top._actions:
        for name, below in action.choices.items() if isinstance(action.choices, dict) else ():
            yield from commands(below, f"{prefix} {name}")


def public_lines():
    for module, signature, _, members in api_page.public_names():
        yield f"{module}.{signature}"
        yield from (f"{module}.{signature.partition('(')[0]}.{member}" for member, _ in members)
    yield from commands(parser(), "cspace")


def test_the_public_signatures_are_pinned():
    assert list(public_lines()) == (DATA / "public_api.txt").read_text().splitlines()


def test_the_api_page_is_current():
    assert api_page.PAGE.read_text(encoding="utf-8") == api_page.page(), "run python -m scripts.api_page"


def test_nothing_is_imported_that_only_unix_has():
    unix_only = {"fcntl", "termios", "tty", "pty", "resource", "pwd", "grp", "syslog", "posix", "readline", "curses"}
    for path in (path for package in ("robots", "cspace", "planners") for path in (ROOT / package).rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        guards = [node for node in nodes if isinstance(node, ast.If) and "sys.platform ==" in ast.unparse(node.test)]
        for node in set(nodes) - {node for guard in guards for node in guard.body}:
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                assert not unix_only & {name.partition(".")[0] for name in names}, path
