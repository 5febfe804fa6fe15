"""Passing over a check whose bounding spheres are far apart, before its trees are opened."""

from cspace.collision.model.tables import NO_OBSTACLE, CollisionModel, Workspace
from cspace.collision.narrowphase.forward_kinematics import placed
from cspace.collision.narrowphase.nodes import squared_distance
from robots._jit.compiler import inline
from robots._jit.lanes import Mask
from robots._jit.vectors import dot, minus, triple


@inline
def lanes_within(model: CollisionModel, workspace: Workspace, entity: int, obstacle: int, gap: float) -> Mask:
    """The lanes in which a check may have less than this gap beyond its margin. The bodies have been placed."""
    arm, gap = model.arm, gap + workspace.min_gap
    if obstacle == NO_OBSTACLE:
        pair = arm.pairs[entity - len(arm.parts)]
        a, b = arm.parts[pair.a], arm.parts[pair.b]
        centre = placed(workspace.frames, a.body, triple(a.centre))
        offset = minus(centre, placed(workspace.frames, b.body, triple(b.centre)))
        return dot(offset, offset) < (a.radius + b.radius + arm.self_margin + gap) ** 2
    part, node = arm.parts[entity], model.scene.nodes[obstacle]
    centre = placed(workspace.frames, part.body, triple(part.centre))
    return squared_distance(node, centre) < (part.radius + node.pad + model.margins[obstacle] + gap) ** 2
