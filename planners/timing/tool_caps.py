"""Caps on the speed and acceleration of the tools and all that they hold. They are sampled, and not proven."""

import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from cspace.held import Held
from planners.timing.cells import PathCells
from planners.timing.constraints import Rows, TimingConstraint
from planners.timing.pace import Pace
from robots._jit.compiler import kernel
from robots._jit.vectors import combined, cross, plus, row_of, scaled
from robots.geometry.bounds import corners_of
from robots.model.chains import MULTIPLIER, PRISMATIC, SOURCE, mounted, moved
from robots.model.kinematics import WORLD, Tracked
from robots.model.pairs import holding_links
from robots.model.robot import Robot, joint_space_of, kinematics_of
from robots.trajectory import polynomials
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# A motion is sampled at least this often in each piece, in all, and in a radian of any joint.
_SAMPLES_IN_A_PIECE, _SAMPLES, _SAMPLES_PER_RADIAN, _SAMPLES_IN_A_BATCH = 3, 200, 100, 4000
# What lies between two samples may be greater by this factor. The rows aim lower, to spare a slowing afterwards.
_BETWEEN_SAMPLES, _AIM = 1.0001, 1.0002
# The acceleration is kept inside half a polygon, along the path and across it. With 8 sides that gives up 2% at most.
_SIDES = 8
_NORMALS = (np.arange(_SIDES) + 0.5) * np.pi / _SIDES
_DIFFERENCE = 1e-7
# For each robot, what it last held and the points of its tools then. Finding them takes as long as a plan.
_last_points: weakref.WeakKeyDictionary[Robot, tuple[dict[str, Held], dict[Tracked, FloatArray]]] = (
    weakref.WeakKeyDictionary()
)


@dataclass(frozen=True, eq=False)
class Points:
    """Points that ride on the robot: for each of some links, rows in its frame."""

    robot: Robot
    on_links: Mapping[Tracked, FloatArray]

    @classmethod
    def of_tools(cls, robot: Robot, held: Mapping[str, Held]) -> "Points":
        """Each tool's origin, and the corners of a box round each link of its hand and each held object.

        No point inside a box is faster, or accelerates harder, than all of its corners.
        """
        if (last := _last_points.get(robot)) and last[0] == held:
            return cls(robot, last[1])
        tools, mounts = dict.fromkeys((robot.tool, *robot.tools.values())), kinematics_of(robot).mounts
        parts: list[tuple[str, FloatArray]] = [(tool, np.zeros((1, 3))) for tool in tools]
        hands = (link for tool in tools for link in holding_links(robot, tool))
        parts += [(link, corners_of(robot.links[link])) for link in hands if robot.links[link]]
        parts += [(load.link, corners_of([load.shape])) for load in held.values()]
        # One link stands for all that move with it.
        links, points = dict[int, str](), dict[Tracked, FloatArray]()
        for link, own in parts:
            body, mount = mounts[link]
            if body != WORLD or link == robot.tool:
                first = links.setdefault(body, link)
                frame = np.linalg.solve(mounts[first][1], mount)
                points[first] = np.vstack([points.get(first, own[:0]), own @ frame[:3, :3].T + frame[:3, 3]])
        _last_points[robot] = dict(held), points
        return cls(robot, points)

    def velocities(self, q: FloatArray, dq: FloatArray) -> FloatArray:
        """Shaped (row, axis, point)."""
        kinematics, states, first = kinematics_of(self.robot), np.array([q, dq], np.float64), 0
        if states.shape[2:] != (kinematics.joint_count,):
            raise ValueError(f"states shaped {q.shape} do not go with this robot")
        found = np.empty((len(q), 3, sum(map(len, self.on_links.values()))))
        for link, points in self.on_links.items():
            _fill_velocities(kinematics.chain(link), states, np.array(points, np.float64, order="C"), first, found)
            first += len(points)
        return found

    def accelerations(self, q: FloatArray, dq: FloatArray, ddq: FloatArray) -> FloatArray:
        ahead, behind = (self.velocities(q + step * dq, dq + step * ddq) for step in (_DIFFERENCE, -_DIFFERENCE))
        return (ahead - behind) / (2 * _DIFFERENCE)

    def speeds(self, q: FloatArray, dq: FloatArray) -> FloatArray:
        """Of the fastest point, for each row."""
        return _longest(self.velocities(q, dq))

    def gains(self, cells: PathCells) -> FloatArray:
        """That for a unit ds/dt, at the start, middle and end of each cell."""
        q, dq = (
            np.stack([ends[:, 0], middle, ends[:, 1]], axis=1).reshape(-1, len(cells.end))
            for ends, middle in ((cells.q, cells.middles), (cells.dq, cells.dq.mean(axis=1)))
        )
        return np.maximum(self.speeds(q, dq), 1e-9).reshape(-1, 3)


