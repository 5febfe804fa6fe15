"""Adding, reordering and deleting steps, and the fields of the selected one."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from planners.errors import PlanningError
from planners.problems.steps import KINDS
from planners.view.page.form import Form, number_in, text_of
from planners.view.session import Session
from planners.view.step_edits import NEW_KINDS, arguments_of
from robots.errors import ModelError
from robots.formats.yaml_files import parse_yaml

# By a step's keyword: the label, the unit if it is a number, and what a blank means if it may be one.
_FIELDS = {
    "name": ("Step name", None, "none"),
    "obstacle": ("Object", None, ""),
    "seconds": ("Wait (s)", "s", ""),
    "signal": ("Signal", None, ""),
    "value": ("Value", None, ""),
    "speed": ("Speed (0 to 1)", "", "the program's"),
    "tool_speed": ("Tool speed (m/s)", "m/s", "as fast as it can"),
    "blend": ("Blend (m)", "m", "as by default"),
}


class NewStepControls:
    def __init__(self, form: Form, session: Session) -> None:
        self._session = session
        self._choice = form.choice("new step", "Add a step", self._add)

    def _add(self, row: int) -> None:
        if row:
            self._session.add_step(NEW_KINDS[row - 1])

    def show(self) -> None:
        session = self._session
        where = "(after this one)" if session.step else "(at the end)" if session.program else "(makes it a program)"
        self._choice.choose([where, *NEW_KINDS], 0, bool(session.program or session.question.has_goal))


class StepControls:
    def __init__(self, form: Form, session: Session) -> None:
        self._session = session
        order = {"Earlier": partial(session.shift_step, -1), "Later": partial(session.shift_step, 1)}
        self._buttons = form.buttons("reorder", order | {"Delete": session.delete_step}, "This step")
        self._fields = {
            key: form.texts(f"step {key}", label, partial(self._typed, key), hint=blank)
            for key, (label, _, blank) in _FIELDS.items()
        }
        self._via = form.texts("step via", "Via (m)", self._typed_via, "xyz")

    @property
    def _arguments(self) -> dict[str, Any]:
        return arguments_of(self._session.step) if self._session.step else {}

    def _typed(self, key: str, _: int, text: str) -> None:
        (label, unit, blank), value = _FIELDS[key], self._arguments.get(key)
        if not text.strip():
            if not blank:
                raise PlanningError(f"{label!r} cannot be blank")
            # Only a pick or a place has a blend of None, which is as much as there is room for.
            value = 0.0 if key == "blend" and "obstacle" not in self._arguments else None
        elif key == "value":
            value = self._output(text)
        else:
            value = text.strip() if unit is None else number_in(text, unit)
        self._session.edit_step(**{key: value})

    def _output(self, text: str) -> object:
        """As a file would read it."""
        try:
            return KINDS["output"].arguments(parse_yaml(f"value: {text}", Path()), self._session.robot)[1]
        except ModelError:
            raise PlanningError(f"an output is true, false, a number or a word, and not {text!r}") from None

    def _typed_via(self, index: int, text: str) -> None:
        if "via" in self._arguments:
            self._session.edit_step(via=np.where(np.arange(3) == index, number_in(text, "m"), self._arguments["via"]))

    def show(self) -> None:
        arguments = self._arguments
        self._buttons.show(visible=self._session.step is not None)
        for key, field in self._fields.items():
            field.show(value_in_words(arguments.get(key)), visible=key in arguments)
        self._via.show(*map(text_of, np.ravel(arguments.get("via", ())).tolist()), visible="via" in arguments)


def value_in_words(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    return "" if value is None else text_of(value) if isinstance(value, float) else str(value)
