"""One arm of a cell that has a single driver, such as a simulator, as if it had a driver to itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robots.drivers.driver import Driver, State
from robots.errors import DriverError
from robots.model.robot import joint_space_of
from robots.values import FloatArray


@dataclass
class Exchange:
    """The whole driver's latest reading, or its fault; and its next command."""

    state: State
    target: FloatArray
    fault: BaseException | None = None


class Share(Driver):
    """It has the joints in `columns`, and reads the others as standing at `rest`."""

    def __init__(self, whole: Driver, exchange: Exchange, columns: Sequence[int], rest: FloatArray) -> None:
        self.whole, self.exchange, self._rest = whole, exchange, rest
        self._is_own = np.isin(np.arange(len(rest)), columns)
        for name in ("robot", "rate", "tracking_tolerance", "most_lag", "usual_lag", "simulated"):
            setattr(self, name, getattr(whole, name))
        self._squeeze.update({joint: at for joint, at in whole._squeeze.items() if joint in columns})

    def read(self) -> State:
        if self.exchange.fault is not None:
            raise DriverError(f"the cell's driver has failed: {self.exchange.fault}", "link")
        return replace(self.exchange.state, q=np.where(self._is_own, self.exchange.state.q, self._rest))

    def command(self, q: FloatArray) -> None:
        np.copyto(self.exchange.target, q, where=self._is_own)
        for joint in np.flatnonzero(self._is_own).tolist() if self._squeeze or self.whole._squeeze else ():
            self.whole._squeeze.pop(joint, None)
        self.whole._squeeze.update(self._squeeze)

    def hold(self) -> None:
        is_arm = joint_space_of(self.robot).active
        np.copyto(self.exchange.target, self.exchange.state.q, where=self._is_own & is_arm)

    def _obstruction(self) -> str:
        return self.whole._obstruction()

    def jaws_busy(self) -> bool:
        return self.whole.jaws_busy()

    def limit_grip(self, share: float) -> None:
        self.whole.limit_grip(share)
