"""What a laboratory knows of an output before it has measured it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from bsfnum.campaign.record.readings import Reading
from bsfnum.design import Design
from bsfnum.design.factor import as_real
from bsfnum.tables.table import as_names, shown

_SCALES = ("auto", "linear", "log")


@dataclass(frozen=True)
class Output:
    """A measured output, with what you know of it. It goes in `outputs=`, beside plain names.

    Limits such as ">500", and passes and fails, need no declaration: just tell them.

    Args:
        name: Its column.
        low: The least that it can be. A result below that is kept, and named in the receipt.
        high: The most that it can be.
        scale: "linear" or "log" fixes the scale on which it is modelled, and "auto" leaves that to
            the results. A "log" output refuses a result of zero or less.
        error: The column that holds each result's standard error, in the output's own units.

    Examples:
        >>> from bsfnum import Campaign, Output, Range
        >>> outputs = [Output("yield", 0, 100, error="yield se"), "life"]
        >>> campaign = Campaign(Range("temp", 40, 120), outputs=outputs)
        >>> campaign.tell({"temp": 80, "yield": 71.5, "yield se": 0.4, "life": ">500"}).added
        [0]
        >>> campaign.to_frame().to_dict("records")
        [{'point_id': 0, 'temp': 80.0, 'yield': 71.5, 'yield se': 0.4, 'life': '>500'}]
    """

    name: str
    low: float | None = None
    high: float | None = None
    scale: Literal["auto", "linear", "log"] = "auto"
    error: str | None = None

    def __post_init__(self) -> None:
        as_names([self.name], "outputs")
        for end in "low", "high":
            value = getattr(self, end)
            if value is not None:
                object.__setattr__(self, end, as_real(value, f"{end} of {self.name!r}"))
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError(
                f"low of {self.name!r} must be below high, but they are {shown(self.low)} and "
                f"{shown(self.high)}"
            )
        if self.scale not in _SCALES:
            raise ValueError(
                f"scale of {self.name!r} must be 'auto', 'linear' or 'log', not {self.scale!r:.80}"
            )
        if self.scale == "log":
            self._require_positive_bounds()
        if self.error is not None:
            if not isinstance(self.error, str):
                raise TypeError(
                    f"error of {self.name!r} must name the column that holds its standard errors, "
                    f"not be {self.error!r:.80}"
                )
            as_names([self.name, self.error], "an output and its error column")

    def _require_positive_bounds(self) -> None:
        cause = f"{self.name!r} is on a log scale, so"
        if self.low is not None and self.low < 0:
            raise ValueError(f"{cause} its low must be at least 0, not {shown(self.low)}")
        if self.high is not None and self.high <= 0:
            raise ValueError(f"{cause} its high must be above 0, not {shown(self.high)}")

    @property
    def bounds_text(self) -> str:
        if self.low is None:
            return "no bounds" if self.high is None else f"at most {shown(self.high)}"
        if self.high is None:
            return f"at least {shown(self.low)}"
        return f"from {shown(self.low)} to {shown(self.high)}"

    @property
    def declarations(self) -> list[str]:
        """What has been said of it, in words."""
        texts = []
        if self.low is not None or self.high is not None:
            texts.append(self.bounds_text)
        if self.scale != "auto":
            texts.append(f"on a {self.scale} scale")
        if self.error is not None:
            texts.append(f"with standard errors in {self.error!r}")
        return texts

    @property
    def may_be_pass_fail(self) -> bool:
        """Whether passes and fails would fit what has been said of it."""
        bounds_fit = self.low in (None, 0) and self.high in (None, 1)
        return bounds_fit and self.scale != "log" and self.error is None

    def rules_out(self, reading: Reading) -> bool:
        """Tell whether a result is outside the bounds, wherever beyond its limit it may be."""
        above = self.high is not None and reading.value > self.high and reading.censoring >= 0
        below = self.low is not None and reading.value < self.low and reading.censoring <= 0
        return above or below


OutputsLike = str | Output | Iterable[str | Output]


def checked_outputs(design: Design, outputs: OutputsLike) -> tuple[Output, ...]:
    """Read names and `Output`s, whose columns share a table with the settings."""
    if isinstance(outputs, str | Output):
        outputs = [outputs]
    if isinstance(outputs, set | frozenset | Mapping) or not isinstance(outputs, Iterable):
        raise TypeError(f"outputs must be a list of names and Outputs, not {outputs!r:.80}")
    checked = tuple(each if isinstance(each, Output) else Output(each) for each in outputs)
    if not checked:
        raise ValueError("outputs is empty; name at least one")
    names = as_names([each.name for each in checked], "outputs")
    as_names(design.names + names, "the names of factors and outputs")
    require_free_error_columns(checked, design.names)
    return checked


def plain_outputs(names: Iterable[str] | None) -> tuple[Output, ...] | None:
    """Give outputs of which only the names are known, if there are any."""
    return tuple(map(Output, names or ())) or None


def require_free_error_columns(outputs: tuple[Output, ...], taken: Iterable[str]) -> None:
    """Refuse an error column that has the name of an output, of another, or of one `taken`."""
    errors = [each.error for each in outputs if each.error is not None]
    if errors:
        names = [*taken, *(each.name for each in outputs), *errors]
        as_names(names, "the names of factors, outputs and error columns")
