"""The typed table, and xlsx, CSV and TSV files as people save them, in and out."""

from bsfnum.tables.grids import Percent
from bsfnum.tables.reading import read_table
from bsfnum.tables.writing import Style, write_table

__all__ = ["Percent", "Style", "read_table", "write_table"]
