"""The step at which the scene changes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from cspace.scene import Scene
from cspace.space import Space
from planners.errors import PlanningError, prefixed
from planners.goals.ends import RECOVERY_HINT
from planners.programs.choosing.offers import Offer
from planners.programs.options import Options
from planners.programs.step import Here, Part, Step
from planners.smoothing.corner_blending import Leg
from robots.arguments import explains_arguments
from robots.errors import unknown
from robots.geometry.shapes import Shape
from robots.values import assign


@explains_arguments
class EditScene(Step):
    """From here on each name has this shape, or with None is gone, as when a conveyor has brought the next part.

    It tells the planner of a change, and moves nothing itself. The arm stops for it, unless it only adds obstacles
    between two picks.

    Examples:
        >>> steps = [planners.EditScene({"cup": cspace.Sphere(0.05, at=(0, 0.6, 0.1))}), goal]
        >>> "cup" in planners.plan_program(space, start, steps).space.scene
        True
    """

    shapes: Mapping[str, Shape | None]

    def __init__(self, shapes: Mapping[str, Shape | None], *, name: str | None = None) -> None:
        super().__init__(name=name)
        if not isinstance(shapes, Mapping):
            raise PlanningError(f"EditScene takes a mapping of names to shapes or None, not {shapes!r}")
        Scene({name: shape for name, shape in shapes.items() if shape is not None})
        assign(self, shapes=dict(shapes))

    @property
    def lets_pass(self) -> bool:
        return True

    @property
    def obstacles(self) -> Collection[str]:
        return self.shapes.keys()

    def offer(self, here: Here, following: Sequence[Step], before: Offer) -> tuple[Offer, int]:
        space = self._edited(here)
        return replace(before, after=space).then(lambda candidates: candidates.judged_in(space)), 0

    def _edited(self, here: Here) -> Space:
        scene = here.space.scene
        for name, shape in self.shapes.items():
            if name in here.space.held:
                raise PlanningError(f"{name!r} is held; Place it first")
            if shape is None and name not in scene:
                raise PlanningError(f"it removes an {unknown('obstacle', name, scene)}")
            scene = scene.without(name) if shape is None else scene | {name: shape}
        return here.space.with_scene(scene)

    def parts(self, here: Here, options: Options) -> list[Part]:
        edited = replace(here, space=self._edited(here))
        try:
            standing = edited.standing()
        except PlanningError as error:
            if error.obstacle in self.shapes:
                error.args = (f"{str(error).removesuffix(RECOVERY_HINT)}; move the arm clear before this step",)
            raise prefixed("where the arm stands in the new scene", error) from None
        # What is free among more obstacles is free among fewer, so the next step may take in a pick's way out.
        if (before := here.before) and before.straight and here.space.scene.keys().isdisjoint(self.shapes):
            leg, since = Leg(standing, before.leg.radius), (*before.since, before)
            return [Part(leg, edited.space, straight=before.straight, since=since)]
        return [Part(Leg(standing), edited.space)]

    def __repr__(self) -> str:
        return f"EditScene({list(self.shapes)})"
