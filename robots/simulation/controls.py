"""A robot's joint values as the targets of a simulation's position servos, in `ctrl`."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from robots.errors import ModelError, listed
from robots.formats.mjcf.actuators import Actuator, Servo, actuators_of, both_ways
from robots.formats.mjcf.bodies import HINGE, SLIDE
from robots.formats.mjcf.compiling import Data, Model
from robots.formats.mjcf.linkages import Rates, is_linear
from robots.model.blueprint import Blueprint
from robots.model.configuration import LIMIT_NOISE
from robots.model.joint_states import dependent
from robots.simulation.joints import check_simulation, joint_numbers
from robots.simulation.springs import springs_of
from robots.simulation.ties import refuse_switched
from robots.values import FloatArray

_ROUNDING = 1e-12
# [rad, m] At the end of its control range, a servo cannot lean on a spring. A gripper's weak one may cost it so much.
_SHORTFALL = {HINGE: 5e-3, SLIDE: LIMIT_NOISE}

# By MuJoCo's number, each joint's leader, multiplier and offset.
_Drives = Mapping[int, tuple[str | None, float, float]]


class _Length(NamedTuple):
    """It is `at_zero` plus each joint's value times its rate."""

    rates: dict[str, float]
    at_zero: float

    def given(self, values: Mapping[str, float]) -> "_Length":
        rest = {name: rate for name, rate in self.rates.items() if name not in values}
        return _Length(rest, self.at_zero + sum(rate * values.get(name, 0.0) for name, rate in self.rates.items()))


class _Row(NamedTuple):
    """A servo, its length, and the length that it must be told to hold in order to have that one."""

    actuator: Actuator
    servo: Servo
    length: _Length
    target: _Length


def write_targets(blueprint: Blueprint, model: Model, data: Data, values: Mapping[str, float]) -> None:
    """Nothing is written unless all can be."""
    check_simulation(model, data)
    is_whole = len(values) == len(blueprint.joint_names)
    names = [name for name in values if not (is_whole and name in blueprint.passive)]
    controls = {}
    for row in _rows(blueprint, model, data, names, with_held=is_whole):
        controls[row.servo.control] = _control(model, row, values)
    data.ctrl[list(controls)] = list(controls.values())


def _control(model: Model, row: _Row, values: Mapping[str, float]) -> float:
    actuator, servo, rates = row.actuator, row.servo, row.length.rates
    length, target = row.length.given(values).at_zero, row.target.given(values).at_zero
    control = (target - servo.offset) / servo.scale
    nearest = min(max(control, servo.lower), servo.upper)
    if not rates:
        return nearest
    is_sprung = abs(target - length) > _ROUNDING
    slack = min(_SHORTFALL[model.jnt_type[joint]] for joint in actuator.rates) if is_sprung else LIMIT_NOISE
    if abs((control - nearest) * servo.scale) > slack * max(map(abs, rates.values())):
        need = f"a control of {control:g}", f"takes {servo.lower:g} to {servo.upper:g}"
    elif is_sprung and (force := abs(target - length) * servo.stiffness) > (most := _strength(model, actuator)):
        need = f"a force of {force:g}", f"has {most:g}"
    else:
        return nearest
    asked = ", ".join(f"{name!r} at {values[name]:g}" for name in rates)
    cure = (
        "stay nearer to where the spring rests, or widen that range" if is_sprung else "keep within the robot's limits"
    )
    raise ModelError(f"{actuator.label} would need {need[0]} for {asked}, and {need[1]}; {cure}")


def read_targets(blueprint: Blueprint, model: Model, data: Data, names: Collection[str]) -> FloatArray:
    """A passive joint has no target, and gives its position."""
    check_simulation(model, data)
    driven = [name for name in names if name not in blueprint.passive]
    rows = _rows(blueprint, model, data, driven, with_held=False)
    told = [one.scale * np.clip(data.ctrl[one.control], one.lower, one.upper) + one.offset for _, one, _, _ in rows]
    lengths = np.subtract(told, [row.target.at_zero for row in rows])
    if not np.isfinite(lengths).all():
        raise ModelError(f"the control of {rows[np.isfinite(lengths).argmin()].actuator.label} is not a finite number")
    rates = _matrix([row.target for row in rows], driven)
    targets = np.linalg.lstsq(rates, lengths, rcond=None)[0] if rows else np.empty(0)
    if (at_odds := np.abs(rates @ targets - lengths) > LIMIT_NOISE * np.abs(rates).max(axis=1, initial=0)).any():
        labels = " and ".join(row.actuator.label for row, is_at_odds in zip(rows, at_odds, strict=True) if is_at_odds)
        raise ModelError(f"the controls of {labels} ask different things of the same joints, so those have no target")
    positions = data.qpos[model.jnt_qposadr[joint_numbers(model, blueprint, names)]]
    positions[[name in driven for name in names]] = targets
    return positions


