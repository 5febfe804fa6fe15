"""The viewer's widgets and drag handles. Each only posts a change, which the viewer's own thread then makes."""

import html
from collections.abc import Callable
from typing import Any

import numpy as np

from planners.view.exploring import Question
from planners.view.map_panel import display_unit, in_display_units
from robots.model.robot import joint_space_of
from robots.values import FloatArray

Post = Callable[[str, Any], None]
ON_GRID, BY_TREES = "A* on the map", "RRT-Connect"
_NO_OBSTACLE = "(none)"


class Controls:
    def __init__(self, server: Any, question: Question, size: float, post: Post) -> None:
        gui, robot, self._post = server.gui, question.space.robot, post
        self._status, self.map = gui.add_html(""), gui.add_html("")
        gui.add_button_group("Motion", ("Play", "Pause", "Reset")).on_click(
            lambda event: post("button", event.target.value)
        )
        self._time = self._wired("time", gui.add_slider("Time (%)", 0.0, 100.0, 0.1, 0.0))
        self.speed = gui.add_slider("Speed", 0.05, 1.0, 0.05, 1.0)
        self._wired("straight", gui.add_checkbox("Straight move", False))
        self._goal = self._wired("goal", gui.add_vector3("Goal (m)", (0.0, 0.0, 0.0), step=0.001))
        # Numbers keep each choice distinct from the first, whatever an obstacle is called.
        self._obstacles = {f"{number}. {name}": name for number, name in enumerate(question.space.scene, start=1)}
        self._chosen = self._wired("choice", gui.add_dropdown("Obstacle", [_NO_OBSTACLE, *self._obstacles]))
        self._place = self._wired(
            "obstacle", gui.add_vector3("Its place (m)", (0.0, 0.0, 0.0), step=0.001, visible=False)
        )
        with gui.add_folder("Joints"):
            self.end = self._wired("end", gui.add_dropdown("Of the", ("goal", "start")))
            self._sliders = [
                self._wired(f"joint {joint}", gui.add_slider(f"{name} ({display_unit(unit)})", low, high, 0.1, low))
                for joint, (name, unit) in enumerate(zip(robot.joint_names, robot.units, strict=True))
                for low, high in [
                    in_display_units(np.array(joint_space_of(robot).finite_range)[:, joint], unit).round(1).tolist()
                ]
            ]
        with gui.add_folder("Map and search"):
            self._axes = [
                self._wired("axes", gui.add_dropdown(label, robot.joint_names, initial_value=joint))
                for label, joint in zip(("Across", "Up"), question.joints, strict=False)
            ]
            self._wired("planner", gui.add_dropdown("Planner", (ON_GRID, BY_TREES)))
            self.show_search = self._wired("look", gui.add_checkbox("Show the search", True))
            self.show_trace = self._wired("look", gui.add_checkbox("Show the tool's trace", True))
        self._handles = {}
        for key in ("goal", "obstacle"):
            self._handles[key] = server.scene.add_transform_controls(
                f"/{key}", size / 4, disable_rotations=True, depth_test=False
            )
            self._handles[key].on_update(lambda event, key=key: post(f"dragged {key}", event.target.position))

    def _wired(self, key: str, widget: Any) -> Any:
        # A change that no client made is the viewer's own.
        widget.on_update(lambda event: event.client and self._post(key, event.target.value))
        return widget

    @property
    def obstacle(self) -> str | None:
        return self._obstacles.get(self._chosen.value)

    def choose(self, name: str) -> None:
        self._chosen.value = next((label for label, own in self._obstacles.items() if own == name), _NO_OBSTACLE)

    @property
    def joints(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(dropdown.value for dropdown in self._axes))

    def show(self, question: Question, tool: FloatArray, changed: set[str]) -> None:
        """What the user is changing is left as they have it."""
        robot, name = question.space.robot, self.obstacle
        self._place.visible = self._handles["obstacle"].visible = name is not None
        places = [("goal", self._goal, tool)] + (
            [("obstacle", self._place, question.space.scene[name].at.position)] if name else []
        )
        for key, widget, position in places:
            if key not in changed:
                widget.value = tuple((position.round(3) + 0.0).tolist())
            if f"dragged {key}" not in changed:
                self._handles[key].position = position.copy()
        q = question.goal if self.end.value == "goal" else question.start
        q = np.where(robot.wraps, joint_space_of(robot).difference(0 * q, q), q)
        for joint, (slider, unit) in enumerate(zip(self._sliders, robot.units, strict=True)):
            if f"joint {joint}" not in changed:
                slider.value = round(float(np.clip(in_display_units(q[joint], unit), slider.min, slider.max)), 1)

    def show_time(self, fraction: float) -> None:
        self._time.value = round(100 * fraction, 1)

    def say(self, message: str, good: bool) -> None:
        colour = "#1b5e20" if good else "#b00020"
        style = f"padding:4px 12px;font-size:13px;min-height:3.6em;white-space:pre-wrap;color:{colour}"
        self._status.content = f'<div id="cspace-status" role="status" style="{style}">{html.escape(message)}</div>'
