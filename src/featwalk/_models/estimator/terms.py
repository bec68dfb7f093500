"""Trace the terms that a fitted transformer puts out back to the columns that went in."""

import re
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

# Stands in for a column's name. Unlike a real name, no category or other name can look like it.
_MARK = "\x02{}\x03"
_MARKED_INDEX = re.compile("\x02([0-9]+)\x03")


def term_shares(transformer: Any, n_columns: int) -> Any:
    """A sparse array of (term, column) that holds each column's share in each term.

    A one-hot term belongs to one column, and a product to its factors in equal shares. The result
    is None if the transformer mixes its columns, as PCA does, or does not name its terms.
    """
    if _changes_nothing(transformer):
        return sparse.eye_array(n_columns, format="csr")
    if isinstance(transformer, Pipeline):
        return _through_steps([step for _, step in transformer.steps], n_columns)
    if isinstance(transformer, ColumnTransformer):
        columns_by_name = transformer._transformer_to_input_indices
        branches = [(part, columns_by_name[name]) for name, part, _ in transformer.transformers_]
        return _side_by_side(branches, n_columns)
    if isinstance(transformer, FeatureUnion):
        every_column = list(range(n_columns))
        branches = [(part, every_column) for _, part in transformer.transformer_list]
        return _side_by_side(branches, n_columns)
    return _by_names(transformer, n_columns)


def _changes_nothing(transformer: Any) -> bool:
    if isinstance(transformer, FunctionTransformer):
        return transformer.func is None or isinstance(transformer.func, np.ufunc)
    return transformer is None or transformer == "passthrough"


def _through_steps(steps: list[Any], n_columns: int) -> Any:
    shares = sparse.eye_array(n_columns, format="csr")
    for step in steps:
        step_shares = term_shares(step, shares.shape[0])
        if step_shares is None:
            return None
        shares = step_shares @ shares
    return shares


def _side_by_side(branches: list[tuple[Any, list[int]]], n_columns: int) -> Any:
    identity = sparse.eye_array(n_columns, format="csr")
    blocks = []
    for transformer, columns in branches:
        if transformer == "drop" or not len(columns):
            continue
        shares = term_shares(transformer, len(columns))
        if shares is None:
            return None
        blocks.append(shares @ identity[columns])
    return sparse.vstack(blocks, format="csr") if blocks else None


def _by_names(transformer: Any, n_columns: int) -> Any:
    """Ask the transformer to name its terms, and see which columns each name holds."""
    # Without the names that it was fitted on, it accepts ours.
    unnamed = copy(transformer)
    vars(unnamed).pop("feature_names_in_", None)
    marks = np.array([_MARK.format(index) for index in range(n_columns)], object)
    try:
        names = unnamed.get_feature_names_out(marks)
    except (AttributeError, TypeError, ValueError):
        return None
    terms: list[int] = []
    columns: list[int] = []
    shares: list[float] = []
    for term, name in enumerate(names):
        found = _MARKED_INDEX.findall(str(name))
        for index in found:
            terms.append(term)
            columns.append(int(index))
            shares.append(1 / len(found))
        if not found and name != "1":  # PolynomialFeatures calls its constant term "1".
            return None
    return sparse.csr_array((shares, (terms, columns)), shape=(len(names), n_columns))
