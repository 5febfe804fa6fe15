"""Every back end handles every shape, and a new kind of shape needs no change to any."""

import numpy as np
import pytest
import trimesh

import cspace
import robots
from cspace.collision.outlines import outlines_of
from planners.problems import scene as scene_files
from planners.view.page.surfaces import Dots, Surfaces
from robots.drivers.mujoco_sim.geoms import Geoms
from robots.geometry.shapes import dispatch
from tests.helpers import as_shape


class Cube(robots.Shape):
    def __init__(self, side, *, at=None):
        self._define(at, "Cube", [np.array([side])], side=side)

    def _summary(self):
        return str(self.side)

    def _dispatch(self, backend):
        return backend.box(cspace.Box((self.side,) * 3))


# Each reaches 0.1 below its origin, and no further from its axis than 0.15.
SHAPES = [
    cspace.Box((0.1, 0.1, 0.2)),
    cspace.Sphere(0.1),
    cspace.Cylinder(0.05, 0.2),
    cspace.Capsule(0.05, 0.1),
    as_shape(trimesh.creation.box((0.1, 0.1, 0.2))),
    cspace.Prism([(-0.1, -0.1), (0.1, -0.1), (0, 0.1)], 0.2, at=(0, 0, -0.1)),
    cspace.PointCloud([(0, 0, -0.09), (0, 0, 0.09)], 0.01),
    cspace.OccupancyGrid((0.1, 0.1, 0.1), 0.2 / np.sqrt(3), unseen_is_solid=True),
    cspace.Compound(
        [
            cspace.Sphere(0.02, at=(0, 0, 0.05)),
            cspace.Box((0.1, 0.05, 0.05), at=robots.Pose((0, 0, -0.05), rpy=(0, np.pi / 2, 0))),
        ]
    ),
    cspace.Moving(cspace.Box((0.1, 0.1, 0.2)), (0, 0, 1)),
    Cube(0.2),
]
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: type(shape).__name__)


def raised(shape, height):
    return shape.moved(shape.at.position + (0.25, 0, height))


def test_no_kind_of_shape_is_left_out():
    exported = (getattr(package, name) for package in (robots, cspace) for name in package.__all__)
    kinds = {kind for kind in exported if isinstance(kind, type) and issubclass(kind, robots.Shape)} - {robots.Shape}
    assert kinds == set(map(type, SHAPES)) - {Cube}
    # A grid is made from depth frames, so nobody types one into a file. There, any shape with a course is Moving.
    assert len(scene_files._READERS) == len(kinds - {cspace.OccupancyGrid, cspace.Moving})


@each_shape
def test_the_kernel(shape):
    space = cspace.Space(robots.planar([0.5], radius=0.02), {"it": raised(shape, 0.3)})
    assert space.clearance([0]) == pytest.approx(0.3 - 0.1 - 0.02, abs=1e-4)


@each_shape
def test_flat_pictures(shape):
    assert min(piece.points[:, 2].min() - piece.pad for piece in outlines_of([shape])) == pytest.approx(-0.1, abs=1e-6)


@each_shape
def test_the_viewer(shape):
    surface = dispatch(shape, Surfaces())
    points, pad = surface if isinstance(surface, Dots) else (surface.vertices, 0)
    assert (shape.at @ points)[:, 2].min() - pad == pytest.approx(-0.1, abs=2e-3)


@each_shape
def test_mujoco(shape):
    mujoco = pytest.importorskip("mujoco")
    assert dispatch(shape, Geoms())
    with robots.connect("mujoco", robots.planar([0.5]), scene={"it": raised(shape, 0.3)}) as driver:
        up, hit = np.array([0.0, 0.0, 1.0]), np.zeros(1, np.int32)
        distance = mujoco.mj_ray(driver.model, driver.data, np.array([0.25, 0, 0.1]), up, None, 1, -1, hit)
    assert distance == pytest.approx(0.1, abs=1e-4)
