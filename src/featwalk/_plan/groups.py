"""Find the column that tells which unit, such as a patient, each row belongs to.

A model that has seen some of a patient's rows recognises the others, and so predicts even a coin
toss. But a shop's id can be a real feature, since next month's rows come from the same shops. The
name tells the two apart where it can. Otherwise a column marks units if there are many of them,
and their rows are alike both in the target and in other columns.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._plan.copies import originals
from featwalk._plan.identifiers import MIN_DISTINCT_SHARE
from featwalk._plan.variables import (
    beyond_target,
    column_scores,
    level_means,
    numbered,
    target_scores,
    word_set,
    words_of,
)
from featwalk._utils.arrays import Floats, Indices, Mask

# Names of what is sampled, so that the model will meet new ones...
UNIT_WORDS = word_set(
    """patient pat subject subj participant respondent person individual customer cust client user
    student pupil employee household donor animal mouse speaker borrower applicant patno pid uid
    usubjid subjid mrn qid query recording"""
)
# ...and of what it will meet again.
FEATURE_WORDS = word_set(
    """shop store branch outlet merchant region area district city town county state country zip
    zipcode postcode postal location neighborhood neighbourhood station product item sku brand make
    model category type class department dept channel"""
)
ID_WORDS = word_set("id uuid guid key hash no nr nbr num number code ref name")
COUNT_WORDS = word_set("no nr nbr num number")

MIN_NAMED_UNITS = 5  # Under a name such as "patient_id".
MIN_UNITS = 10
MIN_UNITS_IF_TARGET_VARIES = 20
MAX_ROWS_PER_UNIT = 25  # On average. A level with more can be learned, and needs more proof.
MAX_UNIT_SHARE = 0.3  # Of the rows, in one unit.
MIN_PAIRS = 30  # Rows that repeat a value. Fewer may be alike by chance.

# Shares of a variable's variance that lie between the units (intraclass correlations).
ALIKE_TARGET = 0.2
SUSPECT_TARGET = 0.5  # Worth a warning by itself, and needed of a column that is no label.
FIXED_TARGET = 0.95
SAME_TARGET = 0.999
FIXED_COLUMN = 0.8  # Less than 1, since the target's part of it is taken out.
ALIKE_COLUMN = 0.35
MIN_ALIKE_SHARE = 0.25  # Of the other columns...
ENOUGH_FIXED_COLUMNS = 3  # ...unless this many are the same on all of a unit's rows.
MIN_ALIKE_SHARE_IF_LARGE = 0.6

# To bound the time.
SAMPLE_ROWS = 5000
MAX_COMPARED_COLUMNS = 40
MAX_UNNAMED_CANDIDATES = 200


class Unit(NamedTuple):
    column: int
    groups: Floats  # Each row's unit, numbered from 0.
    is_named: bool  # Whether its name says that it is one.
    is_label: bool  # Whether its values only name the units. A patient's height does more.
    fixes_target: bool  # Whether all the rows of a unit have the same target.
    is_certain: bool = True

    def warning(self) -> tuple[bool, bool, bool, float]:
        return not self.is_certain, not self.is_named, not self.is_label, self.groups.max()


def find_unit(data: Dataset, candidates: Mask) -> Unit | None:
    """The surest of the candidate columns, and of equally sure ones that with the fewest units."""
    table = data.table
    sample = _Sample(data)
    words = [words_of(table, column) for column in range(table.n_columns)]
    is_label = table.categorical | [_has_id_name(each) for each in words]
    if table.n_columns > MAX_UNNAMED_CANDIDATES or table.is_sparse:
        candidates = candidates & is_label
    found = (_as_unit(data, column, sample) for column in np.flatnonzero(candidates).tolist())
    shops = [
        column for column in np.flatnonzero(is_label).tolist() if FEATURE_WORDS & set(words[column])
    ]
    units = [
        unit
        for unit in found
        if unit is not None
        # A shop's floor area marks the same rows as its id does, and is no more a unit.
        and (
            unit.is_named
            or unit.fixes_target
            or not any(_matches(table.column(i), unit.groups) for i in shops)
        )
    ]
    return min(units, key=Unit.warning, default=None)


def find_thinned_unit(data: Dataset, candidates: Mask) -> Unit | None:
    """As `find_unit`, in a sample so thin that most units have one row. It looks at the others.

    The result's ``groups`` are those of the rows that it looked at.
    """
    table = data.table
    found = []
    for column in np.flatnonzero(candidates).tolist():
        if not (table.categorical[column] or _has_id_name(words_of(table, column))):
            continue
        units = units_of(table.column(column))
        rows = np.flatnonzero(np.bincount(units)[units] > 1)
        if 2 * MIN_UNITS <= len(rows) < data.n_rows / 2:
            repeated = data.take(rows)
            if not repeated.target.is_constant():
                found.append(find_unit(repeated, np.arange(table.n_columns) == column))
    return min(filter(None, found), key=Unit.warning, default=None)


def units_of(values: Floats) -> Indices:
    """Number the values from 0. A row without one is a unit of its own."""
    return numbered(np.where(np.isnan(values), -1 - np.arange(len(values)), numbered(values)))


def labels_groups(data: Dataset, column: int) -> bool:
    """Whether the column only names the dataset's groups."""
    table = data.table
    if data.groups is None:
        return False
    if not (table.categorical[column] or _has_id_name(words_of(table, column))):
        return False
    return _matches(table.column(column), data.groups)


