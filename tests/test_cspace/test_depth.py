"""Depth frames as clouds and grids, and the tree that a cloud gets."""

import pickle
import runpy

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

import cspace
import planners
import robots
from cspace.space import validator_of
from tests.helpers import PANDA_READY, ROOT, as_shape, collision, slider

LENS, SIZE = (120, 120, 79.5, 59.5), (160, 120)
CAMERA = robots.Pose((1.3, 0, 1.0), rpy=(-0.7 * np.pi, 0, np.pi / 2))
TABLE = {"table": cspace.Box((3, 3, 0.04), at=(0, 0, -0.03))}


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    return slider(tmp_path_factory.mktemp("ball"), collision('<sphere radius="0.01"/>'))


@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 15, 16, 33, 1000, 30_000]),
    st.sampled_from(["plane", "ball", "line", "heap"]),
)
def test_no_point_of_a_cloud_is_lost(ball, seed, count, kind):
    random = np.random.default_rng(seed)
    points = (
        random.normal(size=(count, 3)) * {"plane": (1, 1, 1e-4), "ball": 0.5, "line": (2, 0, 0), "heap": 1e-5}[kind]
    )
    points[1::97] *= 3
    cloud = cspace.PointCloud(points, 0.003, at=robots.Pose(random.normal(size=3), rpy=random.uniform(-3, 3, 3)))
    space, placed = cspace.Space(ball, {"cloud": cloud}, margin=0), cloud.at @ points
    probes = np.clip(placed[random.integers(count, size=60)] + random.normal(size=(60, 3)) * 0.012, -2, 2)
    expected = np.linalg.norm(probes[:, None] - placed, axis=2).min(axis=1) - 0.013
    np.testing.assert_allclose(space.clearance(probes), expected.clip(0), rtol=2e-4, atol=3e-5)
    free = space.is_free(probes)
    assert not free[expected <= 0].any() and free[expected > 0.001].all()


def test_a_cloud_is_not_built_again_when_something_beside_it_moves(ball):
    space = cspace.Space(ball, {"cloud": cspace.PointCloud(np.eye(3), 0.01)})
    other = space.with_scene(space.scene | {"cup": cspace.Sphere(0.02, at=(1, 1, 1))})
    assert (validator_of(space).checker.model.tree_pools[0] == validator_of(other).checker.model.tree_pools[0]).all()


def test_a_frame_becomes_points_and_blanks_do_not():
    depth = np.array([[2000, 0, 500], [0, 1000, 65535]], np.uint16)
    cloud = cspace.PointCloud.from_depth(depth, [[100, 0, 1], [0, 50, 0.5], [0, 0, 1]], 0.01, scale=0.001, at=(0, 0, 1))
    expected = [(-0.02, -0.02, 2), (0.005, -0.005, 0.5), (0, 0.01, 1), (0.65535, 0.65535, 65.535)]
    np.testing.assert_allclose(cloud.points, expected)
    assert cspace.PointCloud(cloud.points, 0.01, at=(0, 0, 1)) != cloud == pickle.loads(pickle.dumps(cloud))
    assert not len(cspace.PointCloud.from_depth([[np.nan, 0], [-1, np.inf]], (1, 1, 1, 1), 0.01).points)


@pytest.mark.parametrize(
    ("depth", "lens", "expected"),
    [
        (np.full((4, 4), 800, np.uint16), (5, 5, 2, 2), "whole numbers needs scale="),
        (np.full((4, 4), 800.0), (5, 5, 2, 2), "if they are millimetres, give scale=0.001"),
        (np.ones((4, 4, 3)), (5, 5, 2, 2), "shaped \\(height, width\\)"),
        (np.ones((4, 4)), (500, 500, 320, 240), "for another resolution"),
        (np.ones((4, 4)), [[5, 0, 0], [0, 5, 0], [2, 2, 1]], "intrinsics must be"),
    ],
)
def test_a_bad_frame_is_refused(depth, lens, expected):
    with pytest.raises(robots.ModelError, match=expected):
        cspace.PointCloud.from_depth(depth, lens, 0.01)


