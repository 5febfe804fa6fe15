"""The viewer's widgets and drag handles. Each only posts a change, which the viewer's own thread then makes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from planners.view.obstacles import KINDS, sizes_of
from planners.view.page.map_panel import display_unit, in_display_units
from planners.view.page.stage import put
from planners.view.session import DEGREE_DECIMALS, LENGTH_DECIMALS, Session
from robots.geometry.pose import Pose, rpy_of
from robots.model.robot import joint_space_of

# Takes a key, and the change to make. A later change with the same key replaces one that is still waiting.
Post = Callable[[str, Callable[[], object]], None]

_PLANNERS = {"The problem's own": "own", "A* on the map": "astar", "RRT-Connect": "rrt_connect"}
_ORIENTATIONS = {"Any": "any", "Direction of its axis": "direction", "Exactly this": "pose"}
_NO_OBSTACLE = "(none)"
_LENGTH_STEP, _DEGREE_STEP = 10.0**-LENGTH_DECIMALS, 10.0**-DEGREE_DECIMALS


def _label_of(choices: dict[str, str], value: str) -> str:
    return next(label for label, own in choices.items() if own == value)


class _PoseWidgets:
    """A position, an orientation, and a handle in the 3D view that drags both."""

    def __init__(self, server: Any, name: str, size: float, post: Post, edit: Callable[..., None]) -> None:
        self._name = name
        self.position = server.gui.add_vector3(f"{name} (m)", (0.0, 0.0, 0.0), step=_LENGTH_STEP)
        hint = "Turns about the world's x, y and z axes, in that order"
        self.turns = server.gui.add_vector3(f"{name} rpy (deg)", (0.0, 0.0, 0.0), step=_DEGREE_STEP, hint=hint)
        self.handle = server.scene.add_transform_controls(f"/{name}", size / 5, depth_test=False)
        wire(self.position, post, f"{name} position", lambda value: edit(position=value))
        wire(self.turns, post, f"{name} turns", lambda value: edit(degrees=value))

        def dragged(event: Any) -> None:
            pose = Pose(event.target.position, xyzw=np.roll(event.target.wxyz, -1))
            post(f"{name} handle", partial(edit, pose.position, np.degrees(rpy_of(pose.rotation))))

        self.handle.on_update(dragged)

    def show(self, pose: Pose | None, changed: set[str]) -> None:
        self.position.visible = self.turns.visible = self.handle.visible = pose is not None
        if pose and f"{self._name} position" not in changed:
            self.position.value = tuple((pose.position.round(LENGTH_DECIMALS) + 0.0).tolist())
        if pose and f"{self._name} turns" not in changed:
            self.turns.value = tuple((np.degrees(rpy_of(pose.rotation)).round(DEGREE_DECIMALS) + 0.0).tolist())
        if pose and f"{self._name} handle" not in changed:
            put(self.handle, pose)


def wire(widget: Any, post: Post, key: str, edit: Callable[[Any], object] = lambda _: None) -> Any:
    # viser calls a coroutine at once, and so in order. A change that no client made is the viewer's own.
    async def changed(event: Any) -> None:
        if event.client:
            post(key, partial(edit, event.target.value))

    (widget.on_click if hasattr(widget, "on_click") else widget.on_update)(changed)
    return widget


class EndControls:
    """The start and the goal."""

    def __init__(self, server: Any, session: Session, post: Post) -> None:
        gui, robot, self._session = server.gui, session.robot, session
        tools = list(dict.fromkeys([robot.tool, *robot.tools.values()]))
        self._end = gui.add_dropdown("Edit the", ("goal", "start"))
        self._tool = gui.add_dropdown("Tool", tools, visible=len(tools) > 1)
        for widget in (self._end, self._tool):
            wire(widget, post, "end", lambda _: session.select_end(self._end.value, self._tool.value))
        self._note = gui.add_html("")
        self._pose = _PoseWidgets(server, "Target", session.size, post, session.aim)
        self._orientation = gui.add_dropdown("Orientation", list(_ORIENTATIONS))
        wire(self._orientation, post, "orientation", lambda label: session.aim(orientation=_ORIENTATIONS[label]))
        self._sliders = []
        for joint, (name, unit) in enumerate(zip(robot.joint_names, robot.units, strict=True)):
            low, high = in_display_units(np.array(joint_space_of(robot).finite_range)[:, joint], unit).round(1).tolist()
            slider = gui.add_slider(f"{name} ({display_unit(unit)})", low, high, 0.1, low)
            self._sliders.append(wire(slider, post, f"joint {joint}", partial(self._slid, joint, unit)))

    def _slid(self, joint: int, unit: str, value: float) -> None:
        self._session.set_joint(joint, float(value / in_display_units(1.0, unit)))

    def show(self, changed: set[str]) -> None:
        session, question, robot = self._session, self._session.question, self._session.robot
        has_target, has_joints = question.has_target(session.end), session.end == "start" or question.has_goal
        note = "The target is where the object is set down." if has_target else "This problem's path is in its file."
        self._note.content = "" if has_joints else f'<div style="padding:2px 12px;font-size:12px">{note}</div>'
        self._pose.show(session.target.pose if has_target else None, changed)
        # Only one handle is in the 3D view at a time, or it would be hard to tell which is which.
        self._pose.handle.visible = has_target and session.obstacle is None and not session.answer.commanded
        self._orientation.visible = has_target
        self._orientation.value = _label_of(_ORIENTATIONS, session.target.orientation)
        q = np.where(robot.wraps, joint_space_of(robot).difference(0 * session.q, session.q), session.q)
        for joint, (slider, unit) in enumerate(zip(self._sliders, robot.units, strict=True)):
            slider.visible = has_joints
            if f"joint {joint}" not in changed:
                slider.value = round(float(np.clip(in_display_units(q[joint], unit), slider.min, slider.max)), 1)


class ObstacleControls:
    def __init__(self, server: Any, session: Session, post: Post) -> None:
        gui, self._session = server.gui, session
        self._labels: dict[str, str] = {}
        self._chosen = gui.add_dropdown("Obstacle", [_NO_OBSTACLE], hint="Or click one in the 3D view")
        wire(self._chosen, post, "select", lambda label: session.select(self._labels.get(label)))
        self._note = gui.add_html(
            '<div style="padding:2px 12px;font-size:12px">It comes from another file; edit it there.</div>'
        )
        self._pose = _PoseWidgets(server, "Place", session.size, post, session.place)
        self._sizes = {
            "size": gui.add_vector3("Size (m)", (0.0, 0.0, 0.0), step=_LENGTH_STEP),
            "radius": gui.add_number("Radius (m)", 0.0, step=_LENGTH_STEP),
            "length": gui.add_number("Length (m)", 0.0, step=_LENGTH_STEP),
        }
        for key, widget in self._sizes.items():
            wire(widget, post, key, partial(session.resize, key))
        self._delete = wire(gui.add_button("Delete"), post, "delete", lambda _: session.delete())
        with gui.add_folder("A new obstacle"):
            kind, name = gui.add_dropdown("Shape", list(KINDS)), gui.add_text("Name", "")

            def add(_: object) -> None:
                session.add(kind.value, name.value)
                name.value = ""

            wire(gui.add_button("Add"), post, "add", add)

    def show(self, changed: set[str]) -> None:
        session, shape = self._session, self._session.shape
        # Numbers keep each choice distinct from the first, whatever an obstacle is called.
        self._labels = {f"{number}. {name}": name for number, name in enumerate(session.space.scene, start=1)}
        if self._chosen.options != (options := (_NO_OBSTACLE, *self._labels)):
            self._chosen.options = options
        self._chosen.value = _NO_OBSTACLE if session.obstacle is None else _label_of(self._labels, session.obstacle)
        self._note.visible, self._delete.visible = session.obstacle is not None and not shape, bool(shape)
        self._pose.show(shape.at if shape else None, changed)
        sizes = sizes_of(shape) if shape else {}
        for key, widget in self._sizes.items():
            widget.visible = key in sizes
            if key in sizes and key not in changed:
                widget.value = tuple(sizes[key].tolist()) if key == "size" else sizes[key]


class ViewControls:
    """The map, the planner, and what is drawn."""

    def __init__(self, gui: Any, session: Session, post: Post, has_visuals: bool) -> None:
        self._session, question = session, session.question
        self._planner = gui.add_dropdown("Planner", list(_PLANNERS))
        wire(self._planner, post, "planner", lambda label: session.set_option("planner", _PLANNERS[label]))
        self._axes = [gui.add_dropdown(label, session.robot.joint_names) for label in ("Map across", "Map up")]
        self._axes[1].visible = len(question.joints) > 1
        for axis in self._axes:
            wire(axis, post, "axes", lambda _: session.set_map_joints(tuple(a.value for a in self._axes if a.visible)))
        hint = "What the planner checks, in place of the makers' visual meshes"
        self.bodies = wire(gui.add_checkbox("Collision bodies", False, visible=has_visuals, hint=hint), post, "look")
        self.search, self.trace, self.nearest = (
            wire(gui.add_checkbox(label, True), post, "look")
            for label in ("The search", "The tool's trace", "Nearest pair")
        )

    def show(self, changed: set[str]) -> None:
        question = self._session.question
        self._planner.value, self._planner.visible = _label_of(_PLANNERS, question.planner), question.has_goal
        for axis, joint in zip(self._axes, () if "axes" in changed else question.joints, strict=False):
            axis.value = joint


def add_file_controls(gui: Any, session: Session, post: Post, report: Callable[[Callable[[], str]], None]) -> None:
    """`report` runs a job, and shows what it says or raises."""
    top = session.opening.origin.top
    name = gui.add_text("File name", f"{Path(top.path).stem}-edited.yaml" if top else "cell.yaml")
    wire(gui.add_button("Save as a problem file"), post, "save", lambda _: report(partial(session.save, name.value)))
    wire(
        gui.add_button("Back to the file" if top else "Back to the beginning"),
        post,
        "back",
        lambda _: session.go_back(),
    )
