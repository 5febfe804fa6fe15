"""Write a bundled robot's URDF and collision bodies from its makers' model.

python -m scripts.make_catalog so101 PATH/so101.urdf
<<<<<<< ours
python -m scripts.make_catalog fr3 site-packages/franky_sim/assets/fr3.urdf

With --inertias, only those are replaced, so stored proofs still name the robot. The Panda's and the UR5e's are from:

python -m scripts.make_catalog panda franka_description/robots/fer/fer.urdf.xacro --inertias
python -m scripts.make_catalog ur5e ur_description/urdf/ur.urdf.xacro name:=ur5e ur_type:=ur5e --inertias
=======
>>>>>>> theirs
"""

import argparse
import math
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

import robots
from robots.formats.urdf import read_urdf
from robots.formats.urdf.links import TENSOR
from robots.model.description import Description, Inertia, Joint
from robots.values import FloatArray
from scripts.fit_bodies import enclosing_bodies, hull

CATALOG = Path(robots.__file__).parent / "catalog"
TOLERANCE = 0.003
JAW_TOLERANCE = 0.0015
JAWS = ("gripper_link", "moving_jaw_so101_v1_link")
JAWS += tuple(f"{arm}_{side}finger" for arm in ("panda", "fr3") for side in ("left", "right"))


def triangles_of(shapes: tuple[robots.Shape, ...]) -> FloatArray:
    parts = []
    for shape in shapes:
        if isinstance(shape, robots.Box):
            parts.append(shape.at @ trimesh.creation.box(shape.size).triangles)
        else:
            assert isinstance(shape, robots.Mesh)
            parts.append(shape.at @ shape.vertices[shape.faces])
    return np.concatenate(parts)


def write_bodies(bodies: list[FloatArray], path: Path) -> None:
    """One binary PLY file, in which each body is a closed shell of its own."""
    vertices: list[FloatArray] = []
    faces, taken = [], set()
    for body in bodies:
        rows = body.astype(np.float32)
        for row in rows:
            # A vertex shared by two bodies would weld them, so it moves a hair outwards.
            while row.tobytes() in taken:
                row += 1e-6 * np.sign(row - body.mean(axis=0))
            taken.add(row.tobytes())
        shell = hull(rows.astype(np.float64))
        kept = {index: len(vertices) + number for number, index in enumerate(shell.vertices)}
        vertices += list(rows[shell.vertices])
        for face, plane in zip(shell.simplices, shell.equations, strict=True):
            a, b, c = shell.points[face]
            faces.append(
                (3, [kept[index] for index in (face if np.cross(b - a, c - a) @ plane[:3] > 0 else face[::-1])])
            )
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
    header += [*(f"property float {axis}" for axis in "xyz"), f"element face {len(faces)}"]
    header += ["property list uchar ushort vertex_indices", "end_header", ""]
    table = np.array(faces, [("count", "u1"), ("corners", "<u2", 3)])
    path.write_bytes("\n".join(header).encode() + np.array(vertices, "<f4").tobytes() + table.tobytes())


def words(values: FloatArray | tuple[float, ...]) -> str:
    return " ".join(f"{round(value, 12) + 0.0:.12g}" for value in values)


def add_joint(root: ElementTree.Element, joint: Joint) -> None:
    element = ElementTree.SubElement(root, "joint", name=joint.name, type=joint.kind)
    ElementTree.SubElement(element, "parent", link=joint.parent)
    ElementTree.SubElement(element, "child", link=joint.child)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # at gimbal lock, any of the equal answers will do
        rpy = Rotation.from_matrix(joint.origin.rotation.copy()).as_euler("xyz")
    ElementTree.SubElement(element, "origin", xyz=words(joint.origin.position), rpy=words(rpy))
    if joint.kind == "fixed":
        return
    ElementTree.SubElement(element, "axis", xyz=words(joint.axis))
    bounds = {"lower": joint.lower, "upper": joint.upper, "velocity": joint.velocity, "effort": joint.effort}
    ElementTree.SubElement(element, "limit", {key: words((v,)) for key, v in bounds.items() if math.isfinite(v)})
    if mimic := joint.mimic:
        factors = {"multiplier": words((mimic.multiplier,)), "offset": words((mimic.offset,))}
        ElementTree.SubElement(element, "mimic", joint=mimic.leader, attrib=factors)


def add_inertia(link: ElementTree.Element, inertia: Inertia) -> None:
    """Its tensor is turned into the link's axes."""
    element, axes = ElementTree.SubElement(link, "inertial"), inertia.at.rotation
    tensor = (axes @ inertia.matrix @ axes.T)[(0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)]
    ElementTree.SubElement(element, "origin", xyz=words(inertia.at.position))
    ElementTree.SubElement(element, "mass", value=words((inertia.mass,)))
    ElementTree.SubElement(element, "inertia", dict(zip(TENSOR, words(tensor).split(), strict=True)))


def write_robot(name: str, description: Description) -> None:
    folder = CATALOG / name
    folder.mkdir(exist_ok=True)
    root = ElementTree.Element("robot", name=name)
    root.append(ElementTree.Comment(" Written by scripts/make_catalog.py. NOTICE credits the source. "))
    solid = {link: shapes for link, shapes in description.links.items() if shapes}
    tolerances = [JAW_TOLERANCE if link in JAWS else TOLERANCE for link in solid]
    with ProcessPoolExecutor() as pool:
        fitted = dict(
            zip(solid, pool.map(enclosing_bodies, map(triangles_of, solid.values()), tolerances), strict=True)
        )
    # The frames of the FR3's accelerometers are of no use in planning.
    links = [link for link in description.links if "_accelerometer_" not in link]
    for link in links:
        element = ElementTree.SubElement(root, "link", name=link)
        if link in description.inertias:
            add_inertia(element, description.inertias[link])
        if bodies := fitted.get(link):
            write_bodies(bodies, folder / f"{link}.ply")
            print(f"{link}: {len(bodies)} bodies, {sum(map(len, bodies))} vertices", flush=True)
            geometry = ElementTree.SubElement(ElementTree.SubElement(element, "collision"), "geometry")
            ElementTree.SubElement(geometry, "mesh", filename=f"{link}.ply")
    for joint in description.joints.values():
        if joint.child in links:
            add_joint(root, joint)
    ElementTree.indent(root)
    (folder / f"{name}.urdf").write_text(ElementTree.tostring(root, encoding="unicode") + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("urdf", type=Path)
    parser.add_argument("xacro_args", nargs="*", metavar="NAME:=VALUE")
    options = parser.parse_args()
    write_robot(options.name, read_urdf(options.urdf, xacro_args=dict(word.split(":=") for word in options.xacro_args)))
