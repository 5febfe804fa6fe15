"""MuJoCo's geoms as shapes, each of which encloses what MuJoCo collides."""

import itertools

import numpy as np

from robots.errors import ModelError
from robots.formats.mjcf.bodies import SLIDE, pose_of
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.contacts import colliding_geoms, geom_inflations
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shapes import Box, Capsule, Cylinder, Mesh, Shape, Sphere, padded
from robots.model.description import Visual
from robots.values import BoolArray, FloatArray

# As in `mujoco.mjtGeom`.
PLANE, _HEIGHT_FIELD, _SPHERE, _CAPSULE, _ELLIPSOID, _CYLINDER, _BOX, _MESH, _SDF = range(9)
# As in `mujoco.mjtSameFrame`; and twice the difference that its compiler overlooks.
_BODY, _INERTIA, _INERTIA_ROTATION, _SAME_FRAME = 1, 2, 4, 2e-6

_MAX_HEIGHT_SAMPLES = 1_000_000
# [m] How far a plane's box reaches beyond the model, and below the plane.
_PLANE_REACH, _PLANE_DEPTH = 5.0, 1.0
# [m] How far an ellipsoid's mesh may stand off it. The finest mesh keeps to this up to a radius of 10 m.
_ELLIPSOID_EXCESS = 2e-4
_MAX_SUBDIVISIONS = 7
# MuJoCo samples a distance field to make its mesh, which may so fall short. This fraction of its size is added.
_SDF_PADDING = 0.01
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


class GeomReader:
    """Geoms that share a mesh or a size share one shape, at different poses."""

    def __init__(self, model: Model) -> None:
        self._model, self._colliding, self._inflations = model, colliding_geoms(model), geom_inflations(model)
        self._shapes: dict[tuple[object, ...], Shape] = {}

    def solid_geoms(self, is_real: BoolArray) -> BoolArray:
        """Those that collide; and in a body that `is_real` and has none of those, the opaque ones."""
        model, colliding = self._model, self._colliding
        is_bare = is_real & ~np.isin(np.arange(model.nbody), model.geom_bodyid[colliding])
        is_opaque = np.array([self.colour(geom)[3] >= 1 for geom in range(model.ngeom)], np.bool_)
        return colliding | (is_bare[model.geom_bodyid] & is_opaque)

    def collision(self, geom: int, body: Pose = IDENTITY, error: float = 0.0) -> Shape:
        """In its body's frame, or in the world given the pose of its `body`. It is grown by the `error` of its pose."""
        shape = self._shape(geom, drawn=not self._colliding[geom])
        if error:
            shape = padded(shape, error) if isinstance(shape, Mesh) else _inflated(shape, error, _BOX)
        return shape.moved(body @ self._pose(geom) @ shape.at)

    def visual(self, geom: int) -> Visual:
        shape = self._shape(geom, drawn=True)
        return Visual(shape.moved(IDENTITY), self._pose(geom) @ shape.at, rgba=self.colour(geom))

    def colour(self, geom: int) -> tuple[float, ...]:
        own, material = self._model.geom_rgba[geom].tolist(), self._model.geom_matid[geom]
        # As in MuJoCo, a geom's own colour outranks its material's unless it is the default.
        return tuple(self._model.mat_rgba[material].tolist() if material >= 0 and own == [0.5, 0.5, 0.5, 1] else own)

    def _pose(self, geom: int) -> Pose:
        """Of a geom that was compiled in its body's frame or its inertia's, MuJoCo ignores an edited pose."""
        model, body, same = self._model, self._model.geom_bodyid[geom], self._model.geom_sameframe[geom]
        own = model.geom_pos[geom], model.geom_quat[geom]
        position = {_BODY: np.zeros(3), _INERTIA: model.body_ipos[body]}.get(same, own[0])
        wxyz = model.body_iquat[body] if same in (_INERTIA, _INERTIA_ROTATION) else np.eye(4)[0] if same else own[1]
        error = max(np.abs(position - own[0]).max(), min(np.abs(wxyz - own[1]).max(), np.abs(wxyz + own[1]).max()))
        return pose_of(position, wxyz) if error > _SAME_FRAME else pose_of(*own)

    def _shape(self, geom: int, drawn: bool) -> Shape:
        model = self._model
        kind, size, asset = int(model.geom_type[geom]), model.geom_size[geom], int(model.geom_dataid[geom])
        margin = 0.0 if drawn else float(self._inflations[geom])
        key = kind, asset, drawn, margin, *size.tolist()
        if key not in self._shapes:
            shape = _shape(model, kind, size, asset, drawn)
            self._shapes[key] = _inflated(shape, margin, kind) if margin else shape
        return self._shapes[key]


