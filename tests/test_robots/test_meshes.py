"""Every triangle of a mesh file is read, or the file is refused."""

import base64
import json

import numpy as np
import pytest
import shapely
import trimesh

import robots
from benchmarks.collada_vertices import TOLERANCE, farthest_lost_vertex
from benchmarks.oracle import example_robots
from tests.mesh_files import collada, geometry, gltf, gltf_tree, obj, ply, saved, stl

SQUARE = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)], float)
BOTH = np.vstack([SQUARE, SQUARE + (5, 0, 0)])
# Its first corner cannot see all the others, so a fan would cover the notch.
ELL = np.array([(2, 1, 0), (1, 1, 0), (1, 2, 0), (0, 2, 0), (0, 0, 0), (2, 0, 0)], float)
FRAME = np.vstack([3 * SQUARE, SQUARE[::-1] + (1, 1, 0)])
UNIT, FAR, NOTCHED = shapely.box(0, 0, 1, 1), shapely.box(5, 0, 6, 1), shapely.Polygon(ELL[:, :2])
TWO, PIERCED = UNIT | FAR, shapely.box(0, 0, 3, 3) - shapely.box(1, 1, 2, 2)
BINARY = "binary_little_endian"

TRIANGLES = '<triangles count="2" material="m">@<p>0 1 2 0 2 3</p></triangles>'
TILE = geometry("g", SQUARE, TRIANGLES)
DRAW = '<instance_geometry url="#g"/>'
PAINTED = (
    '<node><instance_geometry url="#g"><bind_material><technique_common><instance_material symbol="m" target="#paint"/>'
    "</technique_common></bind_material></instance_geometry></node>"
)
QUAD = {"attributes": {"POSITION": 0}, "indices": 1}
QUAD_ARRAYS = [SQUARE, [0, 1, 2, 0, 2, 3]]


def dae(points, primitives, **options):
    return collada(geometry("g", points, primitives, **options))


def quad(edit=lambda tree: None, arrays=(), **more):
    tree = gltf_tree([*QUAD_ARRAYS, *arrays], [dict(QUAD)], **more)
    edit(tree)
    return json.dumps(tree)


def move_by_sparse(tree):
    indices = {"bufferView": 2, "componentType": 5125}
    tree["accessors"][0]["sparse"] = {"count": 2, "indices": indices, "values": {"bufferView": 3}}


def quantize(tree):
    data = base64.b64encode((255 * np.pad(SQUARE, ((0, 0), (0, 1)))).astype("u1").tobytes()).decode()
    tree["buffers"].append({"byteLength": 16, "uri": f"data:;base64,{data}"})
    tree["bufferViews"][0] = {"buffer": 1, "byteLength": 16, "byteStride": 4}
    tree["accessors"][0] |= {"componentType": 5121, "normalized": True}


