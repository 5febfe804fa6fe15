"""What every driver does, and how one is found."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Self

from robots.errors import DriverError, unknown
from robots.model import Robot
from robots.values import Array


@dataclass(frozen=True)
class State:
    """Measured joint values. `stamp` rises whenever the device gives a new measurement."""

    q: Array
    stamp: float


class Driver(ABC):
    """A connection to one arm. It only moves numbers: all safety is in `robots.execute`."""

    robot: Robot
    # Commands a second.
    rate: float = 100.0
    # A simulator may be given trajectories that have no proof.
    simulated: bool = False

    @abstractmethod
    def read(self) -> State: ...

    @abstractmethod
    def command(self, q: Array) -> None:
        """Go to these joint values by the next tick."""

    @abstractmethod
    def hold(self) -> None:
        """Stay where the arm is."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def connect(name: str, robot: Robot, **options: Any) -> Driver:
    """Open the driver called `name` for a robot. Use the result in a `with` block."""
    entries = {entry.name: entry for entry in metadata.entry_points(group="cspace.drivers")}
    if name not in entries:
        raise DriverError(unknown("driver", name, sorted(entries)))
    return entries[name].load()(robot, **options)
