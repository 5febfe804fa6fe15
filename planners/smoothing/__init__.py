"""Making paths shorter and trajectories quicker."""
