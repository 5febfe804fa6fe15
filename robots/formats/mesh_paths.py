"""Finding the file that a URDF means, without ROS."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from robots.errors import ModelError, listed
from robots.formats.files import MEGABYTE, read_text

FilePath = str | os.PathLike[str]
PackagePaths = FilePath | Sequence[FilePath] | Mapping[str, FilePath]

_PACKAGE_URI = re.compile(r"(?:package|model)://+([^/]+)/(.*)", re.DOTALL)
_INSTALLED = re.compile(r".*/share/([^/]+)/(.*)", re.DOTALL)
# How far above the URDF a package may be its neighbour: WORKSPACE/src/REPOSITORY/PACKAGE/urdf/robot.urdf.
_NEIGHBOUR_LEVELS = 5
# How much of a folder is searched for manifests, and how much of another machine's path for a package's name.
_MAX_FOLDERS, _MAX_PATH_PARTS = 5000, 20
_IGNORE_MARKERS = ("COLCON_IGNORE", "CATKIN_IGNORE", "AMENT_IGNORE")


class MeshFinder:
    def __init__(self, urdf: Path, package_paths: PackagePaths) -> None:
        self._folder = Path(os.path.abspath(urdf)).parent
        # An installed workspace links to its sources, and the meshes may lie beside either end of the link.
        homes = dict.fromkeys([self._folder, urdf.resolve().parent])
        self._ancestors = [[home, *home.parents] for home in homes]
        self._named: dict[str, Path] = {}
        self._roots: list[Path] = []
        self._crawled: dict[Path, dict[str, list[Path]]] = {}
        self._names: dict[Path, str | None] = {}
        if isinstance(package_paths, Mapping):
            self._named = {name: Path(folder) for name, folder in package_paths.items()}
        else:
            folders = [package_paths] if isinstance(package_paths, str | os.PathLike) else package_paths
            self._roots = [Path(folder) for folder in folders]

    def find(self, uri: str) -> Path:
        written = uri.strip().replace("\\", "/")
        if re.match(r"(https?|ftp)://", written):
            raise ModelError(f"mesh {uri!r} is a web address; download it and name the file")
        for search in (_exactly, _ignoring_case):
            for spelling in dict.fromkeys([written, unquote(written)]):
                if found := next(filter(None, map(search, self._candidates(spelling))), None):
                    return found
        if package := _PACKAGE_URI.fullmatch(written) or _INSTALLED.fullmatch(written):
            raise ModelError(f"cannot find mesh {uri!r}; {self.cure(package[1])}")
        raise ModelError(f"cannot find mesh {uri!r} in {self._folder}")

    def find_or_keep(self, uri: str) -> Path:
        try:
            return self.find(uri)
        except ModelError:
            return Path(uri)

    def package(self, name: str) -> Path | None:
        return next((folder for folder in self._package_folders(name) if os.path.isdir(folder)), None)

    def cure(self, package: str) -> str:
        """What to do about a package that was not found."""
        twins = next((found[package] for found in self._crawled.values() if found.get(package, [])[1:]), None)
        doubt = f"{listed(map(str, twins))} all have that package's name; " if twins else ""
        return f"{doubt}pass package_paths={{{package!r}: FOLDER}}, or --package-path to a command"

    def _candidates(self, uri: str) -> Iterator[Path]:
        if package := _PACKAGE_URI.fullmatch(uri):
            yield from self._in_package(package[1], package[2].lstrip("/"))
            return
        path = re.sub(r"^/(?=[A-Za-z]:/)", "", uri.removeprefix("file://"))
        for line in self._ancestors:
            yield from (folder / path for folder in line[:2])
        if re.match(r"([A-Za-z]:)?/", path):
            yield from self._from_another_machine(path)

    def _in_package(self, name: str, inside: str) -> Iterator[Path]:
        # A download often renames the package's folder, or drops it.
        beside = [] if name in self._named else [folder for line in self._ancestors for folder in line[:2]]
        # Unless a manifest says that those are another package's, they outrank a copy elsewhere in the workspace.
        unclaimed = [] if any(map(self._manifest_name, beside)) else beside
        folders = itertools.chain(self._plain_folders(name), unclaimed, self._workspace_folders(name), beside)
        return (folder / inside for folder in folders)

    def _from_another_machine(self, path: str) -> Iterator[Path]:
        """Xacro turns `$(find NAME)` into the package's place on the machine where it ran."""
        if installed := _INSTALLED.fullmatch(path):
            yield from self._in_package(installed[1], installed[2])
        parts = [part for part in path.split("/") if part][-_MAX_PATH_PARTS:]
        for index, name in enumerate(parts[:-1]):
            for folder in self._package_folders(name):
                # A folder that merely has the name of some part of the path could hold another robot's meshes.
                if name in self._named or folder in self._roots or self._manifest_name(folder) == name:
                    yield folder.joinpath(*parts[index + 1 :])

    def _package_folders(self, name: str) -> Iterator[Path]:
        return itertools.chain(self._plain_folders(name), self._workspace_folders(name))

    def _plain_folders(self, name: str) -> Iterator[Path]:
        if name in self._named:
            yield self._named[name]
            return
        for root in self._roots:
            yield from (root / name, root / "share" / name)
            if name in (root.name, self._manifest_name(root)):
                yield root
        yield from self._by_manifest(name, self._roots)
        for line in self._ancestors:
            yield from (folder for folder in line if name in (folder.name, self._manifest_name(folder)))
            yield from (folder / name for folder in line[:_NEIGHBOUR_LEVELS])
        for variable in ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH"):
            for entry in _folders_in(variable):
                yield from (entry / name, entry / "share" / name)

    def _workspace_folders(self, name: str) -> Iterator[Path]:
        if name not in self._named:
            roots = [*_folders_in("ROS_PACKAGE_PATH"), *map(self._workspace, self._ancestors)]
            yield from self._by_manifest(name, roots)

    def _workspace(self, line: list[Path]) -> Path:
        """The nearest `src` above the URDF, or else the folder that holds its package, or else its own."""
        near = line[: _NEIGHBOUR_LEVELS + 1]
        sources = (folder for folder in near if folder.name == "src")
        return next(itertools.chain(sources, (one.parent for one in near if self._manifest_name(one))), line[0])

    def _by_manifest(self, name: str, roots: list[Path]) -> Iterator[Path]:
        for root in roots:
            if root not in self._crawled:
                self._crawled[root] = self._crawl(root)
            # Two versions of a package may have different meshes, so neither is guessed.
            if len(found := self._crawled[root].get(name, [])) == 1:
                yield found[0]

    def _crawl(self, root: Path) -> dict[str, list[Path]]:
        """The packages in a folder, by name. As in ROS, one package holds no other."""
        packages: dict[str, list[Path]] = {}
        folders, seen = [root], set()
        for folder in itertools.islice(folders, _MAX_FOLDERS):
            ignored = folder != root and any(os.path.exists(folder / marker) for marker in _IGNORE_MARKERS)
            if ignored or (real := os.path.realpath(folder)) in seen:
                continue
            seen.add(real)
            if name := self._manifest_name(folder):
                packages.setdefault(name, []).append(folder)
                continue
            with suppress(OSError), os.scandir(folder) as entries:
                folders += sorted(Path(one.path) for one in entries if one.is_dir() and not one.name.startswith("."))
        return packages

    def _manifest_name(self, folder: Path) -> str | None:
        if folder not in self._names:
            self._names[folder] = None
            with suppress(ModelError, ValueError):
                manifest = read_text(folder / "package.xml", MEGABYTE, code_page=None)
                uncommented = "".join(part.partition("<!--")[0] for part in manifest.split("-->"))
                if name := re.search(r"<name>\s*([^<\s]+)\s*</name>", uncommented):
                    self._names[folder] = name[1]
        return self._names[folder]


def _folders_in(variable: str) -> list[Path]:
    return [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]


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
