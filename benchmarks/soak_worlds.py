"""Random robots and surroundings for the soak, each with the truth that an oracle can hold a motion against."""

import uuid
import warnings
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import trimesh

import cspace
import planners
import robots
from robots import catalog
from robots.values import FloatArray

ARMS = ("gantry", "linkage", "so101", "panda", "ur5e", "twins")
_LENS, _PIXELS = (120.0, 120.0, 79.5, 59.5), (120, 160)

# What a space is given, and the true shapes, each by name.
Surroundings = tuple[dict[str, robots.Shape], dict[str, robots.Shape]]


@dataclass(frozen=True)
class Arm:
    """Threads share it, and with it the robot's tables and its roadmap."""

    urdf: Path
    robot: robots.Robot
    roadmap: planners.Roadmap
    is_bundled: bool


def make_arm(kind: str, seed: int, folder: Path) -> Arm:
    random, urdf = np.random.default_rng(seed), folder / f"{kind}-{seed}.urdf"

    def loaded(text: str, **options: object) -> robots.Robot:
        urdf.write_text(text, encoding="utf-8")
        jerk = random.uniform(20, 500) if seed % 2 else None
        return robots.load(urdf, tool="tip", max_acceleration=random.uniform(1, 20), max_jerk=jerk, **options)

    if bundled := catalog.find(kind):
        urdf, robot = bundled.urdf, robots.load(kind, max_jerk=100 if random.random() < 0.5 else None)
    elif kind == "twins":
        texts, places = {side: _urdf(random, False) for side in ("left", "right")}, {"left": 0.0, "right": 0.45}
        robot = robots.combine({side: loaded(text, base=(places[side], 0, 0)) for side, text in texts.items()})
        urdf.write_text(_side_by_side(texts, places), encoding="utf-8")
    else:
        robot = loaded(_urdf(random, kind == "gantry"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", robots.ModelWarning)
        return Arm(urdf, robot, planners.Roadmap(cspace.Space(robot), 60), bool(bundled))


def _urdf(random: np.random.Generator, gantry: bool) -> str:
    """Three slides and a wrist; or six turning joints, of which the fourth mimics the second. A ball is the tool."""
    kinds = (
        ["prismatic"] * 3 + ["continuous"] if gantry else random.choice(["revolute"] * 3 + ["continuous"], 6).tolist()
    )
    text = '<link name="link0"/>'
    for number, kind in enumerate(kinds, start=1):
        axis = np.eye(3)[min(number - 1, 2) if gantry else (2, 1, 1, 0, 1, 2)[number - 1]]
        length, travel = (0.0, 0.5) if gantry else (0.14, random.uniform(1.5, 3))
        shape = random.choice(['<box size="0.03 0.04 0.08"/>', '<cylinder radius="0.015" length="0.08"/>'])
        body = f'<collision><origin xyz="0 0 0.06"/><geometry>{shape}</geometry></collision>'
        body = body if number == 4 or not gantry else ""
        body += (
            f'<inertial><origin xyz="0.01 0 0.05"/><mass value="{random.uniform(0.2, 0.6)}"/>'
            '<inertia ixx="4e-4" iyy="3e-4" izz="2e-4" ixy="1e-5" ixz="0" iyz="0"/></inertial>'
        )
        # Enough to hold most poses, and seldom enough to move at full acceleration.
        effort = random.uniform(0.3, 0.6) * ((30, 30, 40, 0.05)[number - 1] if gantry else (7.5 - number) ** 2 / 2)
        mimic = '<mimic joint="joint2" multiplier="-1.5"/>' if number == 4 and not gantry else ""
        text += (
            f'<link name="link{number}">{body}</link>'
            f'<joint name="joint{number}" type="{kind}"><parent link="link{number - 1}"/><child link="link{number}"/>'
            f'<origin xyz="0 0 {length}"/><axis xyz="{axis[0]} {axis[1]} {axis[2]}"/>{mimic}'
            f'<limit lower="{-travel}" upper="{travel}" velocity="{random.uniform(0.5, 3)}" effort="{effort}"/></joint>'
        )
    place = 'xyz="0 0 -0.01" rpy="3.141592653589793 0 0"' if gantry else 'xyz="0 0 0.13"'
    ball = '<collision><origin xyz="0 0 -0.01"/><geometry><sphere radius="0.01"/></geometry></collision>'
    weight = (
        '<inertial><mass value="0.01"/><inertia ixx="4e-7" iyy="4e-7" izz="4e-7" ixy="0" ixz="0" iyz="0"/></inertial>'
    )
    return (
        f'<robot name="random">{text}<link name="tip">{ball}{weight}</link><joint name="tool" type="fixed">'
        f'<parent link="link{len(kinds)}"/><child link="tip"/><origin {place}/></joint></robot>'
    )


def _side_by_side(texts: dict[str, str], places: dict[str, float]) -> str:
    """One file for the oracle, with the names that `robots.combine` gives."""
    parts = ['<link name="world"/>']
    for side, text in texts.items():
        root = ElementTree.fromstring(text)
        for element in root.iter():
            element.attrib |= {
                key: f"{side}/{name}" for key, name in element.items() if key in ("name", "link", "joint")
            }
        parts += [ElementTree.tostring(child, encoding="unicode") for child in root]
        parts.append(
            f'<joint name="{side}" type="fixed"><parent link="world"/><child link="{side}/link0"/>'
            f'<origin xyz="{places[side]} 0 0"/></joint>'
        )
    return f'<robot name="twins">{"".join(parts)}</robot>'


def obstacle(random: np.random.Generator, near: FloatArray) -> Surroundings:
    at = robots.Pose(near + random.uniform(-0.3, 0.3, 3), rpy=random.uniform(-3, 3, 3))
    size, kind = random.uniform(0.002, 0.15, 3), random.integers(4)
    shape = (cspace.Box(size), cspace.Sphere(size[0] / 2), cspace.Cylinder(*size[:2]), cspace.Capsule(*size[:2] / 2))[
        kind
    ]
    if random.random() < 0.02 and size[0] > 0.02:
        ring = trimesh.creation.annulus(size[0] / 2, size[0], size[1], sections=6)
        shape = cspace.Mesh(ring.vertices.round(2), ring.faces)
    scene = {f"thing{random.integers(10**6)}": shape.moved(at)}
    return scene, scene


def furniture(random: np.random.Generator, near: FloatArray, folder: Path) -> Surroundings:
    """From MJCF: a cabinet of two boxes, and its door, which has a hinge and no motor. The file's arm is far away."""
    centre, path = (near + random.uniform(-0.3, 0.3, 3)).round(4), folder / f"{uuid.uuid4().hex}.xml"
    path.write_text(
        '<mujoco><worldbody><body name="arm" pos="9 9 0"><joint name="motor"/><geom size=".1"/></body>'
        f'<body name="cabinet" pos="{" ".join(map(str, centre))}"><geom type="box" size=".05 .05 .01"/>'
        '<geom type="box" size=".01 .05 .05" pos=".04 0 .06"/><body name="door" pos="-.05 0 .06">'
        '<joint name="hinge" range="-90 90"/><geom type="box" size=".004 .1 .04" pos="0 .05 0"/></body></body>'
        '</worldbody><actuator><position joint="motor"/></actuator></mujoco>',
        encoding="utf-8",
    )
    scene = dict(cspace.Scene.from_mjcf(path))
    path.unlink()
    walls = [cspace.Box((0.1, 0.1, 0.02)), cspace.Box((0.02, 0.1, 0.1), at=(0.04, 0, 0.06))]
    door = cspace.Box((0.008, 0.2, 0.08), at=centre + (-0.05, 0.05, 0.06))
    return scene, {"cabinet": cspace.Compound(walls, at=centre), "door": door}


def seen_box(random: np.random.Generator, near: FloatArray) -> Surroundings:
    """A depth frame of a box, which shows only its near faces. The truth is all of it, less a pixel at each side."""
    box = cspace.Box(
        random.uniform(0.06, 0.3, 3),
        at=robots.Pose(near + random.uniform(-0.35, 0.35, 3), rpy=random.uniform(-3, 3, 3)),
    )
    camera = robots.Pose(box.at.position, rpy=random.uniform(-3, 3, 3)) @ robots.Pose((0, 0, -0.8))
    rows, columns = np.indices(_PIXELS)
    rays = np.stack([(columns - _LENS[2]) / _LENS[0], (rows - _LENS[3]) / _LENS[1], np.ones(_PIXELS)], axis=-1)
    local = box.at.inverse() @ camera
    crossings = (np.multiply.outer((-0.5, 0.5), box.size)[:, None, None] - local.position) / (rays @ local.rotation.T)
    enters, leaves = crossings.min(axis=0).max(axis=-1), crossings.max(axis=0).min(axis=-1)
    cloud = cspace.PointCloud.from_depth(np.where(enters < leaves, enters, np.nan), _LENS, 0.004, at=camera)
    return {"seen": cloud}, {"seen": cspace.Box(np.array(box.size) - 0.02, at=box.at)}
