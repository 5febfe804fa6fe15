"""Several drivers as one, so that they play a trajectory on one clock."""

import itertools
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from robots.control.loop import precise
from robots.drivers.driver import Driver, State
from robots.dynamics.rigid_bodies import Dynamics
from robots.errors import Cause, DriverError, ModelError, listed
from robots.geometry.pose import Pose, trusted_pose
from robots.geometry.wrenches import in_world
from robots.model.building.cells import combine
from robots.model.kinematics import WORLD
from robots.model.robot import Robot, description_of, joint_space_of, kinematics_of
from robots.trajectory.editing import part_of
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

Drivers = Mapping[str, Driver] | Sequence[Driver]
_SAME_SCALING = 0.01


class CombinedDriver(Driver):
    """Each joint of `robot` belongs to one of the `parts`. It opens and closes none of them.

    Given a pose at `rest`, it reads any other joint as standing there, and does not command it.
    """

    def __init__(
        self, drivers: Drivers, joint_names: Sequence[str], robot: Robot | None, rest: FloatArray | None = None
    ) -> None:
        named = _named(drivers, joint_names)
        self.parts = list(named.values())
        self.robot = robot or _whole(named, joint_names)
        self._prefixes, self._columns = _columns(self.robot, named)
        self.columns = sorted(itertools.chain(*self._columns))
        if rest is None and (missing := np.delete(self.robot.joint_names, self.columns).tolist()):
            raise DriverError(f"no driver has joints {listed(missing)}")
        self._names, self._rest = list(named), np.zeros(len(self.robot.joint_names)) if rest is None else rest
        if len(rates := {driver.rate for driver in self.parts}) > 1:
            raise DriverError(
                f"drivers that share a motion need one rate, but have {listed(sorted(rates))} Hz; set rate="
            )
        self.rate, self.most_lag = rates.pop(), max(driver.most_lag for driver in self.parts)
        self.usual_lag = max(driver.usual_lag for driver in self.parts)
        self._lags_evenly = all(driver._lags_evenly for driver in self.parts)
        self.read_only = any(driver.read_only for driver in self.parts)
        self.tracking_tolerance = max(driver.tracking_tolerance for driver in self.parts)
        leads = [driver.hand_over_lead or 0.0 for driver in self.parts]
        self.hand_over_lead = max(leads) if all(leads) else None
        self.device_clock = next((driver.device_clock for driver in self.parts if driver.device_clock), None)
        self.simulated = all(driver.simulated for driver in self.parts)
        self._stamps, self._fresh_rounds = np.full(len(self.parts), -np.inf), 0
        for driver, columns in zip(self.parts, self._columns, strict=True):
            self._squeeze.update({columns[joint]: value for joint, value in driver._squeeze.items()})

    def read(self) -> State:
        return self._joined([driver.read() for driver in self.parts])

    def _read_at(self, tool: str) -> State:
        for index, (driver, prefix) in enumerate(zip(self.parts, self._prefixes, strict=True)):
            own = tool.removeprefix(prefix)
            if prefix + own == tool and own in (driver.robot.tool, *driver.robot.tools.values()):
                states = [part._read_at(own) if part is driver else part.read() for part in self.parts]
                whole, felt = self._joined(states), states[index]
                if felt.wrench is None or np.shape(felt.wrench) != (6,) or not np.isfinite(whole.q).all():
                    return replace(whole, wrench=felt.wrench)
                # A part's own world is not the whole's if it was loaded with no base, or rides on another.
                turn = self.robot.fk(whole.q, tool).rotation @ driver.robot.fk(felt.q, own).rotation.T
                return replace(whole, wrench=in_world(felt.wrench, turn, np.zeros(3)))
        return self.read()

    def _joined(self, states: list[State]) -> State:
        q = self._rest.copy()
        for name, state, columns in zip(self._names, states, self._columns, strict=True):
            if np.shape(state.q) != (len(columns),) or not np.isfinite([state.stamp, state.speed_scaling]).all():
                raise DriverError(f"{name!r} reports a meaningless state: {state}", "not finite")
            q[columns] = state.q
        # The whole is fresh only once every part has been, so that one frozen link is seen.
        stamps = np.array([state.stamp for state in states], np.float64)
        if (stamps > self._stamps).all():
            self._stamps, self._fresh_rounds = stamps, self._fresh_rounds + 1
        stopped = (
            f"{name!r}: {state.stopped}" for name, state in zip(self._names, states, strict=True) if state.stopped
        )
        scalings = [state.speed_scaling for state in states]
        if self.hand_over_lead and np.ptp(scalings) > _SAME_SCALING:
            raise DriverError("the arms' speed sliders differ, so their controllers cannot keep in step", "tracking")
        return State(q, self._fresh_rounds, next(stopped, None), min(scalings), self._effort_in(states))

    def _effort_in(self, states: list[State]) -> FloatArray | None:
        effort = np.full(len(self.robot.joint_names), np.nan)
        for state, columns in zip(states, self._columns, strict=True):
            if state.effort is not None and np.shape(state.effort) == (len(columns),):
                effort[columns] = state.effort
        return None if np.isnan(effort).all() else effort

    def _commanded(self) -> Iterator[tuple[Driver, list[int]]]:
        for driver, columns in zip(self.parts, self._columns, strict=True):
            driver._squeeze.clear()
            driver._squeeze.update(
                {columns.index(joint): at for joint, at in self._squeeze.items() if joint in columns}
            )
            yield driver, columns

    def command(self, q: FloatArray) -> None:
        for driver, columns in self._commanded():
            driver.command(q[columns])

    def limit_grip(self, share: float) -> None:
        for driver in self.parts:
            if driver.robot.gripper:
                driver.limit_grip(share)

    def jaws_busy(self) -> bool:
        return any(driver.jaws_busy() for driver in self.parts)

    def _check_joints_moved(self, trajectory: Trajectory) -> None:
        for driver, columns in zip(self.parts, self._columns, strict=True):
            driver._check_joints_moved(part_of(trajectory, columns, driver.robot.joint_names))

    def _before_loop(self, margin: float | None) -> None:
        for driver in self.parts:
            driver._before_loop(margin)

    def _set_masses(self, whole: Robot, dynamics: Dynamics, prefix: str) -> None:
        for driver, own in zip(self.parts, self._prefixes, strict=True):
            driver._set_masses(whole, dynamics, prefix + own)

    def _obstruction(self) -> str:
        return "".join(driver._obstruction() for driver in self.parts)

    def _is_motion_done(self) -> bool:
        return all(driver._is_motion_done() for driver in self.parts)

    def hand_over(self, trajectory: Trajectory, delay: float) -> None:
        clock = precise(self.device_clock or time)
        due = clock.monotonic() + delay
        for driver, columns in zip(self.parts, self._columns, strict=True):
            driver.hand_over(part_of(trajectory, columns, driver.robot.joint_names), due - clock.monotonic())

    def supervise(self, q: FloatArray) -> bool:
        at_work = [driver.supervise(q[columns]) for driver, columns in self._commanded()]
        return any(at_work)

    def hold(self) -> None:
        failures = []
        for name, driver in zip(self._names, self.parts, strict=True):
            try:
                driver.hold()
            except Exception as error:  # the others must still be stopped
                failures.append(f"{name!r}: {error}")
        if failures:
            raise DriverError("; ".join(failures), "link")


