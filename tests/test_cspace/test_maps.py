"""What can be asked of a map, and bodies in the plane."""

import numpy as np
import pytest
import shapely

import cspace
import planners
import robots
from planners.problems.wall import GOAL, JOINTS, START
from tests.helpers import DATA

POSTS = {
    "east": cspace.Sphere(0.02, at=(0.2, 0, 0)),
    "north": cspace.Sphere(0.02, at=(0, 0.2, 0)),
    "far": cspace.Sphere(0.02, at=(-0.3, -0.4, 0)),
}
TWO_LINKS = cspace.Space(robots.planar([0.3, 0.25]), POSTS)
ELL = shapely.Polygon([(0, 0), (0.3, 0), (0.3, 0.1), (0.1, 0.1), (0.1, 0.25), (0, 0.25)])


@pytest.fixture(scope="module")
def torus():
    return TWO_LINKS.rasterize(None, 0.1)


def test_regions_and_distances_wrap(torus):
    labels = torus.regions()
    assert ((labels == 0) == torus.blocked).all()
    assert labels[0, 31] == labels[-1, 31] != labels[39, 31]
    cells = np.stack(np.meshgrid(*torus.axes, indexing="ij"), axis=-1)
    steps = (cells[::5, ::5, None] - cells[torus.blocked] + np.pi) % (2 * np.pi) - np.pi
    np.testing.assert_allclose(torus.distances()[::5, ::5], np.linalg.norm(steps, axis=-1).min(axis=-1), atol=1e-9)


def test_no_route_names_just_the_obstacles_that_part_the_ends(torus):
    with pytest.raises(planners.NoRouteError, match=r"by ('east' and 'north'|'north' and 'east')\."):
        planners.astar(torus, [0.8, 0], [3, 0])


def test_a_thin_obstacle_between_cells_is_named(ball_space):
    with pytest.raises(planners.NoRouteError, match="by 'bead'"):
        planners.astar(ball_space.rasterize(None, 0.1), [0], [1])


def test_one_shadow_can_be_redrawn(torus):
    moved = POSTS["far"].moved((0.1, -0.45, 0))
    redrawn, fresh = (
        torus.grown(1).with_obstacle("far", moved),
        TWO_LINKS.with_scene(POSTS | {"far": moved}).rasterize(None, 0.1).grown(1),
    )
    assert np.array_equal(redrawn.blocked, fresh.blocked)
    assert redrawn.space.scene == fresh.space.scene


def test_a_saved_map_opens_whole_and_only_for_its_space(tmp_path, torus):
    torus.save(tmp_path / "map.npz")
    for path in (tmp_path / "map.npz", DATA / "formats/map-1.npz"):
        bare = cspace.Map.load(path)
        assert all(np.array_equal(bare.shadows[name], torus.shadows[name]) for name in POSTS)
        assert np.array_equal(bare.regions(), torus.regions())
        assert planners.astar(bare, [2, 0], [3, 1]).proof is None
        assert planners.astar(cspace.Map.load(path, TWO_LINKS), [2, 0], [3, 1]).proof
    with pytest.raises(cspace.SpaceError, match="another robot, scene or margin"):
        cspace.Map.load(tmp_path / "map.npz", TWO_LINKS.with_scene({}))
    (tmp_path / "map.npz").write_bytes((tmp_path / "map.npz").read_bytes()[:-40])
    with pytest.raises(robots.ModelError, match="cannot read"):
        cspace.Map.load(tmp_path / "map.npz")


def test_astar_takes_the_nearest_goal_and_can_keep_away(wall):
    assert planners.astar(cspace.Map.from_array(np.zeros((9, 9))), (0, 0), [(8, 8), (2, 5)], diagonal=False).length == 7
    cells = wall.rasterize(JOINTS, 0.035, fixed=START)
    tight, wide = (planners.astar(cells, START, GOAL, keep_away=away) for away in (0, 0.3))
    assert wide.length > tight.length
    assert (
        np.median(wall.clearance(wide.waypoints, "wall")) > np.median(wall.clearance(tight.waypoints, "wall")) + 0.005
    )


@pytest.mark.parametrize("margin", [0, 0.03])
def test_a_sliding_polygons_raster_agrees_with_its_exact_c_obstacle(margin):
    ring = shapely.box(-0.5, -0.5, 0.5, 0.5) - shapely.box(-0.3, -0.3, 0.3, 0.3) - shapely.box(0, -0.05, 1, 0.05)
    scene = {"ring": cspace.Prism(ring, 0.2, at=robots.Pose((0.1, 0, 0), rpy=(0, 0, 0.4)))}
    space = cspace.Space(robots.polygon_body(ELL, (-1.2, -1.2, 1.2, 1.2)), scene, margin=margin)
    cells, exact = space.rasterize(None, 0.02), cspace.c_obstacles(space)["ring"]
    centres = shapely.points(*np.meshgrid(*cells.axes, indexing="ij"))
    differ = shapely.intersects(exact, centres) != cells.blocked
    assert shapely.distance(exact.boundary, centres[differ]).max(initial=0) < 0.001
    assert (len(exact.interiors), cells.regions().max()) == (1, 2)


def test_a_body_turns_to_pass_a_door():
    walls = {"wall": cspace.Prism(shapely.box(-0.02, -2, 0.02, 2) - shapely.box(-1, -0.1, 1, 0.1), 0.1)}
    plank = shapely.box(-0.03, -0.3, 0.03, 0.3)
    space = cspace.Space(robots.polygon_body(plank, (-1, -1, 1, 1), turns=True), walls)
    for x, y, angle in planners.plan(space, [-0.6, 0.5, 0], [0.6, 0.5, 0]).sample(100)[1]:
        body = shapely.affinity.translate(shapely.affinity.rotate(plank, angle, (0, 0), use_radians=True), x, y)
        assert body.distance(walls["wall"].polygon) >= 0.005
