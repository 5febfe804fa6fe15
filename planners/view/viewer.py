"""The interactive viewer."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import logging
import threading
import time
from typing import Any, Self

import numpy as np

from cspace.space import Space
from planners.view.controls import ON_GRID, Controls
from planners.view.exploring import Answer, Question
from planners.view.map_panel import MapPanel, in_display_units
from planners.view.stage import Stage
from robots.errors import ModelError, MotionError
from robots.model.robot import joint_space_of
from robots.values import FloatArray

log = logging.getLogger("cspace.view")

_FRAME_SECONDS = 1 / 30
_TRACE_POINTS = 150
# These change what is shown, and leave the question as it is.
_PASSIVE = frozenset({"button", "time", "look", "end", "choice", "click", "axes"})


class Viewer:
    """A page on this machine, at `url`, that is served until `close`. `planners.show` makes one."""

    def __init__(self, question: Question, answer: Answer | None, port: int) -> None:
        try:
            import viser
        except ImportError:
            raise ModelError("the viewer needs an extra: pip install viser") from None
        self._question, self._first = question, answer
        self._cells = question.map()
        self._answer = answer or question.answer(self._cells)
        self._tool: FloatArray = question.space.robot.fk(question.goal).position
        # viser prints a banner, and this library prints nothing.
        with contextlib.redirect_stdout(io.StringIO()):
            self._server = viser.ViserServer("127.0.0.1", port, "cspace", verbose=False)
        self.url = f"http://127.0.0.1:{self._server.get_port()}"
        self._server.gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
        self._server.gui.main_panel.dock_right()
        self._posted: dict[str, Any] = {}
        self._wake, self._closed, self._lock = threading.Event(), threading.Event(), threading.Lock()
        self._time, self._playing = 0.0, False
        self._stage = Stage(self._server.scene, question.space, lambda name: self._post("click", name))
        self._controls = Controls(self._server, question, self._aim_camera(question.space), self._post)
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

    def _aim_camera(self, space: Space) -> float:
        """Gives the size of the arm's workspace."""
        robot, camera = space.robot, self._server.initial_camera
        reached = robot.fk(
            np.random.default_rng(0).uniform(*joint_space_of(robot).finite_range, (200, len(robot.lower)))
        ).position
        size = max(float(np.linalg.norm(reached - robot.base.position, axis=1).max()), 0.1)
        middle = (robot.base.position + self._tool) / 2 + (0, 0, size / 8)
        camera.look_at, camera.position = (
            middle,
            middle + size * np.array([0.35, -0.85, 0.5 if np.ptp(reached[:, 2]) else 1.2]),
        )
        return size

    def _post(self, key: str, value: Any) -> None:
        """A later value replaces one that is still waiting, so a drag never builds a queue."""
        with self._lock:
            self._posted[key] = value
        self._wake.set()

    def _serve(self) -> None:
        last = time.monotonic()
        while self._wake.wait(_FRAME_SECONDS if self._playing else None) or self._playing:
            self._wake.clear()
            if self._closed.is_set():
                return
            with self._lock:
                posted, self._posted = self._posted, {}
            now = time.monotonic()
            self._time, last = self._time + (now - last) * self._controls.speed.value * self._playing, now
            try:
                self._respond(posted)
            except MotionError as error:
                self._controls.say(str(error), good=False)
            except Exception:  # the page must outlive one bad frame
                log.exception("the viewer could not answer")

    def _respond(self, posted: dict[str, Any]) -> None:
        for key, value in posted.items():
            self._question = self._changed(key, value)
        if posted.keys() - {"button", "time"}:
            self._cells = self._question.map(self._cells)
            if posted.keys() - _PASSIVE or ("axes" in posted and self._answer is not self._first):
                self._answer, self._time, self._playing = self._question.answer(self._cells), 0.0, False
            self._draw(set(posted))
        duration = self._answer.trajectory.duration if self._answer.trajectory else 0.0
        if "time" in posted:
            self._time, self._playing = posted["time"] / 100 * duration, False
        if button := posted.get("button"):
            again = button == "Reset" or (button == "Play" and self._time >= duration)
            self._time, self._playing = 0.0 if again else self._time, button == "Play"
        if self._time >= duration:
            self._time, self._playing = duration, False
        self._draw_arm()
        if "time" not in posted:
            self._controls.show_time(self._time / duration if duration else 0.0)

    def _changed(self, key: str, value: Any) -> Question:
        question, controls, robot = self._question, self._controls, self._question.space.robot
        kind = key.removeprefix("dragged ").partition(" ")[0]
        if kind == "goal":
            self._tool = np.array(value, float)
            return question.with_tool_at(self._tool)
        if kind == "obstacle" and (name := controls.obstacle):
            scene = question.space.scene
            return dataclasses.replace(
                question, space=question.space.with_scene(scene | {name: scene[name].moved(value)})
            )
        if kind == "joint":
            joint, ends = int(key.partition(" ")[2]), {"goal": question.goal.copy(), "start": question.start.copy()}
            value = value / in_display_units(1.0, robot.units[joint])
            ends[controls.end.value][joint] = np.clip(value, robot.lower[joint], robot.upper[joint])
            self._tool = robot.fk(ends["goal"]).position
            return dataclasses.replace(question, start=ends["start"], goal=ends["goal"], unreachable=None)
        if kind == "click":
            controls.choose(value)
        settings = {
            "straight": {"straight": value},
            "planner": {"on_grid": value == ON_GRID},
            "axes": {"joints": controls.joints},
        }
        return dataclasses.replace(question, **settings.get(kind, {}))

    def _draw(self, changed: set[str]) -> None:
        question, answer, controls, motion = self._question, self._answer, self._controls, self._answer.trajectory
        poses = motion.at(np.linspace(0, motion.duration, _TRACE_POINTS)) if motion else question.start[None]
        self._panel = MapPanel(self._cells, question.goal, answer, poses, controls.show_search.value)
        with self._server.atomic():
            self._stage.show_goal(
                question.goal, answer.goal_usable, visible=bool((question.goal != question.start).any())
            )
            self._stage.show_trace(poses if controls.show_trace.value else poses[:0])
            controls.show(question, self._tool, changed)
            controls.say(answer.message, good=bool(motion) and not answer.touching)
            self._draw_arm()

    def _draw_arm(self) -> None:
        answer, motion = self._answer, self._answer.trajectory
        q = motion.at(self._time) if motion else self._question.start
        space = [self._question.space, *(space for began, space in answer.stages if began <= self._time)][-1]
        ended = not motion or self._time >= motion.duration
        with self._server.atomic():
            self._stage.show_arm(space, q, answer.touching if ended else frozenset())
            self._controls.map.content = self._panel.html(q)
