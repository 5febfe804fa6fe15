"""Stored proofs hold digests of meshes, so a sound file must always give the arrays that trimesh makes of it."""

import json

import numpy as np
import pytest
import trimesh

import robots
from benchmarks.oracle import example_robots
from robots.model.earlier_versions import shape_in_0_1
from tests.helpers import words
from tests.mesh_files import collada, geometry, gltf_tree, integers, ply, saved, source

MATERIAL = (
    '<library_effects><effect id="e"><profile_COMMON><technique sid="t"><phong/></technique></profile_COMMON></effect>'
    "</library_effects>"
    '<library_materials><material id="paint"><instance_effect url="#e"/></material></library_materials>'
)
BINDING = (
    '<bind_material><technique_common><instance_material symbol="m" target="#paint"/></technique_common>'
    "</bind_material>"
)


def by_trimesh(path):
    options = {} if path.suffix == ".dae" else {"skip_materials": True}
    scene = trimesh.load_scene(path, process=False, **options)
    vertices, faces = [], []
    for node in scene.graph.nodes_geometry:
        transform, name = scene.graph[node]
        part = scene.geometry[name]
        unit = trimesh.units.unit_conversion(part.units, "meters") if path.suffix == ".dae" else 1.0
        faces.append(part.faces + sum(map(len, vertices)))
        vertices.append(trimesh.transform_points(part.vertices, transform) * unit)
    return robots.Mesh(np.concatenate(vertices), np.concatenate(faces))


def convex_polygons(random, sizes=None):
    """Twelve points on a tilted circle, of which any, taken in order, make a convex polygon."""
    angles = np.linspace(0, 6, 12)
    points = np.column_stack([np.cos(angles), np.sin(angles)]) @ random.normal(size=(2, 3))
    sizes = sizes or [[3], [4], [5], [3, 4], [3, 4, 7]][random.integers(5)]
    return points, [np.sort(random.choice(12, random.choice(sizes), replace=False)) for _ in range(8)]


def random_obj(random):
    points, polygons = convex_polygons(random)
    style, shift = random.choice(["{0}", "{0}/{1}", "{0}//{2}", "{0}/{1}/{2}"]), random.choice([1, -12])
    lines = [f"v {words(point)}" for point in points] + ["vt 0 0", "vt 0 1"] + ["vn 0 0 1"] * random.choice([0, 2])
    for polygon in polygons:
        lines.append(random.choice(["", "", "g a", "o b", "s 1", "usemtl red", "usemtl blue"]))
        lines.append("f " + " ".join(style.format(index + shift, *random.integers(1, 3, 2)) for index in polygon))
    return "\n".join(lines)


def random_ply(random):
    points, polygons = convex_polygons(random)
    columns = random.choice(["xyz", "xyzst"])
    rows = np.column_stack([points, random.integers(2, size=(12, 2))])[:, : len(columns)]
    even = len(set(map(len, polygons))) == 1
    layout = random.choice(["ascii", "binary_little_endian", "binary_big_endian"]) if even else "ascii"
    return ply(rows, polygons, layout, columns=columns)


def random_dae(random):
    tag = random.choice(["triangles", "polylist", "polygons", "tristrips", "trifans"])
    points, polygons = convex_polygons(random, [3] if tag == "triangles" else None)
    runs = [integers(np.column_stack([p, random.integers(2, size=(len(p), 2))])) for p in polygons]
    lists = f"<p>{(' ' if tag in ('triangles', 'polylist') else '</p><p>').join(runs)}</p>"
    counts = f"<vcount>{integers(list(map(len, polygons)))}</vcount>" * (tag == "polylist")
    inputs = '@<input semantic="NORMAL" source="#n" offset="1"/><input semantic="TEXCOORD" source="#t" offset="2"/>'
    sources = source("n", np.eye(3)) + source("t", np.eye(2), "ST")
    shape = geometry("g", points, f'<{tag} material="m">{inputs}{counts}{lists}</{tag}>', sources)

    def node(name, inner=""):
        axis = random.normal(size=3)
        steps = [
            f"<rotate>{words(axis / np.linalg.norm(axis))} {random.uniform(-180, 180)}</rotate>",
            f"<rotate>0 0 1 {random.choice([0, 90, -90, 180])}</rotate>",
            f"<translate>{words(axis)}</translate>",
            f"<scale>{words(axis)}</scale>",
            f"<matrix>{words(random.normal(size=12))} 0 0 0 1</matrix>",
        ]
        drawn = f'<instance_geometry url="#g">{random.choice(["", BINDING])}</instance_geometry>'
        return f'<node id="{name}">{"".join(random.choice(steps, random.integers(4)))}{inner}{drawn}</node>'

    nodes = node("a", '<instance_node url="#b"/>') + node("b", node("c")) + node("d", '<instance_node url="#b"/>')
    return collada(shape, nodes, f'<asset><unit meter="{random.choice([1, 0.001, 0.0254])}"/></asset>{MATERIAL}')


def random_gltf(random):
    points, polygons = convex_polygons(random, [3])
    choices = [{"indices": 1}, {"indices": 1, "mode": 5}, {}]
    primitives = [{"attributes": {"POSITION": 0}} | choice for choice in random.choice(choices, random.integers(1, 3))]
    nodes = [{"mesh": 0, "children": children} for children in ([1, 2], [3], [], [4], [], [])]
    for node in nodes:
        turn = random.normal(size=4)
        moves = {"rotation": (turn / np.linalg.norm(turn)).round(6), "translation": turn[1:], "scale": turn[:3]}
        node |= {key: value.tolist() for key, value in moves.items() if random.random() < 0.4}
    return json.dumps(gltf_tree([points, np.ravel(polygons)], primitives, nodes=nodes, scenes=[{"nodes": [0, 5]}]))


WRITERS = {"obj": random_obj, "ply": random_ply, "dae": random_dae, "gltf": random_gltf}


@pytest.mark.parametrize("suffix", WRITERS)
def test_random_files(tmp_path, suffix):
    for seed in range(60):
        path = saved(tmp_path, suffix, WRITERS[suffix](np.random.default_rng(seed)))
        assert shape_in_0_1(robots.Mesh(path)).content_digest == by_trimesh(path).content_digest, seed


@pytest.mark.parametrize(
    "name", ["anymal_c_simple_description/meshes/foot.dae", "ur_description/meshes/ur5/visual/base.dae"]
)
def test_real_files(name):
    assert robots.Mesh(example_robots() / name) == by_trimesh(example_robots() / name)
