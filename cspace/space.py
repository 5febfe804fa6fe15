"""Where a robot may be."""

from __future__ import annotations

import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cspace.collision.checker import Checker
from cspace.collision.model.compiled_arm import Held, Pair
from cspace.collision.model.preparation import compile_arm, prepare
from cspace.collision.model.tables import NO_OBSTACLE
from cspace.collision.narrowphase.penetration_depth import points_on_arm
from cspace.cone import Cone
from cspace.errors import SpaceError
from cspace.scene import Scene
from robots.digests import Record, spelt
from robots.errors import unknown
from robots.geometry.shapes import PointCloud, Shape, digest_of
from robots.model.configuration import LARGEST_VALUE, LIMIT_ROUNDING, Configuration, as_configuration, as_configurations
from robots.model.pairs import holding_links
from robots.model.robot import Robot, is_named_by
from robots.trajectory.proof import Relief
from robots.values import Array, Frozen, assign, cached_property, positive, unit_vector

if TYPE_CHECKING:
    from cspace.maps.map import Map

# A pair that is too close at an end keeps this share of its distance there, until it has moved this many margins.
_RELIEF_SHARE = 0.75
_RELIEF_MARGINS = 20
_RELIEF_ROOM = 1e-4


@dataclass(frozen=True)
class Contact:
    """A link or held object that is within the margin of `other`. The distance is zero if they touch."""

    link: str
    other: str
    distance: float

    def __str__(self) -> str:
        if self.distance == 0:
            return f"{self.link!r} touches {self.other!r}"
        return f"{self.link!r} is {self.distance * 1000:.2f} mm from {self.other!r}"


