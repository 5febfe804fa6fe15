"""The map as a piece of HTML. Every name in it is escaped."""

import base64
import html
import io

import numpy as np
from PIL import Image

from cspace.maps.cells import grid_of
from cspace.maps.map import Map
from cspace.maps.plots import on_map, shaded
from planners.coordination.plots import ProgressMap, shut_off
from planners.view.answer import Answer
from planners.view.projection import GOAL_COLOUR, GREY, LOCKED_COLOUR, ROUTE_COLOUR, TREE_COLOUR
from robots.values import FloatArray

_SIZE, _BORDER = 300, 22
_MAX_EDGES, _MAX_NAMED = 1500, 24
# For an axis's own unit: the one that is shown, how many of those it is, and the decimals.
_UNITS = {"rad": ("deg", np.degrees(1.0), 0), "m": ("mm", 1000.0, 0), "s": ("s", 1.0, 1)}


class MapPanel:
    """All but the arm's dot is drawn once."""

    def __init__(self, cells: Map, answer: Answer, times: FloatArray, show_search: bool) -> None:
        """The route goes through the answer's places at the `times`."""
        self._cells = cells
        poses = self._places(answer, times)
        goal = poses[-1] if answer.schedule else answer.goal
        half = grid_of(cells).spacings / 2
        self._low, self._high = (
            np.array([axis[end] for axis in cells.axes]) + sign * half for end, sign in ((0, -1), (-1, 1))
        )
        image, legend = shaded(cells, answer.cells if show_search else None)
        boxes = shut_off(cells) if isinstance(cells, ProgressMap) else []
        if answer.schedule:
            keys = [("too close", legend[0][1]), ("shut off by an interlock", f"{LOCKED_COLOUR}60")]
            legend = [*keys, ("the route if neither is late", ROUTE_COLOUR)]
        elif not cells.blocked.any():
            legend = legend[1:]
        picture = io.BytesIO()
        Image.fromarray((255 * image.reshape(len(image), -1, 3).swapaxes(0, 1)[::-1]).astype(np.uint8)).save(
            picture, "png"
        )
        source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
        edges = answer.edges[:_MAX_EDGES] if show_search and answer.edges is not None else poses[:0]
        self._drawing = (
            f'<image href="{source}" width="{_SIZE}" height="{_SIZE}" preserveAspectRatio="none" '
            'style="image-rendering:pixelated"/>'
            f'<rect width="{_SIZE}" height="{_SIZE}" fill="none" stroke="#888"/>{"".join(map(self._box, boxes))}'
            f'<path d="{"".join(map(self._line, edges))}" fill="none" stroke="{TREE_COLOUR}" stroke-width="0.8"/>'
            f'<path d="{self._line(poses)}" fill="none" stroke="{ROUTE_COLOUR}" stroke-width="2"/>'
            f'<circle id="cspace-goal" {self._centre(goal)} r="8" fill="none" stroke-width="3" '
            f'stroke="{GOAL_COLOUR if answer.goal_usable else GREY}"/>{self._axes()}'
        )
        self._legend = " ".join(
            f'<span style="white-space:nowrap"><span style="color:{colour}">■</span> {html.escape(name)}</span>'
            for name, colour in legend[-_MAX_NAMED:]
        )

    def _places(self, answer: Answer, times: FloatArray) -> FloatArray:
        """Configurations; or for a schedule, the progress of the map's two arms."""
        if answer.schedule:
            progress = answer.schedule.progress(times)
            return np.column_stack([progress[arm] for arm in self._cells.joints])
        return answer.poses_at(times)

    def html(self, answer: Answer, time: float) -> str:
        (q,) = self._places(answer, np.array([time]))
        box = f"{-_BORDER} -10 {_SIZE + _BORDER + 10} {_SIZE + _BORDER + 10}"
        dot = f'<circle id="cspace-arm" {self._centre(q)} r="4.5" fill="black" stroke="white"/>'
        return (
            f'<div id="cspace-map" style="padding:0 12px 6px;font-size:12px">'
            f'<svg viewBox="{box}" font-size="11">'
            f"{self._drawing}{dot}</svg>{self._legend}</div>"
        )

    def _pixels(self, poses: FloatArray) -> FloatArray:
        fractions = (on_map(self._cells, poses) - self._low) / (self._high - self._low)
        x, y = np.pad(fractions, ((0, 0), (0, 2 - fractions.shape[1])), constant_values=0.5).T
        return _SIZE * np.column_stack([x, 1 - y])

    def _centre(self, q: FloatArray) -> str:
        return 'cx="{:.1f}" cy="{:.1f}"'.format(*self._pixels(q[None])[0])

    def _box(self, corners: FloatArray) -> str:
        (x, y), (far_x, far_y) = self._pixels(corners)
        return (
            f'<g class="interlock" fill="{LOCKED_COLOUR}"><circle cx="{x:.1f}" cy="{y:.1f}" r="3"/>'
            f'<path d="M{x:.1f} {y:.1f}H{far_x:.1f}V{far_y:.1f}H{x:.1f}z" opacity="0.2"/></g>'
        )

    def _line(self, poses: FloatArray) -> str:
        moves, pen = [], "M"
        for x, y in self._pixels(poses).tolist() if len(poses) else ():
            moves.append("" if np.isnan(x) else f"{pen}{x:.1f} {y:.1f}")
            pen = "M" if np.isnan(x) else "L"
        return "".join(moves)

    def _axes(self) -> str:
        cells, texts = self._cells, []
        places = f"translate(0 {_SIZE + 15})", f"translate(-8 {_SIZE}) rotate(-90)"
        for joint, column, low, high, place in zip(
            cells.joints, grid_of(cells).columns, self._low, self._high, places, strict=False
        ):
            unit, scale, decimals = _UNITS[cells.space.robot.units[column] if cells.space else "s"]
            first, last = (f"{round(scale * end, decimals) + 0.0:g}" for end in (low, high))
            texts.append(
                f'<g transform="{place}"><text>{first}</text>'
                f'<text x="{_SIZE / 2}" text-anchor="middle">{html.escape(joint)} ({unit})</text>'
                f'<text x="{_SIZE}" text-anchor="end">{last}</text></g>'
            )
        return "".join(texts)
