"""What every selector gives back to ``assess`` and to the commands."""

from dataclasses import dataclass

from featwalk._core.arrays import Mask
from featwalk._core.history import History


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

    @property
    def ran_out_of_time(self) -> bool:
        return self.search is not None and self.search.stop_reason == "max_time"

    def raise_if_interrupted(self) -> None:
        """Pass on a Ctrl-C, which a search holds back so that its best subset can be saved."""
        if self.search is not None and self.search.stop_reason == "interrupted":
            raise KeyboardInterrupt
