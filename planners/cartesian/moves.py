"""Lines and arcs of the tool, as waypoints; and the tool path through several of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from planners.cartesian.corners import roundings
from planners.cartesian.tool_path import ToolPath, angle_deviations, between, require_in_range, turns_between
from planners.errors import PlanningError
from planners.goals.arguments import checked_size
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.targets import GoalTable, Targets
from robots.arguments import explains_arguments
from robots.geometry.pose import Pose, as_pose
from robots.values import FloatArray, Frozen, assign

# A curve is drawn as chords that leave it by this fraction of the deviation, and as so many of them at most.
_SAG, _MAX_CHORDS = 0.02, 5000
# A sharp corner's blend is drawn only if it is this many times as wide as the rounding that the deviation allows. A
# tighter one would hide the corner from the fit, which would then all but stop the tool there.
_WORTH_DRAWING = 2.5
# Three points are in line if the sine of the angle between them is below this.
_IN_LINE = 1e-6


class Move(Frozen):
    goal: PoseGoal
    tool_speed: float | None
    deviation: float
    angle_deviation: float | None

    def _set(self, goal: Pose | PoseGoal, tool_speed: float | None, deviation: float, angle: float | None) -> None:
        if not isinstance(goal, Pose | PoseGoal):
            raise PlanningError(
                f"the goal of a {type(self).__name__} must be a Pose or a PoseGoal, not a {type(goal).__name__}"
            )
        assign(
            self,
            goal=goal if isinstance(goal, PoseGoal) else PoseGoal(goal),
            tool_speed=None if tool_speed is None else checked_size(tool_speed, "tool_speed"),
            deviation=checked_size(deviation, "deviation"),
            angle_deviation=None if angle is None else checked_size(angle, "angle_deviation"),
        )

    def _points(self, start: FloatArray) -> FloatArray:
        """Evenly spaced positions, the last of which is the goal's."""
        return self.goal.position[None]


@explains_arguments
class Line(Move):
    """A waypoint of `plan_through` that the tool goes straight to. The keywords are those of `follow_poses`.

    Examples:
        >>> line = planners.Line(robots.Pose((0.1, 0, 0)) @ arm.fk(start), tool_speed=0.05)
        >>> round(planners.plan_through(space, [start, line]).duration)
        2
    """

    def __init__(
        self,
        goal: Pose | PoseGoal,
        *,
        tool_speed: float | None = None,
        deviation: float = 0.001,
        angle_deviation: float | None = None,
    ) -> None:
        self._set(goal, tool_speed, deviation, angle_deviation)

    def __repr__(self) -> str:
        return f"Line({self.goal})"


@explains_arguments
class Arc(Move):
    """Like a `Line`, on the circle through the position of `via`. The orientation turns evenly, the short way round.

    Examples:
        >>> x, y, z = (here := arm.fk(start)).position
        >>> arc = planners.Arc((x + 0.05, y + 0.05, z), robots.Pose((0.1, 0, 0)) @ here, tool_speed=0.05)
        >>> round(planners.plan_through(space, [start, arc]).duration)
        3
    """

    via: FloatArray

    def __init__(
        self,
        via: Pose | PoseGoal | ArrayLike,
        goal: Pose | PoseGoal,
        *,
        tool_speed: float | None = None,
        deviation: float = 0.001,
        angle_deviation: float | None = None,
    ) -> None:
        self._set(goal, tool_speed, deviation, angle_deviation)
        assign(self, via=(via if isinstance(via, PoseGoal) else as_pose(via)).position)

    def _points(self, start: FloatArray) -> FloatArray:
        require_in_range(np.array([start, self.via, self.goal.position]))
        to_via, to_goal = self.via - start, self.goal.position - start
        normal = np.cross(to_via, to_goal)
        area = float(np.linalg.norm(normal))
        sides = np.linalg.norm([to_via, to_goal, to_goal - to_via], axis=1)
        if area <= _IN_LINE * sides[0] * sides[1] or sides.min() < self.deviation:
            raise PlanningError(
                "an Arc's start, via and goal must be apart, and not in line; make a whole circle of two arcs"
            )
        to_centre = np.cross(sides[0] ** 2 * to_goal - sides[1] ** 2 * to_via, normal) / (2 * area**2)
        sideways = np.cross(to_centre, normal / area)
        sweep = math.atan2((to_goal - to_centre) @ sideways, (to_centre - to_goal) @ to_centre) % math.tau
        chord_angle = math.sqrt(8 * _SAG * self.deviation / float(np.linalg.norm(to_centre)))
        angles = np.linspace(0, sweep, min(math.ceil(sweep / min(chord_angle, 0.1)), _MAX_CHORDS) + 1)[1:-1, None]
        return np.vstack([start + (1 - np.cos(angles)) * to_centre + np.sin(angles) * sideways, self.goal.position])

    def __repr__(self) -> str:
        return f"Arc({tuple(self.via.round(6).tolist())}, {self.goal})"


class BadMoveError(PlanningError):
    """One of several moves cannot be drawn."""

    index: int


