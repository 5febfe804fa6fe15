"""A table's header and rows, and its columns as numbers."""

import csv
import io
import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from robots.errors import ModelError
from robots.formats.tables.cells import is_error, is_meant_as_value, number, plain, split_unit
from robots.formats.tables.headers import Column, is_time, is_unit, same_unit, unit_of, with_unit
from robots.formats.tables.summaries import summary_rows
from robots.values import FloatArray

Rows = dict[int, list[str]]

_COMMENTS = ("#", "```")
_STRUCK_OUT = ("#", "//", "%", ";")
_NO_VALUE = ("", "-", "n/a", "na", "none", "null", "free")
_NO_UNIT = ("", "-", "[-]", "(-)")
# A unit that follows a number, as in "3 mm fillet", says nothing of the columns.
_NOTED_UNIT = re.compile(
    r"(?<![\w°])(?<!\d )(mm|cm|ms|deg|°|degrees|inch|inches|(?:milli|centi)met(?:re|er)s|milliseconds)(?!\w)",
    re.IGNORECASE,
)
# The decimal mark that goes with each delimiter. Tabs go with either.
_USUAL_MARKS = {",": ".", " ": ".", ";": ","}
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Table:
    """The header row is the last one before the numbers that `is_header` accepts.

    Units that stand in a row below it, or in the cells, are moved into `headers`; `written` has them as they were.
    `numeric` says which columns have a name and hold values, readable or not. The others hold remarks, or the row
    index that pandas writes.
    """

    def __init__(self, text: str, is_header: Callable[[list[str]], bool], wanted: str) -> None:
        for self._delimiter in _delimiters(text):
            self.headers, rows, self._notes = _split(text, self._delimiter, is_header)
            if self.headers:
                break
        else:
            raise ModelError(f"no row names {wanted}")
        self.written = tuple(self.headers)
        if rows and all(is_unit(cell) or cell in _NO_UNIT for cell in rows[min(rows)]):
            units = ["" if cell in _NO_UNIT else cell for cell in rows.pop(min(rows))]
            self.headers = [with_unit(*pair) for pair in zip(self.headers, units, strict=False)]
        self.lines = list(rows)
        self.cells = [[cells[place] for cells in rows.values()] for place in range(len(self.headers))]
        self.numeric = [self._holds_values(place) for place in range(len(self.headers))]
        for place in np.flatnonzero(self.numeric).tolist():
            self._move_unit_to_header(place)

    def error(self, row: int, place: int, fault: str) -> ModelError:
        column = repr(self.written[place]) if self.written[place] else place + 1
        return ModelError(f"line {self.lines[row]}: {self.cells[place][row][:40]!r} in column {column} {fault}")

    def read(self, columns: Sequence[Column], summed: int) -> FloatArray:
        """These columns in SI units, with a row for each of the table's. The others are taken for labels.

        A row is refused if it seems to sum up the first `summed` of them.
        """
        self._settle_thousands(columns)
        values = np.column_stack([self._numbers(column.place) for column in columns])
        self._refuse_noted_units(columns)
        read = {column.place for column in columns}
        self._refuse_struck_out(read)
        labels = [cells for place, cells in enumerate(self.cells) if place not in read]
        clocks = [self.cells[place] for place in read if is_time(self.headers[place])]
        for row, reason in summary_rows(values[:, :summed], labels, clocks):
            raise ModelError(
                f"line {self.lines[row]} ({', '.join(cells[row][:20] for cells in self.cells[:5])}) seems to sum up "
                f"the table: {reason}. Delete it; or if it is a row like the others, label them all as in P1, P2, P3"
            )
        return values / np.array([column.per_unit for column in columns], np.float64)

    def _holds_values(self, place: int) -> bool:
        cells = self.cells[place]
        row = next((row for row, cell in enumerate(cells) if math.isfinite(number(cell))), None)
        if row is None and (filled := [row for row, cell in enumerate(cells) if cell.lower() not in _NO_VALUE]):
            if all(is_unit(cells[row]) and len(cells[row]) > 1 for row in filled) and not _all_si(cells):
                raise self.error(filled[0], place, "is a unit; put it in the headers that it is for, as in 'x (mm)'")
            meant = [row for row in filled if is_meant_as_value(cells[row])]
            row = meant[0] if 2 * len(meant) >= len(filled) else None
        if row is not None and any(self.headers[:place]) and not self.headers[place]:
            raise self.error(row, place, "has no header; name that column, or delete it")
        return row is not None and bool(self.headers[place])

    def _move_unit_to_header(self, place: int) -> None:
        cells = self.cells[place]
        if all(cell[-1:].isdigit() and "/" not in cell for cell in cells):
            return
        bare, units = zip(*map(split_unit, cells), strict=True)
        stated = unit_of(self.headers[place])
        unit = stated or next(filter(None, units), "")
        for row, own in enumerate(units):
            if own and not same_unit(own, unit):
                raise self.error(row, place, f"is not in {unit}, as the column is; use one unit for all of it")
            if unit and not (own or stated) and abs(number(bare[row])) > 0:
                raise self.error(row, place, f"has no unit, while others are in {unit}; give it one")
        self.headers[place], self.cells[place] = with_unit(self.headers[place], unit), list(bare)

    def _numbers(self, place: int) -> FloatArray:
        found = np.array([number(cell) for cell in self.cells[place]])
        if not np.isfinite(found).all():
            raise self.error(int(np.isfinite(found).argmin()), place, "is not a finite number")
        return found

    def _settle_thousands(self, columns: Sequence[Column]) -> None:
        """1,200 may be 1.2 or 1200, unless another cell shows what the mark is for."""
        cells = [self.cells[column.place] for column in columns]
        for mark, other in (".,", ",."):
            if any(
                mark in cell and other not in cell and not _THOUSANDS.fullmatch(cell) for own in cells for cell in own
            ):
                continue
            if any(
                0 <= cell.find(mark) < cell.find(other) and math.isfinite(number(cell)) for own in cells for cell in own
            ):
                for own in cells:
                    own[:] = [cell.replace(mark, "") if _THOUSANDS.fullmatch(cell) else cell for cell in own]
            for column, own in zip(columns, cells, strict=True):
                row = next((row for row, cell in enumerate(own) if mark in cell and _THOUSANDS.fullmatch(cell)), None)
                if row is not None and self._may_group(mark, other, column, cells):
                    whole = own[row].replace(mark, "")
                    fault = f"may be {number(own[row]):g} or {whole}; write it as {own[row]}0, or as {whole}"
                    raise self.error(row, column.place, fault)

    def _may_group(self, mark: str, other: str, column: Column, columns: list[list[str]]) -> bool:
        cells = [cell for own in columns for cell in own]
        if any(other in cell and mark not in cell for cell in cells):
            return True
        # Thousands come with whole numbers that are large, or in a small unit.
        wholes = [abs(number(cell)) for cell in cells if mark not in cell]
        is_large = bool(wholes) and (max(wholes) >= 100 or column.per_unit >= 1000)
        is_plausible = all(abs(number(cell)) < 100 for cell in cells if mark in cell)
        return is_large and is_plausible and _USUAL_MARKS.get(self._delimiter) != mark

    def _refuse_noted_units(self, columns: Sequence[Column]) -> None:
        if any(column.unit for column in columns if not is_time(self.headers[column.place])):
            return
        for line, cells in self._notes.items():
            noted = _NOTED_UNIT.findall(" ".join(cells))
            if unit := next((u for u in noted if not any(same_unit(u, column.unit) for column in columns)), None):
                raise ModelError(
                    f"line {line} speaks of {unit}, but column {self.headers[columns[-1].place]!r} and its like have "
                    "no unit; give each its own in the header row, as in 'x (mm)' or 'elbow (rad)'"
                )

    def _refuse_struck_out(self, read: set[int]) -> None:
        """Unless every label begins so, as #1 and #2 do."""
        marked = [cell.startswith(_STRUCK_OUT) for cell in self.cells[0]]
        if 0 not in read and any(marked) and not all(marked):
            raise self.error(marked.index(True), 0, "may begin a comment or a row; delete the line, or the mark")


