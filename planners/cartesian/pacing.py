"""Timing a fitted tool path: as fast as the joints allow, or at a steady speed of the tool."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cspace.space import Space
from cspace.validation.limits import plainly_within
from planners.cartesian.tool_path import CartesianPath
from planners.cartesian.tracker import DeadEndError
from planners.timing.cells import PathCells
from planners.timing.constraints import (
    JointVelocity,
    Rows,
    TimingConstraint,
    joint_constraints,
)
from planners.timing.limits import Limits
from planners.timing.topp_ra import Timing, fastest_timing, slowed_to_meet
from planners.timing.torque import with_efforts_if_needed
from robots.errors import Cause
from robots.model.robot import Robot, joint_space_of, kinematics_of
from robots.trajectory import polynomials
from robots.trajectory.trajectory import Trajectory
from robots.values import BoolArray, FloatArray, IntArray

_MIN_CELLS, _LONGEST_CELL = 48, 0.04
# Cells are split until the tool's speed varies by about this fraction in each: into so many parts, so often at most.
_RIPPLE, _MAX_PARTS, _MAX_SPLITTINGS = 1e-3, 8, 4
# A slow tool is up to speed within a small part of the first cell. So that is halved again and again, as the last is.
_HALVINGS = 10
# The tool has its speed while it is above this fraction of it. A joint is at its own limit above the second.
_KEPT, _SATURATED = 0.993, 0.97
# A stretch between two stops need not reach its speed if it is shorter than this many deviations.
_TOO_SHORT = 10
_MAX_TRIALS = 30


class Paced(NamedTuple):
    """A motion, and the `s` that it is at at some times."""

    curve: Trajectory
    times: FloatArray
    s: FloatArray


def paced(space: Space, path: CartesianPath, fit: PathCells) -> Paced:
    """`fit` has `s` as its last column."""
    speed = min(
        path.paces[index].speed for index in np.unique(path.pace_indices[path.segment_at(fit.q[..., -1].mean(axis=1))])
    )
    limits = Limits.in_space(space, fit.moving[:-1], 2)
    return with_efforts_if_needed(limits, functools.partial(_paced_within, space.robot, path, fit, speed))


def _paced_within(robot: Robot, path: CartesianPath, fit: PathCells, speed: float, limits: Limits) -> Paced:
    joints = joint_constraints(limits, speed)
    counts = np.ceil(fit.widths / min(fit.widths.sum() / _MIN_CELLS, _LONGEST_CELL)).astype(int)
    fit, tool = fit.split(counts)[0], None
    if np.isfinite(path.top_speeds[path.segment_at(fit.coefficients[:, 0, -1])]).any():
        for _ in range(_MAX_SPLITTINGS):
            if (parts := _parts_for_steady_speed(_gains(robot, path, fit))).max() == 1:
                break
            fit = fit.split(parts)[0]
        fit = _with_fine_ends(fit)
        segments = path.segment_at(fit.q[..., -1].mean(axis=1))
        tool = _SteadySpeed(_gains(robot, path, fit), path.top_speeds[segments], np.isfinite(path.speeds[segments]))
    cells, s = _joints_of(fit), np.append(fit.coefficients[:, 0, -1], fit.end[-1])
    timing = _timing(cells, [*joints, tool] if tool else joints)
    if tool and tool.is_kept.any() and _must_reach_speed(path, s):
        _require_speed(path, timing, tool, joints, s)
    curve = timing.trajectory(robot.joint_names)
    if limits.dynamics or not plainly_within(curve, joint_space_of(robot).limits):
        curve = slowed_to_meet(joints, curve)
    return Paced(curve, timing.times * (curve.duration / timing.times[-1]), s)


def _timing(cells: PathCells, constraints: list[TimingConstraint]) -> Timing:
    timing = fastest_timing(cells, constraints)
    assert timing is not None, "the cells have a continuous tangent, and there are several"
    return timing


def _joints_of(fit: PathCells) -> PathCells:
    return PathCells(np.ascontiguousarray(fit.coefficients[..., :-1]), fit.widths, fit.end[:-1].copy())


def _gains(robot: Robot, path: CartesianPath, fit: PathCells) -> FloatArray:
    """The tool's speed for a unit speed of the parameter, at the start, middle and end of each cell."""
    halves = fit.widths / 2
    q, dq = (
        np.vstack(
            [ends[:, 0], polynomials.evaluate(polynomials.derivative(fit.coefficients, order), halves), ends[-1, 1]]
        )
        for order, ends in enumerate((fit.q, fit.dq))
    )
    jacobians = kinematics_of(robot).jacobian(q[:, :-1], path.table.link)[:, :3]
    gains, count = np.linalg.norm(np.einsum("nij,nj->ni", jacobians, dq[:, :-1]), axis=1), len(halves)
    return np.maximum(np.column_stack([gains[:count], gains[count:-1], np.append(gains[1:count], gains[-1])]), 1e-9)


def _overshoots(gains: FloatArray) -> FloatArray:
    """If the tool has a speed at both ends of a cell, the square of the factor by which it is faster in the middle."""
    return gains[:, 1] ** 2 * (gains[:, 0] ** -2 + gains[:, 2] ** -2) / 2