@pytest.mark.parametrize(
    "shape",
    [
        cspace.Box((0.2, 0.1, 0.3)),
        cspace.Sphere(0.1),
        cspace.Cylinder(0.1, 0.2),
        cspace.Capsule(0.05, 0.2),
        cspace.Prism([(0, 0), (0.2, 0), (0.05, 0.05), (0, 0.2)], 0.1),
        as_shape(trimesh.creation.annulus(0.05, 0.15, 0.1, sections=7), solid=False),
        cspace.PointCloud(np.eye(3) / 10, 0.04),
    ],
    ids=lambda shape: type(shape).__name__,
)
def test_without_drops_just_the_points_that_the_kernel_finds_near(ball, shape):
    shape, random = shape.moved(robots.Pose((0.1, 0, 0), rpy=(1, 2, 3))), np.random.default_rng(0)
    cloud = cspace.PointCloud(random.uniform(-0.3, 0.3, (3000, 3)), 0.01, at=robots.Pose((0, 0.1, 0), rpy=(0.3, 0, 0)))
    distances = cspace.Space(ball, {"shape": shape}).clearance(cloud.at @ cloud.points)
    kept = np.isin(cloud.points[:, 0], cloud.without(shape, within=0.03).points[:, 0])
    assert kept[distances > 0.0301].all() and not kept[distances < 0.0299].any() and not kept.all()


@pytest.fixture(scope="module")
def frames(panda):
    """With a crate to one side of the arm, then behind it, and with none."""
    frames = []
    for at in ((0.5, 0.4, 0.1), (5, 0, 0)):
        with robots.connect(
            "mujoco", panda, scene=TABLE | {"crate": cspace.Box((0.2,) * 3, at=at)}, start=PANDA_READY
        ) as sim:
            frames.append(sim.depth(CAMERA, LENS, SIZE))
    return frames


def test_the_arm_and_the_table_are_filtered_out_of_a_frame(panda, frames):
    cloud = cspace.PointCloud.from_depth(frames[0], LENS, 0.002, at=CAMERA)
    rest = cspace.Space(panda).without_robot(cloud.without(TABLE), PANDA_READY)
    assert len(rest.points) > 200
    assert np.abs(rest.at @ rest.points - (0.5, 0.4, 0.1)).max(axis=1) == pytest.approx(0.1, abs=1e-6)


def test_a_grid_marks_what_it_sees_and_clears_what_it_sees_through(panda, frames):
    known, grid = cspace.Space(panda, TABLE), cspace.OccupancyGrid((1.2, 1.2, 0.9), 0.03, at=(0.3, 0, 0.45))
    options = {"at": CAMERA, "space": known, "q": PANDA_READY}
    seen = grid.fused(frames[0], LENS, **options)
    space, goal = known.with_scene(TABLE | {"seen": seen}), planners.PoseGoal((0.5, 0.4, 0.2))
    assert not grid.cells.any() and space.is_free(PANDA_READY)
    with pytest.raises(planners.UnreachableError, match="'seen'"):
        planners.plan(space, PANDA_READY, goal)
    assert space.rasterize(["panda_joint1", "panda_joint2"], 0.2, fixed=PANDA_READY).shadows["seen"].any()
    gone = seen.fused(frames[1], LENS, **options)
    assert planners.plan(known.with_scene(TABLE | {"seen": gone}), PANDA_READY, goal).proof
    assert gone != seen == pickle.loads(pickle.dumps(seen))
    for blank in (np.nan, 0.0):
        assert seen.fused(np.full(SIZE[::-1], blank), LENS, **options) == seen


def test_a_grid_remembers_what_the_arm_hides(panda, frames):
    hidden = CAMERA.position + 1.5 * (panda.fk(PANDA_READY, "panda_link6").position - CAMERA.position)
    grid = cspace.OccupancyGrid((0.02,) * 3, 0.02, at=hidden).fused([[1.0]], (1, 1, 0, 0), at=hidden - (0, 0, 1))
    assert grid.cells.item() == 2
    assert grid.fused(frames[1], LENS, at=CAMERA, space=cspace.Space(panda), q=PANDA_READY).cells.item() == 2
    assert grid.fused(np.full(SIZE[::-1], np.inf), LENS, at=CAMERA).cells.item() == 1


