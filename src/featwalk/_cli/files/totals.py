"""Notice a row of totals or means among the data, which would pass for one more observation."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from featwalk._cli.files.roles import Roles
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError

MIN_TERMS = 5  # With fewer values to add up, a small count may equal their sum by chance.
TOLERANCE = 1e-3  # Relative, since a spreadsheet saves its cells rounded.
ROUNDING = 0.005  # Of a mean that is shown with two decimals.
MIN_SPREAD = 0.1  # In a column that varies less, many a cell is that near to the mean.

# A label only says where to look. The numbers decide, since "Total" may be a kind of surgery.
_TOTAL = re.compile(r"(?i)\b(sub)?tota(l|le|ls|al)\b|\bsum\b|summe\b|gesamt|ergebnis|итог|[合小]計")
_MEAN = re.compile(r"(?i)(average|avg|mean|mittelwert|moyenne|promedio)\W*")


def refuse_totals(
    columns: dict[str, Floats], categories: list[pa.Array], target: str, n_rows: int
) -> None:
    """Raise if a row sums up others in two columns, of which one is the target.

    A target of labels has no sum, so with it any two columns do, in a row that is called a total.
    """
    last = n_rows - 1
    for row, kind, names in _summaries(columns, categories, target, last):
        if len(names) > 1 and (target in names or target not in columns):
            which = {0: "The first row", last: "The last row"}.get(row)
            which = which or f"The row where {names[0]!r} is {columns[names[0]][row]:.10g}"
            remedy = "Remove all such rows." if kind == "subtotals" else "Remove that row."
            raise InputError(f"{which} holds the {kind} of {names[0]!r} and {names[1]!r}. {remedy}")


class Outline:
    """Enough of a streamed table to notice an unlabelled row of totals.

    That is its first row, its last, the one with the largest target, and a few sums of the others.
    """

    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        self._names: list[str] = []
        self._rows: Floats = np.zeros((0, 0))
        self._sums: Floats = np.zeros((MIN_TERMS, 1))

    def add(self, table: pa.Table) -> None:
        target, special = self._roles.target, self._roles.special
        if table[target].type != pa.float64() or not len(table):
            return
        floats = [field.name for field in table.schema if field.type == pa.float64()]
        self._names = [target, *(name for name in floats if name not in special)]
        rows = np.column_stack([table[name].to_numpy() for name in self._names])
        rows = np.vstack([self._rows.reshape(-1, len(self._names)), rows])
        kept = sorted({0, int(np.abs(rows[:, 0]).argmax()), len(rows) - 1})
        self._rows = rows[kept]
        rows[kept] = 0
        self._sums = self._sums + [np.nansum(rows[at::MIN_TERMS], 0) for at in range(MIN_TERMS)]

    def refuse_totals(self) -> None:
        if self._names:
            rows = np.vstack([self._rows[:-1], self._sums, self._rows[-1:]])
            columns = dict(zip(self._names, rows.T, strict=True))
            refuse_totals(columns, [], self._roles.target, len(rows))


def _summaries(
    columns: dict[str, Floats], categories: list[pa.Array], target: str, last: int
) -> Iterator[tuple[int, str, list[str]]]:
    """Each row that may sum up others, what it would hold, and the columns in which it does."""
    totals = _labelled(categories, _TOTAL.search)
    if len(totals) == 1:
        yield totals[0], "totals", _totalled(columns, totals[0])
    if len(totals) > 1:
        names = [name for name, values in columns.items() if _are_subtotals(values, totals)]
        yield totals[0], "subtotals", names
    means = _labelled(categories, _MEAN.fullmatch)
    if len(means) == 1 and means[0] in (0, 1, last - 1, last):
        yield means[0], "means", [name for name in columns if _is_mean(columns[name], means[0])]

    if target not in columns:
        return
    for row in dict.fromkeys([last, 0, int(np.abs(columns[target]).argmax())]):
        if _is_total(columns[target], row):
            names = _totalled(columns, row)
            # Among numbers of both signs, an ordinary row may equal the others' sum by chance.
            clear = [name for name in names if _is_largest(columns[name], row)]
            is_likely = row in (0, last) and len(names) > len(columns) / 2
            yield row, "totals", names if is_likely else clear


def _labelled(categories: list[pa.Array], matches: Callable[[str], object]) -> Indices:
    """The rows with a category that matches."""
    rows = [np.zeros(0, np.intp)]
    for cells in categories:
        texts = cells.dictionary.to_pylist()
        if codes := [code for code, text in enumerate(texts) if matches(str(text))]:
            rows.append(np.flatnonzero(np.isin(cells.indices.to_numpy(False), codes)))
    return np.unique(np.concatenate(rows))


def _totalled(columns: dict[str, Floats], row: int) -> list[str]:
    return [name for name, values in columns.items() if _is_total(values, row)]


def _others(values: Floats, row: int) -> Floats:
    others = np.delete(values, row)
    return np.asarray(others[np.isfinite(others)])


def _is_total(values: Floats, row: int) -> bool:
    terms = _others(values, row)
    if np.count_nonzero(terms) < MIN_TERMS or values[row] == 0:
        return False
    return bool(np.isclose(values[row], terms.sum(), rtol=TOLERANCE, atol=0))


def _is_largest(values: Floats, row: int) -> bool:
    return bool(np.abs(values[row]) > np.abs(_others(values, row)).max())


def _is_mean(values: Floats, row: int) -> bool:
    terms = _others(values, row)
    if len(terms) < MIN_TERMS or terms.std() < MIN_SPREAD:
        return False
    return bool(np.isclose(values[row], terms.mean(), rtol=0, atol=ROUNDING))


def _are_subtotals(values: Floats, totals: Indices) -> bool:
    """Whether those rows hold the sums of the runs above them, or below. One may be the whole's."""
    terms = np.where(np.isfinite(values), values, 0)
    terms[totals] = 0
    sums = np.diff(np.cumsum(terms)[[*totals, -1]], prepend=0)
    sizes = np.diff(np.cumsum(terms != 0)[[*totals, -1]], prepend=0)
    for runs in (slice(None, -1), slice(1, None)):
        fits = np.isclose(values[totals], sums[runs], rtol=TOLERANCE, atol=0)
        if np.sum(~fits) <= 1 and np.sum(sizes[runs][fits & (sizes[runs] > 1)]) >= MIN_TERMS:
            return True
    return False
