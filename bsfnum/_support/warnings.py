"""Warn at the user's own line."""

import inspect
import warnings


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn from the nearest frame outside this package, however many calls lie between."""
    frame = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("bsfnum."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
