"""The least distance between a motion and the scene, at sampled instants."""

from cspace.collision.model.bounding_spheres import lanes_within
from cspace.collision.model.tables import DISTANCE_QUERY, open_model, open_workspace
from cspace.collision.narrowphase.batch_check import MIN_POSE_GAP, query_poses
from cspace.collision.narrowphase.forward_kinematics import place_bodies
from cspace.collision.narrowphase.pair_checks import check
from cspace.collision.queries import SLICE_WORK
from robots._jit.bundle import Address
from robots._jit.compiler import kernel
from robots._jit.lanes import WIDTH, first_lane, narrow, store
from robots._jit.piecewise import interval_at
from robots.values import BoolArray, FloatArray


@kernel
def lower_clearance(
    model_at: Address,
    workspace_at: Address,
    first: int,
    knots: FloatArray,
    pieces: FloatArray,
    instants: tuple[float, float, int],
    checked: BoolArray,
    accuracy: float,
    least: FloatArray,
) -> int:
    """`least` has a distance and its time, which any nearer instant replaces. Being inside a mesh is not seen.

    `instants` are the first, the step and their number. `checked` has a row for each part and a column for each
    obstacle. Only what may be nearer than the least so far is measured.
    """
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    begin, step, count = instants
    query_poses(workspace, MIN_POSE_GAP)
    workspace.mode, workspace.accuracy = DISTANCE_QUERY, accuracy
    while first < count and workspace.work < SLICE_WORK:
        for slot in range(WIDTH):
            t = min(max(begin + step * min(first + slot, count - 1), 0.0), knots[-1])
            piece, workspace.instants[0, slot] = interval_at(knots, t), t
            for joint in range(pieces.shape[2]):
                value = 0.0
                for power in range(pieces.shape[1]):
                    value = value * (t - knots[piece]) + pieces[piece, pieces.shape[1] - 1 - power, joint]
                workspace.q[joint, slot] = value
        place_bodies(model.arm, workspace)
        workspace.work += 4 + checked.size // 16
        for index in range(len(checked) - 1, -1, -1):
            for obstacle in range(checked.shape[1]):
                near = lanes_within(model, workspace, index, obstacle, least[0]) if checked[index, obstacle] else 0
                if not near:
                    continue
                store(workspace.safe, 0, narrow(least[0]))
                hits = check(model, workspace, index, obstacle, near, False)
                if hits:
                    least[0], least[1] = 0.0, workspace.instants[0, first_lane(hits)]
                    return count
                for slot in range(WIDTH):
                    if workspace.safe[0, slot] < least[0] * (1 - 1e-6):
                        least[0], least[1] = workspace.safe[0, slot], workspace.instants[0, slot]
        first += WIDTH
    return first
