"""Match the columns of DataFrames, anywhere in a tree of inputs, to those that were fitted."""

from collections.abc import Mapping, Sequence
from typing import Any

ATTRIBUTE = "fitted_columns"  # of a network that a method has drawn


def column_names(x: Any) -> list[list[str]]:
    """List the columns of each DataFrame whose columns have names."""
    if isinstance(x, Mapping | tuple):
        parts = x.values() if isinstance(x, Mapping) else x
        return [names for part in parts for names in column_names(part)]
    names = [*getattr(x, "columns", ())]
    return [names] if names and all(isinstance(each, str) for each in names) else []


def in_order(x: Any, fitted: Sequence[list[str]], name: str = "X") -> Any:
    """Give each DataFrame the columns of the fitted one that it is most like."""
    if not fitted:
        return x
    if isinstance(x, Mapping):
        return {key: in_order(part, fitted, name) for key, part in x.items()}
    if isinstance(x, tuple):
        return tuple(in_order(part, fitted, name) for part in x)
    if not hasattr(x, "columns") or [*x.columns] in fitted:
        return x
    own = {*x.columns}
    wanted = max(fitted, key=lambda names: (own >= {*names}, len(own & {*names})))
    if missing := [each for each in wanted if each not in own]:
        raise ValueError(f"{name} lacks the column {missing[0]!r}, which the fit had")
    return x[wanted]
