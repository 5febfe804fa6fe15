"""What each actuator moves, how hard, and how far."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robots.formats.mjcf.bodies import FREE, WORLD
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.linkages import Rates, rates_between, tendon_rates

# As in `mujoco.mjtTrn`, `mjtDyn`, `mjtGain`, `mjtBias` and `mjtCtrlInput`.
_JOINT, _JOINT_IN_PARENT, _SLIDER_CRANK, _TENDON, _SITE = range(5)
_DIRECT, _INTEGRATOR, _FILTER, _EXACT_FILTER = range(4)
_FIXED_GAIN = 0
_NO_BIAS, _AFFINE_BIAS = range(2)
_POSITION_INPUT = 1
ENDLESS = -math.inf, math.inf


class Servo(NamedTuple):
    """It holds the length `offset + scale * ctrl[control]`, for controls from `lower` to `upper`."""

    control: int
    scale: float
    offset: float
    lower: float
    upper: float
    # Its force for each unit of length that it is off by; NaN if that is not one number.
    stiffness: float


@dataclass(frozen=True)
class Actuator:
    index: int
    label: str
    # Of its length, so with its gear.
    rates: Rates
    gear: float
    # The tendon that it pulls, if any.
    tendon: int | None
    # The force that it can give in both directions: none if it only pulls, and NaN if that varies with its state.
    force: float
    # The lengths that it can be told to hold.
    lengths: tuple[float, float]
    # False if the file's options switch its group off.
    is_enabled: bool
    # If its control is a position.
    servo: Servo | None


def actuators_of(model: Model) -> list[Actuator]:
    return [_actuator(model, index) for index in range(len(model.actuator_trntype))]


def _actuator(model: Model, index: int) -> Actuator:
    # Since MuJoCo 4, an actuator may have several controls and outputs.
    control, output = (getattr(model, f"actuator_{kind}adr", range(model.nu))[index] for kind in ("ctrl", "out"))
    gear, group = float(model.actuator_gear[output, 0]), int(model.actuator_group[index])
    force, lengths, servo = _force_and_lengths(model, index, control)
    return Actuator(
        index,
        f"actuator {model.actuator(index).name or index!r}",
        {joint: rate * gear for joint, rate in _ungeared_rates(model, index).items() if rate * gear},
        gear,
        int(model.actuator_trnid[index, 0]) if model.actuator_trntype[index] == _TENDON else None,
        force,
        lengths,
        not (group >= 0 and model.opt.disableactuator >> group & 1),
        servo,
    )


def _ungeared_rates(model: Model, index: int) -> Rates:
    kind, (target, other) = model.actuator_trntype[index], model.actuator_trnid[index].tolist()
    if kind in (_JOINT, _JOINT_IN_PARENT):
        return {} if model.jnt_type[target] == FREE else {target: 1.0}
    if kind == _TENDON:
        return tendon_rates(model, target)
    if kind in (_SLIDER_CRANK, _SITE):
        return rates_between(model, [model.site_bodyid[target], model.site_bodyid[other] if other >= 0 else WORLD])
    return {}


def _force_and_lengths(model: Model, index: int, control: int) -> tuple[float, tuple[float, float], Servo | None]:
    import mujoco

    clamped = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL)
    limited = clamped and 0 <= control < model.nu and model.actuator_ctrllimited[control]
    controls = model.actuator_ctrlrange[control].tolist() if limited else ENDLESS
    most = both_ways(*model.actuator_forcerange[index]) if model.actuator_forcelimited[index] else math.inf
    dynamics, gain, bias = (getattr(model, f"actuator_{kind}type")[index] for kind in ("dyn", "gain", "bias"))
    if dynamics > _EXACT_FILTER or gain != _FIXED_GAIN or bias > _AFFINE_BIAS:
        # MuJoCo 4's <pid> and <dcmotor> may take a position as their first control. Only the first is a plain servo.
        kind = mujoco.mjtGain(gain).name
        takes_position = kind in ("mjGAIN_PID", "mjGAIN_DCMOTOR") and model.actuator_ctrlspec[index] & _POSITION_INPUT
        lengths = (controls[0], controls[1]) if takes_position else ENDLESS
        servo = Servo(control, 1.0, 0.0, *lengths, math.nan) if takes_position else None
        return most if kind == "mjGAIN_PID" else math.nan, lengths, servo
    inputs = np.array(ENDLESS if dynamics == _INTEGRATOR else controls)
    if dynamics != _DIRECT and model.actuator_actlimited[index]:
        inputs = inputs.clip(*model.actuator_actrange[index])
    # The force is gain * input + offset - stiffness * length - damping * speed.
    offset, stiffness, damping = model.actuator_biasprm[index, :3] * (1, -1, -1) * (bias != _NO_BIAS)
    pushes = np.sort(inputs * scale if (scale := model.actuator_gainprm[index, 0]) else np.zeros(2)) + offset
    if stiffness > 0:
        is_servo = scale and dynamics != _INTEGRATOR
        lower, upper = inputs.tolist()
        servo = Servo(control, scale / stiffness, offset / stiffness, lower, upper, stiffness) if is_servo else None
        return most, (float(pushes[0] / stiffness), float(pushes[1] / stiffness)), servo
    return most if stiffness or damping else min(most, both_ways(*pushes)), ENDLESS, None


def both_ways(lower: float, upper: float) -> float:
    """How much of a range of forces can be had in either direction."""
    return float(max(min(-lower, upper), 0.0))
