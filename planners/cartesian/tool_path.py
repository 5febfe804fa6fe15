"""A path of the tool: poses joined by straight segments, along each of which the orientation turns evenly."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from planners.errors import UnreachableError
from planners.goals.pose_goal import METRES_A_RADIAN, PoseGoal
from planners.inverse_kinematics.damped_least_squares import DIRECTION, FULL
from planners.inverse_kinematics.targets import GoalTable, Targets
from planners.timing.pace import Pace
from robots.geometry.pose import frame_about
from robots.model.configuration import LARGEST_VALUE
from robots.values import BoolArray, FloatArray, IntArray, cached_property

# Unless it is given, the angle by which the tool may deviate is this many radians for each metre that it may.
ANGLE_PER_DEVIATION = 10.0

# Poses that are closer than this, in metres, are one.
_SAME = 1e-9
# A segment is a turn in place if the position changes by less than this fraction of its length.
_DRIFT = 0.005
# The length of a segment that only changes what is asked of the orientation.
_NOMINAL_LENGTH = 0.01
# At a corner that is sharper than this the path turns back, and the tool stops.
_REVERSAL = math.radians(150)
# For each axis, the matrix of a cross product with it, as a row.
_SKEWS = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)


def require_in_range(positions: FloatArray) -> None:
    if not (np.abs(positions) < LARGEST_VALUE).all():
        raise UnreachableError(f"a position is over {LARGEST_VALUE:g} m away, and so out of reach")


def turns_between(first: Targets, second: Targets, axis: FloatArray) -> FloatArray:
    """Rotation vectors in the world: for each row, the least turn between what both ask of the orientation."""
    modes, turns = np.minimum(first.modes, second.modes), np.zeros((len(first.modes), 3))
    before, after = first.frames[..., :3], second.frames[..., :3]
    turning = np.abs(after - before).max(axis=(1, 2)) > 1e-12
    if not turning.any():
        return turns
    if (rows := turning & (modes == FULL)).any():
        turns[rows] = _rotation_vectors(after[rows] @ before[rows].swapaxes(1, 2))
    if (rows := turning & (modes == DIRECTION)).any():
        old, new = before[rows] @ axis, after[rows] @ axis
        normals = np.cross(old, new)
        sines = np.linalg.norm(normals, axis=1, keepdims=True)
        normals = np.where(sines > 1e-12, normals / np.maximum(sines, 1e-12), frame_about(old)[..., 0])
        turns[rows] = normals * np.arctan2(sines, (old * new).sum(axis=1, keepdims=True))
    return turns


def _rotation_vectors(rotations: FloatArray) -> FloatArray:
    """SciPy takes as long as a short line's whole plan, so it gets only the turns whose sine hides their axis."""
    cosines = (rotations.trace(axis1=1, axis2=2)[:, None] - 1) / 2
    if cosines.min() < 0:
        from scipy.spatial.transform import Rotation

        return Rotation.from_matrix(rotations).as_rotvec()
    normals = rotations.reshape(-1, 9) @ _SKEWS.T / 2
    sines = np.maximum(np.sqrt((normals**2).sum(axis=1, keepdims=True)), 1e-300)
    return normals * (np.arctan2(sines, cosines) / sines)


def between(first: FloatArray, ends: FloatArray, turns: FloatArray, fractions: FloatArray) -> FloatArray:
    """Frames that are a fraction of the way from `first` to the positions `ends`, and through as much of the turns."""
    frames = first.copy()
    frames[..., 3] += fractions[:, None] * (ends - first[..., 3])
    if turns.any():
        angles = np.linalg.norm(turns, axis=1)
        skews = ((turns / np.maximum(angles, 1e-300)[:, None]) @ _SKEWS).reshape(-1, 3, 3)
        once, angles = skews @ first[..., :3], (angles * fractions)[:, None, None]
        frames[..., :3] += np.sin(angles) * once + (1 - np.cos(angles)) * (skews @ once)
    return frames


