"""RRT-Connect (Kuffner and LaValle, 2000): the planners, and the memory that their kernels work in."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from cspace.collision.thread_memory import JobMemory
from cspace.constraints.projection import new_projector, spacing_for
from cspace.path import JointPath
from cspace.space import Space, validator_of
from cspace.validation.swept import swept_by
from planners.errors import NoRouteError
from planners.goals.arguments import checked_seed
from planners.goals.deadline import Deadline
from planners.goals.ends import Goal, checked_ends, explain_blocking
from planners.goals.pose_goal import PoseGoal
from planners.goals.proving import found_path
from planners.inverse_kinematics.damped_least_squares import SolverState, new_state
from planners.inverse_kinematics.goal_sets import SLICES_BEFORE_WIDENING, solved_ends
from planners.inverse_kinematics.sampling import RANGE
from planners.inverse_kinematics.solver import IkSolver
from planners.search.manifold import search_along
from planners.search.obstruction import obstruction
from planners.search.retraction import new_retractor
from planners.search.rrt_connect_kernels import MAX_NEW_NODES, NO_ROUTE, Search, search_a_slice
from planners.search.tree import NO_PARENT, enlarged, new_tree
from robots.arguments import explains_arguments
from robots.errors import Cause
from robots.model.configuration import Configuration
from robots.model.robot import joint_space_of
from robots.values import FloatArray

_FIRST_CAPACITY = 4096
# Half way through its timeout, a search spends up to half of what is left on the cause, and then goes on. A shorter
# timeout than this is a control loop's, and goes wholly to the search.
_MIN_TIMEOUT_TO_EXPLAIN, _MAX_SECONDS_TO_EXPLAIN = 0.1, 5.0
# A slice of work takes about 10 ms.
_SLICES_OF_A_TRIAL = 30
_most_slices = ContextVar("most_slices", default=math.inf)


@contextmanager
def on_trial(is_trial: bool = True) -> Iterator[None]:
    """For one of several ways to a result. Its searches give up by their work, so that no clock decides."""
    token = _most_slices.set(_SLICES_OF_A_TRIAL if is_trial else _most_slices.get())
    try:
        yield
    finally:
        _most_slices.reset(token)


@explains_arguments
def rrt_connect(space: Space, start: Configuration, goal: Goal, *, seed: int = 0, timeout: float = 10.0) -> JointPath:
    """A proven path from `start` to the goal, or to any of a list of goals. It is not shortened.

    `timeout` is in seconds.

    Examples:
        >>> planners.rrt_connect(plane, [1, 0], [-1, 0]).waypoints[-1].tolist()
        [-1.0, 0.0]
    """
    deadline, seed = Deadline(timeout), checked_seed(seed)
    return cast(JointPath, connect(*_nearest_ends(space, start, goal, seed, deadline), seed, deadline))


@explains_arguments
def rrt(space: Space, start: Configuration, goal: Goal, *, seed: int = 0, timeout: float = 10.0) -> JointPath:
    """Like `rrt_connect`, with one tree that grows from the start. It is slower, and is here to compare with.

    Examples:
        >>> planners.rrt(plane, [1, 0], [-1, 0], timeout=5).waypoints[-1].tolist()
        [-1.0, 0.0]
    """
    deadline, seed = Deadline(timeout), checked_seed(seed)
    return cast(JointPath, connect(*_nearest_ends(space, start, goal, seed, deadline), seed, deadline, one_tree=True))


def _nearest_ends(
    space: Space, start: Configuration, goal: Goal, seed: int, deadline: Deadline
) -> tuple[Space, FloatArray]:
    def has_route(rows: FloatArray) -> bool:
        return connect(*checked_ends(space, start, rows), seed, deadline, slices=SLICES_BEFORE_WIDENING) is not None

    return solved_ends(space, start, goal, seed, deadline, has_route)


def connect(
    space: Space,
    ends: FloatArray,
    seed: int,
    deadline: Deadline,
    *,
    one_tree: bool = False,
    bound: float = math.inf,
    slices: float = math.inf,
) -> JointPath | None:
    """Search between checked ends, drawing only poses that a route of length `bound` could pass.

    It gives None only if it has a number of `slices` of work, and uses them up.
    """
    route = _route(space, ends, seed, deadline, one_tree, bound, slices)
    return None if route is None else found_path(swept_by(validator_of(space), route), space)


def _route(
    space: Space, ends: FloatArray, seed: int, deadline: Deadline, one_tree: bool, bound: float, slices: float
) -> FloatArray | None:
    validator = validator_of(space)
    jobs, addresses = validator.jobs, validator.addresses
    search = search_for(space, len(ends), jobs)

    def a_slice(search: Search, begin: bool) -> int:
        if validator.narrowest is None:
            return search_a_slice(*addresses, search.address, ends, seed, one_tree, bound, begin)
        projector, spacing = new_projector(~search.inactive), spacing_for(validator.narrowest)
        return search_along(*addresses, search.address, projector.address, ends, seed, spacing, begin)

    with jobs:
        count = a_slice(search, True)
        if count <= 0:
            pauses = Pauses(space, ends, deadline, slices)
            while search_on := pauses.after(search, count):
                search = search_on
                if (count := a_slice(search, False)) > 0:
                    break
        return search.route[:count].copy() if count > 0 else None


@dataclass
class Pauses:
    """What happens between the slices of one search. One that is not limited to some `slices` explains its failure."""

    space: Space
    ends: FloatArray
    deadline: Deadline
    slices: float
    found: Cause | None = None
    done: int = 0

    def after(self, search: Search, outcome: int) -> Search | None:
        """The search to go on with, or None if its slices are used up."""
        space, ends, deadline, is_short = self.space, self.ends, self.deadline, self.slices < math.inf
        self.done += 1
        if is_short and (self.done >= self.slices or outcome == NO_ROUTE):
            return None
        if not is_short and self.done >= _most_slices.get():
            fault = replace(explain_blocking(space, ends), kind="no route")
            raise NoRouteError(f"a short search found no route; one may still exist. {fault}", cause=fault)
        if not is_short and self.found is None and (outcome == NO_ROUTE or self._is_time_to_explain()):
            seconds = max(min(deadline.left / 2, _MAX_SECONDS_TO_EXPLAIN), 1e-9)
            self.found = obstruction(space, ends, _short_search, Deadline(seconds))
        if outcome == NO_ROUTE:
            fault = replace(explain_blocking(space, ends, self.found), kind="no route")
            raise NoRouteError(f"there is no route, as only one joint can move. {fault}", cause=fault)
        sizes = search.from_start.count, search.from_goals.count
        progress = f"{sizes[0]:,} poses reached from the start and {sizes[1]:,} from the goal"
        deadline.check_search(space, ends, progress, self.found)
        return _enlarged(search) if max(sizes) + MAX_NEW_NODES >= len(search.from_start.q) else search

    def _is_time_to_explain(self) -> bool:
        return self.deadline.seconds >= _MIN_TIMEOUT_TO_EXPLAIN and self.deadline.left < self.deadline.seconds / 2


def _short_search(space: Space, ends: FloatArray, deadline: Deadline, slices: int) -> FloatArray | None:
    return _route(space, ends, 0, deadline, False, math.inf, slices)


def search_for(space: Space, end_count: int, jobs: JobMemory) -> Search:
    """The memory for a search, from the validator's `jobs`. Take it first, then use it in a `with` block of them."""
    validator, robot = validator_of(space), space.robot
    # Robots that differ only in these share their tables.
    key = robot.tool, joint_space_of(robot).active_key
    search = jobs.reuse(Search, key, lambda: _new_search(space))
    if validator.constraints and validator.cones:
        search = search.replaced(projector=_projector(space), projects=True)
    while end_count > 2 and end_count + MAX_NEW_NODES > len(search.route) // 2:
        search = _enlarged(search)
    return search


