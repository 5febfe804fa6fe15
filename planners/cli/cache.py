"""`cspace cache`."""

import argparse

from planners.cli.terminal import Terminal
from robots._jit.cache_files import cache_folder, entries, size_limit, trim
from robots.errors import ModelError
from robots.formats.files import MEGABYTE

_KINDS = {"kernels": "Compiled kernels", "meshes": "Fitted meshes", "pairs": "Robots' pairs"}


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    found = entries()
    total = sum(entry.size for entry in found) / MEGABYTE
    if options.clear:
        trim(0)
        if left := entries():
            raise ModelError(f"cannot delete {left[0].path}; is the cache read-only?")
        terminal.say(f"Deleted {total:,.1f} MB from {cache_folder()}.")
        return 0
    terminal.say(f"{cache_folder()} holds {total:,.1f} MB, and may hold {size_limit() / MEGABYTE:,.10g}.")
    sizes = {label: [entry.size for entry in found if entry.kind == kind] for kind, label in _KINDS.items()}
    rows = [[label, f"{len(own):,}", f"{sum(own) / MEGABYTE:,.1f}"] for label, own in sizes.items()]
    terminal.table(["", "Files", "MB"], rows)
    return 0
