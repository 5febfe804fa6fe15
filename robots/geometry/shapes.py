"""Shapes, for links and obstacles alike. Sizes are full lengths in metres."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from robots.arguments import explains_arguments
from robots.digests import formatted, formatted_pair, little_endian
from robots.errors import ModelError, MotionError
from robots.formats.meshes import MAX_TRIANGLES, read_cloud, read_mesh, refuse_second_unit
from robots.geometry.pose import Placement, Pose, as_pose
from robots.values import BoolArray, FloatArray, Frozen, IntArray, assign, cached_property, numbers, positive, vector

if TYPE_CHECKING:
    from robots.geometry.shadows import ShadowImage, Viewpoint

MAX_POINTS = 10_000_000
# No camera is wrong by this many metres.
_TOO_WIDE = 0.5
_ABSTRACT = "Shape is a base class; use Box, Sphere, Cylinder, Capsule, Mesh, Prism, PointCloud or Compound"

Result = TypeVar("Result", covariant=True)


class ShapeBackend(Protocol[Result]):
    """What turns shapes into something else: trees for the kernel, meshes for the viewer, geoms for MuJoCo.

    Each method describes geometry in the shape's own frame, and ignores `at`. A new kind of shape needs no new method.
    It gives the back end one of these that encloses it. A compound's `shapes` are placed in its frame by their `at`,
    and none of them is a compound or a cloud.
    """

    def box(self, box: Box) -> Result: ...
    def sphere(self, sphere: Sphere) -> Result: ...
    def cylinder(self, cylinder: Cylinder) -> Result: ...
    def capsule(self, capsule: Capsule) -> Result: ...
    def mesh(self, mesh: Mesh) -> Result: ...
    def prism(self, prism: Prism) -> Result: ...
    def point_cloud(self, cloud: PointCloud) -> Result: ...
    def compound(self, shapes: Sequence[Shape]) -> Result: ...


@explains_arguments
class Shape(Frozen):
    """Geometry in its own frame, and the pose `at` where that frame stands.

    Examples:
        >>> table.moved((0, 0, -0.1))
        Box((2.0, 2.0, 0.04), at=Pose((0.0, 0.0, -0.1)))
    """

    # A kind of shape calls `_define` when it is made, and has its own `_summary` and `_dispatch`.

    at: Pose
    # Names the geometry whatever its pose, so that a shape which only moved is not fitted again.
    content_digest: bytes
    _has_course: ClassVar[bool] = False

    def _define(self, at: Placement, tag: str, content: Sequence[FloatArray | IntArray | str], **geometry: Any) -> None:
        """`geometry` becomes attributes. `tag` and `content` make its digest, which proofs rest on: omit no size."""
        assign(self, at=as_pose(at), content_digest=content_digest(tag, content), **geometry)

    def moved(self, to: Placement) -> Self:
        """The same geometry at another pose. A bare position keeps the orientation."""
        pose = as_pose(to)
        if not isinstance(to, Pose):
            matrix = self.at.matrix.copy()
            matrix[:3, 3] = pose.position
            pose = Pose.from_matrix(matrix)
        twin = object.__new__(type(self))
        assign(twin, **{**self.__dict__, "at": pose})
        return twin

    @property
    def digest(self) -> bytes:
        """Names the geometry and its pose."""
        return self.content_digest + (self.at.matrix + 0.0).astype("<f8", copy=False).tobytes()

    def _summary(self) -> str:
        """Its sizes, for `repr`."""
        raise TypeError(_ABSTRACT)

    def _dispatch(self, backend: ShapeBackend[Result]) -> Result:
        raise TypeError(_ABSTRACT)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._summary()}, at={self.at})"


def dispatch(shape: Shape, backend: ShapeBackend[Result]) -> Result:
    """The one place where code branches on the kind of a shape."""
    return shape._dispatch(backend)


def dispatch_each(shapes: Iterable[Shape], backend: ShapeBackend[Result]) -> list[Result]:
    return [shape._dispatch(backend) for shape in shapes]


def content_digest(tag: str, content: Sequence[FloatArray | IntArray | str]) -> bytes:
    digest = hashlib.sha256(tag.encode())
    for item in content:
        if isinstance(item, str):
            digest.update(item.encode())
        else:
            digest.update(formatted(item.shape).encode())
            digest.update(little_endian(item))
    return digest.digest()


@explains_arguments
class Box(Shape):
    """A box centred on its pose. `size` is its full length along x, y and z, in metres.

    Examples:
        >>> robots.Box((0.2, 0.1, 0.1), at=(0.5, 0, 0.05))
        Box((0.2, 0.1, 0.1), at=Pose((0.5, 0.0, 0.05)))
    """

    size: FloatArray

    def __init__(self, size: ArrayLike, *, at: Placement = None) -> None:
        sides = vector(size, 3, "a box's size")
        if (sides < 0).any():
            raise ModelError(f"a box's size must not be negative, but is {sides.tolist()}")
        self._define(at, "Box", [sides], size=sides)

    def _summary(self) -> str:
        return str(tuple(self.size.tolist()))

    def _dispatch(self, backend: ShapeBackend[Result]) -> Result:
        return backend.box(self)


@explains_arguments
class Sphere(Shape):
    """A sphere centred on its pose. `radius` is in metres.

    Examples:
        >>> robots.Sphere(0.05, at=(0.4, 0, 0.2)).radius
        0.05
    """

    radius: float

    def __init__(self, radius: float, *, at: Placement = None) -> None:
        radius = positive(radius, "a sphere's radius", or_zero=True)
        self._define(at, "Sphere", [formatted(radius)], radius=radius)

    def _summary(self) -> str:
        return str(self.radius)

    def _dispatch(self, backend: ShapeBackend[Result]) -> Result:
        return backend.sphere(self)


@explains_arguments
class _Rod(Shape):
    radius: float
    length: float
    _TAG: ClassVar[str]

    def __init__(self, radius: float, length: float, *, at: Placement = None) -> None:
        radius = positive(radius, f"a {self._TAG.lower()}'s radius", or_zero=True)
        length = positive(length, f"a {self._TAG.lower()}'s length", or_zero=True)
        self._define(at, self._TAG, [formatted_pair(radius, length)], radius=radius, length=length)

    def _summary(self) -> str:
        return f"{self.radius}, {self.length}"


class Cylinder(_Rod):
    """A flat-ended cylinder along z, centred on its pose. Sizes are in metres.

    Examples:
        >>> lying_along_x = robots.Cylinder(0.02, 0.3, at=robots.Pose((0.5, 0, 0.02), rpy=(0, np.pi / 2, 0)))
    """

    _TAG = "Cylinder"

    def _dispatch(self, backend: ShapeBackend[Result]) -> Result:
        return backend.cylinder(self)


class Capsule(_Rod):
    """A cylinder of `length` along z, centred on its pose, with a hemisphere added at each end. Sizes are in metres.

    Examples:
        >>> robots.Capsule(0.02, 0.3).length
        0.3
    """

    _TAG = "Capsule"

    def _dispatch(self, backend: ShapeBackend[Result]) -> Result:
        return backend.capsule(self)


@explains_arguments
class Mesh(Shape):
    """Triangles, from a file (STL, OBJ, COLLADA, PLY, glTF or STEP) or as `Mesh(vertices, faces)`.

    `scale` is one factor or three. The mesh may be concave or open. By default the inside of a closed or nearly closed
    mesh is solid, and one that is wide open, such as a bin drawn with thin walls, is only its surface. `solid=True`
    or `solid=False` settles it either way. Each connected body is judged by itself, and a cavity in one is free.

    Vertices are in metres once they are scaled, so give `scale=0.001` for a file in millimetres, unless it states that
    unit itself, as STEP and COLLADA do. STEP needs the `step` extra, and is grown by the error of its tessellation.

    Examples:
        >>> robots.Mesh([(0, 0, 0), (100, 0, 0), (0, 100, 0)], [(0, 1, 2)], scale=0.001).vertices.max().item()
        0.1
    """

    vertices: FloatArray
    faces: IntArray
    solid: bool | None
    # The faces that its file mirrors, and that have been turned over.
    _turned: IntArray = np.empty(0, np.int64)
    _pad: float = 0.0

    def __init__(
        self,
        source: str | os.PathLike[str] | ArrayLike,
        faces: ArrayLike | None = None,
        *,
        scale: ArrayLike = 1.0,
        solid: bool | None = None,
        at: Placement = None,
    ) -> None:
        factors, error = numbers(scale, "a mesh's scale"), 0.0
        factors = vector(np.repeat(factors, 3) if factors.size == 1 else factors, 3, "a mesh's scale")
        if isinstance(source, str | os.PathLike):
            if faces is not None:
                raise ModelError("a Mesh takes a file, or vertices and faces, but not a file and faces")
            source, faces, turned, error = read_mesh(path := Path(source))
            refuse_second_unit(path, source, factors)
            assign(self, _turned=turned)
        vertices = numbers(source, "a mesh's vertices")
        if vertices.ndim != 2 or vertices.shape[1] != 3 or not np.isfinite(vertices).all():
            raise ModelError("a mesh's vertices must be rows of 3 finite numbers")
        if not factors.all():
            raise ModelError(f"a mesh's scale must not be zero, but is {factors.tolist()}")
        if solid not in (None, True, False):
            raise ModelError(f"solid must be True, False or None, not {solid!r}")
        vertices, faces = vertices * factors, _checked_faces(faces, len(vertices))
        solid = None if solid is None else bool(solid)
        self._define(at, "Mesh", [vertices, faces, formatted(solid)], vertices=vertices, faces=faces, solid=solid)
        _add_pad(self, error * float(np.abs(factors).max()))

    def _summary(self) -> str:
        return f"<{len(self.faces)} triangles>"

    def _dispatch(self, backend: ShapeBackend[Result]) -> Result:
        return backend.mesh(self)


def padded(mesh: Mesh, pad: float) -> Mesh:
    """With all that is within `pad` metres of it, for a mesh that only approximates the true surface."""
    twin = mesh.moved(mesh.at)
    _add_pad(twin, positive(pad, "a mesh's pad", or_zero=True))
    return twin


def pad_of(mesh: Mesh) -> float:
    return mesh._pad


def _add_pad(mesh: Mesh, pad: float) -> None:
    if pad:
        pad += mesh._pad
        content = mesh.vertices, mesh.faces, formatted(mesh.solid), formatted(pad)
        assign(mesh, _pad=pad, content_digest=content_digest("PaddedMesh", content))


def _checked_faces(faces: Any, vertex_count: int) -> IntArray:
    indices = numbers(faces, "a mesh's faces")
    if indices.ndim != 2 or indices.shape[1] != 3 or not len(indices):
        raise ModelError("a mesh's faces must be one or more rows of 3 vertex indices")
    if len(indices) > MAX_TRIANGLES:
        raise ModelError(f"a mesh has {len(indices):,} triangles, and the limit is {MAX_TRIANGLES:,}; simplify it")
    if not ((indices >= 0) & (indices < vertex_count) & (indices == np.floor(indices))).all():
        raise ModelError(f"a mesh's faces must be whole numbers from 0 to {vertex_count - 1}")
    return indices.astype(np.int32)


@explains_arguments
class Prism(Shape):
    """A shapely polygon or multipolygon in x and y, holes included, raised from z = 0 to `height`.

    A sequence of corners serves as a polygon too.

    Lengths are in metres.

    Examples:
        >>> robots.Prism([(0, 0), (1, 0), (0, 1)], height=0.1).polygon.area
        0.5
    """

    height: float
    # Triangles in the plane, shaped (n, 3, 2), that tile the polygon.
    tiles: FloatArray
    polygon: Any

    def __init__(self, polygon: Any, height: float, *, at: Placement = None) -> None:
        import shapely

        if not isinstance(polygon, shapely.Geometry):
            corners = numbers(polygon, "a prism's corners")
            if corners.ndim != 2 or corners.shape[1] != 2 or len(corners) < 3 or not np.isfinite(corners).all():
                raise ModelError("a prism takes a shapely polygon, or three or more corners (x, y)")
            polygon = shapely.Polygon(corners)
        if polygon.geom_type not in ("Polygon", "MultiPolygon") or polygon.is_empty:
            raise ModelError(f"a prism needs a polygon with some area, not {polygon.wkt[:60]}; buffer() gives one")
        if not polygon.is_valid:
            raise ModelError(
                f"a prism's polygon is not valid: {shapely.is_valid_reason(polygon)}; shapely.make_valid repairs one"
            )
        tiles = shapely.get_coordinates(shapely.constrained_delaunay_triangles(polygon)).reshape(-1, 4, 2)
        tiles, height = tiles[:, :3].copy(), positive(height, "a prism's height")
        self._define(at, "Prism", [tiles, formatted(height)], tiles=tiles, height=height, polygon=polygon)

    def _summary(self) -> str:
        return f"<polygon of area {self.polygon.area:.4g}>, {self.height}"

    def _dispatch(self, backend: ShapeBackend[Result]) -> Result:
        return backend.prism(self)


def wedges_of(prism: Prism) -> FloatArray:
    """The convex pieces that fill it, shaped (n, 6, 3): each tile's corners at the bottom and at the top."""
    return np.concatenate([np.insert(prism.tiles, 2, z, axis=2) for z in (0.0, prism.height)], axis=1)


