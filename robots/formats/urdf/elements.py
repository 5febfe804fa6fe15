"""What a URDF's links and joints have in common."""

from xml.etree.ElementTree import Element

from robots.errors import ModelError
from robots.formats.xml_files import floats
from robots.geometry.pose import Pose


def only(element: Element, tag: str) -> Element | None:
    """The child with this tag. A second one is refused, since either might be the one that was meant."""
    found = element.findall(tag)
    if any((other.attrib, len(other)) != (found[0].attrib, 0) for other in found[1:]):
        raise ModelError(f"<{element.tag}> has {len(found)} <{tag}> elements; keep one")
    return found[0] if found else None


def needed(element: Element, tag: str) -> Element:
    child = only(element, tag)
    if child is None:
        raise ModelError(f"<{element.tag}> has no <{tag}>")
    return child


def origin_of(element: Element) -> Pose:
    origin = only(element, "origin")
    position = floats(origin, "xyz", 3, default=0.0)
    if origin is not None and origin.get("quat_xyzw"):
        return Pose(position, xyzw=floats(origin, "quat_xyzw", 4))
    return Pose(position, rpy=floats(origin, "rpy", 3, default=0.0))
