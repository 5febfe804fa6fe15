"""An object that rides on the robot."""

from dataclasses import dataclass

from robots.geometry.shapes import Shape


@dataclass(frozen=True)
class Held:
    """A shape that rides on `link`, placed in that link's frame. It may touch the links in `touch`."""

    shape: Shape
    link: str
    touch: frozenset[str]
