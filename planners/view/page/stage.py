"""The arm and its scene in viser's 3D view. Nodes are named by number, since users' names may hold anything."""

import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb

from cspace.collision.distances import Distance
from cspace.fusion import OCCUPIED
from cspace.maps.plots import obstacle_colours
from cspace.occupancy import OccupancyGrid, solid_unseen
from cspace.space import Space, validator_of
from planners.goals.pose_goal import PoseGoal
from planners.view.page.guides import NO_LINES, constraint_lines, course_lines, outline_of, segments_of
from planners.view.page.readouts import millimetres
from planners.view.page.surfaces import Dots, Painted, Surfaces, distance_along, shadow_dots, visuals_of
from planners.view.projection import (
    ARM_COLOURS,
    ASKED_COLOUR,
    CONSTRAINT_COLOUR,
    COURSE_COLOUR,
    GAVE_WAY_COLOUR,
    GOAL_COLOUR,
    GREY,
    NEAREST_COLOUR,
    RED,
    SELECTED_COLOUR,
    TRACE_COLOUR,
)
from robots.geometry.bounds import bounds_of
from robots.geometry.moving import Moving, at_time_zero
from robots.geometry.pose import Pose
from robots.geometry.shapes import Box, Shape, dispatch
from robots.values import FloatArray

Colour = tuple[int, ...]
# No more than this many dots of one cloud are drawn, or a browser without a GPU would crawl.
_MAX_DOTS, _MAX_TICKS = 300_000, 60
# Labels that are closer than this share of the robot's reach would overlap.
_CROWDED = 0.2
# The edges of a diamond, as pairs of its corners.
_DIAMOND = np.array([(a, b) for a, b in itertools.combinations([*np.eye(3), *-np.eye(3)], 2) if not a @ b])
Label = tuple[str, FloatArray]


def _rgb(colour: Any) -> Colour:
    return tuple(
        round(255 * min(max(part, 0), 1)) for part in (to_rgb(colour) if isinstance(colour, str) else colour[:3])
    )


def put(handle: Any, pose: Pose) -> None:
    handle.position, handle.wxyz = pose.position.copy(), np.roll(pose.xyzw, 1)


@dataclass
class _Body:
    """Things that move as one, each with its usual colour."""

    frame: Any
    meshes: list[tuple[Any, Colour]]
    digest: bytes = b""

    def fade(self, is_faded: bool) -> None:
        for mesh, _ in self.meshes:
            if hasattr(mesh, "opacity"):
                mesh.opacity = 0.35 if is_faded else None

    def paint(self, colour: str | None) -> None:
        for mesh, usual in self.meshes:
            wanted = _rgb(colour) if colour else usual
            if getattr(mesh, "color", wanted) != wanted:
                mesh.color = wanted


