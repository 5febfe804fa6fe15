"""Noticing a scene that the robot cannot meet, as one in millimetres is. Every motion in it would be free."""

import warnings

import numpy as np

from cspace.errors import SpaceError
from cspace.validation.validator import MotionValidator
from robots.errors import ModelWarning, listed
from robots.geometry.bounds import bounds_of
from robots.geometry.compound import parts_of
from robots.geometry.pose import Pose
from robots.geometry.shapes import PointCloud, thinned

# In metres. Ground is wide but thin, and an obstacle of a robot's cell is not both this wide and this thick.
_WIDE, _THICK = 10.0, 1.5
# As multiples of the robot's reach. Something within it, taken as millimetres, lands between these.
_FAR, _TOO_FAR = 50, 2000
# Every new scene is judged, so of a cloud only so many points are.
_POINTS_JUDGED = 300


def check_scene(validator: MotionValidator) -> None:
    """Refuse a scene in which every motion would be free only by a mistake."""
    check_geometry(validator)
    _check_units(validator)


def check_geometry(validator: MotionValidator) -> None:
    if validator.scene and not validator.held and not validator.checker.compiled.moving.any():
        raise SpaceError(
            f"no moving link of {validator.robot.name!r} has collision geometry, so nothing would keep it clear of "
            f"{listed(validator.scene)}; add <collision> elements to its file, or shapes with with_tool(shape, link=)"
        )


def _check_units(validator: MotionValidator) -> None:
    """An obstacle that is also out of reach is refused: it would be missed, and leaving it out loses nothing."""
    checker, suspects, missed = validator.checker, [], []
    if checker.furthest < _WIDE / 2:
        return
    reach = checker.compiled.reach
    for index in np.flatnonzero(checker.extents >= _WIDE / 2).tolist():
        name = checker.obstacle_names[index]
        shape = validator.scene[name]
        if isinstance(shape, PointCloud):
            shape = thinned(shape, slice(None, None, 1 + len(shape.points) // _POINTS_JUDGED))
        sizes = [np.ptp(bounds_of([part.moved(Pose())]), axis=0) for part in parts_of(shape)]
        distance = np.linalg.norm(np.clip(checker.compiled.origin, *bounds_of([shape])) - checker.compiled.origin)
        huge = any(size.max() > max(_WIDE, 10 * reach) and size.min() > _THICK for size in sizes)
        is_far = max(_WIDE, _FAR * reach) < distance < _TOO_FAR * reach and name not in validator.scene.moving
        if huge or is_far:
            suspects.append(name)
            if distance > max(_WIDE, 2 * reach):
                missed.append(name)
    if suspects:
        message = (
            f"obstacles {listed(suspects)} are very large or very far away, for a robot that reaches {reach:.2g} m. "
            "Sizes and positions are in metres: if these are millimetres, divide them by 1000, or scale the mesh"
        )
        if missed:
            raise SpaceError(f"{message}. If not, leave out {listed(missed)}, which it cannot reach")
        warnings.warn(message, ModelWarning, stacklevel=5)
