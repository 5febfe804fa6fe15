"""Moving pictures."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from PIL import Image

from cspace.collision.outlines import outlines_of
from cspace.maps.plots import obstacle_colours
from cspace.space import Space, validator_of
from cspace.validation.verification import in_joint_order
from planners.coordination.schedule import Schedule, space_of
from planners.programs.program import Program
from planners.programs.stage_spaces import StageSpaces
from planners.programs.stages import Stage, stages_of
from planners.programs.verifying import stages_in
from planners.view.projection import ARM_COLOURS, OBLIQUE, TOWARDS
from robots.formats.files import replacing
from robots.geometry.bounds import bounds_of
from robots.trajectory.trajectory import Trajectory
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


def save_program(path: Path, space: Space, program: Program) -> None:
    save_stages(path, space, program.trajectory, stages_in(space, program))


def save_schedule(path: Path, space: Space, schedule: Schedule) -> None:
    whole = schedule.trajectory
    stages = stages_of(whole)
    spaces = StageSpaces(space, [stage.space for stage in stages], space_of(schedule))
    own = [Stage(stage.start, spaces.of(number)) for number, stage in enumerate(stages)]
    save_stages(path, space, in_joint_order(space.robot, whole), own or [Stage(0.0, space)])


def save_stages(path: Path, space: Space, whole: Trajectory, stages: Sequence[Stage]) -> None:
    """Pieces are painted from far to near by their middles, over the obstacles that lie wholly below the tool."""
    robot = space.robot
    names = {name: shape for _, own in stages for name, shape in {**own.scene, **own.held}.items()}
    rate, colours = min(FRAMES_A_SECOND, _MAX_FRAMES / max(whole.duration, 1.0)), obstacle_colours(names)
    times, poses = whole.sample(rate)[:2]
    trace, links = robot.fk(poses).position, {link: outlines_of(own) for link, own in robot.links.items()}
    pieces_of = functools.cache(lambda shape: outlines_of([shape]))
    figure = Figure(figsize=(7, 5), dpi=90)
    ax = figure.add_axes((0, 0, 1, 1), aspect="equal", frame_on=False, xticks=[], yticks=[])
    seen = np.concatenate([robot.fk(poses, link).position for link in robot.links]) @ OBLIQUE.T
    middle, size = (seen.min(axis=0) + seen.max(axis=0)) / 2, 0.68 * (np.ptp(seen, axis=0) / (1.4, 1)).max()
    ax.set(xlim=(middle[0] - 1.4 * size, middle[0] + 1.4 * size), ylim=(middle[1] - size, middle[1] + size))
    fixed = [name for name, shape in space.scene.items() if all(own.scene.get(name) == shape for _, own in stages)]
    fixed = [name for name in fixed if name not in space.scene.moving]
    floors = [name for name in fixed if bounds_of([space.scene[name]])[1][2] < trace[:, 2].min()]
    for name in floors:
        outlines = [piece.projected(OBLIQUE) for piece in pieces_of(space.scene[name])]
        ax.add_collection(PolyCollection(outlines, color=colours[name], alpha=0.45))
    ax.plot(*(trace @ OBLIQUE.T).T, color="black", linewidth=0.7)

    def drawn(t: float, q: FloatArray) -> list[Any]:
        began, now = [stage for stage in stages if stage.start <= t][-1]
        now = now.after(t - began)
        world: FloatArray = np.eye(4)
        groups = [(pieces_of(now.scene[name]), world, colours[name]) for name in now.scene if name not in floors]
        for name, load in validator_of(now).held.items():
            groups.append((pieces_of(load.shape), robot.fk(q, load.link).matrix, colours[name]))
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
        heading = next((name for name, arrival in whole.marks if t <= arrival), "")
        label = ax.text(0.03, 0.93, heading, transform=ax.transAxes, fontsize=16)
        return [ax.add_collection(PolyCollection(outlines, color=fills, linewidth=0.3), autolim=False), label]

    save_frames(path, figure, map(drawn, times, poses), rate)
