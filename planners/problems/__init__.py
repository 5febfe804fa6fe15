"""Problem files and arms files."""
