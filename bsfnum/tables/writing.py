"""Write tables in which text stays text."""

import io
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bsfnum._files.storage import PathLike
from bsfnum.tables.table import escaped

if TYPE_CHECKING:
    from pandas import DataFrame


class Style(NamedTuple):
    """How a column looks in a workbook.

    Attributes:
        role: "input" cells are marked, and "hint" cells are grey.
        options: What its cells offer in a list.
    """

    role: str = ""
    options: tuple[str, ...] = ()


def write_table(
    frame: "DataFrame", path: PathLike, styles: Mapping[str, Style] | None = None
) -> bytes:
    """Give the bytes of a file in the format that its name ends in."""
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx":
        return _workbook(frame, styles or {})
    if suffix == ".json":
        return str(frame.to_json(orient="records", date_format="iso", double_precision=15)).encode()
    if suffix not in (".csv", ".tsv"):
        raise ValueError(f"{Path(path).name} must end in .xlsx, .csv, .tsv or .json")
    safe = frame.astype(object).map(lambda c: escaped(c) if isinstance(c, str) else c)
    text: str = safe.rename(columns=escaped).to_csv(
        sep="\t" if suffix == ".tsv" else ",", index=False
    )
    return text.encode("utf-8-sig")  # the mark is how Excel knows the encoding


def _decimals(values: list[Any]) -> int | None:
    """Give the fewest decimals that show a column whole, or else five digits of its least value."""
    sizes = [
        abs(each) for each in values if isinstance(each, float) and math.isfinite(each) and each
    ]
    if not sizes or not 1e-6 <= max(sizes) < 1e12:
        return None
    most = min(9, max(0, 4 - math.floor(math.log10(max(min(sizes), max(sizes) / 100)))))
    return next((k for k in range(most) if all(round(each, k) == each for each in sizes)), most)


def _workbook(frame: "DataFrame", styles: Mapping[str, Style]) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
    from openpyxl.worksheet.datavalidation import DataValidation

    sheet = (book := openpyxl.Workbook()).active
    sheet.title, sheet.freeze_panes, sheet.print_title_rows = "Runs", "B2", "1:1"
    sheet.page_setup.orientation, sheet.page_setup.fitToHeight = "landscape", 0
    sheet.row_dimensions[1].height = 32
    sheet.sheet_properties.pageSetUpPr.fitToPage = True
    marked, boxed = (
        PatternFill("solid", fgColor="FFF8D6"),
        Border(*[Side("thin", color="C8C8C8")] * 4),
    )
    for column, name in enumerate(frame.columns, start=1):
        style, values = (
            styles.get(name, Style()),
            frame[name].astype(object).where(frame[name].notna(), None).tolist(),
        )
        decimals = _decimals(values)
        for row, value in enumerate([name, *values], start=1):
            cell = sheet.cell(row, column)
            if isinstance(value, str) and value:
                cell.value = ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", value)
                cell.data_type, cell.quotePrefix = "s", True  # never a formula, even once edited
                cell.alignment = Alignment("left", indent=1)
            elif value != "":
                cell.value = value
            if row == 1:
                cell.font, cell.fill = (
                    Font("Calibri", 11, bold=True),
                    PatternFill("solid", fgColor="E4E8EE"),
                )
                cell.alignment = Alignment("center", "center", wrap_text=True)
            elif style.role == "input":
                cell.fill, cell.border = marked, boxed
            elif style.role == "hint":
                cell.font = Font("Calibri", 11, color="6B6B6B", italic=True)
            if row > 1 and isinstance(value, float) and decimals is not None:
                cell.number_format = ("0." + "0" * decimals).rstrip(".")
        shown = [f"{v:.{decimals or 0}f}" if isinstance(v, float) else str(v or "") for v in values]
        widest = max(map(len, [*name.split(), *shown, " " * (12 if style.role == "input" else 6)]))
        sheet.column_dimensions[cell.column_letter].width = min(widest + 3, 50)
        if style.options:
            offer = DataValidation("list", f'"{",".join(style.options)}"', allow_blank=True)
            offer.add(f"{cell.column_letter}2:{cell.column_letter}{len(values) + 2}")
            sheet.add_data_validation(offer)
    book.save(data := io.BytesIO())
    return data.getvalue()
