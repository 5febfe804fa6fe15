"""A robot's joint values as the targets of a simulation's position servos, in `ctrl`."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from robots.errors import ModelError, listed
from robots.formats.mjcf.actuators import Actuator, Servo, actuators_of
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.linkages import is_linear
from robots.model.blueprint import Blueprint
from robots.model.configuration import LIMIT_NOISE
from robots.model.joint_states import dependent
from robots.simulation.joints import Data, check_simulation, joint_numbers
from robots.values import FloatArray


class _Row(NamedTuple):
    """A servo's length is `at_zero` plus each joint's value times its rate."""

    label: str
    servo: Servo
    rates: dict[str, float]
    at_zero: float


def write_targets(blueprint: Blueprint, model: Model, data: Data, values: Mapping[str, float]) -> None:
    """Nothing is written unless all can be."""
    check_simulation(model, data)
    is_whole = len(values) == len(blueprint.joint_names)
    names = [name for name in values if not (is_whole and name in blueprint.passive)]
    controls = {}
    for label, servo, rates, at_zero in _rows(blueprint, model, names, with_held=is_whole):
        control = (at_zero + sum(rate * values[name] for name, rate in rates.items()) - servo.offset) / servo.scale
        controls[servo.control] = nearest = min(max(control, servo.lower), servo.upper)
        if rates and abs((control - nearest) * servo.scale) > LIMIT_NOISE * max(map(abs, rates.values())):
            asked = ", ".join(f"{name!r} at {values[name]:g}" for name in rates)
            raise ModelError(
                f"{label} would need a control of {control:g} for {asked}, and takes {servo.lower:g} to "
                f"{servo.upper:g}; keep within the robot's limits"
            )
    data.ctrl[list(controls)] = list(controls.values())


def read_targets(blueprint: Blueprint, model: Model, data: Data, names: Collection[str]) -> FloatArray:
    """A passive joint has no target, and gives its position."""
    check_simulation(model, data)
    driven = [name for name in names if name not in blueprint.passive]
    rows = _rows(blueprint, model, driven, with_held=False)
    lengths = np.array(
        [one.scale * np.clip(data.ctrl[one.control], one.lower, one.upper) + one.offset - at for _, one, _, at in rows]
    )
    if not np.isfinite(lengths).all():
        raise ModelError(f"the control of {rows[np.isfinite(lengths).argmin()].label} is not a finite number")
    rates = _matrix(rows, driven)
    targets = np.linalg.lstsq(rates, lengths)[0] if rows else np.empty(0)
    if (at_odds := np.abs(rates @ targets - lengths) > LIMIT_NOISE * np.abs(rates).max(axis=1, initial=0)).any():
        labels = " and ".join(row.label for row, is_at_odds in zip(rows, at_odds, strict=True) if is_at_odds)
        raise ModelError(f"the controls of {labels} ask different things of the same joints, so those have no target")
    positions = data.qpos[model.jnt_qposadr[joint_numbers(model, blueprint, names)]]
    positions[[name in driven for name in names]] = targets
    return positions


def _rows(blueprint: Blueprint, model: Model, names: Collection[str], with_held: bool) -> list[_Row]:
    """The servos that settle these joints; and `with_held`, those of the joints that the robot holds still."""
    description = blueprint.description
    jointed = [name for name, joint in description.joints.items() if joint.kind != "fixed"]
    drives = {
        number: (name, 1.0, 0.0) if name in blueprint.joint_names else dependent(description, blueprint.fixed, name)[:3]
        for number, name in zip(joint_numbers(model, blueprint, jointed), jointed, strict=True)
    }
    rows, others = [], dict[str, Actuator]()
    for actuator in (one for one in actuators_of(model) if one.rates.keys() & drives.keys()):
        rates, at_zero = dict[str, float](), 0.0
        for joint in actuator.rates.keys() & drives.keys():
            (leader, multiplier, offset), rate = drives[joint], actuator.rates[joint]
            at_zero += rate * offset
            if leader is not None:
                rates[leader] = rates.get(leader, 0.0) + rate * multiplier
        is_plain = actuator.is_enabled and is_linear(actuator.rates) and actuator.rates.keys() <= drives.keys()
        if not (actuator.servo and is_plain):
            others |= dict.fromkeys(rates, actuator)
        elif rates.keys() <= {*names} and (rates or with_held):
            rows.append(_Row(actuator.label, actuator.servo, rates, at_zero))
        elif shared := rates.keys() & names:
            together = f"{listed(sorted(shared))} together with {listed(sorted(rates.keys() - shared))}"
            raise ModelError(f"{actuator.label} moves {together}; name them all, or none")
    _require_settled(rows, names, others)
    return rows


def _require_settled(rows: list[_Row], names: Collection[str], others: Mapping[str, Actuator]) -> None:
    if loose := [name for name in names if not any(row.rates.get(name) for row in rows)]:
        why = "No actuator moves it"
        if other := others.get(loose[0]):
            what = "is not a position servo of the robot's joints" if other.is_enabled else "is switched off"
            why = f"Its {other.label} {what}"
        raise ModelError(
            f"no control holds joint {loose[0]!r} at a position. {why}. Give the values of {listed(loose)} to the "
            "simulator's own controller, and name only the other joints here"
        )
    shared = [row for row in rows if len(row.rates) > 1]
    if shared and np.linalg.matrix_rank(_matrix(rows, names)) < len(names):
        raise ModelError(
            f"{shared[0].label} sets only a sum of joints {listed(shared[0].rates)}, and not each of them; tie them "
            "with an <equality>, or name only the other joints here"
        )


def _matrix(rows: list[_Row], names: Collection[str]) -> FloatArray:
    return np.array([[row.rates.get(name, 0.0) for name in names] for row in rows]).reshape(len(rows), len(names))
