"""How does the arm get there? Search, shortening and timing."""

import cspace  # noqa: F401 (it checks that no module of the user's hides `robots`)
from planners.errors import NoRouteError, PlanningError, PlanningTimeoutError
from planners.planning import Planner, plan
from planners.search.a_star import AStar, astar
from planners.search.connect import rrt_connect
from planners.shortening import shorten
from planners.timing.following import follow
from planners.timing.polyline import stop_and_go, trapezoid
from planners.verification import Verdict, verify
from planners.waypoints import plan_through

__all__ = [
    "AStar",
    "NoRouteError",
    "Planner",
    "PlanningError",
    "PlanningTimeoutError",
    "Verdict",
    "astar",
    "follow",
    "plan",
    "plan_through",
    "rrt_connect",
    "shorten",
    "stop_and_go",
    "trapezoid",
    "verify",
]
