"""Every rule by which a margin gives way. A relief is a smaller margin for one pair, near one pose.

| The pair is inside its margin | It gets |
|---|---|
| wherever the joints are | what it has, everywhere |
| at the start | what it has, for as far as its way out needs |
| at a goal, and the margin is working clearance | what it has, within `NEAR`, or along a straight move |
| at a goal, and the margin is a safety distance | nothing, unless contact was asked for, or the pair has not moved |

What a pair "has" is its gap there, less an allowance. docs/margins.md tells users the same.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from cspace.collision.checker import Check
from cspace.margins import MAX_WORKING_CLEARANCE
from cspace.space import Space, checked_by, validator_of
from cspace.validation.asked_contacts import contacts_asked_at
from cspace.validation.validator import Contact, MotionValidator
from cspace.validation.ways_out import travel_to_regain
from robots.errors import Cause
from robots.model.configuration import LARGEST_VALUE
from robots.model.pairs import Pair
from robots.trajectory.proof import ANYWHERE, CONTACT, GOAL, START, UNAVOIDABLE, Relief
from robots.values import FloatArray

# In metres of the link's own travel.
NEAR = 0.1
# A gap may shrink by so many metres, and by no more than this fraction. _ROOM is the least that a sweep needs.
_ALLOWANCE, _ALLOWED_FRACTION, _ROOM = 0.001, 0.25, 1e-4
# A start's relief reaches this many times as far as its shortest way out, which a search would seldom hit exactly.
_BEYOND_WAY_OUT = 1.6
# A sliding pair has regained its margin once it is this far beyond it. That is judged on samples, so its relief reaches
# this many times as far.
_REGAINED, _BEYOND_SAMPLES = 1e-3, 1.3
# A part that is within so many metres of where it was has not moved.
_UNMOVED = 1e-4
_FIRST_SAMPLES, _SAMPLES = 16, 512
# A servo's pair must be this far beyond its last margin, rounding included, to keep that.
_USABLE_GAP = 3e-5

# A check, and the relief that it is due.
Due = tuple[Check, Relief]


def with_reliefs(
    space: Space, start: FloatArray | None, goals: Iterable[FloatArray] = (), since: FloatArray | None = None
) -> Space:
    """The space for a planned move. `since` is where the whole job starts, if the move itself does not start it.

    A start's reliefs can reach a goal that is due none, so ask `safety_fault` too.
    """
    due, since = ([], since) if start is None else (_at_start(space, start), start)
    for goal in dict.fromkeys(tuple(goal.tolist()) for goal in goals):
        due += _at_goal(space, np.array(goal), None if since is None else since[None])[0]
    return checked_by(space, _given(validator_of(space), due))


def safety_fault(space: Space, goal: FloatArray, since: FloatArray | None = None) -> Cause | None:
    """If the goal is inside a safety distance, which. `since` is the start, or rows of poses on the way."""
    if not validator_of(space).has_safety_distances:
        return None
    refused = _at_goal(space, goal, None if since is None else np.atleast_2d(since))[1]
    if not refused:
        return None
    check, gap = refused[0]
    (link, other), margin = validator_of(space).names(check), validator_of(space).full_margin(check)
    lower = {validator_of(space).names(check): MAX_WORKING_CLEARANCE for check, _ in refused}
    message = (
        f"{link!r} is {gap * 1000:.1f} mm from {other!r}, inside a safety distance of {margin * 1000:g} mm; move it "
        f"{(margin - gap) * 1000 + 1:.0f} mm further off, or ask only for working clearance, with margins={lower!r}"
    )
    return Cause("collision", message, link=link, obstacle=other, value=gap, limit=margin)


def without_start(space: Space, poses: FloatArray) -> Space:
    """The space for the rest of a motion through these poses, once it has left its start."""
    return checked_by(space, _given(validator_of(space), _at_goal(space, poses[-1], poses)[0]))


def sliding(space: Space, poses: FloatArray, resting: Sequence[Check], is_start: bool) -> list[Relief]:
    """For an end of a straight move, given poses from there on. Each lasts until its pair has regained its margin.

    The pairs that are `resting` on each other there keep no margin until then.
    """
    validator, end = validator_of(space), tuple(poses[0].tolist())
    due = _at_start(space, poses[0], extends=False) if is_start else _at_goal(space, poses[0], poses[-1:])[0]
    # A resting pair may have a distance, which is too small to prove.
    for check in resting:
        reason = CONTACT if _gives_way(space, poses[0], check) else START
        due.append((check, Relief(*validator.names(check), 0.0, end, 0.0, reason)))
    if not due:
        return []
    checks = np.array([check for check, _ in due])
    still_close = validator.checker.with_room(_REGAINED).hits(poses, checks, np.arange(len(checks)))
    slid = []
    for (check, relief), hits in zip(due, still_close, strict=True):
        last = int(np.append(hits, False).argmin())
        travel = float(validator.checker.travel(check, poses[0], poses[: last + 1]).max())
        slid.append(replace(relief, within=max(_BEYOND_SAMPLES * travel, relief.within)))
    return slid


def no_nearer(space: Space, poses: Iterable[FloatArray]) -> Space:
    """For searching and explaining: each pair that is close at one of the poses may be as close anywhere."""
    validator = validator_of(space)
    due = [(c, _relief(validator, c, gap, q, ANYWHERE, START)) for q in poses for c, gap in _close(validator, q)]
    return checked_by(space, _given(validator, due))


def touching_at(space: Space, q: FloatArray) -> list[Check]:
    """The checks that fail even with their margins reduced."""
    validator = validator_of(space)
    contacts = [] if validator.are_free(q[None])[0] else validator.contacts(q)
    if due := [(c, _relief(validator, c, gap, q, ANYWHERE, START)) for c, gap in _with_gaps(validator, contacts)]:
        reduced = _given(validator, due)
        contacts = [] if reduced.are_free(q[None])[0] else reduced.contacts(q)
    return [check for check, _ in contacts]


def holding_distances(space: Space, q: FloatArray, margins: dict[Pair, float], standoff: float) -> Space:
    """For a servo: each pair that is within its margin at `q` may come no nearer than by `standoff`.

    `margins` holds what they were last allowed, and is updated. It keeps new scenes from letting them creep.
    """
    validator, due, last = validator_of(space), [], margins.copy()
    margins.clear()
    for check, contact in validator.contacts(q):
        pair, usable = (contact.link, contact.other), contact.distance - validator.rounding(check)
        margin = max(usable - standoff, 0.0)
        margins[pair] = last[pair] if margin < last.get(pair, 0.0) < usable - _USABLE_GAP else margin
        due.append((check, Relief(*pair, margins[pair], tuple(q.tolist()), ANYWHERE, START)))
    return checked_by(space, _given(validator, due))


def with_claims(space: Space, claims: Iterable[Relief], start: FloatArray) -> Space:
    """With those of a proof's reliefs that are due in this space, to a motion from `start`."""
    validator, due = validator_of(space), []
    for claim in dict.fromkeys(claims):
        end = np.array(claim.end, np.float64)
        usable = len(end) == len(start) and (np.abs(end) < LARGEST_VALUE).all()
        if claim in validator.reliefs or not (usable and claim.margin >= 0 and 0 <= claim.within < LARGEST_VALUE):
            continue
        for check in validator.checker.named((claim.link, claim.other)):
            gap = float(validator.checker.distances(end[None], check[None], np.zeros(1, int))[0, 0])
            if gap < validator.full_margin(check) + validator.rounding(check) + _ROOM:
                due += [(check, relief) for relief in _judged(validator, check, claim, gap, start)]
    return checked_by(space, _given(validator, due))