class Space(Frozen):
    """A robot in a scene.

    Nothing is called free while the true geometry is within the margin, and everything is once it is more than 1 mm
    beyond. `margin` is to the scene and `self_margin` is between links, both in metres. `allow` lists pairs of names
    that may touch.
    """

    robot: Robot
    scene: Scene
    margin: float
    self_margin: float
    allow: frozenset[Pair]
    _held: dict[str, Held]
    _cones: tuple[Cone, ...]
    _reliefs: tuple[Relief, ...]
    _checker: Checker

    def __init__(
        self,
        robot: Robot,
        scene: Mapping[str, Shape] | None = None,
        *,
        margin: float = 0.005,
        self_margin: float = 0.0,
        allow: Iterable[Sequence[str]] = (),
    ) -> None:
        self._build(robot, scene, margin, self_margin, allow, {}, ())

    def _build(
        self,
        robot: Robot,
        scene: Mapping[str, Shape] | None,
        margin: float,
        self_margin: float,
        allow: Iterable[Sequence[str]],
        held: dict[str, Held],
        cones: tuple[Cone, ...],
    ) -> None:
        if not isinstance(robot, Robot):
            raise SpaceError(f"a Space needs a Robot, from robots.load, not a {type(robot).__name__}")
        scene = scene if isinstance(scene, Scene) else Scene(scene)
        margin = positive(margin, "margin", SpaceError, or_zero=True)
        self_margin = positive(self_margin, "self_margin", SpaceError, or_zero=True)
        for name in held:
            if name in scene or name in robot.links:
                raise SpaceError(f"the held object {name!r} has the name of an obstacle or link; rename one")
        allowed = frozenset(_allowed_pair(pair, [*robot.links, *scene, *held]) for pair in allow)
        for name in {name for pair in allowed for name in pair}:
            if name in scene and robot.links.get(name):
                raise SpaceError(f"allow names {name!r}, which is both a link and an obstacle; rename the obstacle")
        checker = Checker(compile_arm(robot, self_margin, held, allowed), scene._shapes, margin, allowed)
        if cones:
            checker.constrain(robot, cones)
        assign(self, robot=robot, scene=scene, margin=margin, self_margin=self_margin, allow=allowed)
        assign(self, _held=held, _cones=cones, _reliefs=(), _checker=checker)

    @classmethod
    def from_moveit(
        cls, robot: Robot, path: str | os.PathLike[str], *, margin: float = 0.005, self_margin: float = 0.0
    ) -> Space:
        """The space of a MoveIt planning-scene YAML file, with its attached objects and allowed pairs.

        The margin grows to the file's largest link padding.
        """
        from cspace.moveit.planning_scene import PlanningScene

        read = PlanningScene(Path(path), robot)
        margin = max(positive(margin, "margin", SpaceError, or_zero=True), read.padding)
        return cls(robot, margin=margin, self_margin=self_margin)._changed(
            scene=read.obstacles, allow=read.allowed, held=read.held
        )

    def with_scene(self, scene: Mapping[str, Shape], *, allow: Iterable[Sequence[str]] = ()) -> Space:
        """The same robot, margins and held objects among other obstacles. `allow` adds to the allowed pairs."""
        scene = Scene(scene)
        names = {*self.robot.links, *scene, *self._held}
        kept = [pair for pair in self.allow if names.issuperset(pair)]
        return self._changed(scene=scene, allow=[*kept, *allow])

    @property
    def held(self) -> Mapping[str, Shape]:
        """The objects that ride on the robot, each placed in the frame of its link."""
        return MappingProxyType({name: load.shape for name, load in self._held.items()})

    def attach(
        self, name: str, q: Configuration, *, link: str | None = None, touch: Iterable[str] | None = None
    ) -> Space:
        """A space in which a scene object rides on `link`, by default the tool, as it sits there at `q`.

        It may touch that link and those in `touch`, by default the gripper's. It is checked against all else.
        """
        robot = self.robot
        if name not in self.scene:
            raise SpaceError(
                f"{name!r} is held already" if name in self._held else unknown("obstacle", name, self.scene)
            )
        link = robot.tool if link is None else link
        touching = [
            link,
            *(holding_links(robot, link) if touch is None else [touch] if isinstance(touch, str) else touch),
        ]
        for other in touching:
            if other not in robot.links:
                raise SpaceError(unknown("link", other, robot.links))
        shape = self.scene[name]
        frame = robot.fk(as_configuration(robot, q, error=SpaceError), link)
        load = Held(shape.moved(frame.inverse() @ shape.at), link, frozenset(touching))
        held = self._held | {name: load}
        return self._changed(scene=self.scene.without(name), held=held)

    def release(self, name: str, q: Configuration) -> Space:
        """A space in which a held object is back in the scene, where it is at `q`."""
        if name not in self._held:
            raise SpaceError(unknown("held object", name, self._held))
        held = dict(self._held)
        load = held.pop(name)
        frame = self.robot.fk(as_configuration(self.robot, q, error=SpaceError), load.link)
        scene = self.scene | {name: load.shape.moved(frame @ load.shape.at)}
        return self._changed(scene=scene, held=held)

    def without_robot(self, cloud: PointCloud, q: Configuration, *, within: float = 0.02) -> PointCloud:
        """The cloud less its points that are inside, or `within` metres of, the robot at `q` or what it holds."""
        if not isinstance(cloud, PointCloud):
            raise SpaceError(f"without_robot needs a PointCloud, not a {type(cloud).__name__}")
        reach = positive(within, "within", SpaceError, or_zero=True) + cloud.radius
        pose = as_configuration(self.robot, q, error=SpaceError)
        own = points_on_arm(self._checker.compiled, pose, cloud.at @ cloud.points, reach)
        return PointCloud(cloud.points[~own], cloud.radius, at=cloud.at)

    def with_cone(
        self, direction: ArrayLike, angle: float, *, axis: ArrayLike = (0.0, 0.0, 1.0), link: str | None = None
    ) -> Space:
        """A space in which a pose is free only if the link's `axis` is within `angle` of `direction` in the world.

        The link is the tool by default. Every planner and proof then keeps to the cone, as for a full cup.
        """
        link = self.robot.tool if link is None else link
        if link not in self.robot.links:
            raise SpaceError(unknown("link", link, self.robot.links))
        if not 1e-3 <= positive(angle, "angle", SpaceError) < np.pi:
            raise SpaceError(f"a cone's angle must be from 0.001 to pi radians, not {angle!r}")
        axes = (
            tuple(unit_vector(vector, what).tolist()) for vector, what in ((axis, "axis"), (direction, "direction"))
        )
        return self._changed(cones=(*self._cones, Cone(link, next(axes), next(axes), float(angle))))

    def _cone_fault(self, q: Array) -> str | None:
        return next(filter(None, (cone.fault(self.robot, q) for cone in self._cones)), None)

    def _settings(self) -> dict[str, Any]:
        public = {name: getattr(self, name) for name in ("robot", "scene", "margin", "self_margin", "allow")}
        return public | {"held": self._held, "cones": self._cones}

    def _changed(self, **changes: Any) -> Space:
        return _rebuilt(self._settings() | changes, ())

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self._settings(), [relief.end for relief in self._reliefs])

    def is_free(self, q: Configuration) -> Any:
        """Whether a configuration is clear and within the limits; for a stack of them, an array of answers."""
        values = as_configurations(self.robot, q, error=SpaceError)
        free = self._checker.free(np.atleast_2d(values))
        return free if values.ndim == 2 else bool(free[0])

    def is_motion_free(self, a: Configuration, b: Configuration) -> bool:
        """Whether every point of the straight move in joint space is free. It never wraps a continuous joint.

        The start may be a hair past a limit, as a measured pose can be, but the move may go no further out.
        """
        start = as_configuration(self.robot, a, "the motion's start", SpaceError)
        end = as_configuration(self.robot, b, "the motion's end", SpaceError, start)
        beyond = np.maximum(np.minimum(self.robot.lower, start) - end, end - np.maximum(self.robot.upper, start))
        return bool(beyond.max() <= LIMIT_ROUNDING) and self._checker.first_block_on(np.array([start, end])) is None

    def contacts(self, q: Configuration) -> list[Contact]:
        """The pairs that are within their margin, nearest first."""
        pose = as_configuration(self.robot, q, error=SpaceError)
        return [] if self._checker.free(pose[None])[0] else [contact for _, contact in self._contacts(pose)]

    def _contacts(self, q: Array) -> list[tuple[Array, Contact]]:
        checker = self._checker
        checks = checker.checks[checker.hits(q[None], checker.checks, np.arange(len(checker.checks)))[:, 0]]
        distances = checker.distances(q[None], checks, np.arange(len(checks)))[:, 0]
        order = np.argsort(distances, kind="stable")
        return [(checks[i], Contact(*checker.names(checks[i]), float(distances[i]))) for i in order]

    def clearance(self, q: Configuration, to: str | None = None) -> Any:
        """The distance in metres to the scene, for one configuration or a stack. Margins play no part.

        It is zero if anything touches, the robot's own links included, and infinite in an empty scene. With `to`, it
        is the distance to that obstacle alone. It errs only towards too little.
        """
        values = as_configurations(self.robot, q, error=SpaceError)
        rows, checker = np.atleast_2d(values), self._checker
        if to is not None and to not in self.scene:
            raise SpaceError(unknown("obstacle", to, self.scene))
        obstacles = [index for index, name in enumerate(checker.obstacle_names) if to in (None, name)]
        checks = checker.checks[np.isin(checker.checks[:, 1], obstacles)]
        distances = checker.distances(rows, checks, np.zeros(len(checks), int)).min(axis=0, initial=np.inf)
        if to is None:
            pairs = checker.checks[checker.checks[:, 1] == NO_OBSTACLE]
            distances[checker.touches(rows, pairs)] = 0.0
        return distances if values.ndim == 2 else float(distances[0])

    def rasterize(
        self,
        joints: Sequence[str] | None,
        resolution: ArrayLike,
        *,
        fixed: Configuration | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> Map:
        """A map over one to four joints, with cells `resolution` apart. None stands for all the joints.

        The other joints stay as in the configuration `fixed`, and at zero where it does not mention them.
        `progress` is called now and then with the share that is done.
        """
        from cspace.maps.raster import rasterize

        return rasterize(self, joints, resolution, fixed, progress)

    @property
    def ignored_pairs(self) -> Mapping[Pair, str]:
        """The pairs of links that are not checked against each other, each with the reason."""
        return MappingProxyType(prepare(self.robot, self.self_margin).skipped)

    @cached_property
    def _digest(self) -> str:
        """Names the obstacles, allowed pairs, held objects and cones."""
        return self._scene_digest(released=False)

    @cached_property
    def _terms(self) -> tuple[str, str, float, float]:
        """All that a sweep's result depends on, but for reliefs."""
        return self.robot.digest, self._digest, self.margin, self.self_margin

    def _scene_digest(self, released: bool) -> str:
        digest = self.scene._digest(released) if released else self.scene.digest
        if not (self.allow or self._held or self._cones):
            return digest
        loads = [
            (name, load.link, sorted(load.touch), digest_of(load.shape, released)) for name, load in self._held.items()
        ]
        cones = tuple(
            Record("Cone", {"link": cone.link, "axis": cone.axis, "direction": cone.direction, "angle": cone.angle})
            for cone in self._cones
        )
        return hashlib.sha256(spelt((digest, sorted(self.allow), sorted(loads), cones)).encode()).hexdigest()

    def _is_named_by(self, robot: str, scene: str, margin: float, self_margin: float, released: bool = False) -> bool:
        """Whether these digests and margins are this space's. `released` says that version 0.1.0 may have made them."""
        return (
            (margin, self_margin) == (self.margin, self.self_margin)
            and is_named_by(self.robot, robot, released)
            and (scene == self._digest or (released and scene == self._scene_digest(released)))
        )

    def _full_margin(self, check: Array) -> float:
        return self.self_margin if check[1] == NO_OBSTACLE else self.margin

    def _reduced_margin(self, check: Array, distance: float) -> float:
        return max(0.0, min(_RELIEF_SHARE * distance, distance - self._checker.rounding(check) - _RELIEF_ROOM))

    def _relieved_at(self, ends: Iterable[ArrayLike]) -> Space:
        """This space, with smaller margins near each end for just the pairs that are too close there."""
        checks, reliefs = [], []
        poses = list(dict.fromkeys(tuple(np.asarray(end).tolist()) for end in ends))
        for end in itertools.compress(poses, ~self._checker.free(np.array(poses)) if poses else ()):
            for check, contact in self._contacts(np.array(end)):
                if contact.distance and (full := self._full_margin(check)):
                    smaller = self._reduced_margin(check, contact.distance)
                    checks.append(check)
                    reliefs.append(Relief(contact.link, contact.other, smaller, end, _RELIEF_MARGINS * full))
        return self._relieved(checks, reliefs)

    def _granting(self, claims: Iterable[Relief]) -> Space:
        """This space with the claimed reliefs that are due: the pair is too close, and its margin not cut too far."""
        checker, checks, reliefs = self._checker, [], []
        for claim in dict.fromkeys(claims):
            end = np.array([claim.end], np.float64)
            usable = end.shape[1] == len(self.robot.joint_names) and (np.abs(end) < LARGEST_VALUE).all()
            if claim in self._reliefs or not (usable and claim.margin >= 0 and 0 <= claim.within < LARGEST_VALUE):
                continue
            for check in checker.named((claim.link, claim.other)):
                distance = float(checker.distances(end, check[None], np.zeros(1, int))[0, 0])
                if distance < self._full_margin(check) + checker.rounding(check) + _RELIEF_ROOM:
                    due = self._reduced_margin(check, distance)
                    checks.append(check)
                    # Distances are measured only so finely, so the same pose can give a slightly greater one.
                    reliefs.append(claim if claim.margin >= 0.999 * due - 1e-6 else replace(claim, margin=due))
        return self._relieved(checks, reliefs)

    def _relieved(self, checks: Sequence[Array], reliefs: Sequence[Relief]) -> Space:
        if not reliefs:
            return self
        return self._twin(_reliefs=(*self._reliefs, *reliefs), _checker=self._checker.relieved(checks, reliefs))

    def _excusing(self, checks: Sequence[Array]) -> Space:
        """This space without some checks, for searching and explaining. It has no terms to certify in."""
        return self._twin(_checker=self._checker.excusing(checks), _terms=None) if len(checks) else self

    def _twin(self, **changes: Any) -> Space:
        twin = object.__new__(Space)
        assign(twin, **vars(self) | changes)
        return twin

    def __repr__(self) -> str:
        return f"<Space: {self.robot.name!r} among {len(self.scene)} obstacles, margin {self.margin * 1000:g} mm>"


def _allowed_pair(pair: Sequence[str], names: list[str]) -> Pair:
    if isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) != 2:
        raise SpaceError(f"allow must hold pairs of names, not {pair!r}")
    for name in pair:
        if name not in names:
            raise SpaceError(f"allow holds an {unknown('name', name, names)}")
    return min(pair), max(pair)


def _rebuilt(settings: dict[str, Any], relieved_ends: Iterable[ArrayLike]) -> Space:
    space = object.__new__(Space)
    space._build(**settings)
    return space._relieved_at(relieved_ends)
