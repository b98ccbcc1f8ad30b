"""This module reads a spreadsheet's sheets as rows of cells."""

import re
import zipfile
import zlib
from datetime import timedelta
from functools import reduce
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from ...edge import InputError
from . import limits


def read_sheets(path: Path) -> dict[str, list[list[Any]]]:
    try:
        _check_cells(path)
        with CalamineWorkbook.from_path(path) as book:
            return {name: _rows(book, name) for name in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise OSError(error) from error


def cell_text(value: object) -> str | None:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value) or None


def _check_cells(path: Path) -> None:
    """Refuse a huge workbook. One stray cell in a far corner makes a sheet that large in memory."""
    if not zipfile.is_zipfile(path):
        return
    cells = 0
    with zipfile.ZipFile(path) as book:
        for part in book.infolist():
            with book.open(part) as file:
                corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', file.read(4096))
            letters, rows = corner.groups() if corner else (b"", b"0")
            width = reduce(lambda number, letter: 26 * number + letter - ord("@"), letters, 0)
            cells += max(width * int(rows), part.file_size // 100)
    if cells > limits.MAX_WORKBOOK_CELLS:
        raise InputError(
            f"{path} spans {cells:,} cells, and the limit for a workbook is "
            f"{limits.MAX_WORKBOOK_CELLS:,}; delete stray cells, or save it as CSV"
        )


def _rows(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """Return a sheet's rows. A cell merged downwards, such as a player's name, is in each row."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows
