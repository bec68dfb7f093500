"""Make the plan: which rows count, how they are split, and which columns are offered.

Each step acts on what it finds, and says so in a warning. What the user has stated always wins.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.folds import can_go_forward, is_count, shuffles
from featwalk._data.roles import Structure
from featwalk._data.table import Origin
from featwalk._data.targets.base import SURVIVAL
from featwalk._data.targets.classes import Classes
from featwalk._plan.copies import MANY_ROWS, has_a_copy, with_copies
from featwalk._plan.groups import Unit, find_thinned_unit, find_unit, labels_groups, units_of
from featwalk._plan.identifiers import acts_as_quantity, find_identifiers
from featwalk._plan.time_order import (
    acts_smoothly,
    find_time_column,
    find_time_index,
    rows_depend_on_neighbours,
    times_of,
)
from featwalk._plan.variables import numbered
from featwalk._plan.wild_values import find_missing_codes, find_wild_rows, tells_of_target
from featwalk._stats.codes import code_columns, target_is_codes
from featwalk._stats.ranks import effective_rows
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import InputError, counted, listing, logger, warn, withholding_warnings

# Weights leave too few rows if the effective number is under both of these.
MIN_EFFECTIVE_ROWS = 50
MIN_EFFECTIVE_SHARE = 0.25
MAX_NAMED_ROWS = 10
MIN_ROWS_FOR_CODES = 30


@dataclass(frozen=True)
class Stated:
    """What the user has said, besides the dataset's groups, times and task."""

    features: Mask  # Columns that stay on offer whatever they look like, such as those included.
    excluded: Mask  # They need no notice, but may still tell each row's group or time.
    typed: Mask  # Columns whose type is settled, so that their numbers are never taken as codes.
    cv: Any = None
    keep_identifiers: bool = False
    holds_rows_out: bool = True  # Or tests them. If not, copies do no harm, and are not sought.
    offers_all: bool = False  # For a caller that is given its subsets, and leaves no column out.
    known: Structure = field(default_factory=Structure)  # Of the table, if this is a sample.

    @classmethod
    def of_cv(cls, data: Dataset, cv: Any, *, offers_all: bool = False) -> "Stated":
        nothing = np.zeros(data.table.n_columns, bool)
        return cls(features=nothing, excluded=nothing, typed=nothing, cv=cv, offers_all=offers_all)

    @property
    def has_folds(self) -> bool:
        """Whether ``cv`` says how to split the rows, and not just how often."""
        return not is_count(self.cv)

    @property
    def counting(self) -> str:
        """How a message's row numbers are to be read."""
        return f"(counting from 0{'' if self.known.n_rows is None else ' in the sample'})"

    @property
    def can_leave_out(self) -> Mask:
        return ~(self.features | self.excluded | self.keep_identifiers | self.offers_all)


@dataclass(frozen=True)
class Plan:
    """The rows as they are to be used, and the columns that no selector is offered."""

    data: Dataset
    left_out: Mask
    groups_column: int | None = None  # The column that the groups were found in, if any.
    time_column: int | None = None
    groups_are_labels: bool = True

    @property
    def n_offered(self) -> int:
        return int(np.sum(~self.left_out))

    def without(self, column: int, stated: Stated) -> "Plan":
        """Leave the column out, unless the user wants it or it is the last."""
        left_out = self.left_out.copy()
        left_out[column] = stated.can_leave_out[column]
        return self if (left_out | stated.excluded).all() else replace(self, left_out=left_out)

    def summary(self) -> dict[str, Any]:
        """A selector's ``data_summary_``."""
        names = self.data.table.column_names()
        found = {"groups": self.groups_column, "time": self.time_column}
        return {
            "n_rows": self.data.n_rows,
            "left_out": names[self.left_out].tolist(),
            **{role: None if at is None else str(names[at]) for role, at in found.items()},
        }

    def name(self, column: int) -> str:
        return repr(str(self.data.table.column_names()[column]))

    def about_offer(self, column: int) -> str:
        """The words to add to a message if the column is left out."""
        return ", and the column is left out" if self.left_out[column] else ""


