"""Bundled robots. Each is a folder that holds NAME.urdf, its meshes and joint_limits.yaml."""

from dataclasses import dataclass
from pathlib import Path

_FOLDER = Path(__file__).parent

# In kilograms, by link: what version 0.2.0 had, where that differs. Its proofs of torque name the robot by these.
_RELEASED_MASSES = {
    "panda": {
        "panda_link0": 0.629769,
        "panda_link1": 4.970684,
        "panda_link2": 0.646926,
        "panda_link3": 3.228604,
        "panda_link4": 3.587895,
        "panda_link5": 1.225946,
        "panda_link6": 1.666555,
        "panda_link7": 0.735522,
        "panda_hand": 0.73,
        "panda_leftfinger": 0.015,
        "panda_rightfinger": 0.015,
    }
}
# In metres, for the arms that cannot keep the usual margin. An SO-101's backlash is about a degree, and a degree in
# each of its joints moves its tool by up to 17 mm.
_MARGINS = {"so101": 0.02}
# For links that keep less. That shoulder hardly moves, and is built 16 mm above what the arm stands on.
_LINK_MARGINS = {"so101": {"shoulder_link": 0.015}}


@dataclass(frozen=True)
class Entry:
    urdf: Path
    limits: Path
    released_masses: dict[str, float]
    margin: float
    link_margins: dict[str, float]


def names() -> list[str]:
    return sorted(urdf.stem for urdf in _FOLDER.glob("*/*.urdf"))


def find(name: object) -> Entry | None:
    if not isinstance(name, str) or name not in names():
        return None
    urdf = _FOLDER / name / f"{name}.urdf"
    margins = _MARGINS.get(name, 0.0), _LINK_MARGINS.get(name, {})
    return Entry(urdf, urdf.with_name("joint_limits.yaml"), _RELEASED_MASSES.get(name, {}), *margins)
