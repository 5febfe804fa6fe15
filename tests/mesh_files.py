"""Writers of small mesh files, each able to use the odd corners of its format."""

import base64
import json
import struct

import numpy as np

from tests.helpers import words


def integers(values):
    return " ".join(str(int(value)) for value in np.ravel(values))


def source(name, rows, params="XYZ"):
    rows = np.asarray(rows, float)
    fields = "".join(f'<param name="{param}"/>' if param != "_" else "<param/>" for param in params)
    return (
        f'<source id="{name}"><float_array id="{name}-a" count="{rows.size}">{words(rows.ravel())}</float_array>'
        f'<technique_common><accessor source="#{name}-a" count="{len(rows)}" stride="{rows.shape[1]}">{fields}'
        "</accessor></technique_common></source>"
    )


def geometry(name, points, primitives, sources="", params="XYZ"):
    """In `primitives`, "@" stands for the input of the vertices."""
    primitives = primitives.replace("@", f'<input semantic="VERTEX" source="#{name}-v" offset="0"/>')
    vertices = f'<vertices id="{name}-v"><input semantic="POSITION" source="#{name}-p"/></vertices>'
    sources += source(f"{name}-p", points, params)
    return f'<geometry id="{name}"><mesh>{sources}{vertices}{primitives}</mesh></geometry>'


def collada(geometries, nodes='<node><instance_geometry url="#g"/></node>', more=""):
    return (
        f'<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">{more}'
        f"<library_geometries>{geometries}</library_geometries>"
        f'<library_visual_scenes><visual_scene id="s">{nodes}</visual_scene></library_visual_scenes>'
        '<scene><instance_visual_scene url="#s"/></scene></COLLADA>'
    )


def obj(points, polygons):
    return "".join(f"v {words(p)}\n" for p in points) + "".join(f"f {integers(np.add(p, 1))}\n" for p in polygons)


def ply(points, polygons, layout="ascii", element="face", columns="xyz"):
    header = (
        f"ply\nformat {layout} 1.0\nelement vertex {len(points)}\n"
        + "".join(f"property float {name}\n" for name in columns)
        + f"element {element} {len(polygons)}\nproperty list uchar int vertex_indices\nend_header\n"
    ).encode()
    if layout == "ascii":
        rows = [*map(words, points), *(integers([len(polygon), *polygon]) for polygon in polygons)]
        return header + "".join(f"{row}\n" for row in rows).encode()
    order = "<" if "little" in layout else ">"
    faces = (struct.pack(f"{order}B{len(polygon)}i", len(polygon), *polygon) for polygon in polygons)
    return header + np.asarray(points, f"{order}f4").tobytes() + b"".join(faces)


def stl(triangles, name="part"):
    loops = ("".join(f"  vertex {words(corner)}\n" for corner in triangle) for triangle in triangles)
    facets = "".join(f"facet normal 0 0 0\n outer loop\n{loop} endloop\nendfacet\n" for loop in loops)
    return f"solid {name}\n{facets}endsolid {name}\n"


def gltf_tree(arrays, primitives, **more):
    """Each array becomes an accessor: of positions if it has rows, and else of indices."""
    data, views, accessors = b"", [], []
    for array in map(np.asarray, arrays):
        content = array.astype("<f4" if array.ndim == 2 else "<u4").tobytes()
        kind = {"componentType": 5126, "type": "VEC3"} if array.ndim == 2 else {"componentType": 5125, "type": "SCALAR"}
        accessors.append(kind | {"bufferView": len(views), "count": len(array)})
        views.append({"buffer": 0, "byteOffset": len(data), "byteLength": len(content)})
        data += content
    uri = f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"
    return {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": primitives}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": len(data), "uri": uri}],
    } | more


def gltf(arrays, primitives, **more):
    return json.dumps(gltf_tree(arrays, primitives, **more))


def saved(folder, suffix, content):
    path = folder / f"part.{suffix}"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
