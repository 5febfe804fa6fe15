import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cspace
import robots
from cspace.space import validator_of
from planners.problems.wall import GOAL, JOINTS, RESOLUTION, SCENE, START
from robots._jit.disk_cache import cached
from tests.helpers import MAKERS_SO101
from tests.random_worlds import oracle_of, random_poses


@pytest.fixture(scope="module")
def makers_wall():
    return cspace.Space(robots.load(MAKERS_SO101), SCENE, margin=0)


def test_the_wall_scene_on_the_makers_meshes_matches_coal(makers_wall):
    assert makers_wall.clearance([START, GOAL], "wall") == pytest.approx([0.033, 0.017], abs=0.0005)
    assert not makers_wall.is_motion_free(START, GOAL)
    cells = makers_wall.rasterize(JOINTS, RESOLUTION, fixed=START)
    assert cells.blocked.shape == (101, 97)
    shares = [
        layer.mean() for layer in (cells.shadows["wall"], cells.shadows["table"], cells.self_shadow, cells.blocked)
    ]
    assert shares == pytest.approx([0.207, 0.359, 0.170, 0.507], abs=0.002)
    oracle = oracle_of(MAKERS_SO101, makers_wall)
    for i, j in np.random.default_rng(0).integers(97, size=(150, 2)):
        touched = {other for _, other in oracle.touching([0, cells.axes[0][i], cells.axes[1][j], *START[3:]])}
        assert {name for name in SCENE if cells.shadows[name][i, j]} == touched & set(SCENE)
        assert cells.blocked[i, j] == bool(touched)


def test_a_map_agrees_with_is_free_in_three_joints(wall):
    cells = wall.rasterize(["elbow_flex", "shoulder_pan", "shoulder_lift"], [0.3, 0.4, 0.25], fixed={"wrist_flex": 1})
    poses = np.tile(cells.fixed, (cells.blocked.size, 1))
    poses[:, [2, 0, 1]] = np.stack(np.meshgrid(*cells.axes, indexing="ij"), axis=-1).reshape(-1, 3)
    assert (cells.blocked.ravel() == ~wall.is_free(poses)).all()


def test_growing_spreads_by_cells_and_wraps():
    blocked = np.zeros((7, 7))
    blocked[3, 0] = 1
    assert np.argwhere(cspace.Map.from_array(blocked).grown(1).blocked).tolist() == [
        [i, j] for i in (2, 3, 4) for j in (0, 1)
    ]
    space = cspace.Space(robots.planar([1.0]), {"post": cspace.Sphere(0.01, at=(-0.9, 0, 0))})
    assert np.flatnonzero(space.rasterize(None, np.radians(10)).grown(1).shadows["post"]).tolist() == [0, 1, 35]


def test_a_plot_names_its_shadows_as_typed():
    from matplotlib.figure import Figure

    space = cspace.Space(robots.planar([0.3, 0.2]), {"$\\bad{$": cspace.Sphere(0.05, at=(0.4, 0, 0))})
    figure = Figure()
    axes = space.rasterize(None, 0.1).plot(cspace.JointPath([[3, 0], [4, 1]]), ax=figure.subplots())
    figure.draw_without_rendering()
    assert axes.get_xlabel() == "joint1 (deg)"
    assert "bad" in axes.get_legend().get_texts()[0].get_text()


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda space: space.is_free([0, 0]), "2 values, but 'so101' has 6"),
        (lambda space: space.is_free([[0] * 6, [0, 0, np.nan, 0, 0, 0]]), "NaN for joint 'elbow_flex' in row 1"),
        (lambda space: space.contacts({"elbow": 0}), "the joints are 'shoulder_pan'"),
        (lambda space: space.rasterize(JOINTS, 1e-7), "too large"),
        (lambda space: space.rasterize(JOINTS, 0), "resolution"),
        (lambda space: space.rasterize(None, 0.1), "1 to 4"),
        (lambda space: space.scene.without("floor"), "unknown obstacle"),
        (lambda space: cspace.Space(space.robot, margin=-1), "margin"),
        (lambda space: cspace.Space(space.robot, [cspace.Sphere(1)]), "maps names to shapes"),
        (lambda space: cspace.Space(space.robot, {"sun": cspace.Sphere(1e30)}), "'sun'"),
        (lambda space: cspace.Space(space.robot, SCENE, allow=[("wal", "base_link")]), "did you mean 'wall'"),
    ],
)
def test_bad_input_is_named(wall, call, expected):
    with pytest.raises(cspace.SpaceError, match=expected):
        call(wall)


