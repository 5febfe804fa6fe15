"""The tables that describe a robot and a scene to the kernel. No code is generated for either.

Lengths are float32 metres, measured from the robot's base so that rounding does not depend on where it stands.
"""

from typing import Any, TypeAlias

import numpy as np

from robots._jit.bundle import Address, Bundle, integer, nested, opener, real, table
from robots._jit.compiler import inline
from robots._jit.lanes import WIDTH, empty_lanes
from robots.trajectory.polynomials import MAX_DEGREE
from robots.values import BoolArray, FloatArray, IntArray, RecordArray

# One row of a table below.
Record: TypeAlias = Any

# Kinds of node. Leaves are convex and exact; up to CYLINDER, the distance from a point has a closed form.
BALL, BOX, CYLINDER, HULL = range(4)
# A BOUNDING_HULL is a padded hull of a few of its children's points. A CLUSTER is a sphere, and a BRANCH a box.
BOUNDING_HULL, CLUSTER, BRANCH = 4, 5, 6

# Flags of a node. A node also has those of its descendants, but for the last three.
ANCHORED = 1  # its anchor stands for a connected piece, when testing whether that is inside a mesh
SOLID = 2  # triangles that enclose something
LEAKY = 4  # the same, with holes
SOLID_ROOT = 8  # the top of one such set of triangles
TIGHT = 16  # a bounding hull, or a box in a cloud, that adds so little that a search may take it for its children
BALLS = 32  # a cluster whose children are all balls

NODE = np.dtype(
    [
        # A sphere that encloses the node.
        ("centre", "f4", 3),
        ("radius", "f4"),
        ("kind", "i4"),
        # The node's children, and the vertices of either kind of hull.
        ("first", "i4"),
        ("count", "i4"),
        ("first_corner", "i4"),
        ("corner_count", "i4"),
        # A box, or cylinder, about the same centre, with an axis in each row. Grown by `pad`, it encloses the node.
        ("pad", "f4"),
        ("axes", "f4", (3, 3)),
        ("half", "f4", 3),
        # A ball that lies wholly in the true geometry. It may be a single point.
        ("anchor", "f4", 3),
        ("inner", "f4"),
        # The sum of the triangles' areas times their normals.
        ("area", "f4", 3),
        ("flags", "i4"),
    ]
)

# As `robots.model.kinematics.Body`.
BODY = np.dtype(
    [
        ("multiplier", "f8"),
        ("offset", "f8"),
        ("origin", "f4", (3, 4)),
        ("parent", "i4"),
        ("source", "i4"),
        ("prismatic", "i8"),
    ]
)

# A link, a held object, or all those of one body: the body, the root of its tree, and the root's sphere again,
# where the hot loop can see it.
PART = np.dtype([("centre", "f4", 3), ("radius", "f4"), ("body", "i4"), ("root", "i4")])

# Two parts to keep apart, the one further from the base first. They can meet only in these intervals of two joints.
PAIR = np.dtype([("a", "i4"), ("b", "i4"), ("joints", "i4", 2), ("intervals", "i8", 2)])

# While the `corners` of a box round `entity` are near their `places`, it and `obstacle` keep `margin`, rounding
# included, and not their own. That holds for a lane in which no corner has travelled as far as `granted`, and for a
# stretch round it in which the part travels less than `within`. For a pair, the places are in the other part's frame.
RELIEF = np.dtype(
    [
        ("entity", "i4"),
        ("obstacle", "i4"),
        ("margin", "f4"),
        ("granted", "f4"),
        ("within", "f4"),
        ("corners", "f4", (8, 3)),
        ("places", "f4", (8, 3)),
    ]
)
# The `obstacle` of a check between two parts.
NO_OBSTACLE = -1

# As `cspace.collision.regions.Region`, in the frames of two bodies. `radius` is less by the `rounding` of a gap.
REGION = np.dtype(
    [
        ("body", "i4"),
        ("frame", "i4"),
        # One for points, and zero for a direction.
        ("is_place", "f4"),
        ("centre", "f4", 3),
        ("along", "f4", 3),
        ("across", "f4", (3, 3)),
        ("radius", "f4"),
        ("rounding", "f4"),
        # Its rows of `region_points`. The first of several encloses the rest, whose centres are within `spread`.
        ("first_point", "i4"),
        ("end_point", "i4"),
        ("spread", "f4"),
        # Its rows of `region_chains`: the first point in the region's frame.
        ("first_step", "i4"),
        ("end_step", "i4"),
        # Projection brings so many rows of `across` to zero; or, with none, the gap up to `inset`.
        ("equalities", "i4"),
        ("inset", "f4"),
        # The number of its constraint.
        ("owner", "i4"),
    ]
)

# A body's own weight and its first moment, and the weight of it and all that it carries.
WEIGHT = np.dtype([("moment", "f4", 3), ("own", "f4"), ("carried", "f4")])

