"""What one cell of a table holds."""

import math
import re

from robots.formats.tables.headers import is_unit

# A dash is a minus only where a sign can stand, since a joint's name may have one too.
_MINUS = re.compile(r"(^'?|\d[eE])[\u2212\u2010-\u2014\ufe63\uff0d]")
# Rings that stand for a degree sign, other widths of space and punctuation, and marks that cannot be seen.
_PLAIN = str.maketrans(
    dict.fromkeys("\u00ba\u02da", "°")
    | dict.fromkeys("\u00a0\u2007\u2009\u202f", " ")
    | dict.fromkeys("\u200b\u200e\u200f\u2060\ufeff", "")
    | {"\uff0e": ".", "\uff0b": "+"}
)
_WITH_UNIT = re.compile(r"(.*[\d.]) ?([^\d\s.,][^\s.,]{0,15})")
# Thousands, where the mark that groups them cannot be the decimal one.
_GROUPED = re.compile(
    r"[+-]?[1-9]\d{0,2}(?:([ '\u2019])\d{3}(?:\1\d{3})*(?:[.,]\d+)?|([.,])\d{3}(?:\2\d{3})*(?!\2)[.,]\d+)"
)
_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
# The only letters that a value may have and still not be a remark.
_VALUE_WORDS = re.compile(r"pi|π|e|nan|inf|in|inch|inches|ft|grad|grados|degr[eé]s|degs|rads|gon|mrad|rev|radians|sqrt")
_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}.*|\d+:\d\d.*")


def plain(cell: str) -> str:
    return cell.strip() if cell.isascii() else _MINUS.sub(r"\1-", cell.translate(_PLAIN).strip())


def number(cell: str) -> float:
    """NaN if it is none. A comma is a decimal comma, and an apostrophe is a spreadsheet's mark for text."""
    if "_" in cell:
        return math.nan
    try:
        return float(cell)
    except ValueError:
        cell = cell.removeprefix("'")
    if grouped := _GROUPED.fullmatch(cell):
        cell = cell.replace(grouped[1] or grouped[2], "")
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def split_unit(cell: str) -> tuple[str, str]:
    """A number and its unit, as in 180°. Any other cell comes back whole, with no unit."""
    match = _WITH_UNIT.fullmatch(cell) if len(cell) < 100 else None
    return (match[1], match[2]) if match and is_unit(match[2]) and math.isfinite(number(match[1])) else (cell, "")


def is_error(cell: str) -> bool:
    """Whether it is what a spreadsheet shows for a formula that failed."""
    return bool(_ERROR.fullmatch(cell))


def is_meant_as_value(cell: str) -> bool:
    """Whether it is no remark, even if it cannot be read: as 50%, pi/2, 12°30', [0 0 1] and #REF! are not."""
    if is_error(cell) or re.match(r"=\S", cell):
        return True
    if _DATE_OR_TIME.fullmatch(cell) or cell.startswith("#"):
        return False
    words = re.findall(r"[^\W\d_]+", cell.lower())
    has_number = re.search(r"\d|^\W*(pi|π|nan|inf)\b", cell.lower())
    # A letter before the first digit makes a name, such as S1 or M8.
    is_name = re.match(r"(?!pi|π)[^\W\d_]+\W?\d", cell.lower())
    return bool(has_number) and not is_name and all(is_unit(word) or _VALUE_WORDS.fullmatch(word) for word in words)
