"""Judging goals and tool paths in any frame, with pinocchio's kinematics at 1 kHz."""

import itertools
from collections.abc import Sequence

import numpy as np
import pinocchio
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import cspace
import robots
from benchmarks.oracle import Oracle
from cspace.space import validator_of
from planners import PoseGoal
from robots.values import FloatArray

RATE = 1000
# A path is drawn as points this fraction of its deviations apart, which the verdict allows for.
_FINE = 0.05


def placed(oracle: Oracle, space: cspace.Space, frame: str | robots.Pose | None, q: FloatArray) -> FloatArray:
    """A matrix for each row."""
    if not isinstance(frame, str) or frame in space.scene:
        at = space.scene[frame].at if isinstance(frame, str) else frame or robots.Pose()
        return np.tile(at.matrix, (len(q), 1, 1))
    if load := validator_of(space).held.get(frame):
        return placed(oracle, space, load.link, q) @ load.shape.at.matrix
    index, matrices = oracle.model.getFrameId(frame, pinocchio.BODY), []
    for row in oracle.configuration(q):
        pinocchio.forwardKinematics(oracle.model, oracle.data, row)
        matrices.append(pinocchio.updateFramePlacement(oracle.model, oracle.data, index).homogeneous)
    return oracle.robot.base.matrix @ np.array(matrices)


def seen(oracle: Oracle, space: cspace.Space, goal: PoseGoal, q: FloatArray) -> FloatArray:
    """The goal's link in its frame."""
    return np.linalg.solve(
        placed(oracle, space, goal.frame, q), placed(oracle, space, goal.link or space.robot.tool, q)
    )


def _angles(goal: PoseGoal, rotations: FloatArray, turns: FloatArray) -> FloatArray:
    """Between these and what the goal asks for, once that has been turned by these rotation vectors."""
    if goal.pose:
        wanted = Rotation.from_rotvec(turns).as_matrix() @ goal.pose.rotation
        return np.arccos((((wanted * rotations).sum(axis=(1, 2)) - 1) / 2).clip(-1, 1))
    if goal.direction is None:
        return np.zeros(len(rotations))
    wanted = Rotation.from_rotvec(turns).apply(goal.direction.copy())
    return np.arccos((wanted * (rotations @ goal.axis)).sum(axis=1).clip(-1, 1))


def misses(oracle: Oracle, space: cspace.Space, goal: PoseGoal, q: FloatArray) -> FloatArray:
    """Metres and radians for each row."""
    poses = seen(oracle, space, goal, q)
    angles = _angles(goal, poses[:, :3, :3], np.zeros((len(q), 3)))
    return np.column_stack([np.linalg.norm(poses[:, :3, 3] - goal.position, axis=1), angles])


def goal_faults(oracle: Oracle, space: cspace.Space, goal: PoseGoal, q: FloatArray) -> list[str]:
    """It must hold at every row."""
    distance, angle = misses(oracle, space, goal, q).max(axis=0)
    is_met = distance <= goal.position_tolerance + 1e-9 and angle <= goal.angle_tolerance + 1e-7
    return [] if is_met else [f"{goal} is missed by {distance:.3g} m and {angle:.3g} rad"]


def _turn(first: PoseGoal, second: PoseGoal) -> FloatArray:
    if first.pose and second.pose:
        return Rotation.from_matrix(second.pose.rotation @ first.pose.rotation.T).as_rotvec()
    if first.direction is None or second.direction is None:
        return np.zeros(3)
    normal = np.cross(first.direction, second.direction)
    return normal * np.arctan2(sine := np.linalg.norm(normal), first.direction @ second.direction) / max(sine, 1e-300)


def path_faults(
    oracle: Oracle,
    space: cspace.Space,
    goals: Sequence[PoseGoal],
    motion: robots.Trajectory,
    deviations: tuple[float, float] = (0.001, 0.01),
    speed: float | None = None,
    begin: float = 0.0,
) -> list[str]:
    """The goals are all of one kind. A speed must hold from when it is first reached until it last is."""
    poses = seen(oracle, space, goals[0], motion.at(np.arange(begin, motion.duration, 1 / RATE)))
    least, tree = np.full(len(poses), np.inf), cKDTree(poses[:, :3, 3])
    for first, second in itertools.pairwise(goals):
        shift, turn = second.position - first.position, _turn(first, second)
        count = int((np.linalg.norm([shift, turn], axis=1) / deviations).max() / _FINE) + 2
        fractions = np.linspace(0, 1, count)[:, None]
        pairs = cKDTree(first.position + fractions * shift).sparse_distance_matrix(
            tree, deviations[0] * (1 + _FINE / 2), output_type="ndarray"
        )
        if len(pairs):
            np.minimum.at(least, pairs["j"], _angles(first, poses[pairs["j"], :3, :3], fractions[pairs["i"]] * turn))
    faults = goal_faults(oracle, space, goals[-1], motion.end[None])
    if (strays := least > deviations[1] * (1 + _FINE / 2)).any():
        faults.append(f"the path is left at {begin + strays.argmax() / RATE:.3f} s")
    if speed:
        speeds = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1) * RATE / speed
        kept = np.flatnonzero(speeds >= 0.99)
        if not len(kept) or speeds.max() > 1.01 or speeds[kept[0] : kept[-1] + 1].min() < 0.99:
            faults.append(f"{speed} m/s is not kept")
    return faults
