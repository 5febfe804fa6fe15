"""How earlier versions named a space, so that the proofs and maps that users stored with them still match.

Nothing else in this package knows those rules. `robots.model.earlier_versions` has the ones for robots and shapes.
"""

from dataclasses import replace

from cspace.scene import Scene
from cspace.validation.validator import MotionValidator, Terms, settings_digest
from robots.digests import DIGEST_VERSION
from robots.model.earlier_versions import V0_1, is_named_by, shape_in_0_1

# The defaults of 0.1.0 and 0.2.0, for every robot, in metres.
_MARGIN, _SELF_MARGIN = 0.005, 0.0


def has_terms(validator: MotionValidator, terms: Terms, version: int) -> bool:
    """Whether the same arguments gave these terms in that version of the digests.

    The default margins have changed, so this does not show that an earlier version's motion keeps the present ones.
    """
    if terms == validator.terms:
        return True
    if version == DIGEST_VERSION:
        return False
    given, (robot, scene, *least_margins) = validator.margins, terms
    margins = replace(
        given,
        scene=given.scene if given.is_scene_given else _MARGIN,
        own=given.own if given.is_own_given else _SELF_MARGIN,
        by_default={},
    )
    then = [replace(validator, margins=margins)]
    if version == V0_1:
        shapes = Scene({name: shape_in_0_1(shape) for name, shape in validator.scene.items()})
        held = {name: replace(load, shape=shape_in_0_1(load.shape)) for name, load in validator.held.items()}
        then.append(replace(then[0], scene=shapes, held=held))
    return (
        tuple(least_margins) == margins.least(validator.parts, validator.scene)
        and is_named_by(validator.robot, robot, version)
        and scene in map(settings_digest, then)
    )
