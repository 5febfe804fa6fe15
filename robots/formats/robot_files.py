"""Choosing the reader for a robot's description."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from robots.formats.mesh_paths import PackagePaths
from robots.formats.mjcf import read_mjcf
from robots.formats.mjcf.compiling import Model, is_compiled
from robots.formats.urdf import read_urdf
from robots.formats.xml_files import read_document
from robots.model.description import Description, Semantics


def read_robot_file(
    source: Path | str | Model,
    package_paths: PackagePaths,
    xacro_args: Mapping[str, object] | None,
    joints: Collection[str] = (),
    fixed: Mapping[str, float] | None = None,
) -> tuple[Description, Semantics]:
    """From a path, a text or a `mujoco.MjModel`. `joints` and `fixed` tell an MJCF robot from its furniture."""
    if is_compiled(source) or read_document(source, "robot")[0].tag == "mujoco":
        description, semantics = read_mjcf(source, joints, fixed)
        # MJCF says by itself which bodies do not collide.
        strict = {name: replace(joint, strict=True) for name, joint in description.joints.items()}
        return replace(description, joints=strict), semantics
    return read_urdf(source, package_paths, xacro_args), Semantics()
