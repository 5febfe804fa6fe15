"""An object that rides on the robot."""

from dataclasses import dataclass, field

from robots.geometry.shapes import Shape


@dataclass(frozen=True)
class Held:
    """A shape that rides on `link`, placed in that link's frame. It may touch the links in `touch`.

    Its `mass`, in kilograms, is None if it is not known.
    """

    shape: Shape
    link: str
    touch: frozenset[str]
    mass: float | None = None
    # The other links that hold it, each with the shape in its own frame. Any of them may have to bear all of the mass.
    others: tuple[tuple[str, Shape], ...] = ()
    # Once a simulation has moved it in the hand, the shape of each of its grips when it was attached.
    as_attached: tuple[Shape, ...] = field(default=(), compare=False)
    # Whether it is held only for as long as a simulation's weld is switched on.
    is_welded: bool = field(default=False, compare=False)

    @property
    def grips(self) -> tuple[tuple[str, Shape], ...]:
        return (self.link, self.shape), *self.others
