"""The page's text, as HTML. Every name in it is escaped."""

import html
from collections.abc import Collection, Sequence

import numpy as np

from cspace.collision.distances import Distance
from planners.view.page.form import pressing
from planners.view.page.wording import in_plain_words
from planners.view.projection import (
    ARM_COLOURS,
    ASKED_COLOUR,
    CONSTRAINT_COLOUR,
    COURSE_COLOUR,
    GAVE_WAY_COLOUR,
    GOAL_COLOUR,
    GREY,
    NEAREST_COLOUR,
    RED,
    ROUTE_COLOUR,
    SELECTED_COLOUR,
    TRACE_COLOUR,
    TREE_COLOUR,
)
from planners.view.readings import REACHES, GaveWay, Usage
from robots.values import FloatArray

_IN_3D = {
    "arm": ("■", ARM_COLOURS[0], "the arm"),
    "ghost": ("■", GOAL_COLOUR, "the goal"),
    "commanded": ("■", GOAL_COLOUR, "the arm as commanded"),
    "unusable": ("■", GREY, "a goal that cannot be used"),
    "touching": ("■", RED, "a link that touches"),
    "trace": ("━", TRACE_COLOUR, "the tool's trace"),
    "path": ("━", ASKED_COLOUR, "the tool path asked for"),
    "nearest": ("━", NEAREST_COLOUR, "the nearest pair"),
    "constraint": ("━", CONSTRAINT_COLOUR, "a constraint"),
    "course": ("╍", COURSE_COLOUR, "an obstacle's course"),
    "gave way": ("◆", GAVE_WAY_COLOUR, "a margin gave way"),
    "selected": ("□", SELECTED_COLOUR, "selected"),
}
_ON_THE_MAP = {
    "arm": ("●", "black", "the arm"),
    "goal": ("◯", GOAL_COLOUR, "the goal"),
    "route": ("━", ROUTE_COLOUR, "the route"),
    "trees": ("━", TREE_COLOUR, "RRT-Connect's trees"),
    "free": ("□", "black", "free"),
}
OF_JOINTS = (
    "The map is configuration space: each point is a pose of two joints, and an obstacle's <i>shadow</i> is the "
    "poses that hit it. Planning is finding a line from the dot to the ring that stays out of the shadows."
)
OF_PROGRESS = "On the map, each axis is how far one arm is through its own job. The dot is where both are now."


def text(words: str) -> str:
    return f'<div class="cs-text">{html.escape(words)}</div>' if words else ""


def heading(title: str, explanation: str) -> str:
    title = f'<h1 style="font-size:16px;margin:4px 0">{html.escape(title)}</h1>'
    return f'<div id="cspace-title" class="cs-text">{title}{explanation}</div>'


def status(name: str, message: str, is_fault: bool, lines: int = 0) -> str:
    colour = "#b00020" if is_fault else "#1b5e20"
    style = f"font-size:13px;min-height:{1.4 * lines}em;max-height:22vh;overflow:auto;color:{colour}"
    words = html.escape(in_plain_words(message))
    return f'<div id="cspace-{name}" class="cs-text" role="status" style="{style}">{words}</div>' if message else ""


def selection(words: str, is_obstacle: bool) -> str:
    back = f' <button class="cs-link" style="float:right" {pressing("let go")}>Deselect</button>' * is_obstacle
    return f'<div id="cspace-selected" class="cs-text">Selected: <b>{html.escape(words)}</b>{back}</div>'


def key(shown: Collection[str], leaves_the_map: bool | None) -> str:
    """Of what is `shown`. With None, the map is not of joints, and has a key of its own."""

    def listing(entries: dict[str, tuple[str, str, str]]) -> str:
        item = '<span style="white-space:nowrap"><b style="color:{1}">{0}</b> {2}</span>'
        return " &nbsp;".join(item.format(*entry) for name, entry in entries.items() if name in shown)

    crossing = " <b>They move too, so the route may cross a shadow and still be free.</b>" * bool(leaves_the_map)
    crossing += " <b>What moves has no shadow.</b>" * ("course" in shown)
    on_map = f'{listing(_ON_THE_MAP)}<p style="margin:4px 0">The map holds other joints as at the goal.{crossing}</p>'
    on_map = "" if leaves_the_map is None else on_map
    return f'<div id="cspace-key" class="cs-text">{on_map}<b>In 3D:</b> {listing(_IN_3D)}</div>'


def rules(constraints: Sequence[str], interlocks: Sequence[object], gave_way: Sequence[GaveWay]) -> str:
    """The time of a margin that gave way is a button that goes there."""
    margins = [
        f'<button class="cs-link" {pressing("gave way", row)}>At {one.time:.2f} s</button>, {html.escape(one.words)}'
        for row, one in enumerate(gave_way)
    ]
    lists = {
        "Constraints": list(map(html.escape, constraints)),
        "Interlocks, in each job's own seconds": [html.escape(str(one)) for one in interlocks],
        "Where a margin gave way": margins,
    }
    parts = (
        f'<div class="cs-heading">{title}</div>' + "".join(f'<div class="cs-text">{line}</div>' for line in lines)
        for title, lines in lists.items()
        if lines
    )
    return f'<div id="cspace-rules">{"".join(parts)}</div>'


def millimetres(pair: Distance) -> str:
    return f"{pair.distance * 1000:.1f} mm" if pair.distance > 0 else "touching"


def nearest(to_scene: Distance | None, to_itself: Distance | None) -> str:
    def line(pair: Distance) -> str:
        return f"<b>{millimetres(pair)}</b>, {html.escape(pair.link)} and {html.escape(pair.other)}"

    scene = line(to_scene) if to_scene else f"nothing within {REACHES[-1]:g} m"
    own = f"<br>Nearest to itself: {line(to_itself)}" if to_itself else ""
    return f'<div id="cspace-nearest" class="cs-text" style="min-height:4.2em">Nearest to the scene: {scene}{own}</div>'


def gauges(names: tuple[str, ...], usage: Usage, time: float) -> str:
    row, rows = usage.row_at(time), []
    for joint, name in enumerate(names):
        bars = (_bar(values[:, joint], row) for values in (usage.speeds, usage.efforts))
        rows.append(f'<tr><td style="overflow-wrap:anywhere">{html.escape(name)}</td>{"".join(bars)}</tr>')
    return (
        '<div id="cspace-gauges" class="cs-text"><table style="width:100%;table-layout:fixed;text-align:left">'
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
