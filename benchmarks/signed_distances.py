"""Signed distances for a stack of the Panda's poses, beside pinocchio and coal on the same pairs."""

import itertools
import math
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import coal
import numpy as np
import pinocchio
import trimesh

import cspace
import robots
from benchmarks.oracle import Oracle, example_arms
from robots.values import FloatArray

SCENE = {
    "table": cspace.Box((1, 1.4, 0.05), at=(0.7, 0, 0.1)),
    "post": cspace.Cylinder(0.05, 0.8, at=(0.3, 0.4, 0.5)),
    "ball": cspace.Sphere(0.1, at=(-0.3, -0.3, 0.6)),
}
BUNDLED_PANDA = Path(robots.__file__).with_name("catalog") / "panda/panda.urdf"
_POSES, _PEER_POSES = 10_000, 500


class Peer:
    """coal gives depths only for convex shapes, so each connected piece of a mesh is given to it as its hull."""

    def __init__(self, urdf: Path, space: cspace.Space, pairs: Sequence[tuple[str, str]]) -> None:
        self._oracle = oracle = Oracle(urdf, space.robot, space.scene)
        self._geometry, pieces = pinocchio.GeometryModel(), dict[str, list[int]]()
        for name, part in zip(oracle.names, oracle.geometry.geometryObjects, strict=True):
            for shape in _convex_pieces(part.geometry):
                piece = pinocchio.GeometryObject(f"{self._geometry.ngeoms}", part.parentJoint, part.placement, shape)
                pieces.setdefault(name, []).append(self._geometry.addGeometryObject(piece))
        products = [list(itertools.product(pieces[link], pieces[other])) for link, other in pairs]
        for pair in itertools.chain(*products):
            self._geometry.addCollisionPair(pinocchio.CollisionPair(*pair))
        self._starts = np.cumsum([0, *map(len, products[:-1])])
        self._state, self._pairs = pinocchio.GeometryData(self._geometry), pairs

    def distances(self, poses: FloatArray) -> FloatArray:
        """For each pose and pair, the least of its pieces'."""
        found = np.empty((len(poses), len(self._pairs)))
        for row, q in zip(found, self._oracle.configuration(poses), strict=True):
            pinocchio.computeDistances(self._oracle.model, self._oracle.data, self._geometry, self._state, q)
            row[:] = np.minimum.reduceat([result.min_distance for result in self._state.distanceResults], self._starts)
        return found

    def seconds_on_triangles(self, poses: FloatArray) -> float:
        """On the meshes as pinocchio loads them, which gives gaps but no depths."""
        oracle, wanted = self._oracle, {frozenset(pair) for pair in self._pairs}
        for index, (a, b) in enumerate(oracle.pairs):
            if frozenset((oracle.names[a], oracle.names[b])) not in wanted:
                oracle.state.deactivateCollisionPair(index)
        arguments, configurations = (
            (oracle.model, oracle.data, oracle.geometry, oracle.state),
            oracle.configuration(poses),
        )
        return _seconds(lambda: [pinocchio.computeDistances(*arguments, q) for q in configurations])

    def seconds(self, poses: FloatArray, within: float) -> float:
        """Reading the results is left out. With a reach, coal's collision query stops early, and gives the same."""
        arguments = self._oracle.model, self._oracle.data, self._geometry, self._state
        configurations = self._oracle.configuration(poses)
        if within == math.inf:
            return _seconds(lambda: [pinocchio.computeDistances(*arguments, q) for q in configurations])
        for request in self._state.collisionRequests:
            request.security_margin, request.distance_upper_bound, request.enable_contact = within, within, True
        return _seconds(lambda: [pinocchio.computeCollisions(*arguments, q, False) for q in configurations])


def _convex_pieces(shape: Any) -> list[Any]:
    if not isinstance(shape, coal.BVHModelBase):
        return [shape]
    faces = [[shape.tri_indices(face)[corner] for corner in range(3)] for face in range(shape.num_tris)]
    mesh, pieces = trimesh.Trimesh(np.array(shape.vertices()), faces), []
    for members in trimesh.graph.connected_components(mesh.edges):
        hull = trimesh.convex.convex_hull(mesh.vertices[members])
        points, triangles = coal.StdVec_Vec3s(), coal.StdVec_Triangle()
        points.extend(np.array(hull.vertices))
        triangles.extend(coal.Triangle(*face) for face in hull.faces.tolist())
        pieces.append(coal.Convex(points, triangles))
    return pieces


def _seconds(call: Callable[[], object]) -> float:
    began = time.thread_time()
    call()
    return time.thread_time() - began


def _rows(name: str, urdf: Path, count: int) -> None:
    """Times are for `count` poses, scaled to 10,000."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", robots.ModelWarning)
        space = cspace.Space(robots.load(urdf, max_acceleration=10), SCENE)
    poses = np.random.default_rng(0).uniform(space.robot.lower, space.robot.upper, (count, len(space.robot.lower)))
    some = poses[:_PEER_POSES]
    found = space.distances(some, math.inf)
    peer = Peer(urdf, space, found.pairs)
    expected = peer.distances(some)
    convex = np.array(["finger" not in link + other for link, other in found.pairs])
    errors, apart = 1000 * np.abs(found.distance - expected), expected > 0
    agreement = f"{errors[apart].max():.3f} / {errors[~apart & convex].max():.3f}"
    triangles = peer.seconds_on_triangles(some) * _POSES / len(some)
    for within in (0.1, math.inf):

        def measure(within: float = within) -> object:
            found = space.distances(poses, within)
            return found.distance, found.gradient

        ours, hulls = _seconds(measure) * _POSES / count, peer.seconds(some, within) * _POSES / len(some)
        theirs = " | ".join(f"{seconds:.2f} ({seconds / ours:.3g}x)" for seconds in (triangles, hulls))
        print(f"| {name} | {within:g} | {ours:.2f} | {theirs} | {agreement} |")


def main() -> None:
    print(
        "| Panda | `within`, m | Ours, s | coal on the meshes, s | coal on hulls, s | Most error in gap / depth, mm |"
    )
    print("|---|---|---|---|---|---|")
    _rows("Bundled: convex links", BUNDLED_PANDA, _POSES)
    _rows("example-robot-data: not quite convex", example_arms()["panda.urdf"], 1000)


if __name__ == "__main__":
    main()
