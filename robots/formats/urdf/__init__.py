"""URDF: a tree of links and joints."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element

from robots.errors import ModelError, ModelWarning
from robots.formats.mesh_paths import MeshFinder, PackagePaths
from robots.formats.urdf.joints import read_effort, read_joints
from robots.formats.urdf.links import LinkReader, read_inertia
from robots.formats.urdf.mistakes import (
    geometry_mistakes,
    quaternion_mistakes,
    spelling_mistakes,
    unsafe_spelling_mistakes,
)
from robots.formats.xacro import read_expanded
from robots.formats.xml_files import required
from robots.geometry.shapes import Shape
from robots.model.description import MAX_JOINTS, Description, Inertia, Joint, Visual, describe

_MAX_NOTES = 10


def read_urdf(
    source: Path | str, package_paths: PackagePaths = (), xacro_args: Mapping[str, object] | None = None
) -> Description:
    """Read a URDF or xacro file, or a URDF's text. One error lists every link and joint that is wrong."""
    root, path = read_expanded(source, "URDF", package_paths, xacro_args)
    if root.tag != "robot":
        raise ModelError(f"{path} is not a URDF: its root element is <{root.tag}>, not <robot>")
    if root.find("link") is None:
        raise ModelError(f"{path} has no <link>, so it describes no robot; load the file that holds the links")
    joint_count = len(root.findall("joint")) + 2 * len(root.findall("joint[@type='planar']"))
    if max(joint_count, len(root.findall("link")) - 1) > MAX_JOINTS:
        raise ModelError(f"{path} has more than {MAX_JOINTS} joints or links, which is the limit")
    misspelt, unread = spelling_mistakes(root), list[str]()
    try:
        description = _described(root, path, LinkReader(root, MeshFinder(path, package_paths)), unread)
    except ModelError as error:
        raise ModelError("\n  ".join([f"{path}: {error}", *misspelt[:_MAX_NOTES]])) from None
    if unsafe := unsafe_spelling_mistakes(root):
        heading = f"{path} would be read as another robot than it seems to mean; mend or delete these:"
        raise ModelError("\n  ".join([heading, *unsafe[:_MAX_NOTES]]))
    for notes in (misspelt, unread, quaternion_mistakes(root)):
        if notes:
            more = f"; and {len(notes) - _MAX_NOTES} more" * (len(notes) > _MAX_NOTES)
            warnings.warn(f"{path}: {'; '.join(notes[:_MAX_NOTES])}{more}", ModelWarning, stacklevel=4)
    for message in geometry_mistakes(root, description):
        warnings.warn(message, ModelWarning, stacklevel=4)
    return description


def _described(root: Element, path: Path, reader: LinkReader, unread: list[str]) -> Description:
    """A fault in something that no proof depends on is only added to `unread`."""
    faults: list[str] = []
    links: dict[str, tuple[Shape, ...]] = {}
    inertias: dict[str, Inertia] = {}
    visuals: dict[str, tuple[Visual, ...]] = {}
    joints: dict[str, Joint] = {}
    for element in root.findall("link"):
        with _noting(faults, element):
            name = _new("link", required(element, "name"), links)
            links[name] = tuple(map(reader.collision, element.findall("collision")))
            with _noting(unread, element, ", so its <inertial> is ignored"):
                if inertia := read_inertia(element):
                    inertias[name] = inertia
            for visual in element.findall("visual"):
                with _noting(unread, element, ", so that <visual> is ignored"):
                    visuals[name] = (*visuals.get(name, ()), *reader.visuals(visual))
    for element in root.findall("joint"):
        effort = float("inf")
        with _noting(unread, element, ", so its effort limit is ignored"):
            effort = read_effort(element)
        with _noting(faults, element):
            parts = read_joints(element, effort)
            joints |= {_new("joint", joint.name, joints): joint for joint in parts}
            links |= {_new("link", joint.child, links): () for joint in parts[:-1]}
    if faults:
        raise ModelError(("\n  " if faults[1:] else "") + "\n  ".join(faults))
    drawn = {name: own for name, own in visuals.items() if own}
    return describe(root.get("name") or path.stem, links, list(joints.values()), inertias, drawn)


@contextmanager
def _noting(faults: list[str], element: Element, outcome: str = "") -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        faults.append(f"{element.tag} {element.get('name', '')!r}: {error}{outcome}")


def _new(kind: str, name: str, taken: Mapping[str, object]) -> str:
    if name in taken:
        raise ModelError(f"two {kind}s have this name, {name!r}")
    return name
