"""Rigid transforms."""

from __future__ import annotations

from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from robots.arguments import ArgumentError, explains_arguments
from robots.errors import ModelError
from robots.values import FloatArray, Frozen, assign, numbers, vector

# Files often round rotations to three or four digits; anything further off is a mistake.
_ROUNDED_ROTATION = 1e-2
_IDENTITY = np.eye(3)
# For each axis, the matrix of a cross product with it.
_CROSSES = np.cross(_IDENTITY, _IDENTITY[:, None])


def _rotations() -> Any:
    # Importing scipy takes longer than most plans, so it waits until a conversion needs it.
    from scipy.spatial.transform import Rotation

    return Rotation


_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])


def rotation_about(axis: FloatArray, angle: ArrayLike) -> FloatArray:
    """The matrix, or one for each angle, that turns about a unit axis."""
    x, y, z = axis
    return _rodrigues(np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]]), np.asarray(angle))


def _rodrigues(cross: FloatArray, angle: FloatArray) -> FloatArray:
    angle = angle[..., None, None]
    return _IDENTITY + np.sin(angle) * cross + (1 - np.cos(angle)) * (cross @ cross)


def frame_about(z: FloatArray, sideways: FloatArray | None = None) -> FloatArray:
    """A rotation, or one for each row, whose last column is the unit vector `z`, and whose first leans `sideways`."""
    x = np.eye(3)[np.abs(z).argmin(axis=-1)] if sideways is None else sideways
    x = x - z * (x * z).sum(axis=-1, keepdims=True)
    x /= np.linalg.norm(x, axis=-1, keepdims=True)
    # This is several times quicker than `np.cross`.
    y = z.take(_NEXT, -1) * x.take(_LAST, -1) - z.take(_LAST, -1) * x.take(_NEXT, -1)
    return np.stack([x, y, z], axis=-1)


def _from_rpy(rpy: FloatArray) -> FloatArray:
    x, y, z = _rodrigues(_CROSSES, rpy)
    return z @ y @ x


def rpy_of(rotation: FloatArray) -> FloatArray:
    """Roll, pitch and yaw, as `Pose` takes them. At a pitch of a quarter turn, the yaw is zero."""
    level = np.hypot(rotation[0, 0], rotation[1, 0])
    pitch = np.arctan2(-rotation[2, 0], level)
    if level < 1e-9:
        return np.array([np.arctan2(-rotation[1, 2], rotation[1, 1]), pitch, 0.0])
    return np.array([np.arctan2(rotation[2, 1], rotation[2, 2]), pitch, np.arctan2(rotation[1, 0], rotation[0, 0])])


def _from_xyzw(xyzw: FloatArray) -> FloatArray:
    norm = float(np.linalg.norm(xyzw))
    if not 1e-9 < norm < np.inf:
        raise ModelError(f"xyzw={xyzw.tolist()} is not a rotation; no rotation is (0, 0, 0, 1)")
    return _rotations().from_quat(xyzw / norm).as_matrix()


