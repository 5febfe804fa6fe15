"""How does the arm get there? Search, shortening and timing."""

import cspace  # noqa: F401 (it checks that no module of the user's hides `robots`)
from cspace.verification import Verdict, verify
from planners.errors import NoRouteError, PlanningError, PlanningTimeoutError, UnreachableError
from planners.planning import Planner, plan
from planners.search.a_star import AStar, astar
from planners.search.anytime import Anytime
from planners.search.connect import rrt, rrt_connect
from planners.search.roadmap import Roadmap
from planners.shortening import shorten
from planners.tasks.homing import home
from planners.tasks.pick.running import PickReport, run_pick
from planners.tasks.pick.steps import PickPlan, plan_pick
from planners.tasks.replanning import Replanner
from planners.tasks.teleop.teleoperation import Teleoperation
from planners.timing.following import follow
from planners.timing.polyline import stop_and_go, trapezoid
from planners.tool.lines import plan_line
from planners.tool.pose_goal import PoseGoal
from planners.tool.solutions import Solution, ik
from planners.waypoints import plan_through

__all__ = [
    "AStar",
    "Anytime",
    "NoRouteError",
    "PickPlan",
    "PickReport",
    "Planner",
    "PlanningError",
    "PlanningTimeoutError",
    "PoseGoal",
    "Replanner",
    "Roadmap",
    "Solution",
    "Teleoperation",
    "UnreachableError",
    "Verdict",
    "astar",
    "follow",
    "home",
    "ik",
    "plan",
    "plan_line",
    "plan_pick",
    "plan_through",
    "rrt",
    "rrt_connect",
    "run_pick",
    "shorten",
    "stop_and_go",
    "trapezoid",
    "verify",
]
