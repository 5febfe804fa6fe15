"""An independent checker: pinocchio reads the URDF, coal measures distances, and winding numbers find containment."""

import itertools
import math
import tempfile
from collections.abc import Callable, Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import coal
import numpy as np
import pinocchio
import trimesh

import robots
from robots.geometry.compound import parts_of
from robots.values import FloatArray


def example_robots() -> Path:
    """The folder of the example-robot-data package's robots."""
    return Path(
        str(metadata.distribution("example-robot-data").locate_file("cmeel.prefix/share/example-robot-data/robots"))
    )


def example_arms() -> dict[str, Path]:
    """Its URDFs of arms with a fixed base, by the names of their files."""
    families = [
        "panda",
        "ur_",
        "xarm",
        "z1",
        "kinova",
        "so_arm",
        "finger_edu",
        "asr_twodof",
        "baxter",
        "double_pendulum",
    ]
    patterns = [*(f"{family}*/**/*.urdf" for family in families), "**/talos_left_arm.urdf", "**/allegro_*.urdf"]
    return {path.name: path for pattern in patterns for path in sorted(example_robots().glob(pattern))}


class Oracle:
    """Checks every pair of links that are not rigidly joined or adjacent, and each moving link against the scene."""

    def __init__(
        self,
        urdf: Path,
        robot: robots.Robot,
        scene: Mapping[str, robots.Shape] | None = None,
        ignored: Iterable[tuple[str, str]] = (),
    ) -> None:
        self.robot = robot
        self.model = pinocchio.buildModelFromUrdf(str(urdf))
        self.data = self.model.createData()
        folders = [str(folder) for folder in urdf.absolute().parents]
        self._own = pinocchio.buildGeomFromUrdf(self.model, str(urdf), pinocchio.COLLISION, package_dirs=folders)
        for part in self._own.geometryObjects:
            if part.meshPath.lower().endswith(".obj"):
                part.geometry = _load_obj(Path(part.meshPath), part.meshScale)
        self._links = [self.model.frames[part.parentFrame].name for part in self._own.geometryObjects]
        joints = ElementTree.parse(urdf).getroot().findall("joint")
        self._mimics = {j.attrib["name"]: m.attrib for j in joints if (m := j.find("mimic")) is not None}
        self._parents = {j.findall("child")[0].attrib["link"]: j.findall("parent")[0].attrib["link"] for j in joints}
        self._skipped = {frozenset(pair) for pair in (*robot.ignore_pairs, *ignored)}
        self._skipped |= {frozenset((link, self._solid_parent(link))) for link in self._links}
        self.set_scene(scene or {})

    def _solid_parent(self, link: str) -> str:
        link = self._parents.get(link, "")
        return link if not link or link in self._links else self._solid_parent(link)

    def set_scene(
        self,
        scene: Mapping[str, robots.Shape],
        held: Mapping[str, tuple[str, robots.Shape, Iterable[str]]] | None = None,
    ) -> None:
        """`held` gives, by name, each object's link, its shape in that link's frame, and the links it may touch."""
        self.geometry = self._own.copy()
        self.names, skipped = list(self._links), set(self._skipped)
        for name, (link, shape, touch) in (held or {}).items():
            frame = self.model.frames[self.model.getFrameId(link, pinocchio.BODY)]
            at = frame.placement * pinocchio.SE3(shape.at.matrix.copy())
            ((piece, _),) = _coal_shapes(shape)
            self.geometry.addGeometryObject(pinocchio.GeometryObject(name, frame.parentJoint, at, piece))
            self.names.append(name)
            skipped |= {frozenset((name, other)) for other in touch}
        own = [part.parentJoint for part in self.geometry.geometryObjects]
        for name, shape in ((name, part) for name, whole in scene.items() for part in parts_of(whole)):
            at = pinocchio.SE3((self.robot.base.inverse() @ shape.at).matrix.copy())
            for piece, offset in _coal_shapes(shape):
                placement = at * pinocchio.SE3(np.eye(3), offset)
                self.geometry.addGeometryObject(pinocchio.GeometryObject(f"{len(self.names)}", 0, placement, piece))
                self.names.append(name)
        self.pairs = [
            (a, b)
            for a, b in itertools.combinations(range(len(own)), 2)
            if own[a] != own[b] and frozenset((self.names[a], self.names[b])) not in skipped
        ]
        self.self_pair_count = len(self.pairs)
        moving = [index for index, joint in enumerate(own) if self._moves(joint)]
        self.pairs += list(itertools.product(moving, range(len(own), len(self.names))))
        for pair in self.pairs:
            self.geometry.addCollisionPair(pinocchio.CollisionPair(*pair))
        self.state = pinocchio.GeometryData(self.geometry)
        self._shapes = [part.geometry for part in self.geometry.geometryObjects]
        for shape in self._shapes:
            shape.computeLocalAABB()
        self._broad = pinocchio.BroadPhaseManager_DynamicAABBTreeCollisionManager(self.model, self.geometry, self.state)
        self._surfaces: dict[int, tuple[FloatArray, FloatArray]] = {}

    def _moves(self, joint: int) -> bool:
        names = [self.model.names[index] for index in self.model.supports[joint]]
        return any(self._mimics.get(name, {}).get("joint", name) in self.robot.joint_names for name in names)

    def configuration(self, q: FloatArray) -> FloatArray:
        values = {**self.robot.fixed, **dict(zip(self.robot.joint_names, np.transpose(q), strict=True))}

        def value(name: str) -> Any:
            if mimic := self._mimics.get(name):
                return float(mimic.get("multiplier", 1)) * value(mimic["joint"]) + float(mimic.get("offset", 0))
            return values[name]

        parts = []
        for name, joint in list(zip(self.model.names, self.model.joints, strict=True))[1:]:
            parts += [value(name)] if joint.nq == 1 else [np.cos(value(name)), np.sin(value(name))]
        return np.stack(np.broadcast_arrays(*parts), axis=-1)

    def fk(self, q: FloatArray, link: str) -> FloatArray:
        pinocchio.framesForwardKinematics(self.model, self.data, self.configuration(q))
        return self.robot.base.matrix @ self.data.oMf[self.model.getFrameId(link, pinocchio.BODY)].homogeneous

    def frames(self, poses: FloatArray) -> Callable[[str | None], FloatArray]:
        """Gives a link's frame, or the world's, at each of the rows."""
        joints = np.empty((len(poses), self.model.njoints, 4, 4))
        for row, configuration in zip(joints, self.configuration(poses), strict=True):
            pinocchio.forwardKinematics(self.model, self.data, configuration)
            row[:] = [placement.homogeneous for placement in self.data.oMi]

        def of(link: str | None) -> FloatArray:
            if link is None:
                return np.eye(4)
            frame = self.model.frames[self.model.getFrameId(link, pinocchio.BODY)]
            return self.robot.base.matrix @ joints[:, frame.parentJoint] @ frame.placement.homogeneous

        return of

    def touching(self, q: FloatArray) -> set[tuple[str, str]]:
        """The pairs whose surfaces meet."""
        if not pinocchio.computeCollisions(self.model, self.data, self.geometry, self.state, self.configuration(q)):
            return set()
        results = zip(self.pairs, self.state.collisionResults, strict=True)
        return {(self.names[a], self.names[b]) for (a, b), result in results if result.isCollision()}

    def obstacles_touching(self, name: str) -> set[tuple[str, str]]:
        """Those that meet one obstacle, which stands for a held object."""
        parts = list(zip(self.names, self.geometry.geometryObjects, strict=True))[len(self._links) :]
        placed = [(n, (p.geometry, coal.Transform3s(p.placement.rotation, p.placement.translation))) for n, p in parts]
        return {
            (name, other)
            for (own, a), (other, b) in itertools.product(placed, placed)
            if own == name != other and coal.collide(*a, *b, coal.CollisionRequest(), coal.CollisionResult())
        }

    def surfaces_meet(self, q: FloatArray) -> bool:
        return bool(pinocchio.computeCollisions(self.model, self.data, self._broad, self.configuration(q), True))

    def path_collides(self, waypoints: FloatArray, step: float) -> bool:
        """On samples at most `step` apart."""
        edges = (np.linspace(a, b, math.ceil(math.dist(a, b) / step) + 1) for a, b in itertools.pairwise(waypoints))
        return self.any_collides(np.concatenate(list(edges)))

    def any_collides(self, poses: FloatArray) -> bool:
        """For poses along a motion. Containment begins with surfaces meeting, so only the first is tried for it."""
        for q in self.configuration(poses):
            if pinocchio.computeCollisions(self.model, self.data, self._broad, q, True):
                return True
        self._place(poses[0])
        return any(self.are_nested(a, b) for a, b in self.pairs)

    def distances(self, q: FloatArray, horizon: float = math.inf) -> tuple[float, float]:
        """The least distance to the scene and between links."""
        own, scene = np.split(self.pair_distances(q, horizon), [self.self_pair_count])
        return float(scene.min(initial=horizon)), float(own.min(initial=horizon))

    def pair_distances(self, q: FloatArray, horizon: float) -> FloatArray:
        """Each is capped at `horizon`. Containment gives zero."""
        self._place(q)
        found = np.full(len(self.pairs), horizon)
        centres = [at.act(shape.aabb_center) for at, shape in zip(self.state.oMg, self._shapes, strict=True)]
        for index, (a, b) in enumerate(self.pairs):
            if math.dist(centres[a], centres[b]) - self._shapes[a].aabb_radius - self._shapes[b].aabb_radius < horizon:
                distance = pinocchio.computeDistance(self.geometry, self.state, index).min_distance
                found[index] = 0.0 if distance <= 0 or self.are_nested(a, b) else min(distance, horizon)
        return found

    def _place(self, q: FloatArray) -> None:
        pinocchio.updateGeometryPlacements(self.model, self.data, self.geometry, self.state, self.configuration(q))

    def are_nested(self, a: int, b: int) -> bool:
        return self._inside(a, b) or self._inside(b, a)

    def _inside(self, inner: int, outer: int) -> bool:
        if not isinstance(self._shapes[outer], coal.BVHModelBase):
            return False
        relative = self.state.oMg[outer].actInv(self.state.oMg[inner])
        points = self._surface(inner)[1] @ relative.rotation.T + relative.translation
        box = self._shapes[outer].aabb_local
        points = points[((points > box.min_) & (points < box.max_)).all(axis=1)]
        return any(winding_number(self._surface(outer)[0], point) > 0.5 for point in points)

    def _surface(self, index: int) -> tuple[FloatArray, FloatArray]:
        """A shape's triangles, and a point of each of its connected pieces."""
        shape = self._shapes[index]
        if not isinstance(shape, coal.BVHModelBase):
            return np.empty((0, 3, 3)), np.zeros((1, 3))
        if index not in self._surfaces:
            faces = [[shape.tri_indices(face)[corner] for corner in range(3)] for face in range(shape.num_tris)]
            mesh = trimesh.Trimesh(np.array(shape.vertices()), faces)
            pieces = trimesh.graph.connected_components(mesh.edges)
            self._surfaces[index] = mesh.triangles, mesh.vertices[[piece[0] for piece in pieces]]
        return self._surfaces[index]


