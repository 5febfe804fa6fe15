"""The shapes that the viewer can add and resize."""

from collections.abc import Callable
from typing import Any

from robots.geometry.moving import Moving, at_time_zero
from robots.geometry.shapes import Box, Capsule, Cylinder, Shape, Sphere

# For each kind, its class, and the names of its sizes with their values in a new one of size 1.
KINDS: dict[str, tuple[Callable[..., Shape], dict[str, Any]]] = {
    "box": (Box, {"size": (1, 1, 1)}),
    "sphere": (Sphere, {"radius": 0.5}),
    "cylinder": (Cylinder, {"radius": 0.5, "length": 2}),
    "capsule": (Capsule, {"radius": 0.5, "length": 1}),
}


def new_shape(kind: str, scale: float, at: tuple[float, ...]) -> Shape:
    make, sizes = KINDS[kind]
    scaled = {key: [scale * side for side in size] if key == "size" else scale * size for key, size in sizes.items()}
    return make(**scaled, at=at)


def sizes_of(shape: Shape) -> dict[str, Any]:
    """Empty for a mesh, prism, cloud or grid."""
    shape = at_time_zero(shape)
    return {key: getattr(shape, key) for make, sizes in KINDS.values() if type(shape) is make for key in sizes}


def resized(shape: Shape, key: str, value: Any) -> Shape:
    if isinstance(shape, Moving):
        return Moving(resized(shape.shape, key, value), shape.motion)
    sizes = sizes_of(shape)
    return type(shape)(**sizes | {key: value}, at=shape.at) if key in sizes else shape  # type: ignore[call-arg]
