"""Obstacles on known courses."""
