"""Moving pictures."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from PIL import Image

from cspace.collision.outlines import outlines_of
from cspace.maps.plots import obstacle_colours
from planners.programs.pick_plan import PickPlan
from planners.view.projection import ARM_COLOURS, OBLIQUE, TOWARDS
from robots.formats.files import replacing
from robots.values import FloatArray

FRAMES_A_SECOND = 20
_MAX_FRAMES = 200


def save_frames(path: Path, figure: Figure, frames: Iterable[Iterable[Any]], rate: float = FRAMES_A_SECOND) -> None:
    """Each frame is some artists, which are drawn over the figure and then removed."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    background, images = canvas.copy_from_bbox(figure.bbox), []
    for artists in frames:
        canvas.restore_region(background)
        for artist in artists:
            figure.draw_artist(artist)
            artist.remove()
        images.append(Image.fromarray(np.array(canvas.buffer_rgba())[..., :3]))
    durations = [700, *[round(1000 / rate)] * (len(images) - 2), 1000]
    with replacing(path) as scratch:
        images[0].save(scratch, save_all=True, append_images=images[1:], duration=durations[: len(images)], loop=0)


def save_pick(path: Path, plan: PickPlan) -> None:
    """Pieces are painted from far to near by their middles, over whatever lies wholly below the object."""
    space, whole = plan.spaces["approach"], plan.trajectory
    robot, colours = space.robot, obstacle_colours(space.scene)
    rate = min(FRAMES_A_SECOND, _MAX_FRAMES / whole.duration)
    shapes = {name: outlines_of([shape]) for name, shape in space.scene.items()}
    links = {link: outlines_of(own) for link, own in robot.links.items()}
    height = min(shapes[plan.name][0].points[:, 2].mean(), plan.target.position[2])
    floors = {
        name for name, own in shapes.items() if name != plan.name and all(t.points[:, 2].max() < height for t in own)
    }
    figure = Figure(figsize=(7, 5), dpi=90)
    ax = figure.add_axes((0, 0, 1, 1), aspect="equal", frame_on=False, xticks=[], yticks=[])
    poses = whole.sample(rate)[1]
    seen = np.concatenate([robot.fk(poses, link).position for link in robot.links]) @ OBLIQUE.T
    middle, size = (seen.min(axis=0) + seen.max(axis=0)) / 2, 0.68 * (np.ptp(seen, axis=0) / (1.4, 1)).max()
    ax.set(xlim=(middle[0] - 1.4 * size, middle[0] + 1.4 * size), ylim=(middle[1] - size, middle[1] + size))
    for name in sorted(floors):
        ax.add_collection(
            PolyCollection([piece.projected(OBLIQUE) for piece in shapes[name]], color=colours[name], alpha=0.45)
        )
    ax.plot(*(robot.fk(poses).position @ OBLIQUE.T).T, color="black", linewidth=0.7)

    def drawn(step: str, q: FloatArray) -> list[Any]:
        now = plan.spaces[step]
        at = robot.fk(q) @ now.held[plan.name].at if plan.name in now.held else now.scene[plan.name].at
        frames = dict.fromkeys(shapes, np.eye(4)) | {plan.name: (at @ space.scene[plan.name].at.inverse()).matrix}
        groups = [(shapes[name], frames[name], colours[name]) for name in shapes if name not in floors]
        groups += [(own, robot.fk(q, link).matrix, ARM_COLOURS[n % 2]) for n, (link, own) in enumerate(links.items())]
        pieces = [
            (
                (frame[:3, :3] @ piece.points.mean(axis=0) + frame[:3, 3]) @ TOWARDS,
                piece.projected(OBLIQUE, frame),
                colour,
            )
            for own, frame, colour in groups
            for piece in own
        ]
        _, outlines, fills = zip(*sorted(pieces, key=lambda piece: piece[0]), strict=True)
        label = ax.text(0.03, 0.93, step, transform=ax.transAxes, fontsize=16)
        return [ax.add_collection(PolyCollection(outlines, color=fills, linewidth=0.3), autolim=False), label]

    def frames() -> Iterator[list[Any]]:
        for step, leg in plan.steps.items():
            for q in leg.sample(rate)[1][1:]:
                yield drawn(step, q)

    save_frames(path, figure, frames(), rate)
