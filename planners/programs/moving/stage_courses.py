"""What the moving obstacles of a new scene mean for each stretch of a program."""

from cspace.moving.crashes import Since, first_crash
from cspace.moving.traffic import Traffic
from cspace.space import Space
from cspace.validation.violations import Violation
from planners.programs.moving.scheduling import frames_of
from planners.programs.program import Program, Stretch, first_space, in_order
from planners.programs.steps.edit_scene import EditScene
from robots.geometry.moving import Moving


class StageCourses:
    """As `StageSpaces`: all comes from the `world`, but for what the program has picked up, added or removed by then.

    Ask about the stretches in their order.
    """

    def __init__(self, world: Space, program: Program) -> None:
        self._world, self._first, steps = world, first_space(program), [one.step for one in program.steps]
        self._edits = {step.end_mark: step.shapes for step in steps if isinstance(step, EditScene)}
        self._own = {name for step in steps for name in step.obstacles if name not in world.scene}
        self._picked = {name for step in steps if not isinstance(step, EditScene) for name in step.obstacles}
        # The courses on the program's own clock, what has stood beside them, and when each was last met by a goal.
        self._courses, self._history = dict(world.scene.moving), list[Since]()
        self._met = {
            name: one.end_time
            for one in in_order(program)
            for name in frames_of(one.step)
            if name in one.space.scene.moving
        }

    def space_of(self, stretch: Stretch, still: Space, start: float) -> Space:
        """With time zero at `start`, when the stretch is played."""
        for part in stretch.parts:
            self._own.update(
                [part.grip.obstacle] if part.grip else [], *(self._edits.get(n, ()) for n, _ in part.marks)
            )
            for shapes in (self._edits.get(name, {}) for name, _ in part.marks):
                self._courses |= {name: one for name, one in shapes.items() if isinstance(one, Moving)}
        moving = {name: one.after(start) for name, one in self._world.scene.moving.items() if name not in self._own}
        for name in self._own.intersection(stretch.space.scene.moving):
            moving[name] = stretch.space.scene.moving[name].after(max(start - stretch.start, 0.0))
        allow = [*self._world.allow, *(pair for pair in stretch.space.allow if self._own.intersection(pair))]
        self._history.append(Since(start, Traffic(still, {name: self._courses[name] for name in moving}, allow)))
        return Traffic(still, moving, allow).space_at(0.0)

    def crashes(self, end: float) -> list[Violation]:
        """Once all stretches have been asked about: of what the program picks, places or meets."""
        untils = sorted((self._met | dict.fromkeys(self._picked, end)).items())
        return list(filter(None, (first_crash(self._history, name, until) for name, until in untils)))

    def missed_grasp(self, stretch: Stretch) -> Violation | None:
        """If the object is not on the course that its grasp was planned for."""
        if not any(segment.kind == "grasp" for segment in stretch.motion.segments):
            return None
        for name in sorted(self._picked - self._own):
            if self._world.scene.moving.get(name) != self._first.scene.moving.get(name):
                message = f"{name!r} is not on the course that its grasp was planned for; plan again"
                return Violation("collision", message, obstacle=name, time=0.0)
        return None
