"""Random numbers for kernels, and the box of joint values that a search draws from."""

import math

import numpy as np

from cspace.collision.kernel_api import Arm
from robots._jit.compiler import inline, internal
from robots.model.configuration import LARGEST_VALUE
from robots.values import BoolArray, FloatArray, IntArray, RecordArray

# A box has one of these for each joint.
RANGE = np.dtype([("low", "f8"), ("high", "f8")])


@inline
def uniform(state: IntArray) -> float:
    """The next number in [0, 1) of the SplitMix64 stream whose state is `state[0]`."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inline
def drawn_range(lower: float, upper: float, low: float, high: float) -> tuple[float, float]:
    """A joint's limits, or half a turn past `low` or `high` on a side that has no limit within the usable values.

    So no sample comes near the far-off value that marks a tree's empty slots, and finds one of those the nearest.
    """
    return (lower if lower > -LARGEST_VALUE else low - math.pi), (upper if upper < LARGEST_VALUE else high + math.pi)


@inline
def set_box(arm: Arm, ends: FloatArray, inactive: BoolArray, box: RecordArray) -> float:
    """Fill `box` with each joint's range, and give its diagonal.

    An inactive joint, such as a gripper's, stays between its values at the ends.
    """
    square = 0.0
    for joint in range(ends.shape[1]):
        low = high = ends[0, joint]
        for row in range(1, len(ends)):
            low, high = min(low, ends[row, joint]), max(high, ends[row, joint])
        if inactive[joint]:
            pass
        elif arm.wraps[joint]:
            low, high = -math.pi, math.pi
        else:
            low, high = drawn_range(arm.lower[joint], arm.upper[joint], low, high)
        box[joint].low, box[joint].high = low, high
        square += (high - low) ** 2
    return math.sqrt(square)


@inline
def distance(a: FloatArray, b: FloatArray) -> float:
    square = 0.0
    for joint in range(len(a)):
        square += (a[joint] - b[joint]) ** 2
    return math.sqrt(square)


@inline
def copy_row(source: FloatArray, target: FloatArray) -> None:
    for joint in range(len(source)):
        target[joint] = source[joint]


@inline
def unwind(arm: Arm, q: FloatArray, near: FloatArray) -> None:
    """Add whole turns to the joints of `q` that wrap, to bring them nearest to `near`."""
    for joint in range(len(q)):
        if arm.wraps[joint]:
            q[joint] += 2 * math.pi * np.rint((near[joint] - q[joint]) / (2 * math.pi))


@inline
def draw_in_box(state: IntArray, box: RecordArray, sample: FloatArray) -> None:
    for joint in range(len(sample)):
        sample[joint] = box[joint].low + (box[joint].high - box[joint].low) * uniform(state)


@internal
def draw_in_ellipsoid(
    state: IntArray, box: RecordArray, start: FloatArray, goal: FloatArray, bound: float, sample: FloatArray
) -> None:
    """A pose whose distances from `start` and `goal` add up to less than `bound`, pushed into the box."""
    square = along = 0.0
    apart, dimensions = distance(start, goal) + 1e-300, 0
    for joint in range(len(sample)):
        varies = box[joint].low < box[joint].high
        sample[joint] = varies * math.sqrt(-2 * math.log(1 - uniform(state))) * math.cos(2 * math.pi * uniform(state))
        square, dimensions = square + sample[joint] ** 2, dimensions + varies
        along += sample[joint] * (goal[joint] - start[joint]) / apart
    scale = uniform(state) ** (1 / max(dimensions, 1)) / math.sqrt(square + 1e-300)
    major, minor = bound / 2, math.sqrt(max(bound**2 - apart**2, 0.0)) / 2
    for joint in range(len(sample)):
        offset = minor * sample[joint] + (major - minor) * along * (goal[joint] - start[joint]) / apart
        low, high = min(box[joint].low, start[joint], goal[joint]), max(box[joint].high, start[joint], goal[joint])
        sample[joint] = min(max((start[joint] + goal[joint]) / 2 + scale * offset, low), high)
