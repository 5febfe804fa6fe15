"""What a planner's own kernels may use. Python code asks a `MotionValidator` instead.

A kernel takes `*validator.addresses` first, and opens them with `open_model` and `open_workspace`. It
returns to Python once `workspace.work` passes SLICE_WORK, so that Ctrl-C is seen.
"""

from cspace.collision.continuous.conservative_advancement import (
    edge_is_free,
    sample_edge,
    sample_lanes,
    sample_path,
    sweep,
    sweep_edge,
)
from cspace.collision.continuous.pieces import sweep_pieces
from cspace.collision.model.tables import Arm, CollisionModel, Record, Workspace, open_model, open_workspace
from cspace.collision.narrowphase.batch_check import MIN_SWEEP_GAP, check_batch, fill_lanes, query_poses
from cspace.collision.narrowphase.contact_rows import (
    CONSTRAINT_ENTITY,
    MAX_ROWS,
    ContactRows,
    add_contact_rows,
    find_suspects,
    forget_contacts,
    new_contact_rows,
)
from cspace.collision.narrowphase.forward_kinematics import place_bodies, wrapped
from cspace.collision.narrowphase.regions import GAP, linearise_region
from cspace.collision.queries import SLICE_WORK

__all__ = [
    "CONSTRAINT_ENTITY",
    "GAP",
    "MAX_ROWS",
    "MIN_SWEEP_GAP",
    "SLICE_WORK",
    "Arm",
    "CollisionModel",
    "ContactRows",
    "Record",
    "Workspace",
    "add_contact_rows",
    "check_batch",
    "edge_is_free",
    "fill_lanes",
    "find_suspects",
    "forget_contacts",
    "linearise_region",
    "new_contact_rows",
    "open_model",
    "open_workspace",
    "place_bodies",
    "query_poses",
    "sample_edge",
    "sample_lanes",
    "sample_path",
    "sweep",
    "sweep_edge",
    "sweep_pieces",
    "wrapped",
]
