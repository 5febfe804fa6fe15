"""Looking up the frames that a goal names."""

from typing import Any

from cspace.constraints.anchors import NamedFrame, anchor_of
from cspace.space import Space, validator_of
from planners.errors import PlanningError
from planners.goals.all_of import AllOf
from planners.goals.pose_goal import PoseGoal
from robots.errors import unknown
from robots.model.kinematics import WORLD, Anchor, Between, Tracked
from robots.model.robot import Robot, kinematics_of
from robots.values import assign


def resolved(goal: Any, space: Space | Robot) -> Any:
    """With no `frame`: a fixed one is taken into the target, and any other into the `link`, as a `Between`.

    Whatever is not a goal for a frame stays as it is.
    """
    if isinstance(goal, AllOf):
        return AllOf(*(resolved(one, space) for one in goal.goals))
    if not isinstance(goal, PoseGoal) or (goal.frame is None and goal.link is None):
        return goal
    robot = space if isinstance(space, Robot) else space.robot
    if goal.frame is None and (isinstance(goal.link, Between) or goal.link in robot.links):
        return goal
    scene, held = ({}, {}) if isinstance(space, Robot) else (space.scene, validator_of(space).held)
    named: Any = goal.link or robot.tool
    if isinstance(named, str) and not any(named in names for names in (robot.links, scene, held)):
        raise PlanningError(f"the goal names an {unknown('link', named, [*held, *scene, *robot.links])}")
    link, frame = (anchor_of(one, robot, scene, held, PlanningError) for one in (named, goal.frame))
    name = f"{named} in {_name_of(goal.frame)}"
    if _body_of(robot, link) == _body_of(robot, frame):
        raise PlanningError(f"no joint moves {name}; give a link= or a frame= that moves against the other")
    twin = object.__new__(PoseGoal)
    assign(twin, **vars(goal) | {"frame": None, "link": Between(link, frame, name)})
    if _body_of(robot, frame) == WORLD and named in robot.links:
        at = frame.offset if frame.link is None else robot.fk(robot.lower.clip(0, 0), frame.link) @ frame.offset
        direction = None if goal.direction is None else at.rotation @ goal.direction
        assign(
            twin, link=goal.link, position=at @ goal.position, pose=goal.pose and at @ goal.pose, direction=direction
        )
    return twin


def carrier_of(link: Tracked) -> str:
    """The robot's link that it is fixed to; or, if it stands in the world, the one that its frame is fixed to."""
    return link if isinstance(link, str) else str(link.link.link or link.frame.link)


def _body_of(robot: Robot, anchor: Anchor) -> int:
    return WORLD if anchor.link is None else kinematics_of(robot).mounts[anchor.link][0]


def _name_of(frame: NamedFrame) -> str:
    return "the world" if frame is None else str(frame)
