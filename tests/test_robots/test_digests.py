"""Digests tell different things apart, and depend on nothing but the data."""

import hashlib
import json
import struct

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

import cspace
import planners
import robots
from cspace.validation.certification import is_proven_in
from robots.control.loop import SimulatedClock
from robots.digests import DIGEST_VERSION, formatted_pair
from robots.model.earlier_versions import V0_2, shape_in_0_1
from tests.helpers import collision, joint, link, write_urdf
from tests.test_released import Hardware

# Written with no separator, both pairs are "0.112.0".
SHORT, LONG = (0.11, 2.0), (0.1, 12.0)


def test_the_bytes_are_as_documented():
    class Table(cspace.Box):
        pass

    for shape, content in [
        (Table((1, 2, 3)), b"Box(3,)" + struct.pack("<3d", 1, 2, 3)),
        (cspace.Sphere(1), b"Sphere1.0"),
        (cspace.Capsule(*SHORT), b"Capsule0.112.0"),
        (cspace.Cylinder(*LONG), b"Cylinder0.1,12.0"),
    ]:
        assert shape.content_digest == hashlib.sha256(content).digest()


@given(st.floats(0, 1e20), st.floats(0, 1e20) | st.integers(0, 200).map(float))
def test_no_other_two_numbers_have_the_same_spelling(radius, length):
    text = formatted_pair(radius, length)
    for cut in range(1, len(text)):
        try:
            other = float(text[:cut]), float(text[cut:])
        except ValueError:
            continue
        assert other == (radius, length) or formatted_pair(*other) != text


def test_a_path_and_a_map_for_one_cylinder_do_not_serve_another(tmp_path):
    arm = robots.planar([0.3, 0.25], lower=-3, upper=3)
    before, after = (cspace.Space(arm, {"pole": cspace.Cylinder(*size, at=(0.45, 0, 3))}) for size in (SHORT, LONG))
    assert before.scene["pole"] != after.scene["pole"]
    with pytest.raises(planners.PlanningError, match="touches 'pole'"):
        planners.shorten(after, planners.rrt_connect(before, [1, 0], [-1, 0]))
    before.rasterize(None, 0.5).save(tmp_path / "map.npz")
    with pytest.raises(cspace.SpaceError, match="another robot, scene or margin"):
        cspace.Map.load(tmp_path / "map.npz", after)


def test_a_proof_for_a_link_of_one_length_does_not_move_another(tmp_path):
    def arm(radius, length):
        rod = collision(f'<cylinder radius="{radius}" length="{length}"/>')
        urdf = write_urdf(tmp_path, link("base"), link("rod", rod), joint("turn", "base", "rod"))
        return robots.load(urdf, max_acceleration=1)

    planners.plan(cspace.Space(arm(*SHORT)), [0], [1]).save(tmp_path / "motion.json")
    with Hardware(arm(*LONG)) as driver, pytest.raises(robots.DriverError, match="no proof"):
        robots.execute(robots.Trajectory.load(tmp_path / "motion.json"), driver, clock=SimulatedClock())


def test_a_mirrored_part_of_a_file_is_solid_and_its_released_digest_is_known(tmp_path):
    scene, box = trimesh.Scene(trimesh.creation.box((3, 3, 3))), trimesh.creation.box((2, 2, 2))
    scene.add_geometry(box, transform=np.diag([-1.0, 1, 1, 1]))
    scene.export(tmp_path / "housing.glb")
    mesh = cspace.Mesh(tmp_path / "housing.glb")
    assert not cspace.Space(robots.planar([0.3]), {"housing": mesh}).is_free([0])
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).volume == pytest.approx(27 + 8)
    mirrored = np.abs(mesh.vertices[mesh.faces]).max(axis=(1, 2)) == 1
    as_released = cspace.Mesh(mesh.vertices, np.where(mirrored[:, None], mesh.faces[:, ::-1], mesh.faces))
    assert shape_in_0_1(mesh).content_digest == as_released.content_digest != mesh.content_digest


def test_only_a_file_of_an_earlier_version_is_read_by_its_default_margins(tmp_path):
    by_default, path = cspace.Space(robots.planar([0.3, 0.25])), tmp_path / "motion.json"
    as_then = cspace.Space(by_default.robot, margin=0.005, self_margin=0)
    planners.plan(as_then, [1, 0], [-1, 0]).save(path)
    document = json.loads(path.read_text())
    assert document["digest_version"] == DIGEST_VERSION
    assert not is_proven_in(by_default, robots.Trajectory.load(path))

    path.write_text(json.dumps(document | {"digest_version": V0_2}))
    robots.Trajectory.load(path).scaled(0.5).save(path)
    assert is_proven_in(by_default, robots.Trajectory.load(path))

    as_then.rasterize(None, 0.5).save(tmp_path / "map.npz")
    with pytest.raises(cspace.SpaceError, match="another robot, scene or margin"):
        cspace.Map.load(tmp_path / "map.npz", by_default)


@pytest.mark.parametrize("version", [0, DIGEST_VERSION + 1, 2.5, "3", None])
def test_an_unknown_version_of_the_digests_is_refused(version, tmp_path):
    path = tmp_path / "motion.json"
    planners.plan(cspace.Space(robots.planar([0.3])), [1], [-1]).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"digest_version": version}))
    with pytest.raises(robots.ModelError, match=r"motion\.json.*digest_version"):
        robots.Trajectory.load(path)