@explains_arguments
class PointCloud(Shape):
    """Points, each a ball of `radius`. Rows that hold NaN or infinity, a depth camera's blanks, are dropped.

    An image of points, shaped (height, width, 3), is flattened. Only the balls are solid; in a cloud from
    `from_depth`, so is all that they hide.

    `points` may be the path of a PCD or PLY file. The radius is in metres, and so are the points once they are
    multiplied by `scale`.

    Examples:
        >>> len(robots.PointCloud([(0.5, 0, 0.1), (np.nan, 0, 0)], radius=0.003).points)
        1
        >>> robots.PointCloud([(500, 0, 100)], radius=0.003, scale=0.001).points.tolist()
        [[0.5, 0.0, 0.1]]
    """

    points: FloatArray
    radius: float
    _viewpoint: Viewpoint | None = None
    _band: tuple[FloatArray, float] = np.empty((0, 3)), 0.0

    def __init__(
        self, points: str | os.PathLike[str] | ArrayLike, radius: float, *, scale: float = 1.0, at: Placement = None
    ) -> None:
        rows = numbers(read_cloud(points) if isinstance(points, str | os.PathLike) else points, "a point cloud")
        if (scale := positive(scale, "a point cloud's scale")) != 1:
            rows = rows * scale
        if rows.size and (rows.ndim < 2 or rows.shape[-1] != 3):
            raise ModelError(f"a point cloud must be rows of 3 numbers, but its shape is {rows.shape}")
        rows = rows.reshape(-1, 3)
        if len(rows) > MAX_POINTS:
            raise ModelError(f"a point cloud has {len(rows):,} points, and the limit is {MAX_POINTS:,}; thin it")
        rows = rows if np.isfinite(rows).all() else rows.compress(np.isfinite(rows).all(axis=1), axis=0)
        assign(self, **vars(cloud_of(rows, radius, at)))

    @classmethod
    def from_depth(
        cls, depth: ArrayLike, intrinsics: ArrayLike, radius: float, *, scale: float | None = None, at: Placement = None
    ) -> PointCloud:
        """A point for each pixel that has a depth. Those that are NaN, infinite or zero have none.

        What a point hides from the camera is solid too, for as long as the point is in the cloud.

        `intrinsics` is (fx, fy, cx, cy) in pixels, or the camera's 3 x 3 matrix. `scale` is the metres in a unit of
        depth, and is needed for whole numbers. `at` is the camera's pose, with x to the right, y down and z forward.
        """
        from robots.geometry.depth import read_depth
        from robots.geometry.shadows import Viewpoint

        image, radius = read_depth(depth, intrinsics, scale), camera_error(radius, "a point cloud's radius")
        return cloud_of(image.points(), radius, at, Viewpoint(image.matrix, image.depths.shape[::-1]))

    def without(self, shape: Shape | Iterable[Shape] | Mapping[str, Shape], within: float = 0.01) -> PointCloud:
        """The cloud less the points whose balls come `within` metres of a shape, or of any of several or of a scene.

        For a mesh that means its surface. A scene's own clouds are left out: an earlier frame of the same things
        would erase them all.
        """
        shapes = [shape] if isinstance(shape, Shape) else shape
        if isinstance(shapes, Mapping):
            shapes = [known for known in shapes.values() if not isinstance(known, PointCloud)]
        return thinned(self, ~points_near(self.points, self.at, shapes, camera_error(within, "within") + self.radius))

    @cached_property
    def content_digest(self) -> bytes:
        """A camera's clouds are many, and only one that a proof names needs this."""
        view = self._viewpoint
        shadow = [view.matrix + 0.0, np.array(view.size, np.float64), view.pockets] if view else []
        return content_digest("PointCloud", [self.points, formatted(self.radius), *shadow])

    @cached_property
    def _shadow_image(self) -> ShadowImage:
        from robots.geometry.shadows import shadow_image

        view = cast("Viewpoint", self._viewpoint)
        return shadow_image(self.points, view.matrix, view.size)

    def _summary(self) -> str:
        return f"<{len(self.points)} points{' and their shadows' if self._viewpoint else ''}>, {self.radius}"

    def _dispatch(self, backend: ShapeBackend[Result]) -> Result:
        return backend.point_cloud(self)


