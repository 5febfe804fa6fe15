"""The step that switches something."""

import numbers

import numpy as np

from planners.errors import PlanningError
from planners.programs.options import Options
from planners.programs.step import Here, Part, Step
from robots.arguments import explains_arguments
from robots.values import assign, snapshot


@explains_arguments
class Output(Step):
    """`run_program` passes `value` to the handler of `signal`, as the step before it ends. The arm need not stop.

    Examples:
        >>> program = planners.plan_program(space, start, [goal, planners.Output("lamp", True)])
        >>> program.steps[1].start_time == program.trajectory.duration
        True
    """

    signal: str
    value: object
    is_passive = True

    def __init__(self, signal: str, value: object, *, name: str | None = None) -> None:
        super().__init__(name=name)
        if not isinstance(signal, str) or not signal:
            raise PlanningError(f"an output's signal must be a name, not {signal!r}")
        assign(self, signal=signal, value=snapshot(value))

    def parts(self, here: Here, options: Options) -> list[Part]:
        return []

    def __repr__(self) -> str:
        return f"Output({self.signal!r}, {self.value!r})"


def is_off(value: object) -> bool:
    return isinstance(value, numbers.Number | np.bool_) and not value
