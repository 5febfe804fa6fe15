"""The tabs for the goal, the scene, the view and the file. Each change is made on the viewer's own thread."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from planners.errors import PlanningError
from planners.view.obstacles import KINDS, sizes_of
from planners.view.page import readouts
from planners.view.page.form import Form, Post, number_in, text_of
from planners.view.page.pose_controls import PoseControls
from planners.view.page.step_controls import NewStepControls, StepControls
from planners.view.question import End
from planners.view.session import BUT, Session
from robots.errors import MotionError
from robots.geometry.moving import Moving
from robots.model.robot import joint_space_of

_ENDS: tuple[End, ...] = ("goal", "start")
_PLANNERS = {"own": "The problem's own", "astar": "A* on the map", "rrt_connect": "RRT-Connect"}
_ORIENTATIONS = {"any": "Any", "direction": "Direction of its axis", "pose": "Exactly this"}


class EndControls:
    """The start; and the goal, or the selected step."""

    def __init__(self, server: Any, form: Form, session: Session, post: Post) -> None:
        gui, robot, self._session = server.gui, session.robot, session
        self._tools = list(dict.fromkeys([robot.tool, *robot.tools.values()]))
        self._end = form.choice("end", "Edit the", lambda row: session.select_end(_ENDS[row], session.link))
        self._tool = form.choice("tool", "Tool", lambda row: session.select_end(session.end, self._tools[row]))
        # For a lone goal it matters least, and comes last.
        first = NewStepControls(form, session) if session.program else None
        self._note = gui.add_html("")
        self._step = StepControls(form, session)
        self.pose = PoseControls(server.scene, form, post, "Target", session.size, session.aim)
        self._orientation = form.choice(
            "orientation", "Orientation", lambda row: session.aim(orientation=list(_ORIENTATIONS)[row])
        )
        self._units = ["deg" if unit == "rad" else "m" for unit in robot.units]
        self._sliders = [
            form.slider(f"joint {joint}", f"{name} ({unit})", partial(self._slid, joint), partial(self._typed, joint))
            for joint, (name, unit) in enumerate(zip(robot.joint_names, self._units, strict=True))
        ]
        self._new_step = first or NewStepControls(form, session)

    def _scale(self, joint: int) -> float:
        return float(np.degrees(1.0)) if self._units[joint] == "deg" else 1.0

    def _slid(self, joint: int, fraction: float) -> None:
        low, high = np.array(joint_space_of(self._session.robot).finite_range)[:, joint] * self._scale(joint)
        value = round(low + fraction * (high - low), 1 if self._units[joint] == "deg" else 4)
        self._session.set_joint(joint, value / self._scale(joint))

    def _typed(self, joint: int, text: str) -> None:
        robot, value, unit = self._session.robot, number_in(text, self._units[joint]), self._units[joint]
        low, high = robot.lower[joint], robot.upper[joint]
        if not low - 1e-4 <= value <= high + 1e-4:
            ends = " to ".join(text_of(end * self._scale(joint), 2 if unit == "deg" else 4) for end in (low, high))
            raise PlanningError(f"{robot.joint_names[joint]!r} goes from {ends} {unit}, and not to {text.strip()}")
        self._session.set_joint(joint, value)

    def show(self) -> None:
        session, robot, target = self._session, self._session.robot, self._session.target
        has_ends = not session.question.jobs
        self._end.choose(["steps" if session.program else "goal", "start"], _ENDS.index(session.end), has_ends)
        self._tool.choose(self._tools, self._tools.index(session.link), has_ends and len(self._tools) > 1)
        self._note.content = readouts.text(self._advice())
        self._step.show()
        self._new_step.show()
        # Only one handle is in the 3D view at a time, or it would be hard to tell which is which.
        self.pose.show(target.pose if target else None, session.obstacle is None and not session.is_recording)
        chosen = list(_ORIENTATIONS).index(target.orientation) if target else 0
        self._orientation.choose(list(_ORIENTATIONS.values()), chosen, bool(target))
        joints, q, has_joints = joint_space_of(robot), session.q, session.has_joints
        q = np.where(robot.wraps, joints.difference(0 * q, q), q)
        low, high = joints.finite_range
        for joint, fraction in enumerate((q - low) / np.maximum(high - low, 1e-9)):
            text = text_of(float(q[joint]) * self._scale(joint), 1 if self._units[joint] == "deg" else 4)
            self._sliders[joint].show(f"{fraction:.3f}", text, visible=has_joints)

    def _advice(self) -> str:
        session = self._session
        if session.question.jobs:
            return "The arms' jobs are not edited here. Edit the scene, and they are coordinated again."
        if session.program and session.end == "goal":
            if not session.step:
                return "Click a step on the timeline to edit it."
            return "" if session.target or session.step.is_passive else "The rest of this step is edited in its file."
        if session.has_joints:
            return ""
        return "The target is where the object is set down." if session.target else "This path is edited in its file."


class ObstacleControls:
    def __init__(self, server: Any, form: Form, session: Session, post: Post) -> None:
        gui, self._session = server.gui, session
        self._chosen = form.choice(
            "select", "Obstacle", lambda row: session.select(self._chosen.options[row] if row else None)
        )
        self._note = gui.add_html("")
        self.pose = PoseControls(server.scene, form, post, "Place", session.size, session.place)
        self._sizes = {
            key: form.texts(key, f"{key.title()} (m)", partial(self._resize, key), "xyz" if key == "size" else [""])
            for key in ("size", "radius", "length")
        }
        self._delete = form.buttons("delete", {"Delete": session.delete})
        gui.add_html('<div class="cs-heading">A new obstacle</div>')
        self._new: dict[str, Any] = {"kind": 0, "name": ""}
        self._kind = form.choice("kind", "Shape", lambda row: self._new.update(kind=row))
        self._name = form.texts("name", "Name", lambda _, text: self._new.update(name=text), hint="optional")
        form.buttons("add", {"Add": self._add})

    def _add(self) -> None:
        self._session.add(list(KINDS)[self._new["kind"]], self._new["name"])
        self._new["name"] = ""

    def _resize(self, key: str, index: int, text: str) -> None:
        value, shape = number_in(text, "m"), self._session.shape
        if not value > 0:
            raise PlanningError(f"a {key} must be more than zero, and not {text.strip()}")
        if shape and key in (sizes := sizes_of(shape)):
            self._session.resize(key, np.where(np.arange(3) == index, value, sizes[key]) if key == "size" else value)

    def show(self) -> None:
        session, shape, names = self._session, self._session.shape, list(self._session.space.scene)
        row = 0 if session.obstacle is None else names.index(session.obstacle) + 1
        self._chosen.choose(["(choose, or click one in 3D)", *names], row)
        note = "It moves. This is its place at time zero, and its course goes with it." * isinstance(shape, Moving)
        is_foreign = session.obstacle is not None and not shape
        self._note.content = readouts.text("It comes from another file; edit it there." if is_foreign else note)
        self._delete.show(visible=bool(shape))
        self.pose.show(shape.at if shape else None, True)
        sizes = sizes_of(shape) if shape else {}
        for key, fields in self._sizes.items():
            fields.show(*map(text_of, np.ravel(sizes.get(key, ())).tolist()), visible=key in sizes)
        self._kind.choose(list(KINDS), self._new["kind"])
        self._name.show(self._new["name"])


class ViewControls:
    """The map, the planner, and what is drawn."""

    def __init__(self, form: Form, session: Session, has_visuals: bool) -> None:
        self._session, self._has_visuals = session, has_visuals
        self._planner = form.choice("planner", "Planner", lambda row: session.set_option("planner", [*_PLANNERS][row]))
        self._axes = [
            form.choice(f"axis {axis}", label, partial(self._map, axis))
            for axis, label in enumerate(("Map across", "Map up"))
        ]
        labels = {
            "bodies": "Collision bodies",
            "search": "The search",
            "trace": "The tool's trace",
            "nearest": "Nearest pair",
        }
        self.shows = {key: key != "bodies" for key in labels}
        self._ticks = {key: form.checkbox(key, labels[key], partial(self.shows.__setitem__, key)) for key in labels}

    def _map(self, axis: int, row: int) -> None:
        self._session.set_map_axis(axis, self._session.map_choices[row])

    def show(self) -> None:
        session, question, names = self._session, self._session.question, self._session.map_choices
        has_planner = question.has_goal and not (session.is_recording or session.space.scene.moving)
        self._planner.choose(list(_PLANNERS.values()), list(_PLANNERS).index(question.planner), has_planner)
        for axis, name in zip(self._axes, session.map.joints, strict=False):
            axis.choose(names, names.index(name))
        for key, tick in self._ticks.items():
            tick.show("on" * self.shows[key], visible=key != "bodies" or self._has_visuals)


class FileControls:
    def __init__(self, gui: Any, form: Form, session: Session) -> None:
        top, self._session = session.opening.origin.top, session
        self._name = f"{Path(top.path).stem}-edited.yaml" if top else "cell.yaml"
        self._field = form.texts("file", "File name", lambda _, text: setattr(self, "_name", text))
        form.buttons("save", {"Save as a problem file": self._save})
        form.buttons("back", {"Back to the file" if top else "Back to the beginning": session.go_back})
        self._report, self._reported = gui.add_html(""), session.question.problem

    def _save(self) -> None:
        self._reported = self._session.question.problem
        try:
            said = self._session.save(self._name)
            self._report.content = readouts.status("saved", said, is_fault=BUT in said)
        except MotionError as error:
            self._report.content = readouts.status("saved", f"Not saved: {error}.", is_fault=True)

    def show(self) -> None:
        self._field.show(self._name)
        if self._reported is not self._session.question.problem:
            self._report.content = ""
