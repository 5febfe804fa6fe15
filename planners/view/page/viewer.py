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

from planners.goals.deadline import abandoned
from planners.view.map_choice import leaves_the_map, poses_along
from planners.view.page import readouts
from planners.view.page.controls import EndControls, ObstacleControls, ViewControls, add_file_controls, wire
from planners.view.page.map_panel import MapPanel
from planners.view.page.stage import Stage
from planners.view.readings import nearest_pairs, usage_of
from planners.view.session import Opening, Session
from robots.errors import ModelError, MotionError

log = logging.getLogger("cspace.view")

_FRAME_SECONDS = 1 / 30
_TRACE_POINTS = 300
# While an arm is watched, its map is drawn again this often, in seconds.
_REMAP_SECONDS = 1.0
_PLAYBACK = frozenset({"button", "time"})


class Viewer:
    """A page on this machine, at `url`, that is served until `close`. `planners.show` makes one."""

    def __init__(self, opening: Opening, port: int) -> None:
        try:
            import viser
        except ImportError:
            raise ModelError("the viewer needs an extra: pip install viser") from None
        self._session = session = Session(opening)
        # viser prints a banner, and this library prints nothing.
        with contextlib.redirect_stdout(io.StringIO()):
            self._server = viser.ViserServer("127.0.0.1", port, "cspace", verbose=False)
        self.url = f"http://127.0.0.1:{self._server.get_port()}"
        self._posted: dict[str, Callable[[], object]] = {}
        self._wake, self._closed, self._lock = threading.Event(), threading.Event(), threading.Lock()
        self._time, self._playing, self._drawn_at = 0.0, False, 0.0
        self._stage = Stage(self._server.scene, session.robot, session.size, self._clicked)
        self._lay_out()
        self._aim_camera()
        self._draw(set())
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
        with panel.add_tab("Map"):
            gui.add_html(readouts.heading(session.opening.title))
            if session.opening.note:
                gui.add_html(readouts.status("note", session.opening.note, is_fault=True))
            self._status, self._map, self._key = (gui.add_html("") for _ in range(3))
        panel.dock_left()
        panel.set_width(350)
        gui.main_panel.dock_right()
        gui.main_panel.set_width(380)
        wire(gui.add_button_group("Motion", ("Play", "Pause", "Reset")), post, "button", self._pressed)
        self._slider = wire(gui.add_slider("Time (%)", 0.0, 100.0, 0.1, 0.0), post, "time", self._scrubbed)
        self._speed = gui.add_slider("Speed", 0.05, 1.0, 0.05, 1.0)
        hint = "Skip the planner, and see what the arm would hit"
        self._straight: Any = gui.add_checkbox("Straight move", False, hint=hint)
        wire(self._straight, post, "straight", partial(session.set_option, "straight"))
        tabs = gui.add_tab_group()
        with tabs.add_tab("Goal"):
            self._ends = EndControls(server, session, post)
        with tabs.add_tab("Scene"):
            self._obstacles = ObstacleControls(server, session, post)
        with tabs.add_tab("Limits"):
            self._nearest, self._gauges = gui.add_html(""), gui.add_html("")
        with tabs.add_tab("View"):
            self._view = ViewControls(gui, session, post, self._stage.has_visuals)
            if faults := self._stage.visual_faults:
                message = (
                    f"{len(faults)} links are drawn as collision bodies, as their visuals are unreadable: {faults[0]}"
                )
                gui.add_html(readouts.status("visuals", message, is_fault=True))
        with tabs.add_tab("File"):
            add_file_controls(gui, session, post, self._report_saving)
            self._saving = gui.add_html("")

    def _aim_camera(self) -> None:
        session, camera = self._session, self._server.initial_camera
        tools = [session.robot.fk(session.answer.goal, tool).position for tool in session.robot.tools.values()]
        middle = (session.reached.mean(axis=0) * (1, 1, 0) + np.mean(tools, axis=0)) / 2 + (0, 0, session.size / 8)
        height = 0.6 if np.ptp(session.reached[:, 2]) else 1.5
        camera.look_at, camera.position = middle, middle + session.size * np.array([0.4, -1.05, height])

    def _post(self, key: str, change: Callable[[], object]) -> None:
        """A later change replaces one that is still waiting, so a drag never builds a queue."""
        with self._lock:
            self._posted.pop(key, None)
            self._posted[key] = change
            self._wake.set()

    def _clicked(self, name: str) -> None:
        """A second click lets go of an obstacle, which brings the target's handle back."""
        self._post("select", lambda: self._session.select(None if self._session.obstacle == name else name))

    def _pressed(self, button: str) -> None:
        again = button == "Reset" or (button == "Play" and self._time >= self._session.answer.duration)
        self._time, self._playing = 0.0 if again else self._time, button == "Play"

    def _scrubbed(self, percent: float) -> None:
        self._time, self._playing = percent / 100 * self._session.answer.duration, False

    def _report_saving(self, save: Callable[[], str]) -> None:
        try:
            self._saving.content = readouts.status("saved", save(), is_fault=False)
        except MotionError as error:
            self._saving.content = readouts.status("saved", f"Not saved: {error}.", is_fault=True)

    def _say(self, message: str, is_fault: bool) -> None:
        self._status.content = readouts.status("status", message, is_fault, lines=3)

    def _serve(self) -> None:
        # A plan that is still running when the next change arrives is given up.
        abandoned.set(self._wake)
        last, changed = time.monotonic(), set[str]()
        while not self._closed.is_set():
            is_moving = self._playing or self._session.watcher is not None
            self._wake.wait(_FRAME_SECONDS if is_moving else None)
            with self._lock:
                self._wake.clear()
                posted, self._posted = self._posted, {}
            now = time.monotonic()
            self._time, last = self._time + (now - last) * self._speed.value * self._playing, now
            try:
                changed = set(posted) | (changed if self._session.is_stale else set())
                if not self._closed.is_set():
                    self._respond(posted, changed)
            except MotionError as error:
                self._say(f"{error}.", is_fault=True)
            except Exception as error:  # the page must outlive one bad frame, or a watched function that fails
                log.exception("the viewer could not answer")
                self._session.watcher, self._playing = None, False
                self._say(f"The viewer could not answer: {error!r}", is_fault=True)

    def _respond(self, posted: dict[str, Callable[[], object]], changed: set[str]) -> None:
        """`changed` has the keys of the widgets that the user is at, which are left as the user has them."""
        session, shown, refusal = self._session, self._session.answer, None
        for key in (key for key in posted if key not in _PLAYBACK):
            try:
                posted[key]()
            except MotionError as error:
                refusal = error
        session.watch()
        if not (posted or changed or self._playing or session.answer is not shown):
            return
        if changed - _PLAYBACK - {"save", "look", "select", "end"} and "save" not in changed:
            self._saving.content = ""
        if session.is_stale:
            self._say("Planning…", is_fault=False)
            session.refresh()
            if self._wake.is_set() and session.answer.is_fault:
                session.answer, session.is_stale = shown, True
                return
        if session.answer is not shown:
            self._time, self._playing = (
                session.answer.duration if shown.is_live or session.answer.is_live else 0.0,
                False,
            )
        for key in (key for key in posted if key in _PLAYBACK):
            posted[key]()
        if self._time >= session.answer.duration:
            self._time, self._playing = session.answer.duration, False
        goes_on = shown.is_live and session.answer.is_live and time.monotonic() < self._drawn_at + _REMAP_SECONDS
        if changed - _PLAYBACK or (session.answer is not shown and not goes_on):
            session.refresh()
            self._draw(changed)
        else:
            self._draw_arm()
        if "time" not in changed:
            self._slider.value = (
                round(100 * self._time / session.answer.duration, 1) if session.answer.duration else 0.0
            )
        if refusal:
            self._say(f"That change was not made: {refusal}.", is_fault=True)

    def _draw(self, changed: set[str]) -> None:
        session, question, answer = self._session, self._session.question, self._session.answer
        motion = None if answer.is_live else answer.trajectory
        poses = poses_along(motion, _TRACE_POINTS) if motion else answer.pose_at(self._time)[None]
        self._panel = MapPanel(session.map, answer, poses, self._view.search.value)
        self._usage, self._drawn_at = usage_of(answer, session.space), time.monotonic()
        self._names = answer.names_in(session.space)
        marks = [(name, motion.at(at)) for name, at in motion.marks] if motion and not answer.stages else []
        with self._server.atomic():
            self._stage.show_goal(answer.goal, answer.goal_usable, visible=bool((answer.goal != answer.start).any()))
            self._stage.show_trace(*((poses, marks) if self._view.trace.value else (poses[:1], [])))
            self._stage.show_tool_path(question.path_in_the_world)
            for controls in (self._ends, self._obstacles, self._view):
                controls.show(changed | set(self._posted))
            self._straight.value = question.straight
            self._straight.visible = not (question.problem.path or question.problem.program)
            self._key.content = readouts.key(leaves_the_map(session.robot, question.joints, poses))
            self._draw_arm()
            self._say(answer.message, answer.is_fault)

    def _draw_arm(self) -> None:
        session, answer = self._session, self._session.answer
        q, space = answer.pose_at(self._time), answer.space_at(self._time, session.space)
        pairs = nearest_pairs(space, q)
        red = answer.touching if self._time >= answer.duration else frozenset()
        with self._server.atomic():
            if answer.commanded:
                red = frozenset(pair.link for pair in pairs if pair and not pair.distance)
                self._stage.show_goal(
                    answer.commanded.at(self._time), usable=True, visible=answer.commanded is not answer.trajectory
                )
            if answer.is_live:
                self._usage = usage_of(answer, session.space)
                self._say(answer.message, answer.is_fault)
            self._stage.show_scene(space, self._names)
            self._stage.show_arm(space, q, red, self._view.bodies.value)
            self._stage.show_nearest((pairs[0] or pairs[1]) if self._view.nearest.value else None)
            self._map.content = self._panel.html(q)
            self._nearest.content = readouts.nearest(*pairs)
            self._gauges.content = readouts.gauges(session.robot.joint_names, self._usage, self._time)
