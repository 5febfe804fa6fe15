"""Jobs that plan and move."""
