"""Run one method of a comparison in every fold with every seed, and sum up several such."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from featwalk._report.comparison import Comparison
from featwalk._report.data import ScoreTable
from featwalk._utils.arrays import Floats
from featwalk._utils.estimators import unfitted_copy
from featwalk._utils.seeding import N_SEEDS
from featwalk.assessment._conclusion import score_table
from featwalk.assessment._estimates import Estimate, nogueira_stability
from featwalk.assessment._measurements import (
    ALL_COLUMNS,
    BEST_SO_FAR,
    NO_COLUMNS,
    SELECTION,
    FoldResults,
    score_key,
)
from featwalk.assessment._nested import NestedCV
from featwalk.assessment._running import run_folds
from featwalk.assessment._selection import settings_of

SCORE = score_key(SELECTION)


@dataclass(frozen=True)
class MethodRuns:
    """Only the selector's seed changes. The folds and the judge stay, so that all runs pair."""

    nested: NestedCV
    by_seed: list[FoldResults]
    searches_by_judge: bool  # Whether its objective is the judge, and so has the same metric.

    @classmethod
    def of(cls, nested: NestedCV, selector: Any, n_seeds: int, n_jobs: Any) -> "MethodRuns":
        by_seed = []
        for offset in range(n_seeds):
            seed = (nested.config.seed + offset) % N_SEEDS
            seeded = unfitted_copy(selector).set_params(random_state=seed)
            by_seed.append(run_folds(replace(nested, selector=seeded, is_comparison=True), n_jobs))
        settings = settings_of(selector)
        has_model = settings.estimator is not None or settings.model_objective is not None
        return cls(nested, by_seed, searches_by_judge=has_model)

    @cached_property
    def scores(self) -> ScoreTable:
        """As an assessment's, from the mean over the seeds."""
        return score_table(self.nested, self._mean_over_seeds)

    @property
    def seed_scores(self) -> Floats:
        return np.array([results.estimate(SCORE).mean for results in self.by_seed])

    @property
    def curves(self) -> Floats | None:
        """The best score so far as (seed, evaluation). None if the method does not search."""
        curves = [results.values(BEST_SO_FAR) for results in self.by_seed]
        if not curves[0]:
            return None
        longest = max(len(curve) for by_fold in curves for curve in by_fold)
        padded = [
            [np.pad(curve, (0, longest - len(curve)), mode="edge") for curve in by_fold]
            for by_fold in curves
        ]
        return np.asarray(np.mean(padded, axis=1))

    def row(self, first: "MethodRuns") -> dict[str, float]:
        """Its row of `Comparison.table`."""
        score = self.scores[self.nested.judge.metric_name][SELECTION]
        lead = self._lead(over=first)
        n_evals = [len(curve) for each in self.by_seed for curve in each.values(BEST_SO_FAR)]
        return {
            "score": score.mean,
            "low": score.low,
            "high": score.high,
            "lead": lead.mean,
            "lead_low": lead.mean - lead.margin(),
            "lead_high": lead.mean + lead.margin(),
            "size": np.mean([each.chosen.sum(axis=1) for each in self.by_seed]).item(),
            "n_evals": np.mean(n_evals or [0]).item(),
            "seconds": np.mean([each.mean_seconds for each in self.by_seed]).item(),
            "stability": np.mean([nogueira_stability(each.chosen) for each in self.by_seed]).item(),
        }

    @cached_property
    def _mean_over_seeds(self) -> FoldResults:
        """The first seed's results, with the selection's scores averaged over all the seeds."""
        prefix = score_key(SELECTION, metric="")
        by_fold = []
        for runs in zip(*(results.by_fold for results in self.by_seed), strict=True):
            shared = set.intersection(*map(set, runs))
            keys = [key for key in shared if key.startswith(prefix)]
            means = {key: np.mean([run[key] for run in runs], axis=0) for key in keys}
            by_fold.append(runs[0] | means)
        return replace(self.by_seed[0], by_fold=by_fold)

    def _lead(self, over: "MethodRuns") -> Estimate:
        """Its error is that of the rows, paired by part, and that of the seeds on top."""
        folds = zip(self._mean_over_seeds.by_fold, over._mean_over_seeds.by_fold, strict=True)
        paired = [{"own": own[SCORE], "other": other[SCORE]} for own, other in folds]
        lead = replace(self._mean_over_seeds, by_fold=paired).lead("own", over="other")
        by_seed = self.seed_scores - over.seed_scores
        if len(by_seed) == 1:
            return lead
        seeds_error = by_seed.std(ddof=1) / math.sqrt(len(by_seed))
        return lead._replace(standard_error=math.hypot(lead.standard_error, seeds_error))


def comparison_of(runs: dict[str, MethodRuns]) -> Comparison:
    """Leads are over the first method. The best one was picked by its score, and is flattered."""
    first = next(iter(runs.values()))
    metric = first.nested.judge.metric_name
    rows = [each.row(first) for each in runs.values()]
    table = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    # The curves share an axis, so a filter's are left out where any are in the judge's metric.
    by_judge = {name: each for name, each in runs.items() if each.searches_by_judge}
    curves = {name: each.curves for name, each in (by_judge or runs).items()}
    return Comparison(
        metric=metric,
        table={"method": np.array(list(runs)), **table},
        seed_scores=np.array([each.seed_scores for each in runs.values()]),
        curves={name: each for name, each in curves.items() if each is not None},
        curve_metric=metric if by_judge else "objective's score",
        all_features_score=first.scores[metric][ALL_COLUMNS].mean,
        no_features_score=first.scores[metric][NO_COLUMNS].mean,
        seed=first.nested.config.seed,
    )
