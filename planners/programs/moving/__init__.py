"""Planning among obstacles on known courses."""
