"""The box round a part by which a relief measures how far it has travelled."""

from cspace.collision.model.tables import open_model, open_workspace
from cspace.collision.narrowphase.batch_check import fill_lanes
from cspace.collision.narrowphase.forward_kinematics import place_bodies, placed, relate
from robots._jit.bundle import Address
from robots._jit.compiler import kernel
from robots._jit.lanes import WIDTH, lane
from robots._jit.vectors import plus, row_of, scaled, triple
from robots.values import FloatArray, IntArray


@kernel
def place_corners(
    model_at: Address, workspace_at: Address, entities: IntArray, poses: FloatArray, found: FloatArray
) -> None:
    """`found[0]` gets the `corners` of a `RELIEF` for each entity, and `found[1]` their `places` at its pose."""
    arm, workspace = open_model(model_at).arm, open_workspace(workspace_at)
    for row in range(len(poses)):
        if row % WIDTH == 0:
            fill_lanes(workspace, poses, row, len(poses) - row)
            place_bodies(arm, workspace)
        if entities[row] < len(arm.parts):
            part = arm.parts[entities[row]]
            frame = part.body
        else:
            pair = arm.pairs[entities[row] - len(arm.parts)]
            part = arm.parts[pair.a]
            frame = relate(workspace, part.body, arm.parts[pair.b].body)
        root = arm.pool.nodes[part.root]
        for corner in range(8):
            point = triple(root.centre)
            for axis in range(3):
                half = root.half[axis] + root.pad
                point = plus(point, scaled(row_of(root.axes, axis), half if corner >> axis & 1 else -half))
            place = placed(workspace.frames, frame, point)
            for axis in range(3):
                found[0, row, corner, axis], found[1, row, corner, axis] = point[axis], lane(place[axis], row % WIDTH)
