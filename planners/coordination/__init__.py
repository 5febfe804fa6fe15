"""Arms that work independently: a map of each pair's progress, a route over it, and the interlocks that keep it."""
