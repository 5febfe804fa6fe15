"""How does the arm get there? Search, shortening and timing."""

import lazy_loader

# The public names are in __init__.pyi. Each is imported on first use, so that `cspace --help` need not load numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
