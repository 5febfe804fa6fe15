"""The map as a piece of HTML. Every name in it is escaped."""

import base64
import html
import io

import numpy as np
from PIL import Image

from cspace.maps.cells import grid_of
from cspace.maps.map import Map
from cspace.maps.plots import on_map, shaded
from planners.view.answer import Answer
from planners.view.projection import GOAL_COLOUR, GREY, ROUTE_COLOUR, TREE_COLOUR
from robots.values import FloatArray

_SIZE, _BORDER = 300, 22
_MAX_EDGES, _MAX_NAMED = 1500, 24


def _in_display_units(value: FloatArray | float, unit: str) -> FloatArray:
    return np.multiply(value, np.degrees(1.0) if unit == "rad" else 1000.0)


def _display_unit(unit: str) -> str:
    return "deg" if unit == "rad" else "mm"


class MapPanel:
    """All but the arm's dot is drawn once."""

    def __init__(self, cells: Map, answer: Answer, poses: FloatArray, show_search: bool) -> None:
        assert cells.space is not None
        self._cells = cells
        half = grid_of(cells).spacings / 2
        self._low, self._high = (
            np.array([axis[end] for axis in cells.axes]) + sign * half for end, sign in ((0, -1), (-1, 1))
        )
        image, legend = shaded(cells, answer.cells if show_search else None)
        picture = io.BytesIO()
        Image.fromarray((255 * image.reshape(len(image), -1, 3).swapaxes(0, 1)[::-1]).astype(np.uint8)).save(
            picture, "png"
        )
        source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
        edges = answer.edges[:_MAX_EDGES] if show_search and answer.edges is not None else poses[:0]
        self._drawing = (
            f'<image href="{source}" width="{_SIZE}" height="{_SIZE}" preserveAspectRatio="none" '
            'style="image-rendering:pixelated"/>'
            f'<rect width="{_SIZE}" height="{_SIZE}" fill="none" stroke="#888"/>'
            f'<path d="{"".join(map(self._line, edges))}" fill="none" stroke="{TREE_COLOUR}" stroke-width="0.8"/>'
            f'<path d="{self._line(poses)}" fill="none" stroke="{ROUTE_COLOUR}" stroke-width="2"/>'
            f'<circle id="cspace-goal" {self._centre(answer.goal)} r="8" fill="none" stroke-width="3" '
            f'stroke="{GOAL_COLOUR if answer.goal_usable else GREY}"/>{self._axes()}'
        )
        self._legend = " ".join(
            f'<span style="white-space:nowrap"><span style="color:{colour}">■</span> {html.escape(name)}</span>'
            for name, colour in legend[-_MAX_NAMED:]
        )

    def html(self, q: FloatArray) -> str:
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

    def _line(self, poses: FloatArray) -> str:
        moves, pen = [], "M"
        for x, y in self._pixels(poses).tolist() if len(poses) else ():
            moves.append("" if np.isnan(x) else f"{pen}{x:.1f} {y:.1f}")
            pen = "M" if np.isnan(x) else "L"
        return "".join(moves)

    def _axes(self) -> str:
        cells, texts = self._cells, []
        assert cells.space is not None
        places = f"translate(0 {_SIZE + 15})", f"translate(-8 {_SIZE}) rotate(-90)"
        for joint, column, low, high, place in zip(
            cells.joints, grid_of(cells).columns, self._low, self._high, places, strict=False
        ):
            unit = cells.space.robot.units[column]
            texts.append(
                f'<g transform="{place}"><text>{_in_display_units(low, unit):.0f}</text>'
                f'<text x="{_SIZE / 2}" text-anchor="middle">{html.escape(joint)} ({_display_unit(unit)})</text>'
                f'<text x="{_SIZE}" text-anchor="end">{_in_display_units(high, unit):.0f}</text></g>'
            )
        return "".join(texts)
