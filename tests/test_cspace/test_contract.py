"""Never free within the margin, always free 1 mm beyond it: against coal, closed forms and dense sampling."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

import cspace
import planners
import robots
from cspace.collision.model.pruning import lipschitz_constants
from cspace.space import validator_of
from tests.helpers import as_shape, ball_arm_urdf, collision, open_bin, slider, warped_ring
from tests.random_worlds import random_poses, random_world, spare_distance

seeds = st.integers(0, 2**32)
# coal's own GJK is good to about this.
COAL = 2e-6


def straddle(space, free, blocked):
    """Two poses a hair apart, one on each side of the space's boundary."""
    for _ in range(24):
        middle = (free + blocked) / 2
        free, blocked = (middle, blocked) if space.is_free(middle) else (free, middle)
    return free, blocked


@settings(max_examples=120)
@given(seeds)
def test_poses_on_both_sides_of_the_boundary(tmp_path_factory, seed):
    random, space, oracle = random_world(seed, tmp_path_factory.mktemp("world"))
    poses = random_poses(random, space.robot, 200)
    free = space.is_free(poses)
    edges = [q for ends in zip(poses[free][:4], poses[~free], strict=False) for q in straddle(space, *ends)]
    for q in [*poses[:6], *edges]:
        spare = spare_distance(space, oracle, q)
        assert spare > -COAL if space.is_free(q) else spare < 0.001
    assert [not space.contacts(q) for q in poses[:20]] == free[:20].tolist()


@settings(max_examples=60)
@given(seeds)
def test_motions_that_only_just_pass_or_fail(tmp_path_factory, seed):
    random, space, oracle = random_world(seed, tmp_path_factory.mktemp("world"))
    poses = random_poses(random, space.robot, 200)
    free = poses[space.is_free(poses)]
    for start, end in zip(free[:3], free[3:], strict=False):
        # Swinging the far end finds a motion that grazes something on its way, and not at its end.
        passing, failing = start, end
        if not space.is_motion_free(start, end):
            passing = next((q for q in free[6:30] if space.is_motion_free(start, q)), start)
            for _ in range(16):
                middle = (passing + failing) / 2
                passing, failing = (middle, failing) if space.is_motion_free(start, middle) else (passing, middle)
            block = validator_of(space).first_block_on(np.array([start, failing])).position
            assert spare_distance(space, oracle, start + block * (failing - start)) < 0.001
            assert spare_distance(space, oracle, start + block * (passing - start)) > -COAL
        else:
            passing = end
        assert all(spare_distance(space, oracle, q) > -COAL for q in np.linspace(start, passing, 12))
        # A motion may come 10 um closer than a pose, so the few samples that are refused go to the oracle.
        dense = np.linspace(start, passing, 2000)
        assert all(spare_distance(space, oracle, q) > -COAL for q in dense[~space.is_free(dense)][:20])


@given(seeds)
def test_clearance_is_the_distance_and_never_more(tmp_path_factory, seed):
    random, space, oracle = random_world(seed, tmp_path_factory.mktemp("world"))
    poses = random_poses(random, space.robot, 5)
    for q, clearance in zip(poses, space.clearance(poses), strict=True):
        scene, own = oracle.distances(q)
        if own > 0.001 or not own:
            expected = scene if own else 0.0
            assert expected - 0.001 <= clearance <= expected + 1e-5


@given(seeds)
def test_no_point_moves_faster_than_its_lipschitz_constant(tmp_path_factory, seed):
    random, space, _ = random_world(seed, tmp_path_factory.mktemp("world"))
    robot, compiled = space.robot, validator_of(space).checker.compiled
    poses = random_poses(random, robot, 50)
    for index, name in enumerate(compiled.part_names):
        for shape in robot.links[name]:
            point = shape.at @ (shape.vertices[0] if isinstance(shape, robots.Mesh) else np.zeros(3))
            for joint, rate in enumerate(lipschitz_constants(compiled.arm, index)):
                nudged = poses + 1e-6 * np.eye(poses.shape[1])[joint]
                moved = np.linalg.norm(robot.fk(nudged, name) @ point - robot.fk(poses, name) @ point, axis=1)
                assert moved.max() <= (rate * 1.0001 + 1e-6) * 1e-6


@settings(max_examples=25)
@given(seeds)
def test_planned_motions_keep_their_margin(tmp_path_factory, seed):
    random, space, oracle = random_world(seed, tmp_path_factory.mktemp("world"))
    poses = random_poses(random, space.robot, 50)
    free = poses[space.is_free(poses)]
    try:
        trajectory = planners.plan(space, free[0], free[1:3], timeout=0.1) if len(free) > 2 else None
    except (planners.NoRouteError, planners.PlanningTimeoutError):
        trajectory = None
    for q in trajectory.at(np.linspace(0, trajectory.duration, 60)) if trajectory else ():
        assert spare_distance(space, oracle, q) > -COAL


@given(st.floats(0.0, 0.52), st.floats(0.53, 1.0))
def test_a_2_mm_ball_is_caught_on_any_edge(ball_space, start, end):
    assert not ball_space.is_motion_free([start], [end])
    assert not ball_space.is_motion_free([end], [start])
    assert ball_space.is_motion_free([0], [start])
    assert ball_space.is_motion_free([end], [1])


