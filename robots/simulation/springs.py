"""The springs that a simulation's servos work against."""

from typing import NamedTuple

import numpy as np

from robots.formats.mjcf.bodies import joint_name
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.linkages import Rates, is_linear, tendon_rates

# As in `mujoco.mjtDisableBit`.
_NO_SPRINGS = 1 << 5


class Spring(NamedTuple):
    """If it `is_linear`, it pulls back by `stiffness` times how far its length is from `rest`."""

    label: str
    rates: Rates
    stiffness: float
    rest: float
    is_linear: bool


def springs_of(model: Model) -> list[Spring]:
    if model.opt.disableflags & _NO_SPRINGS:
        return []
    springs = []
    for joint, stiffness, is_plain in _sprung(model, "jnt"):
        label, rest = f"joint {joint_name(model, joint)!r}", model.qpos_spring[model.jnt_qposadr[joint]]
        springs.append(Spring(label, {joint: 1.0}, stiffness, rest, is_plain))
    for tendon, stiffness, is_plain in _sprung(model, "tendon"):
        label, rates = f"tendon {model.tendon(tendon).name or tendon!r}", tendon_rates(model, tendon)
        rest, slack_until = model.tendon_lengthspring[tendon]
        springs.append(Spring(label, rates, stiffness, rest, is_plain and rest == slack_until and is_linear(rates)))
    return springs


def _sprung(model: Model, kind: str) -> list[tuple[int, float, bool]]:
    """Each joint or tendon that has a spring, its stiffness, and whether that is all there is to it."""
    stiffness = getattr(model, f"{kind}_stiffness")
    # Older versions of MuJoCo have neither.
    is_curved = np.count_nonzero(getattr(model, f"{kind}_stiffnesspoly", np.zeros((len(stiffness), 1))), axis=1) > 0
    yields = getattr(model, f"{kind}_springyield", np.zeros(len(stiffness)))
    return [
        (index, float(stiffness[index]), not (is_curved[index] or yields[index].any()))
        for index in np.flatnonzero((stiffness != 0) | is_curved).tolist()
    ]
