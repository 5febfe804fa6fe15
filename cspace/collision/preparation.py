"""What is worked out once for a robot: which of its pairs are checked, and its tables."""

from __future__ import annotations

import functools
import warnings
import weakref
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cspace.collision.bvh.fitting import fit_ahead, fit_mesh
from cspace.collision.model import pruning
from cspace.collision.model.compiled_arm import CompiledArm, JointIntervals, without_margins
from cspace.errors import SpaceError
from cspace.held import Held
from robots._jit.disk_cache import cached
from robots.errors import ModelWarning
from robots.geometry.shapes import Mesh
from robots.model.pairs import Pair, link_pairs
from robots.model.robot import Robot, kinematics_of, with_ranges
from robots.values import FloatArray, NamedArrays

# Why a pair is not checked.
APART = "proven unable to meet"
TOUCHING = "touching in every pose"

# The tables have a cell for each pair of links and each joint that moves. Past these limits they take gigabytes.
MAX_PAIRS, MAX_PAIRS_TIMES_JOINTS = 250_000, 50_000_000


@dataclass(frozen=True)
class Preparation:
    """What is worked out once for a robot and a self margin: its pairs, and its tables when it holds nothing."""

    checked: tuple[Pair, ...]
    apart: tuple[Pair, ...]
    skipped: Mapping[Pair, str]
    empty_handed: CompiledArm


_prepared: weakref.WeakKeyDictionary[Robot, dict[float, Preparation]] = weakref.WeakKeyDictionary()


@functools.lru_cache(maxsize=2)
def _recent(digest: str, self_margin: float) -> list[Preparation]:
    """Where a robot's preparation is left for its copies. A worker in another process gets a copy with each job."""
    return []


def prepare(robot: Robot, self_margin: float) -> Preparation:
    """Threads that race may each do the work, and then share the first result. A lock could hang a forked child."""
    by_margin = _prepared.setdefault(robot, {})
    if self_margin not in by_margin:
        if not (recent := _recent(robot.digest, self_margin)):
            recent.append(_prepare(robot, self_margin))
        _warn_of(robot, by_margin.setdefault(self_margin, recent[0]))
    return by_margin[self_margin]


def _prepare(robot: Robot, self_margin: float) -> Preparation:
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
        compiled = CompiledArm(robot, self_margin, {}, open_pairs, len(open_pairs))
        model = compiled.alone
        constants = compiled.constants_about_each_joint(robot)
        return pruning.judge_pairs(model, without_margins(model), compiled.memory, constants)

    intervals: dict[Pair, JointIntervals] = {}
    if open_pairs:
        verdicts = cached("pairs", f"{robot.digest} {self_margin!r}".encode(), judge)
        columns = (verdicts[key].tolist() for key in ("touching", "joints", "intervals"))
        for pair, touching, joints, own in zip(open_pairs, *columns, strict=True):
            reasons[pair] = TOUCHING if touching else None if all(own) else APART
            intervals[pair] = dict(zip(joints, own, strict=True))
    checked, apart = (tuple(pair for pair in open_pairs if reasons[pair] == why) for why in (None, APART))
    compiled = CompiledArm(robot, self_margin, {}, checked + apart, len(checked), intervals)
    return Preparation(checked, apart, {pair: reason for pair, reason in reasons.items() if reason}, compiled)


def _warn_of(robot: Robot, preparation: Preparation) -> None:
    if names := ", ".join(f"{a} and {b}" for (a, b), why in preparation.skipped.items() if why == TOUCHING):
        message = f"these links touch in every pose tried, so they are not checked against each other: {names}"
        warnings.warn(message, ModelWarning, stacklevel=4)
    if not preparation.empty_handed.moving.any():
        message = f"no moving link of {robot.name!r} has <collision> geometry, so every pose counts as free"
        warnings.warn(message, ModelWarning, stacklevel=4)


def widened(robot: Robot, self_margin: float, q: FloatArray) -> Robot:
    """The robot with limits that take in `q`. Pairs proven apart within the true limits are checked again."""
    wider = with_ranges(robot, np.minimum(robot.lower, q), np.maximum(robot.upper, q))
    known = prepare(robot, self_margin)
    pairs = known.checked + known.apart
    skipped = {pair: reason for pair, reason in known.skipped.items() if reason != APART}
    compiled = CompiledArm(wider, self_margin, {}, pairs, len(pairs))
    _prepared[wider] = {self_margin: Preparation(pairs, (), skipped, compiled)}
    return wider


def compile_arm(robot: Robot, self_margin: float, held: Mapping[str, Held], allowed: frozenset[Pair]) -> CompiledArm:
    """`allowed` pairs are each sorted by name."""
    preparation = prepare(robot, self_margin)
    plain = preparation.empty_handed
    if not held and not any(a in robot.links and b in robot.links for a, b in allowed):
        return plain
    pairs, others = list(preparation.checked), list(plain.part_names)
    for name, load in held.items():
        pairs += [(other, name) for other in others if other not in load.touch]
        others.append(name)
    pairs = [pair for pair in pairs if (min(pair), max(pair)) not in allowed]
    apart = [pair for pair in preparation.apart if (min(pair), max(pair)) not in allowed]
    return CompiledArm(robot, self_margin, held, pairs + apart, len(pairs), plain.intervals, plain)


def compile_mesh_kernels() -> None:
    """Fit an open mesh and a hollow one. A space would take their fits from the cache, and so compile nothing."""
    corners, faces = np.eye(4, 3) / 10, np.array([(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)])
    fit_mesh(Mesh(corners, [(0, 1, 2), (0, 3, 1)]))
    fit_mesh(Mesh(np.vstack([corners, corners / 4 + 0.01]), np.vstack([faces, faces[:, ::-1] + 4])))
