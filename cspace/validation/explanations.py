"""Saying why a pose is not free."""

import numpy as np

from cspace.collision.checker import Check
from cspace.constraints.constraint import first_fault, stated
from cspace.space import Space, validator_of
from cspace.validation.validator import Contact
from robots.errors import Cause
from robots.model.ranges import range_fault
from robots.values import FloatArray

_MAX_CONTACTS_LISTED = 4
# By the kind of a fault: what to say of a pose that has it, and where a goal is reachable if all its poses have it.
_WORDS = {
    "cone": ("breaks the constraint", "outside a cone"),
    "constraint": ("breaks a constraint", "outside a constraint"),
    "effort": ("cannot be held", "in poses that cannot be held"),
    "position": ("is out of range", "out of range"),
}


def explain_pose(space: Space, q: FloatArray) -> Cause:
    """What is wrong at `q`; or, for a pose on the very edge of being free, the pair with the least to spare."""
    robot, constraints = space.robot, validator_of(space).constraints
    if fault := first_fault(stated(constraints), robot, q):
        return fault
    if (fault := range_fault(robot, q) or first_fault(constraints, robot, q)) and not space.contacts(q):
        return fault
    return explain_contacts(space, q)


def explain_contacts(space: Space, q: FloatArray) -> Cause:
    """Its data is of the nearest."""
    checks, contacts = zip(*nearest_contacts(space, q), strict=True)
    more, (nearest, *_) = len(contacts) - _MAX_CONTACTS_LISTED, contacts
    message = ", ".join(map(str, contacts[:_MAX_CONTACTS_LISTED])) + (f" and {more} more" if more > 0 else "")
    margin = validator_of(space).full_margin(checks[0])
    message += f", inside a margin of {margin * 1000:g} mm" if 0 < nearest.distance < margin else ""
    return Cause("collision", message, link=nearest.link, obstacle=nearest.other, value=nearest.distance, limit=margin)


def nearest_contacts(space: Space, q: FloatArray) -> list[tuple[Check, Contact]]:
    """Those within their margins, or else the one with the least to spare."""
    validator = validator_of(space)
    if not validator.are_free(q[None])[0] and (contacts := validator.contacts(q)):
        return contacts
    checks = validator.checker.checks
    distances = validator.checker.distances(q[None], checks, np.arange(len(checks)))[:, 0]
    nearest = (distances - [validator.full_margin(check) for check in checks]).argmin()
    return [(checks[nearest], Contact(*validator.names(checks[nearest]), float(distances[nearest])))]


def pose_along(waypoints: FloatArray, position: float) -> FloatArray:
    """The configuration at an edge's index plus a fraction of that edge."""
    return np.array([np.interp(position, np.arange(len(waypoints)), column) for column in waypoints.T])


def headline(fault: Cause) -> str:
    """What to say of a pose before the fault's own words."""
    if fault.kind in _WORDS:
        return _WORDS[fault.kind][0]
    return "is too close" if fault.value else "is in collision"


def whereabouts(fault: Cause) -> str:
    """Ends the sentence "The goal is reachable only ..."."""
    return _WORDS[fault.kind][1] if fault.kind in _WORDS else "in collision"