def last_trees(space: Space) -> FloatArray:
    """The first edges that this thread's last search in a space like this grew, shaped (edge, 2, joint)."""
    search, edges = search_for(space, 2, validator_of(space).jobs), []
    for tree in (search.from_start, search.from_goals):
        parents = tree.nodes["parent"][: tree.count]
        edges.append(np.stack([tree.q[parents], tree.q[: tree.count]], axis=1)[parents != NO_PARENT])
    return np.concatenate(edges)


def _projector(space: Space) -> SolverState:
    """A solver that turns a pose well into the space's narrowest cone, wherever that takes the tool."""
    cone = min(validator_of(space).cones, key=lambda cone: cone.angle)
    goal = PoseGoal((0, 0, 0), direction=cone.direction, axis=cone.axis, link=cone.link, angle_tolerance=cone.angle / 2)
    return IkSolver(space.robot, goal).weigh(angle=1.0, position=0.0).state


def _new_search(space: Space) -> Search:
    robot = space.robot
    joints, (retractor, retraction_length) = len(robot.joint_names), new_retractor(robot)
    return Search(
        retractor=retractor,
        retraction_length=retraction_length,
        from_start=new_tree(_FIRST_CAPACITY, joints),
        from_goals=new_tree(_FIRST_CAPACITY, joints),
        inactive=~joint_space_of(robot).active,
        projector=new_state(robot, robot.tool),
        box=np.empty(joints, RANGE),
        sample=np.empty(joints),
        waypoint=np.empty(joints),
        route=np.empty((2 * _FIRST_CAPACITY, joints)),
        random=np.empty(1, np.uint64),
    )


def _enlarged(search: Search) -> Search:
    route = np.empty((2 * len(search.route), search.route.shape[1]))
    return search.replaced(from_start=enlarged(search.from_start), from_goals=enlarged(search.from_goals), route=route)
