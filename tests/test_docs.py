import doctest
import re
import runpy
import shlex

import pytest

from planners.cli.main import main
from scripts.make_pictures import run_page
from tests.helpers import DATA, ROOT
from tests.public_api import public_names

PAGES = ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))


@pytest.fixture
def beside_the_examples(tmp_path, monkeypatch, no_waiting):
    """In an empty folder, and with viewers that close at once."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("planners.view.page.viewer.Viewer.wait", lambda viewer: viewer.close())


@pytest.mark.parametrize("page", [p for p in PAGES if "```python" in p.read_text()], ids=lambda page: page.name)
def test_the_code_on_each_page_runs(page, beside_the_examples):
    assert "robots" in run_page(page)


@pytest.fixture(scope="module")
def reference_names():
    return run_page(ROOT / "docs/api/index.md")


@pytest.mark.parametrize("thing", [pytest.param(thing, id=name) for name, thing, again in public_names() if not again])
def test_each_public_name_has_an_example_that_is_right(thing, reference_names, beside_the_examples):
    example = doctest.DocTestParser().get_doctest(thing.__doc__, dict(reference_names), thing.__name__, None, 0)
    assert example.examples
    assert not doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(example).failed


COMMANDS = [
    line
    for page in PAGES
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    for line in block.splitlines()
    if line.startswith("cspace ")
]


@pytest.mark.parametrize("line", dict.fromkeys(COMMANDS))
def test_each_command_in_the_docs_runs(line, beside_the_examples):
    assert main(shlex.split(line, comments=True)[1:]) == 0


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_each_example_runs(example, beside_the_examples, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out
    assert len(example.read_text().splitlines()) <= 30


def test_links_lead_somewhere():
    for page in (*PAGES, ROOT / "CONTRIBUTING.md"):
        for target in re.findall(r"\]\(([^)#:]+)[)#]", re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text())):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_site_lists_each_page_once():
    listed = re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text())
    assert sorted(listed) == sorted(page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/**/*.md"))


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^.*pytest.*$", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert command in (ROOT / ".ci/run").read_text().splitlines()


def test_a_stored_problem_of_each_version_plans():
    for problem in ("problem-1.yaml", "problem-1-program.yaml"):
        assert main(["plan", str(DATA / "formats" / problem)]) == 0
