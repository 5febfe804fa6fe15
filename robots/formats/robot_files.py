"""Choosing the reader for a robot's description."""

from collections.abc import Mapping
from pathlib import Path

from robots.formats.mesh_paths import PackagePaths
from robots.formats.mjcf import read_mjcf
from robots.formats.urdf import read_urdf
from robots.formats.xml_files import read_xml
from robots.model.description import Description, Semantics


def read_robot_file(
    path: Path, package_paths: PackagePaths, xacro_args: Mapping[str, object] | None
) -> tuple[Description, Semantics]:
    if read_xml(path).tag == "mujoco":
        return read_mjcf(path)
    return read_urdf(path, package_paths, xacro_args), Semantics()
