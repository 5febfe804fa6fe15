"""STEP files, against the closed forms of their surfaces; and PCD and PLY files as clouds."""

import dataclasses
import itertools
import pickle
import struct

import lzf
import numpy as np
import pytest

import cspace
import planners
import robots
from planners.problems.problem import read_problem
from planners.problems.saving import Origin, save_problem
from robots.formats.meshes import step
from robots.geometry.shapes import pad_of, padded
from tests.helpers import PANDA_READY

RADIUS, HEIGHT = 0.0254, 0.1016


def step_text(kind, inches=False):
    """A sphere about the origin, or a cylinder that stands on it."""
    lines, unit = [], 0.0254 if inches else 0.001

    def add(entity):
        lines.append(f"#{len(lines) + 1} = {entity};")
        return f"#{len(lines)}"

    def point(x, z):
        return add(f"CARTESIAN_POINT('',({x / unit:f},0.,{z / unit:f}))")

    def frame(z):
        return add(f"AXIS2_PLACEMENT_3D('',{point(0, z)},{up},{across})")

    def bound(edge, sense):
        turned = add(f"ORIENTED_EDGE('',*,*,{edge},.{sense}.)")
        loop = add(f"EDGE_LOOP('',({turned}))")
        return add(f"FACE_BOUND('',{loop},.T.)")

    def face(bounds, surface, sense="T"):
        return add(f"ADVANCED_FACE('',({','.join(bounds)}),{add(surface)},.{sense}.)")

    def rim(z):
        vertex, circle = add(f"VERTEX_POINT('',{point(RADIUS, z)})"), add(f"CIRCLE('',{frame(z)},{radius})")
        return add(f"EDGE_CURVE('',{vertex},{vertex},{circle},.T.)")

    up, across, radius = add("DIRECTION('',(0.,0.,1.))"), add("DIRECTION('',(1.,0.,0.))"), f"{RADIUS / unit:f}"
    if kind == "sphere":
        pole = add(f"VERTEX_POINT('',{point(0, -RADIUS)})")
        loop = add(f"VERTEX_LOOP('',{pole})")
        faces = [face([add(f"FACE_BOUND('',{loop},.T.)")], f"SPHERICAL_SURFACE('',{frame(0)},{radius})")]
    else:
        low, high = rim(0), rim(HEIGHT)
        faces = [
            face([bound(low, "T"), bound(high, "F")], f"CYLINDRICAL_SURFACE('',{frame(0)},{radius})"),
            face([bound(low, "F")], f"PLANE('',{frame(0)})", "F"),
            face([bound(high, "T")], f"PLANE('',{frame(HEIGHT)})"),
        ]
    shell = add(f"CLOSED_SHELL('',({','.join(faces)}))")
    solid, length = (
        add(f"MANIFOLD_SOLID_BREP('',{shell})"),
        add("(LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.MILLI.,.METRE.))"),
    )
    if inches:
        inch = add(f"LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),{length})")
        powers = add("DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.)")
        length = add(f"(CONVERSION_BASED_UNIT('INCH',{inch}) LENGTH_UNIT() NAMED_UNIT({powers}))")
    angle = add("(NAMED_UNIT(*) PLANE_ANGLE_UNIT() SI_UNIT($,.RADIAN.))")
    units = f"GLOBAL_UNIT_ASSIGNED_CONTEXT(({length},{angle}))"
    context = add(f"(GEOMETRIC_REPRESENTATION_CONTEXT(3) {units} REPRESENTATION_CONTEXT('',''))")
    shape, design = add(f"ADVANCED_BREP_SHAPE_REPRESENTATION('',({solid}),{context})"), add("APPLICATION_CONTEXT('')")
    field, stage = add(f"PRODUCT_CONTEXT('',{design},'')"), add(f"PRODUCT_DEFINITION_CONTEXT('',{design},'design')")
    product = add(f"PRODUCT('part','part','',({field}))")
    product = add(f"PRODUCT_DEFINITION_FORMATION('','',{product})")
    product = add(f"PRODUCT_DEFINITION('','',{product},{stage})")
    product = add(f"PRODUCT_DEFINITION_SHAPE('','',{product})")
    add(f"SHAPE_DEFINITION_REPRESENTATION({product},{shape})")
    header = "FILE_DESCRIPTION((''),'2;1');\nFILE_NAME('','',(''),(''),'','','');\nFILE_SCHEMA(('AUTOMOTIVE_DESIGN'));"
    return "\n".join(["ISO-10303-21;", "HEADER;", header, "ENDSEC;", "DATA;", *lines, "ENDSEC;", "END-ISO-10303-21;\n"])


@pytest.fixture(scope="module")
def probe():
    """A ball of 1 mm, whose joint values are its position."""
    slides = "".join(f'<joint type="slide" axis="{axis}" range="-1 1"/>' for axis in ("1 0 0", "0 1 0", "0 0 1"))
    text = f'<mujoco><worldbody><body>{slides}<geom size=".001"/></body></worldbody></mujoco>'
    return robots.load(text, max_velocity=1)


