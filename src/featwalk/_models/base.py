"""The interface of a model. Scoring, advising and assessing are each written once on top of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.deadline import Deadline
from featwalk._core.folds import Fold
from featwalk._models.predictions import Predictions

NO_ROWS: Indices = np.empty(0, np.intp)


@dataclass(frozen=True)
class FitRequest:
    """Learn from a subset of the columns on a fold's training rows, and predict its test rows.

    A *variant* is a level of regularisation whose predictions come from the same fit at little
    cost, such as a forest's leaf size. A model may have just one.
    """

    subset: Mask  # It may be empty.
    fold: Fold  # It may have no test rows.
    effort: float = 1.0  # The share of the model's usual work to spend, such as of its trees.
    replicate: int = 0  # Fits of one replicate share their random draws.
    with_variants: bool = True  # If not, only the first variant is wanted.
    choose_variant: bool = False  # Whether to set ``Fit.variant``.
    with_importances: bool = False
    # The size of a subset that differs from this one by a few columns, and is to be compared with
    # it. Fits that give the same size share their random draws as closely as the model can.
    paired_size: int | None = None
    deadline: Deadline = field(default_factory=Deadline)


@dataclass(frozen=True)
class Fit:
    """What is kept of a fitted model."""

    test: Predictions
    # The rows that it learned from, which may be a sample of the fold's, and their weights.
    train_rows: Indices
    train_weights: Floats
    variant: int = 0  # The best one, as far as the training rows alone can tell.
    importances: Floats | None = None  # Of the subset's columns; None if the model has none.
    out_of_bag: Predictions | None = None  # Of training rows, by parts that did not see them.
    is_complete: bool = True  # False if the deadline cut it short.


class Model(ABC):
    """A way to predict one dataset's target. It is immutable, and can be sent to a worker."""

    # Whether effort and replicate change a fit.
    is_noisy: ClassVar[bool]
    # If so, it is fitted in threads and heeds the deadline. If not, in processes.
    releases_gil: ClassVar[bool]
    # Our own models raise no errors on valid data, and their predictions are plain arrays.
    is_built_in: ClassVar[bool] = True

    @abstractmethod
    def fit(self, request: FitRequest) -> Fit: ...

    @abstractmethod
    def describe(self) -> str:
        """The model, in words for a report."""

    @property
    def is_made_of_trees(self) -> bool:
        """If so, the built-in forest's cheap scores can stand in for its own."""
        return False

    def check(self, subset: Mask) -> None:  # noqa: B027
        """Raise an InputError if the model, as it is set up, cannot serve such subsets."""

    def with_standard_effort(self) -> Self:
        """The same model, whose effort of 1 does not depend on the user's settings."""
        return self


class OutOfBagModel(Model):
    """A model that can score itself on its training rows, and so needs no folds."""

    @abstractmethod
    def fit_out_of_bag(self, request: FitRequest, with_preview: bool) -> Iterator[Fit]:
        """Yield the fit, whose ``test`` holds the out-of-bag predictions.

        ``with_preview`` first yields it after a little of the work. That gives the early score, at
        which a poor subset can be abandoned. It is valid until the next is asked for.
        """
