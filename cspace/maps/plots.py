"""Pictures of maps."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from cspace.errors import SpaceError
from cspace.maps.cells import Cells
from cspace.path import JointPath
from robots.trajectory.plots import plain
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# None is green, which stands for a goal.
_OBSTACLE_COLOURS = ("#c9a66b", "#e0685c", "#f2c21b", "#a58ac9", "#e8894a", "#d98cb3", "#6fb7b7", "#a9745b")
_PATH_COLOURS = ("#14409c", "#0b7a3b", "#111111", "#8a1c7c")
_SELF_COLOUR, _BLOCKED_COLOUR, _SEARCHED_COLOUR = "#7d8590", "#555555", "#cfe4fa"
_MAX_NAMED = 12
_CURVE_POINTS = 200


def obstacle_colours(names: Any) -> dict[str, str]:
    """One colour for each obstacle, the same in every picture."""
    return dict(zip(names, itertools.cycle(_OBSTACLE_COLOURS)))


def plot_map(grid: Cells, paths: Mapping[str, JointPath | Trajectory], ax: Any) -> Any:
    if len(grid.joints) > 2:
        raise SpaceError(f"only a map of one or two joints can be drawn, and this one has {len(grid.joints)}")
    if ax is not None and not hasattr(ax, "imshow"):
        raise SpaceError(f"ax must be a matplotlib Axes, not a {type(ax).__name__}")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    units, scales = _units(grid)
    searched = [path.searched for path in paths.values() if isinstance(path, JointPath) and path.searched is not None]
    image, legend = shaded(grid, np.concatenate(searched) if searched else None)
    handles = [Patch(color=colour, label=plain(name)) for name, colour in legend[-_MAX_NAMED:]]
    extent = [edge for axis, scale in zip(grid.axes, scales, strict=True) for edge in _edges(axis) * scale]
    image = image.reshape(len(grid.axes[0]), -1, 3).swapaxes(0, 1)
    ax.imshow(image, origin="lower", extent=[*extent, -1, 1][:4], aspect="auto", interpolation="nearest")
    for (label, path), colour in zip(paths.items(), itertools.cycle(_PATH_COLOURS)):
        poses = path.waypoints if isinstance(path, JointPath) else path.at(np.linspace(0, path.duration, _CURVE_POINTS))
        points = in_plot_units(grid, poses)
        dashes = "-" if path.proof or not grid.space else "--"
        handles += ax.plot(*points.T, dashes, color=colour, linewidth=2, label=plain(label))
        ends = [
            *ax.plot(*points[0], "o", color="black", label="start", clip_on=False),
            *ax.plot(*points[-1], "o", color="black", fillstyle="none", markersize=11, label="goal", clip_on=False),
        ]
    for set_label, joint, unit in zip((ax.set_xlabel, ax.set_ylabel), grid.joints, units, strict=False):
        set_label(plain(joint) + {"rad": " (deg)", "m": " (m)", "": ""}[unit])
    if len(scales) == 1:
        ax.set_yticks([])
    ax.legend(handles=handles + (ends if paths else []), loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    return ax


def _units(grid: Cells) -> tuple[list[str], FloatArray]:
    units = [grid.space.robot.units[column] if grid.space else "" for column in grid._columns]
    return units, np.array([np.degrees(1.0) if unit == "rad" else 1.0 for unit in units])


def in_plot_units(grid: Cells, poses: FloatArray) -> FloatArray:
    return np.pad(on_map(grid, poses) * _units(grid)[1], ((0, 0), (0, 2 - len(grid.joints))))


def _edges(axis: FloatArray) -> FloatArray:
    half = (axis[1] - axis[0]) / 2 if len(axis) > 1 else 0.5
    return np.array([axis[0] - half, axis[-1] + half])


def shaded(grid: Cells, searched: FloatArray | None) -> tuple[FloatArray, list[tuple[str, str]]]:
    """A colour for each cell, and the names of the colours. Where shadows overlap, their colours mix."""
    colours = obstacle_colours(grid.shadows)
    layers = [(name, shadow, colours[name]) for name, shadow in grid.shadows.items()]
    layers.append(("the arm itself", grid.self_shadow, _SELF_COLOUR))
    layers = [layer for layer in layers if layer[1].any()] or [("blocked", grid.blocked, _BLOCKED_COLOUR)]
    image = np.ones((*grid.blocked.shape, 3))
    legend = [(name, colour) for name, _, colour in layers]
    if searched is not None:
        values = searched[:, grid._columns]
        cells = [np.searchsorted((a[1:] + a[:-1]) / 2, column) for a, column in zip(grid.axes, values.T, strict=True)]
        image[tuple(cells)] = to_rgb(_SEARCHED_COLOUR)
        legend.append(("searched", _SEARCHED_COLOUR))
    depth = np.sum([shadow for _, shadow, _ in layers], axis=0)[..., None]
    mixed = sum(shadow[..., None] * np.array(to_rgb(colour)) for _, shadow, colour in layers)
    return np.where(depth > 0, mixed / np.maximum(depth, 1) * 0.88 ** np.minimum(depth - 1, 3), image), legend


def on_map(grid: Cells, waypoints: FloatArray) -> FloatArray:
    """Points of a path on the map's axes, with a break wherever it wraps round."""
    points = waypoints[:, grid._columns]
    if not grid._wraps.any():
        return points
    along = np.linspace(0, len(points) - 1, 200 + 4 * len(points))
    points = np.column_stack([np.interp(along, np.arange(len(points)), column) for column in points.T])
    points = np.where(grid._wraps, (points + np.pi) % (2 * np.pi) - np.pi, points)
    jumps = (np.abs(np.diff(points, axis=0))[:, grid._wraps] > np.pi).any(axis=1)
    return np.insert(points, np.flatnonzero(jumps) + 1, np.nan, axis=0)
