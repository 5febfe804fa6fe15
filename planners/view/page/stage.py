"""The arm and its scene in viser's 3D view. Nodes are named by number, since users' names may hold anything."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb

from cspace.fusion import OCCUPIED
from cspace.maps.plots import obstacle_colours
from cspace.occupancy import OccupancyGrid, solid_unseen
from cspace.space import Space, validator_of
from cspace.validation.validator import Distance
from planners.goals.pose_goal import PoseGoal
from planners.view.page.readouts import millimetres
from planners.view.page.surfaces import Dots, Painted, Surfaces, shadow_dots, visuals_of
from planners.view.projection import ARM_COLOURS, ASKED_COLOUR, GOAL_COLOUR, GREY, NEAREST_COLOUR, RED, TRACE_COLOUR
from robots.geometry.pose import Pose
from robots.geometry.shapes import Box, Shape, dispatch
from robots.model.robot import Robot
from robots.values import FloatArray

Colour = tuple[int, ...]
# No more than this many dots of one cloud are drawn, or a browser without a GPU would crawl.
_MAX_DOTS, _MAX_TICKS = 300_000, 60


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

    def paint(self, colour: str | None) -> None:
        for mesh, usual in self.meshes:
            wanted = _rgb(colour) if colour else usual
            if getattr(mesh, "color", wanted) != wanted:
                mesh.color = wanted


class Stage:
    def __init__(self, scene: Any, robot: Robot, size: float, on_click: Callable[[str], None]) -> None:
        self._scene, self._robot, self._size, self._on_click = scene, robot, size, on_click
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
        self._overlays: dict[str, list[Any]] = {}
        self._nearest = self._add_lines(np.zeros((1, 2, 3)), NEAREST_COLOUR), scene.add_label(self._name(), "")
        self._floor = scene.add_grid("/floor", 2 * size, 2 * size, cell_size=0.1, position=robot.base.position.copy())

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
        objects: dict[str, Shape] = {**space.scene, **space.held}
        colours, self._floor.visible = obstacle_colours(names), not space.scene
        for name, body in list(self._objects.items()):
            if name not in objects or (body.digest, self._colours[name]) != (
                objects[name].content_digest,
                colours[name],
            ):
                self._objects.pop(name).frame.remove()
        self._colours = colours
        for name in objects.keys() - self._objects.keys():
            body = self._objects[name] = self._add([(objects[name].moved(Pose()), None)], colours[name])
            body.digest, mesh = objects[name].content_digest, body.meshes[0][0]
            # viser cannot tell of a click on dots.
            if hasattr(mesh, "on_click"):
                mesh.on_click(lambda _, name=name: self._on_click(name))

    def show_arm(self, space: Space, q: FloatArray, red: frozenset[str], as_bodies: bool) -> None:
        for link, body in self._bodies.items():
            visual = self._visuals.get(link)
            shown, hidden = (body, visual) if as_bodies or not visual else (visual, body)
            put(shown.frame, self._robot.fk(q, link))
            shown.paint(RED if link in red else None)
            shown.frame.visible = True
            if hidden:
                hidden.frame.visible = False
        for name, body in self._objects.items():
            if held := validator_of(space).held.get(name):
                put(body.frame, self._robot.fk(q, held.link) @ held.shape.at)
            elif name in space.scene:
                put(body.frame, space.scene[name].at)
            body.paint(RED if name in red else None)

    def show_goal(self, q: FloatArray, usable: bool, visible: bool) -> None:
        for link, body in self._ghost.items():
            put(body.frame, self._robot.fk(q, link))
            body.frame.visible = visible
            body.paint(GOAL_COLOUR if usable else GREY)

    def _overlay(
        self, key: str, segments: FloatArray, colour: str, labels: Iterable[tuple[str, FloatArray]] = ()
    ) -> None:
        for handle in self._overlays.pop(key, ()):
            handle.remove()
        own = self._overlays[key] = [self._scene.add_label(self._name(), text, position=at) for text, at in labels]
        if len(segments):
            own.append(self._add_lines(segments, colour))

    def _add_lines(self, segments: FloatArray, colour: str) -> Any:
        look = {"thickness": 2 if colour == TRACE_COLOUR else 4, "thickness_units": "screen"}
        return self._scene.add_line_segments(self._name(), segments, _rgb(colour), **look)

    def show_trace(self, poses: FloatArray, marks: Iterable[tuple[str, FloatArray]]) -> None:
        """Of each tool. `marks` are names, with the configurations that they stand at."""
        tools = dict.fromkeys(self._robot.tools.values())
        segments = np.concatenate([_segments(self._robot.fk(poses, tool).position) for tool in tools])
        self._overlay("trace", segments, TRACE_COLOUR, [(name, self._robot.fk(q).position) for name, q in marks])

    def show_tool_path(self, goals: list[PoseGoal]) -> None:
        """With a tick along the tool's axis at some of the poses that give one."""
        segments = list(_segments(np.array([goal.position for goal in goals]).reshape(-1, 3)))
        for goal in goals[:: 1 + len(goals) // _MAX_TICKS]:
            if (way := goal.pose.rotation @ goal.axis if goal.pose else goal.direction) is not None:
                segments.append(np.array([goal.position, goal.position - way * self._size / 30]))
        self._overlay("tool path", np.array(segments), ASKED_COLOUR)

    def show_nearest(self, pair: Distance | None) -> None:
        """It changes on every frame, so its line and label are moved, and not made anew."""
        line, label = self._nearest
        line.visible = label.visible = bool(pair and pair.distance)
        if pair and pair.distance:
            line.points = np.array([[pair.point, pair.other_point]])
            label.text, label.position = millimetres(pair), (pair.point + pair.other_point) / 2


def _segments(points: FloatArray) -> FloatArray:
    return np.stack([points[:-1], points[1:]], axis=1)
