"""Judging a proven trajectory with code that the library does not share: scipy for its limits, coal for its margins."""

from pathlib import Path

import coal
import numpy as np
import pinocchio
from scipy.interpolate import PPoly

import cspace
import robots
from benchmarks.oracle import Oracle
from cspace.space import validator_of
from robots.values import FloatArray

_POSES, _INSTANTS = 24, 200
# What coal's own rounding, and the depth that a resting object is allowed, come to in metres.
_COAL_ERROR, _RESTING_DEPTH, _DEPTH_ERROR = 2e-6, 0.0025, 3e-4


def limit_faults(robot: robots.Robot, trajectory: robots.Trajectory, noise: float) -> list[str]:
    """`noise` is how far a start that this motion comes from was past a limit."""
    if not trajectory.duration:
        return []
    curve = PPoly(trajectory.coefficients.transpose(1, 0, 2)[::-1], trajectory.times)
    knots, spans = trajectory.times, np.diff(trajectory.times)
    t = np.concatenate([np.linspace(0, trajectory.duration, _INSTANTS), knots, knots[:-1] + spans / 2])
    faults = []
    # A recovery may begin far outside, and go no further; the cubics through samples may overshoot a little.
    exempt = np.any([(t >= e.start) & (t <= e.end) for e in trajectory.proof.exemptions] or [t < 0], axis=0)
    excess = np.maximum(robot.lower - curve(t), curve(t) - robot.upper)
    allowed = np.maximum(noise, np.outer(exempt, excess[0].clip(0))) + (1e-8 if trajectory.limited else 7e-4)
    if (excess > allowed).any():
        faults.append(f"a joint is {excess.max():.3g} past its limit")
    limits = robot.max_velocity, robot.max_acceleration, robot.max_jerk
    for order, limit in enumerate(limits[: len(trajectory.limited)], start=1):
        if (fraction := (np.abs(curve(t, order)) / limit).max()) > 1 + 1e-8:
            faults.append(f"derivative {order} reaches {fraction:.9f} of its limit")
    for order in range(max(len(trajectory.limited), 1)):
        powers = curve.derivative(order).c
        ends = np.polyval(powers, spans[:, None])
        following = np.vstack([powers[-1, 1:], trajectory.end * (order == 0)])
        if (jump := np.abs(ends - following).max()) > (2e-6 * limits[order - 1].max() if order else 2e-7):
            faults.append(f"derivative {order} jumps by {jump:.3g}")
    if not trajectory.limited:
        # Samples promise nothing between themselves, so their rates are judged over a longer time.
        step = max(0.1, spans.max())
        q = curve(np.arange(0, trajectory.duration, step))
        for order, limit in enumerate(limits[:2], start=1):
            if (np.abs(np.diff(q, order, axis=0)) > 1.05 * limit * step**order + 2**order * 2e-3).any():
                faults.append(f"the samples pass the limit on derivative {order}")
    return faults


class MotionOracle:
    """One robot's geometry, to be set in one space after another. It is for one thread."""

    def __init__(self, urdf: Path, space: cspace.Space) -> None:
        ignored = [pair for pair, why in space.ignored_pairs.items() if "touching" in why or "gripper" in why]
        self._oracle, self._space = Oracle(urdf, space.robot, ignored=ignored), None

    def _enter(self, space: cspace.Space) -> None:
        oracle, self._space = self._oracle, space
        oracle.set_scene(
            space.scene, {name: (h.link, h.shape, h.touch) for name, h in validator_of(space).held.items()}
        )
        self._pairs = [frozenset((oracle.names[a], oracle.names[b])) for a, b in oracle.pairs]
        self._margins = [space.margin if oracle.names[b] in space.scene else space.self_margin for _, b in oracle.pairs]

    def faults(self, space: cspace.Space, trajectory: robots.Trajectory, random: np.random.Generator) -> list[str]:
        """On a sample of instants, both ends among them."""
        if space is not self._space:
            self._enter(space)
        oracle, proof = self._oracle, trajectory.proof
        reduced: dict[frozenset[str], float] = {}
        for relief in proof.reliefs:
            pair = frozenset((relief.link, relief.other))
            reduced[pair] = min(relief.margin, reduced.get(pair, np.inf))
        for request, pair, margin in zip(oracle.state.collisionRequests, self._pairs, self._margins, strict=True):
            request.security_margin = max(min(margin, reduced.get(pair, margin)) - _COAL_ERROR, 0.0)
        times = trajectory.duration * np.concatenate([[0, 1], (np.arange(_POSES) + random.random(_POSES)) / _POSES])
        poses, faults = trajectory.at(times), []
        for t, q in zip(times.tolist(), oracle.configuration(poses), strict=True):
            if pinocchio.computeCollisions(oracle.model, oracle.data, oracle.geometry, oracle.state, q, False):
                exempt = {frozenset(pair) for e in proof.exemptions if e.start <= t <= e.end for pair in e.pairs}
                hits = {
                    p for p, hit in zip(self._pairs, oracle.state.collisionResults, strict=True) if hit.isCollision()
                }
                faults += [f"{sorted(pair)} are within their margin at {t:.4f} s" for pair in hits - exempt]
        for cone in validator_of(space).cones:
            pointing = np.array([oracle.fk(q, cone.link)[:3, :3] @ cone.axis for q in poses])
            if (pointing @ cone.direction < np.cos(cone.angle)).any():
                faults.append(f"{cone.link!r} leaves its cone")
        return faults + [fault for e in proof.exemptions for fault in self._sinking(space, trajectory, e)]

    def _sinking(
        self, space: cspace.Space, trajectory: robots.Trajectory, exemption: robots.trajectory.proof.Exemption
    ) -> list[str]:
        """coal measures depth only between convex shapes, as held objects and their supports are here."""
        oracle, faults = self._oracle, []
        resting = {frozenset(pair) for pair in exemption.pairs if pair[0] in space.held and pair[1] in space.scene}
        poses: FloatArray = oracle.configuration(trajectory.at(np.linspace(exemption.start, exemption.end, 9)))
        for index in (index for index, pair in enumerate(self._pairs) if pair in resting):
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