def make_plan(data: Dataset, stated: Stated) -> Plan:
    data = _without_missing_codes(_without_wild_rows(data, stated))
    _warn_of_weights(data, stated)
    plan = _with_structure(data, stated)
    _warn_of_copies(plan.data)
    data = _with_class_codes(plan.data)
    return replace(
        plan, data=_with_category_codes(data, plan.left_out | stated.excluded | stated.typed)
    )


def log_task(data: Dataset, given_task: str) -> None:
    is_inferred = given_task == "auto" and data.task != SURVIVAL
    how = " (inferred; set task or --task to override)" if is_inferred else ""
    logger.info("Task: %s%s.", data.target.describe(), how)


def find_structure(data: Dataset, stated: Stated) -> Structure:
    """Add what these rows show to what is known of the table that they were drawn from."""
    with withholding_warnings():
        plan = _with_structure(data, stated)
    names = data.table.column_names().tolist()
    return replace(
        stated.known,
        groups=None if plan.groups_column is None else names[plan.groups_column],
        groups_are_labels=plan.groups_are_labels,
        time=None if plan.time_column is None else names[plan.time_column],
        is_ordered=plan.data.is_ordered,
        goes_forward=plan.data.times is not None,
    )


def _with_structure(data: Dataset, stated: Stated) -> Plan:
    """Find the copies, the groups, the identifiers and the time order."""
    if stated.holds_rows_out:
        data = with_copies(data)
    plan = Plan(data, left_out=np.zeros(data.table.n_columns, bool))
    is_stated = data.groups is not None or data.times is not None
    plan = _without_stated_columns(plan, stated) if is_stated else _with_groups(plan, stated)
    identifiers = identifiers_to_leave_out(
        data, replace(stated, excluded=stated.excluded | plan.left_out)
    )
    plan = replace(plan, left_out=plan.left_out | identifiers)
    return plan if is_stated else _with_time_order(plan, stated)


def _known_column(data: Dataset, name: str | None) -> int | None:
    names = list(data.table.names or ())
    return names.index(name) if name is not None and name in names else None


def with_row_order(data: Dataset, offered: Mask, cv: Any, is_known: bool = False) -> Dataset:
    """Mark the rows if they depend on their neighbours, so that folds keep those together."""
    if data.is_ordered or not (is_known or rows_depend_on_neighbours(data, offered)):
        return data
    if cv is None:
        warn(
            "time_order",
            "The rows are autocorrelated, as in a time series, so the folds are contiguous blocks "
            "and are not shuffled. To test on later rows only, give time (--time). To split the "
            "rows in another way, give cv.",
        )
    elif shuffles(cv):
        warn(
            "time_order",
            "The rows are autocorrelated, as in a time series, so the shuffled folds of cv leak "
            "information and make useless columns look useful. Leave cv out, or give time "
            "(--time).",
        )
    return replace(data, is_ordered=True)


def _without_wild_rows(data: Dataset, stated: Stated) -> Dataset:
    wild = find_wild_rows(data, stated.excluded)
    if not len(wild):
        return data
    values = data.y[wild]
    shown = np.unique(values).tolist() if values.ndim == 1 else values.tolist()
    warn(
        "wild_value",
        f"Left out {counted(len(wild), 'row')} whose target is an extreme outlier that no column "
        f"explains: {listing(shown)} in row "
        f"{listing(np.sort(data.given_rows[wild]).tolist(), MAX_NAMED_ROWS)} {stated.counting}. "
        "Check for a typo or a code for 'missing'. If the values are real, select on the target's "
        "logarithm.",
    )
    return data.take(np.delete(np.arange(data.n_rows), wild))


