"""xlsx, CSV and TSV files as people save them, in and out."""

from bsfnum.spreadsheets.grids import Percent
from bsfnum.spreadsheets.reading import read_table
from bsfnum.spreadsheets.writing import Style, write_table

__all__ = ["Percent", "Style", "read_table", "write_table"]
