"""The arm and its scene in viser's 3D view. Nodes are named by number, since users' names may hold anything."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb

from cspace.maps.plots import obstacle_colours
from cspace.space import Space, validator_of
from planners.view.projection import ARM_COLOURS
from planners.view.surfaces import Dots, Surfaces
from robots.geometry.pose import Pose
from robots.geometry.shapes import dispatch
from robots.values import FloatArray

GOAL_COLOUR, GREY, RED = "#2f9e44", "#9aa0a6", "#e00000"


def _rgb(colour: str) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in to_rgb(colour))


def _put(handle: Any, pose: Pose) -> None:
    handle.position, handle.wxyz = pose.position.copy(), np.roll(pose.xyzw, 1)


class Stage:
    def __init__(self, scene: Any, space: Space, on_click: Callable[[str], None]) -> None:
        self._scene, self._robot, self._count = scene, space.robot, 0
        robot, objects = space.robot, {**space.scene, **space.held}
        solid = [link for link, shapes in robot.links.items() if shapes]
        self._colours = {link: ARM_COLOURS[number % 2] for number, link in enumerate(solid)} | obstacle_colours(objects)
        self._arm = {link: self._add(robot.links[link], self._colours[link]) for link in solid}
        self._ghost = {link: self._add(robot.links[link], GOAL_COLOUR, opacity=0.3) for link in solid}
        self._objects = {name: self._add([shape.moved(Pose())], self._colours[name]) for name, shape in objects.items()}
        for name, (_, meshes) in self._objects.items():
            # viser cannot tell of a click on dots.
            if hasattr(meshes[0], "on_click"):
                meshes[0].on_click(lambda _, name=name: on_click(name))
        self._trace: Any = None

    def _add(self, shapes: Any, colour: str, opacity: float | None = None) -> tuple[Any, list[Any]]:
        self._count += 1
        frame, meshes = self._scene.add_frame(f"/{self._count}", show_axes=False), []
        for number, shape in enumerate(shapes):
            name = f"/{self._count}/{number}"
            surface = dispatch(shape, Surfaces())
            if isinstance(surface, Dots):
                look = {"point_size": max(2 * surface.radius, 0.002), "point_shape": "circle", "precision": "float32"}
                meshes.append(self._scene.add_point_cloud(name, shape.at @ surface.points, _rgb(colour), **look))
                continue
            look = {
                "color": _rgb(colour),
                "opacity": opacity,
                "flat_shading": True,
                "side": "double",
                "cast_shadow": not opacity,
            }
            meshes.append(self._scene.add_mesh_simple(name, shape.at @ surface.vertices, surface.faces, **look))
        return frame, meshes

    def show_arm(self, space: Space, q: FloatArray, red: frozenset[str]) -> None:
        for link, (frame, _) in self._arm.items():
            _put(frame, self._robot.fk(q, link))
        for name, (frame, _) in self._objects.items():
            held = validator_of(space).held.get(name)
            _put(frame, self._robot.fk(q, held.link) @ held.shape.at if held else space.scene[name].at)
        for name, (_, meshes) in (self._arm | self._objects).items():
            self._paint(meshes, RED if name in red else self._colours[name])

    def show_goal(self, q: FloatArray, usable: bool, visible: bool) -> None:
        for link, (frame, meshes) in self._ghost.items():
            _put(frame, self._robot.fk(q, link))
            frame.visible = visible
            self._paint(meshes, GOAL_COLOUR if usable else GREY)

    def show_trace(self, poses: FloatArray) -> None:
        if self._trace is not None:
            self._trace.remove()
            self._trace = None
        if len(poses) > 1:
            points = self._robot.fk(poses).position
            segments = np.stack([points[:-1], points[1:]], axis=1)
            self._trace = self._scene.add_line_segments(
                "/trace", segments, (20, 20, 20), thickness=2, thickness_units="screen"
            )

    def _paint(self, meshes: list[Any], colour: str) -> None:
        for mesh in meshes:
            if getattr(mesh, "color", _rgb(colour)) != _rgb(colour):
                mesh.color = _rgb(colour)
