"""Where may the arm be? Scenes, proven collision checks, paths and maps."""

from cspace import _shadowing  # noqa: F401 (it must run before `robots` is imported)
from cspace.constraints.keep_inside import KeepInside
from cspace.constraints.poses import LookAt, PoseRegion
from cspace.errors import SpaceError
from cspace.maps.map import Map
from cspace.maps.minkowski import c_obstacles
from cspace.occupancy import OccupancyGrid
from cspace.path import JointPath
from cspace.scene import Scene
from cspace.space import Space
from cspace.validation.validator import Contact
from robots.geometry.compound import Compound
from robots.geometry.moving import Moving
from robots.geometry.shapes import Box, Capsule, Cylinder, Mesh, PointCloud, Prism, Sphere

__all__ = [
    "Box",
    "Capsule",
    "Compound",
    "Contact",
    "Cylinder",
    "JointPath",
    "KeepInside",
    "LookAt",
    "Map",
    "Mesh",
    "Moving",
    "OccupancyGrid",
    "PointCloud",
    "PoseRegion",
    "Prism",
    "Scene",
    "Space",
    "SpaceError",
    "Sphere",
    "c_obstacles",
]