def _rows(blueprint: Blueprint, model: Model, data: Data, names: Collection[str], with_held: bool) -> list[_Row]:
    """The servos that settle these joints; and `with_held`, those of the joints that the robot holds still."""
    description = blueprint.description
    jointed = [name for name, joint in description.joints.items() if joint.kind != "fixed"]
    drives = {
        number: dependent(description, {}, name)[:3] if description.joints[name].mimic else (name, 1.0, 0.0)
        for number, name in zip(joint_numbers(model, blueprint, jointed), jointed, strict=True)
    }
    refuse_switched(model, data, drives)
    servos, others = [], dict[str, Actuator]()
    for actuator in (one for one in actuators_of(model) if one.rates.keys() & drives.keys()):
        length = _length(actuator.rates, drives)
        is_plain = actuator.is_enabled and is_linear(actuator.rates) and actuator.rates.keys() <= drives.keys()
        if actuator.servo and is_plain:
            servos.append(_Row(actuator, actuator.servo, length, length))
        else:
            others |= dict.fromkeys(length.rates, actuator)
    rows = []
    for actuator, servo, length, target in _against_springs(model, servos, drives, names):
        row = _Row(actuator, servo, length.given(blueprint.fixed), target.given(blueprint.fixed))
        joints = row.length.rates.keys() | row.target.rates.keys()
        if joints <= {*names} and (row.length.rates or with_held):
            rows.append(row)
        elif shared := row.length.rates.keys() & names:
            together = f"{listed(sorted(shared))} together with {listed(sorted(joints - {*names}))}"
            raise ModelError(f"{actuator.label} moves {together}; name them all, or none")
    _require_settled(rows, names, others)
    return rows


def _length(rates: Rates, drives: _Drives) -> _Length:
    """Of an actuator or a spring, by the joints that the others mimic."""
    own, at_zero = dict[str, float](), 0.0
    for joint in rates.keys() & drives.keys():
        leader, multiplier, offset = drives[joint]
        at_zero += rates[joint] * offset
        if leader is not None:
            own[leader] = own.get(leader, 0.0) + rates[joint] * multiplier
    return _Length(own, at_zero)


def _against_springs(model: Model, rows: list[_Row], drives: _Drives, names: Collection[str]) -> list[_Row]:
    """With each target so far beyond its length that the servos' forces balance the springs'."""
    springs = [(spring, _length(spring.rates, drives)) for spring in springs_of(model)]
    if not springs:
        return rows
    joints = sorted({name for row in rows for name in row.length.rates})
    untold = {name for row in rows if math.isnan(row.servo.stiffness) for name in row.length.rates}
    # For each joint, the force that the springs need: a rate for each joint, and a constant.
    loads = np.zeros((len(joints), len(joints) + 1))
    for spring, length in springs:
        own = length.rates.keys()
        if spring.is_linear and spring.rates.keys() <= drives.keys() and own <= {*joints} - untold:
            rates = _matrix([length], joints)[0]
            loads += spring.stiffness * np.outer(rates, [*rates, length.at_zero - spring.rest])
        elif pulled := sorted(own & names & {*joints}):
            raise ModelError(
                f"the spring of {spring.label} pulls {listed(pulled)} off target, by an amount that cannot be told: "
                "that takes a linear spring, on joints that all have plain position servos. Give those values to the "
                "simulator's own controller, and name only the other joints here"
            )
    gears = _matrix([row.length for row in rows], joints)
    stiffness = gears.T * np.nan_to_num([row.servo.stiffness for row in rows]) @ gears
    leads = gears @ np.linalg.pinv(stiffness) @ loads
    leaning = []
    for row, (*rates, constant) in zip(rows, (leads + np.pad(gears, ((0, 0), (0, 1)))).tolist(), strict=True):
        by_joint = {name: rate for name, rate in zip(joints, rates, strict=True) if abs(rate) > _ROUNDING}
        leaning.append(row._replace(target=_Length(by_joint, row.length.at_zero + constant)))
    return leaning


def _strength(model: Model, actuator: Actuator) -> float:
    clamped = [joint for joint in actuator.rates if model.jnt_actfrclimited[joint]]
    return min([actuator.force, *(both_ways(*model.jnt_actfrcrange[j]) / abs(actuator.rates[j]) for j in clamped)])


def _require_settled(rows: list[_Row], names: Collection[str], others: Mapping[str, Actuator]) -> None:
    if loose := [name for name in names if not any(row.length.rates.get(name) for row in rows)]:
        why = "No actuator moves it"
        if other := others.get(loose[0]):
            what = "is not a position servo of the robot's joints" if other.is_enabled else "is switched off"
            why = f"Its {other.label} {what}"
        raise ModelError(
            f"no control holds joint {loose[0]!r} at a position. {why}. Give the values of {listed(loose)} to the "
            "simulator's own controller, and name only the other joints here"
        )
    shared = [row for row in rows if len(row.length.rates) > 1]
    if shared and np.linalg.matrix_rank(_matrix([row.length for row in rows], names)) < len(names):
        raise ModelError(
            f"{shared[0].actuator.label} sets only a sum of joints {listed(shared[0].length.rates)}, and not each of "
            "them; tie them with an <equality>, or name only the other joints here"
        )


def _matrix(rows: list[_Length], names: Collection[str]) -> FloatArray:
    return np.array([[row.rates.get(name, 0.0) for name in names] for row in rows]).reshape(len(rows), len(names))
