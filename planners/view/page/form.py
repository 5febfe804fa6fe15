"""The page's fields, sliders and buttons. `form.js` is their other half.

viser's own number fields rewrite what is being typed, take no units, and send every keystroke as a value. So these are
plain HTML. The page sends their changes through one hidden field, in order, and is sent all their values as one state.
"""

import html
import json
from collections.abc import Callable, Sequence
from functools import partial
from importlib import resources
from typing import Any

from planners.errors import PlanningError
from robots.errors import ModelError
from robots.units import quantity

# Takes a key, the change to make, and whether the next change makes this one needless if it has the same key.
Post = Callable[[str, Callable[[], object], bool], None]
# Takes the number of the input in its row, and its text.
Edit = Callable[[int, str], object]

_PIXEL = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="
# For the unit of a field: that of a file, and an example.
_UNITS = {
    "m": ("m", "0.02 or 20mm"),
    "m/s": ("m", "0.05 or 50mm/s"),
    "deg": ("rad", "30 or 0.5rad"),
    "s": ("s", "0.5 or 500ms"),
    "": (None, "0.5"),
}


def number_in(text: str, unit: str) -> float:
    """In metres, radians or seconds. A bare number is in the field's unit, and any other as in a file."""
    text, (base, example) = text.strip(), _UNITS[unit]
    try:
        return quantity(text + "deg" if unit == "deg" and text[-1:] in ".0123456789" else text, base)
    except ModelError:
        raise PlanningError(f"{text[:40]!r} is not a number that this field takes, such as {example}") from None


def text_of(value: float, decimals: int = 4) -> str:
    """A round number, as a typed one is, keeps all its digits."""
    rounded = round(value, 7)
    return f"{(rounded if abs(rounded - value) < 1e-12 else round(value, decimals)) + 0.0:.10g}"


class Row:
    def __init__(self, form: "Form", key: str, handle: Any) -> None:
        self._form, self.key, self.handle = form, key, handle

    def show(self, *texts: str, visible: bool = True) -> None:
        self.handle.visible, self._form.values[self.key] = visible, texts


class Choice(Row):
    """Its options go by number, so that they may be called anything."""

    label: str
    options: Sequence[str] = ()

    def choose(self, options: Sequence[str], chosen: int, visible: bool = True) -> None:
        self.options = options
        listed = "".join(f'<option value="{row}">{html.escape(name)}</option>' for row, name in enumerate(options))
        self.handle.content = _row(self.label, f"<select {_names(self.key, 0, self.label)}>{listed}</select>")
        self.show(str(chosen), visible=visible)


class Form:
    def __init__(self, gui: Any, post: Post) -> None:
        self._gui, self._post = gui, post
        self.values: dict[str, Sequence[str]] = {}
        self._edits: dict[str, Edit] = {}
        self._sliders: set[str] = set()
        # For each open page, the number of its last change that has come, and of the last that has been made.
        self._received: dict[str, int] = {}
        self._answered: dict[str, int] = {}
        self._tab = 0, ""
        script, style = ((resources.files(__package__) / f"form.{kind}").read_text("utf-8") for kind in ("js", "css"))
        # A script element does not run when it is put into a page.
        start = f'<img hidden src="{_PIXEL}" onload="{html.escape(script)}">'
        gui.add_html(f'<style>{style}</style>{start}<span id="cspace-mailbox"></span>')
        gui.add_text("Changes", "").on_update(self._receive)
        self._state = gui.add_html("")

    async def _receive(self, event: Any) -> None:
        """viser calls a coroutine at once, and so in order."""
        page, changes = json.loads(event.target.value)
        for number, key, index, text in changes:
            if number > self._received.get(page, 0):
                self._received[page] = number
                self._post(key, partial(self._make, page, number, key, index, text), key in self._sliders and not index)

    def _make(self, page: str, number: int, key: str, index: int, text: str) -> None:
        self._answered[page] = number
        self._edits[key](index, text)

    def publish(self) -> None:
        """Each field gets the value that it was last shown, so one that was refused does not stay."""
        state = json.dumps({"values": self.values, "answered": self._answered, "tab": self._tab})
        self._state.content = f'<span id="cspace-state" data-state="{html.escape(state)}"></span>'

    def open_tab(self, title: str) -> None:
        self._tab = self._tab[0] + 1, title

    def on(self, key: str, edit: Edit) -> None:
        """For buttons in other HTML, which `pressing` marks; and for "tab", whose text is the title of one."""
        self._edits[key] = edit

    def _add(self, key: str, content: str, edit: Edit) -> Row:
        self.on(key, edit)
        return Row(self, key, self._gui.add_html(content))

    def texts(self, key: str, label: str, edit: Edit, parts: Sequence[str] = ("",), hint: str = "") -> Row:
        boxes = (_box(key, index, f"{label} {part}".strip(), hint) for index, part in enumerate(parts))
        return self._add(key, _row(label, "".join(boxes)), edit)

    def slider(self, key: str, label: str, slid: Callable[[float], object], typed: Callable[[str], object]) -> Row:
        """Its values are a fraction of the track, and the text beside it."""
        self._sliders.add(key)
        track = f'<input type="range" min="0" max="1" step="0.002" {_names(key, 0, f"{label} slider")}>'
        content = _row(label, track + _box(key, 1, label))
        return self._add(key, content, lambda index, text: typed(text) if index else slid(float(text)))

    def checkbox(self, key: str, label: str, edit: Callable[[bool], object], hint: str = "") -> Row:
        content = _row(label, f'<input type="checkbox" {_names(key, 0, label)}>', hint, "label")
        return self._add(key, content, lambda _, text: edit(bool(text)))

    def buttons(self, key: str, actions: dict[str, Callable[[], object]], label: str = "") -> Row:
        buttons = "".join(f"<button {pressing(key, index)}>{name}</button>" for index, name in enumerate(actions))
        return self._add(key, _row(label, buttons), lambda index, _: list(actions.values())[index]())

    def choice(self, key: str, label: str, edit: Callable[[int], object]) -> Choice:
        choice = Choice(self, key, self._gui.add_html(""))
        choice.label = label
        # The options may have changed since the page showed them.
        self.on(key, lambda _, text: int(text) < len(choice.options) and edit(int(text)))
        return choice


def pressing(key: str, index: int = 0) -> str:
    """The attributes of a button."""
    return f'data-press="{key}" data-index="{index}"'


def _names(key: str, index: int, label: str) -> str:
    return f'data-key="{key}" data-index="{index}" aria-label="{html.escape(label)}"'


def _box(key: str, index: int, label: str, hint: str = "") -> str:
    return f'<input type="text" spellcheck="false" placeholder="{hint}" {_names(key, index, label)}>'


def _row(label: str, inputs: str, hint: str = "", tag: str = "div") -> str:
    caption = f"<span>{html.escape(label)}</span>" if label else ""
    return f'<{tag} class="cs-row" title="{html.escape(hint)}">{caption}{inputs}</{tag}>'
