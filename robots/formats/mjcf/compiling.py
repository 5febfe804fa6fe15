"""Handing a file, and all that it includes, to MuJoCo's compiler, within limits."""

import os
import sys
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

from robots.errors import ModelError
from robots.formats.files import MEGABYTE
from robots.formats.xml_files import MAX_XML_BYTES, floats, parse_xml, read_xml, required

MAX_FILES = 500
MAX_INCLUDE_DEPTH = 10
# Counted with the copies that <replicate>, <attach> and the like make.
MAX_ELEMENTS = 50_000
# In the main file and the included ones together.
MAX_DEPTH = 200

# A `mujoco.MjModel`.
Model = Any
# A `mujoco.MjData`.
Data = Any


def is_compiled(source: object) -> bool:
    """Whether it is a `mujoco.MjModel`. Whoever has one has imported MuJoCo."""
    return isinstance(source, getattr(sys.modules.get("mujoco"), "MjModel", ()))


def compile_model(source: Path | str) -> tuple[Model, bool]:
    """The model, and whether its angles were read as degrees. Paths in a text start at the current folder."""
    label = source if isinstance(source, Path) else Path("the MJCF text")
    root = read_xml(source) if isinstance(source, Path) else parse_xml(source, label)
    if root.tag != "mujoco":
        raise ModelError(f"{label} is not MJCF: its root element is <{root.tag}>, not <mujoco>")
    # MuJoCo chooses its parser by the suffix.
    main = Path(os.path.abspath(label if label.suffix == ".xml" else f"{label}.xml"))
    files = _Files(label)
    files.add(main, root, main.parent, (), 0)
    try:
        import mujoco
    except ImportError:
        raise ModelError(f"reading {label} needs an extra: pip install mujoco") from None
    try:
        spec = mujoco.MjSpec.from_file(str(main), include=files.contents)
        return spec.compile(), bool(spec.compiler.degree)
    except (ValueError, mujoco.FatalError) as error:
        raise ModelError(f"MuJoCo cannot compile {label}: {' '.join(str(error).split())}") from None


class _Files:
    """MuJoCo reads only UTF-8, and sets no limits. So it is given each file as our own XML reader understood it."""

    def __init__(self, label: Path) -> None:
        self.contents: dict[str, bytes] = {}
        self._label = label
        self._count = self._bytes = self._largest_model = 0

    def add(self, path: Path, root: Element, folder: Path, parents: tuple[str, ...], depth: int) -> int:
        """The number of elements that the file makes. `folder` is its model's, and `parents` include it."""
        self.contents[str(path)] = content = tostring(root, encoding="unicode").encode()
        self._count, self._bytes = self._count + 1, self._bytes + len(content)
        if self._count > MAX_FILES or self._bytes > MAX_XML_BYTES:
            raise ModelError(
                f"{self._label} includes too much; the limit is {MAX_FILES} files and {MAX_XML_BYTES // MEGABYTE} MB"
            )
        return self._size(root, path, folder, (*parents, os.path.realpath(path)), depth)

    def _size(self, element: Element, path: Path, folder: Path, parents: tuple[str, ...], depth: int) -> int:
        if depth > MAX_DEPTH:
            raise ModelError(f"{self._label} and the files that it includes nest more than {MAX_DEPTH} elements deep")
        size = 1
        if element.tag == "include":
            size = self._follow(element, path, folder, parents, depth)
        elif element.tag == "attach":
            size += self._largest_model
        # Models are declared among the assets, which may come after the bodies that attach them.
        for child in sorted(element, key=lambda child: child.tag != "asset"):
            if child.tag == "model":
                self._largest_model = max(self._follow(child, path, folder, parents, depth), self._largest_model)
            size += self._size(child, path, folder, parents, depth + 1)
        if element.tag in ("replicate", "composite", "flexcomp"):
            for count in floats(element, "count", len(element.get("count", "").split()), default=1.0):
                size *= max(int(count), 1)
        if size > MAX_ELEMENTS:
            raise ModelError(f"{self._label} makes more than {MAX_ELEMENTS:,} elements, which is the limit")
        return size

    def _follow(self, element: Element, path: Path, folder: Path, parents: tuple[str, ...], depth: int) -> int:
        name = required(element, "file").replace("\\", "/")
        # MuJoCo looks beside the model first, and then beside the file that names this one.
        target = Path(os.path.abspath(folder / name if os.path.exists(folder / name) else path.parent / name))
        if os.path.realpath(target) in parents:
            raise ModelError(f"{path} includes {target}, which includes it in turn; remove one of the two")
        if len(parents) > MAX_INCLUDE_DEPTH:
            raise ModelError(f"{self._label} nests its includes more than {MAX_INCLUDE_DEPTH} deep, which is the limit")
        return self.add(target, read_xml(target), target.parent if element.tag == "model" else folder, parents, depth)
