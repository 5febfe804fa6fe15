"""What is inside a mesh of many bodies, against closed forms."""

import itertools

import numpy as np
import pytest
import shapely
import trimesh

import cspace
import planners
from cspace.collision.bvh.fitting import fit
from cspace.collision.model.tables import HULL, SOLID, SOLID_ROOT, TIGHT
from cspace.collision.narrowphase.winding import STACK_SIZE
from cspace.collision.solids.topology import distinct_rows
from tests.assemblies import Part, block, depth_in, indexed, prism, random_assembly, with_a_hole
from tests.helpers import collision, slider

CUBE = block((0, 0, 0), (0.4, 0.4, 0.4))
BESIDE = block((0.4, 0, 0), (0.8, 0.4, 0.4))
APART = block((0.5, 0, 0), (0.9, 0.4, 0.4))
ROOM = block((-0.45, -0.45, -0.45), (0.45, 0.45, 0.45))
CABINET = block((-0.5, -0.5, -0.5), (0.5, 0.5, 0.5), ROOM)
STANDING = block((-0.1, -0.1, -0.45), (0.1, 0.1, 0.1))
SHEET = np.array([[(-9, -9, 0), (9, -9, 0), (9, 9, 0)], [(-9, -9, 0), (9, 9, 0), (-9, 9, 0)]], float)


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    return slider(tmp_path_factory.mktemp("ball"), collision('<sphere radius="0.002"/>'))


def mesh_of(bodies, sharing="none", solid=None):
    return cspace.Mesh(*indexed(bodies, sharing), solid=solid)


def assert_solid_is(ball, mesh, parts, ignored=lambda points: False):
    corners = np.concatenate([part.triangles() for part in parts]).reshape(-1, 3)
    points = np.random.default_rng(0).uniform(corners.min(axis=0) - 0.05, corners.max(axis=0) + 0.05, (1500, 3))
    depths = depth_in(parts, points)
    sure = ((depths > 0) | (depths < -0.006)) & ~np.asarray(ignored(points))
    free = cspace.Space(ball, {"mesh": mesh}, margin=0).is_free(points[sure])
    assert (depths[sure] > 0).sum() > 50
    assert (free == (depths[sure] < 0)).all()


def lidless(part):
    triangles = part.triangles()
    return triangles[(triangles[:, :, 2] < part.high).any(axis=1)]


def holed(part):
    return with_a_hole(part.triangles(), np.random.default_rng(0))


def voxels(cells, size=0.2):
    return [prism("box", size * np.array(cell), size * (np.array(cell) + 1)) for cell in cells]


# Each is some parts, and which of them are written inside out.
ASSEMBLIES = {
    "stacked discs": ([prism("cylinder", (0, 0, i / 8), (0.6, 0.6, (i + 1) / 8)) for i in range(3)], []),
    "a mirror image, abutting": ([CUBE, BESIDE], [1]),
    "a mirror image, apart": ([CUBE, APART], [1]),
    "a mirror image, overlapping": ([CUBE, block((0.1, 0.1, 0.1), (0.3, 0.3, 0.41))], [1]),
    "a mirror image, flush inside": ([CUBE, block((0.1, 0.1, 0.1), (0.3, 0.3, 0.4))], [1]),
    "a mirror image, in the same place": ([CUBE, CUBE], [1]),
    "part of a face": ([CUBE, block((0.4, 0, 0), (0.6, 0.2, 0.4))], []),
    "an edge and a vertex": (voxels([(0, 0, 0), (1, 1, 0), (2, 2, 1)]), [1]),
    "nested the same way": ([CUBE, block((0.1, 0.1, 0.1), (0.3, 0.3, 0.3))], []),
    "voxels round a void": (voxels(set(itertools.product(range(3), repeat=3)) - {(1, 1, 1)}), []),
    "voxels round a mirrored one": (voxels(itertools.product(range(3), repeat=3)), [13]),
    "a cabinet": ([CABINET], []),
    "a cabinet, inside out": ([CABINET, STANDING], [0, 1]),
    "a cabinet, twice": ([CABINET, CABINET], []),
    "a mirrored body on a cabinet's floor": ([CABINET, STANDING], [1]),
    "a cabinet in a cabinet": ([CABINET, block((-0.3,) * 3, (0.3,) * 3, block((-0.2,) * 3, (0.2,) * 3))], []),
}