def _all_si(cells: list[str]) -> bool:
    return all(same_unit(cell, "rad") for cell in cells if cell)


def _delimiters(text: str) -> list[str]:
    """Those of the last line come first. NumPy parts its columns by spaces."""
    last = next((line for line in reversed(text.split("\n")) if line.strip() and not line.startswith(_COMMENTS)), "")
    last = re.sub(r'"[^"]*"', "", last).strip(" ")
    return sorted(";\t,| ", key=lambda mark: mark not in last)


def _split(text: str, delimiter: str, is_header: Callable[[list[str]], bool]) -> tuple[list[str], Rows, Rows]:
    """The headers; the rows by line; and by line the notes, which are comments and what precedes the header row."""
    if delimiter == " ":
        text = "\n".join(line.strip().replace("# ", "#", 1) for line in text.split("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    headers: list[str] = []
    rows: Rows = {}
    notes: Rows = {}
    header_line = 0
    while True:
        line = reader.line_num + 1
        try:
            cells = [plain(cell) for cell in next(reader)]
        except StopIteration:
            break
        except csv.Error as error:
            if headers:
                raise ModelError(f"line {line}: {error}") from None
            continue
        if not rows and len(cells) > 1 and is_header(names := _headers(cells)):
            headers, header_line, notes[line] = names, line, cells
        elif headers and any(cells) and not _is_comment(cells):
            _check_row(line, cells, headers)
            if reader.line_num > line:
                _check_line_breaks(line, cells, headers, delimiter)
            rows[line] = cells
        elif any(cells):
            notes[line] = cells
    notes.pop(header_line, None)
    for line, cells in notes.items() if headers else ():
        if len(names := _headers(cells)) != len(headers):
            continue
        if line > header_line and names != headers and is_header(names):
            raise ModelError(f"line {line} names other columns than line {header_line}; give one table in a file")
        if line < header_line and sum(math.isfinite(number(cell)) for cell in cells) > max(len(cells) / 2, 1):
            raise ModelError(
                f"line {line} is a row of numbers above the header row, line {header_line}; move or delete it"
            )
    return headers, rows, notes


def _check_row(line: int, cells: list[str], headers: list[str]) -> None:
    if len(cells) < len(headers) or any(cells[len(headers) :]):
        raise ModelError(f"line {line}: it has {len(cells)} values, and there are {len(headers)} columns")
    if cells[0].endswith(headers[0]) and _headers(cells) == headers:
        raise ModelError(f"line {line} repeats the header row; delete it, if the rows below go on from those above")


def _check_line_breaks(line: int, cells: list[str], headers: list[str], delimiter: str) -> None:
    """A remark may run over several lines, but between two ditto marks or inch signs lie whole rows."""
    for header, cell in zip(headers, cells, strict=False):
        if cell.count(delimiter) >= len(headers) - 1 and re.search(rf"\d ?{re.escape(delimiter)} ?[-\d]", cell):
            raise ModelError(f"line {line}: a quotation mark in column {header!r} takes in the next row; remove it")


def _headers(cells: list[str]) -> list[str]:
    """NumPy writes its header as a comment, and pandas names a column that has none."""
    first = cells[0].lstrip("# ") or cells[0]
    names = [re.sub(r"^'|^Unnamed: \d+$|^#$", "", cell) for cell in (first, *cells[1:])]
    while names and not names[-1]:
        names.pop()
    return names


def _is_comment(cells: list[str]) -> bool:
    """A spreadsheet's #N/A at the start of a row is not one."""
    if not cells[0].startswith(_COMMENTS) or is_error(cells[0]):
        return False
    return not any(cell.startswith("#") or math.isfinite(number(split_unit(cell)[0])) for cell in cells[1:])