# Sibling nodes of two trees that remain to be compared, in some lanes.
PENDING = np.dtype(
    [("first_a", "i4"), ("count_a", "i4"), ("first_b", "i4"), ("count_b", "i4"), ("lanes", "i4"), ("distance", "f4")]
)

# Trees are balanced and nodes have at most 32 children, or 256 points, so no traversal comes near this.
_MAX_PENDING = 8192
# A stretch of a curve's parameter.
STRETCH = np.dtype([("middle", "f8"), ("half_width", "f8")])
# A sweep adds at most 2 * WIDTH stretches each time that it halves their size.
MAX_UNPROVEN = 4096
_BLOCKERS = 2
# A frame is three rows of a rotation, each followed by its translation.
FRAME_ROWS = 12

# What a query asks of each lane: only whether it hits; its gap too; or how far along a curve it stays free.
COLLISION_QUERY, DISTANCE_QUERY, SWEEP_QUERY = range(3)


class BvhPool(Bundle):
    """Bounding-volume hierarchies (BVHs) in one table. A node's children lie side by side.

    An index past the last node stands for a ball of `ball_radius` at that vertex. So a cloud's point costs 12 bytes.
    """

    nodes: RecordArray = table(NODE)
    vertices: FloatArray = table(np.float32, 2)
    ball_radius: float = real()


class Arm(Bundle):
    """A robot. Its entities are its parts and then its pairs: all that has a speed."""

    bodies: RecordArray = table(BODY)
    parts: RecordArray = table(PART)
    pairs: RecordArray = table(PAIR)
    pool: BvhPool = nested(BvhPool)
    # Row (block of WIDTH entities) * bodies + body: the furthest that any point of a part moves for one unit of the
    # body's joint, in any pose, and the angle that it turns. For a pair, the same for the two parts against each other.
    lipschitz: FloatArray = table(np.float32, 2)
    turning: FloatArray = table(np.float32, 2)
    # A row for each block: zero, or infinity for a pair on two branches of the robot, whose acceleration has no bound.
    base_acceleration: FloatArray = table(np.float32, 2)
    # For each joint, where its intervals begin, and how many there are to a unit; zero if it has none.
    interval_grid: FloatArray = table(np.float64, 2)
    lower: FloatArray = table(np.float64)
    upper: FloatArray = table(np.float64)
    wraps: BoolArray = table(np.bool_)
    # Rounding included.
    self_margin: float = real()
    # Those of all its trees.
    flags: int = integer()


class CollisionModel(Bundle):
    """A robot in a scene."""

    arm: Arm = nested(Arm)
    # Node i is the root of obstacle i.
    scene: BvhPool = nested(BvhPool)
    # Empty, unless some obstacle is more than one leaf. Then they give the pool that holds each one's whole tree, and
    # its root there. A mesh or cloud has a pool of its own, which all the scenes that it stands in share.
    tree_pools: IntArray = table(np.int64, 2)
    tree_roots: IntArray = table(np.int32)
    # The parts and pairs that a batch check goes through. Between them they cover every check that can fail.
    checked_parts: IntArray = table(np.int32)
    checked_pairs: IntArray = table(np.int32)
    # For each obstacle, rounding included.
    margins: FloatArray = table(np.float32)
    # Each is empty, unless its margins vary. They are for each part and obstacle, and for each pair, and
    # `margins` and `arm.self_margin` are then the greatest of them.
    part_margins: FloatArray = table(np.float32, 2)
    pair_margins: FloatArray = table(np.float32)
    # For each part, a count and then the obstacles that it must be checked against.
    nearby: IntArray = table(np.int32, 2)
    reliefs: RecordArray = table(RELIEF)
    # Empty, unless there are constraints. `extents` has each joint's greatest magnitude.
    regions: RecordArray = table(REGION)
    region_points: FloatArray = table(np.float32, 2)
    region_chains: FloatArray = table(np.float64, 2)
    extents: FloatArray = table(np.float64)
    # Empty, unless efforts are limited. Then there is a weight for each body; and for each joint, the effort that it
    # may hold a pose with, and the most that one unit of each joint can change that effort.
    weights: RecordArray = table(WEIGHT)
    holding_limits: FloatArray = table(np.float64)
    holding_slopes: FloatArray = table(np.float64, 2)
    # Those of all trees of both.
    flags: int = integer()


