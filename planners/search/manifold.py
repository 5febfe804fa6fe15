"""RRT-Connect along narrow constraints (CBiRRT: Berenson and others, 2009).

A straight step is cut into WIDTH poses, which are projected together. Each becomes a node, so that the edges are short
enough to stay within the constraints, and a route is proven as any other is.
"""

import math

from cspace.collision.kernel_api import (
    MIN_SWEEP_GAP,
    SLICE_WORK,
    CollisionModel,
    Workspace,
    check_batch,
    open_model,
    open_workspace,
    query_poses,
)
from cspace.constraints.projection import PROJECTION_STEPS, Projector, open_projector, project, read_lane
from planners.inverse_kinematics.sampling import copy_row, distance, draw_in_box, unwind
from planners.search.rrt_connect_kernels import (
    MAX_NEW_NODES,
    PAUSED,
    Search,
    begin_search,
    open_search,
    prove_branch,
    write_route,
)
from planners.search.tree import Tree, add_node, nearest_node
from robots._jit.bundle import Address
from robots._jit.compiler import internal, kernel
from robots._jit.lanes import WIDTH, lane_numbers, lesser, store
from robots.values import FloatArray

# As fractions of the spacing: a pose nearer than this to the last is skipped, and one further has jumped.
_NEAREST, _FURTHEST = 0.5, 1.7
# The spacing is halved after this many routes have failed their proof, or steps in a row; down to a least fraction.
_REPAIRS, _PATIENCE, _MIN_SCALE = 12, 200, 0.05


@kernel
def search_along(
    model_at: Address,
    workspace_at: Address,
    search_at: Address,
    projector_at: Address,
    ends: FloatArray,
    seed: int,
    spacing: float,
    begin: bool,
) -> int:
    """As `search_a_slice`."""
    model, workspace, search = open_model(model_at), open_workspace(workspace_at), open_search(search_at)
    projector, room, target = open_projector(projector_at), len(search.from_start.q) - MAX_NEW_NODES, search.sample
    count = begin_search(model, workspace, search, ends, seed, True) if begin else PAUSED
    if count != PAUSED:
        return count
    while workspace.work < SLICE_WORK and max(search.from_start.count, search.from_goals.count) < room:
        forward = search.from_start.count <= search.from_goals.count
        tree, other = (search.from_start, search.from_goals) if forward else (search.from_goals, search.from_start)
        own = spacing * max(1 / (1 + search.repairs / _REPAIRS + search.failures / _PATIENCE), _MIN_SCALE)
        tip = 0
        # The first try is straight for the nearest goal.
        if search.from_start.count > 1 or search.all_failures:
            draw_in_box(search.random, search.box, target)
            near = nearest_node(model.arm, tree, target)[0]
            tip = _step(model, workspace, search, projector, tree, near, own)[0]
            if tip == near:
                search.failures += 1
                continue
            search.failures = 0
        workspace.work += (tree.count + other.count) // 256
        met, left = nearest_node(model.arm, other, tree.q[tip])
        copy_row(other.q[met], target)
        goes_on = True
        while goes_on and tree.count < room:
            tip, goes_on = _step(model, workspace, search, projector, tree, tip, own)
            before, left = left, distance(tree.q[tip], target)
            goes_on = goes_on and 0 < left < before - own
        if left > 0:
            search.all_failures += 1
        elif prove_branch(model, workspace, tree, tip) and prove_branch(model, workspace, other, met):
            return write_route(model, search, tip if forward else met, met if forward else tip)
        else:
            search.repairs += 1
    return PAUSED


@internal
def _step(
    model: CollisionModel,
    workspace: Workspace,
    search: Search,
    projector: Projector,
    tree: Tree,
    tip: int,
    spacing: float,
) -> tuple[int, bool]:
    """Grow towards `search.sample`, and to it if that is near and free. Gives the last node, and whether all passed."""
    start, target, q = tree.q[tip], search.sample, search.waypoint
    unwind(model.arm, target, start)
    count = max(math.ceil(distance(start, target) / spacing), 1)
    along = lesser((lane_numbers() + 1.0) / count, 1.0)
    for joint in range(len(q)):
        store(workspace.q, joint, along * (target[joint] - start[joint]) + start[joint])
    lanes = project(model, workspace, projector, PROJECTION_STEPS)
    if count <= WIDTH:
        # An end of the motion need not lie in the middle of its constraints.
        lanes = (lanes | 1 << (count - 1)) & ((1 << count) - 1)
        for joint in range(len(q)):
            workspace.q[joint, count - 1] = target[joint]
    query_poses(workspace, MIN_SWEEP_GAP)
    workspace.hulls_are_solid = search.failures < _PATIENCE and search.all_failures < 20 * _PATIENCE
    lanes &= ~check_batch(model, workspace, lanes, False)
    for slot in range(min(count, WIDTH)):
        read_lane(workspace, slot, q)
        apart = distance(q, tree.q[tip])
        if not (lanes >> slot & 1 and apart < _FURTHEST * spacing):
            return tip, False
        if apart > _NEAREST * spacing or slot == count - 1:
            tip = add_node(model.arm, tree, q, tip, False)
    return tip, True
