"""The rates past which an FR3's controller ends a motion with a reflex, in radians and seconds."""

import math

import numpy as np

from robots._jit.compiler import kernel

JOINTS = 7
# The controller takes a command every so many seconds, and judges them by their backward differences.
CYCLE = 1e-3
MAX_SPEED = np.array([2.62, 2.62, 2.62, 2.62, 5.26, 4.18, 5.26])
MAX_ACCELERATION, MAX_JERK = 10.0, 5000.0
# libfranka keeps this far under each limit on speed.
_TOLERANCE = 1e-3
# Towards an end of its range a joint may move at sqrt(2 * deceleration * distance) - offset. The rows are the lower
# end, the upper end, the deceleration and the offset. The first table is from libfranka's rate_limiting.h. Systems from
# 5.9 on send theirs in a URDF, which pylibfranka does not pass on, so the second is from franky-sim's. Both are kept.
_CURVES = np.array(
    [
        [
            [-2.7501, -1.7918, -2.9065, -3.0481, -2.8101, 0.54092, -3.0196],
            [2.7501, 1.7918, 2.9065, -0.1458, 2.8101, 4.5205, 3.0196],
            [6.0, 2.585, 3.5, 4.0, 17.0, 5.5, 17.0],
            [0.3, 0.2, 0.2, 0.3, 0.35, 0.35, 0.35],
        ],
        [
            [-2.9007, -1.8361, -2.9007, -3.077, -2.8763, 0.4398, -3.0508],
            [2.9007, 1.8361, 2.9007, -0.1169, 2.8763, 4.6216, 3.0508],
            [6.0, 2.585, 3.5, 4.0, 17.0, 5.5, 17.0],
            [0.652, 0.25, 0.2005, 0.3542, 0.5738, 0.4885, 0.4592],
        ],
    ]
)


@kernel
def speed_limit(joint: int, q: float, sense: float) -> float:
    """How fast a joint at `q` may move up, if `sense` is positive, or else down."""
    limit = MAX_SPEED[joint]
    for curve in range(len(_CURVES)):
        distance = _CURVES[curve, 1, joint] - q if sense > 0 else q - _CURVES[curve, 0, joint]
        limit = min(limit, math.sqrt(2 * _CURVES[curve, 2, joint] * max(distance, 0.0)) - _CURVES[curve, 3, joint])
    return max(limit - _TOLERANCE, 0.0)