@pytest.mark.parametrize(("kind", "inches"), list(itertools.product(["sphere", "cylinder"], [False, True])))
def test_a_step_file_keeps_the_margin_from_its_true_surface(tmp_path, probe, capfd, kind, inches):
    (tmp_path / "part.STP").write_text(step_text(kind, inches))
    mesh = robots.Mesh(tmp_path / "part.STP")
    space, rng = cspace.Space(probe, {"part": pickle.loads(pickle.dumps(mesh))}, margin=0.002), np.random.default_rng(0)
    normals = rng.normal(size=(500, 3)) * (1, 1, kind == "sphere")
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    axis = rng.uniform(0, HEIGHT, (500, 1)) * (0, 0, kind == "cylinder")

    def ball_at(gap):
        return axis + normals * (RADIUS + 0.001 + gap)

    assert not space.is_free(ball_at(0.002 - 1e-6)).any()
    assert space.is_free(ball_at(0.0025)).all()
    assert (space.clearance(ball_at(0.01)) <= 0.01).all()
    assert not space.is_free(axis[0])
    for gap in (0.003, -0.003):
        # Those on the cylinder's middle are further from its ends than from its side.
        middle = np.abs(axis[:, 2] - axis[:, 2].mean()) < HEIGHT / 4
        found = space.distances(ball_at(gap)[middle][:10]).distance
        assert (gap - 2 * pad_of(mesh) <= found).all() and (found <= gap + 1e-6).all()
    # A sphere's bare triangles would let the ball come too close.
    bare = cspace.Space(probe, {"part": robots.Mesh(mesh.vertices, mesh.faces)}, margin=0.002)
    assert kind == "cylinder" or bare.is_free(ball_at(0.002 - 1e-6)).any()
    assert pad_of(robots.Mesh(tmp_path / "part.STP", scale=(1, 3, 1))) == 3 * pad_of(mesh)
    assert capfd.readouterr() == ("", "")


def test_a_step_part_is_picked_from_a_table(tmp_path, panda):
    (tmp_path / "can.step").write_text(step_text("cylinder"))
    scene = {"table": cspace.Box((0.6, 1, 0.04), at=(0.6, 0, -0.02)), "can": cspace.Mesh(tmp_path / "can.step")}
    scene["can"] = scene["can"].moved((0.5, -0.2, 0))
    job = planners.plan_pick(cspace.Space(panda, scene), PANDA_READY, "can", to=(0.5, 0.2, 0))
    tool = panda.fk(job.steps["release"].end).position
    np.testing.assert_allclose(tool[:2], (0.5, 0.2), atol=RADIUS)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("CYLINDRICAL_SURFACE", "ODD_SURFACE", "only 2 of its 3 faces"),
        ("CLOSED_SHELL('',(", "CLOSED_SHELL('',(#999,", "damaged.*Unresolved"),
        ("END-ISO-10303-21;", "", "cut short"),
        ("LENGTH_UNIT()", "", "no unit"),
        ("DATA;", "DATA;\n#999 = DOCUMENT_FILE('lid.step','',$,#1,'',$);", "other files"),
    ],
)
def test_a_step_file_that_would_lose_a_part_is_refused(tmp_path, old, new, message):
    (tmp_path / "part.step").write_text(step_text("cylinder").replace(old, new))
    with pytest.raises(robots.ModelError, match=message):
        robots.Mesh(tmp_path / "part.step")


def test_a_solid_whose_mesh_has_a_hole_is_refused():
    corners, faces = np.vstack([np.zeros(3), np.eye(3)]) / 10, np.array([(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)])
    step._refuse_holes(corners, faces)
    with pytest.raises(ValueError, match=r"a hole of 5e\+03 mm²"):
        step._refuse_holes(corners, faces[1:])


POINTS = np.array([(0.5, 0.25, 0.125), (np.nan,) * 3, (-1, 2, 3), (0, 0, 0)] * 10)
SEEN = POINTS[np.isfinite(POINTS[:, 0])]


def pcd_bytes(layout):
    rows = np.zeros(len(POINTS), [("label", "<u2", 3), ("z", "<f8"), ("x", "<f4"), ("y", "<f4"), ("rgb", "<u4")])
    rows["x"], rows["y"], rows["z"], rows["label"] = *POINTS.T, 7
    header = "# .PCD v0.7\nVERSION .7\nFIELDS label z x y rgb\nSIZE 2 8 4 4 4\nTYPE U F F F U\nCOUNT 3 1 1 1 1\n"
    header += f"WIDTH 8\nHEIGHT 5\nVIEWPOINT 1 0 0 1 0 0 0\nPOINTS 40\nDATA {layout}\n"
    if layout == "ascii":
        return (header + "".join(f"7 7 7 {z} {x} {y} 0 \n" for x, y, z in POINTS)).encode()
    packed = lzf.compress(b"".join(rows[name].tobytes() for name in rows.dtype.names))
    body = rows.tobytes() if layout == "binary" else struct.pack("<II", len(packed), rows.nbytes) + packed
    return header.encode() + body


