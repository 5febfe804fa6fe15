"""The page's text, as HTML. Every name in it is escaped."""

import html

import numpy as np

from cspace.validation.validator import Distance
from planners.view.projection import (
    ARM_COLOURS,
    ASKED_COLOUR,
    GOAL_COLOUR,
    GREY,
    NEAREST_COLOUR,
    RED,
    ROUTE_COLOUR,
    TRACE_COLOUR,
    TREE_COLOUR,
)
from planners.view.readings import REACHES, Usage
from robots.values import FloatArray

_TEXT = "padding:2px 12px;font-size:12px;line-height:1.35"
_IN_3D = (
    ("■", ARM_COLOURS[0], "the arm"),
    ("■", GOAL_COLOUR, "the arm at the goal"),
    ("■", GREY, "a goal that cannot be used"),
    ("■", RED, "a link that touches"),
    ("━", TRACE_COLOUR, "the tool's trace"),
    ("━", ASKED_COLOUR, "the tool path asked for"),
    ("━", NEAREST_COLOUR, "the nearest pair"),
)
_ON_THE_MAP = (
    ("●", "black", "the arm"),
    ("◯", GOAL_COLOUR, "the goal"),
    ("━", ROUTE_COLOUR, "the route"),
    ("━", TREE_COLOUR, "RRT-Connect's trees"),
    ("□", "black", "free"),
)


def heading(title: str) -> str:
    return (
        f'<div id="cspace-title" style="{_TEXT}"><h1 style="font-size:16px;margin:4px 0">{html.escape(title)}</h1>'
        "The map is configuration space: each point is a pose of two joints, and an obstacle's <i>shadow</i> is the "
        "poses that hit it. Planning is finding a line from the dot to the ring that stays out of the shadows.</div>"
    )


def status(name: str, message: str, is_fault: bool, lines: int = 0) -> str:
    style = f"{_TEXT};font-size:13px;min-height:{1.4 * lines}em;max-height:22vh;overflow:auto;overflow-wrap:anywhere"
    colour = "#b00020" if is_fault else "#1b5e20"
    return f'<div id="cspace-{name}" role="status" style="{style};color:{colour}">{html.escape(message)}</div>'


def key(leaves_the_map: bool) -> str:
    def listing(entries: tuple[tuple[str, str, str], ...]) -> str:
        item = '<span style="white-space:nowrap"><b style="color:{1}">{0}</b> {2}</span>'
        return " &nbsp;".join(item.format(*entry) for entry in entries)

    crossing = (
        "<b>This motion moves other joints too, so its route may cross a shadow and still be free.</b>"
        if leaves_the_map
        else "A route that moves those too may cross a shadow and still be free."
    )
    return (
        f'<div id="cspace-key" style="{_TEXT}">{listing(_ON_THE_MAP)}'
        f'<p style="margin:6px 0">The map holds the other joints as they are at the goal. {crossing}</p>'
        f"<b>In 3D:</b> {listing(_IN_3D)}</div>"
    )


def millimetres(pair: Distance) -> str:
    return f"{pair.distance * 1000:.1f} mm" if pair.distance else "touching"


def nearest(to_scene: Distance | None, to_itself: Distance | None) -> str:
    def line(pair: Distance) -> str:
        return f"<b>{millimetres(pair)}</b>, {html.escape(pair.link)} and {html.escape(pair.other)}"

    scene = line(to_scene) if to_scene else f"nothing within {REACHES[-1]:g} m"
    own = f"<br>Nearest to itself: {line(to_itself)}" if to_itself else ""
    return f'<div id="cspace-nearest" style="{_TEXT};min-height:4.2em">Nearest to the scene: {scene}{own}</div>'


def gauges(names: tuple[str, ...], usage: Usage, time: float) -> str:
    row, rows = usage.row_at(time), []
    for joint, name in enumerate(names):
        bars = (_bar(values[:, joint], row) for values in (usage.speeds, usage.efforts))
        rows.append(f'<tr><td style="overflow-wrap:anywhere">{html.escape(name)}</td>{"".join(bars)}</tr>')
    return (
        f'<div id="cspace-gauges" style="{_TEXT}"><table style="width:100%;table-layout:fixed;text-align:left">'
        f"<tr><th>% of limit</th><th>Speed</th><th>Torque</th></tr>{''.join(rows)}</table>"
        f"The pale bar is the motion's peak. {html.escape(usage.note)}</div>"
    )


def _bar(fractions: FloatArray, row: int) -> str:
    if np.isnan(fractions[row]):
        return "<td>not known</td>"
    now, peak = 100 * fractions[row], 100 * np.nanmax(fractions)
    strong, pale = ("#ff8787", "#ffd8d8") if peak > 100.5 else ("#8fb0dd", "#d9e5f5")
    fill = f"linear-gradient(to right,{strong} {now:.0f}%,{pale} 0 {peak:.0f}%,#f4f4f4 0)"
    return f'<td style="background:{fill};padding:0 4px;white-space:nowrap">{now:.0f} (peak {peak:.0f})</td>'