def _without_missing_codes(data: Dataset) -> Dataset:
    table = data.table
    codes = find_missing_codes(table)
    if not codes:
        return data
    numbers = list(table.numbers)
    for column, found in codes.items():
        values = table.column(column)
        is_coded = np.isin(values, found)
        if not tells_of_target(is_coded, data):  # Otherwise the models give it an effect.
            numbers[column] = np.where(is_coded, np.nan, values)
    spelled = ", ".join(dict.fromkeys(f"{code:g}" for found in codes.values() for code in found))
    warn(
        "missing_code",
        f"{spelled} in {listing(table.column_names()[list(codes)].tolist())} looks like a code for "
        "'missing', and lies far from the other values. It was treated as a missing value, except "
        "where it predicts the target. A model of your own sees the original values, so replace it "
        "with NaN before you train one.",
    )
    return replace(data, table=replace(table, numbers=numbers))


def identifiers_to_leave_out(data: Dataset, stated: Stated) -> Mask:
    if not stated.can_leave_out.any():
        return stated.can_leave_out
    thinning = (stated.known.n_rows or data.n_given_rows) / data.n_given_rows
    found = find_identifiers(data.table, thinning) & stated.can_leave_out
    for column in np.flatnonzero(found).tolist():
        found[column] = not acts_as_quantity(data, column, thinning)
    names = listing(data.table.column_names()[found].tolist())
    remedy = "To select among identifiers too, set keep_identifiers=True (--keep COLUMN)."
    if found.any() and (found | stated.excluded).all():
        raise InputError(f"Every column looks like an identifier: {names}. {remedy}")
    if found.any():
        warn(
            "identifier", f"Left out {names}: an identifier only names or counts the rows. {remedy}"
        )
    return found


def _without_stated_columns(plan: Plan, stated: Stated) -> Plan:
    """Leave out the column that the user took the groups or the times from, as a command does."""
    data, table = plan.data, plan.data.table
    for column in np.flatnonzero(stated.can_leave_out).tolist():
        if labels_groups(data, column):
            plan, code, role = plan.without(column, stated), "groups", "groups"
        elif data.times is not None and _has_same_order(table.column(column), data.times):
            plan, code, role = plan.without(column, stated), "time_order", "times"
        else:
            continue
        if plan.left_out[column]:
            warn(code, f"Left out {plan.name(column)}, which only repeats the {role}.")
    return plan


def _has_same_order(values: Floats, times: Floats) -> bool:
    return np.array_equal(np.sign(np.diff(values)), np.sign(np.diff(times)))


def _unit_of(data: Dataset, stated: Stated) -> Unit | None:
    table, known = data.table, stated.known

    def unit_in(column: int, is_label: bool) -> Unit:
        return Unit(column, units_of(table.column(column)).astype(float), True, is_label, False)

    if (column := _known_column(data, known.groups)) is not None:
        return unit_in(column, known.groups_are_labels)
    candidates = ~(stated.features | table.came_from(Origin.DATE))
    unit = find_unit(data, candidates)
    if unit is None and known.n_rows is not None:
        thinned = find_thinned_unit(data, candidates)
        return unit_in(thinned.column, True) if thinned and thinned.is_certain else None
    # In a log, a slow sensor's readings mark stretches of rows, and blocks keep those whole.
    if unit is None or (
        not unit.is_label and rows_depend_on_neighbours(data, candidates & ~find_identifiers(table))
    ):
        return None
    return unit


def _with_groups(plan: Plan, stated: Stated) -> Plan:
    data = plan.data
    unit = None if stated.keep_identifiers else _unit_of(data, stated)
    if unit is None:
        return plan
    about = (
        f"{plan.name(unit.column)} has {int(unit.groups.max()) + 1:,} values that each repeat on "
        "several rows, like a patient ID"
    )
    if stated.has_folds or not unit.is_certain:
        why = "cv decides the folds" if stated.has_folds else "it could be a real feature"
        warn(
            "possible_groups",
            f"{about}. It was not used to group the folds, because {why}. If the model will see "
            "new values of it in production, give it as groups (--groups) to prevent leakage.",
        )
        return plan
    data = replace(data, groups=unit.groups, has_found_groups=True)
    plan = replace(plan, data=data, groups_column=unit.column, groups_are_labels=unit.is_label)
    if unit.is_label:
        plan = plan.without(unit.column, stated)
    warn(
        "groups",
        f"{about}. To prevent leakage, rows that share a value stay in one fold"
        f"{plan.about_offer(unit.column)}. If the model will see the same values in production, "
        "include the column or set keep_identifiers=True (--keep).",
    )
    return plan


