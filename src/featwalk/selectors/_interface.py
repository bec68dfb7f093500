"""All that ``assess`` may ask of a selector, whether it is ours or not."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from featwalk._data.constraints import Units
from featwalk._data.dataset import Dataset
from featwalk._data.table import Table
from featwalk._engine.engine import Progress
from featwalk._engine.history import History
from featwalk._plan import Stated
from featwalk._utils.arrays import Mask
from featwalk.objectives._scorer import ModelObjective


@dataclass(frozen=True)
class SearchRecord:
    """How a search over subsets went."""

    history: History
    metric: str
    score: float  # Of the chosen subset. It is optimistic: the same rows guided the search.
    stop_reason: str
    n_recalled: int  # Scores that came from a checkpoint.

    @property
    def n_evals(self) -> int:
        return len(self.history)


@dataclass(frozen=True)
class Selection:
    """The result of running a selector once."""

    support: Mask  # The kept columns, among all the dataset's.
    search: SearchRecord | None = None  # None if the selector does not search.
    # For the report: the upper limits as "settings", with the selector's "limits" and "changes".
    review: dict[str, Any] = field(default_factory=dict)

    @property
    def ran_out_of_time(self) -> bool:
        return self.search is not None and self.search.stop_reason == "max_time"

    @property
    def is_unfinished(self) -> bool:
        return self.search is not None and self.search.stop_reason in ("max_time", "interrupted")

    def raise_if_interrupted(self) -> None:
        """Pass on a Ctrl-C, which a search holds back so that its best subset can be saved."""
        if self.search is not None and self.search.stop_reason == "interrupted":
            raise KeyboardInterrupt


@dataclass(frozen=True)
class SelectorSettings:
    """What an assessment takes from the selector, unless the caller says otherwise."""

    task: str = "auto"
    categorical_features: Any = None
    scoring: Any = None
    cv: Any = None
    keep_identifiers: bool = False
    checkpoint: Any = None
    n_jobs: int | None = None
    drawn_seed: int | None = None  # Of an earlier fit that was given no random_state.
    estimator: Any = None  # The scikit-learn model that it selects for, if any.
    model_objective: ModelObjective | None = None  # Or the built-in one.
    # The parameters that an assessment may fill in, of "n_jobs" and "checkpoint".
    run_parameters: frozenset[str] = frozenset()
    # Whether it spreads its own work over the cores, so that folds can run one after another.
    is_parallel: bool = False
    # Whether its time goes to a few batches of costly fits, which pay for the trip to a cluster.
    gains_from_cluster: bool = False

    @property
    def keeps_journal(self) -> bool:
        """Whether it resumes by itself from a checkpoint."""
        return "checkpoint" in self.run_parameters


class Selector(ABC):
    """The internal interface. Its names are private, because the public selectors inherit them."""

    @abstractmethod
    def _select(
        self, data: Dataset, *, left_out: Mask | None = None, progress: Progress | None = None
    ) -> Selection:
        """Fit this selector to the dataset of a plan, and keep none of the ``left_out`` columns."""

    @abstractmethod
    def _settings(self) -> SelectorSettings: ...

    def _named_columns(self, table: Table) -> Mask:
        """The columns that the user's constraints name, and that are therefore never left out."""
        return np.zeros(table.n_columns, bool)

    def _stated(self, table: Table) -> Stated:
        """What the plan of the data must respect."""
        settings = self._settings()
        excluded = self._units(table).is_excluded
        categories = settings.categorical_features
        lists_categories = not (categories is None or isinstance(categories, str))
        return Stated(
            features=self._named_columns(table) & ~excluded,
            excluded=excluded,
            typed=np.full(table.n_columns, lists_categories),
            cv=settings.cv,
            keep_identifiers=settings.keep_identifiers,
        )

    def _units(self, table: Table) -> Units:
        """Which columns the user's constraints bind together, include and exclude."""
        nothing = np.zeros(table.n_columns, bool)
        return Units(np.arange(table.n_columns), is_included=nothing, is_excluded=nothing)
