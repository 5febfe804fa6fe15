from .cartesian.lines import plan_line
from .cartesian.moves import Arc, Line
from .cartesian.pose_paths import follow_poses
from .errors import NoRouteError, PlanningError, PlanningTimeoutError, UnreachableError
from .goals.all_of import AllOf
from .goals.pose_goal import PoseGoal
from .inverse_kinematics.batches import ik_many
from .inverse_kinematics.solutions import Solution, ik
from .problems.problem import load_problem
from .programs.many import plan_many
from .programs.pick.steps import PickPlan, plan_pick
from .programs.planning import plan
from .programs.verifying import Verdict, verify
from .programs.waypoints import plan_through
from .running.replanning import Replanner
from .search.a_star import AStar, astar
from .search.aorrtc import Anytime
from .search.planner import Planner
from .search.prm import Roadmap
from .search.rrt_connect import rrt, rrt_connect
from .servo.lerobot_guard import guard_lerobot
from .servo.loop import ServoLoop
from .servo.servo import Servo
from .servo.targets import Twist
from .smoothing.path_shortcutting import shorten
from .tasks.homing import home
from .tasks.pick.running import PickReport, run_pick
from .tasks.teleop.teleoperation import Teleoperation
from .timing.following import follow
from .timing.polyline import trapezoid
from .touch.guarded_move import move_until_contact
from .touch.outcome import Touch
from .touch.pressing import press
from .view.pictures import draw
from .view.showing import show

__all__ = [
    "AStar",
    "AllOf",
    "Anytime",
    "Arc",
    "Line",
    "NoRouteError",
    "PickPlan",
    "PickReport",
    "Planner",
    "PlanningError",
    "PlanningTimeoutError",
    "PoseGoal",
    "Replanner",
    "Roadmap",
    "Servo",
    "ServoLoop",
    "Solution",
    "Teleoperation",
    "Touch",
    "Twist",
    "UnreachableError",
    "Verdict",
    "astar",
    "draw",
    "follow",
    "follow_poses",
    "guard_lerobot",
    "home",
    "ik",
    "ik_many",
    "load_problem",
    "move_until_contact",
    "plan",
    "plan_line",
    "plan_many",
    "plan_pick",
    "plan_through",
    "press",
    "rrt",
    "rrt_connect",
    "run_pick",
    "shorten",
    "show",
    "trapezoid",
    "verify",
]