def as_one_driver(drivers: Driver | Drivers, joint_names: Sequence[str], robot: Robot | None) -> Driver:
    """Several drivers, or the parts of a given robot, are combined."""
    parts = drivers_in(drivers)
    if isinstance(drivers, Driver):
        return drivers if robot is None else CombinedDriver(parts, joint_names, robot)
    return CombinedDriver(drivers, joint_names, robot)


def drivers_in(drivers: Driver | Drivers) -> list[Driver]:
    given = (
        drivers.values() if isinstance(drivers, Mapping) else drivers if isinstance(drivers, Sequence) else [drivers]
    )
    if not given or not all(isinstance(driver, Driver) for driver in given):
        raise DriverError(
            f"a motion needs a Driver from robots.connect, or several in a list or by name, not {drivers!r}"
        )
    return list(given)


def _named(drivers: Drivers, joint_names: Sequence[str]) -> dict[str, Driver]:
    """Drivers in a list take the names of the trajectory's parts, in order."""
    parts = drivers_in(drivers)
    if len(set(map(id, parts))) < len(parts):
        raise DriverError("one driver is given twice")
    if isinstance(drivers, Mapping):
        return dict(drivers)
    prefixes = list(dict.fromkeys(name.partition("/")[0] for name in joint_names if "/" in name))
    return dict(zip(prefixes if len(prefixes) == len(parts) else map(str, range(len(parts))), parts, strict=True))


