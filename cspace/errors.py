from robots.errors import MotionError


class SpaceError(MotionError, ValueError):
    """A scene, space, path or map cannot be made or used as asked.

    Examples:
        >>> space.attach("tabel", start)
        Traceback (most recent call last):
        cspace.errors.SpaceError: unknown obstacle 'tabel'...
    """
