"""What each entry aims for, as limits on its ratios against a baseline."""

from dataclasses import dataclass

from contest.comparison import ALL_COLUMNS

BUDGET_PEERS = [
    "top gain",
    "RFE",
    "top forest",
    "lasso path",
    "abess at k",
    "CatBoost",
    "ShapRFECV",
]


@dataclass(frozen=True)
class Target:
    judge: str
    baseline: str
    ratio: str  # A field of Ratios.
    limit: float
    is_strict: bool = False  # The ratio must be under the limit, and not equal to it.
    at_budgets: bool = False  # Over the budgets together, and not at the size that it chooses.

    def is_met(self, value):
        return value < self.limit if self.is_strict else value <= self.limit


TARGETS = {
    "boosting": [
        Target("lightgbm", "RFECV", "loss", limit=1),
        Target("lightgbm", "RFECV", "columns", limit=0.7),
        Target("lightgbm", "RFECV", "cpu", limit=0.5),
        *(Target("lightgbm", peer, "loss", limit=0.97, at_budgets=True) for peer in BUDGET_PEERS),
    ],
    "linear": [
        Target("linear", ALL_COLUMNS, "loss", limit=1),
        Target("linear", "lasso", "columns", limit=0.7),
        Target("linear", "lasso", "cpu", limit=2),
        *(Target("linear", peer, "loss", limit=0.98, at_budgets=True) for peer in BUDGET_PEERS),
    ],
    "own": [
        Target("lightgbm", "RFECV", "loss", limit=1),
        Target("lightgbm", "RFECV", "columns", limit=1, is_strict=True),
        Target("lightgbm", "RFECV", "cpu", limit=1),
    ],
    "forest": [
        Target("lightgbm", ALL_COLUMNS, "loss", limit=1.02),
        Target("lightgbm", ALL_COLUMNS, "columns", limit=0.5),
        Target("forest", "forest RFECV", "loss", limit=1, is_strict=True),
        Target("forest", "Boruta", "loss", limit=1, is_strict=True),
    ],
}
