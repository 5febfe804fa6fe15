"""Saying why a pose is not free."""

import numpy as np

from cspace.collision.model.tables import NO_OBSTACLE
from cspace.space import Space, validator_of
from cspace.validation.validator import Contact
from robots.model.ranges import limit_violations
from robots.values import Array

_MAX_CONTACTS_LISTED = 4


def describe_contacts(space: Space, q: Array) -> str:
    """What is wrong at `q`; or, for a pose on the very edge of being free, the pair with the least to spare."""
    if fault := validator_of(space).cone_fault(q):
        return fault
    if (violations := limit_violations(space.robot, q)) and not space.contacts(q):
        return "; ".join(violations)
    return describe_nearest(space, q)


def describe_nearest(space: Space, q: Array) -> str:
    contacts = nearest_contacts(space, q)
    more = len(contacts) - _MAX_CONTACTS_LISTED
    return ", ".join(map(str, contacts[:_MAX_CONTACTS_LISTED])) + (f" and {more} more" if more > 0 else "")


def nearest_contacts(space: Space, q: Array) -> list[Contact]:
    if contacts := space.contacts(q):
        return contacts
    checker = validator_of(space).checker
    distances = checker.distances(q[None], checker.checks, np.arange(len(checker.checks)))[:, 0]
    nearest = (distances - np.where(checker.checks[:, 1] == NO_OBSTACLE, space.self_margin, space.margin)).argmin()
    return [Contact(*checker.names(checker.checks[nearest]), float(distances[nearest]))]


def pose_along(waypoints: Array, position: float) -> Array:
    """The configuration at an edge's index plus a share of that edge."""
    return np.array([np.interp(position, np.arange(len(waypoints)), column) for column in waypoints.T])


def fault_kind(space: Space, q: Array) -> str:
    return "breaks the constraint" if validator_of(space).cone_fault(q) else "is in collision"
