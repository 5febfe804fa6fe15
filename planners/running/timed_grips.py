"""Taking hold and letting go while a program keeps its time, as it must among moving obstacles."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from planners.programs.moving.moment import DWELL
from planners.programs.program import Program, stretches_of
from planners.programs.step import Grip
from planners.programs.worker import Worker
from planners.running.grasping import WIDTH_TOLERANCE, Hand, misplaced
from robots.control.controlling import Control
from robots.control.playback import Playback
from robots.geometry.shapes import Shape

# Jaws press, and ease off, at this share of their greatest speed.
_PRESSING_SPEED = 0.8
# Jaws that are shut to within so many percent have nothing between them.
_EMPTY = 1.0


@dataclass
class _Carry:
    """One tool has the object from `takes` until `releases`, in seconds. Each is the end of a dwell."""

    grip: Grip
    takes: float
    releases: float = math.inf
    # Where it is put down, unless another tool has it by then.
    placed: Shape | None = None
    switches: int = 0


class TimedGrips:
    """The arm does not wait for a grip. If one has `failed`, it brakes."""

    def __init__(self, program: Program, hands: Mapping[str, Hand], real_time: bool) -> None:
        self._hands, self._carries, self._calls = hands, list[_Carry](), list[Future[str | None]]()
        self.failed: str | None = None
        for start, _, space, (part, *_) in stretches_of(program):
            if not (grip := part.grip):
                continue
            same = [one for one in self._carries if one.grip.obstacle == grip.obstacle]
            for one in same:
                one.placed = None
            held = [one for one in same if one.releases == math.inf]
            own = next((one for one in held if one.grip.tool == grip.tool), None)
            if grip.takes_hold or own is None:
                own = _Carry(grip, start) if grip.takes_hold else _Carry(grip, -math.inf, switches=1)
                self._carries.append(own)
            if not grip.takes_hold:
                own.releases = start
                own.placed = space.scene.get(grip.obstacle) if all(one is own for one in held) else None
        # On a clock that is stepped, the loop loses no time to a call.
        needs_thread = real_time and any(hand.hold for hand in hands.values())
        self._worker = Worker("cspace grips") if needs_thread else None

    def watch(self, playback: Playback, control: Control) -> None:
        with control.braking_on_error():
            pressing = dict[int, float]()
            for carry in self._carries:
                hand = self._hands[carry.grip.tool]
                if hand.hold or carry.grip.percent is None:
                    self._switch(carry, hand, playback)
                elif carry.takes - DWELL <= playback.progress < carry.releases:
                    pressing |= self._pressing(carry, hand, playback, control)
            playback.press(pressing)
            control.stop_squeezing(self._jaws(control) - pressing.keys())
            control.keep_squeezing(pressing)
            self.collect(waits=False)
        if self.failed and playback.started and not playback.braking:
            playback.brake()

    def collect(self, waits: bool) -> None:
        while self._calls and (waits or self._calls[0].done()):
            self.failed = self.failed or self._calls[0].result()
            del self._calls[0]

    def _jaws(self, control: Control) -> set[int]:
        grippers = (carry.grip.gripper for carry in self._carries)
        return {control.driver.robot.joint_names.index(name) for one in grippers if one for name in one.joints}

    def _switch(self, carry: _Carry, hand: Hand, playback: Playback) -> None:
        """Early in the dwell. An arm that is braking is not where the plan has it, so it keeps what it has."""
        due = (carry.takes, carry.releases, math.inf)[carry.switches] - 0.9 * DWELL
        if playback.progress < due or playback.braking or self.failed:
            return
        call = functools.partial(hand.let_go if carry.switches else hand.take, carry.grip)
        carry.switches += 1
        if self._worker and hand.hold:
            self._calls.append(self._worker.submit(call))
        else:
            self.failed = call()

    def _pressing(self, carry: _Carry, hand: Hand, playback: Playback, control: Control) -> dict[int, float]:
        """The jaws' targets go on into the object from where the plan has them, and are back there as they let go."""
        grip, driver, t = carry.grip, control.driver, playback.progress
        assert grip.gripper is not None and grip.percent is not None
        shut = grip.gripper.values(percent=0.0)
        joints = [driver.robot.joint_names.index(name) for name in shut]
        planned = playback.trajectory.at(playback.time)[joints]
        seconds = max(min(t - carry.takes + DWELL, carry.releases - t - 2 / driver.rate), 0.0)
        most = _PRESSING_SPEED * driver.robot.max_velocity[joints] * seconds if seconds else 0.0
        measured, is_settled = grip.gripper.percent(float(control.q[joints[0]])), t > carry.takes + driver.most_lag
        is_empty = measured < grip.percent - WIDTH_TOLERANCE or measured < min(_EMPTY, grip.percent / 2)
        if seconds and (is_empty or (is_settled and measured > grip.percent + WIDTH_TOLERANCE)):
            self.failed = self.failed or hand.missed(grip, measured)
        targets = planned + np.clip(np.array(list(shut.values())) - planned, -most, most)
        return dict(zip(joints, targets.tolist(), strict=True))

    def misplaced(self) -> str | None:
        """Once the program is over."""
        placed = ((self._hands[one.grip.tool].driver, one.grip.obstacle, one.placed) for one in self._carries)
        return next(
            filter(None, (misplaced(driver, name, None, shape) for driver, name, shape in placed if shape)), None
        )
