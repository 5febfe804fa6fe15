"""How far a part must travel from a start to regain its margin. It only sizes a relief, so it may go by samples."""

import numpy as np

from cspace.constraints.projection import projected
from cspace.validation.validator import MotionValidator
from robots.model.robot import joint_space_of, kinematics_of
from robots.values import BoolArray, FloatArray, IntArray

# The fractions of a way's length at which it is tried, and the least of that length in metres.
_FRACTIONS, _LENGTH = np.linspace(0, 1, 33)[1:] ** 2, 0.6
# On a straight way, turning by a radian counts as much as missing the line by this many metres.
_TURN_WEIGHT, _DAMPING = 0.2, 1e-4
# Beside each joint alone, so many mixes of them are tried. A slanted way leans this much towards an axis.
_MIXES, _SLANT = 48, 0.35


def travel_to_regain(
    validator: MotionValidator, loose: MotionValidator, q: FloatArray, checks: IntArray, enough: float
) -> FloatArray:
    """For each check, its least travel on any way tried, or `enough` if less will do. Infinity if no way was found.

    `loose` lets each of them be as close as it is at `q`, anywhere.
    """
    active = joint_space_of(validator.robot).active
    levers = np.max([validator.lipschitz_constants(check) for check in checks], axis=0)
    turns = np.diag(1 / levers.clip(1e-9))[active & (levers > 0)]
    turns = np.vstack([turns, -turns])
    # One joint is nearly always enough, and its lever bounds the travel.
    if _regained(validator, loose, q + enough * turns[:, None] * [[0.25], [0.5], [1.0]], checks).any(axis=(1, 2)).all():
        return np.full(len(checks), enough)
    lengths = _FRACTIONS * max(_LENGTH, 3 * max(map(validator.full_margin, checks)))
    mixes = np.random.default_rng(0).normal(size=(_MIXES, len(turns)))
    turns = np.vstack([turns, mixes @ turns / np.sqrt(len(turns))])
    ways = np.concatenate([q + 3 * turns[:, None] * lengths[:, None], _straight_ways(validator, q, checks, lengths)])
    if loose.narrowest:
        # No straight way stays on a narrow constraint.
        ways = projected(loose, ways).reshape(ways.shape)
    travels = np.array([validator.checker.travel(check, q, ways.reshape(-1, len(q))) for check in checks])
    travels = np.maximum.accumulate(travels.reshape(len(checks), *ways.shape[:2]), axis=2)
    return np.where(_regained(validator, loose, ways, checks), travels, np.inf).min(axis=(1, 2))


def _regained(validator: MotionValidator, loose: MotionValidator, ways: FloatArray, checks: IntArray) -> BoolArray:
    """For each check, way and step: whether the arm gets that far, and the pair has its margin there."""
    poses = ways.reshape(-1, ways.shape[-1])
    reached = np.logical_and.accumulate(loose.are_free(poses).reshape(ways.shape[:2]), axis=1)
    close = validator.checker.hits(poses, checks, np.arange(len(checks)), np.tile(~reached.ravel(), (len(checks), 1)))
    return ~close.reshape(len(checks), *ways.shape[:2])


def _straight_ways(validator: MotionValidator, q: FloatArray, checks: IntArray, lengths: FloatArray) -> FloatArray:
    """Each close link moves in lines: along its own axes and the world's, and away from what it is close to.

    Some of the last are slanted, since a way that skims a table may drift into its margin.
    """
    robot, kinematics = validator.robot, kinematics_of(validator.robot)
    reach = max(map(validator.full_margin, checks)) + 1e-3
    close = validator.distances(q[None], reach, with_depths=False)[0]
    away = {(near.link, near.other): near.point - near.other_point for near in close if near.distance > 0}
    headings: dict[str, list[FloatArray]] = {}
    for part, other in map(validator.names, checks):
        link = validator.held[part].link if part in validator.held else part
        axes = np.vstack([np.eye(3), kinematics.link_frame(q, link)[:3, :3].T])
        offset = away.get((part, other), axes[2]).copy()
        offset /= max(float(np.linalg.norm(offset)), 1e-12)
        headings.setdefault(link, [*axes, *-axes]).extend(
            [offset, *(offset + _SLANT * np.vstack([axes[:3], -axes[:3]]))]
        )
    weights = np.outer([1, 1, 1, *[_TURN_WEIGHT] * 3], joint_space_of(robot).active)
    twists = np.pad(np.vstack(list(headings.values())), ((0, 0), (0, 3)))[..., None]
    poses, cuts = [np.tile(q, (len(twists), 1))], np.cumsum([len(some) for some in headings.values()])[:-1]
    for step in np.diff(lengths, prepend=0.0):
        rows = zip(np.split(poses[-1], cuts), headings, strict=True)
        jacobians = weights * np.concatenate([kinematics.jacobian(some, link) for some, link in rows])
        forces = np.linalg.solve(jacobians @ jacobians.transpose(0, 2, 1) + _DAMPING * np.eye(6), twists)
        poses.append(poses[-1] + step * (jacobians * forces).sum(axis=1))
    return np.stack(poses[1:], axis=1)
