from .coordination.coordinating import coordinate
from .coordination.schedule import Schedule
from .errors import NoRouteError, PlanningError, PlanningTimeoutError, UnreachableError
from .goals.all_of import AllOf
from .goals.pose_goal import PoseGoal
from .inverse_kinematics.batches import ik_many
from .inverse_kinematics.solutions import Solution, ik, ik_all
from .problems.problem import load_problem
from .programs.bases import best_base
from .programs.calls import follow_poses, plan, plan_line, plan_pick
from .programs.many.outcomes import plan_many
from .programs.pick_plan import PickPlan
from .programs.program import Program, plan_program
from .programs.steps.any_order import AnyOrder
from .programs.steps.arc import Arc
from .programs.steps.edit_scene import EditScene
from .programs.steps.line import Line
from .programs.steps.move import Move
from .programs.steps.output import Output
from .programs.steps.pick import Pick
from .programs.steps.place import Place
from .programs.steps.tool_path import ToolPath
from .programs.steps.wait import Wait
from .programs.verifying import Verdict, verify
from .programs.waypoints import plan_through
from .running.homing import home
from .running.picks import PickReport, run_pick
from .running.programs import run_program
from .running.replanning import Replanner
from .running.teleop.lerobot_guard import guard_lerobot
from .running.teleop.teleoperation import Teleoperation
from .running.touch.guarded_move import move_until_contact
from .running.touch.outcome import Touch
from .running.touch.pressing import press
from .search.a_star import AStar, astar
from .search.aorrtc import Anytime
from .search.planner import Planner
from .search.prm import Roadmap
from .search.rrt_connect import rrt, rrt_connect
from .servo.loop import ServoLoop
from .servo.servo import Servo
from .servo.targets import Twist
from .smoothing.path_shortcutting import shorten
from .timing.following import follow
from .timing.polyline import trapezoid
from .view.pictures import draw
from .view.showing import show

__all__ = [
    "AStar",
    "AllOf",
    "AnyOrder",
    "Anytime",
    "Arc",
    "EditScene",
    "Line",
    "Move",
    "NoRouteError",
    "Output",
    "Pick",
    "PickPlan",
    "PickReport",
    "Place",
    "Planner",
    "PlanningError",
    "PlanningTimeoutError",
    "PoseGoal",
    "Program",
    "Replanner",
    "Roadmap",
    "Schedule",
    "Servo",
    "ServoLoop",
    "Solution",
    "Teleoperation",
    "ToolPath",
    "Touch",
    "Twist",
    "UnreachableError",
    "Verdict",
    "Wait",
    "astar",
    "best_base",
    "coordinate",
    "draw",
    "follow",
    "follow_poses",
    "guard_lerobot",
    "home",
    "ik",
    "ik_all",
    "ik_many",
    "load_problem",
    "move_until_contact",
    "plan",
    "plan_line",
    "plan_many",
    "plan_pick",
    "plan_program",
    "plan_through",
    "press",
    "rrt",
    "rrt_connect",
    "run_pick",
    "run_program",
    "shorten",
    "show",
    "trapezoid",
    "verify",
]