@pytest.mark.parametrize("name", ASSEMBLIES)
def test_each_body_is_solid_and_nothing_else(ball, name):
    parts, inverted = ASSEMBLIES[name]
    for sharing, solid, random in (("own", True, None), ("none", None, np.random.default_rng(1))):
        bodies = [part.triangles(random)[:, :: -1 if i in inverted else 1] for i, part in enumerate(parts)]
        # Two cabinets with different triangles leave doubt as to whose cavity is whose.
        if name != "a cabinet, twice" or not random:
            assert_solid_is(ball, mesh_of(bodies, sharing, solid), parts)


@pytest.mark.parametrize("seed", range(40))
def test_random_assemblies_with_an_exporters_faults(ball, seed):
    case = random_assembly(seed)
    mesh = cspace.Mesh(case.vertices, case.faces, solid=(None, True)[seed % 2])
    free = cspace.Space(ball, {"mesh": mesh}, margin=0).is_free(case.points)
    assert not free[case.depths > 0].any(), case.story
    assert free[case.free].all(), case.story


@pytest.mark.parametrize("solid", [None, True])
def test_open_neighbours_do_not_hide_a_nearly_closed_body(ball, solid):
    for bodies, parts in (
        ([holed(CUBE), SHEET], [CUBE]),
        ([holed(CUBE), SHEET[:, ::-1]], [CUBE]),
        ([holed(CUBE), holed(APART)[:, ::-1]], [CUBE, APART]),
        ([holed(CUBE), holed(BESIDE)[:, ::-1]], [CUBE, BESIDE]),
    ):
        assert_solid_is(ball, mesh_of(bodies, solid=solid), parts, lambda points: np.abs(points[:, 2]) < 0.006)


def test_a_bin_stays_open_beside_or_on_a_body(ball):
    large = block((-1.4, -0.5, -0.5), (-0.1, 0.9, 0.9))
    for neighbour in (holed(large), BESIDE.triangles(), block((0, 0, -0.4), (0.4, 0.4, 0)).triangles()):
        space = cspace.Space(ball, {"mesh": mesh_of([lidless(CUBE), neighbour])}, margin=0)
        assert space.is_motion_free((0.2, 0.2, 1), (0.2, 0.2, 0.05))
        assert not space.is_free(neighbour.mean(axis=(0, 1)))


def test_a_wall_written_once_closes_both_rooms(ball):
    above = block((0, 0, 0.4), (0.4, 0.4, 0.8))
    for sharing in ("own", "none"):
        assert_solid_is(ball, mesh_of([lidless(CUBE), above.triangles()], sharing), [CUBE, above])


@pytest.mark.parametrize("flip_some", [False, True])
def test_patches_with_gaps_between_them_make_a_body(ball, flip_some):
    def patches(part):
        sides = trimesh.Trimesh(*indexed([part.triangles()]))
        triangles = [sides.triangles[facet] for facet in sides.facets]
        shrunk = [side + 0.002 * (side.mean(axis=(0, 1)) - side) for side in triangles]
        return [side[:, :: -1 if flip_some and index % 2 else 1] for index, side in enumerate(shrunk)]

    bodies = [*patches(CUBE), *(side[:, ::-1] for side in patches(APART)), SHEET - (0, 0, 0.1)]
    assert_solid_is(ball, mesh_of(bodies), [CUBE, APART])


def test_a_pipe_of_two_skins_keeps_its_bore(ball):
    outer, inner = (
        prism("cylinder", (0, 0, 0), (0.2, 0.2, 1.5)),
        prism("cylinder", (0.004, 0.004, 0), (0.196, 0.196, 1.5)),
    )
    skins = [triangles[np.ptp(triangles[:, :, 2], axis=1) > 0] for triangles in (outer.triangles(), inner.triangles())]
    space = cspace.Space(ball, {"pipe": mesh_of([skins[0], skins[1][:, ::-1]])}, margin=0)
    assert space.is_motion_free((0.1, 0.1, -0.2), (0.1, 0.1, 1.7))


@pytest.mark.parametrize("faces_lost", [0, 1])
def test_many_thin_layers_are_not_misjudged(ball, faces_lost):
    fins = [shapely.box(0.002 * i, 0.0, 0.002 * i + 0.001, 0.5) for i in range(200)]
    comb = shapely.union_all([*fins, shapely.box(0, -0.1, 0.4, 0), shapely.box(0, 0.6, 0.4, 0.7)])
    comb = shapely.union_all([comb, shapely.box(-0.1, -0.1, 0, 0.7)])
    part = Part(comb, 0.0, 0.5)
    assert_solid_is(ball, mesh_of([part.triangles()[faces_lost:]]), [part])


