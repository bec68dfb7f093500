"""What the three checks share: small tables with a known signal, and the way to fail."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from featwalk._data.dataset import Dataset, make_dataset
from featwalk._data.table import read_table
from featwalk._data.targets.base import CLASSIFICATION, REGRESSION
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import InputError

N_ROWS = 120
N_COLUMNS = 16
NOISE = 0.3  # Its deviation in the target. That of a column is 1.
# The target follows one pair in one table, and the other pair in another. A method that looks at
# the columns alone then prefers the signal once and the noise once, and is not called upside down.
FIRST_PAIR = [0, 1]
SECOND_PAIR = [2, 3]

Method = TypeVar("Method")


def require(condition: Any, message: str) -> None:
    """As ``assert``, which ``python -O`` would skip."""
    if not condition:
        raise AssertionError(message)


def resolved(resolve: Callable[[Any], Method], method: Any, remedy: str) -> Method:
    """The method as a selector would take it."""
    try:
        return resolve(method)
    except InputError as error:
        raise AssertionError(f"{error} {remedy}") from None


@contextmanager
def explained(situation: str, remedy: str = "") -> Iterator[None]:
    """Turn an error of the method's into a failed check that says what it was given."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except AssertionError:
        raise
    except Exception as error:
        message = f"{situation}, it raised {type(error).__name__}: {error}\n{remedy}"
        raise AssertionError(message.strip()) from error


def planted_table(signal: list[int], task: str, n_columns: int = N_COLUMNS) -> tuple[Floats, Any]:
    """Columns of noise, the same for every call, and a target that follows those of ``signal``."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, n_columns))
    y = X[:, signal].sum(axis=1) + NOISE * rng.normal(size=N_ROWS)
    return X, (y > 0).astype(int) if task == CLASSIFICATION else y


def dataset_of(X: Any, y: Any) -> Dataset:
    return make_dataset(read_table(X.copy()), y.copy())


def accepted_task(try_on: Callable[[Dataset], object]) -> str:
    """Classification, unless the method refuses it with a ``ValueError``; then regression."""
    try:
        with warnings.catch_warnings(action="ignore"):
            try_on(dataset_of(*planted_table(FIRST_PAIR, CLASSIFICATION)))
    except ValueError:
        return REGRESSION
    return CLASSIFICATION


def require_unchanged(data: Dataset, X: Floats, y: Any) -> None:
    columns = np.column_stack([data.table.column(i) for i in range(data.table.n_columns)])
    require(
        np.array_equal(columns, X) and np.array_equal(data.y, y),
        "It changed the data, which belong to the user. Work on a copy: data.table.column(i) "
        "gives one, and so does data.y.copy().",
    )
