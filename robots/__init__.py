"""What is the arm? Models, kinematics, trajectories and drivers."""

from robots.control.execution import Report, execute
from robots.drivers.driver import Driver, State, connect
from robots.errors import DriverError, ModelError, ModelWarning, MotionError
from robots.gripper import Gripper
from robots.loading import load
from robots.model import Robot
from robots.planar_arm import planar
from robots.polygon_bodies import polygon_body
from robots.pose import Pose
from robots.proof import Proof
from robots.shapes import Box, Capsule, Cylinder, Mesh, PointCloud, Prism, Shape, Sphere
from robots.trajectory import Trajectory

__all__ = [
    "Box",
    "Capsule",
    "Cylinder",
    "Driver",
    "DriverError",
    "Gripper",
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
    "connect",
    "execute",
    "load",
    "planar",
    "polygon_body",
]