@kernel
def _fill_velocities(chain: FloatArray, states: FloatArray, points: FloatArray, first: int, out: FloatArray) -> None:
    """Those of the points on a chain's link, from column `first` on. `states` has rows of q, and rows of its rate."""
    for row in range(len(out)):
        # The link's twist, with the velocity that it would have at the world's origin.
        drift = spin = (0.0, 0.0, 0.0)
        frame = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0), drift
        for index in range(len(chain) - 1):
            step, joint = chain[index], int(chain[index, SOURCE])
            frame = moved(mounted(frame, step), step, states[0, row, joint])
            rate = scaled(frame[2], step[MULTIPLIER] * states[1, row, joint])
            drift = plus(drift, rate if step[PRISMATIC] else cross(frame[3], rate))
            spin = spin if step[PRISMATIC] else plus(spin, rate)
        x, y, z, origin = mounted(frame, chain[len(chain) - 1])
        for point in range(len(points)):
            velocity = plus(drift, cross(spin, plus(origin, combined(x, y, z, row_of(points, point)))))
            out[row, 0, first + point], out[row, 1, first + point], out[row, 2, first + point] = velocity


def overshoots(gains: FloatArray) -> FloatArray:
    """If the tool has a speed at both ends of a cell, the square of the factor by which it is faster in the middle."""
    return gains[:, 1] ** 2 * (gains[:, 0] ** -2 + gains[:, 2] ** -2) / 2


@dataclass(frozen=True, eq=False)
class ToolSpeed:
    points: Points
    limit: float

    def rows(self, cells: PathCells) -> Rows:
        gains = self.points.gains(cells)
        over, greatest = np.maximum(overshoots(gains), 1.0)[:, None], gains.max(axis=1, keepdims=True) ** 2
        # Where the gain changes fast, as at a singularity, the greatest counts for the whole cell.
        squares = np.where(over < 1.05, np.minimum(gains[:, ::2] ** 2 * over, greatest), greatest)
        b = squares[..., None] * (_AIM / self.limit) ** 2
        return Rows(np.zeros_like(b), b, np.full_like(b, -1.0))

    def excess(self, trajectory: Trajectory) -> float:
        peak = max(self.points.speeds(*state).max() for state in _states(self.points.robot, trajectory, 2))
        return float(peak * _BETWEEN_SAMPLES / self.limit)


@dataclass(frozen=True, eq=False)
class ToolAcceleration:
    points: Points
    limit: float

    def rows(self, cells: PathCells) -> Rows:
        q, dq, ddq = (values.reshape(-1, len(cells.end)) for values in (cells.q, cells.dq, cells.ddq))
        tangents, bends = self.points.velocities(q, dq), self.points.accelerations(q, dq, ddq)
        gains = np.linalg.norm(tangents, axis=1)
        along = (tangents * bends).sum(axis=1) / np.maximum(gains, 1e-300)
        across = np.sqrt(np.maximum((bends**2).sum(axis=1) - along**2, 0.0))
        a = np.multiply.outer(gains, np.cos(_NORMALS)).reshape(len(cells.widths), 2, -1)
        b = np.multiply.outer(along, np.cos(_NORMALS)) + np.multiply.outer(across, np.sin(_NORMALS))
        return Rows(a, b.reshape(a.shape), np.full_like(a, -self.limit * np.cos(_NORMALS[0]) / _AIM))

    def excess(self, trajectory: Trajectory) -> float:
        states = _states(self.points.robot, trajectory, 3)
        peak = max(_longest(self.points.accelerations(*state)).max() for state in states)
        return float(peak * _BETWEEN_SAMPLES / self.limit) ** 0.5


def tool_caps(robot: Robot, held: Mapping[str, Held], pace: Pace) -> list[TimingConstraint]:
    if not (pace.max_tool_speed or pace.max_tool_acceleration):
        return []
    points = Points.of_tools(robot, held)
    caps = (ToolSpeed, pace.max_tool_speed), (ToolAcceleration, pace.max_tool_acceleration)
    return [kind(points, limit) for kind, limit in caps if limit]


def _longest(vectors: FloatArray) -> FloatArray:
    return np.sqrt(np.einsum("nij,nij->nj", vectors, vectors).max(axis=1))


def _states(robot: Robot, motion: Trajectory, orders: int) -> Iterator[list[FloatArray]]:
    """Batches of positions and their derivatives. The samples of each piece run from its start to its end."""
    spans, velocities = np.diff(motion.times), polynomials.derivative(motion.coefficients)
    tops = np.abs(polynomials.control_points(velocities, spans)).max(axis=1)
    travels = (tops * joint_space_of(robot).weights).max(axis=1) * spans
    counts = np.maximum(travels * _SAMPLES_PER_RADIAN, spans / max(motion.duration, 1e-300) * _SAMPLES)
    counts = counts.astype(int) + _SAMPLES_IN_A_PIECE
    owners = np.arange(len(spans)).repeat(counts)
    t = (np.arange(len(owners)) - (counts.cumsum() - counts)[owners]) * (spans / (counts - 1))[owners]
    for first in range(0, len(t), _SAMPLES_IN_A_BATCH):
        batch = slice(first, first + _SAMPLES_IN_A_BATCH)
        pieces = motion.coefficients[owners[batch]]
        yield [polynomials.evaluate(polynomials.derivative(pieces, order), t[batch]) for order in range(orders)]