def cloud_of(points: FloatArray, radius: float, at: Placement = None, viewpoint: Viewpoint | None = None) -> PointCloud:
    """For finite rows, which it takes over."""
    cloud = object.__new__(PointCloud)
    assign(cloud, at=as_pose(at), points=points, radius=positive(radius, "a point cloud's radius", or_zero=True))
    assign(cloud, _viewpoint=viewpoint)
    return cloud


def viewpoint_of(cloud: PointCloud) -> Viewpoint | None:
    return cloud._viewpoint


def with_viewpoint(cloud: PointCloud, viewpoint: Viewpoint | None) -> PointCloud:
    twin = cloud_of(cloud.points, cloud.radius, cloud.at, viewpoint)
    assign(twin, _band=cloud._band)
    return twin


def band_of(cloud: PointCloud) -> tuple[FloatArray, float]:
    """The points that were removed as a robot's, and the `within` that took them."""
    return cloud._band


def without_band(cloud: PointCloud, own: BoolArray, within: float) -> PointCloud:
    rest, (points, earlier) = thinned(cloud, ~own), cloud._band
    assign(rest, _band=(np.concatenate([points, _rows(cloud.points, own)]), max(within, earlier)))
    return rest


def shadow_image_of(cloud: PointCloud) -> ShadowImage:
    """For a cloud that has a viewpoint."""
    return cloud._shadow_image