def _matches(values: Floats, groups: Floats) -> bool:
    """Whether both part the rows in the same way."""
    levels = numbered(values)
    n_pairs = len(np.unique(levels * len(levels) + numbered(groups)))
    return bool(n_pairs == levels.max() + 1 == len(np.unique(groups)))


def _has_id_name(words: list[str]) -> bool:
    return bool(words) and (words[-1] in ID_WORDS or words[0] == "id" or _names_unit(words))


def _names_unit(words: list[str]) -> bool:
    """As "patient", "PatientID", "patientid" and "id" do, and "patient_age" does not."""
    if len(words) > 1 and words[0] in COUNT_WORDS:  # As in "num_employee".
        return False
    stem = [word.removesuffix("id") for word in words if word not in ID_WORDS]
    is_bare = len(words) == 1 and words[0] in UNIT_WORDS | {"id"}
    has_id = len(stem) < len(words) or (len(words) == 1 and words[0].endswith("id"))
    return is_bare or (has_id and bool(stem) and stem[-1] in UNIT_WORDS)


def _as_unit(data: Dataset, column: int, sample: "_Sample") -> Unit | None:
    table = data.table
    words = words_of(table, column)
    values = table.column(column)
    is_category = bool(table.categorical[column])
    is_label = is_category or (_has_id_name(words) and not (values % 1 > 0).any())
    is_named = is_label and _names_unit(words)
    if is_named and not is_category and words[-1] in COUNT_WORDS:
        # "household_num" is a count if the target follows its order.
        as_label, as_number = (sample.target_alike(values, each) for each in (True, False))
        if as_label >= ALIKE_TARGET and as_number < as_label / 3:
            return None
    alike = 0.0 if is_named else sample.target_alike(values, is_label)
    if not is_named and alike < (ALIKE_TARGET if is_label else SUSPECT_TARGET):
        return None

    groups = units_of(values)
    sizes = np.bincount(groups)
    if len(sizes) > MIN_DISTINCT_SHARE * data.n_rows or sizes.max() > MAX_UNIT_SHARE * data.n_rows:
        return None
    unit = Unit(column, groups.astype(float), is_named, is_label, fixes_target=alike > SAME_TARGET)
    if is_named and len(sizes) >= (MIN_NAMED_UNITS if len(words) > 1 else MIN_UNITS):
        return unit
    if is_named:  # "subject" may be a school's, but those do not mark the other columns.
        is_unit = len(sizes) >= MIN_NAMED_UNITS and sample.columns_alike(column, values, is_label)
        return unit if is_unit else None

    is_fixed = alike >= FIXED_TARGET
    is_small = data.n_rows <= MAX_ROWS_PER_UNIT * len(sizes)
    if len(sizes) < (MIN_UNITS if is_fixed else MIN_UNITS_IF_TARGET_VARIES):
        return None
    if sizes[sizes > 1].sum() < data.n_rows / 2:  # Mere copies, or values that tie by chance.
        return None
    if is_fixed and is_small and _has_id_name(words) and not FEATURE_WORDS & set(words):
        return unit
    share = MIN_ALIKE_SHARE if is_fixed or is_small else MIN_ALIKE_SHARE_IF_LARGE
    if (is_fixed or is_small or is_label) and sample.columns_alike(column, values, is_label, share):
        return unit
    is_suspect = is_label and is_small and alike >= SUSPECT_TARGET
    return unit._replace(is_certain=False) if is_suspect else None


