"""What a laboratory knows of an output before it has measured it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Output:
    """A measured output, with its bounds, its scale and the column of its standard errors."""

    name: str
    low: float | None = None
    high: float | None = None
    scale: Literal["auto", "linear", "log"] = "auto"
    error: str | None = None
