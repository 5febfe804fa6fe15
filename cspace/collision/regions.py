"""How the kernel takes every stated constraint: points of one frame stay in a convex region of another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cspace.collision.continuous.lipschitz_bounds import SHAPE_ROUNDING, SLACK, TURN_ROUNDING, lipschitz_bounds
from cspace.collision.model.tables import REGION, CollisionModel
from robots.geometry.pose import Pose
from robots.model.configuration import LARGEST_VALUE, LIMIT_NOISE
from robots.model.kinematics import WORLD, Anchor
from robots.model.robot import Robot, kinematics_of
from robots.values import FloatArray

NO_REGIONS = {
    "regions": np.empty(0, REGION),
    "region_points": np.empty((0, 4), np.float32),
    "region_chains": np.empty((0, 16)),
    "extents": np.empty(0),
}


@dataclass(frozen=True, eq=False)
class Region:
    """The gap of a ball at y from `centre`, in the axes of `frame`, is `radius + along . y - |across y|` less its own.

    That gives a ball, a slab, a cylinder, a half-space, a wedge or a cone. No gap may change faster than y does.
    """

    link: Anchor
    frame: Anchor
    # Rows of a centre in `link` and a radius; or one unit direction and a zero, if not `is_place`.
    balls: FloatArray
    is_place: bool
    # Up to three rows.
    across: FloatArray
    radius: float = 0.0
    along: FloatArray = field(default_factory=lambda: np.zeros(3))
    centre: FloatArray = field(default_factory=lambda: np.zeros(3))
    # Projection aims for this gap; or, where it is None, for the region's very middle.
    inset: float | None = None

    def offsets(self, robot: Robot, q: FloatArray) -> FloatArray:
        """Each ball's y, shaped (..., ball, 3)."""
        frames = kinematics_of(robot).relative(self.link, self.frame).at(q)
        turned = self.balls[:, :3] @ frames[..., :3, :3].swapaxes(-1, -2)
        return np.asarray(turned + self.is_place * frames[..., None, :3, 3] - self.centre)

    def gaps(self, robot: Robot, q: FloatArray) -> FloatArray:
        y = self.offsets(robot, q)
        gaps = self.radius + y @ self.along - np.linalg.norm(y @ self.across.T, axis=-1) - self.balls[:, 3]
        return np.asarray(gaps.min(axis=-1))


def with_regions(model: CollisionModel, robot: Robot, origin: FloatArray, regions: Sequence[Region]) -> dict[str, Any]:
    """The model's tables with the regions of one more constraint."""
    kinematics, rows = kinematics_of(robot), np.zeros(len(regions), REGION)
    points, chains = [model.region_points], [model.region_chains]
    rows["owner"] = model.regions["owner"][-1] + 1 if len(model.regions) else 0
    for row, region in zip(rows, regions, strict=True):
        balls = _with_enclosing_ball(region.balls)
        (body, own), (frame, mount) = (_mount(robot, origin, one) for one in (region.link, region.frame))
        places = balls[:, :3] @ own[:3, :3].T + region.is_place * own[:3, 3]
        centre = mount[:3, :3] @ region.centre + region.is_place * mount[:3, 3]
        first = Anchor(region.link.link, region.link.offset @ Pose(balls[0, :3]))
        chain = kinematics.relative(first, region.frame).chain
        rounding = _rounding(robot, origin, (body, places), (frame, centre[None]), region)
        row["body"], row["frame"], row["is_place"], row["rounding"] = body, frame, region.is_place, rounding
        row["centre"], row["along"] = centre, mount[:3, :3] @ region.along
        row["across"][: len(region.across)] = region.across @ mount[:3, :3].T
        row["radius"] = region.radius - rounding - SLACK
        row["spread"] = np.linalg.norm(places - places[0], axis=1).max() if region.is_place else 1.0
        row["equalities"], row["inset"] = (len(region.across), 0.0) if region.inset is None else (0, region.inset)
        row["first_point"], row["first_step"] = sum(map(len, points)), sum(map(len, chains))
        row["end_point"], row["end_step"] = row["first_point"] + len(balls), row["first_step"] + len(chain)
        points.append(np.column_stack([places, balls[:, 3]]).astype(np.float32))
        chains.append(chain)
    return {
        "regions": np.frombuffer(bytearray(model.regions.tobytes() + rows.tobytes()), REGION),
        "region_points": np.concatenate(points),
        "region_chains": np.concatenate(chains),
        "extents": np.minimum(np.maximum(-robot.lower, robot.upper) + LIMIT_NOISE, LARGEST_VALUE),
    }


def _with_enclosing_ball(balls: FloatArray) -> FloatArray:
    if len(balls) == 1:
        return balls
    centre = (balls[:, :3].min(axis=0) + balls[:, :3].max(axis=0)) / 2
    return np.vstack([(*centre, (np.linalg.norm(balls[:, :3] - centre, axis=1) + balls[:, 3]).max()), balls])


def _mount(robot: Robot, origin: FloatArray, anchor: Anchor) -> tuple[int, FloatArray]:
    body, mount = kinematics_of(robot).mount_of(anchor)
    mount[:3, 3] -= origin if body == WORLD else 0.0
    return body, mount


def _rounding(
    robot: Robot, origin: FloatArray, link: tuple[int, FloatArray], frame: tuple[int, FloatArray], region: Region
) -> float:
    """The most by which float32 can overstate a gap."""
    depths = [len(kinematics_of(robot).lineage(body)) for body, _ in (link, frame)]
    if not region.is_place:
        return TURN_ROUNDING * (sum(depths) + 2)
    own, other = (lipschitz_bounds(robot, body, places, 0.0, origin) for body, places in (link, frame))
    span = own.reach + other.reach + math.fabs(region.radius)
    return own.rounding + other.rounding + (TURN_ROUNDING * depths[1] + SHAPE_ROUNDING) * span
