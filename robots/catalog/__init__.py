"""Bundled robots. Each is a folder that holds NAME.urdf, its meshes and joint_limits.yaml."""

from dataclasses import dataclass
from pathlib import Path

_FOLDER = Path(__file__).parent

# In metres, for the arms that cannot keep the usual margin. An SO-101's backlash is about a degree, and a degree in
# each of its joints moves its tool by up to 17 mm.
_MARGINS = {"so101": 0.02}
# For links that keep less. That shoulder hardly moves, and is built 16 mm above what the arm stands on.
_LINK_MARGINS = {"so101": {"shoulder_link": 0.015}}


@dataclass(frozen=True)
class Entry:
    urdf: Path
    limits: Path
    margin: float
    link_margins: dict[str, float]


def names() -> list[str]:
    return sorted(urdf.stem for urdf in _FOLDER.glob("*/*.urdf"))


def find(name: object) -> Entry | None:
    if not isinstance(name, str) or name not in names():
        return None
    urdf = _FOLDER / name / f"{name}.urdf"
    margins = _MARGINS.get(name, 0.0), _LINK_MARGINS.get(name, {})
    return Entry(urdf, urdf.with_name("joint_limits.yaml"), *margins)