WHOLE = {
    "dangling material.dae": (collada(TILE, PAINTED), UNIT),
    "dangling effect.dae": (
        collada(
            TILE,
            PAINTED,
            '<library_materials><material id="paint"><instance_effect url="#x"/></material></library_materials>',
        ),
        UNIT,
    ),
    "dangling normals.dae": (
        dae(SQUARE, TRIANGLES.replace("@", '@<input semantic="NORMAL" source="#x" offset="0"/>')),
        UNIT,
    ),
    "lines.dae": (dae(SQUARE, f'<linestrips count="1">@<p>0 1 2</p></linestrips>{TRIANGLES}'), UNIT),
    "polylist.dae": (dae(BOTH, "<polylist>@<vcount>1 4 2 4</vcount><p>7 0 1 2 3 0 5 4 5 6 7</p></polylist>"), TWO),
    "concave.dae": (dae(ELL, '<polygons count="1">@<p>0 1 2 3 4 5</p></polygons>'), NOTCHED),
    "hole.dae": (dae(FRAME, '<polygons count="1">@<ph><p>0 1 2 3</p><h>4 5 6 7</h></ph></polygons>'), PIERCED),
    "strips.dae": (dae(BOTH, '<tristrips count="2">@<p>0 1 3 2</p><p>4 5 7 6</p></tristrips>'), TWO),
    "fans.dae": (dae(BOTH, '<trifans count="2">@<p>0 1 2 3</p><p>4 5 6 7</p></trifans>'), TWO),
    "two lists.dae": (dae(BOTH, TRIANGLES.replace("</p>", "</p><p>4 5 6 4 6 7</p>")), TWO),
    "padded rows.dae": (dae(np.insert(SQUARE, 1, 9, axis=1), TRIANGLES, params="X_YZ"), UNIT),
    "nested copy.dae": (
        collada(
            TILE,
            '<node><translate>5 0 0</translate><instance_node url="#n"/></node>'
            f'<node><node id="n">{DRAW}</node></node>',
        ),
        TWO,
    ),
    "long axis.dae": (collada(TILE, f"<node><rotate>0 0 2 90</rotate>{DRAW}</node>"), shapely.box(-1, 0, 0, 1)),
    "lookat.dae": (collada(TILE, f"<node><lookat>5 0 0 5 0 -1 0 1 0</lookat>{DRAW}</node>"), FAR),
    "unit.dae": (collada(geometry("g", 100 * SQUARE, TRIANGLES), more='<asset><unit meter="0.01"/></asset>'), UNIT),
    "version 1.5.dae": (collada(TILE).replace("2005/11", "2008/03").replace("1.4.1", "1.5.0"), UNIT),
    "named scene.dae": (collada(TILE).replace("<visual_scene", '<visual_scene id="other"/><visual_scene'), UNIT),
    "relative.obj": ("".join(f"o part\n{obj(half, [])}f -4 -3 -2 -1\n" for half in (BOTH[:4], BOTH[4:])), TWO),
    "concave.obj": (obj(ELL, [range(6)]), NOTCHED),
    "slit.obj": (obj(FRAME, [(0, 1, 2, 3, 0, 7, 4, 5, 6, 7)]), PIERCED),
    "continued.obj": (f"# C:\\parts\\\n{obj(SQUARE, [])}f 1 2\\\n3 \\ \n 4 # top\n", UNIT),
    "mixed.obj": (obj(BOTH, []) + "f 1/1 2/1 3/1\ng b\nl 1 5\nf 1//1 3 4/1/1\nusemtl a\n\tf 5/ 6/ 7/ 8/\nf 1 2\n", TWO),
    "as many numbers.obj": (obj(BOTH, []) + "f 1/1/1 2/1/1 3/1/1 4/1/1\nf 5/1 6/1 6/1 7/1 7/1 8/1\n", TWO),
    "shift-jis.obj": (f"# ロボットアーム、表\no ソ\n{obj(SQUARE, [range(4)])}".encode("shift_jis"), UNIT),
    "fan.gltf": (gltf([BOTH[:4], BOTH[4:]], [{"attributes": {"POSITION": n}, "mode": 6} for n in (0, 1)]), TWO),
    "strip.gltf": (gltf([SQUARE, [0, 1, 3, 2]], [QUAD | {"mode": 5}, QUAD | {"mode": 3}]), UNIT),
    "sparse.gltf": (quad(move_by_sparse, [[1, 2], [(2, 0, 0), (2, 1, 0)]]), shapely.box(0, 0, 2, 1)),
    "quantized.gltf": (quad(quantize, extensionsRequired=["KHR_mesh_quantization"]), UNIT),
    "on a camera.gltf": (
        quad(
            nodes=[{"mesh": 0, "camera": 0, "translation": [5, 0, 0]}],
            cameras=[{"type": "perspective", "perspective": {"yfov": 1, "znear": 1, "aspectRatio": 1}}],
        ),
        FAR,
    ),
    "skin at rest.gltf": (quad(nodes=[{"mesh": 0, "skin": 0}], skins=[{"joints": [0]}]), UNIT),
    "mixed.ply": (ply(BOTH, [(0, 1, 2), (4, 5, 6, 7), (0, 2, 3)]), TWO),
    "mixed binary.ply": (ply(BOTH, [(0, 1, 2), (4, 5, 6, 7), (0, 2, 3)], "binary_big_endian"), TWO),
    "concave.ply": (ply(ELL, [range(6)], BINARY), NOTCHED),
    "strips.ply": (ply(BOTH, [(0, 1, 3, 2, -1, 4, 5, 7, 6)], BINARY, "tristrips"), TWO),
    "solids.stl": ("".join(stl(half[[(0, 1, 2), (0, 2, 3)],]) for half in (BOTH[:4], BOTH[4:])), TWO),
}


