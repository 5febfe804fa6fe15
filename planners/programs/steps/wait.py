"""The step in which the arm stands still."""

from planners.errors import PlanningError
from planners.programs.options import Options
from planners.programs.step import Here, Part, Step
from planners.smoothing.corner_blending import Leg
from robots.arguments import explains_arguments
from robots.trajectory.editing import lasting
from robots.values import assign, positive

_MAX_SECONDS = 1e6


@explains_arguments
class Wait(Step):
    """The arm stops, and stands still for so many seconds.

    Examples:
        >>> planners.plan_program(space, start, [planners.Wait(0.5)]).trajectory.duration
        0.5
    """

    seconds: float
    is_passive = stops = True

    def __init__(self, seconds: float, *, name: str | None = None) -> None:
        super().__init__(name=name)
        if positive(seconds, "a wait's seconds", PlanningError, or_zero=True) > _MAX_SECONDS:
            raise PlanningError(f"a wait may last {_MAX_SECONDS:g} seconds at most, not {seconds!r}")
        assign(self, seconds=float(seconds))

    def parts(self, here: Here, options: Options) -> list[Part]:
        still = lasting(here.standing(), self.seconds) if self.seconds else here.standing()
        return [Part(Leg(still, is_paced=True), here.space, blends_in=False)]

    def __repr__(self) -> str:
        return f"Wait({self.seconds:g})"
