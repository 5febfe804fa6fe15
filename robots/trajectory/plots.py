"""Pictures of trajectories."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from robots.errors import ModelError, listed
from robots.model.robot import Robot
from robots.trajectory.curve import Curve
from robots.trajectory.efforts import by_loading
from robots.trajectory.proof import Loading
from robots.values import FloatArray

_SAMPLES = 800


def as_png(draw: Callable[[Figure], object]) -> bytes:
    figure, picture = Figure(figsize=(7.5, 5), layout="constrained"), io.BytesIO()
    draw(figure)
    figure.savefig(picture, format="png")
    return picture.getvalue()


def plain(text: str) -> str:
    """Users' text as typed. Between dollar signs matplotlib would read it as mathematics."""
    return text.replace("$", r"\$")


def plot_trajectory(trajectory: Curve, robot: Robot | None, figure: Any) -> Any:
    if robot is not None and robot.joint_names != trajectory.joint_names:
        raise ModelError(f"the trajectory moves {listed(trajectory.joint_names)}, not {listed(robot.joint_names)}")
    if figure is not None and not hasattr(figure, "subplots"):
        raise ModelError(f"figure must be a matplotlib Figure, not a {type(figure).__name__}")
    loadings = trajectory.proof.loadings if trajectory.proof else ()
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(9, 9 if loadings else 7), layout="constrained")
    axes = figure.subplots(4 if loadings else 3, 1, sharex=True)
    # Both sides of each knot are drawn, so that steps come out square.
    knots = trajectory.times[:_SAMPLES]
    t = np.union1d(np.linspace(0, trajectory.duration, _SAMPLES), [*knots, *np.nextafter(knots[1:], 0)])
    unit = " or ".join(sorted(set(robot.units))) if robot else "rad or m"
    for order, (ax, label) in enumerate(
        zip(axes, (f"position ({unit})", "speed (per s)", "acceleration (per s²)"), strict=False)
    ):
        lines = ax.plot(t, trajectory.at(t, order))
        ax.set_ylabel(label)
        if robot:
            rate = robot.max_velocity if order == 1 else robot.max_acceleration
            for line, *limits in zip(lines, *((-rate, rate) if order else (robot.lower, robot.upper)), strict=True):
                for limit in filter(np.isfinite, limits):
                    ax.axhline(limit, color=line.get_color(), linestyle=":", linewidth=1)
    if loadings:
        _plot_efforts(axes[3], trajectory, loadings, t)
    for name, moment in trajectory.marks:
        axes[0].axvline(moment, color="grey", linewidth=0.5)
        axes[0].annotate(plain(name), (moment, 1.02), xycoords=("data", "axes fraction"), ha="center")
    axes[-1].set_xlabel("time (s)")
    title = "dotted: limits" if robot else None
    names = [plain(name) for name in trajectory.joint_names]
    axes[0].legend(lines, names, title=title, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    return figure


def _plot_efforts(ax: Any, trajectory: Curve, loadings: Sequence[Loading], t: FloatArray) -> None:
    """As fractions, since a shoulder's limit can be a hundred times a wrist's."""
    percents = np.empty((len(t), len(loadings[0].dynamics.max_effort)))
    for dynamics, own in by_loading(loadings, t):
        q, qd, qdd = (trajectory.at(t[own], order) for order in range(3))
        percents[own] = 100 * dynamics.efforts(q, qd, qdd) / dynamics.max_effort
    ax.plot(t, percents)
    ax.set_ylabel("effort (% of limit)")
    for limit in {sign * 100 * loading.dynamics.torque for loading in loadings for sign in (1, -1)}:
        ax.axhline(limit, color="grey", linestyle=":", linewidth=1)
