"""`robots` and `planners` are common names. Importing this fails clearly if a user's own module has taken one."""

import importlib.util
import sys
from pathlib import Path

for _name, _own_file in (("robots", "kinematics.py"), ("planners", "shortening.py")):
    _spec = getattr(sys.modules[_name], "__spec__", None) if _name in sys.modules else importlib.util.find_spec(_name)
    _folders = list(_spec.submodule_search_locations or ()) if _spec else []
    _ours = any((Path(folder) / _own_file).exists() and (Path(folder) / "py.typed").exists() for folder in _folders)
    if _spec and not _ours:
        raise ImportError(f"{_spec.origin or _folders[0]} hides cspace's own `{_name}` package; rename it")
