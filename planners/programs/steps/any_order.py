"""Steps whose order is left to the planner."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Number
from typing import Any

from planners.errors import PlanningError, prefixed
from planners.goals.ends import as_goal
from planners.programs.step import Step
from planners.programs.steps.move import Move
from robots.arguments import explains_arguments
from robots.geometry.pose import Pose
from robots.values import assign


@explains_arguments
class AnyOrder(Step):
    """Every item is done once, in an order that is chosen with the postures to take the least time.

    An item is a step, or a list of steps that stay together. Their steps are numbered as they are written, with the
    program's others, and `Program.order` gives those numbers as they are done. Where items move objects, one that
    lies on another is taken first and put down last, and none is done while another's object is in its way.

    Examples:
        >>> spots = [planners.PoseGoal((0.5, y, 0.2), direction=(0, 0, -1)) for y in (0.1, 0.3, 0.0, 0.2)]
        >>> last = planners.PoseGoal((0.3, 0.5, 0.2), direction=(0, 0, -1))
        >>> planners.plan_program(space, start, [planners.AnyOrder(spots), last]).order
        (2, 0, 3, 1, 4)
    """

    items: tuple[tuple[Step, ...], ...]

    def __init__(self, items: Iterable[Any] | Pose) -> None:
        super().__init__()
        given = as_goal(items) if isinstance(items, Pose) else items
        if not isinstance(given, Iterable) or isinstance(given, str | Mapping):
            raise PlanningError(f"AnyOrder takes a list of items, not {items!r}")
        read = []
        for number, item in enumerate(given):
            try:
                read.append(_steps_of(item))
            except PlanningError as error:
                raise prefixed(f"item {number} of AnyOrder, counting from 0", error) from None
        if not read:
            raise PlanningError(
                "AnyOrder needs one or more items, and has none; leave it out if there is nothing to do"
            )
        assign(self, items=tuple(read))

    def __repr__(self) -> str:
        return f"AnyOrder(<{len(self.items)} items>)"


def _steps_of(item: Any) -> tuple[Step, ...]:
    if isinstance(item, Number):
        raise PlanningError(f"it is the number {item!r}; joint values go in a list of their own")
    is_several = isinstance(item, list | tuple) and not (item and isinstance(item[0], Number))
    steps = tuple(one if isinstance(one, Step) else Move(one) for one in (item if is_several else [item]))
    if not steps:
        raise PlanningError("it has no steps")
    if any(isinstance(step, AnyOrder) for step in steps):
        raise PlanningError("it holds another AnyOrder; put the two one after the other, or make them one")
    return steps


def each_step(steps: Iterable[Step]) -> Iterator[Step]:
    """As they are numbered: with the steps of its items in place of each `AnyOrder`."""
    for step in steps:
        yield from (one for item in step.items for one in item) if isinstance(step, AnyOrder) else [step]
