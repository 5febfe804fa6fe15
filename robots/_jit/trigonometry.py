"""Trigonometry in float64, for plain numbers and for lanes. Lanes use Taylor series, which are within 1e-13."""

import math

from robots._jit.compiler import inline
from robots._jit.lanes import Lanes, absolute, by_kind, nearest_integer, sqrt, where, wide


@inline
def _plain_sine_and_cosine(angle: float) -> tuple[float, float]:
    return math.sin(angle), math.cos(angle)


@inline
def _wide_sine_and_cosine(angle: Lanes) -> tuple[Lanes, Lanes]:
    half = (angle - nearest_integer(angle * (1 / math.tau)) * math.tau) * 0.5
    square, sine, cosine = half * half, wide(1.0), wide(1.0)
    for power in range(18, 0, -2):
        sine = 1.0 - square * sine * (1 / (power * (power + 1)))
        cosine = 1.0 - square * cosine * (1 / (power * (power - 1)))
    sine = sine * half
    return 2.0 * sine * cosine, 1.0 - 2.0 * sine * sine


@inline
def _plain_angle(sine: float, cosine: float) -> float:
    return math.atan2(sine, cosine)


@inline
def _wide_angle(sine: Lanes, cosine: Lanes) -> Lanes:
    # The tangent of a quarter of the acute angle, which is at most 0.42.
    side = 1.0 + absolute(cosine)
    tangent = sine / (side + sqrt(side * side + sine * sine))
    square, series = tangent * tangent, wide(0.0)
    for power in range(31, 0, -2):
        series = 1 / power - square * series
    acute = 4.0 * tangent * series
    return where(cosine < 0.0, math.pi - acute, acute)


sine_and_cosine = by_kind(_plain_sine_and_cosine, _wide_sine_and_cosine)
# From 0 to pi, given its sine and its cosine.
angle_from = by_kind(_plain_angle, _wide_angle)
