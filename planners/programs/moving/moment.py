"""How far a program among moving obstacles has got."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cspace.moving.crashes import Since
from cspace.moving.traffic import Traffic
from cspace.validation.certification import certify_on_time
from cspace.validation.violations import NotProvenError
from planners.errors import PlanningError
from planners.programs.step import Here, Part
from planners.smoothing.corner_blending import Leg

# The seconds for which a tool stays at its object as it takes hold or lets go, and at a goal that moves.
DWELL = 0.16


class Moment(NamedTuple):
    """`here` is in the space of what stands still. Each of the `parts` is proven in the whole space of its start."""

    here: Here
    t: float
    traffic: Traffic
    parts: tuple[Part, ...] = ()
    # An entry for each time that the obstacles have changed.
    past: tuple[Since, ...] = ()

    @property
    def history(self) -> tuple[Since, ...]:
        return self._with(self.traffic)

    def _with(self, traffic: Traffic) -> tuple[Since, ...]:
        last = self.past[-1].traffic if self.past else None
        is_same = last and last.still.scene is traffic.still.scene and last.moving is traffic.moving
        return self.past if is_same else (*self.past, Since(self.t, traffic))

    def then(self, part: Part, traffic: Traffic | None = None) -> Moment:
        """For a part that is proven among what stands still."""
        traffic = (traffic or self.traffic).beside(part.space)
        try:
            space, motion = certify_on_time(traffic, part.leg.motion, self.t, grasping=True)
        except NotProvenError as error:
            fault = error.violations()[0]
            message = f"at {self.t + fault.time:.3f} s, {fault.message}"
            raise PlanningError(message, error.pose_at(fault.time), cause=fault) from None
        here = self.here.after([replace(part, leg=Leg(part.leg.motion))])
        timed = replace(part, leg=Leg(motion), space=space)
        return Moment(here, self.t + motion.duration, traffic, (*self.parts, timed), self._with(traffic))

    def may_rest(self, seconds: float) -> bool:
        return self.traffic.first_free(self.traffic.standing(self.here.q, seconds), np.array([self.t])) is not None
