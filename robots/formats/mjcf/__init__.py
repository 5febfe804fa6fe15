"""MJCF, read through MuJoCo's own compiler."""

from pathlib import Path

from robots.errors import ModelError
from robots.model.description import Description, Semantics


def read_mjcf(source: Path | str) -> tuple[Description, Semantics]:
    """From a file's path, or from its text."""
    raise ModelError(f"{source} is an MJCF file; convert it to URDF")
