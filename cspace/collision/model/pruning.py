"""Finding the pairs of links that cannot meet, those that always touch, and where the others can meet.

A pair is never skipped because sampling failed to see it collide.
"""

import functools

import numpy as np

from cspace.collision.model.compiled_arm import CompiledArm
from cspace.collision.model.joint_intervals import ALL_INTERVALS, INTERVALS
from cspace.collision.model.tables import DISTANCE_QUERY, NO_OBSTACLE, Arm, CollisionModel
from cspace.collision.queries import in_slices, measure_gaps
from cspace.collision.sharing import share_out
from cspace.collision.thread_memory import ArmMemory
from robots._jit.lanes import WIDTH
from robots.model.configuration import LIMIT_NOISE
from robots.values import BoolArray, FloatArray, IntArray, NamedArrays

_FIRST_SAMPLES = 128
_TOUCHING_SAMPLES, _INTERVAL_SAMPLES = 4096, 1024
_LINK_SAMPLES, _LOAD_SAMPLES, _STEADY_SAMPLES = 1024, 256, 8
_MAX_INTERVALS_WORTH_PROVING = 22
_PAIRS_IN_A_BATCH, _CELLS_IN_A_CHUNK = 2048, 1024
# Cells of joint space that the proofs of one robot may try, and the least and most for one pair.
_CELLS_IN_ALL, _MIN_CELLS, _MAX_CELLS = 600_000, 256, 40_000

# Links with only two joints between them are always close, so proving them apart repays many more. The UR5's base and
# upper arm take 85,000, and without that proof it plans three times slower.
_CELLS_FOR_NEIGHBOURS = 600_000


def judge_pairs(
    model: CollisionModel, bare: CollisionModel, memory: ArmMemory, about_joints: FloatArray
) -> NamedArrays:
    """For each checked pair, whether it is "touching", and its "joints" and "intervals".

    It is apart if those are empty. `bare` has no margins. `about_joints` is as for `gap_constants`.
    """
    arm = model.arm
    (lower, upper), samples = _ranges(arm), sample_poses(arm, _TOUCHING_SAMPLES)
    pairs = model.checked_pairs.astype(np.int64)
    touching = _hits(bare, memory, samples[:_FIRST_SAMPLES], pairs).sum(axis=1) == _FIRST_SAMPLES
    suspects = pairs[touching]
    touching[suspects] = _hits(bare, memory, samples, suspects).all(axis=1)
    hits = _hits(model, memory, samples[:_INTERVAL_SAMPLES], pairs)
    budget, spare = int(np.clip(_CELLS_IN_ALL / len(pairs), _MIN_CELLS, _MAX_CELLS)), _CELLS_FOR_NEIGHBOURS
    joints, intervals = np.zeros((len(pairs), 2), np.int64), np.full((len(pairs), 2), ALL_INTERVALS)
    for pair in pairs[~touching]:
        constants = lipschitz_constants(arm, len(arm.parts) + pair)
        if (np.isinf(arm.lower) & ~arm.wraps & (constants > 0)).any():
            continue
        seen = np.bitwise_or.reduce(
            _intervals_of(arm, samples[:_INTERVAL_SAMPLES][hits[pair]], np.zeros(len(lower)), np.arange(len(lower))),
            axis=0,
        )
        counts = np.array([int(own).bit_count() for own in seen])
        joints[pair] = np.lexsort((-constants * (upper - lower), counts))[[0, min(1, len(lower) - 1)]]
        if counts.min() <= _MAX_INTERVALS_WORTH_PROVING:
            known = np.where(counts > _MAX_INTERVALS_WORTH_PROVING, ALL_INTERVALS, seen)
            more = spare // 2 if _are_neighbours(constants) else 0
            intervals[pair], left = _meeting_intervals(
                model,
                memory,
                pair,
                gap_constants(arm, pair, about_joints),
                (lower, upper),
                joints[pair],
                known[joints[pair]],
                budget + more,
            )
            spare -= max(more - left, 0)
    return {"touching": touching, "joints": joints, "intervals": intervals}


