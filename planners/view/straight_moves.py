"""What would happen with no planner: straight moves in joint space, up to the first touch."""

from collections.abc import Iterable

import numpy as np

from cspace.space import Space, changed, validator_of
from cspace.validation.explanations import explain_pose, nearest_contacts
from cspace.validation.reliefs import with_reliefs
from cspace.validation.sweeps import first_block_of
from planners.programs.pick_plan import PickPlan
from planners.timing.polyline import trapezoid
from planners.view.answer import Answer
from robots.model.robot import joint_space_of
from robots.trajectory.editing import between, without_proof
from robots.trajectory.trajectory import Trajectory, joined
from robots.values import FloatArray

# A leg is a motion that stays as it is, or poses to go straight through; with its space, and a name for it.
Leg = tuple[Trajectory | FloatArray, Space, str]


def straight_through(space: Space, poses: FloatArray) -> Answer:
    return _played([(poses, space, "move")], poses[0], poses[-1])


def straight_pick(job: PickPlan) -> Answer:
    """The object is still picked up as planned, and is then carried straight."""
    legs: list[Leg] = [
        (np.array([leg.start, leg.end]) if step == "transport" else leg, job.spaces[step], step)
        for step, leg in job.steps.items()
    ]
    return _played(legs, job.trajectory.start, job.trajectory.end)


def _played(legs: Iterable[Leg], start: FloatArray, goal: FloatArray) -> Answer:
    motions: list[Trajectory] = []
    stages, enters_margin = [], False
    for leg, space, name in legs:
        stages.append((sum(motion.duration for motion in motions), space))
        if isinstance(leg, Trajectory):
            motions.append(without_proof(leg))
            continue
        robot, bare = space.robot, changed(space, margin=0.0, self_margin=0.0, margins={})
        # Within a longer job, a leg must end on the same turn of a continuous joint as the next begins.
        poses = joint_space_of(robot).unwound(leg) if name == "move" else leg
        move = trapezoid(poses, robot.max_velocity, robot.max_acceleration, joint_names=robot.joint_names)
        if (time := first_block_of(validator_of(bare), move)) is not None:
            motion, pose = joined([*motions, between(move, 0.0, time)]), move.at(time)
            message = f"The straight {name} stops at {motion.duration:.2f} s: {explain_pose(bare, pose)}."
            touching = frozenset(contact.link for _, contact in nearest_contacts(bare, pose))
            return Answer(message, start, goal, motion, is_fault=True, touching=touching, stages=tuple(stages))
        motions.append(move)
        enters_margin |= validator_of(with_reliefs(space, poses[0], poses[-1:])).first_block_on(poses) is not None
    message = "The straight move touches nothing" + (", but enters the margin." if enters_margin else ".")
    return Answer(message, start, goal, joined(motions), stages=tuple(stages))
