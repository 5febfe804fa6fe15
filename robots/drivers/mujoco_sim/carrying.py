"""Keeping a simulation's `Moving` obstacles on their courses."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from robots.drivers.mujoco_sim.building import STEP
from robots.geometry.moving import Moving, delay_between
from robots.geometry.shapes import Shape
from robots.values import FloatArray

_STEPS_AT_ONCE = 250
# A loose obstacle rides on what is within so many metres of it, which is looked for once in so many steps.
_RIDES, _STEPS_TO_LOOK = 0.005, 25
# A geom's priority and the dimensions of its contacts. No friction, whatever it meets; and as a still geom is built.
_SLIPPERY, _USUAL = (3, 1), (0, 3)


class Carrying:
    """A loose obstacle leaves its course for good once two links press on it at once, or it is `let_go`."""

    def __init__(self, mujoco: Any, model: Any, scene: Mapping[str, Shape], loose: Collection[str]) -> None:
        moving = {name: shape for name, shape in scene.items() if isinstance(shape, Moving)}
        self._model, self._courses = model, {model.body(f"obstacle/{name}").id: one for name, one in moving.items()}
        self._loose = {model.body(f"obstacle/{name}").id for name in loose}
        self._links = {body for body in range(model.nbody) if model.body(body).name.startswith("link/")}
        # The steps since time zero, and those for which the courses are yet to stand still.
        self.steps = self.pause = 0
        self._states: dict[int, FloatArray] = {}
        # Pairs of a loose geom, and a fixed one that it rides on.
        self._mujoco, self._rides = mujoco, set[tuple[int, int]]()

    def let_go(self, body: int) -> None:
        self._courses.pop(body, None)

    def seconds_until(self, later: Mapping[str, Moving]) -> float | None:
        """Until the obstacles are at the time zero of these courses; None if none is one of its own, put off."""
        courses = ((self._model.body(body).name.partition("/")[2], own) for body, own in self._courses.items())
        delays = (delay_between(own, later[name]) for name, own in courses if name in later)
        return next((delay - self.steps * STEP for delay in delays if delay is not None), None)

    def before_step(self, data: Any) -> None:
        row, is_running = self.steps % _STEPS_AT_ONCE, not self.pause
        if not row:
            self._states = {body: _states_of(course, self.steps) for body, course in self._courses.items()}
        if not self.steps % _STEPS_TO_LOOK and (self._rides or self._courses):
            self._let_slide(data)
        self.steps, self.pause = self.steps + is_running, max(self.pause - 1, 0)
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
        """A real belt goes along with its load. A still one would rub, and jam the load under a tool that touches it.

        So it has no friction until the load has been lifted off.
        """
        model, bodies = self._model, self._model.geom_bodyid
        riders = np.flatnonzero(np.isin(bodies, list(self._loose.intersection(self._courses)))).tolist()
        pairs = self._rides.union(itertools.product(riders, np.flatnonzero(model.body_weldid[bodies] == 0).tolist()))
        rides = {pair for pair in pairs if self._mujoco.mj_geomDistance(model, data, *pair, _RIDES, None) < _RIDES}
        for some, kind in ((self._rides, _USUAL), (rides, _SLIPPERY)):
            for _, geom in some:
                model.geom_priority[geom], model.geom_condim[geom] = kind
        self._rides = rides

    def _is_pinched(self, data: Any, body: int) -> bool:
        pairs = self._model.geom_bodyid[data.contact.geom]
        return len(self._links.intersection(pairs[(pairs == body).any(axis=1)].ravel().tolist())) > 1


def _states_of(course: Moving, first: int) -> FloatArray:
    """For some steps, a free joint's position and velocity. Its angular velocity is in the body's own frame."""
    poses = course.pose_at(STEP * (first + np.arange(_STEPS_AT_ONCE + 1)))
    here, there = poses[:-1], poses[1:]
    rates = np.hstack([there.position - here.position, (here.inverse() @ there).rotvec]) / STEP
    return np.hstack([here.position, np.roll(here.xyzw, 1, axis=1), rates])
