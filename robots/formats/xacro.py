"""Xacro, through the xacrodoc extra.

A xacro file is a program: expanding it runs its `${...}` expressions. So only a file named *.xacro is expanded, and
that happens in a child process, where a macro that never ends can be stopped.
"""

import importlib.util
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element

from robots.children import python_child
from robots.errors import ModelError
from robots.formats.mesh_paths import MeshFinder, PackagePaths
from robots.formats.xml_files import parse_xml, read_document

MAX_SECONDS = 20
_MAX_MEMORY_BYTES = 4_000_000_000
_DEFINITIONS = ("xacro:property", "xacro:arg", "xacro:macro")


def read_expanded(
    source: Path | str, kind: str, package_paths: PackagePaths, arguments: Mapping[str, object] | None
) -> tuple[Element, Path]:
    """As `read_document`, with any xacro expanded."""
    root, path = read_document(source, kind)
    is_named_xacro = isinstance(source, Path) and ".xacro" in map(str.lower, path.suffixes)
    if not is_named_xacro:
        _drop_unused_definitions(root)
    if not _holds_xacro(root):
        return root, path
    if isinstance(source, str):
        raise ModelError(f"{path} still holds xacro; give the path of its *.xacro file, or expand it yourself")
    if not is_named_xacro:
        raise ModelError(
            f"{path} still holds xacro. Expanding it runs the expressions in it, so that is done only for files named "
            f"*.xacro: rename it to {path.name}.xacro, or expand it yourself"
        )
    return parse_xml(_expanded(path, package_paths, arguments or {}), path), path


def _drop_unused_definitions(root: Element) -> None:
    """A definition makes nothing by itself. Whatever uses one is xacro too, and stays."""
    tags = {element.tag for element in root.iter()}
    for parent in list(root.iter()):
        # Old files call a macro by its bare name.
        called = [child for child in parent if child.tag == "xacro:macro" and child.get("name") in tags]
        parent[:] = [child for child in parent if child.tag not in _DEFINITIONS or child in called]


def _holds_xacro(root: Element) -> bool:
    return any(
        element.tag.startswith("xacro:") or any("${" in text or "$(" in text for text in element.attrib.values())
        for child in root
        # Simulator plug-ins keep $(find ...) in finished files.
        if child.tag not in ("gazebo", "ros2_control")
        for element in child.iter()
    )


def _expanded(path: Path, package_paths: PackagePaths, arguments: Mapping[str, object]) -> str:
    if importlib.util.find_spec("xacrodoc") is None:
        raise ModelError(f"{path} is a xacro file, which needs an extra: pip install xacrodoc")
    if not isinstance(package_paths, str | os.PathLike):
        package_paths = dict(package_paths) if isinstance(package_paths, Mapping) else list(package_paths)
    words = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in arguments.items()}
    request = json.dumps([os.path.abspath(path), package_paths, words], default=os.fspath)
    with python_child(__name__, "_serve", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            text, complaints = child.communicate(request.encode(), MAX_SECONDS)
        except subprocess.TimeoutExpired:
            raise ModelError(f"{path}: xacro did not finish within {MAX_SECONDS} s") from None
        finally:
            child.kill()
    if child.returncode:
        raise ModelError(f"{path}: xacro failed: {complaints.decode(errors='replace').strip()[-500:]}")
    return text.decode()


def _serve() -> None:
    """The child: a request on standard input, the XML on standard output."""
    import xacrodoc

    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    path, package_paths, arguments = json.load(sys.stdin)
    finder = MeshFinder(Path(path), package_paths)

    def find_package(name: str) -> str:
        if folder := finder.package(name):
            return os.path.abspath(folder)
        raise ModelError(f"cannot find package {name!r}; {finder.cure(name)}")

    xacrodoc.packages.get_path = find_package
    output, sys.stdout = sys.stdout.buffer, sys.stderr
    try:
        import xacro

        output.write(xacro.process_file(path, mappings=arguments).documentElement.toxml().encode())
    except Exception as error:  # an expression can raise anything
        sys.exit(_plainly(error))


def _plainly(error: BaseException) -> str:
    """Xacro wraps a cause in layers, which repeat it, and some of which name its Python class."""
    places = []
    while inner := getattr(error, "exc", None):
        heading = error.args[0]
        if heading and not heading.startswith("<class") and not isinstance(inner, OSError):
            break
        places.append(" ".join((getattr(error, "suffix", None) or "").split()))
        error = inner
    cause = str(error) or type(error).__name__
    if cause.startswith("Undefined substitution argument"):
        cause += "; give it in xacro_args, in robots.load or a problem file, or as --xacro-arg NAME:=VALUE"
    where = ", ".join(dict.fromkeys(filter(None, places)))
    return f"{cause} ({where})" if where else cause
