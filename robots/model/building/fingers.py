"""Measuring the branches of a robot that may be fingers. This only guides guesses, and nothing is proven on it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from robots.geometry.bounds import bounds_of
from robots.geometry.pose import rotation_about
from robots.geometry.shapes import Mesh
from robots.model.description import Description, Joint
from robots.values import FloatArray, cached_property

# [m] The fingers of common grippers are under 0.2 m long, and small arms are over 0.3 m.
MAX_FINGER_LENGTH = 0.3

_MAX_POINTS = 2000
# The tip is the middle of the points that are at least this fraction as far out as the furthest.
_TIP = 0.9
# The least cosine between a tip's motion and the line to the finger that it opposes.
_FACING = 0.5
# Opposed tips narrow the gap between them to this fraction of its greatest, or less.
_NARROWS = 0.8
_SAMPLES = np.linspace(0, 1, 7)
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T


class Anatomy:
    """A description as rigid bodies, each named by its first link."""

    def __init__(self, description: Description) -> None:
        self.description = description
        self.body_of = {description.root: description.root}
        # Each link's frame in its body's.
        self.mounts = {description.root: np.eye(4)}
        # The moving joints on each body, and the joints of any kind on each link.
        self.joints_on: dict[str, list[Joint]] = defaultdict(list)
        self.children: dict[str, list[Joint]] = defaultdict(list)
        self._points: dict[str, FloatArray] = {}
        self._fingers: dict[str, Finger] = {}
        for joint in description.joints.values():
            self.children[joint.parent].append(joint)
            if joint.kind == "fixed":
                self.body_of[joint.child] = self.body_of[joint.parent]
                self.mounts[joint.child] = self.mounts[joint.parent] @ joint.origin.matrix
            else:
                self.body_of[joint.child], self.mounts[joint.child] = joint.child, np.eye(4)
                self.joints_on[self.body_of[joint.parent]].append(joint)

    def finger(self, joint: Joint) -> "Finger":
        if joint.name not in self._fingers:
            self._fingers[joint.name] = Finger(self, joint)
        return self._fingers[joint.name]

    def fingers_among(self, links: Sequence[str]) -> list["Finger"]:
        """The branches that a gripper's moving links make up."""
        joints, moving = map(self.description.parent_joints.__getitem__, links), set(links)
        return [self.finger(joint) for joint in joints if joint.parent not in moving]

    def points(self, link: str) -> FloatArray:
        """Some of its meshes' vertices, and the corners of its other shapes, in its body's frame."""
        if link not in self._points:
            clouds: list[FloatArray] = [np.empty((0, 3))]
            for shape in self.description.links[link]:
                if isinstance(shape, Mesh):
                    clouds.append(shape.at @ shape.vertices[:: 1 + len(shape.vertices) // _MAX_POINTS])
                else:
                    low, high = bounds_of([shape])
                    clouds.append(np.where(_CORNERS, high, low))
            self._points[link] = _moved(self.mounts[link], np.concatenate(clouds))
        return self._points[link]

    def points_of_body(self, body: str) -> FloatArray:
        links = [body]
        for link in links:
            links += [joint.child for joint in self.children[link] if joint.kind == "fixed"]
        return np.concatenate([self.points(link) for link in links])


class Finger:
    """A moving joint and all that it carries. Positions are in the frame of the palm, the body that it stands on."""

    def __init__(self, anatomy: Anatomy, joint: Joint) -> None:
        self._anatomy, self.joint, self.palm = anatomy, joint, anatomy.body_of[joint.parent]
        # The moving joints, each after the one that carries it.
        self.joints = [joint]
        for above in self.joints:
            self.joints += anatomy.joints_on.get(above.child, ())
        self._drives = [anatomy.description.leader(own) for own in self.joints]
        self.leader = self._drives[0].leader
        self.leaders = list(dict.fromkeys(drive.leader for drive in self._drives))
        self.hinge = (anatomy.mounts[joint.parent] @ joint.origin.matrix)[:3, 3]

    def _frames(self, openings: Mapping[str, float]) -> dict[str, FloatArray]:
        """Of each body. An opening is a fraction of a leader's travel, by default a half."""
        anatomy = self._anatomy
        frames: dict[str, FloatArray] = {self.palm: np.eye(4)}
        for joint, drive in zip(self.joints, self._drives, strict=True):
            leader, motion = anatomy.description.joints[drive.leader], np.eye(4)
            travel = leader.upper - leader.lower
            value = leader.lower + travel * openings.get(leader.name, 0.5) if math.isfinite(travel) else 0.0
            value = drive.multiplier * value + drive.offset
            if joint.kind == "prismatic":
                motion[:3, 3] = np.array(joint.axis) * value
            else:
                motion[:3, :3] = rotation_about(np.array(joint.axis), value)
            mount = frames[anatomy.body_of[joint.parent]] @ anatomy.mounts[joint.parent]
            frames[joint.child] = mount @ joint.origin.matrix @ motion
        del frames[self.palm]
        return frames

    @cached_property
    def _halfway(self) -> dict[str, FloatArray]:
        return self._frames({})

    @cached_property
    def _clouds(self) -> dict[str, FloatArray]:
        """Each body's points at half travel. A finger with no geometry has only the origins of its bodies."""
        clouds = {body: _moved(frame, self._anatomy.points_of_body(body)) for body, frame in self._halfway.items()}
        solid = {body: cloud for body, cloud in clouds.items() if len(cloud)}
        return solid or {body: frame[None, :3, 3] for body, frame in self._halfway.items()}

    @cached_property
    def middle(self) -> FloatArray:
        points = np.concatenate(list(self._clouds.values()))
        return (points.min(axis=0) + points.max(axis=0)) / 2

    @cached_property
    def _tip(self) -> tuple[str, FloatArray]:
        """Its body, and where it is on that."""
        # A sliding joint's origin may be anywhere, so there the measure is from the palm's.
        start = np.zeros(3) if self.joint.kind == "prismatic" else self.hinge
        distances = {body: np.linalg.norm(cloud - start, axis=1) for body, cloud in self._clouds.items()}
        body = max(distances, key=lambda body: distances[body].max())
        near, far = distances[body].min(), distances[body].max()
        end = self._clouds[body][distances[body] >= min(far, near + _TIP * (far - near))]
        return body, _moved(np.linalg.inv(self._halfway[body]), (end.min(axis=0) + end.max(axis=0)) / 2)

    def tip(self, openings: Mapping[str, float] | None = None) -> FloatArray:
        body, point = self._tip
        return _moved((self._frames(openings) if openings else self._halfway)[body], point)

    def stroke(self, leader: str) -> FloatArray:
        """How the tip moves as a joint's value rises through the middle half of its travel."""
        return self.tip({leader: 0.75}) - self.tip({leader: 0.25})

    def path(self, leader: str) -> FloatArray:
        """Of the tip, as a joint goes from its lower limit to its upper."""
        return np.array([self.tip({leader: fraction}) for fraction in _SAMPLES])

    @cached_property
    def length(self) -> float:
        """Its greatest extent, or its length along its joints if it is folded."""
        anatomy, along = self._anatomy, {self.joint.child: 0.0}
        for joint in self.joints[1:]:
            step = np.linalg.norm((anatomy.mounts[joint.parent] @ joint.origin.matrix)[:3, 3])
            along[joint.child] = along[anatomy.body_of[joint.parent]] + float(step)
        points = np.vstack([*self._clouds.values(), *[self.hinge] * (self.joint.kind != "prismatic")])
        return max(float(np.ptp(points, axis=0).max()), *along.values())

    @cached_property
    def depth(self) -> int:
        """The most independent joints that it has in a row."""
        counts = {self.palm: 0}
        for joint in self.joints:
            counts[joint.child] = counts[self._anatomy.body_of[joint.parent]] + joint.independent
        return max(counts.values())

    def closing(self, other: "Finger") -> float:
        """The cosine between the first joint's stroke and the line to another finger."""
        stroke, line = self.stroke(self.leader), other.middle - self.middle
        return float(stroke @ line / max(float(np.linalg.norm(stroke) * np.linalg.norm(line)), 1e-12))

    def opposes(self, other: "Finger") -> bool:
        """Whether the two tips move towards each other, and come much closer."""
        ours, theirs, coupled = self.closing(other), other.closing(self), self.leader == other.leader
        if min(abs(ours), abs(theirs)) < _FACING or (coupled and ours * theirs < 0):
            return False
        a, b = self.path(self.leader), other.path(other.leader)
        gaps = np.linalg.norm(a - b if coupled else a[:, None] - b, axis=-1)
        return bool(gaps.min() < _NARROWS * gaps.max())


def distance_from_grasp(fingers: Sequence[Finger], point: FloatArray) -> float:
    """From the middle of their tips, for a point between the fingers or just beyond them. Otherwise it is infinite."""
    length = max(finger.length for finger in fingers)
    fingers = [finger for finger in fingers if finger.length > length / 2] or fingers
    tip, middle = np.mean([f.tip() for f in fingers], axis=0), np.mean([f.middle for f in fingers], axis=0)
    distance = float(min(np.linalg.norm(point - tip), np.linalg.norm(point - (tip + middle) / 2)))
    return float(np.linalg.norm(point - tip)) if len(fingers) > 1 and distance < length / 2 else math.inf


def _moved(frame: FloatArray, points: FloatArray) -> FloatArray:
    return points @ frame[:3, :3].T + frame[:3, 3]
