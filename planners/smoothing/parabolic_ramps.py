"""One joint's way between two moving states: accelerate, perhaps cruise, and accelerate the other way."""

import math

import numpy as np

from robots._jit.compiler import inline, internal
from robots._jit.lanes import Lanes, greater
from robots.values import RecordArray

# Keeps a duration on the feasible side of rounding.
_ROOM = 1 + 1e-9


@internal
def least_time(distance: float, v0: float, v1: float, speed: float, acceleration: float) -> float:
    if distance == 0 and v0 == 0 and v1 == 0:
        return 0.0
    least = math.inf
    for sign in (1.0, -1.0):
        square = sign * acceleration * distance + (v0 * v0 + v1 * v1) / 2
        fastest_end = max(sign * v0, sign * v1)
        if square < 0 or math.sqrt(square) < fastest_end:
            continue
        peak = -math.sqrt(square) if -math.sqrt(square) >= fastest_end else min(math.sqrt(square), speed)
        cruise = (square - speed * speed) / (acceleration * speed) if peak == speed else 0.0
        least = min(least, (2 * peak - sign * (v0 + v1)) / acceleration + cruise)
    return least * _ROOM


@internal
def gentlest(distance: float, v0: float, v1: float, speed: float, duration: float) -> tuple[float, float, float]:
    """The least acceleration that takes exactly `duration`, with its first sign; and the cruise's start and end."""
    excess, change = distance - duration * (v0 + v1) / 2, v1 - v0
    acceleration = (2 * abs(excess) + math.sqrt(4 * excess * excess + (duration * change) ** 2)) / duration**2
    if acceleration == 0:
        return 0.0, 0.0, 0.0
    sign = 1.0 if excess >= 0 else -1.0
    switch = min(max((duration + sign * change / acceleration) / 2, 0.0), duration)
    if sign * v0 + acceleration * switch <= speed:
        return sign * acceleration, switch, switch
    rise, fall, spare = max(speed - sign * v0, 0.0), max(speed - sign * v1, 0.0), speed * duration - sign * distance
    acceleration = (rise * rise + fall * fall) / (2 * spare)
    if spare <= 0 or not rise + fall <= acceleration * duration or acceleration == 0:
        return math.inf, 0.0, 0.0
    return sign * acceleration, rise / acceleration, duration - fall / acceleration


# A phase of a joint's way: it has this acceleration until this time.
PHASE = np.dtype([("acceleration", "f8"), ("until", "f8")])
# A ramp has three phases, and a way has one ramp or two.
PHASES = 6


@inline
def set_ramp(way: RecordArray, first: int, ramp: tuple[float, float, float], begin: float, end: float) -> None:
    """Write a result of `gentlest` as three phases."""
    way[first].acceleration, way[first].until = ramp[0], min(begin + ramp[1], end)
    way[first + 1].acceleration, way[first + 1].until = 0.0, min(begin + ramp[2], end)
    way[first + 2].acceleration, way[first + 2].until = -ramp[0], end


@inline
def state_along(way: RecordArray, velocity: float, t: float) -> tuple[float, float]:
    """How far a joint that starts at this velocity has gone at time `t`, and its velocity then."""
    distance, begin = velocity * t, 0.0
    for phase in range(PHASES):
        acceleration, until = way[phase].acceleration, way[phase].until
        within = min(max(t - begin, 0.0), until - begin)
        distance += acceleration * within * (t - begin - within / 2)
        velocity, begin = velocity + acceleration * within, until
    return distance, velocity


@inline
def distances_along(way: RecordArray, velocity: float, t: Lanes) -> Lanes:
    """The same for lanes of times."""
    distance, begin, before = t * velocity, 0.0, 0.0
    for phase in range(PHASES):
        since = greater(t - begin, 0.0)
        distance = distance + since * since * ((way[phase].acceleration - before) / 2)
        begin, before = way[phase].until, way[phase].acceleration
    return distance
