"""A space with `Moving` obstacles, taken apart: planners work in what stands still, and ask the rest about times."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from cspace.collision.among_courses import CourseChecker, Meeting
from cspace.constraints.conditions import Conditions
from cspace.errors import SpaceError
from cspace.space import Space, changed, validator_of, without_torque
from cspace.validation.penetration import RESTING_DEPTH
from cspace.validation.violations import Violation
from robots.geometry.moving import BEGINS, POSITION, ROTATION, SPIN, VELOCITY, Moving, legs_of, radius_of
from robots.geometry.pose import Pose
from robots.model.pairs import Pair
from robots.trajectory.editing import between
from robots.trajectory.proof import Exemption
from robots.trajectory.trajectory import Trajectory, from_lasting_pieces
from robots.values import FloatArray, cached_property

# No course is followed for longer than so many seconds after it is asked about.
_LONGEST = 1e7
_UP = np.array([0.0, 0.0, 1.0])


def still_part(space: Space) -> Space:
    """Without its moving obstacles."""
    if not (moving := space.scene.moving):
        return space
    allow = [pair for pair in space.allow if not any(name in moving for name in pair)]
    still = changed(space, scene=space.scene.without(*moving), allow=allow)
    for constraint in validator_of(still).constraints:
        if isinstance(constraint, Conditions) and constraint.lost:
            raise SpaceError(
                f"{constraint.specification!r} is in the frame of a Moving obstacle, which no constraint can follow; "
                "give it a frame that stands still, or meet the obstacle with a goal in its frame"
            )
    return still


class Traffic:
    """The obstacles that move, beside a `still` space. Its times are seconds since their time zero.

    It belongs to one thread.
    """

    def __init__(self, still: Space, moving: Mapping[str, Moving], allow: Collection[Pair]) -> None:
        self.still, self.moving, self._allow = still, moving, allow

    @classmethod
    def of(cls, space: Space) -> Traffic:
        return cls(still_part(space), space.scene.moving, space.allow)

    def beside(self, still: Space, moving: Mapping[str, Moving] | None = None) -> Traffic:
        """Among other things that stand still or are held, and perhaps with other courses."""
        if moving is None and still is self.still:
            return self
        twin = Traffic(still, self.moving if moving is None else moving, self._allow)
        if moving is not None:
            # As in `with_scene`, what is taken out of the scene takes its allowed pairs with it.
            twin._allow = twin._allowed([*still.scene, *moving])
        is_same_arm = validator_of(still).checker.compiled is validator_of(self.still).checker.compiled
        if moving is None and is_same_arm and "_checker" in vars(self):
            vars(twin).update(own_frames=self.own_frames, _checker=self._checker)
        return twin

    def _allowed(self, obstacles: Collection[str]) -> list[Pair]:
        names = {*validator_of(self.still).parts, *obstacles}
        return [pair for pair in (*self.still.allow, *self._allow) if names.issuperset(pair)]

    def space_at(self, t: float) -> Space:
        """The whole space, with `t` as its time zero."""
        if not self.moving:
            return self.still
        scene = self.still.scene | {name: one.after(t) for name, one in self.moving.items()}
        return changed(without_torque(self.still), scene=scene, allow=self._allowed(scene))

    @cached_property
    def own_frames(self) -> Space:
        """With each moving obstacle at the arm's origin, and no other."""
        origin = Pose(validator_of(self.still).checker.compiled.origin)
        scene = {name: one.shape.moved(origin) for name, one in self.moving.items()}
        return changed(self.still, scene=scene, allow=self._allowed(scene), constraints=(), torque=None)

    @cached_property
    def _checker(self) -> CourseChecker:
        checker = validator_of(self.own_frames).checker
        return CourseChecker(checker, [self.moving[name] for name in checker.obstacle_names])

    @property
    def fastest(self) -> float:
        """The greatest speed of any point, in m/s."""
        return self._checker.fastest

    def within_reach(self, name: str, times: FloatArray) -> FloatArray:
        """How far inside a ball round all that the arm can reach the obstacle is, in metres."""
        compiled, obstacle = validator_of(self.still).checker.compiled, self.moving[name]
        distances = np.linalg.norm(obstacle.pose_at(times).position - compiled.origin, axis=1)
        return compiled.reach + radius_of(obstacle) - distances

    def passing(self, name: str) -> tuple[float, float]:
        """Before the first of these times the obstacle is out of reach; after the second it is, or it stands still."""
        validator, legs = validator_of(self.still), legs_of(self.moving[name])
        last, compiled = legs[-1], validator.checker.compiled
        offset, velocity = last[POSITION:ROTATION] - compiled.origin, last[VELOCITY:SPIN]
        if (square := float(velocity @ velocity)) < 1e-30:
            return 0.0, float(last[BEGINS])
        reach = compiled.reach + radius_of(self.moving[name]) + validator.margins.around(name, validator.parts) + 0.01
        nearest = -float(offset @ velocity) / square
        half = math.sqrt(max(reach**2 - float(np.square(offset + nearest * velocity).sum()), 0.0) / square)
        return max(nearest - half, 0.0), max(nearest + half, 0.0)

    @cached_property
    def horizon(self) -> float:
        """From then on, nothing moves near the arm."""
        return max((self.passing(name)[1] for name in self.moving), default=0.0)

    def first_free(self, curve: Trajectory, starts: FloatArray, but: Collection[Pair] = ()) -> int | None:
        """The first of the `starts` from which a curve is free, `but` for some pairs."""
        return self._checker.first_free(curve, starts, but)

    def first_block(self, curve: Trajectory, start: float, but: Collection[Pair] = ()) -> Violation | None:
        """What keeps it from being so. Its time counts from zero."""
        meeting = self._checker.first_meeting(curve, start, but)
        return meeting and self._explained(meeting, start)

    def close_at(self, q: FloatArray, t: float) -> list[Pair]:
        """The pairs that are within their margins."""
        pairs = list[Pair]()
        while meeting := self._checker.first_meeting(self.standing(q), t, pairs):
            pairs.append((meeting.link, meeting.obstacle))
        return pairs

    def touch(self, pair: Pair, q: FloatArray, t: float) -> bool:
        return self.first_touch(self.standing(q), t, pair, np.zeros(3)) is not None

    def first_touch(self, curve: Trajectory, start: float, pair: Pair, shift: FloatArray) -> float | None:
        """With the pair's part shifted in the world. The time counts from zero."""
        touch = self._checker.first_touch(curve, start, pair, shift)
        return None if touch is None else start + touch.time

    def allows(self, a: str, b: str) -> bool:
        return any(pair in allow for allow in (self._allow, self.still.allow) for pair in ((a, b), (b, a)))

    def picked_up(self, name: str, t: float, q: FloatArray, link: str, mass: float | None) -> tuple[Space, Traffic]:
        """The still space in which a link holds an obstacle as that is at `t`, and what goes on moving."""
        scene = self.still.scene | {name: self.moving[name].shape.moved(self.moving[name].pose_at(t))}
        holding = changed(self.still, scene=scene, allow=self._allowed(scene)).attach(name, q, link=link, mass=mass)
        return holding, self.beside(holding, {other: one for other, one in self.moving.items() if other != name})

    def standing(self, q: FloatArray, seconds: float = 0.0) -> Trajectory:
        return from_lasting_pieces(self.still.robot.joint_names, np.array([0.0, seconds]), np.array([[q]]), q.copy())

    def first_to_reach(self, q: FloatArray, t: float) -> Violation | None:
        """What first comes within its margin of an arm that stands at `q` from `t` on. Its time counts from zero."""
        # The second more covers an obstacle that has come to rest already.
        seconds = max(self.horizon - t, 0.0) + 1.0
        return self.first_block(self.standing(q, min(seconds, _LONGEST)), t)

    def first_violation(
        self, curve: Trajectory, start: float, exemptions: Sequence[Exemption] = (), grasps: Collection[Exemption] = ()
    ) -> Violation | None:
        """For a curve that begins at `start`, with its time counted from zero.

        An exempt pair gives up its margin. In one of the `grasps` it may touch. Otherwise a link may not, and a held
        object may be as deep as a resting one is.
        """
        own = [one for one in exemptions if any(other in self.moving for _, other in one.pairs)]
        cuts = sorted({0.0, curve.duration, *(min(max(t, 0.0), curve.duration) for e in own for t in (e.start, e.end))})
        for begin, end in itertools.pairwise(cuts) if curve.duration else [(0.0, 0.0)]:
            stretch, t = between(curve, begin, end), start + begin
            covering = [one for one in own if one.start <= (begin + end) / 2 <= one.end]
            exempt = {pair for one in covering for pair in one.pairs if pair[1] in self.moving}
            meeting = self._checker.first_meeting(stretch, t, exempt, certifying=True)
            found = [self._explained(meeting, t)] if meeting else []
            touching = {pair for one in covering if one in grasps for pair in one.pairs}
            found += filter(None, (self._sinking(stretch, t, pair) for pair in sorted(exempt - touching)))
            if found:
                return min(found, key=lambda violation: violation.time)
        return None

    def _sinking(self, curve: Trajectory, start: float, pair: Pair) -> Violation | None:
        """Two things that stay apart when one is shifted are never deeper in each other than that shift."""
        shifts: Iterable[FloatArray] = np.zeros((1, 3))
        if pair[0] in self.still.held:
            axes = self.moving[pair[1]].pose_at(start).rotation.T
            shifts = RESTING_DEPTH * np.vstack([_UP, axes, -axes])
        latest = 0.0
        for shift in shifts:
            if (touch := self._checker.first_touch(curve, start, pair, shift)) is None:
                return None
            latest = max(latest, touch.time)
        message = f"{pair[0]!r} runs into the moving {pair[1]!r}"
        return Violation("penetration", message, link=pair[0], obstacle=pair[1], time=start + latest)

    def least_clearance(self, curve: Trajectory, count: int) -> float:
        """In metres, at so many even instants of a curve that begins at time zero."""
        return self._checker.least_distance(curve, np.linspace(0.0, curve.duration, count))

    def margin(self, pair: Pair) -> float:
        return validator_of(self.still).margins.to_obstacle(*pair)

    def _explained(self, meeting: Meeting, start: float) -> Violation:
        time, link, obstacle = meeting
        margin = self.margin((link, obstacle))
        message = f"the moving {obstacle!r} is within {margin * 1000:g} mm of {link!r}"
        return Violation("collision", message, link=link, obstacle=obstacle, limit=margin, time=start + time)
