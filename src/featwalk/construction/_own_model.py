"""Say clearly when the user's own model cannot take new features, or the raw columns."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from featwalk._data.dataset import Dataset
from featwalk._data.table import Origin, Table
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError, listing
from featwalk.construction._features import with_features
from featwalk.objectives._estimator.preparation import Preparation


def check_takes_new_columns(estimator: Any, data: Dataset) -> None:
    if isinstance(estimator, Pipeline) and _takes_only_listed_columns(estimator.steps[0][1]):
        raise InputError(
            "The model's ColumnTransformer drops the columns that it does not list, so no new "
            "feature would reach the model. Give it a remainder, such as 'passthrough' or a "
            "scaler, or choose its columns with make_column_selector."
        )
    Preparation.of(estimator, data, seed=0)  # Its other faults have messages of their own.
    table = data.table
    name = max(table.column_names().tolist(), key=len) + "'"
    wider = with_features(table, np.ones(table.n_columns, bool), {name: np.zeros(table.n_rows)})
    try:
        Preparation.of(estimator, replace(data, table=wider), seed=0)
    except InputError as error:
        raise InputError(
            "The model has a setting with one value for each column, such as a list of monotone "
            "constraints, so it cannot take new features. Leave that setting out for the search."
        ) from error


def _takes_only_listed_columns(step: Any) -> bool:
    drops_others = isinstance(step, ColumnTransformer) and step.remainder == "drop"
    return drops_others and not any(callable(columns) for *_, columns in step.transformers)


def explained(failure: Exception, table: Table, offered: Mask) -> Exception:
    """The model's error on the raw columns, with the names of those that many models refuse."""
    has_gaps = [np.isnan(table.column(index)).any() for index in range(table.n_columns)]
    kinds = {
        "text": table.came_from(Origin.TEXT),
        "categories": table.categorical & ~table.came_from(Origin.TEXT),
        "dates or durations": table.came_from(Origin.DATE | Origin.DURATION),
        "missing values": np.array(has_gaps),
    }
    suspects = [
        f"{kind} in {listing(table.column_names()[has & offered].tolist())}"
        for kind, has in kinds.items()
        if (has & offered).any()
    ]
    if not suspects:
        return failure
    return InputError(
        f"The model fails on the raw columns, which have {'; '.join(suspects)}. If it cannot take "
        f"those, convert them, prepare them in a pipeline, or exclude them. It raised {failure!r}"
    )
