"""What is asked for: goals, the joints that may move, a deadline; and checking those before any search."""
