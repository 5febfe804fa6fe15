"""The nearest pairs at a pose, and how much of its limits a motion uses."""

from dataclasses import dataclass

import numpy as np

from cspace.loads import dynamics_fault, dynamics_with
from cspace.space import Space, validator_of
from cspace.validation.validator import Distance
from planners.view.answer import Answer
from robots.values import FloatArray

# Measuring costs more the further it looks, so it looks further only while it has found no obstacle. In metres.
REACHES = (0.03, 0.15, 1.0)
_SAMPLES = 400


def nearest_pairs(space: Space, q: FloatArray) -> tuple[Distance | None, Distance | None]:
    """The nearest pair with an obstacle in it, and the nearest of the robot's own that is at least as near."""
    for within in REACHES:
        pairs = space.distances(q, within)
        if any(pair.other in space.scene for pair in pairs) or (pairs and not space.scene):
            break
    outer, own = ([pair for pair in pairs if (pair.other in space.scene) == wanted] for wanted in (True, False))
    return next(iter(outer), None), next(iter(own), None)


@dataclass(frozen=True)
class Usage:
    """Fractions of each joint's limits at some times; NaN where a limit or a value is not known."""

    times: FloatArray
    speeds: FloatArray
    efforts: FloatArray
    # Where the efforts come from, or why there are none.
    note: str

    def row_at(self, time: float) -> int:
        return int(np.abs(self.times - time).argmin())


def usage_of(answer: Answer, first: Space) -> Usage:
    robot, motion = first.robot, answer.trajectory
    times = np.linspace(0, answer.duration, _SAMPLES if answer.duration and not answer.is_live else 2)
    # At its very end a motion is at rest, which a live arm is not.
    inside = times.clip(0, np.nextafter(answer.duration, 0))
    q, speeds, accelerations = (
        motion.at(inside, order) if motion else np.tile(answer.start * (not order), (len(times), 1))
        for order in range(3)
    )
    efforts, note = np.full(q.shape, np.nan), "Torques are of the rigid-body model, with no friction."
    if answer.commanded and motion:
        note = "This recording holds no torques." if answer.efforts is None else "Torques are as the arm measured them."
        if answer.efforts is not None:
            efforts = answer.efforts[np.minimum(motion.times.searchsorted(times), len(answer.efforts) - 1)]
    elif fault := dynamics_fault(robot, {}):
        note = f"No torques: {fault}."
    else:
        for began, space in answer.stages or [(0.0, first)]:
            held, later = validator_of(space).held, times >= began
            if later.any():
                efforts[later] = dynamics_with(robot, held).efforts(q[later], speeds[later], accelerations[later])
            if any(load.mass is None for load in held.values()):
                note = "Torques leave out the held object, which has no mass."
    return Usage(times, _fractions(speeds, robot.max_velocity), _fractions(efforts, robot.max_effort), note)


def _fractions(values: FloatArray, limits: FloatArray) -> FloatArray:
    return np.abs(values) / np.where(np.isfinite(limits), limits, np.nan)
