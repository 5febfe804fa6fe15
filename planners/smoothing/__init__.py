"""Making paths shorter and trajectories faster."""