@pytest.mark.parametrize("turns", [0.2, 1, 7.3, 1000])
@pytest.mark.parametrize(("offset", "free"), [(0.00399, False), (0.005, True)])
def test_a_graze_is_told_from_a_miss_on_edges_of_many_turns(tmp_path, turns, offset, free):
    arm = robots.load(ball_arm_urdf(tmp_path, limits=(-7000, 7000)))
    space = cspace.Space(arm, {"bead": cspace.Sphere(0.002, at=(np.cos(0.525), np.sin(0.525), offset))}, margin=0)
    assert space.is_motion_free([-0.1], [2 * np.pi * turns]) == free


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    return slider(tmp_path_factory.mktemp("slider"), collision('<sphere radius="0.05"/>'))


def damaged(mesh, kind):
    faces = mesh.faces.copy()
    faces = {
        "whole": faces,
        "inside out": faces[:, ::-1],
        "mixed winding": np.where(np.arange(len(faces))[:, None] % 2, faces, faces[:, ::-1]),
        "double sided": np.concatenate([faces, faces[:, ::-1]]),
        "one hole": faces[1:],
    }[kind]
    return robots.Mesh(mesh.vertices, faces)


@pytest.mark.parametrize("kind", ["whole", "inside out", "mixed winding", "double sided", "one hole"])
def test_a_link_wholly_inside_a_mesh_collides(ball, kind):
    for mesh, inside in ((trimesh.creation.box((1, 1, 1)), (0, 0, 0)), (warped_ring(2.0), (0.83, 0, 0))):
        space = cspace.Space(ball, {"block": damaged(mesh, kind)}, margin=0)
        assert space.contacts(inside) == [cspace.Contact("body", "block", 0.0)]
        assert not space.is_free(inside)
        assert not space.is_motion_free(inside, np.add(inside, 0.001))
        assert space.is_free((0, 0, 1))
    assert space.is_free((0, 0, 0))


def test_an_obstacle_wholly_inside_a_link_collides(tmp_path):
    warped_ring(2.0).export(tmp_path / "ring.stl")
    ring = slider(tmp_path, collision('<mesh filename="ring.stl"/>'))
    far = [(5, 5, z) for z in range(20)]
    for shape in (cspace.Sphere(0.01), as_shape(warped_ring(0.02)), cspace.PointCloud([*far, (0, 0, 0)], 0.001)):
        space = cspace.Space(ring, {"chip": shape}, margin=0)
        assert space.is_free([(-0.83, 0, 0), (0, 0, 0)]).tolist() == [False, True]


@pytest.mark.parametrize("faces_lost", [0, 1])
def test_one_point_of_a_cloud_is_found_anywhere_inside_a_link(tmp_path, faces_lost):
    major, minor, random = 0.3, 0.05, np.random.default_rng(0)
    torus = trimesh.creation.torus(major, minor)
    trimesh.Trimesh(torus.vertices, torus.faces[faces_lost:]).export(tmp_path / "torus.stl")
    link = slider(tmp_path, collision('<mesh filename="torus.stl"/>'))
    cloud = np.vstack([(0, 0, 0), random.uniform(-1, 1, (5000, 3)) + (0, 0, 1.3)])
    space = cspace.Space(link, {"cloud": cspace.PointCloud(cloud, 0.0)}, margin=0)
    poses = random.uniform(-1, 1, (4000, 3)) * (0.4, 0.4, 0.07)
    beyond = np.hypot(np.hypot(poses[:, 0], poses[:, 1]) - major, poses[:, 2]) - minor
    sure = np.abs(beyond) > 0.004
    assert (beyond[sure] < 0).sum() > 300
    assert (space.is_free(poses[sure]) == (beyond[sure] > 0)).all()


def test_a_bin_of_thin_walls_can_be_entered_unless_it_is_called_solid(ball):
    mesh = open_bin((0.5, 0.5, 0.4))
    space = cspace.Space(ball, {"bin": as_shape(mesh)})
    assert space.is_motion_free((0, 0, 1), (0, 0, -0.14))
    assert not space.is_motion_free((0, 0, 1), (0, 0, -0.5))
    assert not cspace.Space(ball, {"bin": as_shape(mesh, solid=True)}).is_free((0, 0, -0.1))


def test_a_ball_cannot_sink_into_a_table_of_points(ball):
    grid = np.arange(-0.5, 0.5, 0.01)
    points = np.stack(np.meshgrid(grid, grid, [0.0]), axis=-1)
    points[0, 0] = np.nan
    space = cspace.Space(ball, {"table": cspace.PointCloud(points, 0.0)}, margin=0)
    assert space.is_free([(0, 0, 0.03), (0, 0, 0.2)]).tolist() == [False, True]
    assert not space.is_motion_free((0.2, 0, 0.2), (0, 0.1, -0.2))


def test_a_prism_keeps_its_holes(ball):
    import shapely

    plate = shapely.box(-1, -1, 1, 1) - shapely.Point(0, 0).buffer(0.2) - shapely.box(0.5, -0.1, 1, 0.1)
    space = cspace.Space(ball, {"plate": cspace.Prism(plate, 0.4)}, margin=0)
    for x, y in np.random.default_rng(0).uniform(-1.2, 1.2, (200, 2)):
        expected = max(plate.distance(shapely.Point(x, y)) - 0.05, 0)
        assert space.clearance((x, y, 0.2)) == pytest.approx(expected, abs=2e-4)
    assert space.is_motion_free((0, 0, 1), (0, 0, -1))
