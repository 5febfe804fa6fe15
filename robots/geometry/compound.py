"""One object of several shapes."""

import reprlib
from collections.abc import Iterable

from robots.arguments import explains_arguments
from robots.errors import ModelError
from robots.geometry.pose import Placement
from robots.geometry.shapes import Result, Shape, ShapeBackend, dispatch


@explains_arguments
class Compound(Shape):
    """Shapes that are fixed together, and so are moved, picked and held as one object.

    Each shape's own `at` places it in the compound's frame. They may overlap, or stand apart. A compound among them
    gives its own shapes. A point cloud or an occupancy grid cannot be one.

    Examples:
        >>> body, neck = robots.Cylinder(0.035, 0.15, at=(0, 0, 0.075)), robots.Cylinder(0.015, 0.05, at=(0, 0, 0.175))
        >>> robots.Compound([body, neck], at=(0.5, 0, 0))
        Compound(<2 shapes>, at=Pose((0.5, 0.0, 0.0)))
    """

    shapes: tuple[Shape, ...]

    def __init__(self, shapes: Iterable[Shape], *, at: Placement = None) -> None:
        given = list(shapes) if isinstance(shapes, Iterable) else []
        if not given or not all(isinstance(shape, Shape) for shape in given):
            raise ModelError(f"a Compound takes a list of one or more shapes, not {reprlib.repr(shapes)}")
        for shape in given:
            if shape._has_course or is_cloud(shape):
                raise ModelError(f"a {type(shape).__name__} cannot be part of a Compound; give it a name of its own")
        parts = tuple(part for shape in given for part in parts_of(shape))
        self._define(at, "Compound", [part.digest.hex() for part in parts], shapes=parts)

    def _summary(self) -> str:
        return f"<{len(self.shapes)} shape{'s' * (len(self.shapes) > 1)}>"

    def _dispatch(self, backend: ShapeBackend[Result]) -> Result:
        return backend.compound(self.shapes)


def parts_of(shape: Shape) -> list[Shape]:
    """A compound's shapes, placed in the frame that it stands in. Any other shape is its own one part."""
    return [part.moved(shape.at @ part.at) for part in shape.shapes] if isinstance(shape, Compound) else [shape]


def is_cloud(shape: Shape) -> bool:
    return dispatch(shape, _IsCloud())


class _IsCloud:
    """A `ShapeBackend`. What a camera saw is trimmed and updated by its name in a scene, so it must have one."""

    def point_cloud(self, _: Shape) -> bool:
        return True

    def box(self, _: object) -> bool:
        return False

    sphere = cylinder = capsule = mesh = prism = compound = box