def _load_obj(path: Path, scale: FloatArray) -> Any:
    """coal 3.0 joins the wrong vertices when an OBJ file has several materials, so it is given a copy that has none."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / path.name
        copy.write_text("\n".join(line for line in path.read_text().splitlines() if not line.startswith("usemtl")))
        return coal.MeshLoader().load(str(copy), scale)


def winding_number(triangles: FloatArray, point: FloatArray) -> float:
    a, b, c = (triangles - point).transpose(1, 0, 2)
    la, lb, lc = np.linalg.norm([a, b, c], axis=2)
    spread = la * lb * lc + (a * b).sum(1) * lc + (b * c).sum(1) * la + (c * a).sum(1) * lb
    return abs(np.arctan2((a * np.cross(b, c)).sum(1), spread).sum() / (2 * np.pi))


def _coal_shapes(shape: robots.Shape) -> list[tuple[Any, FloatArray]]:
    if isinstance(shape, robots.PointCloud):
        return [(coal.Sphere(shape.radius), point.copy()) for point in shape.points]
    if isinstance(shape, robots.Box):
        piece = coal.Box(*shape.size)
    elif isinstance(shape, robots.Sphere):
        piece = coal.Sphere(shape.radius)
    elif isinstance(shape, robots.Cylinder):
        piece = coal.Cylinder(shape.radius, shape.length)
    elif isinstance(shape, robots.Capsule):
        piece = coal.Capsule(shape.radius, shape.length)
    else:
        assert isinstance(shape, robots.Mesh)
        # coal finds a sphere touching a triangle that has no area, however far apart they are.
        faces = shape.faces[trimesh.triangles.area(shape.vertices[shape.faces]) > 1e-15]
        piece = coal.BVHModelOBBRSS()
        piece.beginModel(len(faces), len(shape.vertices))
        piece.addVertices(shape.vertices.copy())
        piece.addTriangles(faces.astype(np.int64))
        piece.endModel()
    return [(piece, np.zeros(3))]