def test_a_pose_past_a_limit_is_not_free(planar_space):
    assert planar_space.is_free([[3.0005, 0], [3.01, 0]]).tolist() == [True, False]
    assert not planar_space.is_motion_free([2, 0], [3.01, 0])


def test_allowed_pairs_and_only_those_may_touch(planar_space):
    space = cspace.Space(planar_space.robot, planar_space.scene, allow=[("post", "link2")])
    assert space.is_motion_free([-1, 0], [1, 0])
    assert not space.with_scene(space.scene | {"stub": cspace.Sphere(0.02, at=(0.5, 0, 0))}).is_free([0, 0])


def test_spaces_pickle_and_serve_many_threads(wall):
    poses = random_poses(np.random.default_rng(1), wall.robot, 2000)
    expected = wall.is_free(poses)
    assert 0.1 < expected.mean() < 0.9
    assert (pickle.loads(pickle.dumps(wall)).is_free(poses) == expected).all()
    with ThreadPoolExecutor(4) as pool:
        assert all((answer == expected).all() for answer in pool.map(wall.is_free, [poses] * 8))


def test_cached_arrays_come_back_as_they_were_and_fit_for_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("CSPACE_CACHE", str(tmp_path))
    records = np.ones(3, [("axes", "f4", (3, 3)), ("kind", "i4")])
    given = {"odd": np.ones(3, bool), "records": records, "none": np.empty((0, 3)), "turned": np.eye(2, 3).T}
    cached("test", b"key", lambda: given)
    for (name, array), (own_name, own) in zip(cached("test", b"key", dict).items(), given.items(), strict=True):
        np.testing.assert_array_equal(array, own, strict=True)
        assert name == own_name and array.flags.carray


def test_the_cache_is_used_rebuilt_and_bypassed(tmp_path, monkeypatch):
    calls = []

    def fetch():
        return cached("test", b"key", lambda: calls.append(1) or {"values": np.arange(1000)})["values"].sum()

    monkeypatch.setenv("CSPACE_CACHE", str(tmp_path))
    assert (fetch(), fetch(), len(calls)) == (499500, 499500, 1)
    (file,) = (tmp_path / "test").iterdir()
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    assert (fetch(), fetch(), len(calls)) == (499500, 499500, 2)
    monkeypatch.setenv("CSPACE_CACHE", str(file))
    assert (fetch(), len(calls)) == (499500, 3)


def test_a_module_that_hides_ours_is_named(tmp_path):
    (tmp_path / "robots.py").write_text("")
    run = subprocess.run([sys.executable, "-c", "import cspace"], cwd=tmp_path, capture_output=True, text=True)
    assert "robots.py hides cspace's own `robots` package" in run.stderr


def test_scenes_share_a_clouds_tree_and_keep_it_alive():
    arm, points = robots.planar([0.3, 0.25]), np.random.default_rng(0).normal((0.45, 0, 0), 0.01, (500, 3))
    first = cspace.Space(arm, {"ball": cspace.Sphere(0.02, at=(0, 0.5, 0)), "cloud": cspace.PointCloud(points, 0.001)})
    second = first.with_scene(first.scene.without("ball") | {"box": cspace.Box((0.1, 0.1, 0.1), at=(0, -0.5, 0))})
    models = [validator_of(space).checker.model for space in (first, second)]
    np.testing.assert_array_equal(models[0].tree_pools[1], models[1].tree_pools[0])
    shifted = cspace.Space(robots.planar([0.3, 0.25], base=(0, 0.2, 0)), first.scene)
    del first, models
    gc.collect()
    assert second.is_free([[0, 0], [np.pi / 2, 0], [-np.pi / 2, 0]]).tolist() == [False, True, False]
    assert shifted.is_free([[0, 0], [-0.42, 0]]).tolist() == [True, False]
