"""Whether a motion keeps the margins that were asked for, by coal. It does not read what the proof says gave way."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import coal
import numpy as np
import pinocchio

import cspace
import robots
from benchmarks.constraint_oracle import Rule
from benchmarks.oracle import Oracle
from cspace.space import validator_of
from robots.values import FloatArray

_POSES, _WALK, _SAMPLES = 24, 12, 150
# What coal's own rounding, and the depth that a resting object is allowed, come to in metres.
_COAL_ERROR, _RESTING_DEPTH, _DEPTH_ERROR = 2e-6, 0.0025, 3e-4
# The rules of docs/margins.md; and the gap below which a pair counts as touching.
_WORKING_CLEARANCE, _NEAR, _ALLOWANCE, _MAX_SELF_MARGIN, _TOUCH = 0.025, 0.1, 0.001, 0.005, 3e-4
# Constraints are judged at 1 kHz for this many seconds of a motion, and then only at the sampled instants.
_LONGEST = 30.0


@dataclass(frozen=True)
class End:
    """A pose that a motion was asked to start at, to go to, or to go to in a straight move."""

    q: FloatArray
    kind: Literal["start", "goal", "line"]
    # How far from it the true end may be, if only a blend's middle is known.
    blend: float = 0.0


@dataclass
class Asked:
    """What a space was made from. `truth` has the real shapes of the obstacles that it knows in another form."""

    margin: float
    margins: Mapping[str, float] = field(default_factory=dict)
    truth: Mapping[str, robots.Shape] = field(default_factory=dict)
    # Objects, supports and hands that a job brings together.
    contact: frozenset[str] = frozenset()
    ends: list[End] = field(default_factory=list)
    rules: tuple[Rule, ...] = ()


class MarginOracle:
    """One robot's geometry, to be set in one space after another. It is for one thread."""

    def __init__(self, urdf: Path, space: cspace.Space) -> None:
        ignored = [pair for pair, why in space.ignored_pairs.items() if "touching" in why or "gripper" in why]
        self._oracle, self._space = Oracle(urdf, space.robot, ignored=ignored), None
        self._asked = Asked(0.0)
        robot = space.robot
        low, high = np.maximum(robot.lower, -np.pi), np.minimum(robot.upper, np.pi)
        self._anywhere = np.random.default_rng(0).uniform(low, high, (_SAMPLES, len(low)))

    @property
    def kinematics(self) -> Oracle:
        return self._oracle

    def _enter(self, space: cspace.Space, asked: Asked) -> None:
        oracle, self._space, self._asked, held = self._oracle, space, asked, validator_of(space).held
        scene = {name: asked.truth.get(name, shape) for name, shape in space.scene.items()}
        oracle.set_scene(scene, {name: (load.link, load.shape, load.touch) for name, load in held.items()})
        self._pairs = [(oracle.names[a], oracle.names[b]) for a, b in oracle.pairs]
        self._sampled: dict[int, FloatArray] = {}

        def margin(pair: tuple[str, str]) -> float:
            arms = {(held[name].link if name in held else name).rpartition("/")[0] for name in pair}
            if pair[1] not in scene and len(arms) == 1:
                return min(asked.margin, _MAX_SELF_MARGIN)
            return max((asked.margins[name] for name in pair if name in asked.margins), default=asked.margin)

        self._margins = [margin(pair) for pair in self._pairs]
        for request, kept in zip(oracle.state.collisionRequests, self._margins, strict=True):
            request.security_margin = max(kept - _COAL_ERROR, 0.0)

    def faults(
        self, space: cspace.Space, asked: Asked, trajectory: robots.Trajectory, random: np.random.Generator
    ) -> list[str]:
        """On a sample of instants, both ends among them."""
        if space is not self._space or asked is not self._asked:
            self._enter(space, asked)
        times = trajectory.duration * np.concatenate([[0, 1], (np.arange(_POSES) + random.random(_POSES)) / _POSES])
        poses, faults = trajectory.at(times), []
        for t, q in zip(times.tolist(), poses, strict=True):
            for pair in self._inside(q):
                if (gap := self._gap(pair, q)) < self._margins[pair] and not self._is_excused(pair, trajectory, t, gap):
                    faults.append(f"{self._pairs[pair]} keep {gap:.5f} of {self._margins[pair]:g} m at {t:.4f} s")
        if asked.rules:
            instants = np.append(np.arange(0, min(trajectory.duration, _LONGEST), 1e-3), times)
            frames = self._oracle.frames(trajectory.at(instants))
            faults += [f"it breaks {rule.name}" for rule in asked.rules if not rule.holds(frames).all()]
        for cone in validator_of(space).cones:
            pointing = np.array([self._oracle.fk(q, cone.link)[:3, :3] @ cone.axis for q in poses])
            if (pointing @ cone.direction < np.cos(cone.angle)).any():
                faults.append(f"{cone.link!r} leaves its cone")
        return faults + [fault for e in trajectory.proof.exemptions for fault in self._sinking(space, trajectory, e)]

    def goal_faults(self, space: cspace.Space, asked: Asked, start: FloatArray, goal: FloatArray) -> list[str]:
        """A goal that a planner took may not be inside a safety distance."""
        if space is not self._space or asked is not self._asked:
            self._enter(space, asked)
        return [
            f"a goal has {self._pairs[pair]} inside a safety distance"
            for pair in self._inside(goal)
            if self._is_safety_distance(pair)
            and self._gap(pair, goal) < self._margins[pair] - 1e-5
            and self._travel(pair, start, goal) > 2e-4
            and not self._is_unavoidable(pair)
        ]

    def _inside(self, q: FloatArray) -> list[int]:
        oracle = self._oracle
        if not pinocchio.computeCollisions(
            oracle.model, oracle.data, oracle.geometry, oracle.state, oracle.configuration(q), False
        ):
            return []
        return [pair for pair, result in enumerate(oracle.state.collisionResults) if result.isCollision()]

    def _is_excused(self, pair: int, trajectory: robots.Trajectory, t: float, gap: float) -> bool:
        q, margin = trajectory.at(t), self._margins[pair]
        # A camera sees less of a box than there is, so the gaps that a planner has at its ends are smaller.
        is_seen = self._pairs[pair][1] == "seen"
        for end in reversed(self._asked.ends):
            there = 0.0 if end.blend or is_seen else self._named_gap(pair, end.q)
            if there > margin + 2e-4 or (there > _TOUCH and gap < there - min(_ALLOWANCE, there / 4) - 2e-4):
                continue
            if self._space.is_free(end.q) and not end.blend:
                continue
            if end.kind != "start" and self._is_safety_distance(pair) and not self._is_unavoidable(pair):
                continue
            if self._travel(pair, end.q, q) <= _NEAR + end.blend:
                return True
            # A way out, and a straight move, may last for as long as the pair has not got clear.
            is_open_ended = (
                end.kind != "goal" or there <= _TOUCH or not self._asked.contact.isdisjoint(self._pairs[pair])
            )
            if is_open_ended and self._stays_close_until(pair, trajectory, t, end):
                return True
        return (self._is_unavoidable(pair) and gap > 0.7 * self._sampled[pair].min()) or self._is_built_closer(
            pair, gap
        )

    def _stays_close_until(self, pair: int, trajectory: robots.Trajectory, t: float, end: End) -> bool:
        """Whether the pair has no room to spare from `t` until the end in question, or an end of this part."""
        times = np.union1d(trajectory.times, np.linspace(0, trajectory.duration, 200))
        nearest = times[np.abs(trajectory.at(times) - end.q).max(axis=1).argmin()]
        poses = trajectory.at(np.linspace(t, nearest, _WALK))
        return all(self._named_gap(pair, q) < 1.5 * self._margins[pair] + 0.02 for q in poses)

    def _is_safety_distance(self, pair: int) -> bool:
        return self._margins[pair] > _WORKING_CLEARANCE and not self._asked.contact.issuperset(self._pairs[pair])

    def _gaps_anywhere(self, pair: int) -> FloatArray:
        if pair not in self._sampled:
            self._sampled[pair] = np.array([self._named_gap(pair, q) for q in self._anywhere])
        return self._sampled[pair]

    def _is_unavoidable(self, pair: int) -> bool:
        return bool((self._gaps_anywhere(pair) < self._margins[pair] + 1e-4).all())

    def _is_built_closer(self, pair: int, gap: float) -> bool:
        """Of one arm, and often close without touching."""
        if pair >= self._oracle.self_pair_count or self._margins[pair] > _MAX_SELF_MARGIN or gap <= 0:
            return False
        gaps = self._gaps_anywhere(pair)
        return bool(gaps.min() > 0 or (gaps[gaps > 0] < _MAX_SELF_MARGIN + 0.001).mean() > 0.04)

    def _gap(self, pair: int, q: FloatArray) -> float:
        oracle = self._oracle
        pinocchio.updateGeometryPlacements(
            oracle.model, oracle.data, oracle.geometry, oracle.state, oracle.configuration(q)
        )
        distance = pinocchio.computeDistance(oracle.geometry, oracle.state, pair).min_distance
        return (0.0 if distance <= 0 or oracle.are_nested(*oracle.pairs[pair]) else distance) + _COAL_ERROR

    def _named_gap(self, pair: int, q: FloatArray) -> float:
        """Between all the shapes that have the pair's names."""
        return min(self._gap(other, q) for other, names in enumerate(self._pairs) if names == self._pairs[pair])

    def _travel(self, pair: int, start: FloatArray, end: FloatArray) -> float:
        """Of the middle of one shape as the other sees it, whichever is less."""
        oracle, places = self._oracle, []
        shapes = [oracle.geometry.geometryObjects[side].geometry for side in oracle.pairs[pair]]
        for q in (start, end):
            pinocchio.updateGeometryPlacements(
                oracle.model, oracle.data, oracle.geometry, oracle.state, oracle.configuration(q)
            )
            a, b = (oracle.state.oMg[side] for side in oracle.pairs[pair])
            places.append([b.actInv(a.act(shapes[0].aabb_center)), a.actInv(b.act(shapes[1].aabb_center))])
        travels = np.linalg.norm(np.subtract(*places), axis=1)
        return float(travels.min() if pair < oracle.self_pair_count else travels[0])

    def _sinking(
        self, space: cspace.Space, trajectory: robots.Trajectory, exemption: robots.trajectory.proof.Exemption
    ) -> list[str]:
        """coal measures depth only between convex shapes, as held objects and their supports are here."""
        oracle, faults = self._oracle, []
        resting = {frozenset(pair) for pair in exemption.pairs if pair[0] in space.held and pair[1] in space.scene}
        poses: FloatArray = oracle.configuration(trajectory.at(np.linspace(exemption.start, exemption.end, 9)))
        for index in (index for index, pair in enumerate(self._pairs) if frozenset(pair) in resting):
            if any(
                isinstance(oracle.geometry.geometryObjects[i].geometry, coal.BVHModelBase) for i in oracle.pairs[index]
            ):
                continue
            depths = []
            for q in poses:
                pinocchio.updateGeometryPlacements(oracle.model, oracle.data, oracle.geometry, oracle.state, q)
                depths.append(max(-pinocchio.computeDistance(oracle.geometry, oracle.state, index).min_distance, 0.0))
            # coal gives the largest float where its search for the depth fails.
            depths = [depth for depth in depths if depth < 1] or [0.0]
            if max(depths) > 1.1 * max(depths[0], min(depths[-1], _RESTING_DEPTH)) + _DEPTH_ERROR:
                faults.append(f"{sorted(self._pairs[index])} sink to {max(depths) * 1000:.2f} mm")
        return faults
