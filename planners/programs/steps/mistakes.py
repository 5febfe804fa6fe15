"""Steps that can each be done, and together would do harm."""

import bisect
from collections.abc import Iterable, Sequence

import numpy as np

from cspace.space import Space, validator_of
from planners.errors import PlanningError
from planners.programs.stages import INSTANT
from planners.programs.step import Part, Step
from planners.programs.steps.output import Output, is_off
from planners.programs.steps.tool_path import ToolPath
from robots.errors import Cause
from robots.model.pairs import holding_links
from robots.trajectory.segments import Segment
from robots.trajectory.trajectory import MEETING_GAP


def check_jaws(space: Space, steps: Sequence[Step], parts: Sequence[Part]) -> None:
    """Jaws may not move while they hold something, from an earlier step or from the start. `steps` are as done."""
    robot, number = space.robot, 0
    following = {step.end_mark: place + 1 for place, step in enumerate(steps)}
    holding = {
        gripper.joints: name
        for name, load in validator_of(space).held.items()
        for gripper in robot.grippers.values()
        if set(gripper.fingers) <= set(holding_links(robot, load.link)) & load.touch
    }
    for part in parts:
        motion, grip = part.leg.motion, part.grip
        if grip and grip.gripper:
            holding.pop(grip.gripper.joints, None)
            holding |= {grip.gripper.joints: grip.obstacle} if grip.takes_hold else {}
        for joints, name in holding.items():
            if np.abs(motion.end - motion.start)[list(map(robot.joint_names.index, joints))].max() > MEETING_GAP:
                message = (
                    f"it moves the jaws while they hold {name!r}, which would drop it; "
                    "leave the gripper's joints out of the goals before its Place"
                )
                raise steps[number].blame(PlanningError(message, cause=Cause("grasp", obstacle=name)))
        number = next((following[name] for name, _ in motion.marks[::-1] if name in following), number)


def check_transits(steps: Iterable[tuple[Step, float, float]], segments: Sequence[Segment]) -> None:
    """What is switched on just before a path is not meant for a free move to its first pose."""
    move_starts, switched = [segment.start for segment in segments if segment.kind == "move"], None
    for step, start, end in steps:
        if isinstance(step, Output) and not is_off(step.value):
            switched = step.signal
        elif not step.is_passive:
            before, by_end = (bisect.bisect(move_starts, t - INSTANT) for t in (start, end))
            if switched and isinstance(step, ToolPath) and before < by_end:
                message = (
                    f"the tool is not at its first pose, so {switched!r} would be on during a free move to there; "
                    "add a Move to that pose, and put it before the Output if that is for the path alone"
                )
                raise step.blame(PlanningError(message))
            switched = None
