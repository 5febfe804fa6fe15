"""Time-optimal speeds along a path of parabolic cells, by reachability analysis (Pham and Pham, 2018).

x is the square of the speed along the path, and is linear over a cell. On a parabola every joint's acceleration is then
linear too, so a limit that holds at a cell's two ends holds all through it.
"""

import math

from robots._jit.compiler import inline, kernel
from robots.values import Array


@inline
def _weights(cells: Array, widths: Array, cell: int, index: int) -> tuple[float, float]:
    """The acceleration of joint index // 2, at one end of a cell, is first * (x at entry) + second * (x at exit)."""
    slope, bend, width = cells[cell, 1, index // 2], 2 * cells[cell, 2, index // 2], widths[cell]
    if index % 2:
        return -(slope + bend * width) / (2 * width), bend + (slope + bend * width) / (2 * width)
    return bend - slope / (2 * width), slope / (2 * width)


@kernel
def fastest_squares(cells: Array, widths: Array, pushes: Array, squares: Array) -> None:
    """Lower `squares`, the caps on x at the cells' edges, to the greatest that the acceleration limits allow."""
    count = 2 * len(pushes)
    for cell in range(len(cells) - 1, -1, -1):
        most = squares[cell]
        for index in range(count):
            first, second = _weights(cells, widths, cell, index)
            push = pushes[index // 2]
            if first != 0:
                # The exit's x may help, if it is as large as it can be.
                most = min(most, (push + (abs(second) * squares[cell + 1] if first * second < 0 else 0.0)) / abs(first))
            for other in range(index):
                other_first, other_second = _weights(cells, widths, cell, other)
                spread = abs(first * other_second - other_first * second)
                if spread > 0:
                    most = min(most, (push * abs(other_second) + pushes[other // 2] * abs(second)) / spread)
        squares[cell] = most
    for cell in range(len(cells)):
        most = squares[cell + 1]
        for index in range(count):
            first, second = _weights(cells, widths, cell, index)
            if second != 0:
                most = min(
                    most, (pushes[index // 2] - math.copysign(1.0, second) * first * squares[cell]) / abs(second)
                )
        squares[cell + 1] = max(most, 0.0)