def _judged(validator: MotionValidator, check: Check, claim: Relief, gap: float, start: FloatArray) -> Iterator[Relief]:
    end = np.array(claim.end)
    due = _unavoidable(validator, check, gap, end) if claim.within >= ANYWHERE else None
    if due is None:
        leaves = claim.reason == START and validator.checker.travel(check, end, start[None])[0] < claim.within
        if not (leaves or claim.reason == CONTACT or _is_working_clearance(validator, check)):
            return
        within = claim.within if claim.within < ANYWHERE or claim.reason in (START, CONTACT) else NEAR
        due = _relief(validator, check, gap, end, within, claim.reason)
    # Files that record no reason were proven with no cap on the allowance.
    least = due.margin if claim.reason else min(due.margin, (1 - _ALLOWED_FRACTION) * gap)
    # Distances are measured only so finely, so the same pose can give a slightly greater one.
    yield replace(due, margin=claim.margin if claim.margin >= 0.999 * least - 1e-6 else due.margin)


def _at_start(space: Space, q: FloatArray, extends: bool = True) -> list[Due]:
    """Unless it `extends`, a relief reaches only `NEAR`."""
    due, close = _unavoidable_and_other(validator_of(space), q)
    if not close:
        return due
    validator, reaches = _given(validator_of(space), due), [NEAR] * len(close)
    if extends:
        loose = validator_of(no_nearer(checked_by(space, validator), [q]))
        travels = travel_to_regain(validator, loose, q, np.array([check for check, _ in close]), NEAR / _BEYOND_WAY_OUT)
        reaches = np.clip(_BEYOND_WAY_OUT * travels, NEAR, ANYWHERE).tolist()
    for (check, gap), reach in zip(close, reaches, strict=True):
        is_contact = not _is_working_clearance(validator, check) and _gives_way(space, q, check)
        due.append((check, _relief(validator, check, gap, q, reach, CONTACT if is_contact else START)))
    return due