def test_no_cell_that_holds_part_of_an_obstacle_is_free(panda, frames):
    grid = cspace.OccupancyGrid(
        (1.2, 1.2, 1.0), 0.03, unseen_is_solid=True, at=robots.Pose((0.3, 0, 0.5), rpy=(0, 0, 0.4))
    )
    known = cspace.Space(panda, TABLE)
    seen = grid.fused(frames[0], LENS, at=CAMERA, space=known, q=PANDA_READY)
    inside = np.random.default_rng(0).uniform(-0.1, 0.1, (5000, 3)) + (0.5, 0.4, 0.1)
    indices = np.floor(grid.at.inverse() @ inside / 0.03 + np.array(grid.cells.shape) / 2).astype(int)
    assert (seen.cells[tuple(indices[(indices < grid.cells.shape).all(axis=1)].T)] != 1).all()
    assert (seen.cells == 1).mean() > 0.4
    space = known.with_scene({"seen": seen})
    assert space.is_free(PANDA_READY) and not space.is_free(PANDA_READY - 0.7 * np.eye(8)[1])


def test_the_panda_passes_a_moving_ball_that_only_the_camera_sees():
    names = runpy.run_path(str(ROOT / "examples/11_depth_camera.py"))
    arm, sim = names["arm"], names["sim"]
    assert sim.contacts == set()
    np.testing.assert_allclose(arm.fk(names["servo"].q).matrix, names["goal"].matrix, atol=1e-4)
    blind = planners.Servo(names["known"], names["start"], rate=100, max_velocity=0.8)
    balls = ({"ball": cspace.Sphere(0.07, at=(0.55, 0.2 - tick / 2000, 0.26))} for tick in range(300))
    assert not all(cspace.Space(arm, ball, margin=0).is_free(blind.step(names["goal"])) for ball in balls)


def test_an_arm_cannot_free_a_tunnel_for_itself(panda):
    grid, blank = (
        cspace.OccupancyGrid((1.2, 1.2, 1.0), 0.05, unseen_is_solid=True, at=(0.3, 0, 0.5)),
        np.zeros(SIZE[::-1]),
    )
    first = grid.fused(blank, LENS, at=CAMERA, space=cspace.Space(panda), q=PANDA_READY)
    assert first != grid
    assert first.fused(blank, LENS, at=CAMERA, space=cspace.Space(panda), q=PANDA_READY + 0.1) == first


@pytest.mark.parametrize(
    "call",
    [
        lambda arm, frame: cspace.PointCloud.from_depth(frame, LENS, 3),
        lambda arm, frame: cspace.PointCloud.from_depth(frame, LENS, 0.003, scale=0.001),
        lambda arm, frame: cspace.PointCloud.from_depth(frame, LENS, 0.003).without(TABLE, within=1),
        lambda arm, frame: cspace.Space(arm).without_robot(cspace.PointCloud(np.eye(3), 0.01), (0, 0, 0), within=20),
        lambda arm, frame: cspace.Space(arm).without_robot(cspace.PointCloud(np.eye(3), 3), (0, 0, 0)),
        lambda arm, frame: cspace.OccupancyGrid((1, 1, 1), 0.5).fused(frame, LENS, scale=0.001),
        lambda arm, frame: cspace.OccupancyGrid((1, 1, 1), 0.5).fused(frame, LENS, space=cspace.Space(arm), within=5),
    ],
)
def test_a_length_in_the_wrong_unit_is_refused(ball, call):
    frame = np.zeros(SIZE[::-1])
    frame[0, 1] = 1.5
    with pytest.raises(robots.MotionError, match=r"mm, give 0\.0|leave it out for an image in metres"):
        call(ball, frame)


def test_the_last_frame_in_a_scene_does_not_erase_the_next():
    cloud = cspace.PointCloud([(0, 0, 0), (0, 0, 0.5)], 0.003)
    assert cloud.without(cspace.Scene({"table": cspace.Box((1, 1, 0.01)), "seen": cloud})).points.tolist() == [
        [0, 0, 0.5]
    ]