def _shape(model: Model, kind: int, size: FloatArray, asset: int, drawn: bool) -> Shape:
    if kind == _SPHERE:
        return Sphere(size[0])
    if kind in (_CAPSULE, _CYLINDER):
        return (Capsule if kind == _CAPSULE else Cylinder)(size[0], 2 * size[1])
    if kind == _BOX:
        return Box(2 * size)
    if kind == _ELLIPSOID:
        return _ellipsoid(size)
    if kind == PLANE:
        return _half_space(model, size)
    if kind == _HEIGHT_FIELD:
        return _height_field(model, asset)
    if kind not in (_MESH, _SDF):
        raise ModelError(f"geoms of MuJoCo's type {kind} are not supported; use a mesh")
    vertices = model.mesh_vert[model.mesh_vertadr[asset] :][: model.mesh_vertnum[asset]].astype(np.float64)
    if drawn:
        return Mesh(vertices, model.mesh_face[model.mesh_faceadr[asset] :][: model.mesh_facenum[asset]])
    hull = _hull(vertices)
    if kind == _MESH:
        return hull
    return _hull((hull.vertices[:, None] + _CORNERS * _SDF_PADDING * np.ptp(vertices, axis=0).max()).reshape(-1, 3))


def _inflated(shape: Shape, margin: float, kind: int) -> Shape:
    """It holds all that is within `margin` of the shape. MuJoCo only raises the top of a height field."""
    match shape:
        case Sphere():
            return Sphere(shape.radius + margin)
        case Capsule():
            return Capsule(shape.radius + margin, shape.length)
        case Cylinder():
            return Cylinder(shape.radius + margin, shape.length + 2 * margin)
        case Box():
            return Box(shape.size + 2 * margin, at=shape.at)
    assert isinstance(shape, Mesh)
    if kind == _HEIGHT_FIELD:
        return Mesh(shape.vertices + (shape.vertices[:, 2:] >= 0) * (0, 0, margin), shape.faces, solid=True)
    return _hull((shape.vertices[:, None] + _CORNERS * margin).reshape(-1, 3))


def _hull(points: FloatArray) -> Mesh:
    from scipy.spatial import ConvexHull, QhullError

    try:
        hull = ConvexHull(points)
    except QhullError:
        raise ModelError("a mesh that collides is flat; give it some thickness, or use a box") from None
    a, b, c = points[hull.simplices].swapaxes(0, 1)
    inward = np.einsum("ij,ij->i", np.cross(b - a, c - a), hull.equations[:, :3]) < 0
    used, faces = np.unique(np.where(inward[:, None], hull.simplices[:, ::-1], hull.simplices), return_inverse=True)
    return Mesh(points[used], faces.reshape(-1, 3), solid=True)


def _ellipsoid(radii: FloatArray) -> Mesh:
    """A polyhedron round the unit ball, stretched."""
    from trimesh.creation import icosphere

    for subdivisions in range(1, _MAX_SUBDIVISIONS + 1):
        ball = icosphere(subdivisions)
        growth = 1 / np.einsum("ij,ij->i", ball.face_normals, ball.triangles[:, 0]).min()
        if (growth - 1) * radii.max() <= _ELLIPSOID_EXCESS:
            break
    return Mesh(ball.vertices * growth * radii, ball.faces, solid=True)


def _half_space(model: Model, size: FloatArray) -> Box:
    """MuJoCo collides all that is below a plane, whatever size is drawn."""
    # `stat.extent` is no measure of the model, since files set it to suit their cameras.
    offsets = np.zeros(model.nbody)
    for body in range(1, model.nbody):
        offsets[body] = offsets[model.body_parentid[body]] + np.linalg.norm(model.body_pos[body])
    planes = model.geom_type == PLANE
    away = (offsets[model.geom_bodyid] + np.linalg.norm(model.geom_pos, axis=1))[planes].max()
    travel = np.abs(model.jnt_range[model.jnt_type == SLIDE]).max(axis=1, initial=0.0).sum()
    reach = max(_PLANE_REACH + away + offsets.max() + travel, *size[:2])
    return Box((2 * reach, 2 * reach, _PLANE_DEPTH), at=(0, 0, -_PLANE_DEPTH / 2))


def _height_field(model: Model, asset: int) -> Mesh:
    """The top is cut into triangles as MuJoCo cuts it, and closed by walls and a bottom."""
    rows, columns = int(model.hfield_nrow[asset]), int(model.hfield_ncol[asset])
    if rows * columns > _MAX_HEIGHT_SAMPLES:
        raise ModelError(f"a height field has more than {_MAX_HEIGHT_SAMPLES:,} samples, which is the limit; thin it")
    half_x, half_y, height, base = model.hfield_size[asset]
    x, y = np.meshgrid(np.linspace(-half_x, half_x, columns), np.linspace(-half_y, half_y, rows))
    heights = model.hfield_data[model.hfield_adr[asset] :][: rows * columns].astype(np.float64)
    top = np.column_stack([x.ravel(), y.ravel(), height * heights])
    grid = np.arange(len(top)).reshape(rows, columns)
    a, b, c, d = (corner.ravel() for corner in (grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]))
    rim = np.concatenate([grid[0, :-1], grid[:-1, -1], grid[-1, :0:-1], grid[:0:-1, 0]])
    foot = len(top) + np.arange(len(rim))
    next_rim, next_foot, centre = np.roll(rim, -1), np.roll(foot, -1), np.full(len(rim), foot[-1] + 1)
    bottom = np.vstack([top[rim], np.zeros(3)]) * (1, 1, 0) - (0, 0, base)
    faces = (a, b, c), (a, c, d), (rim, foot, next_foot), (rim, next_foot, next_rim), (centre, next_foot, foot)
    return Mesh(np.vstack([top, bottom]), np.vstack([np.column_stack(face) for face in faces]), solid=True)