def camera_error(length: float, what: str, error: type[MotionError] = ModelError) -> float:
    """A length that allows for a camera's noise or calibration, once it is checked."""
    metres = positive(length, what, error, or_zero=True)
    if metres >= _TOO_WIDE:
        raise error(
            f"{what} is {metres:g} m, and must be under {_TOO_WIDE:g} m; for {metres:g} mm, give {metres / 1000:g}"
        )
    return metres


def _rows(points: FloatArray, kept: BoolArray | slice) -> FloatArray:
    # NumPy copies whole runs of a flat array's items, and not of rows.
    return np.ascontiguousarray(points.view("V24").ravel()[kept]).view(np.float64).reshape(-1, 3)


def thinned(cloud: PointCloud, kept: BoolArray | slice) -> PointCloud:
    """The points that go take their shadows with them."""
    rest = cloud_of(_rows(cloud.points, kept), cloud.radius, cloud.at, cloud._viewpoint)
    assign(rest, _band=cloud._band)
    return rest


def points_near(points: FloatArray, at: Pose, shapes: Iterable[Shape], reach: float) -> BoolArray:
    """For each point, placed by `at`, whether it is within `reach` of any of the shapes."""
    near = np.zeros(len(points), np.bool_)
    for shape in shapes:
        near |= dispatch(shape, _Near(points, shape.at.inverse() @ at, reach))
    return near