class Stage:
    def __init__(self, scene: Any, space: Space, size: float) -> None:
        robot = space.robot
        self._scene, self._robot, self._size = scene, robot, size
        self._numbers = itertools.count()
        visuals, self.visual_faults = visuals_of(robot)
        drawn = [link for link, shapes in robot.links.items() if shapes or visuals.get(link)]
        colours = dict(zip(drawn, itertools.cycle(ARM_COLOURS)))
        plain = {link: [(shape, None) for shape in robot.links[link]] for link in drawn}
        self._bodies = {link: self._add(plain[link], colours[link]) for link in drawn}
        self._visuals = {link: self._add(own, colours[link]) for link, own in visuals.items() if own}
        self._ghost = {link: self._add(plain[link], GOAL_COLOUR, opacity=0.3) for link in drawn}
        self._objects: dict[str, _Body] = {}
        self._colours: dict[str, str] = {}
        # Where each object was last drawn, with its shape.
        self._placed: dict[str, Shape] = {}
        self._object_ghost: _Body | None = None
        self._lines: dict[str, Any] = {}
        self._labels: list[Any] = []
        self._distance = scene.add_label(self._name(), "", anchor="center-left", font_screen_scale=0.8)
        look = {"cell_color": (225, 225, 225), "section_color": (200, 200, 200), "shadow_opacity": 0.05}
        self._floor = scene.add_grid("/floor", 6 * size, 6 * size, cell_size=0.1, position=_floor_of(space), **look)

    @property
    def has_visuals(self) -> bool:
        return bool(self._visuals)

    def _name(self, parent: str = "") -> str:
        return f"{parent}/{next(self._numbers)}"

    def _add(self, shapes: Iterable[Painted], colour: str, opacity: float | None = None) -> _Body:
        body = _Body(self._scene.add_frame(self._name(), show_axes=False), [])
        for shape, own in shapes:
            rgb, name = _rgb(own or colour), self._name(body.frame.name)
            if isinstance(shape, OccupancyGrid):
                mesh = self._add_grid(name, shape, rgb)
            elif isinstance(surface := dispatch(shape, Surfaces()), Dots):
                mesh = self._add_dots(name, shape.at @ surface.points, 2 * surface.radius, rgb)
                if len(hidden := shadow_dots(shape)):
                    self._add_dots(f"{name}-unseen", shape.at @ hidden, surface.radius, _rgb(GREY))
            else:
                look = {
                    "color": rgb,
                    "opacity": opacity,
                    "flat_shading": True,
                    "side": "double",
                    "cast_shadow": not opacity,
                }
                mesh = self._scene.add_mesh_simple(name, shape.at @ surface.vertices, surface.faces, **look)
            body.meshes.append((mesh, rgb))
        return body

    def _add_dots(self, name: str, points: FloatArray, size: float, colour: Colour) -> Any:
        look = {"point_size": max(size, 0.002), "point_shape": "circle", "precision": "float32"}
        return self._scene.add_point_cloud(name, points[:: 1 + len(points) // _MAX_DOTS], colour, **look)

    def _add_grid(self, name: str, grid: OccupancyGrid, colour: Colour) -> Any:
        """Occupied cells are cubes. Unseen ones that count as solid are grey specks, which can be seen through."""
        occupied, unseen = (
            (np.argwhere(cells) - (np.array(grid.cells.shape) - 1) / 2) * grid.resolution
            for cells in (grid.cells == OCCUPIED, solid_unseen(grid))
        )
        if len(unseen):
            self._add_dots(f"{name}-unseen", unseen, grid.resolution / 6, _rgb(GREY))
        # viser takes these colours as linear, and all others as sRGB.
        colour = tuple(round(255 * (part / 255) ** 2.2) for part in colour)
        cube, upright = Surfaces().box(Box([grid.resolution] * 3)), np.tile([1.0, 0, 0, 0], (len(occupied), 1))
        return self._scene.add_batched_meshes_simple(
            name, *cube, upright, occupied, batched_colors=colour, flat_shading=True
        )

    def show_scene(self, space: Space, names: Iterable[str]) -> None:
        """Only what is new, or has another size, is sent again. `names` keeps the colours of a job's objects."""
        objects = {name: at_time_zero(shape) for name, shape in {**space.scene, **space.held}.items()}
        colours = obstacle_colours(names)
        for name, body in list(self._objects.items()):
            if name not in objects or (body.digest, self._colours[name]) != (
                objects[name].content_digest,
                colours[name],
            ):
                self._objects.pop(name).frame.remove()
        self._colours = colours
        for name in objects.keys() - self._objects.keys():
            body = self._objects[name] = self._add([(objects[name].moved(Pose()), None)], colours[name])
            body.digest = objects[name].content_digest

    def object_along(self, origin: FloatArray, direction: FloatArray) -> str | None:
        """The first that a ray meets. A node that takes clicks itself would take them from a handle behind it."""
        distances = {}
        for name, shape in self._placed.items():
            back = shape.at.inverse()
            distances[name] = distance_along(dispatch(shape, Surfaces()), back @ origin, back.rotation @ direction)
        return min((name for name in distances if distances[name] < np.inf), key=distances.__getitem__, default=None)

    def show_arm(self, space: Space, q: FloatArray, red: frozenset[str], as_bodies: bool) -> None:
        """A hand can be seen through while it holds something."""
        held = validator_of(space).held
        hands = {link for load in held.values() for link in (load.link, *load.touch)}
        for link, body in self._bodies.items():
            visual = self._visuals.get(link)
            shown, hidden = (body, visual) if as_bodies or not visual else (visual, body)
            put(shown.frame, self._robot.fk(q, link))
            shown.paint(RED if link in red else None)
            shown.fade(link in hands and link not in red)
            shown.frame.visible = True
            if hidden:
                hidden.frame.visible = False
        carried = {name: load.shape.moved(self._robot.fk(q, load.link) @ load.shape.at) for name, load in held.items()}
        self._placed = {name: at_time_zero(shape) for name, shape in space.scene.items()} | carried
        for name, body in self._objects.items():
            put(body.frame, self._placed[name].at)
            body.paint(RED if name in red else None)
        self._show_lines("constraints", constraint_lines(space, q, self._size), CONSTRAINT_COLOUR, 2)

    def show_goal(self, q: FloatArray, usable: bool, visible: bool) -> None:
        for link, body in self._ghost.items():
            put(body.frame, self._robot.fk(q, link))
            body.frame.visible = visible
            body.paint(GOAL_COLOUR if usable else GREY)

    def show_object_goal(self, shape: Shape | None, usable: bool) -> None:
        """Where an object is to be set down."""
        if self._object_ghost and self._object_ghost.digest != (shape and shape.content_digest):
            self._object_ghost.frame.remove()
            self._object_ghost = None
        if shape:
            ghost = self._object_ghost or self._add([(shape.moved(Pose()), None)], GOAL_COLOUR, opacity=0.4)
            self._object_ghost, ghost.digest = ghost, shape.content_digest
            put(ghost.frame, shape.at)
            ghost.paint(GOAL_COLOUR if usable else GREY)

    def _show_lines(self, key: str, segments: FloatArray, colour: str, thickness: int = 4) -> None:
        """Some change on every frame, so they are moved where they can be, and not made anew."""
        old = self._lines.get(key)
        if old and old.points.shape == segments.shape:
            old.points = segments.astype(np.float32)
            return
        if old:
            self._lines.pop(key).remove()
        if len(segments):
            look = {"thickness": thickness, "thickness_units": "screen"}
            self._lines[key] = self._scene.add_line_segments(self._name(), segments, _rgb(colour), **look)

    def show_trace(self, poses: FloatArray) -> None:
        """Of each tool."""
        traces = [
            segments_of(self._robot.fk(poses, tool).position) for tool in dict.fromkeys(self._robot.tools.values())
        ]
        self._show_lines("trace", np.concatenate(traces), TRACE_COLOUR, 2)

    def show_tool_path(self, goals: list[PoseGoal]) -> None:
        """With a tick along the tool's axis at some of the poses that give one."""
        segments = list(segments_of(np.array([goal.position for goal in goals]).reshape(-1, 3)))
        for goal in goals[:: 1 + len(goals) // _MAX_TICKS]:
            if (way := goal.pose.rotation @ goal.axis if goal.pose else goal.direction) is not None:
                segments.append(np.array([goal.position, goal.position - way * self._size / 30]))
        self._show_lines("tool path", np.array(segments), ASKED_COLOUR)

    def show_courses(self, obstacles: Iterable[Moving], seconds: float) -> None:
        self._show_lines("courses", course_lines(obstacles, seconds), COURSE_COLOUR, 2)

    def show_gave_way(self, points: list[FloatArray]) -> None:
        diamonds = [point + _DIAMOND * self._size / 70 for point in points]
        self._show_lines("gave way", np.concatenate([NO_LINES, *diamonds]), GAVE_WAY_COLOUR, 2)

    def show_selected(self, name: str | None) -> None:
        shape = None if name is None else self._placed.get(name)
        self._show_lines("selected", outline_of(shape) if shape else NO_LINES, SELECTED_COLOUR, 3)

    def show_labels(self, marks: Iterable[Label], objects: Collection[str], nearest: Distance | None) -> None:
        """Names that would overlap share a label, and a distance gives way to them."""
        tops = [(name, _top_of(shape)) for name, shape in self._placed.items() if name in objects]
        groups: list[tuple[list[str], FloatArray]] = []

        def group_near(at: FloatArray) -> list[str] | None:
            return next((names for names, own in groups if np.linalg.norm(own - at) < _CROWDED * self._size), None)

        for name, at in (*tops, *marks):
            if (names := group_near(at)) is None:
                groups.append(([name], at))
            elif name not in names:
                names.append(name)
        while len(self._labels) < len(groups):
            self._labels.append(self._scene.add_label(self._name(), "", anchor="bottom-center", font_screen_scale=0.8))
        for label, group in itertools.zip_longest(self._labels, groups):
            label.visible = group is not None
            if group:
                label.text = ", ".join(group[0][:3]) + ", …" * (len(group[0]) > 3)
                label.position = group[1] + (0, 0, self._size / 40)
        line = np.array([[nearest.point, nearest.other_point]]) if nearest and nearest.distance > 0 else NO_LINES
        self._show_lines("nearest", line, NEAREST_COLOUR)
        self._distance.visible = bool(len(line)) and group_near(line[0].mean(axis=0)) is None
        if nearest and len(line):
            self._distance.text = millimetres(nearest)
            self._distance.position = line[0].mean(axis=0) + (self._size / 50, 0, 0)


def _floor_of(space: Space) -> FloatArray:
    """A little below the robot's foot, and below the top of any table there, which then covers it."""
    x, y, z = space.robot.base.position
    tops = (_top_of(at_time_zero(shape))[2] for shape in space.scene.values())
    return np.array([x, y, min([z, *(top for top in tops if top > z - 0.05)]) - 0.003])


def _top_of(shape: Shape) -> FloatArray:
    low, high = bounds_of([shape])
    return np.append((low + high)[:2] / 2, high[2])
