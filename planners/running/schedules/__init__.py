"""Running a schedule: a loop for each arm, which keeps to its interlocks."""
