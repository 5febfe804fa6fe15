"""How a motion in contact ended."""

from dataclasses import dataclass

from robots.control.report import Report
from robots.geometry.pose import Pose
from robots.values import FloatArray


@dataclass(frozen=True, eq=False)
class Touch:
    """It is true if there was contact. Otherwise `pose`, `q`, `wrench` and `stiffness` are None.

    `pose` is the tool's, `q` the joints' and `wrench` the reading, when the force reached its threshold. `stiffness` is
    how the force grew with the commanded travel, in newtons a metre. `peak` is the greatest force that was read.

    Examples:
        >>> lower = planners.PoseGoal(robots.Pose((0, 0, -0.002)) @ arm.fk(start))
        >>> with robots.connect("mujoco", arm, start=start) as driver:
        ...     touch = planners.move_until_contact(space, driver, lower, touch="table", force=5, tool_speed=0.01)
        >>> bool(touch), touch.pose
        (False, None)
    """

    pose: Pose | None
    q: FloatArray | None
    wrench: FloatArray | None
    stiffness: float | None
    peak: float
    report: Report

    def __bool__(self) -> bool:
        return self.pose is not None

    def __repr__(self) -> str:
        where = "none" if self.pose is None else f"at {tuple(self.pose.position.round(4).tolist())}"
        return f"<Touch: {where}, peak {self.peak:.1f} N>"