def test_many_leaky_bodies_do_not_add_up(ball):
    parts = voxels([1.25 * np.array(cell) for cell in itertools.product(range(6), repeat=3)], 0.1)
    top = [(part.triangles()[:, :, 2] == part.high).all(axis=1).argmax() for part in parts]
    mesh = mesh_of([np.delete(part.triangles(), lost, axis=0) for part, lost in zip(parts, top, strict=True)])
    assert_solid_is(ball, mesh, parts)


def test_a_robot_works_inside_a_cabinet(ball):
    mesh = mesh_of([CABINET.triangles(), STANDING.triangles()])
    space = cspace.Space(ball, {"cabinet": mesh}, margin=0)
    start, goal = (-0.3, 0, -0.3), (0.3, 0, -0.3)
    assert space.clearance(start) == pytest.approx(0.148, abs=0.002)
    assert space.contacts((0.475, 0, 0)) == [cspace.Contact("body", "cabinet", 0.0)]
    assert space.is_motion_free(start, (-0.3, 0, 0.3))
    assert not space.is_motion_free(start, goal)
    assert not space.is_motion_free(start, (-0.7, 0, -0.3))
    trajectory = planners.plan(space, start, goal)
    assert trajectory.end == pytest.approx(goal)
    # The search takes these hulls for solid.
    assert not any(tree.nodes[0]["flags"] & TIGHT for tree in fit(mesh))


def test_a_link_and_a_held_object_have_their_bodies_and_cavities(ball, tmp_path):
    bodies = [CABINET.triangles(), *(part.triangles() for part in voxels([(0, 0, 0), (1, 0, 0)], 0.15))]
    trimesh.Trimesh(*indexed(bodies, "none"), process=False).export(tmp_path / "link.stl")
    link = slider(tmp_path, collision('<mesh filename="link.stl"/>'))
    places = np.array([(0.475, 0, 0), (0.07, 0.07, 0.07), (0.22, 0.07, 0.07), (-0.2, 0, 0), (0.7, 0, 0)])
    expected = [False, False, False, True, True]
    # Of this mesh's two pieces, only the small one is near.
    chips = mesh_of([lidless(block((5, 5, 5), (6, 6, 6))), lidless(block((0, 0, 0), (0.005, 0.005, 0.005)))])
    for chip in (cspace.Sphere(0.003), chips):
        assert cspace.Space(link, {"chip": chip}, margin=0).is_free(-places).tolist() == expected
    kept = cspace.Space(link).without_robot(cspace.PointCloud(places, 0.001), (0, 0, 0))
    assert kept.points == pytest.approx(places[3:])
    holding = cspace.Space(ball, {"load": mesh_of(bodies)}, margin=0).attach("load", (0, 0, 1.5))
    holding = holding.with_scene({"chip": cspace.Sphere(0.003, at=(0, 0, -1.5))})
    assert holding.is_free(-places).tolist() == expected


def stack_needed(nodes, index=0):
    node = nodes[index]
    if node["kind"] <= HULL:
        return 1
    hidden = bool(node["flags"] & SOLID_ROOT and not nodes[node["first"]]["flags"] & SOLID)
    return node["count"] + max(stack_needed(nodes, node["first"] + child) for child in range(node["count"] + hidden))


@pytest.mark.parametrize("kind", ["alike", "in a line", "ever closer"])
def test_degenerate_inputs_make_shallow_trees(ball, kind):
    steps = np.arange(3000)
    x = {"alike": 0.0 * steps, "in a line": steps / 3000, "ever closer": 0.99**steps}[kind]
    points = np.outer(x, (1, 0, 0))
    cubes = [CUBE.triangles() * (0.1 * size + 1e-4) + (size, 0, 0) for size in x[::10]]
    for shape in (cspace.PointCloud(points, 0.0), mesh_of([points.reshape(-1, 3, 3)], solid=True), mesh_of(cubes)):
        assert all(stack_needed(tree.nodes) < STACK_SIZE / 2 for tree in fit(shape))
        assert cspace.Space(ball, {"x": shape}, margin=0).is_free([points[0], (0, -1, 0)]).tolist() == [False, True]


def test_equal_rows_are_found_as_numpy_finds_them():
    rows = np.random.default_rng(0).choice([-0.0, 0.0, 0.5, 1e-300, -2.0, 3.0], (2000, 3))
    _, first, group = np.unique(rows[:, ::-1] + 0.0, axis=0, return_index=True, return_inverse=True)
    assert [part.tolist() for part in distinct_rows(rows)] == [first.tolist(), group.ravel().tolist()]
