"""What is worked out once for a robot: which of its pairs are checked, and its tables."""

from __future__ import annotations

import functools
import math
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from cspace.collision.bvh.fitting import fit_ahead, fit_mesh
from cspace.collision.continuous.lipschitz_bounds import constants_about_each_joint
from cspace.collision.model import pruning
from cspace.collision.model.arm_layout import ArmLayout, JointIntervals
from cspace.collision.model.compiled_arm import CompiledArm, Load
from cspace.errors import SpaceError
from cspace.held import Held
from cspace.margins import MAX_SELF_MARGIN, Margins
from robots._jit.disk_cache import cached
from robots.errors import ModelWarning
from robots.geometry.shapes import Mesh
from robots.model.kinematics import WORLD
from robots.model.pairs import APART, TOUCHING, Pair, link_pairs, on_separate_arms
from robots.model.robot import Robot, kinematics_of, with_ranges
from robots.values import FloatArray, NamedArrays

# The tables have a cell for each pair of links and each joint that moves. Past these limits they take gigabytes.
MAX_PAIRS, MAX_PAIRS_TIMES_JOINTS = 250_000, 50_000_000


# A pair that is built closer than its margin keeps this share of its gap, rounded down to so many metres. One that is
# up to _BUILT_ROOM further off counts too, since it would have no room to move in.
_BUILT_SHARE, _BUILT_STEP, _BUILT_ROOM = 0.75, 1e-4, 6e-4
_MAX_KEPT = 16

# The margin at which pairs are proven apart, and whether those that are built closer get less.
Level = tuple[float, bool]
Kept = TypeVar("Kept")


@dataclass(frozen=True)
class Preparation:
    """What is worked out once for a robot and a level: its pairs, and its tables when it holds nothing.

    `built` has the margins of the pairs that are built closer, `recent` the tables for other margins, and `layouts`
    those for the ways in which loads have been held.
    """

    skipped: Mapping[Pair, str]
    built: Mapping[Pair, float]
    empty_handed: CompiledArm
    recent: dict[object, CompiledArm] = field(default_factory=dict)
    layouts: dict[object, ArmLayout] = field(default_factory=dict)


_prepared: weakref.WeakKeyDictionary[Robot, dict[Level, Preparation]] = weakref.WeakKeyDictionary()


@functools.lru_cache(maxsize=2)
def _recent(digest: str, level: Level) -> list[Preparation]:
    """Where a robot's preparation is left for its copies. A worker in another process gets a copy with each job."""
    return []


def _level(margins: Margins) -> Level:
    """All the default margins above zero share one, so that a new margin needs no new proofs."""
    return (margins.own, False) if margins.is_own_given or not margins.own else (MAX_SELF_MARGIN, True)


def prepare(robot: Robot, margins: Margins) -> Preparation:
    """Threads that race may each do the work, and then share the first result. A lock could hang a forked child."""
    by_level, level = _prepared.setdefault(robot, {}), _level(margins)
    if level not in by_level:
        if not (recent := _recent(robot.digest, level)):
            recent.append(_prepare(robot, level))
        _warn_of(robot, by_level.setdefault(level, recent[0]))
    return by_level[level]