@pytest.mark.parametrize("name", WHOLE)
def test_the_triangles_tile_what_the_file_draws(tmp_path, name):
    content, region = WHOLE[name]
    mesh = robots.Mesh(saved(tmp_path, name.rpartition(".")[2], content))
    triangles = mesh.vertices[mesh.faces]
    assert shapely.union_all(shapely.polygons(triangles[..., :2])).symmetric_difference(region).area < 1e-6
    # None overlaps another or faces the other way.
    areas = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])[:, 2] / 2
    assert [areas.sum(), np.abs(areas).sum()] == pytest.approx([region.area] * 2)


BINARY_STL = trimesh.creation.box().export(file_type="stl")
CORNERS = SQUARE[None, :3]
DOUBLING = "".join(f'<node id="n{n}">{2 * f"""<instance_node url="#n{n + 1}"/>"""}</node>' for n in range(40))
REFUSED = {
    "controller.dae": (collada(TILE, f'<node>{DRAW}<instance_controller url="#c"/></node>'), "controller"),
    "other file.dae": (collada(TILE, f'<node>{DRAW}<instance_geometry url="a.dae#g"/></node>'), "a.dae#g"),
    "same name.dae": (collada(TILE * 2), "holds 2 of that name"),
    "brep.dae": (collada('<geometry id="g"><brep/></geometry>'), "not a <mesh>"),
    "count.dae": (collada(TILE.replace('count="2"', 'count="3"')), "declares 3 faces, and holds 2"),
    "vcount.dae": (dae(BOTH, "<polylist>@<vcount>4</vcount><p>0 1 2 3 4 5 6 7</p></polylist>"), "8 corners"),
    "index.dae": (dae(SQUARE, TRIANGLES.replace("2 3<", "2 -1<")), "not there"),
    "nan.dae": (collada(TILE.replace("1.0", "NaN", 1)), "not finite"),
    "comma.dae": (collada(TILE, more='<asset><unit meter="0,01"/></asset>'), "decimal point"),
    "two units.dae": (collada(TILE, f'<node><asset><unit meter="2"/></asset>{DRAW}</node>'), "another unit"),
    "skew.dae": (collada(TILE, f"<node><skew>45 0 1 0 1 0 0</skew>{DRAW}</node>"), "skew"),
    "short move.dae": (collada(TILE, f"<node><translate>5 0</translate>{DRAW}</node>"), "3 numbers"),
    "circle.dae": (collada(TILE, '<node id="n"><instance_node url="#n"/></node>'), "holds itself"),
    "billions.dae": (collada(TILE, f'{DOUBLING}<node id="n40"/>'), "nodes"),
    "free-form.obj": (obj(SQUARE, [range(4)]) + "surf 0 1 0 1 1 2 3 4\n", "surf"),
    "zero.obj": (obj(SQUARE, [(-1, 0, 1)]), "not there"),
    "too far back.obj": (f"v 0 0 0\nf -3 -2 -1\n{obj(SQUARE, [])}", "not there"),
    "cut.obj": (obj(SQUARE, [range(3)]) + "f 1 3", "cut short"),
    "zeros.obj": (obj(BOTH, [range(3)] * 99) + "\0" * 9, "not text"),
    "draco.gltf": (quad(extensionsRequired=["KHR_draco_mesh_compression"]), "KHR_draco_mesh_compression"),
    "no data.gltf": (quad(lambda tree: tree["accessors"][0].pop("bufferView")), "no data"),
    "no buffer.gltf": (quad(buffers=[{"uri": "gone.bin"}]), "gone.bin"),
    "short buffer.gltf": (quad(lambda tree: tree["accessors"][1].update(count=9)), "cut short"),
    "scenes.gltf": (quad(scenes=[{"nodes": [0]}, {"nodes": [1]}], nodes=[{"mesh": 0}] * 2), "2 scenes"),
    "copies.gltf": (quad(nodes=[{"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {}}}]), "instancing"),
    "morphed.gltf": (quad(nodes=[{"mesh": 0, "weights": [1]}]), "morph"),
    "bent.gltf": (
        quad(nodes=[{"mesh": 0, "skin": 0, "children": [1]}, {"scale": [2, 2, 2]}], skins=[{"joints": [1]}]),
        "skin",
    ),
    "circle.gltf": (quad(nodes=[{"mesh": 0, "children": [0]}]), "holds itself"),
    "cut.ply": (ply(BOTH, [(0, 1, 2), (4, 5, 6)])[:-8], "cut short"),
    "longer.ply": (ply(BOTH, [(0, 1, 2)]) + b"3 4 5 6\n", "more than its header"),
    "boastful.ply": (ply(BOTH, [(0, 1, 2)], BINARY).replace(b"face 1", b"face 99999999999"), "cut short"),
    "low count.stl": (BINARY_STL[:80] + b"\x0b" + BINARY_STL[81:], "declares 11 triangles and holds 12"),
    "second solid cut.stl": (stl(CORNERS) + "solid b\nfacet normal 0 0 1\n", "cut short"),
    "uneven facets.stl": (stl([SQUARE, SQUARE[:2]]), "damaged"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_whole_is_refused(tmp_path, name):
    content, cause = REFUSED[name]
    path = saved(tmp_path, name.rpartition(".")[2], content)
    with pytest.raises(robots.ModelError) as error:
        robots.Mesh(path)
    assert str(path) in str(error.value)
    assert cause in str(error.value).replace(str(path), "")


def test_a_gltf_buffer_may_have_a_space_in_its_name(tmp_path):
    tree = gltf_tree(QUAD_ARRAYS, [QUAD])
    (tmp_path / "my part.bin").write_bytes(base64.b64decode(tree["buffers"][0]["uri"].partition(",")[2]))
    tree["buffers"][0]["uri"] = "my%20part.bin"
    assert robots.Mesh(saved(tmp_path, "gltf", json.dumps(tree))).vertices.tolist() == SQUARE.tolist()


@pytest.mark.parametrize("name", WHOLE)
def test_damage_gives_a_mesh_or_a_model_error(tmp_path, name):
    content, random = WHOLE[name][0], np.random.default_rng(0)
    content = content.encode() if isinstance(content, str) else content
    for place, byte in zip(
        random.integers(len(content), size=20), random.choice(list(b"09-. /\n\xff"), 20), strict=True
    ):
        path = saved(tmp_path, name.rpartition(".")[2], content[:place] + bytes([byte]) + content[place + 1 :])
        try:
            assert len(robots.Mesh(path).faces)
        except robots.ModelError as error:
            assert path.name in str(error)


@pytest.mark.parametrize(
    "name",
    [
        "anymal_b_simple_description/meshes/foot/anymal_foot.dae",
        "baxter_description/meshes/head/H1.DAE",
        "romeo_description/meshes/V1/collision/Torso.dae",
        "ur_description/meshes/ur5/visual/base.dae",
    ],
)
def test_real_collada_files_keep_every_vertex_that_assimp_reads(name):
    assert farthest_lost_vertex(example_robots() / name) < TOLERANCE
