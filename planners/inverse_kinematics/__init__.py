"""From goals for the tool to joint values."""
