"""Where a robot should stand for a job."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cspace.collision.preparation import share_pairs
from cspace.space import Space, changed, validator_of
from planners.errors import PlanningError, PlanningTimeoutError
from planners.goals.deadline import Deadline
from planners.goals.ends import Goal
from planners.programs.choosing.items import sketched
from planners.programs.choosing.offers import NO_WAY
from planners.programs.choosing.search import Search, progress
from planners.programs.choosing.sites import START, Site, numbers_in_brief, surveyed, what_rules_out
from planners.programs.options import check_names
from planners.programs.program import Program, at_start, plan_program, read_steps
from planners.programs.step import Step
from planners.search.rrt_connect import on_trial
from robots.arguments import explains_arguments
from robots.geometry.pose import Pose, trusted_pose
from robots.geometry.shapes import Box
from robots.model.configuration import Configuration
from robots.model.robot import blueprint_of, with_base
from robots.values import FloatArray

# The effort with which a site is judged.
_A_GLANCE = 0.25
# The job is planned at the best sites until it has been at so many, or has failed at so many.
_PLANNED, _FAILED = 3, 12


@dataclass(frozen=True, eq=False)
class BestBase:
    """The `base` to give `robots.load`, the `space` with the robot there, and the `program` in that space.

    `sites` has each place that was tried: its `position`, its estimated `seconds`, and as `failures` the numbers of the
    steps that cannot be done from there, with -1 for the start.
    """

    base: Pose
    space: Space
    program: Program
    sites: tuple[Site, ...] = field(repr=False)
    _box: FloatArray = field(repr=False)

    def plot(self) -> Any:
        """A matplotlib figure of the cycle time over the region, and of which steps cannot be done from where."""
        from planners.programs.choosing.base_plot import plot_sites

        return plot_sites(list(self.sites), self._box, self.base.position, self.space.scene)


@explains_arguments
def best_base(
    space: Space,
    start: Configuration,
    steps: Sequence[Step | Goal | Pose],
    *,
    within: Box | ArrayLike,
    timeout: float = 120.0,
    **options: Any,
) -> BestBase:
    """Where in a box the robot should stand for the job to take the least time, with the program there.

    The result has the `base`, the `space` with the robot there, the `program`, and `plot()`. The robot keeps its
    orientation, and joint values stay as they are. Places are sampled, so a small spot that works may be missed.

    Args:
        within: The least and the greatest position of the base, which may share a height; or a `Box`, not turned.
        **options: As for `plan_program`. More `effort` also tries more places.

    Examples:
        >>> spots = planners.AnyOrder([planners.PoseGoal((0.8, y, 0)) for y in (-0.1, 0.1)])
        >>> found = planners.best_base(cspace.Space(two_links), [0, 1], [spots], within=[(0, 0, 0), (0.5, 0, 0)])
        >>> bool(found.base.position[0] > 0.25), len(found.program.order)
        (True, 2)
    """
    check_names("best_base", options)
    box, (numbered, layouts), deadline = _corners(within), read_steps(steps), Deadline(timeout)
    effort = at_start(space, start, numbered, options).options.effort

    found = dict[bytes, BestBase]()

    def planned_at(position: FloatArray) -> None:
        if position.tobytes() not in found:
            there = _standing_at(space, position, is_a_trial=False)
            program = plan_program(there, start, steps, timeout=max(deadline.left, 1e-9), **options)
            found[position.tobytes()] = BestBase(there.robot.base, there, program, (), box)

    def judge(position: FloatArray, done: float) -> Site:
        progress.info("trying bases, %.0f%% done", 100 * done)
        deadline.check(f"only {done:.0%} of the places had been tried; allow longer, or lower the effort")
        try:
            here = at_start(_standing_at(space, position, is_a_trial=True), start, numbered, options)
            here = replace(here, options=here.options._replace(deadline=deadline, effort=1.0))
            if not here.options.recover:
                here.standing()
        except PlanningError:
            return Site(position, math.inf, (START,))
        first, blocks = sketched(here, numbered, layouts)
        failures = tuple(step.number for block in blocks for item in block.items for step, _ in item.failures)
        if failures:
            return Site(position, math.inf, failures)
        if (seconds := Search(first, blocks, here.options).run(_A_GLANCE)) < NO_WAY:
            return Site(position, seconds, ())
        # Something seemed to have no way through, and only planning can tell.
        try:
            with on_trial():
                planned_at(position)
        except PlanningTimeoutError:
            raise deadline.passed(f"the job was being planned at {tuple(position.tolist())}") from None
        except PlanningError as error:
            return Site(position, math.inf, (START if error.step is None else error.step,))
        return Site(position, seconds % NO_WAY, ())

    sites, errors = sorted(surveyed(box, judge, effort), key=Site.rank), list[PlanningError]()
    for index, site in enumerate(sites):
        if index - len(errors) >= _PLANNED * effort or len(errors) >= _FAILED * effort or (site.failures and index):
            break
        try:
            planned_at(site.position)
        except PlanningTimeoutError:
            raise deadline.passed(f"the job was being planned at {tuple(site.position.tolist())}") from None
        except PlanningError as error:
            errors.append(error)
            sites[index] = Site(
                site.position, math.inf, site.failures or (START if error.step is None else error.step,)
            )
    if not found:
        raise _nowhere(sites, errors[0])
    durations = {key: one.program.trajectory.duration for key, one in found.items()}
    return replace(found[min(durations, key=durations.__getitem__)], sites=_as_planned(sites, durations))


def _as_planned(sites: list[Site], durations: dict[bytes, float]) -> tuple[Site, ...]:
    """With the planned time where there is one, and the other estimates scaled as that of the best of those is."""
    known = next(site for site in sites if site.position.tobytes() in durations)
    scale = durations[known.position.tobytes()] / known.seconds if 0 < known.seconds < math.inf else 1.0
    timed = (
        Site(site.position, durations[key], ())
        if (key := site.position.tobytes()) in durations
        else site._replace(seconds=site.seconds if site.failures else scale * site.seconds)
        for site in sites
    )
    return tuple(sorted(timed, key=Site.rank))


def _corners(within: Box | ArrayLike) -> FloatArray:
    if isinstance(within, Box):
        if not np.allclose(within.at.rotation, np.eye(3)):
            raise PlanningError("a Box for `within` must lie along the world's axes; leave out its rotation")
        return within.at.position + np.outer((-0.5, 0.5), within.size)
    try:
        corners = np.array(within, np.float64)
    except (TypeError, ValueError):
        corners = np.empty(0)
    if corners.shape != (2, 3) or not np.isfinite(corners).all() or (corners[0] > corners[1]).any():
        raise PlanningError(
            "within must be a Box, or the least and the greatest position of the base in metres, as in "
            f"[(-0.3, -0.3, 0), (0.3, 0.3, 0)], not {within!r}"
        )
    return corners


def _standing_at(space: Space, position: FloatArray, is_a_trial: bool) -> Space:
    """With the robot's base there, and the furniture that is fixed to it."""
    blueprint, shift = blueprint_of(space.robot), Pose(position - space.robot.base.position)
    base = blueprint.base.matrix.copy()
    base[:3, 3] = position
    robot = with_base(space.robot, trusted_pose(base))
    if is_a_trial:
        share_pairs(space.robot, robot, validator_of(space).margins)
    own = {name: shape for name, shape in space.scene.items() if name in blueprint.furniture.attached}
    return changed(
        space, robot=robot, scene=space.scene | {name: one.moved(shift @ one.at) for name, one in own.items()}
    )


def _nowhere(sites: list[Site], error: PlanningError) -> PlanningError:
    """`error` is why the first of the sites fails."""
    lines = [f"the job was not found to work from any of the {len(sites)} places tried. These rule places out:"]
    lines += [f"  {line}" for line in what_rules_out(sites)]
    best = f"{tuple(sites[0].position.tolist())}, where {numbers_in_brief(sites[0].failures, 12)} cannot be done"
    lines += [f"Widen `within`, or change those steps. The nearest miss is at {best}: {error}"]
    whole = PlanningError("\n".join(lines), error.configuration, cause=error)
    whole.step = error.step
    return whole
