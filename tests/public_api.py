"""The list of public names that the tests pin. `python -m tests.public_api` writes it again."""

import argparse
import importlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from planners.cli.arguments import parser
from planners.programs.step import Step

PINNED = Path(__file__).parent / "data" / "public_api.txt"
_MODULES = ("robots", "cspace", "planners", "cspace.testing", "robots.conformance", "robots.ros")
# The library makes these, so their constructors are not part of the API.
_RECEIVED = frozenset(
    [
        "Robot",
        "Shape",
        "Trajectory",
        "Proof",
        "Gripper",
        "Grip",
        "Report",
        "FlightLog",
        "Contact",
        "Map",
        "Solution",
        "Verdict",
        "PickPlan",
        "PickReport",
        "Touch",
        "Program",
    ]
)


class _Named:
    """Shows a default that is a function or a module by its name."""

    def __init__(self, value: Any) -> None:
        self._name = value.__name__

    def __repr__(self) -> str:
        return str(self._name)


def _signature(function: Any) -> str:
    parameters = [
        parameter.replace(
            annotation=parameter.empty,
            default=_Named(parameter.default)
            if inspect.isfunction(parameter.default) or inspect.ismodule(parameter.default)
            else parameter.default,
        )
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


def _members(kind):
    if issubclass(kind, Step):
        # Its methods are for `plan_program` to call. Users read back only what they gave it.
        given = {*inspect.signature(kind).parameters, *inspect.signature(Step).parameters}
        return sorted(given & {name for base in kind.__mro__ for name in inspect.get_annotations(base)})
    members = {}
    # What all errors have is listed once, with their root.
    bases = [kind] if issubclass(kind, Exception) else reversed(kind.__mro__)
    for base in (base for base in bases if base.__module__.partition(".")[0] in _MODULES):
        for name in (*inspect.get_annotations(base), *vars(base)):
            member = vars(base).get(name)
            if not name.startswith("_") or name == "__call__":
                is_method = inspect.isfunction(member) or isinstance(member, classmethod)
                members[name] = name + (_signature(getattr(base, name)) if is_method else "")
    return members.values()


def public_names():
    """Each name in full, what it stands for, and whether that has come before under another name."""
    seen = set()
    for module in map(importlib.import_module, _MODULES):
        for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
            thing = getattr(module, name)
            yield f"{module.__name__}.{name}", thing, thing in seen
            seen.add(thing)


def _commands(top: argparse.ArgumentParser, prefix: str) -> Iterator[str]:
    words = [action.option_strings[-1] if action.option_strings else action.dest.upper() for action in top._actions]
    yield " ".join([prefix, *words[1:]])
    for action in top._actions:
        for name, below in action.choices.items() if isinstance(action.choices, dict) else ():
            yield from _commands(below, f"{prefix} {name}")


def public_lines():
    for name, thing, is_alias in public_names():
        is_class = inspect.isclass(thing)
        is_bare = is_class and (
            thing.__name__ in _RECEIVED
            or issubclass(thing, Exception)
            or inspect.isabstract(thing)
            or getattr(thing, "_is_protocol", False)
        )
        yield name + ("" if is_alias or is_bare else _signature(thing))
        yield from (f"{name}.{member}" for member in (_members(thing) if is_class and not is_alias else ()))
    yield from _commands(parser(), "cspace")


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in public_lines()), encoding="utf-8")
