"""Two arms, each anywhere along a motion of its own: whether they may meet.

A *block* is a stretch of each motion. It is proven free if, with both arms at its middle, each gap is more than the
two parts can travel within it. That is conservative advancement with two parameters.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from cspace.collision.checker import is_self_check
from cspace.validation.validator import Contact, MotionValidator
from robots.model.robot import kinematics_of
from robots.trajectory import polynomials
from robots.trajectory.curve import Curve
from robots.trajectory.editing import part_of
from robots.values import BoolArray, FloatArray, IntArray

# Covers float32 rounding in the constants, and in the gaps that are held against them.
_ROUNDING = 1.001
_BLOCKS_AT_ONCE = 4096


class Course:
    """Some parts along a stretch of a motion, whose velocity has no jumps. Only the joints in `columns` move them.

    The stretch is cut into cells at the times `edges`. A *place* counts those cells, and may be a fraction.
    """

    def __init__(
        self, validator: MotionValidator, parts: Sequence[str], motion: Curve, columns: Sequence[int], edges: FloatArray
    ) -> None:
        self.parts, self.columns, self.edges, self.rest = tuple(parts), list(columns), edges, motion.start
        self._own = part_of(motion, columns, [motion.joint_names[column] for column in columns])
        times = self.time_at(np.arange(2 * len(edges) - 1) / 2)
        poses, spans = motion.at(times), np.diff(times)[:, None]
        self.middles = poses[1::2, self.columns]
        speeds, accelerations = _peak_rates(motion, times)
        kinematics, checker = kinematics_of(validator.robot), validator.checker
        turning = [(body.source, abs(body.multiplier)) for body in kinematics.bodies if not body.prismatic]
        spin = sum((speeds[:, [source]] * multiplier for source, multiplier in turning), 0 * spans)
        entities = [np.array([checker.compiled.part_names.index(part), 0]) for part in parts]
        constants = np.reshape([checker.lipschitz_constants(entity) for entity in entities], (-1, poses.shape[1])).T
        by_joints = speeds * spans @ constants
        # No point leaves the chord between two samples by more than its acceleration allows.
        bulges = (accelerations + 2 * spin * speeds) @ constants * spans**2 / 8
        chords, reach = np.empty_like(by_joints), np.empty((2, len(parts), len(self.middles), 3))
        for index, (part, entity) in enumerate(zip(parts, entities, strict=True)):
            link = validator.held[part].link if part in validator.held else part
            frames = kinematics.link_frame(poses, link) @ np.linalg.inv(kinematics.mounts[link][1])
            centre, radius = checker.bounding_sphere(entity)
            centres = frames[:, :3, :3] @ centre + frames[:, :3, 3]
            turns = np.linalg.norm(np.diff(frames[:, :3, :3], axis=0), axis=(1, 2)) / np.sqrt(2)
            chords[:, index] = np.linalg.norm(np.diff(centres, axis=0), axis=1) + radius * turns
            room = radius + (chords[:, index] + bulges[:, index]).reshape(-1, 2).max(axis=1, keepdims=True)
            reach[:, index] = centres[1::2] - room, centres[1::2] + room
        # For each cell, the corners of a box that no part leaves.
        self.boxes = np.array([reach[0].min(axis=0, initial=np.inf), reach[1].max(axis=0, initial=-np.inf)])
        # Two bounds on the travel since the start, for each part and then for what stands still. The one along the
        # chords is the closer, but holds only to within the bulges.
        self._travels = np.pad(np.array([by_joints, chords]).cumsum(axis=1), ((0, 0), (1, 0), (0, 1)))
        self._bulges = np.append(2 * bulges.max(axis=0), 0.0)

    def time_at(self, places: FloatArray) -> FloatArray:
        return np.interp(places, np.arange(len(self.edges)), self.edges)

    def at(self, places: FloatArray) -> FloatArray:
        return self._own.at(self.time_at(places))

    def travel(self, firsts: FloatArray, lasts: FloatArray) -> FloatArray:
        """For each part and stretch, how far any point can be from where it is at the stretch's middle place."""
        samples = np.array([2 * firsts, firsts + lasts, 2 * lasts])
        before = np.minimum(samples.astype(np.int64), self._travels.shape[1] - 2)
        since = self._travels[:, before]
        since += (self._travels[:, before + 1] - since) * (samples - before)[..., None]
        by_joints, by_chords = np.maximum(since[:, 1] - since[:, 0], since[:, 2] - since[:, 1])
        return np.minimum(by_joints, by_chords + self._bulges).T * _ROUNDING


