"""The demo's problem: an SO-101 must reach over a wall."""

import numpy as np

from cspace.scene import Scene
from robots.geometry.shapes import Box

SCENE = Scene(
    {
        "table": Box((1.2, 1.2, 0.04), at=(0.2, 0, -0.02)),
        "wall": Box((0.02, 0.20, 0.16), at=(0.26, 0, 0.08)),
    }
)
JOINTS = ("shoulder_lift", "elbow_flex")
START = np.radians([0, -98, 61, 50, 0, 0])
GOAL = np.radians([0, 30, -26, 50, 0, 0])
RESOLUTION = np.radians(2)
