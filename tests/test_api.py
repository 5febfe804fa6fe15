"""data/public_api.txt lists the public names, so that none is added by accident. test_released.py guards the old."""

import ast

from tests import public_api
from tests.helpers import ROOT


def test_the_public_signatures_are_pinned():
    assert list(public_api.public_lines()) == public_api.PINNED.read_text().splitlines()


def test_the_reference_has_each_public_name_once():
    listed = [
        line[4:] for page in ROOT.glob("docs/api/*.md") for line in page.read_text().splitlines() if line[:4] == "::: "
    ]
    assert sorted(listed) == sorted(name for name, _, is_alias in public_api.public_names() if not is_alias)


def test_nothing_is_imported_that_only_unix_has():
    unix_only = {"fcntl", "termios", "tty", "pty", "resource", "pwd", "grp", "syslog", "posix", "readline", "curses"}
    for path in (path for package in ("robots", "cspace", "planners") for path in (ROOT / package).rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        guards = [node for node in nodes if isinstance(node, ast.If) and "sys.platform ==" in ast.unparse(node.test)]
        for node in set(nodes) - {node for guard in guards for node in guard.body}:
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                assert not unix_only & {name.partition(".")[0] for name in names}, path