def _with_time_order(plan: Plan, stated: Stated) -> Plan:
    data = plan.data
    column = times = None
    if not stated.has_folds:
        column = _known_column(data, stated.known.time)
        column = find_time_column(data) if column is None else column
        times = find_time_index(data) if column is None else times_of(data.table.column(column))
    if times is None:
        offered = ~(plan.left_out | stated.excluded)
        data = with_row_order(data, offered, stated.cv, stated.known.is_ordered)
        return replace(plan, data=data)
    data = data.in_time_order(numbered(times).astype(float))
    how = "each fold is tested on later rows than it is trained on"
    if not can_go_forward(data):
        data = replace(data, times=None)
        how = "they are split in blocks of time"
    plan = replace(plan, data=data, time_column=column)
    where = "the frame's index"
    if column is not None:
        if not acts_smoothly(plan.data, column):  # A trend may well go on.
            plan = plan.without(column, stated)
        where, how = plan.name(column), how + plan.about_offer(column)
    warn(
        "time_order",
        f"The rows are autocorrelated along {where}, as in a time series. So {how}. To split the "
        "rows in another way, give cv or groups (--groups).",
    )
    return plan


def _with_class_codes(data: Dataset) -> Dataset:
    is_codes = data.has_guessed_task and target_is_codes(data)
    if is_codes is False:
        return data
    about = f"The target has {len(np.unique(data.y))} distinct whole numbers"
    if is_codes is None:
        warn(
            "possible_classes",
            f"{about}, and the task was taken to be regression. If they are class labels, set "
            "task='classification' (--task).",
        )
        return data
    warn(
        "class_codes",
        f"{about} whose order carries no information, so they were taken as classes. If they "
        "are a quantity, set task='regression' (--task).",
    )
    return replace(data, target=Classes.of(data.y.astype(np.int64), "The target"))


def _with_category_codes(data: Dataset, settled: Mask) -> Dataset:
    if settled.all() or data.n_rows < MIN_ROWS_FOR_CODES:
        return data
    found = code_columns(data) & ~settled
    if not found.any():
        return data
    warn(
        "category_codes",
        f"Took {listing(data.table.column_names()[found].tolist())} as categories, since the "
        "target depends on the values and not on their order. Declare them as categories to your "
        "own model too. "
        "To keep them as numbers, list the categories in categorical_features (or use --keep).",
    )
    return replace(data, table=data.table.with_categories(found))


def _warn_of_copies(data: Dataset) -> None:
    if data.copies is None:
        return
    n_copied = int(has_a_copy(data.copies).sum())
    if data.groups is not None:
        pairs = np.unique(np.column_stack([data.copies, data.groups]), axis=0)
        if len(pairs) == len(np.unique(data.copies)):  # The groups hold them together already.
            return
    if n_copied >= MANY_ROWS:
        warn(
            "copies",
            f"{n_copied:,} of {data.n_rows:,} rows are copies or near copies of each other, as "
            "after a join or oversampling. To prevent leakage, a row and its copies stay in one "
            "fold and count as one row in tests. Oversample inside the model, if at all.",
        )


def _warn_of_weights(data: Dataset, stated: Stated) -> None:
    n_effective = effective_rows(data.weights)
    if n_effective < min(MIN_EFFECTIVE_ROWS, MIN_EFFECTIVE_SHARE * data.n_rows):
        warn(
            "extreme_weights",
            f"The weights leave an effective sample size of {n_effective:.0f} in {data.n_rows:,} "
            f"rows, so the scores are noisy. Row {data.given_rows[data.weights.argmax()]} "
            f"{stated.counting} is the heaviest. Cap the weights.",
        )
