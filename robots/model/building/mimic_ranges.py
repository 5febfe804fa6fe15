"""Keeping mimic joints within their own ranges, by narrowing the ranges of the joints that lead them."""

import dataclasses
import math
import warnings

from robots.errors import ModelWarning, listed
from robots.model.description import Description, Narrowing

# Dividing by a multiplier may move a limit this much.
_ROUNDING = 1e-9


def with_mimic_ranges(description: Description) -> Description:
    """A range that would leave its leader no travel is a mistake in the file, most often of sign. It gets a warning."""
    joints, contradictory = dict(description.joints), []
    for follower in description.joints.values():
        drive = description.leader(follower)
        leader = joints[drive.leader]
        if not (follower.mimic and drive.multiplier and math.isfinite(follower.lower) and leader.independent):
            continue
        low, high = sorted((end - drive.offset) / drive.multiplier for end in (follower.lower, follower.upper))
        lower = low if low > leader.lower + _ROUNDING else leader.lower
        upper = high if high < leader.upper - _ROUNDING else leader.upper
        if (lower, upper) == (leader.lower, leader.upper):
            continue
        if upper - lower <= _ROUNDING:
            contradictory.append(follower.name)
            continue
        earlier = leader.narrowing or Narrowing((leader.lower, leader.upper), ())
        narrowing = Narrowing(earlier.stated, (*earlier.followers, follower.name))
        joints[leader.name] = dataclasses.replace(leader, lower=lower + 0.0, upper=upper + 0.0, narrowing=narrowing)
    if contradictory:
        message = (
            f"the ranges of mimic joints {listed(contradictory)} leave the joints that lead them no travel, so they "
            "are not kept to; check the signs in their <limit> and <mimic>"
        )
        warnings.warn(message, ModelWarning, stacklevel=4)
    return dataclasses.replace(description, joints=joints)
