"""Taking hold of an object and letting it go, and telling whether that has worked."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from planners.errors import PlanningError
from planners.programs.step import Grip
from robots.control.gripping import grip
from robots.control.loop import Clock, Flag
from robots.drivers.combined import CombinedDriver
from robots.drivers.driver import Driver, obstruction_of
from robots.drivers.mujoco_sim import MujocoDriver
from robots.drivers.shares import Share
from robots.drivers.sim import SimDriver
from robots.geometry.bounds import bounds_of
from robots.geometry.shapes import Shape

# `hold(True)` takes hold and says whether it has the object, and `hold(False)` lets go.
Hold = Callable[[bool], bool]

# Jaws that stop further than this many percent from where the object should stop them have met something else.
WIDTH_TOLERANCE = 8.0
# An object was not placed if it misses by half its size or half its way, kept between so many metres.
_MIN_MISS, _MAX_MISS = 0.002, 0.02


@dataclass(frozen=True)
class Hand:
    """A tool on a driver. Its jaws work it, unless it has a `hold`. MuJoCo's suction is switched as well."""

    driver: Driver
    hold: Hold | None
    force: float | None
    stop: Flag | None
    clock: Clock

    def check(self, asked: Grip, caller: str) -> None:
        if self.hold is None and asked.percent is None and not _simulator(self.driver):
            raise PlanningError(
                f"{self.driver.robot.name!r} has no jaws at {asked.tool!r}, so {caller} needs hold=, "
                "to switch its tool on and off"
            )
        if self.hold is not None and not callable(self.hold):
            raise PlanningError(f"hold must be a function of True or False, not {self.hold!r}")

    def take(self, asked: Grip) -> str | None:
        """Gives the reason that it failed, if it did."""
        is_held, percent = self._switch(asked, True)
        return None if is_held else self.missed(asked, percent)

    def missed(self, asked: Grip, percent: float | None) -> str:
        remark = ""
        if percent is not None and asked.percent is not None:
            remark = f"the jaws stopped at {percent:z.0f}%, and it should stop them at {asked.percent:.0f}%"
            if _has_no_objects(self.driver):
                remark += (
                    f"; the driver 'sim' has no objects, so connect with object_percent={asked.percent:.0f}, "
                    "or pass hold=lambda on: on"
                )
            remark = f" ({remark}{obstruction_of(self.driver) if percent > asked.percent else ''})"
        return f"the tool did not take hold of {asked.obstacle!r}{remark}{_unless_loose(self.driver, asked.obstacle)}"

    def let_go(self, asked: Grip) -> None:
        self._switch(asked, False)

    def _switch(self, asked: Grip, on: bool) -> tuple[bool, float | None]:
        """Whether it has the object, and where the jaws have stopped."""
        driver, expected = self.driver, asked.percent
        if expected is None and (simulator := _simulator(driver)):
            # The vacuum is switched at once, however long `hold` then waits for its sensor.
            is_held = simulator.suction(on, asked.tool)
            if self.hold and not self.hold(on):
                is_held = simulator.suction(False, asked.tool)
            return is_held, None
        if self.hold:
            return self.hold(on), None
        assert expected is not None and asked.gripper is not None
        # The driver's own may be calibrated.
        own = driver.robot.gripper
        gripper = own if own and own.joints == asked.gripper.joints else asked.gripper
        jaws = grip(
            driver, 0.0 if on else expected, force=self.force, gripper=gripper, stop=self.stop, clock=self.clock
        )
        return jaws.holding and abs(jaws.percent - expected) <= WIDTH_TOLERANCE, jaws.percent


def _simulator(driver: Driver) -> MujocoDriver | None:
    whole = driver.whole if isinstance(driver, Share) else driver
    return whole if isinstance(whole, MujocoDriver) else None


def _has_no_objects(driver: Driver) -> bool:
    whole = driver.whole if isinstance(driver, Share) else driver
    parts = whole.parts if isinstance(whole, CombinedDriver) else [whole]
    return all(isinstance(part, SimDriver) and part.object_percent is None for part in parts)


def misplaced(arm: Driver, name: str, before: Shape | None, placed: Shape) -> str | None:
    """A simulation knows where the object is, which the joints cannot tell. `before` is as it was picked up."""
    if (driver := _simulator(arm)) is None:
        return None
    if name not in driver.obstacles:
        return f"MuJoCo's scene has no {name!r}, so nothing was moved; connect with scene= and loose="
    miss, size = math.dist(driver.pose_of(name).position, placed.at.position), math.dist(*bounds_of([before or placed]))
    way = math.dist(before.at.position, placed.at.position) if before else math.inf
    if miss <= max(min(size / 2, way / 2, _MAX_MISS), _MIN_MISS):
        return None
    return f"in MuJoCo, {name!r} ended {miss * 1000:.0f} mm from its target{_unless_loose(driver, name)}"


def _unless_loose(driver: Driver, name: str) -> str:
    if (simulator := _simulator(driver)) and not simulator.obstacles.get(name):
        return f" (it can move only if MuJoCo is given it in scene=, and loose=[{name!r}])"
    return ""


def why_stopped(stop: Flag | None, guard: object, during: str) -> str:
    if guard is None or (stop is not None and stop.is_set()):
        return f"the stop flag was set during {during}"
    why = getattr(guard, "error", None)
    return f"the guard stopped the arm during {during}" + (f": {why}" if why else "")
