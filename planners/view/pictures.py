"""An arm in its scene, drawn flat beside its map."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline

from cspace.collision.outlines import outlines_of
from cspace.maps.cells import grid_of
from cspace.maps.map import Map
from cspace.maps.plots import in_plot_units, obstacle_colours, plot_map
from cspace.maps.raster import map_joints
from cspace.path import JointPath
from cspace.space import Space, changed
from cspace.validation.verification import in_joint_order
from planners.coordination.schedule import Schedule
from planners.errors import PlanningError
from planners.goals.arguments import checked_space
from planners.programs.program import Program
from planners.programs.stages import Stage
from planners.view.animation import FRAMES_A_SECOND, save_frames, save_program, save_schedule, save_stages
from planners.view.map_choice import furthest_joints, leaves_the_map, map_through, poses_along
from planners.view.projection import ARM_COLOURS, OBLIQUE
from robots.arguments import explains_arguments
from robots.formats.files import replacing
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray


class _SideView:
    """Each convex piece's outline: seen square on if the tool moves in a plane of two axes, and otherwise aslant."""

    def __init__(self, ax: Any, cells: Map, poses: FloatArray) -> None:
        assert cells.space is not None
        self.ax, self.robot = ax, cells.space.robot
        robot, scene, trace = self.robot, cells.space.scene, self.robot.fk(poses).position
        turn = np.abs(robot.jacobian(cells.fixed)[3:, grid_of(cells).columns[0]])
        depth = int(turn.argmax()) if turn.any() else 2
        if np.ptp(trace[:, depth]) < 1e-3:
            across, up = (axis for axis in range(3) if axis != depth)
            self.screen = np.eye(3)[[across, up]]
            ax.set(xlabel=f"{'xyz'[across]} (m)", ylabel=f"{'xyz'[up]} (m)")
        else:
            self.screen = OBLIQUE
            ax.set(xticks=[], yticks=[])
        self.links = {link: outlines_of(shapes) for link, shapes in robot.links.items() if shapes}
        for name, colour in obstacle_colours(scene).items():
            outlines = [piece.projected(self.screen) for piece in outlines_of([scene[name]])]
            ax.add_collection(PolyCollection(outlines, color=colour, alpha=0.7, linewidth=0))
        ax.plot(*(trace @ self.screen.T).T, color="black", linewidth=1)
        some = poses[np.linspace(0, len(poses) - 1, 9).astype(int)]
        swept = np.concatenate(
            [trace @ self.screen.T, *(one for q in some for link in self._outlines(q) for one in link)]
        )
        low, high = swept.min(axis=0), swept.max(axis=0)
        near = [
            np.clip(self.screen @ shape.at.position, low - np.ptp(swept), high + np.ptp(swept))
            for shape in scene.values()
        ]
        points = np.vstack([low, high, *near])
        border = 0.08 * max(np.ptp(points, axis=0).max(), 0.1)
        low, high = points.min(axis=0) - border, points.max(axis=0) + border
        ax.set(aspect="equal", xlim=(low[0], high[0]), ylim=(low[1], high[1]))

    def _outlines(self, q: FloatArray) -> list[list[FloatArray]]:
        frames = {link: self.robot.fk(q, link).matrix for link in self.links}
        return [[piece.projected(self.screen, frames[link]) for piece in own] for link, own in self.links.items()]

    def draw_arm(self, q: FloatArray) -> Any:
        pieces = [(one, ARM_COLOURS[number % 2]) for number, link in enumerate(self._outlines(q)) for one in link]
        arm = PolyCollection([one for one, _ in pieces], color=[colour for _, colour in pieces], linewidth=0.3)
        return self.ax.add_collection(arm, autolim=False)

    def draw_ghost(self, q: FloatArray) -> None:
        """As one shape, so that what lies behind shows through evenly."""
        rings = [Outline(np.vstack([one, one[:1]]), closed=True) for link in self._outlines(q) for one in link]
        self.ax.add_artist(PathPatch(Outline.make_compound_path(*rings), color=ARM_COLOURS[0], alpha=0.25, linewidth=0))


