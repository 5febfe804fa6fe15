"""Hold every COLLADA file of example-robot-data against assimp's reading of it, through coal.

Only vertices are compared, because coal garbles the faces of some files.
"""

import sys
from pathlib import Path

import coal
import numpy as np
from scipy.spatial import KDTree

import robots
from benchmarks.oracle import example_robots

# Assimp works in single precision.
TOLERANCE = 1e-5


def collada_files() -> list[Path]:
    return sorted(path for path in example_robots().rglob("*") if path.suffix.lower() == ".dae")


def farthest_lost_vertex(path: Path) -> float:
    """The greatest distance from a vertex of assimp's to the nearest of ours, as a fraction of the mesh's reach."""
    mesh = robots.Mesh(path)
    theirs = np.array(coal.MeshLoader().load(str(path)).vertices())
    return float(KDTree(mesh.vertices[np.unique(mesh.faces)]).query(theirs)[0].max() / np.abs(theirs).max())


def main() -> None:
    gaps = {path: farthest_lost_vertex(path) for path in collada_files()}
    lost = {path: gap for path, gap in gaps.items() if gap > TOLERANCE}
    for path, gap in lost.items():
        print(f"{path.relative_to(example_robots())}: {gap:.3g}")
    print(f"{len(gaps) - len(lost)} of {len(gaps)} files keep every vertex; the worst gap is {max(gaps.values()):.2g}")
    sys.exit(bool(lost))


if __name__ == "__main__":
    main()
