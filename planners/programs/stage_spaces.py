"""What a new scene means for each stage of a job."""

from __future__ import annotations

import copy
import itertools
import operator
from collections.abc import Sequence

import numpy as np

from cspace.constraints.constraint import stated
from cspace.constraints.poses import shared_in
from cspace.held import Held
from cspace.space import Space, changed, validator_of
from cspace.validation.penetration import RESTING_DEPTH
from cspace.validation.violations import Violation
from planners.programs.pick.clouds import without_own_points
from robots.geometry.shapes import PointCloud, Shape
from robots.trajectory.trajectory import Trajectory

# An object that is seen within `RESTING_DEPTH` of its place, and turned by less than this many radians, has not moved.
_SAME_ANGLE = 0.02


class StageSpaces:
    """The space of each of a job's stages, in a `world` that has changed since the job was planned.

    All comes from the world but the job's own objects: those that it picks up, puts down, adds or removes. They are as
    the stage has them, unless they have `moved`: the world has one elsewhere, and the job has not touched it since.
    The constraints of a `basis`, and what the robot holds in it throughout, stay even if the world leaves them out.
    """

    def __init__(self, world: Space, planned: Sequence[Space], first_world: Space, basis: Space | None = None) -> None:
        self.world, self.seen_in, self._planned, self._basis = world, 0, planned, basis
        self._made: dict[int, Space] = {}
        self._edits = [edited(before, after) for before, after in itertools.pairwise(planned)]
        self._carried = frozenset(name for space in planned for name in space.held)
        # For each stage, the objects that the job has touched by then; and for each object, its known places.
        self._touched = list(itertools.accumulate(self._edits, frozenset.union, initial=frozenset[str]()))
        self._places = {
            name: {space.scene[name] for space in (*planned, first_world) if name in space.scene}
            for name in self._touched[-1]
        }

    def seeing(self, world: Space, stage: int) -> StageSpaces:
        """The same job in the world of that stage. Each stage's space is made only when it is asked for."""
        twin = copy.copy(self)
        twin.world, twin.seen_in, twin._made = world, stage, {}
        return twin

    @property
    def is_staged(self) -> bool:
        return bool(self._planned)

    def is_of(self, planned: Sequence[Space]) -> bool:
        return len(planned) == len(self._planned) and all(map(operator.is_, planned, self._planned))

    def moved(self, stage: int) -> list[str]:
        if not self._planned:
            return []
        names = self._touched[-1].difference(*self._edits[self.seen_in : stage], self._planned[stage].held)
        return [name for name in sorted(names) if name in self.world.scene and not self._is_expected(name, stage)]

    def missed_grasp(self, stage: int, motion: Trajectory) -> Violation | None:
        grasps = [segment for segment in motion.segments if segment.kind == "grasp"]
        later = self._planned[stage + 1 :] if grasps else ()
        if not (moved := [name for name in self.moved(stage) if any(name in space.held for space in later)]):
            return None
        message = f"{moved[0]!r} is no longer where its grasp was planned; plan again, or give run_pick a look="
        return Violation("collision", message, obstacle=moved[0], time=grasps[0].start)

    def _is_expected(self, name: str, stage: int) -> bool:
        """The job itself moves what it carries, so an old place is only out of date. An edit may not have come true."""
        seen, places = self.world.scene[name], self._places[name]
        if name in self._touched[stage] and name not in self._carried:
            places = places & {self._planned[stage].scene.get(name)}
        return seen in places or any(_is_near(seen, place) for place in places)

    def of(self, stage: int) -> Space:
        stage = stage if self._planned else 0
        while stage and self._planned[stage] is self._planned[stage - 1]:
            stage -= 1
        if stage not in self._made:
            self._made[stage] = self._merged(stage) if self._planned else self._whole_world()
        return self._made[stage]

    def _whole_world(self) -> Space:
        if self._basis is None:
            return self.world
        given, basis = validator_of(self.world), validator_of(self._basis)
        held = {name: load for name, load in basis.held.items() if name not in {*given.held, *self._touched[-1]}}
        records = [constraint.record for constraint in given.constraints]
        missing = [one for one in stated(basis.constraints) if one.record not in records and not shared_in(one)]
        if not (held or missing):
            return self.world
        scene = {name: shape for name, shape in self.world.scene.items() if name not in held}
        names = {*basis.robot.links, *scene, *held, *given.held}
        allow = [*given.allow, *(pair for pair in basis.allow if held.keys() & pair and names.issuperset(pair))]
        constraints = (*stated(given.constraints), *missing)
        return changed(self.world, scene=scene, held={**held, **given.held}, allow=allow, constraints=constraints)

    def _merged(self, stage: int) -> Space:
        world, planned = self._whole_world(), self._planned[stage]
        own = self._touched[-1].difference(self.moved(stage))
        scene = {name: shape for name, shape in world.scene.items() if name not in own}
        scene = self._without_own_points(scene, stage)
        scene |= {name: shape for name, shape in planned.scene.items() if name in own}
        held = {name: load for name, load in validator_of(world).held.items() if name not in own}
        held |= {name: load for name, load in validator_of(planned).held.items() if name in own}
        names = {*world.robot.links, *scene, *held}
        allow = [*world.allow, *(pair for pair in planned.allow if own.intersection(pair))]
        return changed(world, scene=scene, held=held, allow=[pair for pair in allow if names.issuperset(pair)])

    def _without_own_points(self, scene: dict[str, Shape], stage: int) -> dict[str, Shape]:
        """A camera sees what the job carries, at each place where that has stood so far."""
        clouds = {name: shape for name, shape in scene.items() if isinstance(shape, PointCloud)}
        carried = self._touched[-1] & self._carried
        places = ((name, space.scene.get(name)) for space in self._planned[: stage + 1] for name in sorted(carried))
        for name, shape in dict.fromkeys(places) if clouds else ():
            if shape is not None and name not in scene:
                seen = changed(self.world, scene=clouds | {name: shape}, held={}, allow=())
                rest = without_own_points(seen, name, np.zeros(len(seen.robot.joint_names))).scene
                clouds = {
                    other: cloud for other, cloud in rest.items() if isinstance(cloud, PointCloud) and other != name
                }
        return scene | clouds


def edited(before: Space, after: Space) -> frozenset[str]:
    """The objects that differ between two stages."""

    def state(space: Space, name: str) -> tuple[Shape | None, Held | None]:
        return space.scene.get(name), validator_of(space).held.get(name)

    names = () if before is after else {*before.scene, *before.held, *after.scene, *after.held}
    differing = (name for name in names if state(before, name) != state(after, name))
    return frozenset(name for name in differing if not _is_thinned(before.scene.get(name), after.scene.get(name)))


def _is_thinned(before: Shape | None, after: Shape | None) -> bool:
    """A cloud that a pick has taken its object's points out of is still the camera's, and not the job's own."""
    if not (isinstance(before, PointCloud) and isinstance(after, PointCloud)):
        return False
    old, new = (np.ascontiguousarray(cloud.points).view("f8,f8,f8") for cloud in (before, after))
    return (before.at, before.radius) == (after.at, after.radius) and bool(np.isin(new, old).all())


def _is_near(seen: Shape, planned: Shape) -> bool:
    offset = planned.at.inverse() @ seen.at
    return bool(
        seen.content_digest == planned.content_digest
        and np.linalg.norm(offset.position) <= RESTING_DEPTH
        and np.linalg.norm(offset.rotvec) <= _SAME_ANGLE
    )