@dataclass
class _Near:
    """A `ShapeBackend` that gives which points are within `reach`, once they are placed `at` in the shape's frame."""

    points: FloatArray
    at: Pose
    reach: float

    def _solid(self, half: tuple[float, ...], pad: float = 0.0, is_round: bool = False) -> BoolArray:
        from robots.geometry.proximity import near_solid

        return near_solid(self.points, self.at.matrix, half, is_round, self.reach + pad)

    def box(self, box: Box) -> BoolArray:
        return self._solid(tuple(box.size / 2))

    def sphere(self, sphere: Sphere) -> BoolArray:
        return self._solid((0, 0, 0), sphere.radius)

    def cylinder(self, cylinder: Cylinder) -> BoolArray:
        return self._solid((cylinder.radius, 0, cylinder.length / 2), is_round=True)

    def capsule(self, capsule: Capsule) -> BoolArray:
        return self._solid((0, 0, capsule.length / 2), capsule.radius)

    def mesh(self, mesh: Mesh) -> BoolArray:
        from robots.geometry.proximity import near_triangles

        return near_triangles(self.at @ self.points, mesh.vertices[mesh.faces], self.reach + mesh._pad)

    def prism(self, prism: Prism) -> BoolArray:
        import shapely

        placed = self.at @ self.points
        beyond = np.maximum(-placed[:, 2], placed[:, 2] - prism.height).clip(0)
        near = beyond <= self.reach
        across = shapely.distance(prism.polygon, shapely.points(placed[near, :2]))
        near[near] = np.hypot(across, beyond[near]) <= self.reach
        return near

    def compound(self, shapes: Sequence[Shape]) -> BoolArray:
        return np.any([dispatch(one, _Near(self.points, one.at.inverse() @ self.at, self.reach)) for one in shapes], 0)

    def point_cloud(self, cloud: PointCloud) -> BoolArray:
        from scipy.spatial import cKDTree

        reach = self.reach + cloud.radius
        return cKDTree(cloud.points).query(self.at @ self.points, distance_upper_bound=reach)[0] <= reach
