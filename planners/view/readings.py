"""The nearest pairs at a pose, where margins gave way, and how much of its limits a motion uses."""

from dataclasses import dataclass

import numpy as np

from cspace.collision.distances import Distance
from cspace.loads import dynamics_fault, dynamics_with
from cspace.space import Space, validator_of
from planners.coordination.schedule import jobs_of
from planners.programs.step import Step
from planners.view.answer import Answer
from robots.model.robot import joint_space_of
from robots.trajectory.proof import UNAVOIDABLE
from robots.values import FloatArray

# Measuring costs more the further it looks, so it looks further only while it has found no obstacle. In metres.
REACHES = (0.03, 0.15, 1.0)
_SAMPLES = 400
# Only so many of the places where a margin gave way are looked up, the closest first.
_MAX_GAVE_WAY = 24


def nearest_pairs(space: Space, q: FloatArray) -> tuple[Distance | None, Distance | None]:
    """The nearest pair with an obstacle in it, and the nearest of the robot's own that is at least as near."""
    for within in REACHES:
        pairs = validator_of(space).distances(q[None], within, with_depths=False)[0]
        if any(pair.other in space.scene for pair in pairs) or (pairs and not space.scene):
            break
    outer, own = ([pair for pair in pairs if (pair.other in space.scene) == wanted] for wanted in (True, False))
    return next(iter(outer), None), next(iter(own), None)


@dataclass(frozen=True)
class GaveWay:
    """The closest pair at a pose where margins gave way. `point` is between the two, if they are apart."""

    words: str
    time: float
    step: Step | None
    point: FloatArray | None


def where_margins_gave_way(answer: Answer, first: Space) -> list[GaveWay]:
    """In the order of their times, which are those of the nearest knots."""
    motion, found = answer.trajectory, dict[object, GaveWay]()
    if not motion:
        return []
    # A job's proof has the other arms where they start, so only its own joints tell when it is there.
    jobs = jobs_of(answer.schedule).values() if answer.schedule else ()
    proofs = [(job.motion.proof, list(job.columns)) for job in jobs] or [(motion.proof, list(range(len(motion.start))))]
    reliefs = [(relief, columns) for proof, columns in proofs if proof for relief in proof.reliefs]
    poses, joints = motion.at(motion.times), joint_space_of(first.robot)
    for relief, columns in sorted(reliefs, key=lambda one: one[0].margin):
        key = (relief.link, relief.other) if relief.reason == UNAVOIDABLE else relief.end
        if key in found or len(found) == _MAX_GAVE_WAY:
            continue
        knot = int(np.abs(joints.difference(poses, np.array(relief.end)))[:, columns].max(axis=1).argmin())
        time, names = float(motion.times[knot]), {relief.link, relief.other}
        pairs = answer.space_at(time, first).distances(poses[knot], relief.margin + REACHES[0])
        point = next(((one.point + one.other_point) / 2 for one in pairs if {one.link, one.other} == names), None)
        steps = (step for step, (start, end) in answer.times.items() if start < end and start <= time <= end + 1e-9)
        step = None if relief.reason == UNAVOIDABLE else next(steps, None)
        found[key] = GaveWay(str(relief), time, step, point)
    return sorted(found.values(), key=lambda one: one.time)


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
        # A tick that follows a late one is short, but the arm was still sent a whole tick's travel.
        spans = np.diff(motion.times)[motion.times.searchsorted(inside, "right") - 1]
        speeds = speeds * (spans / np.maximum(spans, answer.tick))[:, None]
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