@dataclass(frozen=True, eq=False)
class CartesianPath:
    """A place on it is given by `s`, its length so far. Between two poses, only what both ask for holds."""

    table: GoalTable
    # For each segment: how far the tool may be from it, in metres and radians; and the speed to keep, or infinity.
    deviations: FloatArray
    speeds: FloatArray
    # For each pose, whether the tool is asked to stop there.
    halts: BoolArray
    # What was asked of its timing, and for each segment the index of its own.
    paces: tuple[Pace, ...]
    pace_indices: IntArray

    def __post_init__(self) -> None:
        require_in_range(self.table.targets.frames[..., 3])

    @cached_property
    def _ends(self) -> tuple[Targets, Targets]:
        return self.table.targets.only(slice(-1)), self.table.targets.only(slice(1, None))

    @cached_property
    def turns(self) -> FloatArray:
        """The rotation vector of each segment."""
        return turns_between(*self._ends, self.table.axis)

    @cached_property
    def modes(self) -> IntArray:
        """What each segment asks of the orientation."""
        return np.minimum(self._ends[0].modes, self._ends[1].modes)

    @cached_property
    def shifts(self) -> FloatArray:
        """How the position changes along each segment."""
        return np.diff(self.table.targets.frames[..., 3], axis=0)

    @cached_property
    def knots(self) -> FloatArray:
        """The `s` of each pose. A repeated pose has the same as the one before."""
        lengths = np.sqrt(np.square(self.shifts).sum(axis=1) + METRES_A_RADIAN**2 * np.square(self.turns).sum(axis=1))
        changes = self._ends[0].modes != self._ends[1].modes
        return np.append(0.0, np.where(lengths > _SAME, lengths, _NOMINAL_LENGTH * changes).cumsum())

    @property
    def length(self) -> float:
        return float(self.knots[-1])

    @cached_property
    def travels(self) -> BoolArray:
        """For each segment, whether the tool goes anywhere, and does not just turn in place."""
        return np.linalg.norm(self.shifts, axis=1) > np.maximum(_DRIFT * np.diff(self.knots), _SAME)

    @cached_property
    def stops(self) -> FloatArray:
        """Where the tool is at rest: at its halts and ends, where it turns back, and around a turn in place."""
        segments = np.flatnonzero(np.diff(self.knots))
        stops = self.knots[self.halts]
        if len(segments) > 1:
            travels = self.travels[segments]
            steps = np.where(travels[:, None], self.shifts[segments], self.turns[segments])
            headings = steps / np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1e-300)
            reverses = (headings[1:] * headings[:-1]).sum(axis=1) < math.cos(_REVERSAL)
            stops = np.append(stops, self.knots[segments[1:][reverses | (travels[1:] != travels[:-1])]])
        return np.unique(np.append(stops, (0.0, self.length)))

    @cached_property
    def required(self) -> FloatArray:
        """The places that a search must visit: the stops, and the poses that ask more than a segment beside them."""
        modes = self.table.targets.modes
        stricter = np.append(False, modes[1:] > self.modes) | np.append(modes[:-1] > self.modes, False)
        return np.union1d(self.stops, self.knots[stricter])

    def segment_at(self, s: FloatArray) -> IntArray:
        return self.knots[1:-1].searchsorted(s, side="right")

    def pose_nearest(self, s: FloatArray) -> IntArray:
        """The index of a pose; of repeated ones, the first."""
        segments = self.segment_at(s)
        nearer = np.where(s - self.knots[segments] <= self.knots[segments + 1] - s, segments, segments + 1)
        return self.knots.searchsorted(self.knots[nearer])

    def at(self, s: FloatArray) -> Targets:
        segments, (frames, modes) = self.segment_at(s), self.table.targets
        begin, end = self.knots[segments], self.knots[segments + 1]
        fractions = (s - begin) / np.maximum(end - begin, 1e-300)
        found = between(frames[segments], frames[segments + 1, :, 3], self.turns[segments], fractions)
        last = s >= end
        found[last] = frames[-1]
        return Targets(found, np.where(last, modes[-1], np.where(fractions > 0, self.modes[segments], modes[segments])))

    def deviations_at(self, s: FloatArray) -> FloatArray:
        return self.deviations[self.segment_at(s)]

    def goal_at(self, s: float, tolerances: FloatArray | None = None) -> PoseGoal:
        """By default its tolerances are the least deviations of the path."""
        least = self.deviations.min(axis=0) if tolerances is None else tolerances
        return self.table.goal_for(self.at(np.array([s])), least)

    def place(self, s: float) -> str:
        x, y, z = self.at(np.array([s])).frames[0, :, 3].round(3) + 0.0
        return f"({x:g}, {y:g}, {z:g})"


def uniform_path(table: GoalTable, deviation: float, angle: float | None, speed: float, pace: Pace) -> CartesianPath:
    """Two or more poses, with the same limits all the way."""
    count = len(table.tolerances)
    deviations = np.column_stack([np.full(count - 1, deviation), angle_deviations(deviation, angle, table.tolerances)])
    speeds, halts = np.full(count - 1, speed), np.zeros(count, np.bool_)
    return CartesianPath(table, deviations, speeds, halts, (pace,), np.zeros(count - 1, int))


def angle_deviations(deviation: float, given: float | None, tolerances: FloatArray) -> FloatArray:
    """For the segment to each row of tolerances but the first. By default it is never stricter than that pose."""
    default = np.maximum(ANGLE_PER_DEVIATION * deviation, tolerances[1:, 1])
    return default if given is None else np.full_like(default, given)
