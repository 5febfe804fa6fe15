"""What a tool path does with its spare joints and its tolerances."""