@explains_arguments
class Pose(Frozen):
    """A position in metres and an orientation, given by at most one of:

    - `xyzw`, a quaternion with its scalar last;
    - `rpy`, turns about the fixed x, y and z axes, as in URDF;
    - `rotvec`, an axis times an angle.

    `a @ b` composes two poses, and `a @ points` moves points. `Robot.fk` of many configurations gives one `Pose`
    that holds a stack: each attribute then has a leading axis, and `pose[i]` picks one.

    Angles are in radians.

    Examples:
        >>> turned = robots.Pose((1, 0, 0), rpy=(0, 0, np.pi / 2))
        >>> (turned @ (0.5, 0, 0)).round(3).tolist()
        [1.0, 0.5, 0.0]
    """

    matrix: FloatArray

    def __init__(
        self,
        position: ArrayLike = (0.0, 0.0, 0.0),
        *,
        xyzw: ArrayLike | None = None,
        rpy: ArrayLike | None = None,
        rotvec: ArrayLike | None = None,
    ) -> None:
        if sum(given is not None for given in (xyzw, rpy, rotvec)) > 1:
            raise ModelError("a Pose takes at most one of xyzw, rpy and rotvec")
        matrix = np.eye(4)
        matrix[:3, 3] = vector(position, 3, "a position")
        if xyzw is not None:
            matrix[:3, :3] = _from_xyzw(vector(xyzw, 4, "xyzw"))
        elif rpy is not None:
            matrix[:3, :3] = _from_rpy(vector(rpy, 3, "rpy"))
        elif rotvec is not None:
            matrix[:3, :3] = _rotations().from_rotvec(vector(rotvec, 3, "rotvec").copy()).as_matrix()
        assign(self, matrix=matrix)

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Pose:
        """The pose of a 4x4 homogeneous matrix. A rotation that was rounded is made exact."""
        array = numbers(matrix, "a pose matrix")
        if array.shape != (4, 4) or not np.isfinite(array).all() or not np.allclose(array[3], (0, 0, 0, 1)):
            raise ModelError("a pose matrix must be 4x4 and finite, with (0, 0, 0, 1) as its last row")
        rotation = array[:3, :3]
        skew = np.abs(rotation @ rotation.T - np.eye(3)).max()
        if skew > _ROUNDED_ROTATION or np.linalg.det(rotation) < 0:
            raise ModelError("a pose matrix must not scale, shear or mirror")
        if skew > 1e-12:
            left, _, right = np.linalg.svd(rotation)
            array[:3, :3] = left @ right
        array[3] = (0, 0, 0, 1)
        return trusted_pose(array)

    @property
    def position(self) -> FloatArray:
        return self.matrix[..., :3, 3]

    @property
    def rotation(self) -> FloatArray:
        """The 3x3 matrix whose columns are the pose's axes."""
        return self.matrix[..., :3, :3]

    @property
    def xyzw(self) -> FloatArray:
        return _rotations().from_matrix(self.rotation.copy()).as_quat(canonical=True)

    @property
    def rotvec(self) -> FloatArray:
        return _rotations().from_matrix(self.rotation.copy()).as_rotvec()

    def inverse(self) -> Pose:
        matrix = self.matrix.copy()
        matrix[..., :3, :3] = np.swapaxes(self.rotation, -1, -2)
        matrix[..., :3, 3:] = -matrix[..., :3, :3] @ self.matrix[..., :3, 3:]
        return trusted_pose(matrix)

    @overload
    def __matmul__(self, other: Pose) -> Pose: ...

    @overload
    def __matmul__(self, other: ArrayLike) -> FloatArray: ...

    def __matmul__(self, other: Pose | ArrayLike) -> Pose | FloatArray:
        if isinstance(other, Pose):
            return trusted_pose(self.matrix @ other.matrix)
        points = numbers(other, "points")
        if points.shape[-1:] != (3,):
            raise ModelError(f"a Pose moves points of 3 numbers or another Pose, not an array of {points.shape}")
        return np.einsum("...ij,...j->...i", self.rotation, points) + self.position

    def __getitem__(self, index: int | slice) -> Pose:
        if self.matrix.ndim == 2:
            raise ArgumentError("this Pose is not a stack; use .position or .matrix for its numbers")
        return trusted_pose(self.matrix[index])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pose) and np.array_equal(self.matrix, other.matrix)

    def __hash__(self) -> int:
        return hash((self.matrix + 0.0).tobytes())

    def __repr__(self) -> str:
        if self.matrix.ndim > 2:
            return f"<stack of {len(self.matrix)} poses>"
        position = tuple((self.position.round(6) + 0.0).tolist())
        if np.array_equal(self.rotation, np.eye(3)):
            return f"Pose({position})"
        return f"Pose({position}, xyzw={tuple((self.xyzw.round(6) + 0.0).tolist())})"


def trusted_pose(matrix: FloatArray) -> Pose:
    """Wrap a matrix, or a stack of them, that is already known to be rigid."""
    pose = object.__new__(Pose)
    # As `assign` does, in half the time.
    matrix.setflags(False)  # type: ignore[call-arg]
    pose.__dict__["matrix"] = matrix
    return pose


IDENTITY = Pose()
Placement = Pose | ArrayLike | None


def as_pose(at: Placement) -> Pose:
    """One pose, from a pose, a position or nothing."""
    if at is None:
        return IDENTITY
    if not isinstance(at, Pose):
        return Pose(at)
    if at.matrix.ndim > 2:
        raise ModelError(f"one pose is needed here, not a stack of {len(at.matrix)}")
    return at
