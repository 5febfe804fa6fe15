"""data/public_api.txt lists the public names, so that none is added by accident. test_released.py guards the old."""

import ast

from scripts import api_page
from tests.helpers import ROOT


def test_the_public_signatures_are_pinned():
    assert list(api_page.public_lines()) == api_page.PINNED.read_text().splitlines()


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
