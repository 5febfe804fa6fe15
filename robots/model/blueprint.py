"""All that a `Robot` is made from, as plain values that can be renamed and joined."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from robots.errors import ModelError, listed
from robots.geometry.pose import IDENTITY, Pose
from robots.model.description import MAX_JOINTS, Description, Furniture, Joint, describe, unused
from robots.model.gripper import Gripper
from robots.model.group import Group


@dataclass(frozen=True)
class Blueprint:
    description: Description
    joint_names: tuple[str, ...]
    # The values of the independent joints outside `joint_names`.
    fixed: Mapping[str, float]
    base: Pose
    # The first has the robot's own tool.
    groups: Mapping[str, Group]
    # Every gripper, whether or not a group has it.
    hands: tuple[Gripper, ...]
    ignore_pairs: frozenset[tuple[str, str]]
    states: Mapping[str, Mapping[str, float]]
    # Joints that no motor drives. Planners never move them to get round things.
    passive: frozenset[str] = frozenset()
    # For `earlier_versions`. It depends on how the robot was loaded, so it cannot be found later.
    fingers_in_0_1: tuple[str, ...] = ()
    furniture: Furniture = field(default_factory=Furniture)

    @property
    def tool(self) -> str:
        return next(iter(self.groups.values())).tool

    def clashes_with(self, other: Blueprint) -> bool:
        ours, theirs = self.description, other.description
        return bool(ours.links.keys() & theirs.links.keys() or ours.joints.keys() & theirs.joints.keys())

    def prefixed(self, prefix: str) -> Blueprint:
        """With `prefix/` before the name of each link and joint."""

        def new(name: str) -> str:
            return f"{prefix}/{name}"

        def names(old: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(map(new, old))

        def hand(old: Gripper) -> Gripper:
            return replace(old, joints=names(old.joints), fingers=names(old.fingers), links=names(old.links))

        old = self.description
        description = describe(
            old.name,
            {new(link): shapes for link, shapes in old.links.items()},
            [_renamed(joint, new) for joint in old.joints.values()],
            {new(link): inertia for link, inertia in old.inertias.items()},
            {new(link): visuals for link, visuals in old.visuals.items()},
        )
        return Blueprint(
            description,
            names(self.joint_names),
            {new(name): value for name, value in self.fixed.items()},
            self.base,
            {
                name: Group(names(g.joints), new(g.tool), g.gripper and hand(g.gripper), g.root and new(g.root))
                for name, g in self.groups.items()
            },
            tuple(map(hand, self.hands)),
            frozenset((new(a), new(b)) for a, b in self.ignore_pairs),
            {state: {new(name): value for name, value in values.items()} for state, values in self.states.items()},
            frozenset(map(new, self.passive)),
            furniture=self.furniture,
        )

    def apart_from(self, other: Blueprint) -> Blueprint:
        """Itself if the two have no name in common, and otherwise with its own name as a prefix."""
        if not self.clashes_with(other):
            return self
        taken = {name.rpartition("/")[0] for name in (*other.description.links, *other.description.joints)}
        return self.prefixed(unused(self.description.name, taken))

    def carrying(self, other: Blueprint, link: str, at: Pose) -> Blueprint:
        """With the other's base fixed at a pose on one of its links. It keeps only its own groups, and its name."""
        ours, theirs = self.description, other.description
        if len(ours.joints) + len(theirs.joints) >= MAX_JOINTS:
            raise ModelError(f"the robot would have more than {MAX_JOINTS} joints, which is the limit")
        if other.furniture.attached and (link != ours.root or at != IDENTITY or self.base != IDENTITY):
            raise ModelError(
                f"{theirs.name!r} shares its base with {listed(sorted(other.furniture.attached))}, which are obstacles "
                "and cannot ride along; load it from a file that has the robot alone"
            )
        name = unused(f"{theirs.root}_mount", {*ours.joints, *theirs.joints})
        mount = Joint(name, "fixed", link, theirs.root, at @ other.base, strict=True)
        description = describe(
            ours.name,
            {**ours.links, **theirs.links},
            [*ours.joints.values(), mount, *theirs.joints.values()],
            {**ours.inertias, **theirs.inertias},
            {**ours.visuals, **theirs.visuals},
        )
        states = {
            name: {**self.states.get(name, {}), **other.states.get(name, {})} for name in (*self.states, *other.states)
        }
        return replace(
            self,
            description=description,
            joint_names=self.joint_names + other.joint_names,
            fixed={**self.fixed, **other.fixed},
            hands=self.hands + other.hands,
            ignore_pairs=self.ignore_pairs | other.ignore_pairs,
            states=states,
            passive=self.passive | other.passive,
            furniture=self.furniture.joined(other.furniture),
        )


def of_parts(description: Description) -> Blueprint:
    """For links that have no joint to move, and stand at the origin."""
    return Blueprint(description, (), {}, Pose(), {}, (), frozenset(), {})


def _renamed(joint: Joint, new: Callable[[str], str]) -> Joint:
    mimic, narrowing = joint.mimic, joint.narrowing
    return replace(
        joint,
        name=new(joint.name),
        parent=new(joint.parent),
        child=new(joint.child),
        mimic=mimic and replace(mimic, leader=new(mimic.leader)),
        narrowing=narrowing and replace(narrowing, followers=tuple(map(new, narrowing.followers))),
    )
