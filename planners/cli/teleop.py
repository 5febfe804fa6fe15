"""`cspace teleop`. Only `start` opens a device."""

import argparse
import json
import os
from contextlib import ExitStack, suppress
from typing import Any, Literal

from cspace.space import Space
from planners.cli.devices import confirmed, warm_up_for
from planners.cli.terminal import Terminal
from planners.problems.arms import LIMIT_KEYS, Arm, Arms, read_arms
from planners.running.teleop.teleoperation import Teleoperation
from planners.running.teleop.tool_map import map_between
from planners.servo.servo import lowered_limits
from robots.control.priority import realtime_refusal
from robots.drivers.driver import connect, driver_class
from robots.errors import DriverError
from robots.units import quantity
from robots.values import positive

# As for `Teleoperation`: None keeps the follower clear of itself alone, and False is no guard.
Guard = Space | Literal[False] | None


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    with terminal.working("Loading"):
        arms = read_arms(options.arms)
        leader, follower = arms.roles(options.leader, options.follower)
        leader.check_stated(options.leader_tool, options.leader_calibration)
        follower.check_stated(options.follower_tool, options.follower_calibration)
        space: Guard = False if options.no_guard else arms.space_of(follower)
        summary = _summary(arms, leader, follower, space)
    if options.action == "plan" and options.json:
        terminal.say(json.dumps(summary, indent=1))
        return 0
    _describe(summary, terminal)
    if options.action == "check":
        return _check(arms, leader, follower, terminal)
    return _start(arms, leader, follower, space, options, terminal) if options.action == "start" else 0


def _summary(arms: Arms, leader: Arm, follower: Arm, space: Guard) -> dict[str, Any]:
    with arms.top.mapping().get("mapping", arms.top).blamed():
        mapping = map_between(leader.robot, follower.robot, **arms.mapping).described()
    with arms.top.blamed():
        limits = lowered_limits(follower.robot, *map(arms.limits.get, LIMIT_KEYS))
    for row, *own in zip(mapping["joints"].values(), *(limit.tolist() for limit in limits), strict=False):
        row.update(zip(LIMIT_KEYS, own, strict=True))
    roles = {
        role: {
            "name": arm.name,
            "robot": arm.robot.name,
            "tool": arm.robot.tool,
            "driver": arm.driver,
            "options": arm.options,
        }
        for role, arm in (("leader", leader), ("follower", follower))
    }
    guarded = Space(follower.robot) if space is None else space
    guard = {"obstacles": list(guarded.scene), "margin": guarded.margin} if guarded else None
    return roles | {"mapping": mapping, "guard": guard, "realtime": arms.realtime} | arms.reflection


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    return (
        [*map(_rounded, value)] if isinstance(value, list) else round(value, 4) if isinstance(value, float) else value
    )


def _describe(summary: dict[str, Any], terminal: Terminal) -> None:
    for role in ("leader", "follower"):
        arm = summary[role]
        settings = "".join(f", {key} {_rounded(value)}" for key, value in arm["options"].items())
        terminal.say(f"The {role} is {arm['name']}: {arm['robot']} with {arm['tool']}, on {arm['driver']}{settings}.")
    rows = [
        [name, row["leader"] or "(stays)", *(f"{row[key]:.4g}" for key in ("scale", "offset", *LIMIT_KEYS))]
        for name, row in summary["mapping"]["joints"].items()
    ]
    if rows:
        terminal.table(["Joint", "Led by", "Scale", "Offset", "Velocity", "Acceleration"], rows)
    else:
        terminal.say(f"\nThe follower's tool moves {summary['mapping']['scale']:g} times as far as the leader's.")
    anchored, guard = summary["mapping"]["anchored"], summary["guard"]
    terminal.say(
        "\nThe follower " + ("copies moves from where it is." if anchored else "first goes to the leader's pose.")
    )
    if summary.get("reflect"):
        terminal.say(f"The leader is driven: it feels {summary['reflect']} of the effort that resists the follower.")
    if guard and not guard["obstacles"]:
        terminal.say("The guard keeps it clear of itself. There is no scene, so it can hit all else.", "yellow")
    elif guard:
        terminal.say(f"The guard keeps it {guard['margin'] * 1000:g} mm from the scene, and clear of itself.")
    else:
        terminal.say("There is no guard: nothing keeps it from hitting things, itself included.", "yellow")


def _check(arms: Arms, leader: Arm, follower: Arm, terminal: Terminal) -> int:
    refusal = realtime_refusal()
    need = "required" if arms.realtime else "not required"
    terminal.say(f"Real-time priority is {need}; " + (f"{refusal}." if refusal else "it can be had."))
    faults = ["real-time priority is required"] if refusal and arms.realtime else []
    for arm in (leader, follower):
        if (port := arm.options.get("port")) and os.name == "posix" and not os.access(port, os.R_OK | os.W_OK):
            faults.append(f"the port {port} of {arm.name!r} is missing, or may not be opened")
    for fault in faults:
        terminal.say(f"problem: {fault}", "red")
    if not faults:
        terminal.say("No problems found. No device was opened.", "green")
    return 1 if faults else 0


def _start(
    arms: Arms, leader: Arm, follower: Arm, space: Guard, options: argparse.Namespace, terminal: Terminal
) -> int:
    duration = options.duration and positive(quantity(options.duration, "s"), "--duration")
    if options.log and options.log.exists():
        raise DriverError(f"the flight log {options.log} exists already; give a new name")
    if arms.realtime and (refusal := realtime_refusal()):
        raise DriverError(f"the arms file requires it, but {refusal}")
    if space is not False:
        warm_up_for(terminal, leader.driver, follower.driver)
    with ExitStack() as stack:
        # A simulator can take seconds to build its model, and a real arm must not wait for that.
        drivers = {
            arm.name: stack.enter_context(connect(arm.driver, arm.robot, **arm.options))
            for arm in sorted((leader, follower), key=lambda arm: not driver_class(arm.driver).simulated)
        }
        leading, following = drivers[leader.name], drivers[follower.name]
        if not leading.simulated:
            terminal.say(f"The torque of {leader.name!r} will go off. Hold it, or it may fall.", "yellow")
        if not confirmed(follower.driver, options.yes, terminal):
            return 1
        settings = {"log": options.log, "names": (leader.name, follower.name), "realtime": arms.realtime}
        running = Teleoperation(leading, following, space, **arms.mapping, **arms.limits, **arms.reflection, **settings)
        terminal.note("Following. Ctrl-C stops.")
        with suppress(TimeoutError, KeyboardInterrupt):
            running.wait(duration)
        running.stop()
        report = running.wait()
    terminal.say(f"Stopped. It ran at {report.rate:.0f} Hz, at most {report.tracking_error:.4f} rad off its commands.")
    return 0
