"""The interactive viewer: its server, its layout, and the thread that answers the page."""

from __future__ import annotations

import contextlib
import io
import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from planners.errors import PlanningError
from planners.goals.deadline import abandoned
from planners.view.page import readouts
from planners.view.page.controls import EndControls, FileControls, ObstacleControls, ViewControls
from planners.view.page.display import Display
from planners.view.page.form import Form, number_in, text_of
from planners.view.page.stage import Stage
from planners.view.page.timeline import step_with_number
from planners.view.session import Opening, Session
from planners.view.step_edits import rows_of
from robots.errors import ModelError, MotionError

log = logging.getLogger("cspace.view")

_FRAME_SECONDS = 1 / 30
_SLOWEST = 0.05
# While an arm is watched, its map is drawn again this often, in seconds.
_REMAP_SECONDS = 1.0
_PLAYBACK = frozenset({"play", "time", "rate", "gave way"})
Change = tuple[str, Callable[[], object]]


class Viewer:
    """A page on this machine, at `url`, that is served until `close`. `planners.show` makes one."""

    def __init__(self, opening: Opening, port: int) -> None:
        try:
            import viser
        except ImportError:
            raise ModelError("the viewer needs an extra: pip install viser ruamel.yaml") from None
        self._session = session = Session(opening)
        # viser prints a banner, and this library prints nothing.
        with contextlib.redirect_stdout(io.StringIO()):
            self._server = viser.ViserServer("127.0.0.1", port, "cspace", verbose=False)
        self.url = f"http://127.0.0.1:{self._server.get_port()}"
        self._posted: list[Change] = []
        self._wake, self._closed, self._lock = threading.Event(), threading.Event(), threading.Lock()
        self._time, self._rate, self._playing, self._drawn_at = 0.0, 1.0, False, 0.0
        # After an edit, the time goes to the end of the selected step, or to the start.
        self._rewinds = False
        self._stage = Stage(self._server.scene, session.space, session.size)
        self._lay_out()
        self._aim_camera()
        self._draw()
        self._publish()
        self._thread = threading.Thread(target=self._serve, daemon=True, name="cspace viewer")
        self._thread.start()

    def wait(self) -> None:
        """Until Ctrl-C, which closes it."""
        with self, contextlib.suppress(KeyboardInterrupt):
            while not self._closed.wait(0.2):
                pass

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            self._wake.set()
            self._thread.join()
            with contextlib.redirect_stdout(io.StringIO()):
                self._server.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Viewer at {self.url}>"

    def _repr_html_(self) -> str:
        return f'<iframe src="{self.url}" width="100%" height="720" style="border:0"></iframe>'

    def _lay_out(self) -> None:
        """The status and the map have a panel of their own, so they stay in view however far the controls scroll."""
        server, gui, session, post = self._server, self._server.gui, self._session, self._post
        gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
        panel = gui.add_panel()
        with panel.add_tab("Plan"):
            self._display = Display(server, self._stage, session)
        panel.dock_left()
        panel.set_width(360)
        gui.main_panel.dock_right()
        gui.main_panel.set_width(360)
        self._form = form = Form(gui, post)
        form.buttons("play", {name: partial(self._pressed, name) for name in ("Play", "Pause", "Reset")}, "Motion")
        self._clock = form.slider(
            "time",
            "Time (s)",
            lambda fraction: self._go_to(fraction * session.answer.duration),
            lambda text: self._go_to(number_in(text, "s")),
        )
        self._pace = form.slider(
            "rate",
            "Playback speed",
            lambda fraction: self._set_rate(max(round(fraction, 2), _SLOWEST)),
            lambda text: self._set_rate(number_in(text, "")),
        )
        hint = "Skip the planner, and see what the arm would hit"
        self._straight = form.checkbox("straight", "Straight move", partial(session.set_option, "straight"), hint)
        self._refusal, self._selected = gui.add_html(""), gui.add_html("")
        tabs = gui.add_tab_group()
        self._first_tab = "Steps" if session.program else "Goal"
        with tabs.add_tab(self._first_tab):
            self._ends = EndControls(server, form, session, post)
        with tabs.add_tab("Scene"):
            self._obstacles = ObstacleControls(server, form, session, post)
        with tabs.add_tab("Limits"):
            self._display.add_limits()
        with tabs.add_tab("View"):
            self._view = ViewControls(form, session, self._stage.has_visuals)
            if faults := self._stage.visual_faults:
                message = (
                    f"{len(faults)} links are drawn as collision bodies, as their visuals are unreadable: {faults[0]}"
                )
                gui.add_html(readouts.status("visuals", message, is_fault=True))
        with tabs.add_tab("File"):
            self._file = FileControls(gui, form, session)
        form.on("tab", lambda _, title: session.select(None) if title == self._first_tab else None)
        form.on("let go", lambda *_: self._select(None))
        form.on("step", lambda row, _: self._select_step(row))
        form.on("gave way", lambda row, _: self._go_to_a_margin(row))
        server.scene.on_click()(self._clicked)  # type: ignore[arg-type]

    def _aim_camera(self) -> None:
        session, camera = self._session, self._server.initial_camera
        tools = [session.robot.fk(session.answer.goal, tool).position for tool in session.robot.tools.values()]
        middle = (session.reached.mean(axis=0) * (1, 1, 0) + np.mean(tools, axis=0)) / 2 + (0, 0, session.size / 8)
        height = 0.6 if np.ptp(session.reached[:, 2]) else 1.5
        camera.look_at, camera.position = middle, middle + session.size * np.array([0.2, -1.1, height])

    def _post(self, key: str, change: Callable[[], object], is_passing: bool) -> None:
        """A passing change replaces the last, if that is of its kind and still waiting. So a drag builds no queue."""
        with self._lock:
            if is_passing and self._posted and self._posted[-1][0] == key:
                self._posted.pop()
            self._posted.append((key, change))
            self._wake.set()

    async def _clicked(self, event: Any) -> None:
        """A click on nothing, or on the selected obstacle, brings the target's handle back."""

        def select() -> None:
            name = self._stage.object_along(np.array(event.ray_origin), np.array(event.ray_direction))
            self._select(None if name == self._session.obstacle else name)

        if not any([self._ends.pose.took_the_click(), self._obstacles.pose.took_the_click()]):
            self._post("select", select, False)

    def _select(self, name: str | None) -> None:
        before = self._session.obstacle
        self._session.select(name)
        if self._session.obstacle != before:
            self._form.open_tab(self._first_tab if self._session.obstacle is None else "Scene")

    def _select_step(self, row: int) -> None:
        self._session.select_step(dict(enumerate(rows_of(self._session.program))).get(row))
        self._form.open_tab(self._first_tab)
        self._rewinds, self._playing = True, False

    def _pressed(self, button: str) -> None:
        is_over = self._rewinds or self._time >= self._session.answer.duration
        self._go_to(0.0 if button == "Reset" or (button == "Play" and is_over) else self._time)
        self._playing = button == "Play"

    def _go_to(self, seconds: float) -> None:
        self._time, self._playing, self._rewinds = max(seconds, 0.0), False, False

    def _go_to_a_margin(self, row: int) -> None:
        """The list may have changed since the page showed it."""
        if row < len(self._display.gave_way):
            self._go_to(self._display.gave_way[row].time)

    def _set_rate(self, rate: float) -> None:
        if not _SLOWEST <= rate <= 1:
            raise PlanningError(f"the playback speed goes from {_SLOWEST:g} to 1, and not to {rate:g}")
        self._rate = rate

    def _serve(self) -> None:
        # A plan that is still running when the next change arrives is given up.
        abandoned.set(self._wake)
        last = time.monotonic()
        while not self._closed.is_set():
            is_moving = self._playing or self._session.watcher is not None
            self._wake.wait(_FRAME_SECONDS if is_moving else None)
            with self._lock:
                self._wake.clear()
                posted, self._posted = self._posted, []
            now = time.monotonic()
            self._time, last = self._time + (now - last) * self._rate * self._playing, now
            try:
                if not self._closed.is_set():
                    self._respond(posted)
            except MotionError as error:
                self._display.say(f"{error}.", is_fault=True)
                self._publish()
            except Exception as error:  # the page must outlive one bad frame, or a watched function that fails
                log.exception("the viewer could not answer")
                self._session.watcher, self._playing = None, False
                self._display.say(f"The viewer could not answer: {error}. Its terminal has more.", is_fault=True)
                self._publish()

    def _make(self, key: str, change: Callable[[], object]) -> None:
        """A refusal stays on show until the next edit."""
        session = self._session
        question, shown = session.question, session.answer
        try:
            change()
        except MotionError as error:
            self._refusal.content = readouts.status("refused", f"Not changed: {error}.", is_fault=True)
            return
        if session.question is not question or key == "back":
            self._refusal.content = ""
            if session.is_stale or session.answer is not shown:
                self._rewinds, self._playing = True, False

    def _respond(self, posted: list[Change]) -> None:
        session, shown = self._session, self._session.answer
        for key, change in posted:
            self._make(key, change)
        session.watch()
        is_edited = session.is_stale or any(key not in _PLAYBACK for key, _ in posted)
        if not (is_edited or posted or self._playing or session.answer is not shown):
            return
        if session.is_stale:
            self._display.say("Planning…", is_fault=False)
            session.refresh()
            if self._wake.is_set() and session.answer.is_fault:
                session.answer, session.is_stale = shown, True
                return
        if session.answer is not shown and session.is_recording and (shown.is_live or session.answer.is_live):
            self._go_to(session.answer.duration)
        elif self._rewinds:
            self._go_to(session.step_end or 0.0)
        if self._time >= session.answer.duration:
            self._go_to(session.answer.duration)
        goes_on = shown.is_live and session.answer.is_live and time.monotonic() < self._drawn_at + _REMAP_SECONDS
        if is_edited or (session.answer is not shown and not goes_on):
            session.refresh()
            self._draw()
        else:
            self._display.draw_instant(self._time, self._view.shows)
        self._publish()

    def _draw(self) -> None:
        session, self._drawn_at = self._session, time.monotonic()
        with self._server.atomic():
            self._display.draw(self._time, self._view.shows)
            for controls in (self._ends, self._obstacles, self._view, self._file):
                controls.show()
            self._straight.show("on" * session.question.straight, visible=session.question.has_straight_move)
            self._selected.content = readouts.selection(self._selection(), session.obstacle is not None)

    def _selection(self) -> str:
        session = self._session
        if session.obstacle is not None:
            return f"the obstacle “{session.obstacle}”"
        if session.step:
            return step_with_number(session.step, session.program)
        return f"the {session.end}" if session.target and not session.is_recording else "nothing"

    def _publish(self) -> None:
        duration = self._session.answer.duration
        self._clock.show(f"{self._time / duration if duration else 0:.3f}", text_of(round(self._time, 2)))
        self._pace.show(text_of(self._rate), text_of(self._rate))
        self._form.publish()
