"""How far the joints can go: their own ranges, those of tendons, and what their servos can be told."""

from collections.abc import Iterator

import numpy as np

from robots.errors import ModelError
from robots.formats.mjcf.actuators import ENDLESS
from robots.formats.mjcf.bodies import stated_range
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.division import Division
from robots.formats.mjcf.equalities import Coupling, by_leader, held_tendons
from robots.formats.mjcf.linkages import Rates, is_linear, tendon_rates

Range = tuple[float, float]

# Makers write the same limit twice, as 3.1415 and as 3.14159, and add up two such along a tendon.
_ROUNDING = 2e-4


def joint_ranges(
    model: Model, division: Division, couplings: dict[int, Coupling], strokes: dict[int, Range]
) -> tuple[dict[int, Range], dict[str, set[int]]]:
    """Each joint's range; and the bounds that those do not keep, with the joints that each one ties together.

    The `strokes` of closed linkages stand in for their joints' stated ranges.
    """
    ranges, wider = {joint: stated_range(model, joint) for joint in division.own} | strokes, []
    for label, rates, (lower, upper) in _bounds(model, division):
        rates, length = by_leader(model, couplings, rates)
        length += sum(rate * division.resting_value(joint) for joint, rate in rates.items() if joint in division.held)
        rates = {joint: rate for joint, rate in rates.items() if joint in division.own - division.held}
        if len(rates) == 1 and is_linear(rates):
            ((joint, rate),) = rates.items()
            low, high = sorted(((lower - length) / rate + 0.0, (upper - length) / rate + 0.0))
            ranges[joint] = _narrowed(ranges[joint], (low, high), label, division.names[joint])
        elif rates:
            wider.append((label, rates, lower - length, upper - length))
    ties = {}
    for label, rates, lower, upper in wider:
        least, most = np.sort([np.multiply(ranges[joint], rate) for joint, rate in rates.items()]).sum(axis=0)
        slack = _ROUNDING * max(map(abs, rates.values()))
        if not (lower - slack <= least and most <= upper + slack):
            ties[label] = set(rates)
    return ranges, ties


def _bounds(model: Model, division: Division) -> Iterator[tuple[str, Rates, Range]]:
    for actuator in division.actuators:
        # The length of an actuator on a site is a part of a pose, and bounds no joint by itself.
        bounds_joints = actuator.tendon is not None or is_linear(actuator.rates)
        if actuator.is_enabled and bounds_joints and actuator.lengths != ENDLESS:
            yield f"the control range of {actuator.label}", actuator.rates, actuator.lengths
    for tendon in sorted({*np.flatnonzero(model.tendon_limited).tolist()} - held_tendons(model)):
        label = f"the range of tendon {model.tendon(tendon).name or tendon!r}"
        yield label, tendon_rates(model, tendon), tuple(model.tendon_range[tendon].tolist())


def _narrowed(own: Range, bound: Range, label: str, name: str) -> Range:
    lower = bound[0] if bound[0] > own[0] + _ROUNDING else own[0]
    upper = bound[1] if bound[1] < own[1] - _ROUNDING else own[1]
    if not lower < upper:
        raise ModelError(
            f"{label} keeps joint {name!r} from {bound[0]:g} to {bound[1]:g}, which leaves it no travel in its range, "
            f"{own[0]:g} to {own[1]:g}; correct one of the two, or hold the joint with fixed="
        )
    return lower, upper
