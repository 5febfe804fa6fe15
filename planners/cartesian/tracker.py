"""Following a tool path greedily, each pose solved from the last; and saying why that comes to a dead end."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cspace.space import Space, validator_of
from cspace.validation.explanations import explain_pose, pose_along
from cspace.validation.validator import MotionValidator
from planners.cartesian.tool_path import CartesianPath
from planners.errors import PlanningError, UnreachableError
from planners.inverse_kinematics.solutions import ik
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import Targets
from robots.errors import Cause, listed
from robots.model.robot import Robot, joint_space_of
from robots.values import BoolArray, FloatArray

# A node may use this fraction of the deviation. The solver is exact where it can be, so only an arm that has too few
# joints, or is at a singularity, does.
NODE_ROOM = 0.8
# The most that a joint moves between two nodes, in radians. A step that needs more is halved, down to this many metres.
MAX_STEP, MIN_LENGTH = 0.3, 1e-6
ITERATIONS = 16
# The least and the greatest weight of a joint, which says how readily it moves.
_JOINT_WEIGHTS = 0.05, 1.5
# Whether the path leaves the arm's reach is judged this many metres on from a dead end.
_LOOK_AHEAD = 0.005


class Nodes(NamedTuple):
    """Places along a tool path, and a configuration for each."""

    s: FloatArray
    q: FloatArray


class DeadEndError(Exception):
    """A path cannot be followed past `s`. Each caller has its own words for that place."""

    def __init__(self, s: float, cause: Cause, q: FloatArray) -> None:
        super().__init__(cause.message)
        self.s, self.cause, self.q = float(s), cause, q

    def explained(self, where: str) -> PlanningError:
        kinematic = self.cause.kind in ("position", "out of reach", "orientation", "singularity")
        return (UnreachableError if kinematic else PlanningError)(
            f"{where}: {self.cause.message}", self.q, cause=self.cause
        )


class Tracker:
    """Inverse kinematics along one path."""

    def __init__(self, robot: Robot, path: CartesianPath) -> None:
        self.robot, self.path, self.weights = robot, path, joint_space_of(robot).weights
        self.solver = IkSolver(robot, path.goal_at(0.0))
        # Where there is a choice, a slow joint moves less.
        speeds = np.nan_to_num(robot.max_velocity, posinf=1.0)
        self.joint_weights = np.clip(speeds / np.median(speeds * self.weights), *_JOINT_WEIGHTS)
        self.solver.state.joint_weights = self.joint_weights
        self._stops = frozenset(path.stops.tolist())

    def solve(self, seeds: FloatArray, s: float, target: Targets) -> tuple[FloatArray, BoolArray]:
        """Each seed moved to the one target, which is the path's at `s`; and whether it got there."""
        solver, tolerances = self._solver_at(s)
        q, errors = solver.solve_each(seeds, target, iterations=ITERATIONS)
        return q, (errors / tolerances).max(axis=1) <= 1

    def solutions(
        self, near: FloatArray, s: float, attempts: int, seed: int, free_in: MotionValidator | None = None
    ) -> FloatArray:
        """The postures at `s`, as `IkSolver.solutions` finds them."""
        (solver, tolerances), target = self._solver_at(s), self.path.at(np.array([s]))
        return solver.solutions(
            near, range(attempts), seed=seed, targets=target, tolerances=tolerances, free_in=free_in, spacing=0.0
        ).q

    def _solver_at(self, s: float) -> tuple[IkSolver, FloatArray]:
        """With the tolerances there. Where the tool stops, it must also meet the pose's own."""
        path, place = self.path, np.array([s])
        tolerances = NODE_ROOM * path.deviations_at(place)[0]
        if s not in self._stops:
            return self.solver, tolerances
        tolerances = np.minimum(tolerances, path.table.tolerances[path.pose_nearest(place)[0]])
        return self.solver.like(path.goal_at(s, tolerances)), tolerances

    def project(self, seeds: FloatArray, s: FloatArray) -> tuple[FloatArray, BoolArray]:
        """Each seed moved to the path at its own `s`, and whether it got there."""
        q, errors = self.solver.solve_each(seeds, self.path.at(s), iterations=ITERATIONS)
        return q, (errors / self.path.deviations_at(s)).max(axis=1) <= NODE_ROOM

    def used(self, q: FloatArray, s: FloatArray) -> FloatArray:
        """For each row, the fraction of the allowed deviation by which it misses the path at its own `s`."""
        return (self.solver.solve_each(q, self.path.at(s), iterations=0)[1] / self.path.deviations_at(s)).max(axis=1)

    def sizes(self, changes: FloatArray) -> FloatArray:
        """How far the joint that moves most does so, in radians."""
        return (np.abs(changes) * self.weights).max(axis=-1)

    def track(self, start: FloatArray, places: FloatArray, check_time: Callable[[], None] = lambda: None) -> Nodes:
        """From `start`, which is at the first of the places, as far as it gets with no jump."""
        s, q, targets = [float(places[0])], [start], self.path.at(places)
        ahead = [(float(places[row]), targets.only(slice(row, row + 1))) for row in range(len(places) - 1, 0, -1)]
        while ahead:
            check_time()
            found, solved = self.solve(q[-1][None], *ahead[-1])
            if solved[0] and self.sizes(found[0] - q[-1]) <= MAX_STEP:
                s.append(ahead.pop()[0])
                q.append(found[0])
            elif ahead[-1][0] - s[-1] > MIN_LENGTH:
                middle = (ahead[-1][0] + s[-1]) / 2
                ahead.append((middle, self.path.at(np.array([middle]))))
            else:
                break
        return Nodes(np.array(s), np.array(q))

    def dead_end(self, space: Space, nodes: Nodes) -> DeadEndError:
        """The first collision along the nodes, or else why the arm cannot go on from the last."""
        if (block := validator_of(space).first_block_on(nodes.q)) is None:
            return DeadEndError(nodes.s[-1], self._why_stuck(float(nodes.s[-1]), nodes.q[-1]), nodes.q[-1])
        pose, s = pose_along(nodes.q, block.position), np.interp(block.position, np.arange(len(nodes.s)), nodes.s)
        return DeadEndError(s, explain_pose(space, pose), pose)

    def _why_stuck(self, s: float, q: FloatArray) -> Cause:
        robot, link = self.robot, self.path.table.link
        pinned = self.solver.active & ((q - robot.lower < 1e-3) | (robot.upper - q < 1e-3))
        if pinned.any():
            names, first = np.array(robot.joint_names)[pinned].tolist(), pinned.argmax()
            limit = float(min(robot.lower[first], robot.upper[first], key=lambda limit: abs(limit - q[first])))
            message = f"joint {listed(names)} is at its limit"
            return Cause("position", message, names[0], value=float(q[first]), limit=limit)
        beyond = min(s + _LOOK_AHEAD, self.path.length)
        tolerances = NODE_ROOM * self.path.deviations_at(np.array([beyond]))[0]
        if beyond == self.path.length:
            tolerances = np.minimum(tolerances, self.path.table.tolerances[-1])
        try:
            ik(robot, self.path.goal_at(beyond, tolerances), q)
        except UnreachableError as error:
            why = "its orientation is unreachable" if error.kind == "orientation" else "it is out of reach"
            return Cause(error.kind, f"beyond that {why}", link=link)
        return replace(SINGULARITY, link=link)


SINGULARITY = Cause(
    "singularity", "the arm is at a singularity there, and its joints would have to jump; start from another posture"
)
