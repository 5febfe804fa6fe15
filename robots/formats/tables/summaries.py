"""Finding a spreadsheet's total, mean or other summary among the rows of a table."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from robots.formats.tables.cells import number
from robots.values import BoolArray, FloatArray

Columns = Sequence[Sequence[str]]

_SUMMARY = re.compile(
    r"\W*(grand |sub-? ?|overall )?(totals?|totale|totaal|totalt|totaux|sums?|summe|somme|somma|suma|soma|summa"
    r"|gesamt\w*|zwischensumme|ergebnis|average|avg|mean|mittelwert|durchschnitt|moyenne|media|média|promedio"
    r"|gemiddelde|median|min|max|minimum|maximum|count|anzahl|std|std?\.? ?dev|standard deviation|variance|\u03c3|∑"
    r"|итого|всего|сумма|среднее|合计|总计|合計|総計|小计|小計|平均|平均值|합계|평균|largest|smallest)"
    r"( values?| row| of .*| \(.*\))?\W*",
    re.IGNORECASE,
)
_STATISTICS: dict[str, Callable[..., Any]] = {
    "sum": np.sum,
    "mean": np.mean,
    "median": np.median,
    "least": np.min,
    "greatest": np.max,
    "range": np.ptp,
    "standard deviation": np.std,
    "sample's standard deviation": lambda rows, axis: np.std(rows, axis, ddof=1),
    "count": lambda rows, axis: np.full(rows.shape[1], len(rows)),
}
# A summary may be rounded as its column is, by up to this share of what sets it apart.
_MAX_ROUNDING = 0.01


def summary_rows(values: FloatArray, labels: Columns, clocks: Columns) -> Iterator[tuple[int, str]]:
    """Each row that seems to sum up the others, and why it does.

    `labels` are the columns that are not read. A real row may equal a statistic by chance, so one is let through if it
    takes its turn in a numbering, or on one of the `clocks`.
    """
    for cells in labels:
        yield from ((row, f"it is labelled {cell!r}") for row, cell in enumerate(cells) if _SUMMARY.fullmatch(cell))
    if len(values) < 3:
        return
    last = len(values) - 1
    for row, others in _odd_rows(values, labels):
        for name in _STATISTICS:
            if _is_statistic(name, values[row], others):
                yield row, f"its label is unlike the others, and it holds their {name}"
    for row in np.flatnonzero(_near_running_sums(values)).tolist():
        if _is_statistic("sum", values[row], values[:row]) and not _follows_on(row, 1, values, [*labels, *clocks]):
            yield row, "it holds the sum of the rows above it"
    if _is_statistic("sum", values[0], values[1:]) and not _follows_on(0, -1, values, [*labels, *clocks]):
        yield 0, "it holds the sum of the rows below it"
    if _is_statistic("mean", values[last], values[:last]) and not _follows_on(last, 1, values, [*labels, *clocks]):
        yield last, "it holds the mean of the rows above it"


def _odd_rows(values: FloatArray, labels: Columns) -> Iterator[tuple[int, FloatArray]]:
    """Where a run of labels that are all blank, all numbered or all words ends; and the rows of that run."""
    for cells in labels:
        kinds = np.array([bool(cell) + bool(re.search(r"\d", cell)) for cell in cells])
        if (row := int((kinds != kinds[0]).argmax())) > 1:
            if kinds[0] or not (values[:row] == values[row]).all(axis=1).any():
                yield row, values[:row]
        elif (
            row == 1 and kinds[1] and (kinds[1:] == kinds[1]).all() and not (values[1:] == values[0]).all(axis=1).any()
        ):
            yield 0, values[1:]


def _near_running_sums(values: FloatArray) -> BoolArray:
    """A quick first look, at all rows at once. With zeros in all columns but one, a match means nothing."""
    sums = np.cumsum(values, axis=0) - values
    near = np.abs(values - sums) <= _MAX_ROUNDING * (np.cumsum(np.abs(values), axis=0))
    found: BoolArray = near.all(axis=1) & (np.count_nonzero(values, axis=1) > 1)
    found[:2] = False
    return found


def _is_statistic(name: str, row: FloatArray, others: FloatArray) -> bool:
    if (row == others[-1]).all():
        return False
    expected = _STATISTICS[name](others, axis=0)
    scale = np.maximum(np.ptp(others, axis=0), np.abs(expected - others.mean(axis=0)))
    if (np.abs(row - expected) > _MAX_ROUNDING * scale + 1e-9).any():
        return False
    rounding = _resolution(np.vstack([others, row])) * (len(others) if name == "sum" else 1)
    return bool((np.abs(row - expected) <= rounding + 1e-9 * np.abs(expected)).all())


def _resolution(values: FloatArray) -> FloatArray:
    """The last decimal place that each column uses."""
    places = sum((np.abs(values.round(place) - values) > 1e-12).any(axis=0) for place in range(9))
    return np.asarray(0.1**places)


def _follows_on(row: int, way: int, values: FloatArray, counters: Columns) -> bool:
    """Whether the row returns to another, or takes the same step as its neighbours do, in its values or a counter."""
    rows = [row - 2 * way, row - way, row]
    if (values == values[row]).all(axis=1).sum() > 1:
        return True
    counts = (np.array([_last_number(cells[index]) for index in rows]) for cells in counters)
    steps = (np.diff(three, axis=0) for three in (values[rows], *counts))
    return any(np.any(first) and np.allclose(second, first, rtol=1e-3) for first, second in steps)


def _last_number(cell: str) -> float:
    return number(["", *re.findall(r"\d+(?:[.,]\d+)?(?:[eE][+-]\d+)?", cell)][-1])