def _at_goal(space: Space, q: FloatArray, since: FloatArray | None) -> tuple[list[Due], list[tuple[Check, float]]]:
    """The reliefs, and the checks that are refused one, each with its gap."""
    validator = validator_of(space)
    due, close = _unavoidable_and_other(validator, q)
    refused, in_contact = [], []
    for check, gap in close:
        if _is_working_clearance(validator, check):
            due.append((check, _relief(validator, check, gap, q, NEAR, GOAL)))
        elif _gives_way(space, q, check):
            in_contact.append(check)
        elif since is not None and validator.checker.travel(check, q, since).max() < _UNMOVED:
            due.append((check, _relief(validator, check, gap, q, NEAR, START)))
        else:
            refused.append((check, gap))
    # The way in to a contact is its way out, backwards.
    if in_contact:
        due += [one for one in _at_start(space, q) if one[1].reason == CONTACT]
    # A pair that touches has no gap to keep. It is refused elsewhere, unless it is a load that may be set down there.
    for check, contact in validator.contacts(q) if validator.held and validator.has_safety_distances else ():
        if not contact.distance and validator.is_load_on_obstacle(check) and not _gives_way(space, q, check):
            refused.insert(0, (check, 0.0))
    return due, refused


def _is_working_clearance(validator: MotionValidator, check: Check) -> bool:
    return validator.full_margin(check) <= MAX_WORKING_CLEARANCE


def _gives_way(space: Space, q: FloatArray, check: Check) -> bool:
    validator = validator_of(space)
    pair = frozenset(validator.names(check))
    return (
        _is_working_clearance(validator, check)
        or pair in validator.contacts_asked
        or pair in map(frozenset, contacts_asked_at(space, q))
    )


def _close(validator: MotionValidator, q: FloatArray) -> list[tuple[Check, float]]:
    """The checks that are inside their margins and do not touch, with their gaps, nearest first."""
    return [] if validator.are_free(q[None])[0] else _with_gaps(validator, validator.contacts(q))


def _with_gaps(validator: MotionValidator, contacts: list[tuple[Check, Contact]]) -> list[tuple[Check, float]]:
    return [(check, one.distance) for check, one in contacts if one.distance and validator.full_margin(check)]


def _unavoidable_and_other(validator: MotionValidator, q: FloatArray) -> tuple[list[Due], list[tuple[Check, float]]]:
    """The reliefs for closeness that cannot be helped, and the checks that are too close even with those."""
    due, others = [], []
    for check, gap in _close(validator, q):
        if relief := _unavoidable(validator, check, gap, q):
            due.append((check, relief))
        if not relief or relief.margin > _kept(validator, check, gap):
            others.append((check, gap))
    return due, others


def _unavoidable(validator: MotionValidator, check: Check, gap: float, q: FloatArray) -> Relief | None:
    """If the pair is inside its margin in every sampled pose. A gap far below its greatest can be helped, though."""
    checker, column = validator.checker, np.zeros(1, int)
    if not all(checker.hits(checker.sample_poses(n), check[None], column).all() for n in (_FIRST_SAMPLES, _SAMPLES)):
        return None
    gaps = checker.distances(checker.sample_poses(_SAMPLES), check[None], column)[0]
    least, ample = float(gaps.min()), (1 - _ALLOWED_FRACTION) * float(gaps.max())
    return _relief(validator, check, max(min(gap, least) if least >= ample else gap, ample), q, ANYWHERE, UNAVOIDABLE)


def _kept(validator: MotionValidator, check: Check, gap: float) -> float:
    return max(gap - max(min(_ALLOWANCE, _ALLOWED_FRACTION * gap), validator.rounding(check) + _ROOM), 0.0)


def _relief(validator: MotionValidator, check: Check, gap: float, q: FloatArray, within: float, reason: str) -> Relief:
    return Relief(*validator.names(check), _kept(validator, check, gap), tuple(q.tolist()), within, reason)


def _given(validator: MotionValidator, due: Sequence[Due]) -> MotionValidator:
    return validator.with_reliefs([check for check, _ in due], [relief for _, relief in due])
