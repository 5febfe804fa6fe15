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
    # Once a simulation has moved it in the hand, how far it was from its link when it was attached, in metres.
    first_gap: float | None = field(default=None, compare=False)

    @property
    def grips(self) -> tuple[tuple[str, Shape], ...]:
        return (self.link, self.shape), *self.others
