"""The room between a gripper's jaws, measured on its collision geometry.

It only proposes grasps. Each motion that follows from one is proven on the true shapes.
"""

import bisect
import weakref
from dataclasses import dataclass

import numpy as np

from cspace.collision.outlines import outlines_of
from cspace.collision.penetration_depth import DIRECTIONS
from planners.errors import PlanningError
from robots.errors import Cause
from robots.geometry.compound import Compound, parts_of
from robots.geometry.shapes import Mesh, PointCloud, Prism, Shape, wedges_of
from robots.model.robot import Robot, joint_space_of
from robots.values import FloatArray, cached_property

_PERCENTS = np.linspace(0, 100, 51)
_LAYER = 0.001
# Stands for the x of a jaw that has nothing at some depth.
NO_FACE = 1e3
_POINTS_A_SHAPE = 4000
_WEDGE_FACES = [(0, 1, 2), (3, 4, 5), (0, 1, 4), (0, 4, 3), (1, 2, 5), (1, 5, 4), (2, 0, 3), (2, 3, 5)]


@dataclass(frozen=True)
class Jaws:
    """`frame` is in the tool's: its origin is between the tips, x is the way that a jaw opens, and z the approach.

    `near` and `far` are the x of the jaws' inner faces, for each of _PERCENTS and each depth in layers behind the tips.
    """

    frame: FloatArray
    near: FloatArray
    far: FloatArray
    # The width of a fingertip, along y.
    breadth: float

    @cached_property
    def inverse_frame(self) -> FloatArray:
        return np.linalg.inv(self.frame)

    @cached_property
    def length(self) -> float:
        """How deep an object can go before the palm takes up half of the room of jaws that are a quarter open."""
        gaps = (self.far - self.near)[len(_PERCENTS) // 4]
        return _LAYER * float(np.count_nonzero(gaps > gaps[gaps < NO_FACE / 2].max(initial=0.0) / 2))

    def faces(self, depth: float) -> tuple[FloatArray, FloatArray]:
        layer = self._layer(depth)
        return self.near[:, layer], self.far[:, layer]

    def opening(self, width: float, depth: float) -> tuple[float, float, float] | None:
        """The least percent that takes an object of this width, and the x of the two faces; None if none does."""
        # A jaw that swings must not open so far that it no longer reaches half way down.
        layer, count = self._layer(depth), self._reaching[self._layer(depth / 2)]
        gaps, near, far = self._rows[layer]
        if not count or not gaps[0] <= width <= gaps[count - 1] or near[0] == -NO_FACE:
            return None
        low = min(bisect.bisect_right(gaps, width), count) - 1
        high = min(low + 1, count - 1)
        share = (width - gaps[low]) / (gaps[high] - gaps[low]) if high > low else 0.0
        percent, x_near, x_far = (float(row[low] + share * (row[high] - row[low])) for row in (_PERCENTS, near, far))
        return percent, x_near, x_far

    def _layer(self, depth: float) -> int:
        return int(min(max(depth / _LAYER, 0), self.near.shape[1] - 1))

    @cached_property
    def _reaching(self) -> list[int]:
        """For each layer, at how many of the openings the far jaw reaches it."""
        return np.count_nonzero(self.far < NO_FACE, axis=0).tolist()

    @cached_property
    def _rows(self) -> list[list[list[float]]]:
        """For each layer: the widest gap up to each opening, and the two faces."""
        return np.array([np.maximum.accumulate(self.far - self.near), self.near, self.far]).transpose(2, 0, 1).tolist()


_measured: weakref.WeakKeyDictionary[Robot, dict[bytes, Jaws]] = weakref.WeakKeyDictionary()


def jaws_of(robot: Robot, axis: FloatArray) -> Jaws:
    """For a robot with a gripper, which approaches along the tool's unit `axis`."""
    by_axis = _measured.setdefault(robot, {})
    if axis.tobytes() not in by_axis:
        by_axis[axis.tobytes()] = _measure(robot, axis)
    return by_axis[axis.tobytes()]


def _measure(robot: Robot, axis: FloatArray) -> Jaws:
    gripper = robot.gripper
    assert gripper is not None
    poses = np.array([with_opening(robot, joint_space_of(robot).middle, percent) for percent in _PERCENTS])
    into_tool = robot.fk(poses).inverse()
    # For each link, its points at each opening.
    clouds = {}
    for link in filter(robot.links.get, gripper.links):
        frames = (into_tool @ robot.fk(poses, link)).matrix
        points = np.concatenate([surface_points(shape) for shape in robot.links[link]])
        clouds[link] = points @ frames[:, :3, :3].swapaxes(1, 2) + frames[:, None, :3, 3]
    tips = {link: cloud[:, (cloud[0] @ axis).argmax()] for link, cloud in clouds.items()}
    moves = {link: tip[len(tip) // 5] - tip[0] for link, tip in tips.items()}
    moves = {link: move - axis * (move @ axis) for link, move in moves.items()}
    leading = max(moves, key=lambda link: np.linalg.norm(moves[link]), default=None)
    if leading is None or np.linalg.norm(moves[leading]) < 1e-4:
        raise PlanningError(
            f"no finger of {robot.name!r} with collision geometry opens across the tool's axis {tuple(axis.tolist())}; "
            "give the axis along which the gripper approaches",
            cause=Cause("grasp"),
        )
    across = moves[leading] / np.linalg.norm(moves[leading])
    frame = np.eye(4)
    frame[:3, :3] = np.column_stack([across, np.cross(axis, across), axis])
    clouds = {link: cloud @ frame[:3, :3] for link, cloud in clouds.items()}
    front = max(cloud[..., 2].max() for cloud in clouds.values())
    shut = clouds[leading][0]
    pad = shut[shut[:, 2] > shut[:, 2].max() - 5 * _LAYER]
    origin = np.array([pad[:, 0].min(), (pad[:, 1].min() + pad[:, 1].max()) / 2, front])
    frame[:3, 3] = frame[:3, :3] @ origin
    layers = int((front - shut[:, 2].min()) / _LAYER) + 1
    # The palm counts as part of the near jaw, which on many small arms it is.
    faces = np.full((2, len(_PERCENTS), layers + 1), -NO_FACE)
    for link, cloud in clouds.items():
        is_far = int(moves[link] @ across > 1e-6)
        layer = np.minimum((front - cloud[..., 2]) / _LAYER, layers).astype(int)
        rows = np.arange(len(_PERCENTS))[:, None]
        np.maximum.at(faces[is_far], (rows, layer), (cloud[..., 0] - origin[0]) * (-1 if is_far else 1))
    near, far = np.maximum.accumulate(faces[..., :-1], axis=2)
    return Jaws(frame, near, -far, float(np.ptp(pad[:, 1])))


def with_opening(robot: Robot, q: FloatArray, percent: float | None) -> FloatArray:
    opened = q.copy()
    if robot.gripper and percent is not None:
        for name, value in robot.gripper.values(percent=percent).items():
            opened[..., robot.joint_names.index(name)] = value
    return opened


def surface_points(shape: Shape) -> FloatArray:
    """Points spread over the shape, in its link's frame."""
    if isinstance(shape, Compound):
        return np.concatenate([surface_points(part) for part in parts_of(shape)])
    if isinstance(shape, PointCloud):
        return shape.at @ shape.points
    if isinstance(shape, Mesh):
        triangles = (shape.at @ shape.vertices)[shape.faces]
    elif isinstance(shape, Prism):
        triangles = (shape.at @ wedges_of(shape))[:, _WEDGE_FACES].reshape(-1, 3, 3)
    else:
        from scipy.spatial import ConvexHull

        points = np.concatenate([piece.points[:, None] + piece.pad * DIRECTIONS for piece in outlines_of([shape])])
        hull = ConvexHull(points.reshape(-1, 3), qhull_options="QJ")
        triangles = hull.points[hull.simplices]
    areas = np.linalg.norm(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]), axis=1)
    picks = np.searchsorted(areas.cumsum(), (np.arange(_POINTS_A_SHAPE) + 0.5) / _POINTS_A_SHAPE * areas.sum())
    weights = np.random.default_rng(0).dirichlet(np.full(3, 0.5), _POINTS_A_SHAPE)
    return np.einsum("nk,nkj->nj", weights, triangles[picks])
