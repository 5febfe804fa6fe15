"""Drawing a session's answer: in the left panel, under Limits, and in 3D."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from planners.programs.steps.any_order import each_step
from planners.programs.steps.edit_scene import EditScene
from planners.programs.steps.place import Place
from planners.view.map_choice import leaves_the_map
from planners.view.page import readouts
from planners.view.page.guides import constraints_in_words
from planners.view.page.map_panel import MapPanel
from planners.view.page.stage import Label, Stage
from planners.view.page.timeline import playhead, timeline
from planners.view.readings import GaveWay, nearest_pairs, usage_of, where_margins_gave_way
from planners.view.session import Session
from robots.geometry.moving import at_time_zero
from robots.geometry.shapes import Shape

# A trace has so many points for each second, within these bounds.
_TRACE_RATE, _TRACE_POINTS = 60, (300, 3000)
# With no motion to time them by, courses are drawn for so many seconds.
_COURSE_SECONDS = 3.0


class Display:
    """`shows` says which of the things that can be hidden are drawn."""

    def __init__(self, server: Any, stage: Stage, session: Session) -> None:
        self._server, self._stage, self._session = server, stage, session
        self._title = server.gui.add_html("")
        server.gui.add_html(readouts.status("note", session.opening.note, is_fault=True))
        self._status, self._timeline, self._playhead, self._map, self._key = (server.gui.add_html("") for _ in range(5))
        self.gave_way: list[GaveWay] = []

    def add_limits(self) -> None:
        self._rules, self._nearest, self._gauges = (self._server.gui.add_html("") for _ in range(3))

    def say(self, message: str, is_fault: bool) -> None:
        self._status.content = readouts.status("status", message, is_fault, lines=3)

    def draw(self, time: float, shows: Mapping[str, bool]) -> None:
        session, stage, answer = self._session, self._stage, self._session.answer
        motion, path = None if answer.is_live else answer.trajectory, session.question.path_in_the_world
        count = min(max(int(_TRACE_RATE * answer.duration), _TRACE_POINTS[0]), _TRACE_POINTS[1])
        times = np.linspace(0, answer.duration, count) if motion else np.array([time])
        poses, self._panel = answer.poses_at(times), MapPanel(session.map, answer, times, shows["search"])
        self._usage, self._names = usage_of(answer, session.space), answer.names_in(session.space)
        self.gave_way = where_margins_gave_way(answer, session.space)
        has_marks = motion and shows["trace"] and not (answer.stages or session.program or answer.schedule)
        self._marks: list[Label] = [
            (name, session.robot.fk(answer.pose_at(at)).position)
            for name, at in (motion.marks if motion and has_marks else ())
        ]
        # Where a job ends says little, and an arm there would hide what it has put down.
        is_job = bool(session.program or session.question.problem.pick or answer.schedule) and not answer.is_fault
        has_ghost, placed = bool((answer.goal != answer.start).any()) and not is_job, self._object_at_its_target()
        stage.show_goal(answer.goal, answer.goal_usable, has_ghost)
        stage.show_object_goal(placed, answer.goal_usable)
        stage.show_trace(poses if shows["trace"] else poses[:1])
        stage.show_tool_path(path)
        stage.show_courses(session.space.scene.moving.values(), motion.duration if motion else _COURSE_SECONDS)
        stage.show_gave_way([one.point for one in self.gave_way if one.point is not None])
        constraints = constraints_in_words(session.space)
        in_use = dict.fromkeys(("arm", "goal", "free"), True) | {
            "route": motion,
            "trees": shows["search"] and answer.edges is not None,
            "ghost": (has_ghost or placed) and answer.goal_usable and not answer.commanded,
            "commanded": answer.commanded,
            "unusable": not answer.goal_usable,
            "touching": answer.touching or answer.commanded,
            "trace": motion and shows["trace"],
            "path": path,
            "nearest": shows["nearest"],
            "constraint": constraints,
            "course": session.space.scene.moving,
            "gave way": self.gave_way,
            "selected": session.obstacle is not None,
        }
        leaves = None if answer.schedule else leaves_the_map(session.robot, session.question.joints, poses)
        self._key.content = readouts.key([name for name, used in in_use.items() if used], leaves)
        explanation = readouts.OF_PROGRESS if answer.schedule else "" if session.program else readouts.OF_JOINTS
        self._title.content = readouts.heading(session.opening.title, explanation)
        self._timeline.content = timeline(session.program, answer, session.step, self.gave_way)
        interlocks = answer.schedule.interlocks if answer.schedule else ()
        self._rules.content = readouts.rules(constraints, interlocks, self.gave_way)
        self.draw_instant(time, shows)
        self.say(answer.message, answer.is_fault)

    def _object_at_its_target(self) -> Shape | None:
        session, step = self._session, self._session.step
        name = step.obstacle if isinstance(step, Place) else session.question.problem.pick.get("name", "")
        added = [one.shapes for one in each_step(session.program) if isinstance(one, EditScene)]
        shape = next(
            (shapes[name] for shapes in (session.space.scene, session.space.held, *added) if shapes.get(name)), None
        )
        target = session.target if shape and session.end == "goal" else None
        return at_time_zero(shape).moved(target.placement) if shape and target else None

    def draw_instant(self, time: float, shows: Mapping[str, bool]) -> None:
        session, stage, answer = self._session, self._stage, self._session.answer
        q, space = answer.pose_at(time), answer.space_at(time, session.space)
        pairs = nearest_pairs(space, q)
        red = answer.touching if time >= answer.duration else frozenset()
        named = {session.obstacle, session.question.problem.pick.get("name"), *space.held}
        named |= set(session.step.obstacles if session.step else ())
        with self._server.atomic():
            if answer.commanded:
                red = frozenset(pair.link for pair in pairs if pair and pair.distance <= 0)
                stage.show_goal(answer.commanded.at(time), True, visible=answer.commanded is not answer.trajectory)
            if answer.is_live:
                self._usage = usage_of(answer, session.space)
                self.say(answer.message, answer.is_fault)
            stage.show_scene(space, self._names)
            stage.show_arm(space, q, red, shows["bodies"])
            stage.show_selected(session.obstacle)
            stage.show_labels(
                self._marks, set(filter(None, named)), (pairs[0] or pairs[1]) if shows["nearest"] else None
            )
            self._map.content = self._panel.html(answer, time)
            self._playhead.content = playhead(session.program, answer, time)
            self._nearest.content = readouts.nearest(*pairs)
            self._gauges.content = readouts.gauges(session.robot.joint_names, self._usage, time)
