"""The inertia of a shape, and whether a robot's own inertias can be believed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from robots.errors import Cause, listed
from robots.geometry.bounds import bounds_of
from robots.geometry.compound import Compound, parts_of
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shapes import Cylinder, Shape, Sphere
from robots.model.description import Description, Inertia
from robots.model.kinematics import WORLD, Kinematics

# A moment counts only above this fraction of the robot's mass times the square of its size. Makers give dummy links
# any small numbers.
_NEGLIGIBLE = 1e-3
# No link's mass is further from its frame than this many times the robot's size.
_MAX_SPREAD = 2.0
# No real body's greatest moment passes the sum of the other two. Measured ones do a little, so they get this factor.
_LOPSIDED = 2.0


def inertia_of(shapes: Sequence[Shape], mass: float) -> Inertia:
    """The mass fills a single ball or cylinder evenly, and otherwise the box around the shapes.

    A compound's shapes each take a share of it, by volume.
    """
    if len(shapes) == 1 and isinstance(shapes[0], Compound):
        return _shared_by_volume(parts_of(shapes[0]), mass)
    frame, shape = (shapes[0].at, shapes[0].moved(IDENTITY)) if len(shapes) == 1 else (IDENTITY, None)
    low, high = bounds_of([shape] if shape else shapes)
    divisors = 20 if isinstance(shape, Sphere) else (16, 16, 12) if isinstance(shape, Cylinder) else 12
    spreads = mass * np.square(high - low) / divisors
    return Inertia(mass, frame @ Pose((low + high) / 2), (*(spreads.sum() - spreads).tolist(), 0.0, 0.0, 0.0))


def _shared_by_volume(shapes: Sequence[Shape], mass: float) -> Inertia:
    volumes = np.array([_filled_volume(shape) for shape in shapes])
    shares = volumes / volumes.sum()
    parts = [inertia_of([shape], mass * share) for shape, share in zip(shapes, shares.tolist(), strict=True)]
    centre, tensor = shares @ np.array([part.at.position for part in parts]), np.zeros((3, 3))
    for part in parts:
        axes, offset = part.at.rotation, part.at.position - centre
        tensor += axes @ part.matrix @ axes.T + part.mass * (offset @ offset * np.eye(3) - np.outer(offset, offset))
    return Inertia(mass, Pose(centre), tuple(tensor[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]].tolist()))


def _filled_volume(shape: Shape) -> float:
    """A shape with no thickness is given a little, so that sheets share a mass by their areas."""
    sides = np.maximum(np.ptp(bounds_of([shape.moved(IDENTITY)]), axis=0), 1e-6)
    fullness = np.pi / 6 if isinstance(shape, Sphere) else np.pi / 4 if isinstance(shape, Cylinder) else 1.0
    return fullness * float(sides.prod())


def weightless_links(description: Description, kinematics: Kinematics) -> list[str]:
    """Those that move and have shapes, but no inertia."""
    moving = (link for link, shapes in description.links.items() if shapes and kinematics.mounts[link][0] != WORLD)
    return [link for link in moving if link not in description.inertias]


def inertia_faults(description: Description, kinematics: Kinematics) -> Iterator[Cause]:
    """Reasons not to plan with these inertias."""
    body_of = {link: mount[0] for link, mount in kinematics.mounts.items() if mount[0] != WORLD}
    inertias = {link: inertia for link, inertia in description.inertias.items() if link in body_of}
    weighed = {body_of[link] for link, inertia in inertias.items() if inertia.mass}
    missing = [link for link in body_of if body_of[link] not in weighed and (description.links[link] or not weighed)]
    if missing:
        message = (
            f"there is no mass for {listed(missing)}; give each an <inertial>, or use with_tool(link=, mass=) on it"
        )
        yield Cause("inertia", message, link=missing[0])
    yield from (fault for fault, _ in _impossible(description, inertias))


def believable_inertias(description: Description, kinematics: Kinematics) -> dict[str, Inertia]:
    """Of an impossible inertia, only the mass stays: if the user gave it, or its place can be believed."""
    believed = dict(description.inertias)
    moving = {link: inertia for link, inertia in believed.items() if kinematics.mounts[link][0] != WORLD}
    for fault, is_placed in _impossible(description, moving):
        inertia = believed.pop(link := str(fault.link))
        if is_placed or inertia.source == "user":
            believed[link] = replace(inertia, tensor=(0.0,) * 6)
    return believed


def _impossible(description: Description, inertias: dict[str, Inertia]) -> Iterator[tuple[Cause, bool]]:
    """Each fault, and whether the link's centre of mass is within the robot's reach all the same."""
    size = sum(np.linalg.norm(joint.origin.position) for joint in description.joints.values())
    size += max(np.linalg.norm(bounds_of(shapes), axis=1).max() for shapes in description.links.values())
    least = _NEGLIGIBLE * sum(inertia.mass for inertia in inertias.values()) * size**2
    for link, inertia in inertias.items():
        low, middle, high = moments = np.linalg.eigvalsh(inertia.matrix)
        stated = f"link {link!r} has the principal moments {', '.join(f'{m:.3g}' for m in moments)} kg m^2"
        offset = float(np.linalg.norm(inertia.at.position))
        is_placed = bool(offset <= _MAX_SPREAD * size)
        if min(low, _LOPSIDED * (low + middle) - high) < -least:
            yield Cause("inertia", f"{stated}, which no real body has; correct its <inertia>", link=link), is_placed
        elif any(description.links.values()) and (
            high + inertia.mass * offset**2 > inertia.mass * (_MAX_SPREAD * size) ** 2 + 10 * least
        ):
            message = (
                f"{stated} and its {inertia.mass:g} kg at {offset:.3g} m from its frame, which is beyond belief in a "
                f"robot of {size:.3g} m; the units are metres and kilograms"
            )
            yield Cause("inertia", message, link=link), is_placed
