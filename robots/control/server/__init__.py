"""A driver and its control loop in a process of their own."""
