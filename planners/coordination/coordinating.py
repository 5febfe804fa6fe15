"""From each arm's own job to a schedule."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from cspace.space import Space
from planners.coordination.axes import Axis, step_for
from planners.coordination.corridor import Corridor
from planners.coordination.interlocks import Interlock, fewest
from planners.coordination.jobs import read_jobs
from planners.coordination.legs import Legs
from planners.coordination.objects import Objects
from planners.coordination.pair_map import PairMap
from planners.coordination.precedence import After, precedences
from planners.coordination.refusals import check_ends, no_order
from planners.coordination.routes import Maps, route_through
from planners.coordination.schedule import Schedule, make_schedule
from planners.errors import NoRouteError, RejectedMotionError
from planners.goals.arguments import checked_space
from planners.goals.deadline import Deadline
from planners.programs.program import Program
from robots.arguments import explains_arguments
from robots.errors import listed
from robots.trajectory.trajectory import Trajectory
from robots.values import IntArray


@explains_arguments
def coordinate(
    space: Space,
    jobs: Mapping[str, Trajectory | Program],
    *,
    after: After | None = None,
    timeout: float = 60.0,
) -> Schedule:
    """Let two to eight arms do their own jobs at once, with interlocks that keep them apart under any delay.

    No path is changed: an arm only waits. If waiting cannot do it, the error says which arm is in the way, and where.

    Args:
        space: The cell, as it is when the jobs begin.
        jobs: For each group of the robot, a motion or a program that was planned with that group as `joints=`.
        after: Steps that may begin only once another arm's has ended, as in `{("right", "glue"): ("left", "place")}`.
            Each is given by its name or its number, and may come after a list of them. An `Output` has ended once its
            handler has returned.
        timeout: In seconds.

    Examples:
        >>> facing = robots.load("panda", base=robots.Pose((0.7, 0, 0), rpy=(0, 0, np.pi)))
        >>> cell, aside = cspace.Space(robots.combine({"a": arm, "b": facing})), [1.5, *start[1:]]
        >>> jobs = {name: planners.plan(cell, aside * 2, [-1.5, *start[1:]], joints=name) for name in "ab"}
        >>> print(*planners.coordinate(cell, jobs).interlocks)
        'b' may not pass ... s until 'a' has reached ... s
    """
    deadline, own = Deadline(timeout), read_jobs(checked_space(space), jobs)
    objects, step = Objects(space, own), step_for(own)
    axes = [Axis(job, objects, step) for job in own]
    order, pairs = precedences(own, objects, {} if after is None else after), itertools.combinations(range(len(own)), 2)
    maps = {(i, j): PairMap(space, objects, [axes[i], axes[j]], order) for i, j in pairs}
    for pair in maps.values():
        check_ends(pair)
    legs = {job.name: Legs(job.motion, space.robot.max_acceleration) for job in own}
    while True:
        route = _route(maps, axes, deadline)
        corridors = {arms: Corridor(pair, route[:, arms]) for arms, pair in maps.items()}
        if not all([corridor.prove(deadline) for corridor in corridors.values()]):
            continue
        staircases = [
            [
                Interlock(own[arms[side]].name, at, own[arms[1 - side]].name, until)
                for at, until in corridor.corners(side)
            ]
            for arms, corridor in corridors.items()
            for side in (0, 1)
        ]
        interlocks, timing = fewest(staircases, legs)
        if timing.stuck:
            raise RejectedMotionError(f"the schedule has a deadlock: {'; '.join(sorted(map(str, timing.stuck)))}")
        if not any([_spoils_a_pace(axis, legs[axis.job.name], interlocks) for axis in axes]):
            return make_schedule(space, own, after or {}, legs, interlocks, timing)


def _route(maps: Maps, axes: Sequence[Axis], deadline: Deadline) -> IntArray:
    """The longest job goes first, as it can least afford to wait."""
    sizes = [len(axis) for axis in axes]
    order = sorted(range(len(axes)), key=lambda arm: -sizes[arm])
    for room in (1, 0):
        if (route := route_through(maps, sizes, order, room, deadline)) is not None:
            return route
    for arms, pair in maps.items():
        if len(axes) == 2 or route_through({(0, 1): pair}, [sizes[arm] for arm in arms], (0, 1), 0, deadline) is None:
            raise no_order(pair)
    for turn, way in itertools.product(range(len(order)), (-1, 1)):
        if (route := route_through(maps, sizes, (order[turn:] + order[:turn])[::way], 0, deadline)) is not None:
            return route
    raise NoRouteError(
        f"each two of {listed(axis.job.name for axis in axes)} can pass each other, but no order was found for all of "
        "them; begin and end each job where it is out of the others' way"
    )


def _spoils_a_pace(axis: Axis, legs: Legs, interlocks: Sequence[Interlock]) -> bool:
    """Whether a stop or a restart would slow a stretch that has a tool speed. The arm then no longer waits there."""
    paced, is_spoilt = [segment for segment in axis.job.motion.segments if segment.tool_speed], False
    for at in (one.at for one in interlocks if one.arm == axis.job.name and paced):
        first, last = legs.ramp(at, True).clock.sources[0], legs.ramp(at, False).clock.sources[-1]
        for segment in paced:
            if first < segment.end - 1e-6 and segment.start + 1e-6 < last:
                axis.forbid_waiting(min(at, segment.start) - 1e-6, max(at, segment.end) + 1e-6)
                is_spoilt = True
    return is_spoilt