def _whole(drivers: dict[str, Driver], joint_names: Sequence[str]) -> Robot:
    """Their robots, combined in the trajectory's order."""
    firsts = {name: f"{name}/{driver.robot.joint_names[0]}" for name, driver in drivers.items()}
    if not set(firsts.values()) <= set(joint_names):
        raise DriverError(
            f"the trajectory moves {listed(joint_names)}. Name each driver as its part was named in robots.combine; "
            "or, if the whole was made in another way, pass it as robot="
        )
    try:
        return combine(
            {name: drivers[name].robot for name in sorted(drivers, key=lambda n: joint_names.index(firsts[n]))}
        )
    except ModelError as error:
        raise DriverError(str(error)) from None


def _columns(robot: Robot, drivers: dict[str, Driver]) -> tuple[list[str], list[list[int]]]:
    """For each driver, what stands before its names in the whole, and where its joints are among the robot's."""
    places = {name: index for index, name in enumerate(robot.joint_names)}
    limits, prefixes, columns = joint_space_of(robot).limits, [], []
    for part, driver in drivers.items():
        prefix = _prefix(part, driver.robot.joint_names, places)
        names = [prefix + name for name in driver.robot.joint_names]
        if difference := _difference(driver.robot, robot, prefix):
            raise DriverError(f"the robot of driver {part!r} is not a part of the whole: {difference}")
        prefixes.append(prefix)
        columns.append([places.pop(name) for name in names])
        ours, theirs = limits[:, columns[-1]], joint_space_of(driver.robot).limits
        if (looser := (ours[0] < theirs[0]) | (ours[1:] > theirs[1:]).any(axis=0)).any():
            name = names[looser.argmax()]
            message = f"joint {name!r} has tighter limits in driver {part!r} than in the whole robot; make them agree"
            raise DriverError(message, cause=Cause("refused", joint=name))
    return prefixes, columns


def _prefix(part: str, names: Sequence[str], unclaimed: Collection[str]) -> str:
    """What stands before a driver's names in the whole: its own name if that fits, or else the only one that does."""
    prefixes = dict.fromkeys(
        whole.removesuffix(names[0]) for whole in unclaimed if f"/{whole}".endswith(f"/{names[0]}")
    )
    fitting = [prefix for prefix in prefixes if all(prefix + name in unclaimed for name in names)]
    fitting = [prefix for prefix in fitting if prefix == f"{part}/"] or fitting
    fitting = [prefix for prefix in fitting if prefix + names[0] == part] or fitting
    if len(fitting) != 1:
        why = (
            f"they could be those of {listed(fitting)}; name it as its part"
            if fitting
            else "they are missing, or another driver has them"
        )
        raise DriverError(f"driver {part!r} has joints {listed(names)}, and in the whole robot {why}")
    return fitting[0]


def _difference(part: Robot, whole: Robot, prefix: str) -> str | None:
    """A proof for the whole says nothing of an arm that is built otherwise, or stands elsewhere."""
    ours, theirs = description_of(whole), description_of(part)
    for name, joint in theirs.joints.items():
        other = ours.joints.get(prefix + name)
        if (
            other is None
            or (other.kind, other.axis) != (joint.kind, joint.axis)
            or not _same(other.origin, joint.origin)
        ):
            return f"joint {name!r} differs"
    for name, shapes in theirs.links.items():
        if ours.links.get(prefix + name) != shapes:
            return f"link {name!r} differs"
    # A robot that was loaded with no base says nothing of where it stands, and nor can one that rides on another.
    body, frame = kinematics_of(whole).mounts[prefix + theirs.root]
    if body == WORLD and not (_same(part.base, Pose()) or _same(part.base, trusted_pose(frame))):
        return "its base is elsewhere"
    return None


def _same(pose: Pose, other: Pose) -> bool:
    return bool(np.abs(pose.matrix - other.matrix).max() < 1e-9)
