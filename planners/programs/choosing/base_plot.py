"""The picture of where a robot can stand."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.patches import Rectangle
from scipy.spatial import KDTree

from planners.programs.choosing.sites import Site, numbers_in_brief
from robots.geometry.bounds import bounds_of
from robots.geometry.shapes import Shape
from robots.trajectory.plots import plain
from robots.values import FloatArray

_PIXELS = 240
# A fraction of the height.
_LABELS_APART = 0.1


def plot_sites(sites: list[Site], box: FloatArray, best: FloatArray, scene: Mapping[str, Shape]) -> Any:
    """Over the box's two widest axes. Each point shows the nearest site, and of those in line, the best."""
    axes = np.sort(np.argsort(box[0] - box[1], kind="stable")[:2])
    shown = list({tuple(site.position[axes]): site for site in sorted(sites, key=Site.rank, reverse=True)}.values())
    points, padding = np.array([site.position[axes] for site in shown]), 0.04 * max(np.ptp(box, axis=0).max(), 0.1)
    low, high = box[0, axes] - padding, box[1, axes] + padding
    pixels = np.stack(np.meshgrid(*np.linspace(low, high, _PIXELS).T), axis=-1)
    nearest, extent = KDTree(points).query(pixels)[1], (low[0], high[0], low[1], high[1])
    seconds = np.array([np.nan if site.failures else site.seconds for site in shown])
    counts = np.array([len(site.failures) or np.nan for site in shown])
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4.8), layout="constrained", sharex=True, sharey=True)
    for ax, values, colours, title, label in (
        (left, seconds, "viridis_r", "Estimated cycle time (grey: the job fails)", "seconds"),
        (right, counts, "OrRd", "Steps that cannot be done (green: none)", "how many"),
    ):
        ax.set(
            title=title, xlabel=f"{'xyz'[axes[0]]} of the base (m)", facecolor="#eeeeee" if ax is left else "#a6dba0"
        )
        if not np.isnan(values).all():
            least = 0 if ax is right else None
            image = ax.imshow(values[nearest], origin="lower", extent=extent, cmap=colours, vmin=least)
            figure.colorbar(image, label=label, shrink=0.8)
        ax.plot(*points.T, ".", color="black", markersize=2)
        ax.plot(*best[axes], "*", color="white", markeredgecolor="black", markersize=16)
        for name, shape in scene.items():
            first, last = (corner[axes] for corner in bounds_of([shape]))
            if (first < high).all() and (last > low).all() and ((first > low) | (last < high)).any():
                ax.add_patch(Rectangle(tuple(first), *(last - first), fill=False, linestyle="--"))
                ax.text(*np.maximum(first, low), f" {plain(name)}", fontsize=7, va="bottom", clip_on=True)
        ax.set(xlim=extent[:2], ylim=extent[2:], aspect="equal")
    left.set_ylabel(f"{'xyz'[axes[1]]} of the base (m)")
    _label(right, shown, points, (low + high) / 2, high - low)
    return figure


def _label(ax: Any, sites: list[Site], points: FloatArray, middle: FloatArray, size: FloatArray) -> None:
    """Some sites that fail, well apart, get the numbers of their steps. Those that nearly work come first."""
    labelled: list[FloatArray] = []
    for site, point in sorted(zip(sites, points, strict=True), key=lambda pair: pair[0].rank()):
        if site.failures and all(abs(point[1] - other[1]) > _LABELS_APART * size[1] for other in labelled):
            side = "left" if point[0] < middle[0] else "right"
            frame = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 1}
            offset = (6 if side == "left" else -6, 0)
            text = numbers_in_brief(site.failures, 4)
            ax.annotate(text, point, offset, textcoords="offset points", ha=side, va="center", fontsize=8, bbox=frame)
            ax.plot(*point, "o", color="black", markersize=4)
            labelled.append(point)
