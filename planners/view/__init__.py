"""Pictures of arms and their motions."""
