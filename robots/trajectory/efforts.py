"""The efforts along a trajectory."""

from collections.abc import Iterator, Sequence

import numpy as np

from robots.dynamics.rigid_bodies import Dynamics, Peaks
from robots.trajectory.curve import Curve
from robots.trajectory.proof import IGNORED, Loading, Proof
from robots.values import BoolArray, FloatArray

# Samples closer together than this many seconds tell more of their rounding than of an acceleration.
_SHORTEST_DIFFERENCE = 0.01
_MAX_SAMPLES = 100_000


def can_bound_efforts(curve: Curve) -> bool:
    """Not if its velocity may jump, or it was drawn through samples."""
    return len(curve.limited) >= 2


def torque_asked(proof: Proof | None) -> float | None:
    """The `torque=` that its motion was planned with."""
    if proof is None:
        return None
    is_asked = proof.loadings and not any(loading.dynamics.is_default for loading in proof.loadings)
    return proof.torque if is_asked else False if IGNORED in proof.left_out else None


def sampled_efforts(dynamics: Dynamics, curve: Curve) -> tuple[FloatArray, FloatArray]:
    """Times, and the efforts then, from differences of its positions."""
    step = max(_SHORTEST_DIFFERENCE, curve.duration / _MAX_SAMPLES)
    if not curve.limited and len(curve.times) > 2:
        typical = max(float(np.median(np.diff(curve.times))), 1e-9)
        step = typical * np.ceil(step / typical - 1e-6)
    t = step * np.arange(max(int(curve.duration / step + 1e-6) + 1, 3))
    q = curve.at(t)
    return t[1:-1], dynamics.efforts(q[1:-1], (q[2:] - q[:-2]) / (2 * step), np.diff(q, 2, axis=0) / step**2)


def by_loading(loadings: Sequence[Loading], times: FloatArray) -> Iterator[tuple[Dynamics, BoolArray]]:
    """Each of a proof's dynamics, and which of the times it holds for."""
    owners = np.searchsorted([loading.start for loading in loadings[1:]], times, side="right")
    return ((loadings[index].dynamics, owners == index) for index in np.unique(owners) if loadings)


def extremes_of(loadings: Sequence[Loading]) -> list[Sequence[Loading]]:
    """The loadings; and, if hands share a load in any, the same with none of that load."""
    if not any(loading.unshared for loading in loadings):
        return [loadings]
    return [loadings, [Loading(loading.start, loading.unshared or loading.dynamics) for loading in loadings]]


def peaks_by_loading(
    loadings: Sequence[Loading], times: FloatArray, pieces: FloatArray
) -> Iterator[tuple[Dynamics, Peaks]]:
    """For a curve whose loadings change only at its knots."""
    for extreme in extremes_of(loadings):
        for dynamics, own in by_loading(extreme, (times[1:] + times[:-1]) / 2):
            first, last = np.flatnonzero(own)[[0, -1]]
            yield dynamics, dynamics.peaks(times[first : last + 2], pieces[first : last + 1])
