"""Finding the file that a URDF means, without ROS."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from robots.errors import ModelError
from robots.formats.files import MEGABYTE, read_text

FilePath = str | os.PathLike[str]
PackagePaths = FilePath | Sequence[FilePath] | Mapping[str, FilePath]

_PACKAGE_URI = re.compile(r"(?:package|model)://+([^/]+)/(.*)", re.DOTALL)
# How far above the URDF a package may be its neighbour: WORKSPACE/src/REPOSITORY/PACKAGE/urdf/robot.urdf.
_NEIGHBOUR_LEVELS = 5


class MeshFinder:
    def __init__(self, urdf: Path, package_paths: PackagePaths) -> None:
        self._folder = Path(os.path.abspath(urdf)).parent
        # An installed workspace links to its sources, and the meshes may lie beside either end of the link.
        homes = dict.fromkeys([self._folder, urdf.resolve().parent])
        self._ancestors = [[home, *home.parents] for home in homes]
        self._named: dict[str, Path] = {}
        self._roots: list[Path] = []
        if isinstance(package_paths, Mapping):
            self._named = {name: Path(folder) for name, folder in package_paths.items()}
        else:
            folders = [package_paths] if isinstance(package_paths, str | os.PathLike) else package_paths
            self._roots = [Path(folder) for folder in folders]

    def find(self, uri: str) -> Path:
        written = uri.strip().replace("\\", "/")
        if re.match(r"(https?|ftp)://", written):
            raise ModelError(f"mesh {uri!r} is a web address; download it and name the file")
        candidates = list(dict.fromkeys([*self._candidates(written), *self._candidates(unquote(written))]))
        for search in (_exactly, _ignoring_case):
            for candidate in candidates:
                if found := search(candidate):
                    return found
        package = _PACKAGE_URI.fullmatch(written)
        cure = f"; pass package_paths={{{package[1]!r}: FOLDER}}" if package else f" in {self._folder}"
        raise ModelError(f"cannot find mesh {uri!r}{cure}")

    def package(self, name: str) -> Path | None:
        return next((folder for folder in self._package_folders(name) if os.path.isdir(folder)), None)

    def _candidates(self, uri: str) -> Iterator[Path]:
        if package := _PACKAGE_URI.fullmatch(uri):
            name, inside = package[1], package[2].lstrip("/")
            yield from (folder / inside for folder in self._package_folders(name))
            if name not in self._named:
                # A download often renames the package's folder, or drops it.
                for line in self._ancestors:
                    yield from (folder / inside for folder in line[:2])
            return
        path = re.sub(r"^/(?=[A-Za-z]:/)", "", uri.removeprefix("file://"))
        for line in self._ancestors:
            yield from (folder / path for folder in line[:2])

    def _package_folders(self, name: str) -> Iterator[Path]:
        if name in self._named:
            yield self._named[name]
            return
        for root in self._roots:
            yield from (root / name, root / "share" / name)
            if _is_package(root, name):
                yield root
        for line in self._ancestors:
            yield from (folder for folder in line if _is_package(folder, name))
            yield from (folder / name for folder in line[:_NEIGHBOUR_LEVELS])
        for variable in ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH"):
            for entry in filter(None, os.environ.get(variable, "").split(os.pathsep)):
                yield from (Path(entry) / name, Path(entry) / "share" / name)


def _is_package(folder: Path, name: str) -> bool:
    if folder.name == name:
        return True
    try:
        manifest = read_text(folder / "package.xml", MEGABYTE, code_page=None)
    except ModelError:
        return False
    return bool(re.search(rf"<name>\s*{re.escape(name)}\s*</name>", manifest))


def _exactly(path: Path) -> Path | None:
    return path if os.path.isfile(path) else None


def _ignoring_case(path: Path) -> Path | None:
    """The file that a case-insensitive file system would open, if there is just one."""
    found = Path(path.anchor)
    for part in path.parts[1 if path.anchor else 0 :]:
        if not os.path.exists(found / part):
            try:
                (part,) = (entry for entry in os.listdir(found) if entry.casefold() == part.casefold())
            except (OSError, ValueError):
                return None
        found /= part
    return _exactly(found)