@dataclass(frozen=True)
class _Sample:
    """Measures how alike the rows of one value are, on a sample that still holds such pairs."""

    data: Dataset

    @cached_property
    def rows(self) -> Indices:
        """Without copies, which are alike in everything."""
        rows = originals(self.data)
        size = max(SAMPLE_ROWS, int(15 * len(rows) ** 0.5))
        return np.random.default_rng(0).permutation(rows)[:size]

    @cached_property
    def target(self) -> Floats:
        return target_scores(self.data, self.rows)

    @cached_property
    def columns(self) -> dict[int, Floats]:
        """Less what the target explains."""
        table = self.data.table
        without_target = beyond_target(self.data, self.rows)
        drawn = np.random.default_rng(0).permutation(table.n_columns)[:MAX_COMPARED_COLUMNS]
        scores = {column: column_scores(table, column, self.rows) for column in drawn.tolist()}
        return {column: without_target(each) for column, each in scores.items() if each.any()}

    def target_alike(self, values: Floats, is_label: bool) -> float:
        return _intraclass_correlation(self.target, values[self.rows], is_label)

    def columns_alike(
        self, column: int, values: Floats, is_label: bool, share: float = MIN_ALIKE_SHARE
    ) -> bool:
        """Whether a model could recognise a unit by the other columns."""
        others = [scores for other, scores in self.columns.items() if other != column]
        keys = values[self.rows]
        alike = np.array([_intraclass_correlation(each, keys, is_label) for each in others])
        n_needed = max(2, share * len(others))
        n_fixed = np.sum(alike >= FIXED_COLUMN)
        return bool(
            np.sum(alike >= ALIKE_COLUMN) >= n_needed
            or (share == MIN_ALIKE_SHARE and n_fixed >= ENOUGH_FIXED_COLUMNS)
        )


def _intraclass_correlation(scores: Floats, keys: Floats, is_label: bool) -> float:
    """How much less the scores vary among rows of one key than among others.

    For a quantity the others are the rows of the next value. So a smooth effect, such as that of
    age, gives zero.
    """
    is_known = ~np.isnan(keys)
    levels = numbered(keys[is_known])
    scores = scores[is_known]
    n_pairs = len(levels) - 1 - levels.max(initial=0)
    if n_pairs < MIN_PAIRS or not levels.any():
        return 0.0
    means = level_means(scores, levels)
    squares = ((scores - means[levels]) ** 2).sum(axis=1, keepdims=True)
    others = scores.var(axis=0, ddof=1).sum()
    if not is_label:
        steps = (np.diff(means, axis=0) ** 2).sum(axis=1)
        others = min(others, level_means(squares, levels).mean() + steps.mean() / 2)
    return float(1 - squares.sum() / n_pairs / others) if others > 1e-12 else 0.0
