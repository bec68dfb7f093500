"""Add a batch of rows to the running sums that ``partial_fit`` keeps."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from featwalk._data.dataset import read_batch
from featwalk._data.roles import with_named_columns
from featwalk._data.table import Table, read_table
from featwalk._data.targets.base import CLASSIFICATION, REGRESSION, infer_task
from featwalk._data.transformers import check_columns, recording_columns
from featwalk._stats.stream import Stream
from featwalk._utils.checks import InputError, check_half_life


@dataclass(frozen=True)
class Update:
    """The state after one more batch of rows."""

    stream: Stream  # The running sums of all the batches so far.
    task: str  # As ``fit`` would decide it on all of them.
    table: Table  # The new batch.


@contextmanager
def adding_batch(
    selector: Any, X: Any, y: Any, *, sample_weight: Any, half_life: Any, all_pairs: bool
) -> Iterator[Update]:
    """Add a batch to a copy of the selector's running sums, and keep it if the block succeeds.

    ``all_pairs`` also sums the products of every two columns, as CFS needs.
    """
    check_half_life(half_life)
    X, y, _, _, sample_weight = with_named_columns(X, y, sample_weight=sample_weight)
    earlier = getattr(selector, "_stream", None)
    table = read_table(X, selector.categorical_features, earlier=earlier and earlier.categorical())
    if hasattr(selector, "support_"):
        check_columns(selector, table.source)
        if earlier is None:
            warnings.warn(
                "partial_fit starts afresh here, because fit keeps no running sums. "
                "Give the earlier rows to partial_fit too.",
                stacklevel=4,
            )
    stream = deepcopy(earlier) if earlier else Stream(table.n_columns, all_pairs)
    rows, values, has_category_dtype, weights = read_batch(table, y, sample_weight)
    is_text = values.dtype.kind not in "biuf"
    batch_task = infer_task(selector.task, None, None, values, has_category_dtype)
    if batch_task == REGRESSION and is_text:
        raise InputError(f"The target holds text, such as {str(values[0])!r}, but needs numbers.")
    # A few whole numbers in one batch prove nothing: later batches may bring many more.
    is_certain = selector.task != "auto" or has_category_dtype or is_text
    are_classes = batch_task == CLASSIFICATION and is_certain
    if are_classes and all_pairs:
        raise InputError(
            "partial_fit of 'cfs' needs a numeric target, since classes are discretised on all the "
            "rows at once. Use RankSelector('pearson'), or fit."
        )
    stream.add(rows, values, are_classes, weights, half_life)
    if are_classes or (selector.task == "auto" and stream.looks_like_classes):
        task = CLASSIFICATION
    else:
        task = REGRESSION
    with nullcontext() if earlier else recording_columns(selector, table):
        yield Update(stream, task, table)
    selector._stream = stream
    selector.warnings_ = []  # No row is stored, so none is looked at.
