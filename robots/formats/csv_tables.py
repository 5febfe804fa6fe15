"""Tables of numbers in CSV, as programs, spreadsheets and people write them."""

import csv
import io
import math
import re
from collections.abc import Callable

import numpy as np

from robots.errors import ModelError
from robots.formats.csv_headers import Column, is_unit, with_unit
from robots.values import FloatArray

_COMMENTS = ("#", "```")


class Table:
    """The header row is the last one before the numbers that `is_header` accepts. A row of units may follow it."""

    def __init__(self, text: str, is_header: Callable[[list[str]], bool], wanted: str) -> None:
        self.headers, rows, self._delimiter = _table(text, is_header)
        if not self.headers:
            raise ModelError(f"no row names {wanted}")
        if rows and all(is_unit(cell) for cell in rows[min(rows)] if cell):
            self.headers = [with_unit(*pair) for pair in zip(self.headers, rows.pop(min(rows)), strict=False)]
        self.rows = rows

    @property
    def numeric(self) -> list[bool]:
        """A column with no name is the row index that pandas writes, and one with no number holds remarks."""
        return [
            bool(header) and any(math.isfinite(_number(cells[index], self._delimiter)) for cells in self.rows.values())
            for index, header in enumerate(self.headers)
        ]

    def values(self, column: Column) -> FloatArray:
        """In SI units."""
        found = np.array([_number(cells[column.place], self._delimiter) for cells in self.rows.values()])
        if not np.isfinite(found).all():
            line = list(self.rows)[np.isfinite(found).argmin()]
            cell, header = self.rows[line][column.place][:40], self.headers[column.place]
            raise ModelError(f"line {line}: {cell!r} in column {header!r} is not a finite number")
        return found / column.per_unit


def _table(text: str, is_header: Callable[[list[str]], bool]) -> tuple[list[str], dict[int, list[str]], str]:
    """The column headers, the rows by line, and the delimiter. Lines before the header row are ignored."""
    last_line = next(
        (line for line in reversed(text.split("\n")) if line.strip() and not line.startswith(_COMMENTS)), ""
    )
    last_line = re.sub(r'"[^"]*"', "", last_line)
    delimiter = next((mark for mark in ";\t" if mark in last_line), ",")
    # NumPy parts its columns by spaces.
    if delimiter not in last_line and " " in last_line.strip():
        delimiter, text = " ", "\n".join(line.strip().replace("# ", "#", 1) for line in text.split("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    headers: list[str] = []
    rows: dict[int, list[str]] = {}
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if not rows and len(cells) > 1 and is_header(names := _headers(cells)):
                headers = names
            elif headers and any(cells) and not _is_comment(cells, delimiter):
                named = max(index for index, header in enumerate(headers) if header) + 1
                if len(cells) < named or any(cells[named:]):
                    raise ModelError(f"it has {len(cells)} values, and there are {named} columns")
                rows[reader.line_num] = cells
    except (csv.Error, ModelError) as error:
        raise ModelError(f"line {reader.line_num}: {error}") from None
    return headers, rows, delimiter


def _headers(cells: list[str]) -> list[str]:
    """NumPy writes its header as a comment."""
    return [cell.removeprefix("'") for cell in (cells[0].lstrip("# "), *cells[1:])]


def _is_comment(cells: list[str], delimiter: str) -> bool:
    """A spreadsheet's #N/A at the start of a row of numbers is not one."""
    return cells[0].startswith(_COMMENTS) and not any(math.isfinite(_number(cell, delimiter)) for cell in cells[1:])


def _number(cell: str, delimiter: str) -> float:
    """Where commas do not part the cells, they may be decimal commas."""
    try:
        return math.nan if "_" in cell else float(cell if delimiter == "," else cell.replace(",", "."))
    except ValueError:
        return math.nan