def _prepare(robot: Robot, level: Level) -> Preparation:
    if not kinematics_of(robot).bodies:
        raise SpaceError(f"no link of {robot.name!r} moves")
    reasons: dict[Pair, str | None] = {}
    open_pairs: list[Pair] = []
    joint_count = len(kinematics_of(robot).bodies)
    max_pairs = min(MAX_PAIRS, MAX_PAIRS_TIMES_JOINTS // joint_count)
    for a, b, reason in link_pairs(robot):
        reasons[a, b] = reason
        if reason is None:
            open_pairs.append((a, b))
        if len(open_pairs) > max_pairs:
            raise SpaceError(
                f"{robot.name!r} has more than {max_pairs:,} pairs of links to check, which is the limit for "
                f"{joint_count} moving joints; merge links that are rigidly joined, or move fewer joints with joints="
            )

    def judge() -> NamedArrays:
        fit_ahead(shape for shapes in robot.links.values() for shape in shapes)
        compiled = _empty_handed(robot, margins, len(margins))
        if gives_less and (less := _built_margins(robot, compiled, {}, open_pairs)):
            compiled = _empty_handed(robot, margins | less, len(margins), like=compiled.layout)
        model, constants = compiled.alone, compiled.constants_about_each_joint(robot)
        verdicts = pruning.judge_pairs(model, compiled.bare, compiled.memory, constants)
        return verdicts | {"margins": np.array(list(compiled.margins.values()))}

    margin, gives_less = level
    margins, intervals = dict.fromkeys(open_pairs, margin), dict[Pair, JointIntervals]()
    if open_pairs:
        verdicts = cached("pairs", f"{robot.digest} {level!r}".encode(), judge)
        columns = (verdicts[key].tolist() for key in ("touching", "joints", "intervals", "margins"))
        for pair, touching, joints, own, kept in zip(open_pairs, *columns, strict=True):
            reasons[pair] = TOUCHING if touching else None if all(own) else APART
            intervals[pair], margins[pair] = dict(zip(joints, own, strict=True)), kept
    checked, apart = ({p: margins[p] for p in open_pairs if reasons[p] == why} for why in (None, APART))
    built = {pair: kept for pair, kept in (checked | apart).items() if kept < margin}
    compiled = _empty_handed(robot, checked | apart, len(checked), intervals)
    return Preparation({pair: reason for pair, reason in reasons.items() if reason}, built, compiled)


def _empty_handed(
    robot: Robot,
    margins: Mapping[Pair, float],
    count: int,
    intervals: Mapping[Pair, JointIntervals] | None = None,
    like: ArmLayout | None = None,
) -> CompiledArm:
    return CompiledArm(ArmLayout(robot, {}, margins, count, intervals, like), margins, {})


def _built_margins(
    robot: Robot, compiled: CompiledArm, held: Mapping[str, Held], pairs: Sequence[Pair]
) -> dict[Pair, float]:
    """For those of the pairs that are built closer than the default margin. Separate arms are never built together.

    The pairs are the last of those that can meet.
    """
    numbers = enumerate(pairs, compiled.live_pair_count - len(pairs))
    own = {pair: number for number, pair in numbers if not _are_separate(robot, held, pair)}
    rows, near = np.array(list(own.values()), np.int64), MAX_SELF_MARGIN + _BUILT_ROOM
    gaps = pruning.built_gaps(compiled, rows, near, not held)
    return {
        pair: float(np.round(math.floor(_BUILT_SHARE * gap / _BUILT_STEP) * _BUILT_STEP, 6))
        for pair, gap in zip(own, gaps.tolist(), strict=True)
        if gap < math.inf
    }


def _are_separate(robot: Robot, held: Mapping[str, Held], pair: Pair) -> bool:
    a, b = pair
    return on_separate_arms(robot, held[a].link if a in held else a, held[b].link if b in held else b)


def _warn_of(robot: Robot, preparation: Preparation) -> None:
    if names := ", ".join(f"{a} and {b}" for (a, b), why in preparation.skipped.items() if why == TOUCHING):
        message = f"these links touch in every pose tried, so they are not checked against each other: {names}"
        warnings.warn(message, ModelWarning, stacklevel=4)
    if not preparation.empty_handed.moving.any():
        message = f"no moving link of {robot.name!r} has <collision> geometry, so every pose counts as free"
        warnings.warn(message, ModelWarning, stacklevel=4)


def widened(robot: Robot, margins: Margins, q: FloatArray) -> Robot:
    """The robot with limits that take in `q`. Pairs proven apart within the true limits are checked again."""
    wider = with_ranges(robot, np.minimum(robot.lower, q), np.maximum(robot.upper, q))
    known = prepare(robot, margins)
    pairs = known.empty_handed.margins
    skipped = {pair: reason for pair, reason in known.skipped.items() if reason != APART}
    _prepared[wider] = {_level(margins): Preparation(skipped, known.built, _empty_handed(wider, pairs, len(pairs)))}
    return wider


def share_pairs(robot: Robot, moved: Robot, margins: Margins) -> None:
    """For a robot that differs only in its base, which changes nothing between its links."""
    known = prepare(robot, margins)
    arm = known.empty_handed
    layout = ArmLayout(moved, {}, arm.margins, arm.live_pair_count, arm.layout.intervals, elsewhere=arm.layout)
    compiled = CompiledArm(layout, arm.margins, {})
    _prepared[moved] = {_level(margins): Preparation(known.skipped, known.built, compiled)}


def compile_arm(robot: Robot, margins: Margins, held: Mapping[str, Held], allowed: frozenset[Pair]) -> CompiledArm:
    """`allowed` pairs are each sorted by name."""
    preparation = prepare(robot, margins)
    own = frozenset([(a, b) for a, b in allowed if a in robot.links and b in robot.links])
    key = margins.scene, margins.own, own, *margins.by_name.items(), *margins.by_pair.items(), *margins.by_default
    unloaded = _kept(preparation.recent, key, lambda: _with_margins(robot, preparation, margins, own))
    return _holding(robot, preparation, unloaded, margins, held, allowed) if held else unloaded


def _kept(kept: dict[object, Kept], key: object, make: Callable[[], Kept]) -> Kept:
    if (value := kept.get(key)) is None:
        if len(kept) >= _MAX_KEPT:
            kept.clear()
        value = kept.setdefault(key, make())
    return value


def _with_margins(robot: Robot, preparation: Preparation, margins: Margins, allowed: frozenset[Pair]) -> CompiledArm:
    plain, built = preparation.empty_handed, preparation.built
    pairs = [pair for pair in plain.pair_names if (min(pair), max(pair)) not in allowed]
    own = {pair: margins.between(*pair, on_separate_arms(robot, *pair), built.get(pair)) for pair in pairs}
    if own == plain.margins:
        return plain
    # What was proven of a pair holds only up to the margin that it was proven for.
    proven = {
        pair: intervals
        for pair, intervals in plain.layout.intervals.items()
        if own.get(pair, np.inf) <= plain.margins.get(pair, -1)
    }
    apart = {pair: own[pair] for pair in plain.pair_names[plain.live_pair_count :] if pair in proven}
    live = {pair: margin for pair, margin in own.items() if pair not in apart}
    return _empty_handed(robot, live | apart, len(live), proven, plain.layout)


def _holding(
    robot: Robot,
    preparation: Preparation,
    unloaded: CompiledArm,
    margins: Margins,
    held: Mapping[str, Held],
    allowed: frozenset[Pair],
) -> CompiledArm:
    """Loads that a hand holds in the same way share a layout, whatever their names, shapes and poses."""
    parts, links = (*unloaded.part_names, *held), {name: load.link for name, load in held.items()}
    numbered = {
        (other, name): (number, part)
        for part, (name, load) in enumerate(held.items(), len(unloaded.part_names))
        for number, other in enumerate(parts[:part])
        if other not in load.touch and (other, name) not in allowed and (name, other) not in allowed
    }
    (live, apart), like = unloaded.live_and_apart, unloaded.layout
    loads = {name: Load.of(robot, like, name, load) for name, load in held.items()}
    usual = {pair: margins.between(*pair, _are_separate(robot, held, pair), None) for pair in numbered}

    def with_margins(own: dict[Pair, float]) -> CompiledArm:
        every, gaps = live | own | apart, list(own.values())
        key = like, *links.values(), *numbered.values(), *map(gaps.index, gaps)
        layout = _kept(
            preparation.layouts, key, lambda: ArmLayout(robot, links, every, len(live) + len(own), like.intervals, like)
        )
        return CompiledArm(layout, every, loads)

    compiled = with_margins(usual)
    if numbered and _level(margins)[1] and (less := _built_margins(robot, compiled, held, list(numbered))):
        return with_margins(usual | {pair: margins.between(*pair, False, kept) for pair, kept in less.items()})
    return compiled


def compile_pruning_kernels(robot: Robot) -> None:
    """Those that judge its pairs, and that a space does not run once the verdicts are in the cache."""
    constants_about_each_joint(robot, WORLD, np.eye(3))


def compile_mesh_kernels() -> None:
    """Fit an open mesh and a hollow one. A space would take their fits from the cache, and so compile nothing."""
    corners, faces = np.eye(4, 3) / 10, np.array([(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)])
    fit_mesh(Mesh(corners, [(0, 1, 2), (0, 3, 1)]))
    fit_mesh(Mesh(np.vstack([corners, corners / 4 + 0.01]), np.vstack([faces, faces[:, ::-1] + 4])))
