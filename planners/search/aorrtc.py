"""A planner that keeps finding shorter paths, in the manner of AORRTC (Wilson and others, 2025).

Each round runs RRT-Connect again, drawing only from the poses through which a route could be short enough, and
shortens what it finds. The best path is then polished.
"""

from dataclasses import dataclass
from typing import cast

from cspace.path import JointPath
from cspace.space import Space
from planners.errors import PlanningError
from planners.goals.arguments import checked_seed
from planners.goals.deadline import Deadline
from planners.goals.ends import Goal
from planners.inverse_kinematics.goal_sets import solved_ends
from planners.search.rrt_connect import connect
from planners.smoothing.path_shortcutting import shorten
from robots.arguments import explains_arguments
from robots.model.configuration import Configuration
from robots.values import whole

# A route is drawn from where it could be this much longer than the best, since shortening takes that off again.
_SLACK = 1.3
# A round gives up after this many slices of work.
_SLICES_IN_A_ROUND = 1
_FINALISTS = 4


@explains_arguments
@dataclass(frozen=True)
class Anytime:
    """A planner for short paths. It makes `rounds` further searches, so more rounds take longer and do better.

    Examples:
        >>> planners.Anytime(rounds=20)(plane, [1, 0], [-1, 0]).length < 4
        True
    """

    rounds: int = 100

    def __call__(
        self, space: Space, start: Configuration, goal: Goal, *, seed: int = 0, timeout: float = 10.0
    ) -> JointPath:
        deadline, seed, rounds = Deadline(timeout), checked_seed(seed), whole(self.rounds, "rounds", PlanningError)
        space, ends = solved_ends(space, start, goal, seed, deadline)
        paths = [shorten(space, cast(JointPath, connect(space, ends, seed, deadline)), effort=1)]
        for number in range(1, rounds + 1):
            if len(paths[0].waypoints) == 2 and len(ends) == 2:
                return paths[0]
            progress = f"only {number - 1} of the {rounds} rounds had ended"
            deadline.check(f"a route was found, but {progress}; allow longer, or ask for fewer rounds")
            own_seed, bound = seed + number * 1_000_003, _SLACK * paths[0].length
            if found := connect(space, ends, own_seed, deadline, bound=bound, slices=_SLICES_IN_A_ROUND):
                paths = sorted([*paths, shorten(space, found, effort=2)], key=lambda path: path.length)[:_FINALISTS]
        polished = (shorten(space, path, effort=1 + min(rounds // 4, 1000)) for path in paths)
        return min(polished, key=lambda path: path.length)