def _peak_rates(motion: Curve, times: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Bounds on each joint's speed and acceleration, between each two times."""
    pieces = motion.times[1:-1].searchsorted(times, side="right")
    own = slice(pieces[0], pieces[-1] + 1)
    peaks, pieces = polynomials.peaks(motion.coefficients[own], np.diff(motion.times)[own], 2), pieces - pieces[0]
    accelerations = np.maximum(np.maximum.reduceat(peaks, pieces)[:-1], peaks[pieces[1:]])
    speeds = np.abs(motion.at(times, 1))
    return (speeds[:-1] + speeds[1:] + accelerations * np.diff(times)[:, None]) / 2, accelerations


class Passing:
    """The checks between two courses' parts, and between each one's parts and the obstacles that the other has left."""

    def __init__(self, validator: MotionValidator, courses: Sequence[Course], left: Sequence[Collection[str]]) -> None:
        self._validator, self.courses = validator, courses
        first, second = ({part: index for index, part in enumerate(course.parts)} for course in courses)
        checks, rows = validator.checks[validator.checker.can_fail(validator.checks)], []
        for number, check in enumerate(checks.tolist()):
            part, other = validator.names(check)
            if is_self_check(check):
                pairs = (part, other), (other, part)
                rows += [(number, first[a], second[b]) for a, b in pairs if a in first and b in second]
            elif part in first and other in left[1]:
                rows.append((number, first[part], -1))
            elif part in second and other in left[0]:
                rows.append((number, -1, second[part]))
        numbers, *self._rows = np.array(rows, np.int64).reshape(-1, 3).T
        self._checks = checks[numbers]

    def _poses(self, first: FloatArray, second: FloatArray) -> FloatArray:
        poses = np.tile(self.courses[0].rest, (len(first), 1))
        poses[:, self.courses[0].columns], poses[:, self.courses[1].columns] = first, second
        return poses

    def hits(self, columns: IntArray, rows: IntArray) -> BoolArray:
        """For each pair of cells, whether its middle is inside a margin. It proves nothing of the rest."""
        poses = self._poses(self.courses[0].middles[columns], self.courses[1].middles[rows])
        return np.any(self._validator.checker.hits(poses, self._checks, np.zeros(len(self._checks), int)), axis=0)

    def examine(self, blocks: FloatArray) -> tuple[BoolArray, BoolArray, FloatArray]:
        """For blocks shaped (course, first and last place, block): which are free, and which have a hit at the middle.

        Last comes the furthest that any part of each course travels in each.
        """
        found = [
            self._examine(blocks[..., k : k + _BLOCKS_AT_ONCE]) for k in range(0, blocks.shape[2], _BLOCKS_AT_ONCE)
        ]
        free, hit, travels = (np.concatenate(arrays, axis=-1) for arrays in zip(*found, strict=True))
        return free, hit, travels

    def _examine(self, blocks: FloatArray) -> tuple[BoolArray, BoolArray, FloatArray]:
        sides = list(zip(self.courses, blocks, strict=True))
        travels = [course.travel(*ends) for course, ends in sides]
        poses = self._poses(*(course.at(ends.mean(axis=0)) for course, ends in sides))
        needed = travels[0][self._rows[0]] + travels[1][self._rows[1]]
        gaps = self._validator.checker.certifying.room_within(poses, self._checks, needed * _ROUNDING)
        return np.all(gaps >= needed, axis=0), np.any(gaps < 0, axis=0), np.array([one.max(axis=0) for one in travels])

    def nearest(self, column: float, row: float) -> tuple[Contact, float]:
        """At these two places, the pair with the least to spare, and its margin."""
        pose = self._poses(*(course.at(np.array([at])) for course, at in zip(self.courses, (column, row), strict=True)))
        distances = self._validator.gaps(pose, list(self._checks))[:, 0]
        margins = [self._validator.full_margin(check) for check in self._checks]
        least = int((distances - margins).argmin())
        return Contact(*self._validator.names(self._checks[least]), float(distances[least])), margins[least]


def couples(validator: MotionValidator, first: Collection[int], second: Collection[int]) -> bool:
    """Whether a constraint depends on joints of both sets, as it does when two hands hold one object."""
    kinematics = kinematics_of(validator.robot)
    for region in validator.checker.model.regions:
        between = set(kinematics.lineage(int(region["body"]))) ^ set(kinematics.lineage(int(region["frame"])))
        joints = {kinematics.bodies[body - 1].source for body in between}
        if not (joints.isdisjoint(first) or joints.isdisjoint(second)):
            return True
    return False
