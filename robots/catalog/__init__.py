"""Bundled robots. Each is a folder that holds NAME.urdf, its meshes and joint_limits.yaml."""

from dataclasses import dataclass
from pathlib import Path

_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Entry:
    urdf: Path
    limits: Path


def names() -> list[str]:
    return sorted(urdf.stem for urdf in _FOLDER.glob("*/*.urdf"))


def find(name: object) -> Entry | None:
    if not isinstance(name, str) or name not in names():
        return None
    urdf = _FOLDER / name / f"{name}.urdf"
    return Entry(urdf, urdf.with_name("joint_limits.yaml"))
