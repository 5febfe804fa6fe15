"""Edits to a program's steps. Each gives new steps, and changes none."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from cspace.constraints.anchors import NamedFrame, anchor_of
from cspace.errors import SpaceError
from cspace.space import Space, validator_of
from planners.errors import PlanningError
from planners.goals.all_of import AllOf
from planners.goals.ends import each_goal
from planners.goals.pose_goal import ANYWHERE, PoseGoal
from planners.problems.spelling import kind_of, values_of
from planners.problems.steps import KINDS
from planners.programs.step import Step
from planners.programs.steps.any_order import AnyOrder, each_step
from planners.programs.steps.arc import Arc
from planners.programs.steps.line import Line
from planners.programs.steps.move import Move
from planners.programs.steps.output import Output
from planners.programs.steps.pick import Pick
from planners.programs.steps.place import Place
from planners.programs.steps.wait import Wait
from planners.view.question import Target
from robots.geometry.bounds import bounds_of
from robots.geometry.pose import Pose
from robots.model.robot import joint_space_of
from robots.values import FloatArray

NEW_KINDS = ("move", "line", "arc", "wait", "output", "pick", "place")
# Is told of each step that takes the place of another: the old one, and then the new.
Note = Callable[[Step, Step], None]


def rows_of(program: Sequence[Step]) -> Iterator[Step]:
    """As they are written: an `AnyOrder`, and then its steps."""
    for step in program:
        yield from [step, *each_step([step])] if isinstance(step, AnyOrder) else [step]


def arguments_of(step: Step) -> dict[str, Any]:
    """What it can be made again from. Empty for a kind of the user's own."""
    if (kind := kind_of(step)) is None or isinstance(step, AnyOrder):
        return {}
    own = [name for name, one in inspect.signature(type(step)).parameters.items() if one.kind != one.VAR_KEYWORD]
    return {name: values_of(step)[name] for name in (*own, *KINDS[kind].keywords)}


def rebuilt(step: Step, **changes: Any) -> Step:
    """Through its constructor, which checks them."""
    return type(step)(**arguments_of(step) | changes)


def spliced(program: Sequence[Step], step: Step, new: Sequence[Step], note: Note) -> list[Step]:
    """With any number of steps in the place of one. An `AnyOrder` that is left empty goes."""

    def within(steps: Sequence[Step]) -> list[Step]:
        return [kept for one in steps for kept in (new if one is step else [one])]

    if (block := _block_of(program, step)) is None:
        return within(program)
    return _with_items(program, block, [own for item in block.items if (own := within(item))], note)


def shifted(program: Sequence[Step], step: Step, by: int, note: Note) -> list[Step]:
    """One place earlier or later. In an `AnyOrder`, a step at the end of its item takes the item with it."""

    def swapped(things: Sequence[Any], thing: Any) -> list[Any] | None:
        others, row = [one for one in things if one is not thing], things.index(thing) + by
        return [*others[:row], thing, *others[row:]] if 0 <= row < len(things) else None

    if (block := _block_of(program, step)) is None:
        if moved := swapped(program, step):
            return moved
    else:
        own = next(item for item in block.items if step in item)
        inside = swapped(own, step)
        if items := [inside if item is own else item for item in block.items] if inside else swapped(block.items, own):
            return _with_items(program, block, items, note)
    raise PlanningError(f"it is the {'first' if by < 0 else 'last'} step{' of its any_order' if block else ''} already")


def _block_of(program: Sequence[Step], step: Step) -> AnyOrder | None:
    return next((one for one in program if isinstance(one, AnyOrder) and step in each_step([one])), None)


def _with_items(program: Sequence[Step], block: AnyOrder, items: list[Any], note: Note) -> list[Step]:
    new = [AnyOrder(items)] if items else []
    for one in new:
        note(block, one)
    return spliced(program, block, new, note)


def new_step(kind: str, space: Space, link: str, q: FloatArray, before: Sequence[Step], size: float) -> Step:
    """One that is likely to plan from `q`, after the steps `before`. A goal is `size` metres above the tool."""
    if kind in ("wait", "output"):
        return Wait(1.0) if kind == "wait" else Output("signal", True)
    if kind == "pick":
        if not space.scene:
            raise PlanningError("there is nothing to pick; add an obstacle under Scene")
        return Pick(min(space.scene, key=lambda name: np.ptp(bounds_of([space.scene[name]]), axis=0).max()))
    if kind == "place":
        names = [*space.held, *(step.obstacle for step in before if isinstance(step, Pick))]
        if not names:
            raise PlanningError("nothing is held there; add a pick first")
        tool = space.robot.fk(q, link)
        return Place(names[-1], (space.scene[names[-1]].at if names[-1] in space.scene else tool).position.round(4))
    now, has_wrist = space.robot.fk(q, link), joint_space_of(space.robot).active.sum() >= 6
    goal = PoseGoal(
        (now.position + np.array([0, 0, size])).round(3),
        direction=now.rotation[:, 2].round(3) + 0.0 if has_wrist else None,
        link=None if link == space.robot.tool else link,
    )
    if kind == "arc":
        return Arc((now.position + np.array([size / 3, 0, size / 2])).round(3), goal)
    return Move(goal) if kind == "move" else Line(goal)


def has_joint_goal(step: Step | None) -> bool:
    goals = each_goal(step.goal) if isinstance(step, Move) else []
    return len(goals) == 1 and not isinstance(goals[0], PoseGoal | AllOf)


def target_of(step: Step, program: Sequence[Step], space: Space, link: str, q: FloatArray) -> Target | None:
    """In the world. None unless it has one goal, which stays in one place. What that leaves open is as in `q`."""
    if isinstance(step, Place):
        to = step.to
        return None if to is None else Target(link, to, "pose") if isinstance(to, Pose) else Target(link, Pose(to))
    if has_joint_goal(step):
        return Target(link, space.robot.fk(q, link))
    goal = getattr(step, "goal", None)
    if not (arguments_of(step) and isinstance(goal, PoseGoal)) or goal.position_tolerance == ANYWHERE:
        return None
    if (frame := _fixed(goal.frame, program, space)) is None:
        return None
    link = goal.link or space.robot.tool
    now = frame.inverse() @ space.robot.fk(q, link) if link in space.robot.links else Pose()
    own = Target.of(goal, link, now)
    return Target(link, frame @ own.pose, own.orientation)


def with_target(step: Step, program: Sequence[Step], space: Space, target: Target) -> Step:
    """For a step that has one. Its goal stays in its own frame."""
    if isinstance(step, Place):
        return rebuilt(step, to=target.placement)
    old = None if has_joint_goal(step) else arguments_of(step)["goal"]
    frame = _fixed(old and old.frame, program, space)
    assert frame is not None
    own = Target(target.link, frame.inverse() @ target.pose, target.orientation)
    return rebuilt(step, goal=own.as_goal(old, space.robot.tool, old and old.frame))


def _fixed(frame: NamedFrame, program: Sequence[Step], space: Space) -> Pose | None:
    moved = {*space.scene.moving, *(name for step in each_step(program) for name in step.obstacles)}
    if isinstance(frame, str) and frame in moved:
        return None
    try:
        anchor = anchor_of(frame, space.robot, space.scene, validator_of(space).held)
    except SpaceError:
        return None
    return anchor.offset if anchor.link is None else None
