"""The kernels of RRT-Connect.

Edges are only sampled while the trees grow. When they meet, the route is proven, and an edge that fails is cut off.
"""

import math

import numpy as np

from cspace.collision.kernel_api import (
    SLICE_WORK,
    CollisionModel,
    Workspace,
    edge_is_free,
    open_model,
    open_workspace,
    sample_edge,
    sweep_edge,
)
from planners.inverse_kinematics.damped_least_squares import SolverState, converge
from planners.inverse_kinematics.sampling import (
    RANGE,
    copy_row,
    distance,
    draw_in_box,
    draw_in_ellipsoid,
    set_box,
    uniform,
    unwind,
)
from planners.search.retraction import retract
from planners.search.tree import NO_PARENT, Tree, add_node, cut_off, nearest_node
from robots._jit.bundle import Address, Bundle, integer, nested, opener, real, table
from robots._jit.compiler import inline, internal, kernel, separate
from robots.values import BoolArray, FloatArray, IntArray, RecordArray

# As fractions of the diagonal of the box that is searched: the longest edge, and the spacing of samples on it.
_STEP = 0.09
_SPACING = _STEP / 16 * 1.001
# A node that has been blocked ignores samples from further than this many steps, but for a small fraction of them
# (dynamic domain: Yershova and others, 2005).
_DOMAIN, _OUTSIDE_DOMAIN = 3.0, 0.01
# After this many failures in a row the step is halved, and so on down to a least fraction, to get out of a tight spot.
_PATIENCE, _MIN_STEP_SCALE = 200, 0.01
# Samples take tight bounding hulls for solid, which is faster but can wall off a route. So they are checked on the
# exact shapes while the search is in a tight spot, and for good after this many failures in all.
_FAILURES_WITH_HULLS = 4000
# The chance of a retraction after a blocked step. It halves at this many failures of the node, or nodes in the tree.
_RETRACTION_CHANCE, _TIRED_NODE, _GROWN_TREE = 0.8, 20, 100
_RETRACTION_STEPS, _STRAY, _HIGHEST_JOINT, _MIN_RETRACTION = 3, 0.6, 0.6, 0.02
# After this many routes have failed their proof, samples are missing something thin, so every edge is proven.
_MAX_REPAIRS = 12
# In one round of extending and connecting.
MAX_NEW_NODES = 36
_GOAL_BIAS = 0.1

PAUSED, NO_ROUTE = 0, -1


class Search(Bundle):
    from_start: Tree = nested(Tree)
    from_goals: Tree = nested(Tree)
    inactive: BoolArray = table(np.bool_)
    box: RecordArray = table(RANGE)
    # A pose to grow towards, and the end of one step.
    sample: FloatArray = table(np.float64)
    waypoint: FloatArray = table(np.float64)
    route: FloatArray = table(np.float64, 2)
    random: IntArray = table(np.uint64)
    diagonal: float = real()
    step: float = real()
    # Projects a pose onto the constraint. It is used only in a space with a cone, which few random poses are in.
    projector: SolverState = nested(SolverState)
    projects: int = integer()
    retractor: SolverState = nested(SolverState)
    retraction_length: float = real()
    # Whether a route is swept before it is given. One that is about to be shortened need not be.
    sweeps: int = integer()
    repairs: int = integer()
    # In a row, and in all.
    failures: int = integer()
    all_failures: int = integer()


open_search = opener(Search)


@kernel
def search_a_slice(
    model_at: Address,
    workspace_at: Address,
    search_at: Address,
    ends: FloatArray,
    seed: int,
    one_tree: bool,
    bound: float,
    begin: bool,
) -> int:
    """Gives the number of waypoints in `route`, or PAUSED when a slice of work or the trees' room is used up."""
    model, workspace, search = open_model(model_at), open_workspace(workspace_at), open_search(search_at)
    count = begin_search(model, workspace, search, ends, seed, True) if begin else PAUSED
    return grow_trees(model, workspace, search, len(ends) - 1, one_tree, bound) if count == PAUSED else count


