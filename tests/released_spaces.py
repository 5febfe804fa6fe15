"""The spaces in which version 0.1.0 made the files in data/released. It is written against that version's API."""

import functools
from pathlib import Path

import cspace
import robots

FOLDER = Path(__file__).parent / "data/released"
TABLE = cspace.Box((1.2, 1.2, 0.04), at=(0.2, 0, -0.02))
WALL = cspace.Box((0.02, 0.20, 0.16), at=(0.26, 0, 0.08))
CUBE = cspace.Box((0.025, 0.025, 0.025), at=(0.22, 0.17, 0.0125))
GRASP = (0, 0.2, 0.3, 1.07, 0, 0.13)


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


@functools.cache
def spaces():
    """By the stem of each trajectory's file. The map and the roadmap are for "planar"."""
    so101, panda, ur5e = (robots.load(name) for name in ("so101", "panda", "ur5e"))
    post = {"post": cspace.Cylinder(0.05, 0.5, at=(0.45, 0, 0.25))}
    linkage = robots.load(FOLDER / "mimic.urdf", max_acceleration=2)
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
