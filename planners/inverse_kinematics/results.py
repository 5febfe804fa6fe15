"""What the solvers give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robots.values import BoolArray, FloatArray, IntArray

# Solutions are one if they are in the same cell of a grid that is this many radians wide.
SAME_SOLUTION = 0.01


@dataclass(slots=True)
class IkResult:
    """Configurations, a row each, and what is left of their errors in metres and radians.

    If `solved`, each meets its goal. Otherwise `solve` gives one row, the nearest miss, and `solutions` none.
    """

    solved: bool
    q: FloatArray
    position_errors: FloatArray
    angle_errors: FloatArray
    # For each row, the number of the target that it is for.
    owners: IntArray
    # The solver's steps, over all its attempts.
    iterations: int

    def only(self, rows: IntArray | BoolArray | slice) -> IkResult:
        q, errors = self.q[rows], (self.position_errors[rows], self.angle_errors[rows])
        return IkResult(self.solved and len(q) > 0, q, *errors, self.owners[rows], self.iterations)

    def distinct(self, near: FloatArray, spacing: float = SAME_SOLUTION) -> IkResult:
        """Without repeats for the same target, and nearest first. `near` is one row, or one for each solution."""
        if len(self.q) < 2:
            return self
        order = np.argsort(np.linalg.norm(self.q - near, axis=1), kind="stable")
        cells = np.column_stack([self.owners, np.rint(self.q / spacing).astype(np.int64)])[order]
        # NumPy sorts whole rows several times faster as bytes.
        firsts = np.unique(cells.view(f"V{cells.strides[0]}"), return_index=True)[1]
        return self.only(order[np.sort(firsts)])


def concatenated(results: Sequence[IkResult]) -> IkResult:
    columns = zip(*((one.q, one.position_errors, one.angle_errors, one.owners) for one in results), strict=True)
    q, position_errors, angle_errors, owners = map(np.concatenate, columns)
    return IkResult(len(q) > 0, q, position_errors, angle_errors, owners, sum(one.iterations for one in results))
