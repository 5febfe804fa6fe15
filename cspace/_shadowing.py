"""`robots` and `planners` are common names. Importing this fails clearly if a user's own module has taken one."""

import importlib.util
import sys
from pathlib import Path

# The three packages are installed together, so the other two lie beside this one.
_HOME = Path(__file__).resolve().parents[1]

for _name in ("robots", "planners"):
    _spec = getattr(sys.modules[_name], "__spec__", None) if _name in sys.modules else importlib.util.find_spec(_name)
    _folders = list(_spec.submodule_search_locations or ()) if _spec else []
    if _spec and _HOME / _name not in (Path(folder).resolve() for folder in _folders):
        raise ImportError(f"{_spec.origin or _folders[0]} hides cspace's own `{_name}` package; rename it")