def _ranges(arm: Arm) -> tuple[FloatArray, FloatArray]:
    lower = np.where(np.isfinite(arm.lower), arm.lower - LIMIT_NOISE, -np.pi)
    return lower, np.where(np.isfinite(arm.upper), arm.upper + LIMIT_NOISE, np.pi)


def sample_poses(arm: Arm, count: int) -> FloatArray:
    """Always the same ones. A pair is likeliest to part at the end of a joint's travel, so some values lie there."""
    lower, upper = _ranges(arm)
    return lower + (upper - lower) * np.clip(1.2 * _fractions(count, len(lower)) - 0.1, 0, 1)


def samples_of(compiled: CompiledArm, count: int) -> FloatArray:
    """`sample_poses`, kept with the layout. They must not be written to."""
    samples = compiled.layout.samples
    return samples[count] if count in samples else samples.setdefault(count, sample_poses(compiled.arm, count))


@functools.lru_cache(maxsize=8)
def _fractions(count: int, joints: int) -> FloatArray:
    return np.random.default_rng(0).random((count, joints))


def built_gaps(compiled: CompiledArm, pairs: IntArray, near: float, of_links: bool) -> FloatArray:
    """For each pair that is built closer than `near`, the gap that it has. For the others, infinity. It is sampled.

    Such a pair is that close in a tenth of the poses in which it does not touch; or it never touches, and passes by
    at a steady gap, or is of links with only two joints between them. A pair that is close only on its way to a
    collision is none of these.
    """
    bare, memory = compiled.bare, compiled.memory
    samples, found = samples_of(compiled, _LINK_SAMPLES if of_links else _LOAD_SAMPLES), np.full(len(pairs), np.inf)
    for first in range(0, len(pairs), _PAIRS_IN_A_BATCH):
        some = pairs[first : first + _PAIRS_IN_A_BATCH]
        gaps = _gaps(bare, memory, samples, some, np.full((len(some), len(samples)), near), accuracy=0.99)
        for row in np.flatnonzero(((gaps >= 0) & (gaps < 0.98 * near)).any(axis=1)):
            apart = np.sort(gaps[row][gaps[row] >= 0])
            close = apart[apart < 0.98 * near]
            is_steady = len(close) >= _STEADY_SAMPLES and close[0] >= close[len(close) // 2] / 2
            are_neighbours = of_links and _are_neighbours(
                lipschitz_constants(bare.arm, len(bare.arm.parts) + some[row])
            )
            if len(apart) == len(samples) and (is_steady or are_neighbours):
                found[first + row] = close[0]
            elif len(close) > len(apart) // 10:
                found[first + row] = close[len(apart) // 10]
    return found


def lipschitz_constants(arm: Arm, entity: int) -> FloatArray:
    """For each joint, the furthest that any point of the entity moves for one unit of it."""
    return _by_joint(arm, _by_body(arm, entity))


def gap_constants(arm: Arm, pair: int, about_joints: FloatArray) -> FloatArray:
    """For each joint, the most that one unit of it changes the pair's gap.

    Either part may be seen as the one that turns, so the one nearer the axis sets the bound. `about_joints` has each
    part's constant for each body.
    """
    nearer = np.minimum(about_joints[arm.pairs[pair]["a"]], about_joints[arm.pairs[pair]["b"]])
    return _by_joint(arm, np.minimum(_by_body(arm, len(arm.parts) + pair), nearer))


def _by_body(arm: Arm, entity: int) -> FloatArray:
    return arm.lipschitz.reshape(-1, len(arm.bodies), WIDTH)[entity // WIDTH, :, entity % WIDTH]


def _by_joint(arm: Arm, by_body: FloatArray) -> FloatArray:
    return np.bincount(arm.bodies["source"], by_body, len(arm.lower)).astype(np.float64, copy=False)


def _are_neighbours(constants: FloatArray) -> bool:
    return bool(np.count_nonzero(constants) <= 2)


def _hits(model: CollisionModel, memory: ArmMemory, configurations: FloatArray, pairs: IntArray) -> BoolArray:
    """For each pair and configuration. A gap takes eight times the memory of a hit, so few are held at once."""
    batches = np.array_split(pairs, 1 + len(pairs) // _PAIRS_IN_A_BATCH)
    return np.concatenate(
        [_gaps(model, memory, configurations, some, np.zeros((len(some), len(configurations)))) < 0 for some in batches]
    )


def _gaps(
    model: CollisionModel,
    memory: ArmMemory,
    configurations: FloatArray,
    pairs: IntArray,
    gaps: FloatArray,
    hulls_are_solid: bool = False,
    accuracy: float = 0.8,
) -> FloatArray:
    checks = np.empty((len(pairs), 3), np.int64)
    checks[:, 0], checks[:, 1], checks[:, 2] = pairs + len(model.arm.parts), NO_OBSTACLE, np.arange(len(pairs))
    in_slices(
        measure_gaps,
        model,
        memory.workspace,
        len(configurations),
        configurations,
        checks,
        DISTANCE_QUERY,
        accuracy,
        hulls_are_solid,
        gaps,
    )
    return gaps


def _intervals_of(arm: Arm, centres: FloatArray, half: FloatArray, joints: IntArray) -> IntArray:
    """For each cell and each of the joints, as bits."""
    (base, density), centres = arm.interval_grid[:, joints], centres[:, joints]
    first, last = (
        np.clip((centres + side * half[joints] - base) * density, 0, INTERVALS - 1).astype(np.int64) for side in (-1, 1)
    )
    return np.where(density > 0, (2 << last) - (1 << first), ALL_INTERVALS)


def _meeting_intervals(
    model: CollisionModel,
    memory: ArmMemory,
    pair: int,
    constants: FloatArray,
    box: tuple[FloatArray, FloatArray],
    joints: IntArray,
    known: IntArray,
    budget: int,
) -> tuple[IntArray, int]:
    """Halve the box of joint limits until each cell's gap is more than it can change within the cell.

    Gives the intervals of the two joints that hold the cells which are left, and what is left of the budget. The
    `known` intervals need no proof.
    """
    arm = model.arm
    # Triangles cost far more than bounding hulls, and repay it only between links that are always close.
    hulls_are_solid = not _are_neighbours(lipschitz_constants(arm, len(arm.parts) + pair))
    centres, half = ((box[0] + box[1]) / 2)[None], (box[1] - box[0]) / 2
    while 0 < len(centres) <= budget:
        budget -= len(centres)
        travel = constants @ half + 1e-4
        gaps = np.full(len(centres), 1.01 * travel)
        cuts = range(_CELLS_IN_A_CHUNK, len(gaps), _CELLS_IN_A_CHUNK)
        chunks = list(zip(np.split(centres, cuts), np.split(gaps[None], cuts, axis=1), strict=True))
        share_out(lambda chunk: _gaps(model, memory, chunk[0], np.array([pair]), chunk[1], hulls_are_solid), chunks)
        known = known | np.bitwise_or.reduce(_intervals_of(arm, centres[gaps < 0], 0 * half, joints), axis=0)
        centres = centres[gaps < travel]
        centres = centres[(_intervals_of(arm, centres, half, joints) & ~known).any(axis=1)]
        step = np.zeros(len(half))
        widest = (constants * half).argmax()
        half[widest] = step[widest] = half[widest] / 2
        centres = np.stack([centres - step, centres + step], axis=1).reshape(-1, len(half))
    return known | np.bitwise_or.reduce(_intervals_of(arm, centres, half, joints), axis=0), budget
