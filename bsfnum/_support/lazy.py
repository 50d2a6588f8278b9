"""Import a package's public names on first use."""

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from typing import Any


def import_name(package: str, homes: Mapping[str, str], name: str) -> Any:
    """Do the work of a package's `__getattr__`: give a public name, or else a submodule.

    `homes` maps each module, relative to the package, to its names with spaces between them.
    """
    for home, names in homes.items():
        if name in names.split():
            value = getattr(importlib.import_module(home, package), name)
            setattr(sys.modules[package], name, value)
            return value
    is_public = name.isidentifier() and not name.startswith("_")
    if is_public and importlib.util.find_spec(f"{package}.{name}"):
        return importlib.import_module(f"{package}.{name}")
    raise AttributeError(f"module {package!r} has no attribute {name!r}")
