"""Keeping a simulation's `Moving` obstacles on their courses."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from robots.drivers.mujoco_sim.building import STEP
from robots.geometry.moving import Moving
from robots.geometry.pose import trusted_pose
from robots.geometry.shapes import Shape


class Carrying:
    """A loose obstacle leaves its course for good once two links press on it at once, or it is `let_go`."""

    def __init__(self, model: Any, scene: Mapping[str, Shape], loose: Collection[str]) -> None:
        moving = {name: shape for name, shape in scene.items() if isinstance(shape, Moving)}
        self._model, self._courses = model, {model.body(f"obstacle/{name}").id: one for name, one in moving.items()}
        self._loose = {model.body(f"obstacle/{name}").id for name in loose}
        self._links = {body for body in range(model.nbody) if model.body(body).name.startswith("link/")}
        # The seconds since time zero, and those for which the courses are yet to stand still.
        self.time = self.pause = 0.0

    def let_go(self, body: int) -> None:
        self._courses.pop(body, None)

    def before_step(self, data: Any) -> None:
        paused = min(self.pause, STEP)
        now, self.time, self.pause = self.time, self.time + STEP - paused, self.pause - paused
        for body, course in list(self._courses.items()):
            if body in self._loose and self._is_pinched(data, body):
                self.let_go(body)
                continue
            here, there = course.pose_at([now, self.time]).matrix
            quaternion = np.roll(trusted_pose(here).xyzw, 1)
            if body not in self._loose:
                self._model.body_pos[body], self._model.body_quat[body] = here[:3, 3], quaternion
                continue
            joint, turn = data.joint(int(self._model.body_jntadr[body])), here[:3, :3].T @ there[:3, :3]
            spin = (turn - turn.T)[[2, 0, 1], [1, 2, 0]] / 2
            joint.qpos, joint.qvel = (
                np.append(here[:3, 3], quaternion),
                np.append(there[:3, 3] - here[:3, 3], spin) / STEP,
            )

    def _is_pinched(self, data: Any, body: int) -> bool:
        pairs = self._model.geom_bodyid[data.contact.geom]
        return len(self._links.intersection(pairs[(pairs == body).any(axis=1)].ravel().tolist())) > 1