def _figure(
    cells: Map, routes: Mapping[str, JointPath | Trajectory], poses: FloatArray, dpi: int
) -> tuple[Figure, _SideView, Any]:
    figure = Figure(figsize=(12, 4.6), dpi=dpi, layout="constrained")
    left, right = figure.subplots(1, 2)
    view = _SideView(left, cells, poses)
    left.set_title("The arm, and its tool's trace" if len(poses) > 1 else "The arm")
    plot_map(cells, routes, right).set_title("Its configuration space")
    return figure, view, right


def save_map(path: Path, cells: Map, routes: Mapping[str, JointPath | Trajectory], poses: FloatArray) -> None:
    """The arm is drawn at the last of `poses`, and faintly at the first and the middle one."""
    figure, view, _ = _figure(cells, routes, poses, 110)
    for q in poses[[0, len(poses) // 2]]:
        view.draw_ghost(q)
    view.draw_arm(poses[-1])
    with replacing(path) as scratch:
        figure.savefig(scratch)


def save_animation(path: Path, cells: Map, trajectory: Trajectory) -> None:
    poses = trajectory.sample(FRAMES_A_SECOND)[1]
    figure, view, map_axes = _figure(cells, {"the motion": trajectory}, poses, 75)
    dot = {"color": "white", "markeredgecolor": "black", "markersize": 9}
    save_frames(
        path, figure, ([view.draw_arm(q), *map_axes.plot(*in_plot_units(cells, q[None]).T, "o", **dot)] for q in poses)
    )


@explains_arguments
def draw(
    space: Space,
    trajectory: Trajectory | Program | Schedule,
    path: str | os.PathLike[str],
    *,
    joints: Sequence[str] | None = None,
) -> None:
    """Save a flat picture of a motion beside its map, as .png, .svg or .pdf, or moving, as .gif.

    The map is of one or two `joints`, by default those that move furthest, with the others as at the motion's end. A
    program's .gif has no map, and shows what it carries and changes; so does a schedule's, with no arm late. Nor has
    one among `Moving` obstacles a map; a flat picture has those at time zero.

    Examples:
        >>> planners.draw(plane, planners.plan(plane, [1, 0], [-1, 0]), "motion.png")
    """
    path = Path(path)
    if path.suffix.lower() not in (".png", ".svg", ".pdf", ".gif"):
        raise PlanningError(f"a picture is saved as .png, .svg, .pdf or .gif, not as {path}")
    if isinstance(trajectory, Schedule):
        if path.suffix.lower() == ".gif":
            save_schedule(path, checked_space(space), trajectory)
            return
        trajectory = trajectory.trajectory
    if isinstance(trajectory, Program):
        if path.suffix.lower() == ".gif":
            save_program(path, checked_space(space, may_move=True), trajectory)
            return
        trajectory = trajectory.trajectory
    trajectory = in_joint_order(checked_space(space, may_move=True).robot, trajectory)
    if moving := space.scene.moving:
        if path.suffix.lower() == ".gif":
            save_stages(path, space, trajectory, [Stage(0.0, space)])
            return
        space = changed(space, scene=space.scene | {name: one.shape for name, one in moving.items()})
    robot, poses = space.robot, poses_along(trajectory, 200)
    axes = furthest_joints(robot, poses) if joints is None else tuple(map_joints(robot, joints))
    if len(axes) > 2:
        raise PlanningError(f"only a map of one or two joints can be drawn, not of {len(axes)}")
    cells = map_through(space, axes, trajectory.end)
    if path.suffix.lower() == ".gif":
        save_animation(path, cells, trajectory)
    else:
        label = "the motion (also moves\nother joints, so it may\ncross shadows here)"
        label = label if leaves_the_map(robot, axes, poses) else "the motion"
        label += "\n(what moves is drawn\nat time zero)" * bool(moving)
        save_map(path, cells, {label: trajectory}, poses)
