"""An arm in its scene, drawn flat beside its map."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from PIL import Image

from cspace.collision.forest import Placed, place
from cspace.collision.hulls import hull_vertices
from cspace.map import Map
from cspace.path import JointPath, found_path
from cspace.plots import obstacle_colours
from robots.formats.files import replacing
from robots.trajectory import Trajectory
from robots.values import Array

_ARM_COLOURS = ("#4a6fa5", "#8fb0dd")
_FRAMES_A_SECOND = 20
_CIRCLE = np.array([(np.cos(angle), np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 24, endpoint=False)])


class _SideView:
    """Each convex piece's outline, seen along the axis of the map's first joint."""

    def __init__(self, ax: Any, cells: Map) -> None:
        assert cells.space is not None
        self.ax, self.space = ax, cells.space
        robot = self.space.robot
        turn = np.abs(robot.jacobian(cells.fixed)[3:, cells._columns[0]])
        self.plane = [axis for axis in range(3) if axis != (turn.argmax() if turn.any() else 2)]
        self.links = {link: place(shapes, np.eye(4)) for link, shapes in robot.links.items() if shapes}
        for name, colour in obstacle_colours(self.space.scene).items():
            ax.add_collection(PolyCollection(self._outlines(place([self.space.scene[name]], np.eye(4))), color=colour))
        ax.set(aspect="equal", xlabel=f"{'xyz'[self.plane[0]]} (m)", ylabel=f"{'xyz'[self.plane[1]]} (m)")

    def _outlines(self, trees: Iterable[Placed], frame: Array | None = None) -> list[Array]:
        outlines = []
        for placed in trees:
            points = placed.outline if frame is None else placed.outline @ frame[:3, :3].T + frame[:3, 3]
            points = points[:, self.plane]
            outlines.append(
                hull_vertices(
                    (points[:, None] + placed.tree.pad * _CIRCLE).reshape(-1, 2) if placed.tree.pad else points
                )
            )
        return outlines

    def draw_arm(self, q: Array, faded: bool = False) -> Any:
        polygons, colours = [], []
        for number, (link, trees) in enumerate(self.links.items()):
            outlines = self._outlines(trees, self.space.robot.fk(q, link).matrix)
            polygons += outlines
            colours += ["#d5deea" if faded else _ARM_COLOURS[number % 2]] * len(outlines)
        return self.ax.add_collection(PolyCollection(polygons, color=colours, linewidth=0.3))

    def trace(self, poses: Array) -> None:
        """Draw the tool's trace, and frame the picture around the arm's sweep."""
        robot = self.space.robot
        self.ax.plot(*robot.fk(poses).position[:, self.plane].T, color="black", linewidth=1)
        points = np.concatenate([robot.fk(poses, link).position[:, self.plane] for link in robot.links])
        near = [
            np.clip(shape.at.position[self.plane], points.min(0) - np.ptp(points), points.max(0) + np.ptp(points))
            for shape in self.space.scene.values()
        ]
        points = np.vstack([points, *near])
        border = 0.15 * max(np.ptp(points, axis=0).max(), 0.1)
        low, high = points.min(axis=0) - border, points.max(axis=0) + border
        self.ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))


def _figure(cells: Map, routes: Mapping[str, JointPath], poses: Array, dpi: int) -> tuple[Figure, _SideView, Any]:
    figure = Figure(figsize=(12, 4.6), dpi=dpi, layout="constrained")
    left, right = figure.subplots(1, 2)
    view = _SideView(left, cells)
    view.trace(poses)
    left.set_title("The arm, and its tool's trace")
    cells.plot(routes, ax=right).set_title("Its configuration space")
    return figure, view, right


def save_map(path: Path, cells: Map, routes: Mapping[str, JointPath], poses: Array) -> None:
    """The arm is drawn at the last of `poses`, and faintly at the first and the middle one."""
    figure, view, _ = _figure(cells, routes, poses, 110)
    for q in poses[[0, len(poses) // 2]]:
        view.draw_arm(q, faded=True)
    view.draw_arm(poses[-1])
    with replacing(path) as scratch:
        figure.savefig(scratch)


def save_animation(path: Path, cells: Map, trajectory: Trajectory) -> None:
    poses = trajectory.sample(_FRAMES_A_SECOND)[1]
    figure, view, map_axes = _figure(cells, {"the motion": found_path(poses, cells.space)}, poses, 75)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    frames = []
    for q in poses:
        canvas.restore_region(background)
        (dot,) = map_axes.plot(
            *np.degrees(q[cells._columns]), "o", color="white", markeredgecolor="black", markersize=9
        )
        for artist in (view.draw_arm(q), dot):
            figure.draw_artist(artist)
            artist.remove()
        frames.append(Image.fromarray(np.array(canvas.buffer_rgba())[..., :3]))
    durations = [700, *[1000 // _FRAMES_A_SECOND] * (len(frames) - 2), 1000]
    with replacing(path) as scratch:
        frames[0].save(scratch, save_all=True, append_images=frames[1:], duration=durations, loop=0)
