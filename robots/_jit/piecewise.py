"""Piecewise polynomials in kernels. Their coefficients are shaped (piece, power, joint), lowest power first."""

from robots._jit.compiler import inline, internal
from robots.values import FloatArray


@internal
def interval_at(knots: FloatArray, value: float) -> int:
    """The last interval between the knots that begins no later than the value; or else the first."""
    low, high = 0, len(knots) - 2
    while low < high:
        middle = (low + high + 1) >> 1
        low, high = (middle, high) if knots[middle] <= value else (low, middle - 1)
    return low


@inline
def interval_after(knots: FloatArray, value: float, guess: int) -> int:
    """As `interval_at`, and faster if it is the `guess` or the next, as when the values rise."""
    for interval in range(guess, min(guess + 2, len(knots) - 1)):
        if knots[interval] <= value < knots[interval + 1]:
            return interval
    return interval_at(knots, value)


@inline
def coefficient(pieces: FloatArray, piece: int, power: int, joint: int) -> float:
    return pieces[piece, power, joint] if power < pieces.shape[1] else 0.0


@inline
def derivatives(
    pieces: FloatArray, piece: int, joint: int, t: float, bound: bool
) -> tuple[float, float, float, float, float, float]:
    """The value and five derivatives at `t`; or, with `bound`, bounds on their magnitudes from 0 to `t`."""
    a = b = c = d = e = f = 0.0
    for power in range(pieces.shape[1] - 1, -1, -1):
        term = abs(pieces[piece, power, joint]) if bound else pieces[piece, power, joint]
        a, b, c, d, e, f = a * t + term, b * t + a, c * t + b, d * t + c, e * t + d, f * t + e
    return a, b, 2 * c, 6 * d, 24 * e, 120 * f
