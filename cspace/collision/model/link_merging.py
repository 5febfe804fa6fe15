"""Checking the links of one rigid body as a single part. A gripper of ten links then costs one test."""

from collections.abc import Iterable, Sequence

import numpy as np

from robots.values import IntArray

Schedule = dict[str, IntArray]


def schedule_of(parts: Iterable[int], pairs: Iterable[int]) -> Schedule:
    """The fields of a `CollisionModel` that say what a batch check goes through."""
    return {"checked_parts": np.array(list(parts)[::-1], np.int32), "checked_pairs": np.array(list(pairs), np.int32)}


def merge_links(
    bodies: Sequence[int], pairs: Sequence[tuple[int, int]], margins: Sequence[float]
) -> tuple[list[list[int]], dict[tuple[int, int], int], Schedule]:
    """Parts to add, each a list of links; pairs to add, each with one that it stands for; and a schedule for them.

    `margins` are those of the first pairs, which can meet. Links are merged only if they keep the very same margins
    from the very same links, so no check is gained or lost.
    """
    partners: list[set[tuple[int, float]]] = [set() for _ in bodies]
    for (a, b), margin in zip(pairs, margins, strict=False):
        partners[a].add((b, margin))
        partners[b].add((a, margin))
    alike: dict[tuple[int, frozenset[tuple[int, float]]], list[int]] = {}
    for link, body in enumerate(bodies):
        alike.setdefault((body, frozenset(partners[link])), []).append(link)
    assemblies = [members for members in alike.values() if len(members) > 1]
    part_of = list(range(len(bodies)))
    for number, members in enumerate(assemblies, start=len(bodies)):
        for link in members:
            part_of[link] = number
    joint_pairs: dict[tuple[int, int], int] = {}
    plain_pairs = []
    for number, (a, b) in enumerate(pairs[: len(margins)]):
        if (part_of[a], part_of[b]) == (a, b):
            plain_pairs.append(number)
        elif (part_of[b], part_of[a]) not in joint_pairs:
            joint_pairs[part_of[a], part_of[b]] = number
    checked_pairs = [*plain_pairs, *range(len(pairs), len(pairs) + len(joint_pairs))]
    # A schedule runs backwards from the far end of the arm, which is the likeliest to hit something.
    return assemblies, joint_pairs, schedule_of(dict.fromkeys(part_of), checked_pairs)
