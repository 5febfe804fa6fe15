"""COLLADA 1.4 and 1.5: the scene that the file names, in metres."""

import math
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from robots.formats.meshes.collada_geometry import ColladaMesh
from robots.formats.meshes.parts import MAX_MESH_BYTES, MAX_NODES, Part, joined_instances, parse_numbers, placed
from robots.formats.xml_files import read_xml
from robots.values import BoolArray, FloatArray, IntArray

_TRANSFORM_SIZES = {"matrix": 16, "translate": 3, "rotate": 4, "scale": 3, "lookat": 9, "skew": 7}


def read_collada(path: Path) -> tuple[FloatArray, IntArray, BoolArray]:
    return joined_instances(_Document(read_xml(path, MAX_MESH_BYTES)).parts())


def collada_unit(path: Path) -> float:
    """In metres."""
    return _Document(read_xml(path, MAX_MESH_BYTES))._meters


class _Document:
    def __init__(self, root: Element) -> None:
        self._root = root
        self._by_id: dict[tuple[str, str], list[Element]] = {}
        for element in root.iter():
            element.tag = element.tag.rpartition(":")[2]
            if "id" in element.attrib:
                self._by_id.setdefault((element.tag, f"#{element.attrib['id']}"), []).append(element)
        if root.tag != "COLLADA":
            raise ValueError(f"its root element is <{root.tag}>, not <COLLADA>")
        self._meters = _meters(root, 1.0)
        self._geometries: dict[tuple[Element, frozenset[str | None]], list[Part]] = {}
        self._nodes: dict[Element, tuple[FloatArray, list[Element]]] = {}

    def parts(self) -> Iterator[tuple[FloatArray, IntArray, FloatArray]]:
        from trimesh.units import unit_conversion

        unit = 1.0 if np.isclose(self._meters, 1.0) else unit_conversion(f"{self._meters} * meters", "meters")
        pending = [(node, np.eye(4)) for node in reversed(self._top_nodes())]
        visited = 0
        while pending:
            element, matrix = pending.pop()
            if (visited := visited + 1) + len(pending) > MAX_NODES:
                raise ValueError(f"its scene has more than {MAX_NODES:,} nodes, or a node that holds itself")
            if element.tag == "instance_node":
                element = self._target(element, "node")
            if element.tag == "node":
                own, children = self._node(element)
                matrix = np.dot(matrix, own)
                pending += [(child, matrix) for child in reversed(children)]
            elif element.tag == "instance_geometry":
                for vertices, faces in self._geometry(element):
                    visited += 1
                    yield placed(vertices, matrix) * unit, faces, matrix
            elif element.tag == "instance_controller":
                raise ValueError("a part is skinned or morphed by a controller; export it with its pose applied")

    def _target(self, instance: Element, tag: str) -> Element:
        url = instance.get("url", "")
        found = self._by_id.get((tag, url), [])
        if len(found) != 1:
            raise ValueError(f"it draws the {tag} {url!r}, and holds {len(found) or 'none'} of that name")
        return found[0]

    def _check_unit(self, element: Element) -> None:
        if not math.isclose(_meters(element, self._meters), self._meters):
            raise ValueError(f"a <{element.tag}> has another unit than the file; export it in one unit")

    def _top_nodes(self) -> list[Element]:
        """The scene's own nodes. Those that copy a later one come last."""
        scenes = self._root.findall("library_visual_scenes/visual_scene")
        if (chosen := self._root.find("scene/instance_visual_scene")) is not None:
            scenes = [self._target(chosen, "visual_scene")]
        if len(scenes) != 1:
            raise ValueError(f"it has {len(scenes)} visual scenes, and no <scene> that says which to draw")
        for element in (scenes[0], *(child for child in self._root if child.tag.startswith("library_"))):
            self._check_unit(element)
        known = {f"#{node.get('id')}" for node in self._root.iterfind("library_nodes/node")}
        early, late = [], []
        for node in scenes[0]:
            if all(copy.get("url") in known for copy in node.iter("instance_node")):
                early.append(node)
                known.add(f"#{node.get('id')}")
            else:
                late.append(node)
        return early + late

    def _node(self, node: Element) -> tuple[FloatArray, list[Element]]:
        """A node's matrix, in single precision like the vertices, and those of its children that may draw something."""
        if node not in self._nodes:
            self._check_unit(node)
            steps = [_transform(child) for child in node if child.tag in _TRANSFORM_SIZES]
            matrix = steps[0] if len(steps) == 1 else reduce(np.dot, steps, np.eye(4, dtype=np.float32))
            self._nodes[node] = matrix, [child for child in node if child.tag.startswith(("node", "instance_"))]
        return self._nodes[node]

    def _geometry(self, instance: Element) -> list[Part]:
        geometry = self._target(instance, "geometry")
        materials = frozenset(material.get("symbol") for material in instance.iter("instance_material"))
        if (geometry, materials) not in self._geometries:
            self._check_unit(geometry)
            mesh = geometry.find("mesh")
            if mesh is None and geometry.find("spline") is None:
                raise ValueError(f"the geometry {geometry.get('id')!r} is not a <mesh>; export it as triangles")
            parts = [] if mesh is None else ColladaMesh(mesh, self._by_id).parts(materials)
            self._geometries[geometry, materials] = list(parts)
        return self._geometries[geometry, materials]


def _meters(element: Element, default: float) -> float:
    unit = element.find("asset/unit")
    if unit is None or not unit.get("meter", "").strip():
        return default
    size = parse_numbers(unit.get("meter"), np.float64)
    if len(size) != 1 or not 0 < size[0] < math.inf:
        raise ValueError(f"its unit must be a positive number of metres, not {unit.get('meter')!r}")
    return float(size[0])


def _transform(element: Element) -> FloatArray:
    values, matrix = parse_numbers(element.text, np.float32), np.eye(4, dtype=np.float32)
    if len(values) != _TRANSFORM_SIZES[element.tag]:
        raise ValueError(f"a <{element.tag}> must hold {_TRANSFORM_SIZES[element.tag]} numbers, not {len(values)}")
    if element.tag == "matrix":
        matrix = values.reshape(4, 4)
    elif element.tag == "translate":
        matrix[:3, 3] = values
    elif element.tag == "scale":
        matrix[:3, :3] = np.diag(values)
    elif element.tag == "rotate":
        matrix[:3, :3] = _rotation(values[:3], values[3] * np.pi / 180.0)
    elif element.tag == "lookat":
        eye, target, up = values.reshape(3, 3)
        side = np.cross(up, eye - target)
        axes = np.column_stack([side, np.cross(eye - target, side), eye - target])
        matrix[:3] = np.column_stack([axes / np.linalg.norm(axes, axis=0), eye])
    elif values[0]:
        raise ValueError("a node has a <skew>; export it with its transforms applied")
    return matrix


def _rotation(axis: FloatArray, angle: float) -> FloatArray:
    length = np.linalg.norm(axis)
    if not length:
        return np.eye(3)
    x, y, z = axis = axis if abs(length - 1) < 1e-3 else axis / length
    # Each product is rounded in one fixed order: (1 - cos) times the earlier component, then times the later.
    upper = np.triu(np.outer((1 - np.cos(angle)) * axis, axis))
    across = np.sin(angle) * np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]], np.float32)
    return upper + np.triu(upper, 1).T + across + np.cos(angle) * np.eye(3, dtype=np.float32)
