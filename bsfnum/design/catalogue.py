"""Find the factors of a table of settings."""

import base64
import zlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from bsfnum._support.arrays import Floats
from bsfnum.design.amounts import sum_slack
from bsfnum.design.choice import Choice
from bsfnum.design.factor import Factor
from bsfnum.design.mixture import Mixture
from bsfnum.design.range import Range
from bsfnum.tables.table import ID, Table, TableLike, as_names, fold, is_table

MAX_ROWS = 1_000_000
HAS_A_SPACE = "space= is for a catalogue of Points; this domain already has its own"
_DECADES = 100  # the least ratio of its ends at which a column may be logarithmic
_USE_FROM_TABLE = "for other settings, use Design.from_table(table), whose mixture= names any parts"


def as_catalogue(table: TableLike, max_columns: int) -> Table:
    """Read the columns of settings, which an index and a column of IDs are not."""
    if not is_table(table):
        raise TypeError(f"a catalogue must be a DataFrame, not {type(table).__name__}")
    if not isinstance(table, Mapping) and hasattr(table, "rename_axis"):
        require_size(len(table), len(table.columns), max_columns + 2)
        table = table.rename_axis(index=[None] * table.index.nlevels)
    read = Table.of(table, "the catalogue")
    kept = [k for k, n in enumerate(read.names) if fold(n) != ID and not n.startswith("Unnamed: ")]
    require_size(len(read), len(kept), max_columns)
    names = as_names([read.names[k] for k in kept], "the catalogue's columns")
    return Table(names, tuple(read.columns[k] for k in kept), read.rows, read.title)


def require_size(rows: int, columns: int, max_columns: int) -> None:
    if not rows or not columns:
        raise ValueError("the catalogue is empty")
    if rows > MAX_ROWS:
        raise ValueError(
            f"the catalogue has {rows:,} rows, above {MAX_ROWS:,}; pass a sample of it"
        )
    if columns > max_columns:
        raise ValueError(f"the catalogue has {columns} columns, which is too many factors")


def require_mixture(table: Table) -> None:
    """Refuse a table whose columns are not all parts: its sums must vary less than any of them."""
    try:
        amounts = np.nan_to_num(np.column_stack([table.numbers(name) for name in table.names]))
    except ValueError as error:
        raise ValueError(f"{error}. Campaign(table) takes a mixture; {_USE_FROM_TABLE}") from None
    sums, spreads = amounts.sum(axis=1), np.ptp(amounts, axis=0)
    slack = sum_slack(len(table.names)) * np.median(sums)
    # A trace may vary less than the others' rounding, unless it is all that makes the sums vary.
    alone = np.ptp(sums[:, None] - amounts, axis=0) < np.ptp(sums) / 4
    steadier = (
        (spreads > 0) & (spreads < 2 * np.ptp(sums)) & (alone | (amounts.max(axis=0) > slack))
    )
    if np.abs(sums - np.median(sums)).max() > slack or (
        np.ptp(sums) > 1e-6 * sums.max() and steadier.any()
    ):
        raise ValueError(
            f"the catalogue's rows have no common sum: they add up to between {sums.min():.6g} and "
            f"{sums.max():.6g}. Campaign(table) takes a mixture; {_USE_FROM_TABLE}"
        )


def factors_of(table: Table, mixture: Iterable[str] | None) -> tuple[list[Factor], Floats]:
    """Give the factors, in the table's order, and its settings."""
    parts = () if mixture is None else as_names(mixture, "mixture")
    table = table.spelt_as(parts)
    table.require(parts)
    factors: list[Factor] = []
    for name in table.names:
        if name not in parts:
            factors.append(_factor(table, name))
        elif not any(isinstance(factor, Mixture) for factor in factors):
            factors.append(_mixture(table, parts))
    return factors, np.hstack([each.checked(each.read(table), table.where) for each in factors])


def _mixture(table: Table, parts: Sequence[str]) -> Mixture:
    sums = sum(np.nan_to_num(table.numbers(name)) for name in parts)
    middle = float(np.median(sums))
    if middle <= 0:
        raise ValueError(f"the catalogue's parts {list(parts)} sum to {middle:.6g} in most rows")
    # The total is the roundest number among the usual sums.
    spread = min(np.ptp(sums), 0.005 * middle) + 1e-7 * middle
    totals = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return Mixture(parts, total=next(each for each in totals if abs(each - middle) <= spread))


def _factor(table: Table, name: str) -> Factor:
    if table[name].dtype == object:
        options = [each for each in dict.fromkeys(table[name].tolist()) if each is not None]
        if any(isinstance(option, str | bool | np.bool_) for option in options):
            return Choice(name, options)
    if not table.filled(name).any():
        raise ValueError(f"the catalogue's column {name!r} is blank; drop it")
    values = np.unique(table.numbers(name)[table.filled(name)])
    low, high, middle = values[0], values[-1], np.median(values)
    # The scale is the one on which the middle value is nearer to half way.
    log = 0 < low <= high / _DECADES and abs(np.log(middle / low) / np.log(high / low) - 0.5) < abs(
        (middle - low) / (high - low) - 0.5
    )
    return Range(name, low, high, log=bool(log))


def packed(settings: Floats) -> str:
    """Give settings as text. Column after column, they compress well."""
    return base64.b64encode(zlib.compress(settings.astype("<f8").tobytes("F"), level=1)).decode()


def unpacked(text: str, width: int) -> Floats:
    values = np.frombuffer(zlib.decompress(base64.b64decode(text)), "<f8")
    return np.ascontiguousarray(values.reshape(width, -1).T)