@separate
def grow_trees(
    model: CollisionModel, workspace: Workspace, search: Search, goal_count: int, one_tree: bool, bound: float
) -> int:
    room = len(search.from_start.q) - MAX_NEW_NODES
    while workspace.work < SLICE_WORK and max(search.from_start.count, search.from_goals.count) < room:
        forward = one_tree or search.from_start.count < search.from_goals.count
        tree, other = (search.from_start, search.from_goals) if forward else (search.from_goals, search.from_start)
        _draw(search, goal_count, one_tree, bound)
        tip = _extend(model, workspace, search, tree)
        if tip == NO_PARENT or (one_tree and nearest_node(model.arm, other, tree.q[tip])[1] > search.step):
            continue
        tip, met = _connect(model, workspace, search, tree, tip, other)
        if met == NO_PARENT:
            continue
        if not search.sweeps or (
            prove_branch(model, workspace, tree, tip) and prove_branch(model, workspace, other, met)
        ):
            return write_route(model, search, tip if forward else met, met if forward else tip)
        search.repairs += 1
    return PAUSED


@inline
def begin_search(
    model: CollisionModel, workspace: Workspace, search: Search, ends: FloatArray, seed: int, sweeps: bool
) -> int:
    """Add the roots, and try the straight moves, which are swept in any case."""
    arm, route, search.sweeps = model.arm, search.route, sweeps
    search.diagonal = set_box(arm, ends, search.inactive, search.box)
    search.step = _STEP * search.diagonal
    if search.projects:
        # An edge of length s between two poses in a cone bows out of it by about s^2 / 4.
        search.step = min(search.step, 2 * math.sqrt(search.projector.angle_tolerance))
    search.random[0], search.repairs, search.failures, search.all_failures = seed, 0, 0, 0
    search.from_start.count = search.from_goals.count = 0
    add_node(arm, search.from_start, ends[0], NO_PARENT, True)
    copy_row(ends[0], route[0])
    goal, shortest = search.sample, math.inf
    for row in range(1, len(ends)):
        copy_row(ends[row], goal)
        unwind(arm, goal, ends[0])
        add_node(arm, search.from_goals, goal, NO_PARENT, True)
        length = distance(ends[0], goal)
        if length < shortest and edge_is_free(model, workspace, ends[0], goal, False):
            shortest = length
            copy_row(goal, route[1])
    if shortest < math.inf:
        search.sweeps = True
        return 2
    freedom = 0
    for joint in range(ends.shape[1]):
        freedom += (search.box[joint].low < search.box[joint].high) * (2 if arm.wraps[joint] else 1)
    return NO_ROUTE if freedom <= 1 else PAUSED


@internal
def _grow(model: CollisionModel, workspace: Workspace, search: Search, tree: Tree, parent: int, q: FloatArray) -> int:
    """Add `q` if the edge from `parent` passes, and give its index or NO_PARENT."""
    careful = search.repairs >= _MAX_REPAIRS
    start = tree.q[parent]
    # The route is unwound again when it is written, which must not change the way round that was proven.
    unwind(model.arm, q, start)
    hulls_are_solid = search.failures < _PATIENCE and search.all_failures < _FAILURES_WITH_HULLS
    if not sample_edge(model, workspace, start, q, _SPACING * search.diagonal, hulls_are_solid):
        search.all_failures += 1
        return NO_PARENT
    if careful and not sweep_edge(model, workspace, start, q, False):
        return NO_PARENT
    return add_node(model.arm, tree, q, parent, careful)


@inline
def _draw(search: Search, goal_count: int, one_tree: bool, bound: float) -> None:
    sample = search.sample
    if not one_tree and bound == math.inf:
        draw_in_box(search.random, search.box, sample)
        return
    goal = search.from_goals.q[int(uniform(search.random) * goal_count)]
    if not one_tree:
        draw_in_ellipsoid(search.random, search.box, search.from_start.q[0], goal, bound, sample)
    elif uniform(search.random) < _GOAL_BIAS:
        copy_row(goal, sample)
    else:
        draw_in_box(search.random, search.box, sample)


@inline
def _project(workspace: Workspace, search: Search, q: FloatArray) -> None:
    if search.projects:
        copy_row(q, search.projector.q)
        converge(search.projector, 1.0)
        copy_row(search.projector.q, q)
        workspace.work += 20


