"""The pictures' colours, and the direction from which flat pictures see a scene."""

import numpy as np

ARM_COLOURS = ("#4a6fa5", "#8fb0dd")
GOAL_COLOUR, GREY, RED = "#2f9e44", "#9aa0a6", "#e00000"
ROUTE_COLOUR, TREE_COLOUR, TRACE_COLOUR = "#14409c", "#4c9be8", "#141414"
ASKED_COLOUR, NEAREST_COLOUR = "#f08c00", "#c2255c"
SELECTED_COLOUR, CONSTRAINT_COLOUR, GAVE_WAY_COLOUR = "#7048e8", "#0c8599", "#e8590c"
COURSE_COLOUR, LOCKED_COLOUR = "#862e9c", "#e0685c"
# From the front, a little to one side and above: the direction to the viewer, and the rows right and up.
TOWARDS = np.array([0.80, 0.42, 0.43]) / np.linalg.norm([0.80, 0.42, 0.43])
_RIGHT = np.cross((0, 0, 1), TOWARDS) / np.hypot(*TOWARDS[:2])
OBLIQUE = np.array([_RIGHT, np.cross(TOWARDS, _RIGHT)])
