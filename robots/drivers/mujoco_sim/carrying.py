"""Keeping a simulation's `Moving` obstacles on their courses."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from robots.drivers.mujoco_sim.building import STEP
from robots.geometry.moving import Moving
from robots.geometry.shapes import Shape
from robots.values import FloatArray

_STEPS_AT_ONCE = 250
# A gripped obstacle has left what it rode on once it has not touched that for so many seconds.
_SECONDS_TO_LEAVE = 0.1
# A geom's priority and the dimensions of its contacts. No friction, whatever it meets; and as a still geom is built.
_SLIPPERY, _USUAL = (3, 1), (0, 3)


class Carrying:
    """A loose obstacle leaves its course for good once two links press on it at once, or it is `let_go`."""

    def __init__(self, model: Any, scene: Mapping[str, Shape], loose: Collection[str]) -> None:
        moving = {name: shape for name, shape in scene.items() if isinstance(shape, Moving)}
        self._model, self._courses = model, {model.body(f"obstacle/{name}").id: one for name, one in moving.items()}
        self._loose = {model.body(f"obstacle/{name}").id for name in loose}
        self._links = {body for body in range(model.nbody) if model.body(body).name.startswith("link/")}
        # The steps since time zero, and those for which the courses are yet to stand still.
        self.steps = self.pause = 0
        self._states: dict[int, FloatArray] = {}
        # When each loose body last touched each fixed geom that it rides on.
        self._rides: dict[tuple[int, int], float] = {}

    def let_go(self, body: int) -> None:
        self._courses.pop(body, None)

    def before_step(self, data: Any) -> None:
        row, is_running = self.steps % _STEPS_AT_ONCE, not self.pause
        if not row:
            self._states = {body: _states_of(course, self.steps) for body, course in self._courses.items()}
        self.steps, self.pause = self.steps + is_running, max(self.pause - 1, 0)
        if self._rides or not self._loose.isdisjoint(self._courses):
            self._let_slide(data)
        for body in list(self._courses):
            state = self._states[body][row]
            if body not in self._loose:
                self._model.body_pos[body], self._model.body_quat[body] = state[:3], state[3:7]
            elif self._is_pinched(data, body):
                self.let_go(body)
            else:
                joint = data.joint(int(self._model.body_jntadr[body]))
                joint.qpos, joint.qvel = state[:7], state[7:] * is_running

    def _let_slide(self, data: Any) -> None:
        """A real belt goes along with its load. A still one would rub, and jam the load under a tool that touches it."""
        model = self._model
        for own, other in np.vstack([data.contact.geom, data.contact.geom[:, ::-1]]).tolist():
            body, is_fixed = int(model.geom_bodyid[own]), not model.body_weldid[model.geom_bodyid[other]]
            if (body, other) in self._rides or (is_fixed and body in self._loose and body in self._courses):
                self._rides[body, other] = data.time
        for (body, geom), touched in list(self._rides.items()):
            has_left = body not in self._courses and data.time - touched > _SECONDS_TO_LEAVE
            model.geom_priority[geom], model.geom_condim[geom] = _USUAL if has_left else _SLIPPERY
            if has_left:
                del self._rides[body, geom]

    def _is_pinched(self, data: Any, body: int) -> bool:
        pairs = self._model.geom_bodyid[data.contact.geom]
        return len(self._links.intersection(pairs[(pairs == body).any(axis=1)].ravel().tolist())) > 1


def _states_of(course: Moving, first: int) -> FloatArray:
    """For some steps, a free joint's position and velocity. Its angular velocity is in the body's own frame."""
    poses = course.pose_at(STEP * (first + np.arange(_STEPS_AT_ONCE + 1)))
    here, there = poses[:-1], poses[1:]
    rates = np.hstack([there.position - here.position, (here.inverse() @ there).rotvec]) / STEP
    return np.hstack([here.position, np.roll(here.xyzw, 1, axis=1), rates])