def ply_bytes(layout):
    header = f"ply\nformat {layout} 1.0\nelement vertex 40\nproperty float x\nproperty float y\nproperty float z\n"
    header += "element face 0\nproperty list uchar int vertex_indices\nend_header\n"
    text = "".join(f"{x} {y} {z}\n" for x, y, z in POINTS)
    return header.encode() + (text.encode() if layout == "ascii" else POINTS.astype(">f4").tobytes())


@pytest.mark.parametrize(
    ("name", "content"),
    [("scan.pcd", pcd_bytes(layout)) for layout in ("ascii", "binary", "binary_compressed")]
    + [("scan.PLY", ply_bytes(layout)) for layout in ("ascii", "binary_big_endian")],
    ids=range(5),
)
def test_a_cloud_file_is_read_whole_or_refused(tmp_path, name, content):
    (path := tmp_path / name).write_bytes(content)
    assert robots.PointCloud(path, 0.01, at=(1, 0, 0)) == robots.PointCloud(SEEN, 0.01, at=(1, 0, 0))
    with pytest.raises(robots.ModelError, match="read it as a PointCloud"):
        robots.Mesh(path)
    for damaged in (content[:-9], content.replace(b" 40\n", b" 30\n"), content.replace(b" 40\n", b" 50\n")):
        path.write_bytes(damaged)
        with pytest.raises(robots.ModelError, match="declares"):
            robots.PointCloud(path, 0.01)


def test_a_binary_pcd_may_be_filled_up_with_zeros(tmp_path):
    (tmp_path / "scan.pcd").write_bytes(pcd_bytes("binary").ljust(4096, b"\0"))
    assert robots.PointCloud(tmp_path / "scan.pcd", 0.01) == robots.PointCloud(SEEN, 0.01)


def test_a_problem_names_cloud_and_step_files_and_is_saved_with_them(tmp_path):
    (tmp_path / "scan.pcd").write_bytes(pcd_bytes("binary_compressed"))
    (tmp_path / "can.step").write_text(step_text("cylinder"))
    (path := tmp_path / "cell.yaml").write_text("""
robot: panda
scene:
  scan: {cloud: {file: scan.pcd, radius: 5mm, scale: 1mm}, at: [2, 0, 0]}
  can: {mesh: can.step, at: [0, 2, 0]}
""")
    problem = read_problem(path, motion=False)
    assert problem.space.scene["scan"] == robots.PointCloud(SEEN * 0.001, 0.005, at=(2, 0, 0))
    large = robots.PointCloud(np.random.default_rng(0).uniform(2, 3, (2000, 3)), 0.01)
    scene = {**problem.space.scene, "large": large, "copy": padded(problem.space.scene["can"], 0.001)}
    edited = dataclasses.replace(problem, space=cspace.Space(problem.space.robot, scene))
    save_problem(edited, Origin.of_file(problem, path), tmp_path / "saved.yaml")
    assert dict(read_problem(tmp_path / "saved.yaml", motion=False).space.scene) == scene
    assert all(name in (tmp_path / "saved.yaml").read_text() for name in ("scan.pcd", "can.step", ".ply"))


def test_a_unit_that_a_file_states_is_not_applied_twice(tmp_path):
    def triangle(unit, side):
        (path := tmp_path / f"{unit}_{side}.dae").write_text(
            f"""<COLLADA><asset><unit meter="{unit}"/></asset><library_geometries><geometry id="g"><mesh>
            <source id="p"><float_array id="a" count="9">0 0 0 {side} 0 0 0 {side} 0</float_array><technique_common>
            <accessor source="#a" count="3" stride="3"><param name="X"/><param name="Y"/><param name="Z"/></accessor>
            </technique_common></source><vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
            <triangles count="1"><input semantic="VERTEX" source="#v" offset="0"/><p>0 1 2</p></triangles></mesh>
            </geometry></library_geometries><library_visual_scenes><visual_scene id="s"><node>
            <instance_geometry url="#g"/></node></visual_scene></library_visual_scenes>
            <scene><instance_visual_scene url="#s"/></scene></COLLADA>"""
        )
        return path

    (can := tmp_path / "can.STEP").write_text(step_text("cylinder"))
    twice = [(can, 0.001), (can, (0.0254, -0.0254, 0.0254)), (triangle(0.001, 100), 0.001), (triangle(0.01, 10), 0.01)]
    for path, scale in twice:
        with pytest.raises(robots.ModelError, match=r"states its own unit.*leave the scale out"):
            robots.Mesh(path, scale=scale)
    for unit, side, scale in [(1, 100, 0.001), (0.001, 50, 2), (0.001, 100_000, 0.001)]:
        assert robots.Mesh(triangle(unit, side), scale=scale).vertices.max() == pytest.approx(0.1)
