"""Planning lines and arcs that follow each other, as one tool path."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cspace.space import Space
from planners.cartesian.lines import for_link, read_line_start
from planners.cartesian.moves import Arc, BadMoveError, Move, Route, route_through, with_blends
from planners.cartesian.pacing import Paced
from planners.cartesian.path_following import PathFollower
from planners.cartesian.pose_paths import approach_and_follow
from planners.cartesian.tracker import DeadEndError
from planners.errors import PlanningError, prefixed
from planners.goals.arguments import checked_seed, checked_speed
from planners.goals.deadline import Deadline
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.targets import read_poses
from planners.smoothing.corner_blending import Leg
from robots.trajectory.editing import at_rest, with_marks, with_segments
from robots.trajectory.segments import Segment
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# A blend that stops the path is made this much smaller, and left out once it is below so many deviations.
_SHRINK, _SMALLEST = 0.4, 2.0


@dataclass
class MoveSequence:
    """From `start`, by a planned move to `lead_in` if there is one, through the moves.

    `names` has one for the start, and then one for each waypoint. `radii` has the blend at each waypoint.
    """

    space: Space
    link: str
    start: FloatArray
    lead_in: PoseGoal | None
    moves: list[Move]
    names: list[str]
    radii: list[float]
    options: dict[str, Any]

    def legs(self) -> Iterator[tuple[int | None, Leg]]:
        """Each with the waypoint that it ends at, counting from 0; or None, where the path turns back in a blend."""
        first = int(self.lead_in is not None)
        route, approach, motions = self._planned()
        if approach:
            yield 0, Leg(with_marks(approach, ((self.names[1], approach.duration),)), self.radii[0])
        ends, passed = route.ends, 0

        def standing(curve: Trajectory, t: float, s: float) -> Iterator[tuple[int, Leg]]:
            """A move that goes nowhere has a leg too, as it may have a pause."""
            for index in range(passed, int(ends.searchsorted(s, side="right"))):
                yield first + index, Leg(with_marks(at_rest(curve, t), ((self.names[first + index + 1], 0.0),)))

        yield from standing(motions[0].curve, 0.0, 0.0)
        for motion in motions if route.path.length else ():
            passed, last = int(ends.searchsorted(motion.s[0], side="right")), int(ends.searchsorted(motion.s[-1]))
            arrives = bool(ends[last] == motion.s[-1])
            times = np.interp(ends[passed : last + arrives], motion.s, motion.times).tolist()
            curve = with_marks(
                motion.curve, tuple(zip(self.names[first + passed + 1 : first + last + 2], times, strict=False))
            )
            knots = [0.0, *times[: last - passed], curve.duration]
            stretches = zip(self.moves[passed : last + 1], knots, knots[1:], strict=False)
            speed = self.options.get("speed", 1.0)
            curve = with_segments(
                curve,
                tuple(
                    Segment(
                        "arc" if isinstance(m, Arc) else "line",
                        a,
                        b,
                        speed,
                        tool_speed=m.tool_speed,
                        deviation=m.deviation,
                        angle_deviation=m.angle_deviation,
                    )
                    for m, a, b in stretches
                    if a < b
                ),
            )
            is_paced = bool(np.isfinite(route.path.speeds[route.path.segment_at(motion.s[:-1])]).any())
            radius = self.radii[-1] if last == len(ends) - 1 and arrives else 0.0
            yield first + last if arrives else None, Leg(curve, radius, is_paced)
            passed = last + arrives
            yield from standing(curve, curve.duration, motion.s[-1])

    def _planned(self) -> tuple[Route, Trajectory | None, list[Paced]]:
        space, first = for_link(self.space, self.link), int(self.lead_in is not None)
        table = read_poses([*filter(None, [self.lead_in]), *(move.goal for move in self.moves)], self.link)
        if not first:
            table = table.at_frame(space.robot.fk(self.start).matrix).followed_by(table)
        try:
            sharp = route_through(table, self.moves)
        except BadMoveError as error:
            raise PlanningError(f"{self._between(first + error.index)}: {error}") from None
        radii, options = self.radii[first:-1], dict(self.options)
        deadline = Deadline(Deadline(options.pop("timeout", 10.0)).seconds * len(self.moves))
        speed, seed = checked_speed(options.get("speed", 1.0)), checked_seed(options.get("seed", 0))
        while True:
            route = with_blends(sharp, radii)
            follower = PathFollower(space, route.path, self.start, deadline, bool(first), speed, seed)
            try:
                if first:
                    return route, *approach_and_follow(follower, options)
                read_line_start(space, self.start)
                return route, None, next(follower.motions())
            except DeadEndError as failure:
                distances = np.abs(route.ends[:-1] - failure.s) - radii
                corner = int(distances.argmin()) if len(radii) else None
                if corner is None or distances[corner] >= 0 or failure.cause.kind == "tool speed":
                    raise self._explained(route, failure) from None
                smaller = _SHRINK * min(
                    radii[corner], float(np.diff(sharp.ends, prepend=0.0)[corner : corner + 2].min())
                )
                radii[corner] = smaller if smaller > _SMALLEST * self.moves[corner].deviation else 0.0
            except PlanningError as error:
                raise prefixed(f"from {self.names[0]!r} to {self.names[-1]!r}", error) from None

    def _between(self, waypoint: int) -> str:
        return f"from {self.names[waypoint]!r} to {self.names[waypoint + 1]!r}"

    def _explained(self, route: Route, failure: DeadEndError) -> PlanningError:
        ends = np.append(0.0, route.ends)
        index = min(int(route.ends.searchsorted(failure.s)), len(self.moves) - 1)
        fraction = (failure.s - ends[index]) / max(ends[index + 1] - ends[index], 1e-300)
        kind = "arc" if isinstance(self.moves[index], Arc) else "line"
        where = f"the {kind} stops {fraction:.0%} of the way, at {route.path.place(failure.s)}"
        return failure.explained(f"{self._between(index + (self.lead_in is not None))}: {where}")
