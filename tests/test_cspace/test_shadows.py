"""What a camera cannot see, and what it sees beside the arm, against boxes that are ray-cast here."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import cspace
import planners
import robots
import robots.ros
from planners.problems.scene import read_shape
from planners.problems.spelling import Geometry
from planners.view.page.surfaces import shadow_dots
from robots.formats.yaml_files import parse_yaml
from robots.geometry.shapes import dispatch
from tests.helpers import PANDA_READY, collision, slider
from tests.test_planners.test_replanner import play

LENS, SIZE, RADIUS = (300, 300, 159.5, 119.5), (320, 240), 0.03
ABOVE = robots.Pose((0, 0, 1.5), rpy=(np.pi, 0, 0))
BESIDE = robots.Pose((1.4, 0, 0.3), rpy=(-np.pi / 2, 0, np.pi / 2))
FLOOR, TOWER = cspace.Box((4, 4, 0.1), at=(0, 0, -0.05)), cspace.Box((0.2, 0.2, 0.5), at=(0, 0, 0.25))
LEFT, MIDDLE, RIGHT = np.array([(-0.35, 0, 0.25), (0, 0, 0.25), (0.35, 0, 0.25)])
GRID = cspace.OccupancyGrid((1, 0.8, 0.8), 0.02, at=(0, 0, 0.35))


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    return cspace.Space(slider(tmp_path_factory.mktemp("ball"), collision(f'<sphere radius="{RADIUS}"/>')))


def rays_of(lens=LENS, size=SIZE):
    u, v = np.meshgrid(np.arange(size[0]), np.arange(size[1]))
    return np.stack([(u - lens[2]) / lens[0], (v - lens[3]) / lens[1], np.ones(u.shape)], axis=-1)


def first_hits(shapes, origin, rays):
    """How many of its own lengths each ray goes before it meets a box or a sphere."""
    hits = np.full(rays.shape[:-1], np.inf)
    for shape in shapes:
        start, ahead = shape.at.inverse() @ origin, rays @ shape.at.rotation
        with np.errstate(all="ignore"):
            if isinstance(shape, cspace.Sphere):
                square = (ahead**2).sum(axis=-1)
                middle = -(ahead @ start) / square
                near = far = middle - np.sqrt(middle**2 - (start @ start - shape.radius**2) / square)
            else:
                walls = np.array([(side * shape.size / 2 - start) / ahead for side in (-1, 1)])
                near, far = walls.min(axis=0).max(axis=-1), walls.max(axis=0).min(axis=-1)
        hits = np.where((near > 0) & (near <= far), np.minimum(hits, near), hits)
    return hits


def frame_of(shapes, camera=ABOVE, lens=LENS, size=SIZE):
    return first_hits(shapes, camera.position, rays_of(lens, size) @ camera.rotation.T)


def cloud_of(shapes, camera=ABOVE):
    return cspace.PointCloud.from_depth(frame_of(shapes, camera), LENS, 0.004, at=camera)


def ball_at(q):
    return cspace.Sphere(RADIUS, at=q)


def solid_cells(grid):
    return len(dispatch(grid, SimpleNamespace(point_cloud=lambda cloud: cloud.points)))


@pytest.mark.parametrize("kind", ["cloud", "fine cloud", "grid"])
@pytest.mark.parametrize("seed", range(3))
def test_what_is_hidden_is_solid_and_what_is_in_plain_sight_is_free(tmp_path, kind, seed):
    random = np.random.default_rng(seed)
    boxes = [
        cspace.Box(
            random.uniform(0.01, 0.3, 3), at=robots.Pose(random.uniform(-0.3, 0.3, 3), rpy=random.normal(size=3))
        )
        for _ in range(5)
    ]
    camera = robots.Pose(rpy=random.uniform(-3, 3, 3)) @ robots.Pose((0, 0, -1.3))
    lens, size = ((600, 610, 325, 235), (640, 480)) if kind == "fine cloud" else (LENS, SIZE)
    frame = frame_of(boxes, camera, lens, size) + random.normal(0, 0.001, size[::-1])
    frame[random.random(frame.shape) < 0.03] = 0
    if kind == "grid":
        seen = cspace.OccupancyGrid((1.3,) * 3, 0.025).fused(frame, lens, at=camera)
    else:
        seen = cspace.PointCloud.from_depth(frame, lens, 0.004, at=camera)
    probes = random.uniform(-0.5, 0.5, (4000, 3))
    probes = probes[(np.abs(camera.inverse() @ probes / (camera.inverse() @ probes)[:, 2:])[:, :2] < 0.35).all(axis=1)]
    free = cspace.Space(slider(tmp_path, collision('<sphere radius="0.001"/>')), {"seen": seen}).is_free(probes)
    hidden = first_hits(boxes, camera.position, probes - camera.position) < 1
    grown = [cspace.Box(box.size + (0.14 if kind == "grid" else 0.035), at=box.at) for box in boxes]
    in_sight = first_hits(grown, camera.position, probes - camera.position) > 1
    assert hidden.sum() > 50 and not free[hidden].any()
    assert in_sight.sum() > 500 and free[in_sight].all()


@pytest.mark.parametrize("seen", [cloud_of([FLOOR, TOWER]), GRID.fused(frame_of([FLOOR, TOWER]), LENS, at=ABOVE)])
def test_a_path_misses_a_box_that_was_seen_from_above(empty, seen):
    space = empty.with_scene({"seen": pickle.loads(pickle.dumps(seen))})
    motion = planners.plan(space, LEFT, RIGHT)
    assert empty.with_scene({"tower": TOWER}).is_free(motion.sample(500)[1]).all()
    assert not space.is_free(MIDDLE) and space.clearance(MIDDLE) == 0 > space.distances(MIDDLE)[0].distance
    moved = empty.with_scene({"seen": seen.moved(seen.at.position + RIGHT - MIDDLE)})
    assert moved.is_free([MIDDLE, RIGHT]).tolist() == [True, False]


def test_the_distance_to_a_shadow_is_that_to_its_edge(empty):
    space = empty.with_scene({"seen": cloud_of([TOWER])})
    # The edge's ray goes 0.1 m aside in each metre down.
    expected = (0.35 - 0.125) / np.hypot(1, 0.1) - RADIUS
    (found,) = space.distances(RIGHT, within=1)
    assert (
        expected - 0.005 < found.distance == pytest.approx(space.clearance(RIGHT), abs=1e-4)
        and found.distance < expected
    )
    np.testing.assert_allclose(found.gradient, np.array([1, 0, 0.1]) / np.hypot(1, 0.1), atol=0.01)


def test_a_shadow_reaches_as_far_as_a_load_does(empty):
    seen, pole = cloud_of([TOWER]), cspace.Sphere(0.01, at=(1.9, 0, -9))
    assert empty.with_scene({"seen": seen}).is_free((1.9, 0, 0))
    holding = empty.with_scene({"pole": pole}).attach("pole", (0, 0, 0))
    assert holding.with_scene({"seen": seen}).is_free([(0.5, 0, 0), (-1.9, 0, 0)]).tolist() == [True, False]


def test_a_removed_point_casts_no_shadow(empty):
    cloud, over = cloud_of([FLOOR, TOWER, ball_at((0.3, 0, 0.6))]), (0.3, 0, 0.6)
    under = ABOVE.position + 1.3 * (over - ABOVE.position)
    for rest, expected in [
        (cloud, [False, False]),
        (cloud.without(TOWER), [True, False]),
        (empty.without_robot(cloud, over), [False, True]),
        (cspace.PointCloud(cloud.points, cloud.radius, at=cloud.at), [True, True]),
    ]:
        assert empty.with_scene({"seen": rest}).is_free([MIDDLE, under]).tolist() == expected


def test_a_proof_tells_a_cloud_from_its_points_alone(empty):
    cloud = cloud_of([TOWER])
    motion = planners.plan(empty.with_scene({"seen": cspace.PointCloud(cloud.points, 0.004, at=ABOVE)}), LEFT, RIGHT)
    assert planners.verify(empty.with_scene({"seen": cloud}), motion).violations[0].obstacle == "seen"


def test_an_arm_behind_an_obstacle_has_room_there_and_no_more(empty):
    post, q = cspace.Box((0.03, 0.03, 0.03), at=(0, 0, 0.8)), np.array([0.01, 0, 0.25])
    frame = frame_of([post, ball_at(q)])
    cloud = empty.without_robot(cloud_of([post, ball_at(q)]), q)
    grid = cspace.OccupancyGrid((1, 0.4, 1), 0.01, at=(0, 0, 0.45)).fused(frame, LENS, at=ABOVE, space=empty, q=q)
    for seen in (cloud, grid):
        space = empty.with_scene({"seen": seen})
        assert space.is_free([q, q + (0, 0, 0.1), q - (0, 0, 0.1)]).tolist() == [True, False, False]
        assert planners.plan(space, q, RIGHT).proof


@pytest.mark.parametrize("start", [(0.2, 0, 0.25), (0, 0, 0.6), (0.115, 0, 0.05)], ids=["beside", "above", "hidden"])
def test_a_servo_cannot_creep_into_a_box_a_frame_at_a_time(tmp_path, start):
    space = cspace.Space(slider(tmp_path, collision('<sphere radius="0.01"/>')))
    servo, true = planners.Servo(space, start, rate=100, max_velocity=0.3), space.with_scene({"tower": TOWER})
    cloud = cloud_of([TOWER])
    for _ in range(30):
        servo.update(space.with_scene({"seen": space.without_robot(cloud, servo.q)}))
        assert (true.clearance([servo.step((0, 0, min(start[2], 0.4))) for _ in range(3)]) > 0.004).all()
    assert true.clearance(servo.q) < 0.05


def test_a_problem_file_keeps_a_shadow(empty, tmp_path):
    q = (0, 0, 0.25)
    cloud = empty.without_robot(cloud_of([cspace.Box((0.02,) * 3, at=(0, 0, 0.8))]), q)
    text = str(dispatch(cloud, Geometry()))
    read = read_shape(parse_yaml(text, tmp_path / "scene.yaml")).moved(ABOVE)
    assert empty.with_scene({"seen": read}).is_free([q, (0, 0, 0.5), (0, 0, 0)]).tolist() == [True, False, False]
    for old, new, expected in [
        ("[320, 240]", "[32, 24]", "outside the camera's image"),
        ("[320, 240]", "[320]", "width and height"),
        ("[0.0, 0.0, 1.0]", "[0, 0, 2]", "matrix must be like"),
        ("'pockets': [", "'pockets': [[999, 0, 1, 2], ", "pockets do not fit"),
    ]:
        with pytest.raises(robots.MotionError, match=expected):
            read_shape(parse_yaml(text.replace(old, new), tmp_path / "scene.yaml"))


def test_a_shadow_is_drawn_behind_its_points():
    cloud = cloud_of([TOWER])
    dots = cloud.at @ shadow_dots(cloud)
    assert len(dots) and (first_hits([TOWER], ABOVE.position, dots - ABOVE.position) <= 1).all()
    assert not len(shadow_dots(cloud.without(TOWER))) and not len(shadow_dots(cspace.PointCloud(np.eye(3), 0.1)))


def message_of(points):
    fields = [SimpleNamespace(name=name, offset=4 * index, datatype=7) for index, name in enumerate("xyz")]
    height, width = points.shape[:2]
    layout = {"height": height, "width": width, "point_step": 12, "row_step": 12 * width, "is_bigendian": False}
    return SimpleNamespace(fields=fields, data=points.astype("<f4").tobytes(), **layout)


def test_an_organised_ros_cloud_casts_shadows_and_its_blanks_are_dropped(empty):
    rays = rays_of()
    rays[..., :2] *= 1 + 0.03 * (rays[..., :2] ** 2).sum(axis=-1, keepdims=True)
    depths = first_hits([cspace.Box((1, 1, 0.1), at=(0, 0, -0.05)), TOWER], ABOVE.position, rays @ ABOVE.rotation.T)
    points = np.nan_to_num(depths, posinf=0)[..., None] * rays
    body = robots.Pose(rpy=(-np.pi / 2, 0, -np.pi / 2))
    for given, at, is_solid in [
        (points, ABOVE, True),
        (points @ body.rotation.T, ABOVE @ body.inverse(), True),
        (points.reshape(1, -1, 3), ABOVE, False),
    ]:
        cloud = robots.ros.point_cloud(message_of(given), 0.004, at=at)
        free = empty.with_scene({"seen": cloud}).is_free([ABOVE.position, RIGHT, MIDDLE])
        assert len(cloud.points) == np.isfinite(depths).sum() and free.tolist() == [True, True, not is_solid]
    in_the_world = np.where(np.isfinite(depths)[..., None], points @ ABOVE.rotation.T + ABOVE.position, np.nan)
    assert "shadows" not in repr(robots.ros.point_cloud(message_of(in_the_world), 0.004))


@pytest.mark.parametrize("gap", [0.008, 0.015])
@pytest.mark.parametrize("kind", ["rod", "wall"])
def test_removing_the_arm_leaves_its_neighbour(empty, kind, gap):
    steps = np.arange(0, 0.2, 0.002)
    near = [(0, 0, -z) for z in steps] if kind == "rod" else [(x - 0.1, y - 0.1, 0) for x in steps for y in steps]
    q, random = np.array([0, 0, RADIUS + gap]), np.random.default_rng(0)
    own = random.normal(size=(3000, 3))
    own = q + own / np.linalg.norm(own, axis=1, keepdims=True) * random.normal(RADIUS, 0.0007, (3000, 1))
    kept = empty.without_robot(cspace.PointCloud(np.vstack([near, own]), 0.002), q)
    np.testing.assert_array_equal(kept.points, near)


def test_a_badly_calibrated_arm_is_still_removed(panda):
    table = {"table": cspace.Box((3, 3, 0.04), at=(0, 0, -0.02))}
    camera = robots.Pose((1.3, 0, 1.0), rpy=(-0.7 * np.pi, 0, np.pi / 2))
    with robots.connect("mujoco", panda, scene=table, start=PANDA_READY) as sim:
        frame = sim.depth(camera, LENS, SIZE)
    cloud = cspace.PointCloud.from_depth(frame, LENS, 0.003, at=robots.Pose((0.01, 0.005, 0)) @ camera)
    kept = cspace.Space(panda).without_robot(cloud, PANDA_READY)
    assert (kept.at @ kept.points)[:, 2].max() < 0.1
    assert planners.plan(cspace.Space(panda, {"seen": kept}), PANDA_READY, {"panda_joint1": 1.5}).proof


def test_a_part_is_lifted_out_of_the_shadow_of_a_wall(panda):
    part, wall = cspace.Box((0.04, 0.04, 0.08), at=(0.48, 0, 0.04)), cspace.Box((0.01, 0.3, 0.08), at=(0.58, 0, 0.04))
    camera = robots.Pose((1.3, 0, 0.6), rpy=(-0.7 * np.pi, 0, np.pi / 2))
    space = cspace.Space(panda, {"bin": cloud_of([FLOOR, part, wall], camera), "part": part})
    grasps = [robots.Pose((0.48, 0, 0.07), rpy=(np.pi, 0, 0))]
    job = planners.plan_pick(space, PANDA_READY, "part", to=(0.5, 0.3, 0.06), grasps=grasps, approach=0.1)
    carry = job.steps["transport"]
    true = cspace.Space(panda, {"wall": wall, "part": part}).attach("part", carry.start)
    assert true.is_free(carry.sample(300)[1]).all() and "shadows" in repr(job.spaces["transport"].scene["bin"])


def test_a_grid_hides_what_was_free_behind_an_arrival_until_a_frame_sees_it(empty):
    lid = cspace.Box((0.2, 0.2, 0.02), at=(0, 0, 0.5))
    grid = GRID.fused(frame_of([FLOOR]), LENS, at=ABOVE)
    for camera, is_free in [(ABOVE, False), (ABOVE, False), (BESIDE, True), (ABOVE, True)]:
        grid = grid.fused(frame_of([FLOOR, lid], camera), LENS, at=camera)
        assert empty.with_scene({"seen": grid}).is_free(MIDDLE) == is_free


def test_a_grid_follows_a_box_that_slides(empty):
    grid, random = GRID, np.random.default_rng(0)
    for x in np.arange(-0.2, 0.1, 0.013):
        grid = grid.fused(frame_of([FLOOR, TOWER.moved((x, x / 3, 0.25))]), LENS, at=ABOVE)
    inside = random.uniform(-0.5, 0.5, (2000, 3)) * TOWER.size + (x, x / 3, 0.25)
    cells = np.floor((inside - GRID.at.position) / 0.02 + np.array(GRID.cells.shape) / 2).astype(int)
    assert (grid.cells[tuple(cells.T)] != 1).all() and empty.with_scene({"seen": grid}).is_free((-0.2, 0, 0.25))


def test_a_grid_hides_what_is_behind_an_obstacle_outside_it(empty):
    low = cspace.OccupancyGrid((1, 0.8, 0.3), 0.02, at=(0, 0, 0.25)).fused(frame_of([FLOOR, TOWER]), LENS, at=ABOVE)
    assert not empty.with_scene({"seen": low}).is_free(MIDDLE)
    assert not solid_cells(low.fused(frame_of([FLOOR]), LENS, at=ABOVE))


def test_a_grid_clears_through_specks_and_not_through_a_blank_object():
    lens, wall, random = (600, 600, 319.5, 239.5), np.full((480, 640), 1.0), np.random.default_rng(0)
    with_box = wall.copy()
    with_box[170:310, 250:390] = 0.61
    grid = seen = cspace.OccupancyGrid((0.4, 0.4, 0.4), 0.02, at=(0, 0, 0.6)).fused(with_box, lens)
    assert (seen.fused(np.where(with_box < 1, 0, wall), lens).cells == 2).sum() == (seen.cells == 2).sum()
    wire = np.where(np.arange(640) == 325, np.nan, wall)
    assert (seen.fused(wire, lens).cells == 2).any()
    for _ in range(5):
        grid = grid.fused(np.where(random.random(wall.shape) < 0.1, 0, wall), lens)
    assert not solid_cells(grid)


@pytest.mark.parametrize("camera", [ABOVE, robots.Pose((1.0, 0, 1.0), rpy=(-0.75 * np.pi, 0, np.pi / 2))])
def test_a_grid_forgets_what_is_no_longer_an_unknown_obstacle(empty, camera):
    known, q = empty.with_scene({"floor": FLOOR}), (0.3, 0.2, 0.3)

    def fused(grid, shapes, space=known, **options):
        return grid.fused(frame_of([FLOOR, *shapes], camera), LENS, at=camera, space=space, **options)

    with_tower, with_arm = fused(GRID, [TOWER]), fused(GRID, [ball_at(q)])
    assert solid_cells(with_tower) and solid_cells(with_arm)
    assert not solid_cells(fused(with_tower, []))
    assert not solid_cells(fused(with_arm, [ball_at(q)], q=q))
    modelled = known.with_scene(known.scene | {"tower": TOWER})
    assert not solid_cells(fused(with_tower, [TOWER], modelled))
    assert not solid_cells(fused(with_tower, [TOWER, ball_at(q)], modelled.attach("tower", q), q=q))


def test_a_grid_keeps_a_neighbour_of_the_arm_and_of_a_known_shape(empty):
    known, block = empty.with_scene({"floor": FLOOR}), cspace.Box((0.02, 0.02, 0.025), at=(0, 0, 0.0125))
    grid = first = GRID.fused(frame_of([FLOOR, block]), LENS, at=ABOVE, space=known, q=LEFT)
    for q in ((0, 0, 0.2), (0, 0, 0.08)):
        grid = grid.fused(frame_of([FLOOR, block, ball_at(q)]), LENS, at=ABOVE, space=known, q=q)
    assert solid_cells(grid) == solid_cells(first) > 0


def test_a_grid_forgets_a_picked_object_down_to_a_floor_that_is_not_modelled():
    camera = robots.Pose((1.0, 0, 1.0), rpy=(-0.75 * np.pi, 0, np.pi / 2))
    floor, frame = cspace.Box((4, 4, 0.1), at=(0, 0, -0.045)), frame_of([TOWER], camera)
    bare = frame_of([floor], camera)
    grid = GRID.fused(np.minimum(frame, bare), LENS, at=camera).fused(bare, LENS, at=camera)
    np.testing.assert_array_equal(grid.cells == 2, GRID.fused(bare, LENS, at=camera).cells == 2)


def test_the_first_pose_frees_no_shadow_beside_the_arm(empty):
    q = (0.175, 0, 0.25)
    grid = GRID.fused(frame_of([TOWER, ball_at(q)]), LENS, at=ABOVE, space=empty, q=q)
    assert empty.with_scene({"seen": grid}).clearance((0.25, 0, 0.25)) < 0.25 - 0.125 - RADIUS


def test_a_servo_remembers_an_obstacle_that_fits_in_the_band_round_the_arm(empty):
    pebble, goal = cspace.Box((0.01,) * 3, at=MIDDLE), MIDDLE + (0.02, 0, 0)
    servo, true = planners.Servo(empty, MIDDLE + (0.1, 0, 0), rate=100), empty.with_scene({"pebble": pebble})

    def clearances(shapes):
        for _ in range(30):
            cloud = empty.without_robot(cloud_of([*shapes, ball_at(servo.q)]), servo.q)
            servo.update(empty.with_scene({"seen": cloud}))
            yield true.clearance([servo.step(goal) for _ in range(3)]).min()

    assert 0.004 < min(clearances([pebble])) < 0.015
    assert min(clearances([])) == 0


def test_a_replanner_goes_round_a_shadow_that_falls_on_its_way(empty):
    motion, seen = planners.plan(empty, LEFT, RIGHT), empty.with_scene({"seen": cloud_of([TOWER])})
    guard = planners.Replanner(seen, motion, timeout=2)
    report = play(motion, empty.robot, guard)
    assert report.completed and empty.with_scene({"tower": TOWER}).is_free(report.commanded).all()


def test_a_servo_forgets_the_points_of_what_it_takes_hold_of(empty):
    pebble, q = cspace.Box((0.01,) * 3, at=MIDDLE), MIDDLE + (0.055, 0, 0)
    cloud, holding = cloud_of([pebble, ball_at(q)]), empty.with_scene({"pebble": pebble}).attach("pebble", q)
    servo = planners.Servo(empty.with_scene({"seen": empty.without_robot(cloud, q, within=0.005)}), q, rate=100)
    servo.update(holding.with_scene({"seen": holding.without_robot(cloud, q)}))
    np.testing.assert_allclose([servo.step(q - (0, 0, 0.05)) for _ in range(100)][-1], q - (0, 0, 0.05), atol=1e-6)
