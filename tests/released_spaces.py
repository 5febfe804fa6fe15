"""The spaces in which each release made its samples. Each function is written against that release's API."""

import functools
from pathlib import Path

import cspace
import robots

FOLDERS = {"0.1.0": Path(__file__).parent / "data/released", "0.2.0": Path(__file__).parent / "data/released_0.2.0"}
TABLE = cspace.Box((1.2, 1.2, 0.04), at=(0.2, 0, -0.02))
WALL = cspace.Box((0.02, 0.20, 0.16), at=(0.26, 0, 0.08))
CUBE = cspace.Box((0.025, 0.025, 0.025), at=(0.22, 0.17, 0.0125))
GRASP = (0, 0.2, 0.3, 1.07, 0, 0.13)
READY = (0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.02)


def _holding(arm):
    tip = (arm.fk(GRASP) @ (-0.0155, 0, 0)).round(4)
    scene = {"table": cspace.Box((0.2, 1, 0.02), at=tip - (0, 0, 0.0225)), "cube": CUBE.moved(tip)}
    return cspace.Space(arm, scene).attach("cube", GRASP)


def _every_shape():
    corners = [(0, 0, 0), (0.1, 0, 0), (0, 0.1, 0), (0, 0, 0.1)]
    return {
        "post": cspace.Cylinder(0.03, 0.2, at=(0.45, 0, 0)),
        "mast": cspace.Cylinder(0.1, 12.0, at=(0, 0.9, 0)),
        "l'élan": cspace.Capsule(0.02, 0.1, at=(0, -0.9, 0)),
        "ball": cspace.Sphere(0.02, at=(-0.9, 0, 0)),
        "wedge": cspace.Mesh(corners, [(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)], at=(0.9, 0.9, 0)),
        "prism": cspace.Prism([(0, 0), (0.1, 0), (0, 0.1)], 0.1, at=(-0.9, 0.9, 0)),
        "cloud": cspace.PointCloud(corners, 0.01, at=(-0.9, -0.9, 0)),
    }


def _of_0_1_0():
    so101, panda, ur5e = (robots.load(name) for name in ("so101", "panda", "ur5e"))
    post = {"post": cspace.Cylinder(0.05, 0.5, at=(0.45, 0, 0.25))}
    linkage = robots.load(FOLDERS["0.1.0"] / "mimic.urdf", max_acceleration=2)
    planar = robots.planar([0.3, 0.25], lower=-3, upper=3)
    return {
        "so101": cspace.Space(so101, {"table": TABLE, "wall": WALL}),
        "recovery": cspace.Space(so101, {"table": TABLE, "wall": WALL}),
        "grasp": cspace.Space(so101, {"table": TABLE, "cube": CUBE}),
        "held": _holding(so101),
        "panda": cspace.Space(panda, post),
        "cone": cspace.Space(panda, post).with_cone((0, 0, -1), 0.2),
        "ur5e": cspace.Space(ur5e, {"post": cspace.Box((0.1, 0.1, 0.9), at=(0.35, 0.5, 0.45))}, self_margin=0.002),
        "mimic": cspace.Space(linkage, {"ball": cspace.Sphere(0.03, at=(0.5, 0, -0.2))}),
        "planar": cspace.Space(planar, _every_shape(), allow=[("link1", "ball")]),
    }


def _of_0_2_0():
    so101, panda, ur5e = (robots.load(name) for name in ("so101", "panda", "ur5e"))
    tooled = ur5e.with_tool(cspace.Cylinder(0.04, 0.12, at=(0, 0, 0.06)), tcp=(0, 0, 0.12), mass=0.8)
    riding = tooled.mounted_on(robots.rail(2.0, axis=(0, 1, 0)), at=(0, 0, 0.1))
    cell = robots.combine({"left": robots.load("so101", base=(0, 0.4, 0)), "right": so101})
    post = {"post": cspace.Box((0.1, 0.1, 0.9), at=(0.35, 0.5, 0.45))}
    part = {"part": cspace.Box((0.03, 0.03, 0.06), at=panda.fk(READY).position.round(3))}
    points = [(0.26, y / 100, z / 100) for y in range(-10, 11) for z in range(17)]
    walled = {"table": TABLE, "wall": WALL}
    return {
        "so101": cspace.Space(so101, walled),
        "torque": cspace.Space(panda, part).attach("part", READY, mass=2),
        "tool": cspace.Space(tooled, post),
        "rail": cspace.Space(riding, post),
        "two_arms": cspace.Space(cell, {"table": TABLE}),
        "two_arms_apart": cspace.Space(cell, {"table": TABLE}, margins={("left", "right"): 0.02}),
        "pick_approach": cspace.Space(so101, {"table": TABLE, "cube": CUBE}),
        "held": _holding(so101),
        "reliefs": cspace.Space(so101, walled, margin=0.02),
        "wide_reliefs": cspace.Space(so101, {"wall": WALL}, margins={"wall": 0.06}),
        "margins": cspace.Space(so101, walled, margins={"wall": 0.015, ("gripper_link", "table"): 0.001}),
        "cloud": cspace.Space(so101, {"table": TABLE, "seen": cspace.PointCloud(points, 0.008)}),
    }


@functools.cache
def spaces(release):
    """By the stem of each trajectory's file."""
    return {"0.1.0": _of_0_1_0, "0.2.0": _of_0_2_0}[release]()
