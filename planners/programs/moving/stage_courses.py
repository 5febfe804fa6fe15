"""What the moving obstacles of a new scene mean for each stretch of a program."""

from cspace.moving.traffic import Traffic
from cspace.space import Space
from cspace.validation.violations import Violation
from planners.programs.program import Program, Stretch, first_space
from planners.programs.steps.edit_scene import EditScene


class StageCourses:
    """As `StageSpaces`: all comes from the `world`, but for what the program has picked up, added or removed by then.

    Ask about the stretches in their order.
    """

    def __init__(self, world: Space, program: Program) -> None:
        self._world, self._first, steps = world, first_space(program), [one.step for one in program.steps]
        self._edits = {step.end_mark: step.obstacles for step in steps if isinstance(step, EditScene)}
        self._own = {name for step in steps for name in step.obstacles if name not in world.scene}
        self._picked = {name for step in steps if not isinstance(step, EditScene) for name in step.obstacles}

    def space_of(self, stretch: Stretch, still: Space, start: float) -> Space:
        """With time zero at `start`, when the stretch is played."""
        for part in stretch.parts:
            self._own.update(
                [part.grip.obstacle] if part.grip else [], *(self._edits.get(n, ()) for n, _ in part.marks)
            )
        moving = {name: one.after(start) for name, one in self._world.scene.moving.items() if name not in self._own}
        for name in self._own.intersection(stretch.space.scene.moving):
            moving[name] = stretch.space.scene.moving[name].after(max(start - stretch.start, 0.0))
        allow = [*self._world.allow, *(pair for pair in stretch.space.allow if self._own.intersection(pair))]
        return Traffic(still, moving, allow).space_at(0.0)

    def missed_grasp(self, stretch: Stretch) -> Violation | None:
        """If the object is not on the course that its grasp was planned for."""
        if not any(segment.kind == "grasp" for segment in stretch.motion.segments):
            return None
        for name in sorted(self._picked - self._own):
            if self._world.scene.moving.get(name) != self._first.scene.moving.get(name):
                message = f"{name!r} is not on the course that its grasp was planned for; plan again"
                return Violation("collision", message, obstacle=name, time=0.0)
        return None
