"""Making a `Robot`: from a file, from other robots, or from a few numbers."""
