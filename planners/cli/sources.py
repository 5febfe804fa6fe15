"""The robot, or the problem file, that a command is given."""

import argparse
from dataclasses import replace
from typing import Any

from planners.problems.options import read_torque
from planners.problems.problem import Problem, is_problem_file, read_source
from robots.errors import ModelError, listed


def load_keywords(options: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `robots.load` that the options give."""
    keywords = {
        "srdf": options.srdf,
        "limits": options.limits,
        "package_paths": options.package_path,
        "xacro_args": dict(options.xacro_arg),
    }
    return {name: value for name, value in keywords.items() if value}


def with_given_torque(problem: Problem, options: argparse.Namespace) -> Problem:
    """`--torque` outranks the file's."""
    if options.torque is None:
        return problem
    return replace(problem, options=problem.options | {"torque": read_torque(options.torque)})


def problem_from(source: str, options: argparse.Namespace) -> Problem:
    keywords = load_keywords(options)
    if keywords and is_problem_file(source):
        raise ModelError(
            f"the options for a robot cannot be used with {source}; put {listed(keywords)} under its 'robot'"
        )
    return read_source(source, **keywords)
