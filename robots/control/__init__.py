"""Playing trajectories on drivers."""
