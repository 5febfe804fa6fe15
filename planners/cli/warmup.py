"""`cspace warmup`."""

import argparse
import os

from planners.cli.sources import problem_from
from planners.cli.terminal import Terminal
from planners.running.warming import warm_everything
from robots._jit.cache_files import cache_folder
from robots.errors import ModelError


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ModelError(f"cannot make the cache {folder}: {error.strerror}; set CSPACE_CACHE to another") from None
    if not os.access(folder, os.W_OK):
        raise ModelError(f"cannot write in the cache {folder}; set CSPACE_CACHE to another")
    with terminal.working("Compiling"):
        warm_everything()
    for source in options.sources:
        with terminal.working(f"Preparing {source}"):
            problem_from(source, options)
    terminal.say(f"The cache in {folder} is ready, for this kind of processor.")
    return 0
