"""Planning many problems at once, on threads or on other machines."""
