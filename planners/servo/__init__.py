"""Following a moving target one proven step at a time."""
