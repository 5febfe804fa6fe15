"""Constraints, courses and the outline of a shape, as line segments in the world; and constraints in words."""

import math
from collections.abc import Iterable

import numpy as np
import trimesh

from cspace.constraints.anchors import NamedFrame, anchor_of
from cspace.constraints.conditions import Conditions
from cspace.constraints.cone import Cone
from cspace.constraints.keep_inside import KeepInside
from cspace.constraints.poses import LookAt, PoseRegion, SharedGrasp
from cspace.space import Space, validator_of
from planners.view.page.surfaces import Surfaces, Triangles
from robots.geometry.bounds import bounds_of
from robots.geometry.moving import Moving
from robots.geometry.pose import Pose, frame_about
from robots.geometry.shapes import Shape, dispatch
from robots.values import FloatArray

NO_LINES: FloatArray = np.empty((0, 2, 3))
_TURNS = np.linspace(0, math.tau, 25)
_DASHES = 40
_CORNERS = np.array(list(np.ndindex(2, 2, 2)))
_EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit])


def segments_of(points: FloatArray) -> FloatArray:
    return np.stack([points[:-1], points[1:]], axis=1)


def _box(ends: FloatArray, at: Pose) -> FloatArray:
    low, high = ends
    return (at @ np.where(_CORNERS, high, low))[_EDGES]


def outline_of(shape: Shape) -> FloatArray:
    """The edges of the box round it, a little outside so that they can be seen."""
    low, high = bounds_of([shape.moved(Pose())])
    return _box(np.array([low - 0.001, high + 0.001]), shape.at)


def course_lines(obstacles: Iterable[Moving], seconds: float) -> FloatArray:
    """Dashes along the way that each goes in so many seconds."""
    times = np.linspace(0, seconds, 2 * _DASHES)
    return np.concatenate([NO_LINES, *(one.pose_at(times).position.reshape(-1, 2, 3) for one in obstacles)])


def _cone(tip: FloatArray, direction: FloatArray, angle: float, length: float) -> FloatArray:
    rim = np.column_stack([np.outer(np.cos(_TURNS), [1, 0]) + np.outer(np.sin(_TURNS), [0, 1]), np.ones(len(_TURNS))])
    rim = tip + length * rim * (math.sin(angle), math.sin(angle), math.cos(angle)) @ frame_about(direction).T
    return np.concatenate([segments_of(rim), [(tip, point) for point in rim[:-1:4]]])


def _stated(space: Space) -> list[object]:
    """Efforts are a constraint too, which has gauges of its own."""
    kept = (one for one in validator_of(space).constraints if one.record)
    return [one.specification if isinstance(one, Conditions) else one for one in kept]


def constraint_lines(space: Space, q: FloatArray, size: float) -> FloatArray:
    """`size` is the robot's reach. A region's open sides are drawn a part of that from its link."""
    robot, lines = space.robot, [NO_LINES]

    def pose_of(frame: NamedFrame) -> Pose:
        anchor = anchor_of(frame, robot, space.scene, validator_of(space).held)
        return anchor.offset if anchor.link is None else robot.fk(q, anchor.link) @ anchor.offset

    for one in _stated(space):
        match one:
            case Cone():
                lines.append(_cone(pose_of(one.link).position, np.array(one.direction), one.angle, size / 6))
            case LookAt():
                eye = pose_of(one.link or robot.tool).position
                if length := float(np.linalg.norm(way := pose_of(one.frame) @ one.target - eye)):
                    lines.append(_cone(eye, way / length, one.angle, length))
            case PoseRegion():
                at, place = pose_of(one.frame) @ one.at, pose_of(one.link or robot.tool).position
                ends = np.array([one.ranges.get(axis, (-math.inf, math.inf)) for axis in "xyz"]).T
                near = np.clip(at.inverse() @ place, *ends) + np.array([[-size / 4], [size / 4]])
                lines += [_box(np.where(np.isfinite(ends), ends, near), at)] if one.ranges else []
                lines += [_cone(place, at.rotation[:, 2], one.tilt, size / 6)] if one.tilt else []
            case KeepInside():
                surface = dispatch(one.shape, Surfaces())
                assert isinstance(surface, Triangles)
                mesh = trimesh.Trimesh(pose_of(one.frame) @ one.shape.at @ surface.vertices, surface.faces)
                lines.append(mesh.vertices[mesh.face_adjacency_edges[mesh.face_adjacency_angles > 1e-3]])
    return np.concatenate(lines)


def constraints_in_words(space: Space) -> list[str]:
    tool, said = space.robot.tool, []
    for one in _stated(space):
        match one:
            case Cone():
                way = ", ".join(f"{part + 0.0:.3g}" for part in one.direction)
                said.append(f"{one.link} points within {math.degrees(one.angle):.3g}° of ({way})")
            case LookAt():
                said.append(f"{one.link or tool} looks at its target, to within {math.degrees(one.angle):.3g}°")
            case PoseRegion():
                bounds = [f"{axis} from {low:.4g} to {high:.4g} m" for axis, (low, high) in one.ranges.items()]
                turns = (("tilt", one.tilt), ("yaw", one.yaw))
                bounds += [f"{name} up to {math.degrees(angle):.3g}°" for name, angle in turns if angle]
                said.append(f"{one.link or tool} stays in a region: {', '.join(bounds)}")
            case KeepInside():
                said.append(f"the robot stays inside a {type(one.shape).__name__.lower()}")
            case SharedGrasp():
                said.append(f"{one.hand} keeps its grasp on {one.name}")
    return said
