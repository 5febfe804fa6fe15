"""Configuration space on a grid, and exact obstacles in the plane."""
