from robots.errors import MotionError


class SpaceError(MotionError, ValueError):
    """A scene, space, path or map cannot be made or used as asked."""
