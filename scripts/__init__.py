"""Programs that write the bundled robots."""
