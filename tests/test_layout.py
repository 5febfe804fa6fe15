"""The rules of docs/architecture.md that a program can check. import-linter checks the direction of imports."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = "robots", "cspace", "planners"
MAX_FILES = 15


def modules_of(package):
    paths = sorted((ROOT / package).rglob("*.py"))
    names = (".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__") for path in paths)
    return {name: ast.parse(path.read_bytes()) for name, path in zip(names, paths, strict=True)}


SOURCES = {package: modules_of(package) for package in PACKAGES}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def members(trees):
    """The private names that these modules' classes define."""
    names = set()
    for node in (n for tree in trees for c in ast.walk(tree) if isinstance(c, ast.ClassDef) for n in ast.walk(c)):
        match node:
            case ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
                names.add(name)
            case ast.Attribute(attr=name, ctx=ast.Store()):
                names.add(name)
    return set(filter(is_private, names))


def private_reads(package, sources):
    """Where a package imports a private name of another, or reads a private member that it does not define.

    Types are not inferred. So a member that both define counts as the package's own only in the folder that defines it.
    """
    below = PACKAGES[: PACKAGES.index(package)]
    others = members(tree for other in below for tree in sources[other].values())
    found, defined = [], {name: members([tree]) for name, tree in sources[package].items()}
    for module, tree in sources[package].items():
        folder = module.rpartition(".")[0]
        own = set().union(*(names for name, names in defined.items() if name.rpartition(".")[0] == folder))
        for node in ast.walk(tree):
            match node:
                case ast.Attribute(value=ast.Name(id="self" | "cls")):
                    pass
                case ast.Attribute(attr=name) if name in others - own:
                    found.append(f"{module}:{node.lineno} reads {name}")
                case ast.ImportFrom(module=origin) if origin.partition(".")[0] in sources.keys() - {package}:
                    found += [f"{module} imports {alias.name}" for alias in node.names if is_private(alias.name)]
    return found


def import_graph(modules):
    """Every import counts, those in functions and those for annotations too."""
    graph = {}
    for module, tree in modules.items():
        graph[module] = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module] |= {name if name in modules else node.module for name in names}
    return graph


@pytest.mark.parametrize("package", PACKAGES)
def test_no_package_reads_anothers_private_attributes(package):
    assert private_reads(package, SOURCES) == []


def test_a_private_read_is_found():
    reader = "from robots.model.robot import _hidden\ndef f(space): return space._validator"
    sources = SOURCES | {"planners": {"planners.reader": ast.parse(reader)}}
    assert private_reads("planners", sources) == [
        "planners.reader imports _hidden",
        "planners.reader:2 reads _validator",
    ]


def test_planners_reach_the_kernel_only_through_a_validator_or_from_their_own_kernels():
    imports = import_graph(SOURCES["planners"])
    for module, tree in SOURCES["planners"].items():
        assert not [node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and node.attr == "checker"], (
            module
        )
        if "cspace.collision.kernel_api" in imports[module]:
            assert "robots._jit.compiler" in imports[module], module


def test_no_modules_import_each_other_in_a_circle():
    graph = import_graph({name: tree for modules in SOURCES.values() for name, tree in modules.items()})
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("cspace.path") < order.index("cspace.maps.map") < order.index("cspace.space")


def test_no_folder_but_cli_is_crowded():
    folders = {path.parent for package in PACKAGES for path in (ROOT / package).rglob("*.py")}
    assert [folder.name for folder in folders if len(list(folder.glob("*.py"))) > MAX_FILES] in ([], ["cli"])