class Workspace(Bundle):
    """One thread's scratch memory for one arm."""

    # The configurations under test: a row for each joint.
    q: FloatArray = table(np.float64, 2)
    # The intervals that each joint is in, as bits.
    intervals: IntArray = table(np.int64)
    # For the world, each body, and last one part's frame in another's.
    frames: FloatArray = table(np.float32, 2)
    centres: FloatArray = table(np.float32, 2)
    # The level parts of the moment of all that each frame carries, and each joint's effort against gravity.
    moments: FloatArray = table(np.float32, 2)
    efforts: FloatArray = table(np.float32, 2)
    # A region's derivative by each joint.
    gradient: FloatArray = table(np.float32, 2)
    # Which of the three queries is being made.
    mode: int = integer()
    # In a sweep the lanes are instants of a curve. These are their joint velocities, each frame's twist, and each
    # entity's bounds, all by the curve's parameter.
    qd: FloatArray = table(np.float32, 2)
    twists: FloatArray = table(np.float32, 2)
    bounds: FloatArray = table(np.float32, 2)
    # A bound on the error of a point's place relative to an axis, which spoils its velocity.
    lever_rounding: float = real()
    # One row each. `safe` is the gap, or in a sweep how far the parameter can go either way; a check only ever lowers
    # it. A sweep's batch check gathers the least of all its checks in `safe_for_all`.
    safe: FloatArray = table(np.float32, 2)
    safe_for_all: FloatArray = table(np.float32, 2)
    # A gap below `min_gap` is a hit. A lower bound on a gap is good enough once it is `accuracy` times an upper bound.
    min_gap: float = real()
    accuracy: float = real()
    # Whether tight bounding hulls count as solid. That is faster. It may reject a free pose, but never accepts a hit.
    hulls_are_solid: int = integer()
    # Meshes with this flag are also tested for what is inside them, if a traversal has had to enter their top hull.
    # `entered` gathers the flags of such meshes.
    nesting: int = integer()
    entered: int = integer()
    # The checks, as entity and obstacle, that the last batch could not clear all the way. The count may pass the room.
    unresolved: IntArray = table(np.int32, 2)
    unresolved_count: int = integer()
    # The checks that have most lately blocked a sample, latest first. They are tried before all others.
    blockers: IntArray = table(np.int64, 2)
    blocker_count: int = integer()
    # Counts tests of nodes, so that long jobs can return to Python at repeatable points.
    work: int = integer()
    pending: RecordArray = table(PENDING)
    # One node, which stands for the point of a cloud that is being looked at.
    ball: RecordArray = table(NODE)
    stack: IntArray = table(np.int32)
    # The curve to sweep. Piece i runs from knots[i] to knots[i + 1], and has a row for each power of the parameter
    # less knots[i]. The bounds on each joint's two derivatives hold along all of it.
    curve: FloatArray = table(np.float64, 2)
    knots: FloatArray = table(np.float64)
    velocity_bounds: FloatArray = table(np.float64)
    acceleration_bounds: FloatArray = table(np.float64)
    # Stretches of the parameter that are not proven yet, as a stack; and, in one row each, those in the lanes.
    unproven: RecordArray = table(STRETCH)
    instants: FloatArray = table(np.float64, 2)
    half_widths: FloatArray = table(np.float64, 2)
    # Where the last sweep that failed met something.
    blocked_at: float = real()


def new_workspace(arm: Arm) -> Workspace:
    joints = len(arm.lower)
    frames = empty_lanes(FRAME_ROWS * (len(arm.bodies) + 2))
    frames[:FRAME_ROWS] = np.eye(4)[:3].reshape(-1, 1)
    ball = np.zeros(1, NODE)
    ball["kind"], ball["axes"], ball["flags"] = BALL, np.eye(3), ANCHORED
    return Workspace(
        ball=ball,
        blockers=np.zeros((_BLOCKERS, 2), np.int64),
        q=empty_lanes(joints, np.float64),
        frames=frames,
        centres=empty_lanes(3 * len(arm.parts)),
        moments=empty_lanes(2 * (len(arm.bodies) + 1)),
        efforts=empty_lanes(joints),
        gradient=empty_lanes(joints),
        intervals=np.zeros(joints, np.int64),
        qd=empty_lanes(joints),
        twists=empty_lanes(6 * (len(arm.bodies) + 2)),
        bounds=empty_lanes(3 * len(arm.base_acceleration)),
        safe=empty_lanes(1),
        safe_for_all=empty_lanes(1),
        unresolved=np.empty((256, 2), np.int32),
        acceleration_bounds=np.zeros(joints),
        pending=np.empty(_MAX_PENDING, PENDING),
        stack=np.empty(_MAX_PENDING, np.int32),
        # Room for one piece of any degree, or for parabolas that change five times for each joint.
        curve=np.zeros((max(MAX_DEGREE + 1, 3 * (5 * joints + 1)), joints)),
        knots=np.zeros(5 * joints + 2),
        velocity_bounds=np.zeros(joints),
        unproven=np.empty(MAX_UNPROVEN + 2 * WIDTH, STRETCH),
        instants=empty_lanes(1, np.float64),
        half_widths=empty_lanes(1, np.float64),
    )


open_pool, open_model, _open_workspace = opener(BvhPool), opener(CollisionModel), opener(Workspace)


@inline
def open_workspace(address: Address) -> Workspace:
    """With no work done and no blockers, since the last kernel may have had another model."""
    workspace = _open_workspace(address)
    workspace.work = workspace.blocker_count = 0
    return workspace
