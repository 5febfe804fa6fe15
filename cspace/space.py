"""Where a robot may be."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from cspace.collision.checker import Check, Checker
from cspace.collision.preparation import compile_arm, prepare, widened
from cspace.collision.self_filter import ArmAt, with_pockets
from cspace.constraints.conditions import Conditions, Specification, in_space
from cspace.constraints.cone import Cone
from cspace.constraints.constraint import Constraint, stated
from cspace.constraints.keep_inside import KeepInside
from cspace.constraints.poses import LookAt, PoseRegion, grasps_in, shared_in
from cspace.errors import SpaceError
from cspace.held import Held
from cspace.loads import Default, Efforts, Torque, efforts_for
from cspace.maps.map import Map, draw_map
from cspace.margins import MarginsByName, check_margins, read_margins, with_groups_spelt_out
from cspace.scene import Scene, furnished, require_still
from cspace.simulation.following import held_in, simulated
from cspace.space_queries import SpaceQueries
from cspace.validation.validator import MotionValidator
from cspace.validation.wrong_units import check_geometry, check_scene
from robots.arguments import explains_arguments
from robots.errors import MotionError, unknown
from robots.formats.mjcf.compiling import Data, Model
from robots.geometry.moving import at_time_zero
from robots.geometry.shapes import PointCloud, Shape, camera_error, without_band
from robots.model.configuration import Configuration, as_configuration
from robots.model.pairs import Pair, holding_links
from robots.model.robot import Robot, has_believed_masses, joint_space_of, kinematics_of
from robots.trajectory.proof import Relief
from robots.values import FloatArray, IntArray, assign, positive, unit_vector


@explains_arguments
class Space(SpaceQueries):
    """A robot in a scene. It answers collision queries, and is what planners plan in.

    Nothing is called free while the true geometry is within the margin, and everything is once it is more than 1 mm
    beyond. Questions about a pose see a `Moving` obstacle where it is at time zero.

    Args:
        scene: Shapes by name, placed in the world.
        margin: The clearance to keep from the scene, and between separate arms, in metres. By default it is 5 mm, or
            20 mm for a robot that has the bundled SO-101 in it.
        self_margin: The clearance between an arm's own links, and to what it holds, in metres. By default it is
            `margin`, up to 5 mm, and less for a pair that is built closer.
        allow: Pairs of names that may touch.
        margins: Other margins, in metres. A key that names an obstacle, link, held object or group replaces `margin`
            for it; if both of a pair have one, the greater counts. A key that is a pair of names overrides all else,
            and may be two links, or two groups.

    Examples:
        >>> plane.is_free([1, 0]), plane.is_motion_free([1, 0], [-1, 0])
        (True, False)
        >>> round(plane.clearance([0.5, 0]), 3)
        0.176
    """

    robot: Robot
    scene: Scene
    margin: float
    self_margin: float
    _margins: dict[Any, float]
    allow: frozenset[Pair]
    # The shape and the mass of each object that has been put down, which it has again when it is picked up.
    _masses: dict[str, tuple[bytes, float | None]]
    _validator: MotionValidator
    # Its validator, and the same space with the efforts that are kept by default, once a call has needed that.
    _by_default: tuple[MotionValidator, Space | None] | None = None

    def __init__(
        self,
        robot: Robot,
        scene: Mapping[str, Shape] | None = None,
        *,
        margin: float | None = None,
        self_margin: float | None = None,
        allow: Iterable[Sequence[str]] = (),
        margins: MarginsByName | None = None,
    ) -> None:
        if not isinstance(robot, Robot):
            raise SpaceError(f"a Space needs a Robot, from robots.load, not a {type(robot).__name__}")
        scene = furnished(scene, robot)
        self._build(robot, scene, margin, self_margin, allow, {} if margins is None else margins, {}, ())
        if self._margins:
            check_margins(self._margins, robot, self.scene, self.held, self.ignored_pairs)
        check_scene(self._validator)

    def _build(
        self,
        robot: Robot,
        scene: Mapping[str, Shape] | None,
        margin: float | None,
        self_margin: float | None,
        allow: Iterable[Sequence[str]],
        margins: MarginsByName,
        held: Mapping[str, Held],
        constraints: tuple[Constraint, ...],
        masses: dict[str, tuple[bytes, float | None]] | None = None,
        like: MotionValidator | None = None,
    ) -> None:
        """The robot's tables are taken over from `like`, if nothing has changed that they depend on."""
        scene = scene if isinstance(scene, Scene) else Scene(scene)
        for name in held:
            if name in scene or name in robot.links:
                raise SpaceError(f"the held object {name!r} has the name of an obstacle or link; rename one")
        allowed = frozenset([_allowed_pair(pair, (robot.links, scene, held)) for pair in allow])
        every = read_margins(robot, margin, self_margin, margins)
        if every.vary:
            every = with_groups_spelt_out(every, robot, scene, held)
        for name in every.names.union(*allowed) if allowed or every.vary else ():
            if name in scene and robot.links.get(name):
                raise SpaceError(
                    f"allow or margins names {name!r}, which is both a link and an obstacle; rename the obstacle"
                )
        is_like = like is not None and like.has_same_arm(robot, every, allowed, held)
        compiled = like.checker.compiled if like and is_like else compile_arm(robot, every, held, allowed)
        now = scene | {name: one.shape for name, one in scene.moving.items()} if scene.moving else scene
        checker = Checker(robot, compiled, now, every, allowed)
        if constraints or held:
            given: tuple[Any, ...] = (*(one for one in constraints if not shared_in(one)), *grasps_in(held))
            constraints = tuple(in_space(one, robot, scene, held) for one in given)
        validator = MotionValidator(robot, scene, every, allowed, held, checker).with_constraints(constraints)
        self.__dict__.update(robot=robot, scene=scene, margin=every.scene, self_margin=every.own, allow=allowed)
        self.__dict__.update(_margins=dict(margins), _masses=masses or {}, _validator=validator)
        if not checker.has_trees:
            # With the shapes in the processor's cache, their digest takes a fifth of the time. A cloud's is put off.
            validator.terms  # noqa: B018

    @classmethod
    def from_moveit(
        cls,
        robot: Robot,
        path: str | os.PathLike[str],
        *,
        margin: float | None = None,
        self_margin: float | None = None,
    ) -> Space:
        """The space of a MoveIt planning scene, in YAML or as .scene, with its attached objects and allowed pairs.

        The margin grows to the file's largest link padding.
        """
        from cspace.moveit.planning_scene import PlanningScene

        read = PlanningScene(Path(path), robot)
        usual = read_margins(robot, margin, None, {})
        if read.padding > min(usual.to_scene(robot.links, ())):
            margin = max(usual.scene, read.padding)
        scene = furnished(read.obstacles, robot, read.held)
        space = changed(
            cls(robot, margin=margin, self_margin=self_margin), scene=scene, allow=read.allowed, held=read.held
        )
        check_scene(space._validator)
        return space

    @classmethod
    def from_mujoco(
        cls,
        robot: Robot | Space,
        model: Model,
        data: Data,
        *,
        margin: float | None = None,
        self_margin: float | None = None,
        allow: Iterable[Sequence[str]] = (),
        margins: MarginsByName | None = None,
    ) -> Space:
        """The world as a `mujoco.MjData` has it now, for a robot from `robots.load(model)`. It changes neither.

        All else in the model is an obstacle, and `space.robot` stands where the simulation has its base. A later call
        costs only what has moved, and sees what has been edited in the model. An object that is welded on is held.

        Given a space in place of the robot, it replaces all the obstacles. The margins, allowed pairs, constraints and
        held objects stay, each of those as it now lies in the hand.
        """
        if isinstance(robot, Space):
            if (margin, self_margin, margins) != (None, None, None):
                raise SpaceError("a space keeps its own margins; for others, give from_mujoco the robot")
            placed, scene, ties = simulated(robot.robot, model, data, given_margin(robot), given_self_margin(robot))
            if (held := robot._validator.held) or ties.welds:
                held, scene = held_in(held, placed, model, data, scene, ties)
            space = robot._among(scene, allow, robot=placed, held=held)
        elif isinstance(robot, Robot):
            space, (placed, scene, ties) = object.__new__(cls), simulated(robot, model, data, margin, self_margin)
            held, scene = held_in({}, placed, model, data, scene, ties) if ties.welds else ({}, scene)
            space._build(placed, scene, margin, self_margin, allow, {} if margins is None else margins, held, ())
            if space._margins:
                check_margins(space._margins, placed, scene, space.held, space.ignored_pairs)
        else:
            raise SpaceError(f"from_mujoco needs a Robot, from robots.load, or a Space, not a {type(robot).__name__}")
        # Robot and scene come from one model, so their units agree. Simulators park spare objects far away.
        check_geometry(space._validator)
        return space

    def with_scene(self, scene: Mapping[str, Shape], *, allow: Iterable[Sequence[str]] = ()) -> Space:
        """The same robot, margins and held objects among other obstacles. `allow` adds to the allowed pairs.

        A margin by name is kept even while nothing has that name.
        """
        space = self._among(furnished(scene, self.robot, self._validator.held, self.scene), allow)
        check_scene(space._validator)
        return space

    def _among(self, scene: Scene, allow: Iterable[Sequence[str]], **changes: Any) -> Space:
        parts = self._validator.parts if self.allow else ()
        kept = [pair for pair in self.allow if all(name in scene or name in parts for name in pair)]
        space = changed(self, scene=scene, allow=[*kept, *allow], **changes)
        for constraint in space._validator.constraints:
            if isinstance(constraint, Conditions) and constraint.lost:
                raise SpaceError(f"the scene lacks what {constraint.specification!r} needs: {constraint.lost}")
        return space

    def after(self, seconds: float) -> Space:
        """The space for a plan that starts so many seconds later, with each `Moving` obstacle further on its course."""
        seconds = positive(seconds, "seconds", SpaceError, or_zero=True)
        later = {name: one.after(seconds) for name, one in self.scene.moving.items()}
        return changed(self, scene=self.scene | later) if later else self

    @property
    def margins(self) -> MarginsByName:
        """The margins that were given by name or by pair."""
        return MappingProxyType(self._margins)

    @property
    def active_joints(self) -> tuple[str, ...]:
        """The joints that a planner may move to get round things: not a gripper's, nor those outside `joints=`."""
        return tuple(itertools.compress(self.robot.joint_names, joint_space_of(self.robot).active))

    @property
    def held(self) -> Mapping[str, Shape]:
        """The objects that ride on the robot, each placed in the frame of its link."""
        return MappingProxyType({name: load.shape for name, load in self._validator.held.items()})

    def attach(
        self,
        name: str,
        q: Configuration,
        *,
        link: str | Sequence[str] | None = None,
        touch: Iterable[str] | None = None,
        mass: float | None = None,
    ) -> Space:
        """A space in which a scene object rides on `link`, by default the tool, as it sits there at `q`.

        It may touch that link and those in `touch`, by default the gripper's. It is checked against all else. An object
        that another link holds changes hands.
        With its `mass`, in kilograms, motions keep within the effort limits.

        With a list of links, all of them hold it, and every motion keeps them together to 1 mm and 0.01 rad.
        """
        if isinstance(link, Sequence) and not isinstance(link, str):
            return self._attached_to_all(name, q, link, touch, mass)
        robot = self.robot
        link = robot.tool if link is None else link
        if load := self._validator.held.get(name):
            if load.link == link and not (load.others or load.is_welded):
                raise SpaceError(f"{name!r} is held already; release it first, to hold it in another way")
            return self.release(name, q).attach(name, q, link=link, touch=touch, mass=mass)
        if name not in self.scene:
            raise SpaceError(unknown("obstacle", name, self.scene))
        if link not in robot.links:
            raise SpaceError(unknown("link", link, robot.links))
        touching = [
            link,
            *(holding_links(robot, link) if touch is None else [touch] if isinstance(touch, str) else touch),
        ]
        for other in touching:
            if other not in robot.links:
                raise SpaceError(unknown("link", other, robot.links))
        shape = at_time_zero(self.scene[name])
        frame = kinematics_of(robot).pose_for_digests(as_configuration(robot, q, error=SpaceError), link)
        kilograms = None if mass is None else positive(mass, "mass", SpaceError, or_zero=True)
        if mass is None and name in self._masses and self._masses[name][0] == shape.content_digest:
            kilograms = self._masses[name][1]
        load = Held(shape.moved(frame.inverse() @ shape.at), link, frozenset(touching), kilograms)
        held = {**self._validator.held, name: load}
        return changed(self, scene=self.scene.without(name), held=held)

    def _attached_to_all(
        self, name: str, q: Configuration, links: Sequence[str], touch: Iterable[str] | None, mass: float | None
    ) -> Space:
        """The object rides on the first link, and a constraint keeps each of the others at its grasp."""
        robot, kinematics = self.robot, kinematics_of(self.robot)
        for link in links:
            if not isinstance(link, str) or link not in robot.links:
                raise SpaceError(unknown("link", link, robot.links))
        if not links or len({kinematics.mounts[link][0] for link in links}) < len(links):
            raise SpaceError(f"link must list one or more links that move apart from each other, not {links!r}")
        if touch is None:
            touch = [part for link in links for part in holding_links(robot, link)]
        touch = [*links, *([touch] if isinstance(touch, str) else touch)]
        space = self.release(name, q) if name in self._validator.held else self
        space = space.attach(name, q, link=links[0], touch=touch, mass=mass)
        load, values = space._validator.held[name], as_configuration(robot, q, error=SpaceError)
        first, *frames = (kinematics.pose_for_digests(values, link) for link in links)
        at = first @ load.shape.at
        others = tuple(
            (link, load.shape.moved(frame.inverse() @ at)) for link, frame in zip(links[1:], frames, strict=True)
        )
        return changed(space, held={**space._validator.held, name: dataclasses.replace(load, others=others)})

    def release(self, name: str, q: Configuration) -> Space:
        """A space in which a held object is back in the scene, where it is at `q`."""
        if name not in self._validator.held:
            raise SpaceError(unknown("held object", name, self._validator.held))
        held = dict(self._validator.held)
        load = held.pop(name)
        frame = kinematics_of(self.robot).pose_for_digests(as_configuration(self.robot, q, error=SpaceError), load.link)
        scene = self.scene | {name: load.shape.moved(frame @ load.shape.at)}
        masses = self._masses | {name: (load.shape.content_digest, load.mass)}
        return changed(self, scene=scene, held=held, masses=masses)

    def without_robot(self, cloud: PointCloud, q: Configuration, *, within: float = 0.02) -> PointCloud:
        """The cloud less its points that are inside, or `within` metres of, the robot at `q` or what it holds.

        One of those stays if it is nearer to a surface that goes on beyond that band than to the robot. Where the
        robot stands in what the other points hide, it gets `within` of room.
        """
        if not isinstance(cloud, PointCloud):
            raise SpaceError(f"without_robot needs a PointCloud, not a {type(cloud).__name__}")
        within = camera_error(within, "within", SpaceError)
        radius = camera_error(cloud.radius, "the cloud's radius", SpaceError)
        arm = ArmAt(self._validator.checker, as_configuration(self.robot, q, error=SpaceError), cloud.at)
        return with_pockets(without_band(cloud, arm.own(cloud.points, radius, within), within), arm, within)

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
        cone = Cone(link, next(axes), next(axes), float(angle))
        return changed(self, constraints=(*stated(self._validator.constraints), cone))

    def with_constraint(self, constraint: PoseRegion | LookAt | KeepInside) -> Space:
        """A space in which a pose is free only if it keeps to the constraint too. Every proof then covers it."""
        if not isinstance(constraint, Specification):
            kind = type(constraint).__name__
            raise SpaceError(f"with_constraint takes a PoseRegion, a LookAt or a KeepInside, not a {kind}")
        return changed(self, constraints=(*stated(self._validator.constraints), constraint))

    def _settings(self) -> dict[str, Any]:
        validator = self._validator
        return {
            "robot": self.robot,
            "scene": self.scene,
            "allow": self.allow,
            "margin": given_margin(self),
            "self_margin": given_self_margin(self),
            "margins": self._margins,
            "held": validator.held,
            "masses": self._masses,
            "constraints": stated(validator.constraints),
            "torque": validator.efforts.torque,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self._settings(), self._validator.reliefs)

    def rasterize(
        self,
        joints: Sequence[str] | None,
        resolution: ArrayLike,
        *,
        fixed: Configuration | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> Map[Space]:
        """A map over one to four joints, with cells `resolution` apart. None stands for all the joints.

        The other joints stay as in the configuration `fixed`, and at zero where it does not mention them.
        `progress` is called now and then with the fraction that is done.
        """
        require_still(self.scene)
        return draw_map(self, joints, resolution, fixed, progress)

    @property
    def ignored_pairs(self) -> Mapping[Pair, str]:
        """The pairs of links that are not checked against each other, each with the reason."""
        compiled, skipped = self._validator.checker.compiled, prepare(self.robot, self._validator.margins).skipped
        checked = set(compiled.pair_names[: compiled.live_pair_count])
        return MappingProxyType({pair: reason for pair, reason in skipped.items() if pair not in checked})

    def __repr__(self) -> str:
        return f"<Space: {self.robot.name!r} among {len(self.scene)} obstacles, margin {self.margin * 1000:g} mm>"


def validator_of(space: Space) -> MotionValidator:
    return space._validator


def changed(space: Space, **changes: Any) -> Space:
    """A new space with other settings: `Space`'s own arguments, `held`, `constraints` or `torque`; no reliefs."""
    return _rebuilt(space._settings() | changes | {"like": space._validator}, ())


def settings_without(space: Space, constraint: Constraint) -> dict[str, Any]:
    """The arguments of `changed` that drop one of the space's constraints."""
    if constraint.record is None:
        return {"torque": False}
    if name := shared_in(constraint):
        held = space._validator.held
        return {"held": {**held, name: dataclasses.replace(held[name], others=())}}
    return {"constraints": tuple(other for other in stated(space._validator.constraints) if other is not constraint)}


def with_margins(space: Space, margins: MarginsByName) -> Space:
    space = changed(space, margins=margins)
    check_margins(margins, space.robot, space.scene, space.held, space.ignored_pairs)
    return space


def with_torque(space: Space, torque: Torque | None, error: type[MotionError] = SpaceError) -> Space:
    """The space in which motions keep within the efforts that `torque` asks for.

    None stands for the default, unless the space has come from here already.
    """
    validator = space._validator
    if torque is not None:
        return checked_by(space, validator.with_efforts(efforts_for(space.robot, validator.held, torque, error)))
    if validator.efforts.torque is not None or not (validator.held or has_believed_masses(space.robot)):
        return space
    # A variant of a space begins with a copy of this, which is not its own.
    if space._by_default is None or space._by_default[0] is not validator:
        efforts = efforts_for(space.robot, validator.held, Default.AS_GIVEN, error)
        is_kept = efforts.dynamics or efforts.left_out
        vars(space)["_by_default"] = validator, checked_by(space, validator.with_efforts(efforts)) if is_kept else None
    return cast("tuple[MotionValidator, Space | None]", space._by_default)[1] or space


def without_torque(space: Space) -> Space:
    """As it was before `with_torque`, to hand back to the user."""
    validator = space._validator
    return space if validator.efforts.torque is None else checked_by(space, validator.with_efforts(Efforts()))


def widened_to(space: Space, q: FloatArray) -> Space:
    """With joint limits that take in `q`. It has no reliefs."""
    return changed(space, robot=widened(space.robot, space._validator.margins, q))


def built_closer(space: Space) -> dict[Pair, float]:
    """The pairs of links that keep less than the default self margin, and what they keep."""
    built, margins = prepare(space.robot, space._validator.margins).built, space._validator.checker.compiled.margins
    return {pair: margin for pair, margin in built.items() if margins.get(pair) == margin}


def given_margin(space: Space) -> float | None:
    """None if it is the default."""
    return space.margin if space._validator.margins.is_scene_given else None


def given_self_margin(space: Space) -> float | None:
    """None if it is the default."""
    return space.self_margin if space._validator.margins.is_own_given else None


def with_robot_variant(space: Space, robot: Robot) -> Space:
    """The same space, for a robot from `moving_only`."""
    twin = checked_by(space, space._validator.for_robot(robot))
    assign(twin, robot=robot)
    return twin


def checked_by(space: Space, validator: MotionValidator) -> Space:
    """The space with a variant of its own validator."""
    if validator is space._validator:
        return space
    twin = object.__new__(Space)
    assign(twin, **vars(space) | {"_validator": validator})
    return twin


def with_same_reliefs(space: Space, reliefs: Iterable[Relief]) -> Space:
    """With reliefs that `cspace.validation.reliefs` has given to another variant of this space."""
    return checked_by(space, space._validator.with_same_reliefs(reliefs))


def with_contacts_asked(space: Space, pairs: Iterable[Iterable[str]]) -> Space:
    """The space in which the margins of these pairs are working clearance, however large they are."""
    return checked_by(space, space._validator.with_contacts_asked(pairs))


def without_pairs(space: Space, checks: Sequence[Check] | IntArray) -> Space:
    return checked_by(space, space._validator.without_pairs(checks))


def _allowed_pair(pair: Sequence[str], names: Sequence[Collection[str]]) -> Pair:
    if isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) != 2:
        raise SpaceError(f"allow must hold pairs of names, not {pair!r}")
    for name in pair:
        if not (isinstance(name, str) and any(name in some for some in names)):
            raise SpaceError(f"allow holds an {unknown('name', name, [*itertools.chain(*names)])}")
    return min(pair), max(pair)


def _rebuilt(settings: dict[str, Any], reliefs: Sequence[Relief]) -> Space:
    space, arguments = object.__new__(Space), settings.copy()
    torque = arguments.pop("torque")
    space._build(**arguments)
    space = space if torque is None else with_torque(space, torque)
    return with_same_reliefs(space, reliefs) if reliefs else space
