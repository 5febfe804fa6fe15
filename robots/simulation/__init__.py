"""A MuJoCo simulation that someone else runs: its joints, its controls and its objects."""
