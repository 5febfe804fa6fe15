"""Where over a table a Panda's hand can go, and from how many directions. It draws reachability.png."""

import numpy as np
from matplotlib.figure import Figure

import cspace
import planners
import robots

table = cspace.Box((2, 2, 0.04), at=(0, 0, -0.03))
space = cspace.Space(robots.load("panda"), {"table": table, "post": cspace.Box((0.1, 0.1, 0.6), at=(0.4, 0.3, 0.3))})
steps, directions = np.linspace(-0.9, 0.9, 31), [(0, 0, -1), (1, 0, -1), (-1, 0, -1), (0, 1, -1), (0, -1, -1)]
goals = [planners.PoseGoal((x, y, 0.1), direction=way) for y in steps for x in steps for way in directions]
solved = planners.ik_many(space, goals).solved.reshape(len(steps), len(steps), -1)

figure = Figure(layout="constrained")
axes = figure.subplots(subplot_kw={"aspect": 1, "xlabel": "x (m)", "ylabel": "y (m)", "title": "10 cm above the base"})
figure.colorbar(axes.pcolormesh(steps, steps, solved.sum(axis=2)), label="Directions reached, of 5")
figure.savefig("reachability.png")
print(f"{solved.mean():.0%} of {solved.size:,} poses can be reached.")
