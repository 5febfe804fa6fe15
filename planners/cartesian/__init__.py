"""Moving the tool along a given path."""
