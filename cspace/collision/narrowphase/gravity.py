"""Whether the joints can hold a pose against gravity. It is checked like a gap, so searches go round the rest."""

from cspace.collision.model.tables import CollisionModel, Workspace
from cspace.collision.narrowphase.forward_kinematics import column_of, turned
from robots._jit.compiler import separate
from robots._jit.lanes import Mask, absolute, greater, lesser, load, narrow, store
from robots._jit.vectors import plus, scaled, triple

# As a fraction of the joint's limit. A sweep may come closer than a pose, so that every free pose can be left.
_MIN_POSE_GAP, _MIN_SWEEP_GAP = 2e-4, 1e-4


@separate
def overloaded(model: CollisionModel, workspace: Workspace, is_pose: bool) -> Mask:
    """For the placed bodies. Only the level parts of a moment matter, as gravity is along z."""
    bodies, moments, efforts = model.arm.bodies, workspace.moments, workspace.efforts
    for row in range(len(moments)):
        store(moments, row, narrow(0.0))
    for joint in range(len(efforts)):
        store(efforts, joint, narrow(0.0))
    for index in range(len(bodies), 0, -1):
        body, weight = bodies[index - 1], model.weights[index - 1]
        axis, origin = column_of(workspace.frames, index, 2), column_of(workspace.frames, index, 3)
        own = plus(turned(workspace.frames, index, triple(weight.moment)), scaled(origin, weight.own))
        x, y = load(moments, 2 * index) + own[0], load(moments, 2 * index + 1) + own[1]
        store(moments, 2 * body.parent, load(moments, 2 * body.parent) + x)
        store(moments, 2 * body.parent + 1, load(moments, 2 * body.parent + 1) + y)
        turning = axis[0] * (y - origin[1] * weight.carried) - axis[1] * (x - origin[0] * weight.carried)
        effort = axis[2] * weight.carried if body.prismatic else turning
        store(efforts, body.source, load(efforts, body.source) + effort * body.multiplier)
    hits = 0
    for joint in range(len(efforts)):
        limit, speed = model.holding_limits[joint], 1e-12
        gap = limit - absolute(load(efforts, joint))
        hits |= gap < limit * (_MIN_POSE_GAP if is_pose else _MIN_SWEEP_GAP)
        for other in range(len(efforts)):
            speed += model.holding_slopes[joint, other] * workspace.velocity_bounds[other]
        store(workspace.safe_for_all, 0, lesser(greater(gap, 0.0) / speed, load(workspace.safe_for_all, 0)))
    return hits