@inline
def _extend(model: CollisionModel, workspace: Workspace, search: Search, tree: Tree) -> int:
    """Grow a step towards the sample."""
    sample, step = search.sample, _STEP * search.diagonal
    near, length = nearest_node(model.arm, tree, sample)
    workspace.work += 1 + tree.count // 256
    node, start = tree.nodes[near], tree.q[near]
    if node.failures and length > _DOMAIN * step and uniform(search.random) > _OUTSIDE_DOMAIN:
        return NO_PARENT
    unwind(model.arm, sample, start)
    scale = max(_PATIENCE / (_PATIENCE + search.failures), _MIN_STEP_SCALE)
    fraction = min(search.step * scale / length, 1.0)
    for joint in range(len(sample)):
        sample[joint] = start[joint] + (sample[joint] - start[joint]) * fraction
    _project(workspace, search, sample)
    tip = _grow(model, workspace, search, tree, near, sample)
    if tip != NO_PARENT:
        search.failures = 0
        return tip
    search.failures, node.failures = search.failures + 1, node.failures + 1
    if uniform(search.random) * (1 + node.failures / _TIRED_NODE + tree.count / _GROWN_TREE) < _RETRACTION_CHANCE:
        return _retract_from(model, workspace, search, tree, near, scale)
    return NO_PARENT


@inline
def _retract_from(
    model: CollisionModel, workspace: Workspace, search: Search, tree: Tree, node: int, scale: float
) -> int:
    """Take a few steps in one direction, and give the last that passed."""
    random, q, tip = search.random, search.retractor.q, NO_PARENT
    length, towards = search.retraction_length * scale * (1 - uniform(random) / 2), _HIGHEST_JOINT * uniform(random)
    x, y, z = _STRAY * (2 * uniform(random) - 1), _STRAY * (2 * uniform(random) - 1), _STRAY * (2 * uniform(random) - 1)
    for _ in range(_RETRACTION_STEPS):
        copy_row(tree.q[node], q)
        retract(search.retractor, length, towards, x, y, z)
        workspace.work += 4
        if not distance(q, tree.q[node]) > _MIN_RETRACTION * search.step * scale:
            break
        node = _grow(model, workspace, search, tree, node, q)
        if node == NO_PARENT:
            break
        tip = node
    return tip


@inline
def _connect(
    model: CollisionModel, workspace: Workspace, search: Search, tree: Tree, tip: int, other: Tree
) -> tuple[int, int]:
    """Grow from `tip` to the other tree's nearest node. Gives the twin nodes where they meet, or NO_PARENT."""
    target, waypoint = search.sample, search.waypoint
    met, length = nearest_node(model.arm, other, tree.q[tip])
    workspace.work += other.count // 256
    copy_row(other.q[met], target)
    unwind(model.arm, target, tree.q[tip])
    steps = min(max(math.ceil(length / search.step), 1), MAX_NEW_NODES - _RETRACTION_STEPS)
    for remaining in range(steps, 0, -1):
        for joint in range(len(target)):
            waypoint[joint] = target[joint] + (tree.q[tip, joint] - target[joint]) * ((remaining - 1) / remaining)
        if remaining > 1:
            _project(workspace, search, waypoint)
        tip = _grow(model, workspace, search, tree, tip, waypoint)
        if tip == NO_PARENT:
            return NO_PARENT, NO_PARENT
    return tip, met


@internal
def prove_branch(model: CollisionModel, workspace: Workspace, tree: Tree, index: int) -> bool:
    while index != NO_PARENT:
        node = tree.nodes[index]
        if not node.proven and not sweep_edge(model, workspace, tree.q[node.parent], tree.q[index], False):
            cut_off(tree, index)
            return False
        node.proven, index = True, node.parent
    return True


@inline
def write_route(model: CollisionModel, search: Search, start_side: int, goal_side: int) -> int:
    route, forward, backward = search.route, search.from_start, search.from_goals
    count, index = 0, start_side
    while index != NO_PARENT:
        count, index = count + 1, forward.nodes[index].parent
    index = start_side
    for row in range(count - 1, -1, -1):
        copy_row(forward.q[index], route[row])
        index = forward.nodes[index].parent
    index = backward.nodes[goal_side].parent
    while index != NO_PARENT:
        copy_row(backward.q[index], route[count])
        unwind(model.arm, route[count], route[count - 1])
        count, index = count + 1, backward.nodes[index].parent
    return count
