"""A probabilistic roadmap (Kavraki and others, 1996), for many queries in one cell."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from cspace.constraints.projection import projected
from cspace.graphs import components
from cspace.path import JointPath
from cspace.space import Space, validator_of
from cspace.validation.explanations import explain_pose
from cspace.validation.swept import swept_by
from planners.errors import PlanningError
from planners.goals.arguments import checked_seed, checked_space
from planners.goals.deadline import Deadline
from planners.goals.ends import Goal, checked_ends
from planners.goals.proving import found_path
from planners.inverse_kinematics.goal_sets import solved_ends
from planners.search import prm_kernels as kernels
from planners.search.heap import ENTRY, Heap
from planners.search.rrt_connect import connect
from robots.arguments import explains_arguments
from robots.errors import ModelError, listed
from robots.formats.archives import read_archive, write_archive
from robots.model.configuration import LIMIT_NOISE, LIMIT_ROUNDING, Configuration, as_configuration
from robots.model.robot import joint_space_of
from robots.trajectory.proof import Relief
from robots.values import BoolArray, FloatArray, Frozen, IntArray, assign, cached_property, whole

FORMAT, VERSION = "cspace roadmap", 1

_NEIGHBOURS = 12
_JOINS_TRIED = 8
# An end that sees no node grows a tree to any of this many, for this many slices of work.
_ESCAPE_GOALS, _ESCAPE_SLICES = 48, 5
# Along narrow constraints, at most so many poses are searched from.
_POSES_JOINED = 100
_MAX_SAMPLES = 1_000_000
# The deadline is looked at after so many poses, and so many nodes' neighbours or edges.
_POSES_IN_A_BATCH, _BATCH = 50_000, 1000


@explains_arguments
class Roadmap(Frozen):
    """Free poses and the proven moves between them. It is a planner: pass it to `plan`, or call it.

    `through` lists poses that queries will often begin or end near, such as those inside a shelf; the way out of each
    is found once, here. The gripper stays as in the first of them. In another space than the one that it was built
    in, and after loading, the edges of each answer are proven again. Where the roadmap has no answer, it falls back on
    RRT-Connect.

    `timeout` is in seconds.

    Examples:
        >>> roadmap = planners.Roadmap(plane, samples=200)
        >>> planners.plan(plane, [1, 0], [-1, 0], planner=roadmap).end.tolist()
        [-1.0, 0.0]
    """

    joint_names: tuple[str, ...]
    # A configuration in each row, and the two nodes of each edge.
    nodes: FloatArray
    edges: IntArray
    _lengths: FloatArray
    # The space that the edges were swept in, as its terms and its reliefs; None after loading.
    _swept_in: tuple[tuple[str, str, float, float], tuple[Relief, ...]] | None

    def __init__(
        self,
        space: Space,
        samples: int = 2000,
        *,
        through: Sequence[Configuration] = (),
        seed: int = 0,
        timeout: float = 60.0,
    ) -> None:
        deadline, seed, robot = Deadline(timeout), checked_seed(seed), checked_space(space).robot
        if not 2 <= whole(samples, "samples", PlanningError) <= _MAX_SAMPLES:
            raise PlanningError(f"samples must be from 2 to {_MAX_SAMPLES:,}, not {samples}")
        wanted = [as_configuration(robot, q, f"pose {n} of through", PlanningError) for n, q in enumerate(through, 1)]
        # A measured pose may be a hair past a limit, where no route may pass.
        inside = [np.clip(q, robot.lower, robot.upper) for q in wanted]
        wanted = [near if np.abs(near - q).max() <= LIMIT_NOISE else q for near, q in zip(inside, wanted, strict=True)]
        nodes = _free_samples(space, samples, wanted[0] if wanted else joint_space_of(robot).middle, seed, deadline)
        if validator_of(space).narrowest:
            nodes, edges = _along_constraints(space, nodes, seed, deadline)
        else:
            nodes, edges = _largest_component(nodes, _proven_edges(space, nodes, deadline))
        for q in wanted:
            if not space.is_free(q):
                checked_ends(space, q, q)
                fault = explain_pose(space, q)
                raise PlanningError(
                    f"a pose of through is within the margin: {fault}; give one a little further off", q, cause=fault
                )
            way = _way_out(space, q, nodes, np.arange(len(nodes)), seed, deadline, np.inf)
            assert way is not None
            nodes, edges = _with_way(nodes, edges, *way)
        lengths = joint_space_of(space.robot).distance(nodes[edges[:, 1]], nodes[edges[:, 0]])
        assign(self, joint_names=robot.joint_names, nodes=nodes, edges=edges, _lengths=lengths)
        assign(self, _swept_in=(validator_of(space).terms, validator_of(space).reliefs))

    @property
    def graph(self) -> Any:
        """A new networkx graph. Each node has its configuration as "q", and each edge its Euclidean "weight"."""
        import networkx

        graph = networkx.Graph(joint_names=self.joint_names)
        graph.add_nodes_from((index, {"q": tuple(q)}) for index, q in enumerate(self.nodes.tolist()))
        graph.add_weighted_edges_from(
            (a, b, length) for (a, b), length in zip(self.edges.tolist(), self._lengths.tolist(), strict=True)
        )
        return graph

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz archive."""
        arrays = {
            "joint_names": np.array(self.joint_names),
            "nodes": self.nodes,
            "edges": self.edges,
            "lengths": self._lengths,
        }
        write_archive(Path(path), FORMAT, VERSION, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Roadmap:
        kinds = {"joint_names": ("U", 1), "nodes": ("f", 2), "edges": ("i", 2), "lengths": ("f", 1)}
        names, nodes, edges, lengths = read_archive(Path(path), FORMAT, VERSION, kinds).values()
        sized = nodes.shape[1] == len(names) and len(nodes) and edges.shape == (len(lengths), 2)
        if not sized or not ((edges >= 0) & (edges < len(nodes))).all() or (lengths < 0).any():
            raise ModelError(f"{path} is damaged: its nodes and edges do not agree")
        loaded = object.__new__(cls)
        assign(loaded, joint_names=tuple(names.tolist()), nodes=nodes, edges=edges, _lengths=lengths, _swept_in=None)
        return loaded

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tables"}

    @cached_property
    def _tables(self) -> kernels.Graph:
        ends = np.concatenate([self.edges, self.edges[:, ::-1]])
        order = np.argsort(ends[:, 0], kind="stable")
        first = np.searchsorted(ends[order, 0], np.arange(len(self.nodes) + 1))
        links = np.column_stack([ends[order, 1], order % max(len(self.edges), 1)])
        return kernels.Graph(
            q=self.nodes, first=first.astype(np.int64), links=links.astype(np.int64), lengths=self._lengths
        )

    def __call__(
        self, space: Space, start: Configuration, goal: Goal, *, seed: int = 0, timeout: float = 10.0
    ) -> JointPath:
        deadline, seed = Deadline(timeout), checked_seed(seed)
        space, ends = solved_ends(space, start, goal, seed, deadline)
        if space.robot.joint_names != self.joint_names:
            raise PlanningError(f"the roadmap is for {listed(self.joint_names)}, not {listed(space.robot.joint_names)}")
        waypoints = self._route(space, ends, seed, deadline)
        if waypoints is None:
            return cast(JointPath, connect(space, ends, seed, deadline))
        return found_path(swept_by(validator_of(space), waypoints), space)

    def _route(self, space: Space, ends: FloatArray, seed: int, deadline: Deadline) -> FloatArray | None:
        """To the nearest goal: straight if that is free, or else through the roadmap."""
        robot = space.robot
        if len(ends) > 2:
            ends = ends[[0, 1 + int(joint_space_of(space.robot).distance(ends[0], ends[1:]).argmin())]]
        if _free_edges(space, ends[:1], ends[1:])[0]:
            return joint_space_of(robot).unwound(ends)
        if (
            not joint_space_of(robot).active.all()
            and np.ptp(np.vstack([ends, self.nodes[:1]])[:, ~joint_space_of(robot).active], axis=0).any()
        ):
            return None
        terms, reliefs = self._swept_in or (None, ())
        # More reliefs only loosen a space, so the edges hold in it still.
        same = terms == validator_of(space).terms and reliefs == validator_of(space).reliefs[: len(reliefs)]
        if same and not validator_of(space).weights:
            usable, states = np.ones(len(self.nodes), np.bool_), np.full(len(self.edges), kernels.FREE, np.uint8)
        else:
            in_range = (self.nodes >= robot.lower - LIMIT_ROUNDING) & (self.nodes <= robot.upper + LIMIT_ROUNDING)
            usable = validator_of(space).are_free(self.nodes) & in_range.all(axis=1)
            states = np.where(usable[self.edges].all(axis=1), kernels.UNKNOWN, kernels.BLOCKED).astype(np.uint8)
        leaving = self._way_in(space, ends[0], usable, seed, deadline)
        arriving = leaving and self._way_in(space, ends[1], usable, seed, deadline)
        if not leaving or not arriving:
            return None
        route = self._between(space, ends, leaving[1], arriving[1], states, deadline)
        if route is None:
            return None
        return joint_space_of(robot).unwound(np.concatenate([leaving[0], self.nodes[route], arriving[0][::-1]]))

    def _way_in(
        self, space: Space, q: FloatArray, usable: BoolArray, seed: int, deadline: Deadline
    ) -> tuple[FloatArray, int] | None:
        """Waypoints from `q` that lead on to a node, and that node."""
        addresses = *validator_of(space).addresses, self._tables.address
        node = kernels.join(*addresses, q, _JOINS_TRIED, usable, np.empty(len(q)), np.empty(len(self.nodes)))
        if node >= 0:
            return q[None], node
        return _way_out(space, q, self.nodes, np.flatnonzero(usable), seed, deadline, _ESCAPE_SLICES)

    def _between(
        self, space: Space, ends: FloatArray, source: int, target: int, states: IntArray, deadline: Deadline
    ) -> list[int] | None:
        """Nodes joined by free edges. Edges that are not known are swept when a route first uses them."""
        heap, came_by = Heap(entries=np.empty(2 * len(self.edges) + 2, ENTRY)), np.empty((len(self.nodes), 2), np.int64)
        addresses = validator_of(space).addresses[0], self._tables.address, heap.address
        scratch = np.empty(ends.shape[1]), np.empty(len(self.nodes))
        while kernels.shortest_route(*addresses, source, target, states, *scratch, came_by):
            route, edges = [target], []
            while route[-1] != source:
                node, edge = came_by[route[-1]].tolist()
                route.append(node)
                edges.append(edge)
            unknown = np.array([edge for edge in edges if states[edge] == kernels.UNKNOWN], np.int64)
            if not len(unknown):
                return route[::-1]
            free = _free_edges(space, *self.nodes[self.edges[unknown].T])
            states[unknown] = np.where(free, kernels.FREE, kernels.BLOCKED)
            deadline.check_search(space, ends, "edges of the roadmap kept failing in this scene")
        return None

    def __repr__(self) -> str:
        return f"<Roadmap: {len(self.nodes):,} nodes, {len(self.edges):,} edges>"


def _free_samples(space: Space, count: int, rest: FloatArray, seed: int, deadline: Deadline) -> FloatArray:
    robot, random, nodes = space.robot, np.random.default_rng(seed), np.empty((0, len(rest)))
    lower, upper = (np.where(joint_space_of(robot).active, limit, rest) for limit in joint_space_of(robot).finite_range)
    while len(nodes) < count:
        poses = random.uniform(lower, upper, (count, len(rest)))
        for some in np.array_split(poses, 1 + count // _POSES_IN_A_BATCH):
            deadline.check(f"only {len(nodes):,} free poses were found for the roadmap")
            drawn = projected(validator_of(space), some) if validator_of(space).narrowest else some
            nodes = np.vstack([nodes, drawn[space.is_free(drawn)]])
    return nodes[:count]


def _free_edges(space: Space, starts: FloatArray, ends: FloatArray) -> BoolArray:
    """Each goes the short way round any joint that wraps."""
    return validator_of(space).are_edges_free(starts, starts + joint_space_of(space.robot).difference(starts, ends))


def _along_constraints(space: Space, poses: FloatArray, seed: int, deadline: Deadline) -> tuple[FloatArray, IntArray]:
    """No long edge stays on a narrow constraint. So short searches join poses, until there are as many nodes."""
    nodes = poses[:1]
    edges: IntArray = np.empty((0, 2), np.int64)
    for q in poses[1:_POSES_JOINED]:
        if len(nodes) >= len(poses):
            break
        if way := _way_out(space, q, nodes, np.arange(len(nodes)), seed, deadline, 1):
            nodes, edges = _with_way(nodes, edges, *way)
    return nodes, edges


def _with_way(nodes: FloatArray, edges: IntArray, waypoints: FloatArray, node: int) -> tuple[FloatArray, IntArray]:
    chain = np.append(np.arange(len(waypoints)) + len(nodes), node)
    return np.vstack([nodes, waypoints]), np.vstack([edges, np.column_stack([chain[:-1], chain[1:]])])


def _proven_edges(space: Space, nodes: FloatArray, deadline: Deadline) -> IntArray:
    from scipy.spatial import cKDTree

    wraps = space.robot.wraps
    # A box size of zero means that the axis does not wrap.
    points = np.where(wraps, nodes % (2 * np.pi), nodes - nodes.min(axis=0))
    tree, count, keys, free = cKDTree(points, boxsize=wraps * 2 * np.pi), len(nodes), [], []
    for first in range(0, count, _BATCH):
        deadline.check(f"only {first:,} of the roadmap's {count:,} nodes had their neighbours; take fewer samples")
        neighbours = tree.query(points[first : first + _BATCH], min(_NEIGHBOURS + 1, count))[1][:, 1:]
        own = first + np.arange(len(neighbours), dtype=np.int64)[:, None]
        keys.append(np.minimum(own, neighbours) * count + np.maximum(own, neighbours))
    ordered = np.sort(np.concatenate(keys), axis=None)
    edges = np.column_stack(np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], count))
    for first in range(0, len(edges), _BATCH):
        deadline.check(f"only {first:,} of the roadmap's {len(edges):,} edges were proven; take fewer samples")
        free.append(_free_edges(space, *nodes[edges[first : first + _BATCH].T]))
    return edges[np.concatenate(free)]


def _largest_component(nodes: FloatArray, edges: IntArray) -> tuple[FloatArray, IntArray]:
    """An end that joined an island would be stranded there, so the islands go."""
    labels = components(len(nodes), *edges.T)
    kept = labels == np.bincount(labels).argmax()
    return nodes[kept], (kept.cumsum() - 1)[edges[kept[edges[:, 0]]]]


def _way_out(
    space: Space, q: FloatArray, nodes: FloatArray, candidates: IntArray, seed: int, deadline: Deadline, slices: float
) -> tuple[FloatArray, int] | None:
    """Grow a tree from `q` to any of the nearest candidates. Gives the waypoints short of that node, and the node."""
    nearest = candidates[np.argsort(joint_space_of(space.robot).distance(q, nodes[candidates]))[:_ESCAPE_GOALS]]
    path = connect(space, np.vstack([q, nodes[nearest]]), seed, deadline, slices=slices) if len(nearest) else None
    if path is None:
        return None
    reached = joint_space_of(space.robot).distance(path.waypoints[-1], nodes[nearest]).argmin()
    return path.waypoints[:-1], int(nearest[reached])
