"""What the viewer has to show."""

from dataclasses import dataclass, field

import numpy as np

from cspace.maps.map import Map
from cspace.space import Space
from planners.coordination.schedule import Schedule
from planners.programs.step import Step
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray


@dataclass(frozen=True)
class Answer:
    """A motion if there is one, and some lines about it. `touching` names what to draw in red at its end."""

    message: str
    start: FloatArray
    goal: FloatArray
    trajectory: Trajectory | None = None
    is_fault: bool = False
    goal_usable: bool = True
    touching: frozenset[str] = frozenset()
    # For a motion that picks something up, or edits the scene: the times at which other spaces begin, each with
    # its time zero there.
    stages: tuple[tuple[float, Space], ...] = ()
    # The map that A* searched, and the configurations that it visited; or the edges of RRT-Connect's trees.
    map: Map | None = None
    cells: FloatArray | None = None
    edges: FloatArray | None = None
    # For a program: when each step begins and ends, in seconds; or the step that could not be planned.
    times: dict[Step, tuple[float, float]] = field(default_factory=dict)
    failed: Step | None = None
    schedule: Schedule | None = None
    # For a recording: what the arm was told to do, the efforts that it measured at each knot, and a tick's seconds.
    commanded: Trajectory | None = None
    efforts: FloatArray | None = None
    tick: float = 0.0
    # If so, the motion is the last moments of an arm that is still running.
    is_live: bool = False

    @property
    def duration(self) -> float:
        return self.trajectory.duration if self.trajectory else 0.0

    def pose_at(self, time: float) -> FloatArray:
        return self.trajectory.at(time) if self.trajectory else self.start

    def poses_at(self, times: FloatArray) -> FloatArray:
        return self.trajectory.at(times) if self.trajectory else np.tile(self.start, (len(times), 1))

    def names_in(self, first: Space) -> list[str]:
        """Of all the objects that it ever has. Those that have shadows on the map come first, to get their colours."""
        spaces = [first, *(space for _, space in self.stages)]
        names = dict.fromkeys(name for space in spaces for name in (*space.scene, *space.held))
        return sorted(names, key=first.scene.moving.__contains__)

    def space_at(self, time: float, first: Space) -> Space:
        """With each moving obstacle where it is by then."""
        began, space = [(0.0, first), *(stage for stage in self.stages if stage[0] <= time)][-1]
        return space.after(time - began)


def touching_in(space: Space, q: FloatArray) -> frozenset[str]:
    return frozenset(
        name for contact in space.contacts(q) for name in (contact.link, contact.other) if name not in space.scene
    )
