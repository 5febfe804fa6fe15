"""`cspace sweep`: the error budget of a pick and place."""

import argparse
import dataclasses
import json
import multiprocessing
import signal
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cspace.scene import require_still
from planners.cli.terminal import Terminal
from planners.problems.problem import plan_of, read_problem
from planners.running.error_budget import Level, Tolerance, measure_level, two_link_job
from robots.children import usable_cores
from robots.errors import ModelError
from robots.formats.files import replacing
from robots.units import quantity
from robots.values import positive, whole

_MAX_EPISODES = 1_000_000
# Fewer would not repay a process's start.
_EPISODES_A_PROCESS = 500


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    def length(word: str, what: str) -> float:
        return positive(quantity(word, "m"), what, or_zero=True)

    noises = [length(word, "--noise") for word in options.noise]
    second_look = None if options.second_look is None else length(options.second_look, "--second-look")
    tolerance = Tolerance(
        positive(quantity(options.tolerance, "m"), "--tolerance"),
        positive(quantity(options.angle_tolerance, "rad"), "--angle-tolerance"),
    )
    if not 1 <= options.episodes <= _MAX_EPISODES:
        raise ModelError(f"the number of episodes must be from 1 to {_MAX_EPISODES:,}, not {options.episodes}")
    if options.output and options.output.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ModelError(f"the plot is a .png, .svg or .pdf, and cannot be written as {options.output}")
    streams = np.random.default_rng(whole(options.seed, "--seed")).spawn(len(noises))
    with terminal.working("Planning"):
        problem = options.problem and read_problem(options.problem, pick=True)
        if problem:
            require_still(problem.space.scene)
        job = plan_of(problem, problem.start) if problem else two_link_job()
    total, done = options.episodes * len(noises), 0
    with terminal.progress("Episodes") as report, _workers(total) as executor:

        def count(episodes: int) -> None:
            nonlocal done
            done += episodes
            report(done / total)

        levels = [
            measure_level(
                job,
                noise,
                options.episodes,
                second_look=second_look,
                tolerance=tolerance,
                random=stream,
                executor=executor,
                on_episodes=count,
            )
            for noise, stream in zip(noises, streams, strict=True)
        ]
    if options.json:
        terminal.say(json.dumps([dataclasses.asdict(level) for level in levels], indent=1))
    else:
        headers = ["Noise", "Episodes", "Success", "95% interval", "Predicted", "Mean error", "95% interval"]
        terminal.table(headers, [_row(level) for level in levels])
    if unplanned := sum(level.unplanned for level in levels):
        terminal.note(f"In {unplanned} of the failed episodes, there was no plan for the reported position.")
    if output := options.output or (None if options.json else Path("sweep.png")):
        _plot(output, levels, tolerance, second_look)
        terminal.note(f"Wrote {output}")
    return 0


@contextmanager
def _workers(episodes: int) -> Iterator[Executor | None]:
    """Episodes are mostly Python, so they need processes. Those leave Ctrl-C to this one."""
    count = min(usable_cores(), episodes // _EPISODES_A_PROCESS)
    if count < 2:
        yield None
        return
    pool = ProcessPoolExecutor(
        count, multiprocessing.get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
    )
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _row(level: Level) -> list[str]:
    error, interval = level.mean_placement_error, level.placement_error_interval
    return [
        f"{level.noise * 1000:g} mm",
        str(level.episodes),
        f"{level.success_rate:.1%}",
        "{:.1%} to {:.1%}".format(*level.success_interval),
        f"{level.predicted_rate:.1%}",
        "" if error is None else f"{error * 1000:.2f} mm",
        "" if interval is None else f"{interval[0] * 1000:.2f} to {interval[1] * 1000:.2f}",
    ]


def _plot(path: Path, levels: list[Level], tolerance: Tolerance, second_look: float | None) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), dpi=110, layout="constrained")
    success, error = figure.subplots(1, 2, sharex=True)
    noises = np.array([level.noise for level in levels])
    dense = np.linspace(0, max(noises.max(), tolerance.distance) * 1.05, 300)
    formula = r"$1 - \exp(-r^2 / 2\sigma^2)$"
    success.plot(1000 * dense, [100 * tolerance.predicted(noise) for noise in dense], color="#888888", label=formula)
    if second_look is not None:
        success.axhline(100 * tolerance.predicted(second_look), linestyle="--", label="the same, for the second look")
    rates = 100 * np.array([level.success_rate for level in levels])
    spans = np.abs(100 * np.array([level.success_interval for level in levels]).T - rates)
    success.errorbar(1000 * noises, rates, spans, fmt="o", capsize=3, label="measured, with 95% interval")
    means = 1000 * np.array([level.mean_placement_error for level in levels], float)
    spans = np.abs(1000 * np.array([level.placement_error_interval or (np.nan, np.nan) for level in levels]).T - means)
    error.errorbar(1000 * noises, means, spans, fmt="o", capsize=3, label="measured")
    error.axhline(2000 * tolerance.distance / 3, color="#888888", label="2 r / 3, the limit for large noise")
    for ax, label in ((success, "Success (%)"), (error, "Mean placement error of successes (mm)")):
        ax.set(xlabel=r"Noise $\sigma$ in the reported position (mm)", ylabel=label)
        ax.set_ylim(bottom=0)
        ax.legend(frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch)
