"""From a dataset to a policy: the stages, their models, the stopping rule and the verdict."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import _safe_indexing

from featwalk._data.constraints import COST_TOLERANCE
from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.prices import Prices
from featwalk._engine.workers import Workers
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.threads import one_thread
from featwalk.acquisition._comparison import Comparison, Result, Verdict
from featwalk.acquisition._models import Calibration, StageModel, Trainer
from featwalk.acquisition._policy import Stage
from featwalk.acquisition._stages import Ranking, choose_stages, enough_folds
from featwalk.acquisition._stopping import OutOfFold
from featwalk.extend._model import NO_ROWS
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._resolve import resolve_objective
from featwalk.objectives._row_sample import RowSampler

ENOUGH_ROWS = 10_000  # Test rows outside the commonest class. A taller table needs fewer folds.
MAX_TEST_CELLS = 30_000  # A fold's test rows times the classes. Beyond that they are sampled.
MIN_TEST_ROWS = 500
# Rows whose cells so far are all equal are *tied*, if they are this many and this share of all.
MIN_TIED_ROWS = 10
MIN_TIED_SHARE = 0.01
# Joined to the selector's seed. On its own folds, its subset would be flattered most.
FOLD_STREAM = 4
# A model of far fewer rows is more or less confident than the one that is kept, and so would set a
# wrong price. Folds in time order are therefore cut finer, and the early ones are left out.
N_FORWARD_FOLDS = 11
MIN_TRAINING_SHARE = 0.58  # Of the largest fold's rows.


@dataclass(frozen=True)
class Training:
    """All that a fit learns. The classifier keeps only what holds no rows."""

    models: list[StageModel]  # One for each stage, fitted on all the rows.
    selected: int  # The stage that is the selector's subset.
    rows: OutOfFold
    comparison: Comparison
    verdict: Verdict
    prices: Prices

    @classmethod
    def run(
        cls, data: Dataset, ranking: Ranking, prices: Prices, budget: float | None, selector: Any
    ) -> Self:
        """``selector`` is the fitted one that gave the ranking, and holds the user's settings."""
        config = _config(data, selector)
        scorer: Any = resolve_objective(selector.objective).prepare(data, config)
        limit = None if budget is None else budget * (1 + COST_TOLERANCE)
        with one_thread():
            subsets = choose_stages(ranking, prices, limit, data, scorer.model, config.folds)

        folds, factors = _sampled(enough_folds(data, config.folds, ENOUGH_ROWS), data, config.seed)
        trainer = Trainer.of(data, scorer.model, subsets[-1])
        local = "processes" if scorer.model.wraps_estimator else "threads"
        tasks = [(subset, fold) for subset in subsets for fold in folds]
        with one_thread(), Workers(selector.n_jobs) as workers:
            by_task = dict(workers.map(Trainer.out_of_fold, trainer, tasks, local))
            by_stage = dict(workers.map(Trainer.on_all_rows, trainer, subsets, local))

        # A splitter may test a row more than once. Its first test counts.
        tested, first = np.unique(np.concatenate([fold.test for fold in folds]), return_index=True)
        fold_of_row = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])[first]
        raw = np.vstack([by_task[task] for task in range(len(tasks))])
        raw = raw.reshape(len(subsets), -1, data.target.n_outputs)[:, first]
        codes, weights = data.target.strata[tested], data.weights[tested] * factors[first]
        with one_thread():
            calibrations = [Calibration.fit(each, codes, weights) for each in raw]
            models = [replace(by_stage[i], calibration=each) for i, each in enumerate(calibrations)]
            probabilities = np.array([each.apply(raw[i]) for i, each in enumerate(calibrations)])
            states = _states(probabilities, models, data, tested)
            costs = np.array([prices.of(subset) for subset in subsets])
            rows = OutOfFold(probabilities, states, codes, weights, costs)

            comparison = Comparison(rows, fold_of_row, data.blocks[tested])
            selected = next(i for i, each in enumerate(subsets) if each is ranking.selected)
            if limit is None:
                verdict = comparison.cheapest_match(selected)
            else:
                verdict = comparison.at_budget(limit, selected, ranking.room_to_gain(prices, limit))
        return cls(models, selected, rows, comparison, verdict, prices)

    @property
    def result(self) -> Result:
        return Result(self.rows, self.verdict.rule.stops(self.rows.states))

    def stages(self) -> list[Stage]:
        """Those at which some row stops. Any other would only add a round of fetching."""
        used = np.unique(self.result.stops).tolist()
        widest = self.models[used[-1]].columns
        stages = []
        for stage in used:
            model = self.models[stage]
            # All that is wanted of a source comes at once, since it is paid for only once.
            columns = widest[self.prices.to_add(model.columns)[widest] == 0]
            coefficients = self.verdict.rule.coefficients[stage] * (stage != used[-1])
            stages.append(Stage(columns, float(self.rows.costs[stage]), model, coefficients))
        return stages


def _config(data: Dataset, selector: Any) -> ScoringConfig:
    seed = int(np.random.SeedSequence([selector.seed_, FOLD_STREAM]).generate_state(1)[0])
    cv = N_FORWARD_FOLDS if selector.cv is None and data.times is not None else selector.cv
    config = ScoringConfig.of(data, None, cv, seed)
    least = MIN_TRAINING_SHARE * max(len(fold.train) for fold in config.folds)
    return replace(config, folds=[fold for fold in config.folds if len(fold.train) >= least])


def _sampled(folds: list[Fold], data: Dataset, seed: int) -> tuple[list[Fold], Floats]:
    """The folds with a sample of their test rows, and factors on those rows' weights that undo it.

    The stopping rule has few parameters, but is learned hundreds of times.
    """
    max_rows = max(MIN_TEST_ROWS, MAX_TEST_CELLS // data.target.n_outputs)
    sampler = RowSampler.of(data, max_rows, seed)
    samples = [sampler.draw(Fold(NO_ROWS, fold.test), replicate=0)[1] for fold in folds]
    pairs = list(zip(folds, samples, strict=True))
    factors = [each.factors * max(1, len(fold.test) / max_rows) for fold, each in pairs]
    return [Fold(fold.train, each.rows) for fold, each in pairs], np.concatenate(factors)


def _states(
    probabilities: Floats, models: list[StageModel], data: Dataset, tested: Indices
) -> Floats:
    """The out-of-fold probabilities, but for tied rows those of the model that is kept.

    New rows with equal cells all stop or all go on. The folds' models differ, so by them a rule
    could let just some go on, and would then miss its budget. No row can sway what so many share.
    """
    states = probabilities.copy()
    min_rows = max(MIN_TIED_ROWS, MIN_TIED_SHARE * len(tested))
    tied = np.arange(len(tested))  # Places among the tested rows.
    pattern = np.zeros(len(tested), np.intp)
    is_read: Mask = np.zeros(data.table.n_columns, bool)
    for stage, model in enumerate(models):
        for column in model.columns[~is_read[model.columns]].tolist():
            level = np.unique(data.table.column(column)[tested[tied]], return_inverse=True)[1]
            _, pattern, counts = np.unique(
                pattern * len(tested) + level, return_inverse=True, return_counts=True
            )
            is_tied = counts[pattern] >= min_rows
            tied, pattern = tied[is_tied], pattern[is_tied]
            if not len(tied):
                return states
        is_read[model.columns] = True
        _, first, place = np.unique(pattern, return_index=True, return_inverse=True)
        X = _safe_indexing(data.table.source, tested[tied[first]])
        states[stage, tied] = model.predict(_safe_indexing(X, model.columns, axis=1))[place]
    return states