@dataclass(frozen=True, eq=False)
class Route:
    """A tool path, and the row of the pose at which each move ends; or is nearest to its end, in a blend."""

    path: ToolPath
    rows: list[int]

    @property
    def ends(self) -> FloatArray:
        return self.path.knots[self.rows]


def route_through(table: GoalTable, moves: Sequence[Move]) -> Route:
    """With a stop after each move. `table` holds the first pose, and then each move's goal."""
    (frames, modes), parts, limits = table.targets, [table.only(slice(1))], []
    turns = turns_between(table.targets.only(slice(-1)), table.targets.only(slice(1, None)), table.axis)
    for index, move in enumerate(moves):
        try:
            points = move._points(frames[index, :, 3])
        except PlanningError as error:
            refusal = BadMoveError(str(error))
            refusal.index = index
            raise refusal from None
        count, own = len(points), np.full(len(points), index)
        drawn = between(frames[own], points, turns[own], np.arange(1, count + 1) / count)
        drawn[..., 3], drawn[-1] = points, frames[index + 1]
        drawn_modes = np.append(np.full(count - 1, modes[index : index + 2].min()), modes[index + 1])
        parts.append(GoalTable(Targets(drawn, drawn_modes), table.tolerances[own + 1], table.link, table.axis))
        (angle,) = angle_deviations(move.deviation, move.angle_deviation, table.tolerances[index : index + 2])
        limits.append(np.tile([move.deviation * (1 - 2 * _SAG), angle, move.tool_speed or math.inf], (count, 1)))
    rows, columns = np.cumsum([len(part) for part in limits]), np.vstack(limits)
    halts = np.isin(np.arange(rows[-1] + 1), rows)
    return Route(ToolPath(parts[0].followed_by(*parts[1:]), columns[:, :2], columns[:, 2], halts), rows.tolist())


def with_blends(route: Route, radii: Sequence[float]) -> Route:
    """The corner after each move but the last is rounded from its radius before it, or half way along a short move."""
    path, ends = route.path, route.ends
    lengths = np.diff(ends, prepend=0.0)
    trims = np.minimum(radii, np.minimum(lengths[1:], lengths[:-1]) / 2)
    # A tool that turns in place cannot keep a speed, so it stops before and after that.
    before = np.array(route.rows[:-1], int) - 1
    is_paced = np.isfinite(np.minimum(path.speeds[before], path.speeds[before + 1]))
    travels = path.travels[before] & path.travels[before + 1]
    trims[is_paced & ~travels] = 0.0
    if not trims.any():
        return route
    stops = np.append(trims == 0, True)
    trims[travels & (trims < _WORTH_DRAWING * roundings(path, before, before + 1)[1])] = 0.0
    parts, sources, rows, halts, first, count = [], [], [], [], 0, 0
    for row, end, trim, stop in zip(route.rows, ends, np.append(trims, 0.0), stops, strict=True):
        last = int(path.knots.searchsorted(end - trim * (1 + 1e-6))) if trim else row + 1
        parts.append(path.table.only(slice(first, max(last, first))))
        sources.append(path.knots[first:last])
        count, first = count + len(sources[-1]), last
        if trim:
            s, targets = _blend(path, end, trim)
            parts.append(
                GoalTable(targets, path.table.tolerances[np.full(len(s), row)], path.table.link, path.table.axis)
            )
            sources.append(s)
            count, first = count + len(s), int(path.knots.searchsorted(end + trim * (1 + 1e-6), side="right"))
        rows.append(count - 1 - (len(sources[-1]) // 2 if trim else 0))
        halts += rows[-1:] if stop else []
    s = np.concatenate(sources)
    segments = path.segment_at((s[1:] + s[:-1]) / 2)
    table, at_rest = parts[0].followed_by(*parts[1:]), np.isin(np.arange(count), halts)
    return Route(ToolPath(table, path.deviations[segments], path.speeds[segments], at_rest), rows)


def _blend(path: ToolPath, corner: float, trim: float) -> tuple[FloatArray, Targets]:
    """A cross-fade from the way in to the way out, which for two lines is a parabola; and the `s` that it replaces."""
    deviation = float(path.deviations_at(np.array([corner - trim / 2, corner + trim / 2]))[:, 0].min())
    halves = min(max(math.ceil(math.sqrt(trim / (8 * _SAG * deviation))), 4), _MAX_CHORDS)
    fractions = np.linspace(0, 1, 2 * halves + 1)
    way_in, way_out = path.at(corner - trim * (1 - fractions)), path.at(corner + trim * fractions)
    modes = np.full(len(fractions), min(way_in.modes.min(), way_out.modes.min()))
    turns = turns_between(Targets(way_in.frames, modes), way_out, path.table.axis)
    frames = between(way_in.frames, way_out.frames[..., 3], turns, fractions)
    frames[-1], modes[0], modes[-1] = way_out.frames[-1], way_in.modes[0], way_out.modes[-1]
    return corner + trim * (2 * fractions - 1), Targets(frames, modes)
