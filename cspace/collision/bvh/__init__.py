"""Building bounding-volume hierarchies."""
