"""Check the plain numbers that users pass, with errors that name the cause."""

import math
import numbers
from typing import Any


def unwrapped(value: Any) -> object:
    """Give the number in an array or a tensor that has no axes."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def as_count(value: object, name: str, minimum: int = 1) -> int:
    """Check that `value` is an integer, and not a bool, of at least `minimum`."""
    value = unwrapped(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r:.80}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def as_positive(value: object, name: str, *, allow_zero: bool = False) -> float:
    """Check that `value` is a finite number above zero."""
    value = unwrapped(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r:.80}")
    if not 0 <= float(value) < math.inf or not (value or allow_zero):
        kind = "non-negative" if allow_zero else "positive"
        raise ValueError(f"{name} must be finite and {kind}, not {value}")
    return float(value)


def as_level(level: float) -> float:
    """Check the coverage of an interval or set."""
    if as_positive(level, "level") >= 1:
        raise ValueError(f"level must be a coverage between 0 and 1, like 0.9, not {level}")
    return float(level)


def as_batch_size(n: object, pool: int) -> int:
    """Check the number of picks against the size of the pool."""
    count = as_count(n, "n")
    if count > pool:
        raise ValueError(f"n={count} exceeds the pool of {pool} candidates; lower n or add more")
    return count


def require_type(value: object, kind: type, name: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
