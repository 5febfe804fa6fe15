"""What is the arm? Models, kinematics, trajectories and drivers."""

from robots.control.background import Execution
from robots.control.execution import execute
from robots.control.flight_log import FlightLog
from robots.control.gripping import Grip, grip
from robots.control.playback import Guard
from robots.control.report import Report
from robots.control.server.arm_server import ArmServer
from robots.drivers.driver import Driver, State, connect
from robots.errors import DriverError, ModelError, ModelWarning, MotionError
from robots.geometry.compound import Compound
from robots.geometry.pose import Pose
from robots.geometry.shapes import Box, Capsule, Cylinder, Mesh, PointCloud, Prism, Shape, Sphere
from robots.model.building.cells import combine, rail
from robots.model.building.loading import load
from robots.model.building.planar_arm import planar
from robots.model.building.polygon_bodies import polygon_body
from robots.model.gripper import Gripper
from robots.model.robot import Robot
from robots.trajectory.proof import Proof
from robots.trajectory.trajectory import Trajectory

__all__ = [
    "ArmServer",
    "Box",
    "Capsule",
    "Compound",
    "Cylinder",
    "Driver",
    "DriverError",
    "Execution",
    "FlightLog",
    "Grip",
    "Gripper",
    "Guard",
    "Mesh",
    "ModelError",
    "ModelWarning",
    "MotionError",
    "PointCloud",
    "Pose",
    "Prism",
    "Proof",
    "Report",
    "Robot",
    "Shape",
    "Sphere",
    "State",
    "Trajectory",
    "combine",
    "connect",
    "execute",
    "grip",
    "load",
    "planar",
    "polygon_body",
    "rail",
]
