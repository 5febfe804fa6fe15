"""A leader arm that drives a follower."""
