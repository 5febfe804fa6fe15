"""A program's steps with their times, and a schedule's arms with theirs, as HTML. Every name in it is escaped."""

import html
from collections.abc import Sequence

import numpy as np

from planners.coordination.schedule import Schedule
from planners.problems.spelling import kind_of
from planners.programs.step import Step
from planners.programs.steps.any_order import AnyOrder, each_step
from planners.programs.steps.output import Output
from planners.view.answer import Answer
from planners.view.page.form import pressing
from planners.view.page.step_controls import value_in_words
from planners.view.projection import GAVE_WAY_COLOUR
from planners.view.readings import GaveWay
from planners.view.step_edits import rows_of

_LANE_CELLS = 300


def step_in_words(step: Step) -> str:
    about = f"{step.signal} = {value_in_words(step.value)}" if isinstance(step, Output) else ", ".join(step.obstacles)
    name = "" if step.name is None else f"“{step.name}”"
    inner = f"({', '.join(map(step_in_words, step.while_gripping))})" if step.while_gripping else ""
    return " ".join(filter(None, [kind_of(step) or type(step).__name__, about, name, inner]))


def step_with_number(step: Step, program: Sequence[Step]) -> str:
    """Steps count from 0, as in a planner's messages."""
    number = "" if isinstance(step, AnyOrder) else f"step {list(each_step(program)).index(step)}: "
    return number + step_in_words(step)


def _span(step: Step, answer: Answer) -> tuple[float, float] | None:
    times = [answer.times[one] for one in each_step([step]) if one in answer.times]
    return (min(times)[0], max(end for _, end in times)) if times else None


def timeline(program: Sequence[Step], answer: Answer, chosen: Step | None, gave_way: Sequence[GaveWay]) -> str:
    numbers = {step: number for number, step in enumerate(each_step(program))}
    items = [item for step in program if isinstance(step, AnyOrder) for item in step.items]
    indents = {step: "&emsp;" if row else "•&ensp;" for item in items for row, step in enumerate(item)}
    rows = ["<div><span></span><span>Step</span><span></span><span>At (s)</span><span>For (s)</span></div>"]
    for row, step in enumerate(rows_of(program)):
        words, times, tight = html.escape(step_in_words(step)), "<span></span>" * 3, []
        if span := _span(step, answer):
            left, width = (100 * time / (answer.duration or 1.0) for time in (span[0], span[1] - span[0]))
            bar = f'<i style="margin-left:{min(left, 97):.1f}%;width:{width:.1f}%"></i>'
            times = f"<span>{bar}</span><span>{span[0]:.2f}</span><span>{span[1] - span[0]:.2f}</span>"
            tight = [one.words for one in gave_way if one.step is step]
        flag = f'<b style="color:{GAVE_WAY_COLOUR}">◆</b> ' if tight else ""
        state = " ".join(["chosen"] * (step is chosen) + ["failed"] * (step is answer.failed))
        rows.append(
            f'<button {pressing("step", row)} class="{state}" title="{html.escape("; ".join(tight)) or words}">'
            f"<span>{numbers.get(step, '')}</span><span>{indents.get(step, '')}{flag}{words}</span>{times}</button>"
        )
    return f'<div id="cspace-timeline">{"".join(rows)}</div>' if program else ""


def lanes(schedule: Schedule, time: float) -> str:
    """For each arm, a bar that is filled while it works, with a line at the time."""
    rows, x = [], _LANE_CELLS * time / (schedule.duration or 1.0)
    for name, progress in schedule.progress(np.linspace(0, schedule.duration, _LANE_CELLS + 1)).items():
        edges = np.flatnonzero(np.diff(np.diff(progress) > 0, prepend=False, append=False)).reshape(-1, 2)
        bars = "".join(f'<rect x="{start}" width="{end - start}" y="1" height="8"/>' for start, end in edges)
        rows.append(
            f'<span>{html.escape(name)}</span><svg viewBox="0 0 {_LANE_CELLS} 10" preserveAspectRatio="none">'
            f'{bars}<path d="M{x:.1f} 0v10"/></svg>'
        )
    return f'<div id="cspace-lanes" class="cs-text">{"".join(rows)}</div>'


def playhead(program: Sequence[Step], answer: Answer, time: float) -> str:
    """Darkens the bar of the step that is being played. The timeline itself stays, or a click on it could be lost."""
    if answer.schedule:
        return lanes(answer.schedule, time)
    spans = ((row, answer.times.get(step)) for row, step in enumerate(rows_of(program)))
    now = next((row for row, span in spans if span and span[0] < time <= span[1]), None)
    return "" if now is None else f'<style>#cspace-timeline [data-index="{now}"] i {{ background: #14409c }}</style>'
