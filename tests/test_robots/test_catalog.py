"""The bundled robots against their makers' meshes."""

import numpy as np
import pytest
import trimesh
from scipy.spatial import ConvexHull

import cspace
import robots
from benchmarks.oracle import example_robots, winding_number
from cspace.collision.bvh.fitting import fit
from scripts.fit_bodies import sample
from scripts.make_catalog import JAW_TOLERANCE, JAWS, TOLERANCE, triangles_of
from tests.helpers import BUNDLED, MAKERS_SO101

MAKERS = {"so101": MAKERS_SO101, "panda": example_robots() / "panda_description/urdf/panda.urdf"}


@pytest.mark.parametrize("name", ["so101", "panda", "fr3", "ur5e"])
def test_each_is_small_convex_and_ready_to_plan(name):
    assert sum(path.stat().st_size for path in (BUNDLED / name).iterdir()) < 500_000
    robot = robots.load(name)
    assert np.isfinite([robot.max_velocity, robot.max_acceleration, robot.max_jerk]).all()
    assert all(len(tree.nodes) <= 2 for shapes in robot.links.values() for shape in shapes for tree in fit(shape))
    assert (
        cspace.Space(robot)
        .is_free(np.random.default_rng(0).uniform(robot.lower, robot.upper, (200, len(robot.lower))))
        .mean()
        > 0.4
    )


def test_the_bundled_meshes_read_as_trimesh_reads_them():
    for path in BUNDLED.glob("*/*.ply"):
        ours, theirs = robots.Mesh(path), trimesh.load(path, process=False)
        np.testing.assert_array_equal(ours.vertices[ours.faces], theirs.triangles)


def test_the_ur5e_has_its_published_dimensions():
    reach = robots.load("ur5e").fk(np.zeros(6), "tool0").position
    np.testing.assert_allclose(reach, [0.425 + 0.3922, 0.1333 + 0.0996, 0.1625 - 0.0997], atol=1e-6)


def test_the_fr3_has_its_makers_frames_and_inertias():
    """pinocchio gives these for the fr3.urdf that franky-sim packages."""
    arm, q = robots.load("fr3"), [0.3, -0.4, 0.5, -2, 0.6, 1.9, 0.7, 0.02]
    np.testing.assert_allclose(arm.fk(q).position, [0.26302331, 0.44336092, 0.53826276], atol=1e-8)
    efforts = [3.2595005, -16.2621173, -2.6061692, 23.5205482, 1.1165977, 1.9933594, 0.0009755, 0.0530978]
    np.testing.assert_allclose(arm.inverse_dynamics(q, 1, 1), efforts, atol=1e-6)


@pytest.mark.parametrize("name", MAKERS)
def test_the_bodies_enclose_the_makers_meshes_and_stay_close(name):
    assert_encloses(robots.load(name), robots.load(MAKERS[name]))


def assert_encloses(ours, theirs):
    import coal

    random = np.random.default_rng(0)
    for link in filter(theirs.links.get, theirs.links):
        triangles, (shape,) = triangles_of(theirs.links[link]), ours.links[link]
        outside = random.permutation(sample(triangles, 0.003))[:20_000]
        for piece in trimesh.graph.connected_components(
            trimesh.Trimesh(shape.vertices, shape.faces, process=False).edges
        ):
            planes = ConvexHull(shape.vertices[piece]).equations
            outside = outside[(outside @ planes[:, :3].T + planes[:, 3]).max(axis=1) > 0]
        assert not len(outside), link

        surface = coal.BVHModelOBBRSS()
        surface.beginModel(len(triangles), 3 * len(triangles))
        surface.addVertices(triangles.reshape(-1, 3))
        surface.addTriangles(np.arange(3 * len(triangles)).reshape(-1, 3))
        surface.endModel()
        for point in random.permutation(sample(shape.vertices[shape.faces], 0.004))[:1000]:
            at = coal.Transform3s(np.eye(3), point)
            distance = coal.distance(
                surface, coal.Transform3s(), coal.Sphere(0.0), at, coal.DistanceRequest(), coal.DistanceResult()
            )
            assert (
                distance <= (JAW_TOLERANCE if link in JAWS else TOLERANCE) or winding_number(triangles, point) > 0.5
            ), link
