"""The loop in which a leader drives a follower."""

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import Any, Literal, cast

import numpy as np

from cspace.space import Space
from cspace.validation.explanations import explain_pose
from cspace.validation.reliefs import no_nearer
from planners.errors import PlanningError
from planners.running.teleop.joint_map import ByJoint
from planners.running.teleop.reflection import STALE_SECONDS, Reflection
from planners.running.teleop.tool_map import map_between
from planners.servo.loop import guard_of, run_servo
from planners.servo.servo import Servo, check_same_robot, is_guarded, lowered_limits, unguarded_servo
from planners.servo.targets import Target
from robots.arguments import check_kinds, explains_arguments
from robots.control.background import Background
from robots.control.controlling import controlling
from robots.control.flight_log import role_of
from robots.control.loop import Clock, Flag
from robots.control.priority import take_realtime_priority
from robots.control.report import Report
from robots.control.safety import Monitor, is_moving, sole_motion
from robots.drivers.driver import Driver
from robots.errors import DriverError
from robots.model.limits import Limit
from robots.model.robot import joint_space_of
from robots.values import FloatArray, positive


@explains_arguments
class Teleoperation(Background):
    """The follower follows the leader, in a thread that starts at once, until `stop()` or the `stop` flag.

    Each follower's joint is led by the leader's joint of the same name, or the one that `joints` gives for it. Its
    target is `scale` * leader + `offset`; or, if `anchored`, its own start + `scale` * the leader's move so far.
    `mirror` reverses the named joints, or for True those that a mirror would. The leader's torque is switched off,
    unless it is playing a motion, so hold it or let it rest.

    With `by_tool`, the follower's tool instead moves as the leader's does, times `scale`, and so the arms may differ.

    The follower is a `Servo` in `space`: each step is proven, and it slides along what is in its way. With no space it
    is still kept clear of itself, and may start folded. `space=False` switches the guard off.
    `max_velocity` and `max_acceleration` can only lower its limits. `log` is a new file for the flight log, whose
    header also takes the arms' `names`.

    With `reflect`, the leader feels that fraction of the effort that resists the follower, and feels the guard too.
    The follower then gives way like a spring. `max_reflected` bounds the leader's efforts, by default to a fifth of its
    limits. They are zero while either arm's state is stale, and at the end.

    A joint with no leader stays still. With `by_tool`, the gripper opens by the same percentage as the leader's.

    Examples:
        >>> leader, follower = (robots.connect("sim", arm, start=q) for q in (motion.end, start))
        >>> with leader, follower:
        ...     running = planners.Teleoperation(leader, follower, space)
        ...     running.stop()
        ...     report = running.wait()
    """

    def __init__(
        self,
        leader: Driver,
        follower: Driver,
        space: Space | Literal[False] | None = None,
        *,
        joints: Mapping[str, str] | None = None,
        scale: ByJoint = 1.0,
        offset: ByJoint = 0.0,
        mirror: bool | Iterable[str] = False,
        anchored: bool = False,
        max_velocity: Limit | None = None,
        max_acceleration: Limit | None = None,
        log: str | os.PathLike[str] | None = None,
        names: tuple[str, str] = ("leader", "follower"),
        realtime: bool = False,
        stop: Flag | None = None,
        clock: Clock = time,
        by_tool: bool = False,
        reflect: float = 0.0,
        max_reflected: Limit | None = None,
    ) -> None:
        check_kinds(Teleoperation.__init__, log=log, names=names, realtime=realtime, stop=stop, clock=clock)
        if leader is follower:
            raise DriverError("the leader and the follower are the same arm")
        if follower.read_only:
            raise DriverError("the follower is read-only, so it can only lead; are the two arms swapped?")
        leader.check_open()
        robot = follower.robot
        self._may_start_folded = space is None
        self._space = Space(robot) if space is None else None if space is False else space
        if self._space is not None:
            check_same_robot(self._space, robot, "the follower")
        self._leader, self._follower, self._clock = leader, follower, clock
        self._log, self._names, self._realtime = log, names, realtime
        self._map = map_between(
            leader.robot,
            robot,
            by_tool=by_tool,
            joints=joints,
            scale=scale,
            offset=offset,
            mirror=mirror,
            anchored=anchored,
        )
        self._limits = lowered_limits(robot, max_velocity, max_acceleration)
        self._guarded, self._by_tool = False, by_tool
        feels = positive(reflect, "reflect", PlanningError, or_zero=True) > 0
        self._reflection = Reflection(leader, follower, reflect, max_reflected) if feels else None
        # The kernels compile here, so that the follower starts to follow as soon as this returns.
        self._servo_at(joint_space_of(robot).zero(), self._space)
        if feels and by_tool:
            unguarded_servo(robot, joint_space_of(robot).zero(), follower.rate, *self._limits)
        super().__init__(self._run, stop, leader, follower, is_endless=True)

    @property
    def guarded(self) -> bool:
        """Whether the guard is holding the follower back now."""
        return self._guarded

    def _run(self, stop: Flag) -> Report:
        leader, follower, clock = self._leader, self._follower, self._clock
        if self._realtime:
            take_realtime_priority()
        with controlling(follower, clock, stop) as control, sole_motion(leader) if self._reflection else nullcontext():
            start = control.q
            unfolding = self._unfolding_from(start)
            if unfolding is None:
                self._check_free(start)
            servo = self._servo_at(start, unfolding or self._space)
            watch = Monitor(leader, clock, leader.tracking_tolerance)
            leader_start, notes = watch.q, {"leader": watch.q}
            # It turns a target for the tool into the joints that the follower would have if nothing resisted.
            free = (
                unguarded_servo(follower.robot, start, follower.rate, *self._limits)
                if self._reflection and self._by_tool
                else None
            )

            def relax() -> None:
                if self._reflection:
                    notes["reflected"] = np.zeros(len(leader_start))
                    leader.command_effort(notes["reflected"])

            def reflected(target: Target, reflection: Reflection) -> Target:
                wanted = free.step(target) if free else cast(FloatArray, target)
                mapping = self._map.derivative(notes["leader"], servo.q)
                softened, efforts = reflection.step(wanted, mapping, control.state, servo.q, self._guarded)
                is_stale = max(control.state_age, watch.state_age) > STALE_SECONDS
                notes["reflected"] = 0 * efforts if is_stale else efforts
                leader.command_effort(notes["reflected"])
                return softened

            def next_target() -> Target:
                nonlocal unfolding
                if unfolding and self._space and self._space.is_free(servo.q):
                    unfolding = None
                    servo.update(self._space)
                self._guarded = is_guarded(servo)
                try:
                    reading = notes["leader"] + joint_space_of(leader.robot).difference(notes["leader"], watch.read())
                except DriverError as error:
                    raise DriverError(f"the leader failed: {error}", error.kind) from error
                notes["leader"] = reading
                target = self._map.target(reading, leader_start, start)
                return reflected(target, self._reflection) if self._reflection else target

            control.begin("teleoperation", self._log, **self._header())
            # This comes after every check, since a leader that is released may fall.
            if self._reflection or not is_moving(leader):
                leader.release()
            run_servo(servo, control, next_target, notes, on_stopping=relax)
        return control.report(True)

    def _check_free(self, start: FloatArray) -> None:
        if self._space is not None and not (relieved := no_nearer(self._space, [start])).is_free(start):
            fault = explain_pose(relieved, start)
            raise PlanningError(
                f"the follower's pose is not free: {fault}; planners.home can move it out", start, cause=fault
            )

    def _unfolding_from(self, start: FloatArray) -> Space | None:
        """The default space, less the pairs that rest on each other. A servo that had to part them could get stuck."""
        if not self._may_start_folded or self._space is None or self._space.is_free(start):
            return None
        return self._space.with_scene({}, allow=[(one.link, one.other) for one in self._space.contacts(start)])

    def _servo_at(self, q: FloatArray, space: Space | None) -> Servo:
        rate, (velocity, acceleration) = self._follower.rate, self._limits
        if space is None:
            return unguarded_servo(self._follower.robot, q, rate, velocity, acceleration)
        return Servo(space, q, rate=rate, max_velocity=velocity, max_acceleration=acceleration)

    def _header(self) -> dict[str, Any]:
        drivers = {"leader": self._leader, "follower": self._follower}
        return {
            "leader_joint_names": self._leader.robot.joint_names,
            "roles": {
                role: {"name": name} | role_of(driver)
                for (role, driver), name in zip(drivers.items(), self._names, strict=True)
            },
            "mapping": self._map.described(),
            "reflect": self._reflection and self._reflection.described(),
            "guard": self._space and guard_of(self._space),
        }
