"""Write docs/api.md, and the list of public names that the tests pin: python -m scripts.api_page"""

import argparse
import dataclasses
import importlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from planners.cli.arguments import parser

PAGE = Path(__file__).parents[1] / "docs/api.md"
PINNED = PAGE.parents[1] / "tests" / "data" / "public_api.txt"
_MODULES = ("robots", "cspace", "planners", "cspace.testing", "robots.conformance")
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
    ]
)
_INTRODUCTION = """# The API

These names, and the `cspace` command's flags, are the public interface. Everything else may change. Units are metres,
radians and seconds. `python -m scripts.api_page` writes this page from the docstrings.
"""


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


def _own_text(thing: Any) -> str:
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if dataclasses.is_dataclass(thing) and text.startswith(f"{getattr(thing, '__name__', '')}(") else text


def _members(kind: type) -> Iterator[tuple[str, str]]:
    members: dict[str, tuple[str, str]] = {}
    # What all errors have is listed once, with their root.
    bases = [kind] if issubclass(kind, Exception) else reversed(kind.__mro__)
    for base in (base for base in bases if base.__module__.partition(".")[0] in _MODULES):
        for name in (*inspect.get_annotations(base), *vars(base)):
            member = vars(base).get(name)
            if name.startswith("_") and name != "__call__":
                continue
            if inspect.isfunction(member) or isinstance(member, classmethod):
                members[name] = name + _signature(getattr(base, name)), _own_text(getattr(base, name))
            else:
                members[name] = name, _own_text(member) if hasattr(member, "__set_name__") else ""
    yield from members.values()


def public_names() -> Iterator[tuple[str, str, str, list[tuple[str, str]]]]:
    """Each name's module, signature and text, and the same two for each of its members."""
    seen: dict[Any, str] = {}
    for module in map(importlib.import_module, _MODULES):
        for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
            thing, is_class = getattr(module, name), name[0].isupper()
            if seen.setdefault(thing, module.__name__) != module.__name__:
                yield module.__name__, name, f"The same as `{seen[thing]}.{name}`.", []
                continue
            bare = is_class and (
                name in _RECEIVED
                or issubclass(thing, Exception)
                or inspect.isabstract(thing)
                or getattr(thing, "_is_protocol", False)
            )
            members = list(_members(thing)) if is_class else []
            yield module.__name__, name + ("" if bare else _signature(thing)), _own_text(thing), members


def page() -> str:
    parts, current = [_INTRODUCTION], ""
    for module, signature, text, members in public_names():
        if module != current:
            current = module
            parts.append(f"## {module}\n")
        parts += [f"### `{signature}`\n", *[f"{text}\n"] * bool(text)]
        if plain := [f"`{member}`" for member, about in members if not about]:
            parts.append(f"Has {', '.join(plain)}.\n")
        if listing := [f"- `{member}`: {' '.join(about.split())}\n" for member, about in members if about]:
            parts.append("".join(listing))
    return "\n".join(parts)


def _commands(top: argparse.ArgumentParser, prefix: str) -> Iterator[str]:
    words = [action.option_strings[-1] if action.option_strings else action.dest.upper() for action in top._actions]
    yield " ".join([prefix, *words[1:]])
    for action in top._actions:
        for name, below in action.choices.items() if isinstance(action.choices, dict) else ():
            yield from _commands(below, f"{prefix} {name}")


def public_lines() -> Iterator[str]:
    for module, signature, _, members in public_names():
        yield f"{module}.{signature}"
        yield from (f"{module}.{signature.partition('(')[0]}.{member}" for member, _ in members)
    yield from _commands(parser(), "cspace")


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in public_lines()), encoding="utf-8")
    PAGE.write_text(page(), encoding="utf-8")
