"""Taking the noise out of a densely recorded tool path, by Savitzky and Golay's filter (1964).

Noise makes the path longer than it is, and full of corners and reversals at which the tool could not keep its speed.
"""

from dataclasses import replace

import numpy as np

from planners.cartesian.frames import between, turns_between
from planners.cartesian.tool_path import CartesianPath
from planners.goals.pose_goal import METRES_A_RADIAN
from planners.inverse_kinematics.damped_least_squares import DIRECTION, FULL
from planners.inverse_kinematics.targets import Targets
from robots.geometry.pose import frame_about
from robots.values import FloatArray

# The poses that each filter takes in. A wider one is used wherever it agrees with the last.
_WINDOWS = (5, 9, 17, 33, 65, 129)
# As fractions of the deviation: how closely two filters must agree, and how far a pose may be moved in all.
_AGREEMENT, _MAX_MOVE = 0.3, 0.7
# A path is noisy if this share of its poses are kinks: turns of so many radians, on the scale of the deviation.
_NOISY, _KINK = 0.2, 0.15


def denoised(path: CartesianPath) -> CartesianPath:
    """Each pose moves by part of its deviation, and keeps the rest. A path that is not noisy stays as it is."""
    (frames, modes), axis, (deviation, angle) = path.table.targets, path.table.axis, path.deviations.min(axis=0)
    if len(frames) < 2 * _WINDOWS[0] or modes.min() < modes.max() or not _is_noisy(path):
        return path
    smooth = frames.copy()
    smooth[..., 3] = _filtered(frames[..., 3], deviation)
    if modes[0] == FULL:
        left, _, right = np.linalg.svd(_filtered(frames[..., :3].reshape(-1, 9), angle).reshape(-1, 3, 3))
        smooth[..., :3] = np.where(np.linalg.det(left @ right)[:, None, None] > 0, left @ right, frames[..., :3])
    elif modes[0] == DIRECTION:
        directions = _filtered(frames[..., :3] @ axis, angle)
        smooth[..., :3] = frame_about(directions / np.linalg.norm(directions, axis=1)[:, None]) @ frame_about(axis).T
    turns = turns_between(path.table.targets, Targets(smooth, modes), axis)
    moves = np.linalg.norm([smooth[..., 3] - frames[..., 3], turns], axis=2).T
    fractions = 1 / np.maximum((moves / (_MAX_MOVE * np.array([deviation, angle]))).max(axis=1), 1.0)
    moves *= fractions[:, None]
    table = replace(path.table, targets=Targets(between(frames, smooth[..., 3], turns, fractions), modes))
    return replace(path, table=table, deviations=path.deviations - np.maximum(moves[1:], moves[:-1]))


def _is_noisy(path: CartesianPath) -> bool:
    steps = np.hstack([path.shifts, METRES_A_RADIAN * path.turns])
    changes, lengths = np.linalg.norm(np.diff(steps, axis=0), axis=1), np.diff(path.knots)
    kinks = (changes > _KINK * lengths[1:]) & (changes < 4 * path.deviations[1:, 0]) & (lengths[1:] * lengths[:-1] > 0)
    return bool(kinks.mean() > _NOISY)


def _filtered(values: FloatArray, deviation: float) -> FloatArray:
    """The first and last rows stay as they are."""
    from scipy.ndimage import maximum_filter1d, uniform_filter1d
    from scipy.signal import savgol_filter

    result = values
    for window in (window for window in _WINDOWS if 2 * window <= len(values)):
        wider = savgol_filter(values, window, 2, axis=0)
        # The ends are mended over a whole window, so that they make no kink.
        fading = np.maximum(1 - np.arange(len(values)) / window, 0.0)[:, None] ** 2
        wider += fading * (values[0] - wider[0]) + fading[::-1] * (values[-1] - wider[-1])
        differs = (np.linalg.norm(wider - result, axis=1) > _AGREEMENT * deviation) & (result is not values)
        kept = uniform_filter1d(maximum_filter1d(differs.astype(float), window), window)[:, None]
        result = kept * result + (1 - kept) * wider
    return result
