"""Reading MoveIt's planning scenes."""