def _parts_for_steady_speed(gains: FloatArray) -> IntArray:
    return np.clip(np.ceil(np.sqrt(np.abs(_overshoots(gains) - 1) / _RIPPLE)), 1, _MAX_PARTS).astype(int)


def _with_fine_ends(fit: PathCells) -> PathCells:
    edges, count = np.append(0.0, 0.5 ** np.arange(_HALVINGS, -1, -1)), len(fit.widths)
    owners = np.concatenate([np.zeros(_HALVINGS, int), np.arange(count), np.full(_HALVINGS, count - 1)])
    starts = np.concatenate([edges[:-1], np.zeros(count - 2), 1 - edges[:0:-1]])
    widths = np.concatenate([np.diff(edges), np.ones(count - 2), np.diff(edges)[::-1]])
    pieces = polynomials.shifted(fit.coefficients[owners], starts * fit.widths[owners])
    return PathCells(pieces, widths * fit.widths[owners], fit.end)


@dataclass(frozen=True, eq=False)
class _SteadySpeed:
    """The tool's speed in each cell is at most what is `wanted` there. It is sampled, and not proven."""

    gains: FloatArray
    wanted: FloatArray
    # Whether that speed is to be kept, and is not merely the greatest allowed.
    is_kept: BoolArray

    def rows(self, cells: PathCells) -> Rows:
        overshoots = np.maximum(_overshoots(self.gains), 1.0)[:, None]
        # Where the gain changes fast, as at a singularity, the greatest counts for the whole cell.
        squares = np.minimum(self.gains[:, ::2] ** 2 * overshoots, self.gains.max(axis=1, keepdims=True) ** 2)
        squares = np.where(overshoots < 1.05, squares, self.gains.max(axis=1, keepdims=True) ** 2)
        b = (squares * (1 + _RIPPLE / 5) / self.wanted[:, None] ** 2)[..., None]
        return Rows(np.zeros_like(b), b, np.full_like(b, -1.0))

    def excess(self, trajectory: Trajectory) -> float:
        return 1.0


def _must_reach_speed(path: CartesianPath, s: FloatArray) -> bool:
    first, last = path.knots.searchsorted(s[[0, -1]])
    travel = np.linalg.norm(path.shifts[first:last], axis=1) @ path.travels[first:last]
    return bool(travel > (_TOO_SHORT * path.deviations[first, 0] if len(path.stops) > 2 else 1e-9))


def _require_speed(
    path: CartesianPath, timing: Timing, tool: _SteadySpeed, joints: list[TimingConstraint], s: FloatArray
) -> None:
    """Raises, with the place where the tool falls furthest short, and a speed that it keeps all the way."""
    cells, velocity = timing.cells, joints[0]
    assert isinstance(velocity, JointVelocity)
    if (shortfall := _shortfall(timing, tool, velocity.limits)) is None:
        return
    cell, possible = shortfall
    wanted = float(tool.wanted[cell])
    for trial in range(1, _MAX_TRIALS + 1):
        possible = float(f"{0.98**trial * possible:.3g}")
        slower = replace(tool, wanted=np.where(tool.is_kept, np.minimum(tool.wanted, possible), tool.wanted))
        if (shortfall := _shortfall(_timing(cells, [*joints, slower]), slower, velocity.limits)) is None:
            break
        possible = shortfall[1]
    else:
        possible = 0.0
    message = f"the tool cannot keep {wanted:g} m/s there within the joints' limits; " + (
        f"it can keep {possible:g} m/s. At a corner, or where it starts to turn, a larger deviation allows more"
        if possible
        else "it comes to a stop there at any speed"
    )
    raise DeadEndError(
        s[cell], Cause("tool speed", message, link=path.table.link, value=wanted, limit=possible), cells.q[cell, 0]
    )


def _shortfall(timing: Timing, tool: _SteadySpeed, max_velocity: FloatArray) -> tuple[int, float] | None:
    """The cell in which the tool is slowest, and its speed there, if it is too slow anywhere but on its ramps."""
    paces = np.sqrt((timing.speeds[1:] ** 2 + timing.speeds[:-1] ** 2) / 2)
    speeds = tool.gains[:, 1] * paces
    saturated = (np.abs(timing.cells.dq) / max_velocity).max(axis=(1, 2)) * paces > _SATURATED
    changes = np.flatnonzero(tool.wanted[1:] != tool.wanted[:-1]) + 1
    for first, end in itertools.pairwise([0, *changes.tolist(), len(speeds)]):
        own, kept = speeds[first:end], speeds[first:end] >= _KEPT * tool.wanted[first]
        if not tool.is_kept[first]:
            continue
        ramps = _ramp(own, kept) | _ramp(own[::-1], kept[::-1])[::-1]
        short = ~kept & (~ramps | saturated[first:end])
        short[own.argmax()] |= not kept.any()
        if short.any():
            cell = int(np.where(short, own, np.inf).argmin())
            return first + cell, float(own[cell])
    return None


def _ramp(speeds: FloatArray, kept: BoolArray) -> BoolArray:
    """The cells before the speed is first reached in which the tool has not slowed down."""
    return ~np.logical_or.accumulate(kept) & (speeds >= 0.99 * np.maximum.accumulate(speeds))
