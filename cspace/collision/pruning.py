"""Finding the pairs of links that cannot meet, and those that always touch.

A pair is never skipped because sampling failed to see it collide.
"""

import numpy as np

from cspace.collision.native.lanes import WIDTH
from cspace.collision.queries import in_slices, measure_gaps
from cspace.collision.tables import NO_OBSTACLE, Arm, Work, World
from robots.configuration import LIMIT_NOISE
from robots.values import Array

APART = "proven unable to meet"
TOUCHING = "touching in every pose"

_FIRST_SAMPLES = 128
_TOUCHING_SAMPLES = 4096
# Cells of joint space that the proofs of one robot may try, and the least and most for one pair.
_CELLS_IN_ALL, _LEAST_CELLS, _MOST_CELLS = 600_000, 256, 40_000


def judge_pairs(world: World, bare: World, work: Work) -> dict[str, Array]:
    """For each probed pair, whether it is "apart" and whether it is "touching". `bare` has no margins."""
    arm = world.arm
    lower = np.where(np.isfinite(arm.lower), arm.lower - LIMIT_NOISE, -np.pi)
    upper = np.where(np.isfinite(arm.upper), arm.upper + LIMIT_NOISE, np.pi)
    shares = np.random.default_rng(0).random((_TOUCHING_SAMPLES, len(lower)))
    # A pair is likeliest to part at the end of a joint's travel, so some values lie there.
    samples = lower + (upper - lower) * np.clip(1.2 * shares - 0.1, 0, 1)
    pairs = world.probed_pairs.astype(np.int64)
    hits = _gaps(bare, work, samples[:_FIRST_SAMPLES], pairs, np.zeros((len(pairs), _FIRST_SAMPLES))) < 0
    touching, apart = hits.sum(axis=1) == _FIRST_SAMPLES, hits.sum(axis=1) == 0
    suspects = pairs[touching]
    touching[suspects] = (_gaps(bare, work, samples, suspects, np.zeros((len(suspects), len(samples)))) < 0).all(axis=1)
    budget = int(np.clip(_CELLS_IN_ALL / max(apart.sum(), 1), _LEAST_CELLS, _MOST_CELLS))
    for pair in pairs[apart]:
        apart[pair] = _cannot_meet(world, work, pair, lower, upper, budget)
    return {"apart": apart, "touching": touching}


def rates_of(arm: Arm, mover: int) -> Array:
    """The mover's reach for each joint."""
    return arm.reach.reshape(-1, len(arm.lower), WIDTH)[mover // WIDTH, :, mover % WIDTH].astype(np.float64)


def _gaps(world: World, work: Work, configurations: Array, pairs: Array, gaps: Array) -> Array:
    columns = [pairs + len(world.arm.parts), np.full(len(pairs), NO_OBSTACLE), np.arange(len(pairs))]
    checks = np.column_stack(columns).astype(np.int64)
    in_slices(measure_gaps, world, work, len(configurations), configurations, checks, 0.8, gaps)
    return gaps


def _cannot_meet(world: World, work: Work, pair: int, lower: Array, upper: Array, budget: int) -> bool:
    """Halve the box of joint limits until each cell's gap is more than the pair can move within the cell."""
    arm = world.arm
    rates = rates_of(arm, len(arm.parts) + pair)
    if (np.isinf(arm.lower) & ~arm.wraps & (rates > 0)).any():
        return False
    centres, half = ((lower + upper) / 2)[None], (upper - lower) / 2
    while len(centres) <= budget:
        budget -= len(centres)
        travel = rates @ half + 1e-4
        gaps = _gaps(world, work, centres, np.array([pair]), np.full((1, len(centres)), 1.01 * travel))[0]
        centres = centres[gaps < travel]
        if gaps.min() < 0 or not len(centres):
            return not len(centres)
        step = np.zeros(len(half))
        widest = (rates * half).argmax()
        half[widest] = step[widest] = half[widest] / 2
        centres = np.stack([centres - step, centres + step], axis=1).reshape(-1, len(half))
    return False
