"""What a planner's own kernels may use. Python code asks a `MotionValidator` instead.

A kernel takes `*validator.addresses` first, and opens them with `open_model` and `open_workspace`. It sets
`workspace.effort` to zero, and returns to Python once that passes SLICE_EFFORT, so that Ctrl-C is seen.
"""

from cspace.collision.continuous.conservative_advancement import (
    edge_is_free,
    sample_edge,
    sample_lanes,
    sweep,
    sweep_edge,
)
from cspace.collision.model.tables import Arm, CollisionModel, Record, Workspace, open_model, open_workspace
from cspace.collision.narrowphase.batch_check import MIN_SWEEP_GAP
from cspace.collision.narrowphase.forward_kinematics import wrapped
from cspace.collision.queries import SLICE_EFFORT

__all__ = [
    "MIN_SWEEP_GAP",
    "SLICE_EFFORT",
    "Arm",
    "CollisionModel",
    "Record",
    "Workspace",
    "edge_is_free",
    "open_model",
    "open_workspace",
    "sample_edge",
    "sample_lanes",
    "sweep",
    "sweep_edge",
    "wrapped",
]
