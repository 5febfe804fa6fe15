"""The quickest candidate of each offer, for offers in a given order: dynamic programming, linear in their number."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cspace.space import Space, validator_of
from planners.inverse_kinematics.turns import every_turn, nearest_turn
from planners.programs.choosing.move_times import joint_time
from planners.programs.choosing.offers import Candidates, together
from robots._jit.bundle import Address, Bundle, opener, table
from robots._jit.compiler import inline, kernel
from robots.model.robot import joint_space_of
from robots.values import BoolArray, FloatArray, IntArray

# Beside its slowest joint's time, a move pays this share of each joint's, so that none moves for nothing.
_EACH_JOINT = 0.01
# A hose would mind, so each stop pays these seconds for each radian that a joint is wound beyond half a turn.
_WINDING = 0.05
# Moves are taken to be alike if their ends put no part of the robot more than about so many metres apart.
ALIKE = 0.5
_LAYERS_AT_ONCE = 64
# Whole turns are not weighed together where a configuration has more of them than this.
_MOST_TURNS = 256


class Chain(NamedTuple):
    """For each layer: the row that is chosen, where that begins and ends, and the seconds between."""

    rows: IntArray
    begins: FloatArray
    ends: FloatArray
    seconds: FloatArray


class _Layers(Bundle):
    # All the layers' candidates, and the row at which each layer starts.
    begins: FloatArray = table(np.float64, 2)
    ends: FloatArray = table(np.float64, 2)
    low: FloatArray = table(np.float64, 2)
    high: FloatArray = table(np.float64, 2)
    seconds: FloatArray = table(np.float64)
    firsts: IntArray = table(np.int64)
    moved: BoolArray = table(np.bool_, 2)
    # Moves that have been planned, as rows of a start, an end and a delay; and the first of those into each layer.
    planned: FloatArray = table(np.float64, 2)
    first_planned: IntArray = table(np.int64)
    # Those of the move into each layer.
    rates: FloatArray = table(np.float64, 3)
    periodic: BoolArray = table(np.bool_)
    levers: FloatArray = table(np.float64)
    # Where winding is measured from, and the joints that can be unwound.
    unwound: FloatArray = table(np.float64)
    winds: BoolArray = table(np.bool_)
    # For each candidate, by the quickest way to it: where it begins and ends, the time at its end, and the row before.
    arrivals: FloatArray = table(np.float64, 2)
    departures: FloatArray = table(np.float64, 2)
    costs: FloatArray = table(np.float64)
    parents: IntArray = table(np.int64)


_open_layers = opener(_Layers)


def quickest_chain(
    space: Space,
    rates: FloatArray,
    unwound: FloatArray,
    layers: Sequence[Candidates],
    moved: BoolArray,
    planned: Sequence[Sequence[FloatArray]],
) -> Chain:
    """The first layer is where the arm is. A move takes its least time, and the delay of the most like of `planned`.

    Postures are chosen first, each at the whole turn nearest to the one before; and then the turns, all together.
    """
    robot, moves = space.robot, [move for some in planned for move in some]
    known = np.array(moves).reshape(len(moves), 2 * moved.shape[1] + 1), _firsts([len(some) for some in planned])
    every, firsts = together(layers), _firsts([len(layer.seconds) for layer in layers])
    chain = _quickest(space, rates, unwound, every, firsts, moved, *known)
    chosen, periodic = every.only(chain.rows), joint_space_of(robot).periodic
    counts = np.where(periodic & ~robot.wraps, np.ceil((robot.upper - robot.lower) / math.tau), 1).clip(1, _MOST_TURNS)
    if 1 < counts.prod() <= _MOST_TURNS:
        begins, sources = every_turn(robot, moved[1:].max(axis=0, initial=False), chain.begins)
        is_same = np.abs(begins - chain.begins[sources]) < 1e-9
        fits = moved[sources] & (chosen.low[sources] <= begins) & (begins <= chosen.high[sources])
        kept = (is_same | fits).all(axis=1)
        begins, sources = np.where(is_same, chain.begins[sources], begins)[kept], sources[kept]
        ends = chain.ends[sources] + (begins - chain.begins[sources])
        turned = Candidates(begins, ends, begins, begins, chosen.seconds[sources], sources)
        chain = _quickest(space, rates, unwound, turned, _firsts(np.bincount(sources)), moved, *known)._replace(
            rows=chain.rows
        )
    return chain._replace(rows=chain.rows - firsts[:-1])


def _firsts(counts: Sequence[int] | IntArray) -> IntArray:
    return np.append(0, np.cumsum(counts)).astype(np.int64)


def _quickest(
    space: Space,
    rates: FloatArray,
    unwound: FloatArray,
    every: Candidates,
    firsts: IntArray,
    moved: BoolArray,
    planned: FloatArray,
    first_planned: IntArray,
) -> Chain:
    job = _Layers(
        **{name: np.ascontiguousarray(getattr(every, name)) for name in ("begins", "ends", "low", "high", "seconds")},
        firsts=firsts,
        moved=moved,
        planned=planned,
        first_planned=first_planned,
        rates=rates,
        periodic=joint_space_of(space.robot).periodic,
        levers=np.array(validator_of(space).levers, np.float64),
        unwound=unwound.copy(),
        winds=joint_space_of(space.robot).periodic & ~space.robot.wraps,
        arrivals=every.begins.copy(),
        departures=every.ends.copy(),
        costs=np.zeros(firsts[-1]),
        parents=np.zeros(firsts[-1], np.int64),
    )
    for layer in range(1, len(moved), _LAYERS_AT_ONCE):
        _advance(job.address, layer, min(layer + _LAYERS_AT_ONCE, len(moved)))
    rows, parents = [int(firsts[-2] + job.costs[firsts[-2] :].argmin())], job.parents
    for _ in moved[1:]:
        rows.append(parents[rows[-1]])
    chosen = np.array(rows[::-1])
    return Chain(chosen, job.arrivals[chosen], job.departures[chosen], every.seconds[chosen])


@inline
def _arrival(job: _Layers, layer: int, row: int, joint: int, start: float) -> float:
    value = job.begins[row, joint]
    if not job.moved[layer, joint]:
        return start
    if not job.periodic[joint] or job.low[row, joint] == job.high[row, joint]:
        return value
    turned = nearest_turn(value, start, job.low[row, joint], job.high[row, joint])
    return value if math.isnan(turned) else turned


@inline
def _delay(job: _Layers, layer: int, start: FloatArray, end: FloatArray) -> float:
    delay, nearest, joints = 0.0, ALIKE**2, len(start)
    for index in range(job.first_planned[layer], job.first_planned[layer + 1]):
        move, square = job.planned[index], 0.0
        for joint in range(joints):
            shift = start[joint] - move[joint]
            turns = math.tau * np.rint(shift / math.tau) * job.periodic[joint]
            square += job.levers[joint] ** 2 * ((shift - turns) ** 2 + (end[joint] - move[joints + joint] - turns) ** 2)
        if square < nearest:
            delay, nearest = move[-1], square
    return delay


@kernel
def _advance(job_at: Address, first: int, end: int) -> None:
    job = _open_layers(job_at)
    costs, departures = job.costs, job.departures
    for layer in range(first, end):
        low, count = job.firsts[layer - 1], job.firsts[layer] - job.firsts[layer - 1]
        cheapest, rates = low, job.rates[layer]
        for before in range(low, low + count):
            cheapest = before if costs[before] < costs[cheapest] else cheapest
        for row in range(job.firsts[layer], job.firsts[layer + 1]):
            best, parent, arrival = math.inf, cheapest, job.arrivals[row]
            # The cheapest goes first, so that most of the others are ruled out after a joint or two.
            for offset in range(-1, count):
                before = cheapest if offset < 0 else low + offset
                cost, slowest = costs[before], 0.0
                for joint in range(len(arrival)):
                    if cost + slowest >= best:
                        break
                    arrival[joint] = _arrival(job, layer, row, joint, departures[before, joint])
                    seconds = joint_time(rates, joint, abs(arrival[joint] - departures[before, joint]))
                    cost, slowest = cost + _EACH_JOINT * seconds, max(slowest, seconds)
                if cost + slowest < best:
                    cost += slowest + _delay(job, layer, departures[before], arrival)
                    if cost < best:
                        best, parent = cost, before
            costs[row], job.parents[row] = best + job.seconds[row], parent
            for joint in range(len(arrival)):
                arrival[joint] = _arrival(job, layer, row, joint, departures[parent, joint])
                departures[row, joint] = arrival[joint] + (job.ends[row, joint] - job.begins[row, joint])
                if job.winds[joint]:
                    unwound = job.unwound[joint]
                    wound = max(abs(arrival[joint] - unwound), abs(departures[row, joint] - unwound))
                    costs[row] += _WINDING * max(wound - math.pi, 0.0)
