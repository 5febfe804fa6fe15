import dataclasses
from pathlib import Path

import numpy as np
import trimesh
from numpy.polynomial.polynomial import polyder, polyval
from scipy.interpolate import PPoly

import robots
from benchmarks.oracle import example_robots
from planners.cli.arguments import parser
from planners.cli.view import opening_for
from robots.model.robot import blueprint_of, description_of

DATA = Path(__file__).parent / "data"
ROOT = Path(__file__).parents[1]
BUNDLED = Path(robots.__file__).parent / "catalog"
MAKERS_SO101 = example_robots() / "so_arm_description/urdf/so101.urdf"
PANDA_READY = np.array([0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04])
UR_HOME = (0, -1.57, 1.57, -1.57, -1.57, 0)


def down(x, y, z, yaw=0.0):
    return robots.Pose((x, y, z), rpy=(np.pi, 0, yaw))


def tool_speeds(robot, motion, count=10_000):
    """Times, and the tool's speed by differences of its position."""
    t = np.linspace(0, motion.duration, count)
    return t[1:], np.linalg.norm(np.diff(robot.fk(motion.at(t)).position, axis=0), axis=1) / t[1]


def distances_to_polyline(points, corners):
    steps, offsets = np.diff(corners, axis=0), points[:, None] - corners[:-1]
    along = np.clip((offsets * steps).sum(axis=2) / np.maximum((steps**2).sum(axis=1), 1e-300), 0, 1)
    return np.linalg.norm(offsets - along[..., None] * steps, axis=2).min(axis=1)


def words(values):
    return " ".join(repr(float(value)) for value in values)


def collision(geometry, xyz=(0, 0, 0), rpy=(0, 0, 0)):
    return f'<collision><origin xyz="{words(xyz)}" rpy="{words(rpy)}"/><geometry>{geometry}</geometry></collision>'


def link(name, *collisions):
    return f'<link name="{name}">{"".join(collisions)}</link>'


def joint(name, parent, child, kind="revolute", xyz=(0, 0, 0), rpy=(0, 0, 0), axis=(0, 0, 1), limits=(-3, 3), extra=""):
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{words(xyz)}" rpy="{words(rpy)}"/><axis xyz="{words(axis)}"/>'
        f'<limit lower="{limits[0]}" upper="{limits[1]}" velocity="1" effort="1"/>{extra}</joint>'
    )


def write_urdf(folder, *elements):
    path = folder / "robot.urdf"
    path.write_text(f'<robot name="test">{"".join(elements)}</robot>', encoding="utf-8")
    return path


def ball_arm_urdf(folder, radius=0.002, limits=(0, 1)):
    ball = collision(f'<sphere radius="{radius}"/>', (1, 0, 0))
    return write_urdf(folder, link("base"), link("arm", ball), joint("turn", "base", "arm", limits=limits))


def slider(folder, *collisions):
    """A body that slides along x, y and z, so that a configuration is its position."""
    names = ["base", "x_stage", "y_stage", "body"]
    joints = [
        joint(axis, names[index], names[index + 1], "prismatic", axis=np.eye(3)[index], limits=(-2, 2))
        for index, axis in enumerate("xyz")
    ]
    urdf = write_urdf(folder, *map(link, names[:3]), link("body", *collisions), *joints)
    return robots.load(urdf, max_acceleration=1)


def as_shape(mesh, **options):
    return robots.Mesh(mesh.vertices, mesh.faces, **options)


def warped_ring(size=0.2):
    """A closed, concave mesh: a warped ring."""
    profile = size * np.array([[0.35, -0.1], [0.5, -0.1], [0.5, 0.1], [0.35, 0.1], [0.35, -0.1]])
    full = trimesh.creation.revolve(profile, sections=8)
    full.vertices[:, 2] += 0.4 * full.vertices[:, 0] * full.vertices[:, 1] / size
    return full


def open_bin(size):
    """A box with no lid, drawn as five thin sides."""
    box = trimesh.creation.box(size)
    return trimesh.Trimesh(box.vertices, box.faces[box.face_normals[:, 2] < 0.5])


def point_robot(joints, velocity, acceleration, jerk=None):
    """Joints with wide ranges, and nothing that can collide."""
    arm = robots.planar(
        [1.0] * joints, lower=-1e4, upper=1e4, max_velocity=velocity, max_acceleration=acceleration, max_jerk=jerk
    )
    links = dict.fromkeys(arm.links, ()) | {"tool": (robots.Sphere(0.01),)}
    description = dataclasses.replace(description_of(arm), links=links)
    return robots.Robot(dataclasses.replace(blueprint_of(arm), description=description))


def assert_sound_curve(trajectory, limits):
    """Continuous, at rest at the end, and within the limits that it claims to 1e-9, by scipy's roots of its pieces."""
    if not trajectory.duration:
        return
    assert (np.diff(trajectory.times) > 0).all()
    spans = np.diff(trajectory.times)
    for joint in range(len(trajectory.joint_names)):
        powers = trajectory.coefficients[:, :, joint].T
        for order in range(len(trajectory.limited) + 1):
            limit = np.broadcast_to(limits[order - 1], trajectory.end.shape)[joint] if order else 1.0
            rates = polyder(powers, order)
            ends = polyval(spans, rates, tensor=False)
            if order < len(trajectory.limited):
                following = np.append(rates[0, 1:], 0 if order else trajectory.end[joint])
                assert np.abs(ends - following).max() <= (1e-6 * limit if order else 1e-9)
            if order:
                curve = PPoly(rates[::-1].copy(), trajectory.times.copy())
                turns = curve.derivative().roots(discontinuity=False, extrapolate=False)
                values = np.concatenate([rates[0], ends, curve(turns[np.isfinite(turns)])])
                assert np.abs(values).max() <= limit * (1 + 1e-9)


BELT = """\
robot: panda
scene:
  part: {box: [4cm, 4cm, 4cm], at: [0.5, -0.5, 0.02], velocity: [0, 0.25, 0]}
  behind: {box: [4cm, 4cm, 4cm], at: [0.5, -0.58, 0.02], velocity: [0, 0.25, 0]}  # the next one
  gate: {box: [0.3, 0.02, 0.1], poses: [{time: 0, at: [0.5, 0.9, 0.06]}, {time: 2, at: [0.5, 0.9, 0.3]}]}
  belt: {box: [0.3, 4, 0.04], at: [0.5, 0, -0.02]}
  tray: {box: [0.3, 0.3, 0.04], at: [0.1, 0.55, -0.02]}
start: &home [0, -0.3, 0, -2.2, 0, 2, 0.8, 0.04]
program:
  - pick: part
  - place: part
    to: [0.1, 0.55, 0.02]
  - move: *home
"""


def viewer_opening(*words):
    """What `cspace view` would begin with."""
    return opening_for(parser().parse_args(["view", *map(str, words)]))
