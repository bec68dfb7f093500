"""The course of one search: buy columns, test the construction, build on all rows, and select."""

from collections.abc import Iterator
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold, make_folds, resolved_cv, reusable_cv
from featwalk._data.prices import Prices
from featwalk._data.table import Origin, Table
from featwalk._engine.engine import Progress
from featwalk._engine.identity import identify
from featwalk._engine.journal import Journal, from_text, to_text
from featwalk._engine.workers import Workers
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError, check_count, check_number, counted, warn
from featwalk._utils.deadline import Deadline
from featwalk._utils.seeding import resolve_seed
from featwalk._utils.threads import one_thread
from featwalk.construction._candidates import OPERATIONS, Ingredients
from featwalk.construction._features import FeatureSet
from featwalk.construction._own_model import check_takes_new_columns
from featwalk.construction._rounds import plain_scoring
from featwalk.construction._transformer import checked_options
from featwalk.construction._validation import (
    N_FIRST_FOLDS,
    N_SUBSETS,
    Construction,
    LossFirst,
    Verdict,
    folds_to_test,
)
from featwalk.construction._values import Learning, Order
from featwalk.extend._trial import Status
from featwalk.objectives import Boosting, Forest, Linear
from featwalk.objectives._estimator.kinds import is_made_of_trees
from featwalk.objectives._resolve import resolve_objective
from featwalk.objectives._scorer import ModelObjective
from featwalk.searches import Guided
from featwalk.selectors import SubsetSelector

# The share of the run that is done after each step, for the progress display.
BOUGHT = 0.1
TESTED = 0.65
BUILT = 0.75
# The shares of the time that is left which these steps may take, so that the later ones get some.
BUYING_TIME = 0.3
TESTING_TIME = 0.7


@dataclass(frozen=True)
class SearchResult:
    """What a `FeatureSearch` takes its fitted attributes from."""

    features: FeatureSet
    gains: Floats  # Of each new feature.
    cost: float | None
    seed: int
    stop_reason: str
    source: Learning  # Computes the features of the fitted rows.


class SearchRun:
    """One run of a `FeatureSearch`, which it reads and never changes. Its time limit starts now."""

    def __init__(self, search: Any, progress: Progress | None, named: Order | None) -> None:
        """``named`` has any known names of the time and the groups. None rules out lags."""
        check_count("max_new_features", search.max_new_features, low=0)
        if search.max_time is not None:
            check_number("max_time", search.max_time)
        operations = OPERATIONS if search.operations is None else search.operations
        operations = checked_options("operations", operations, OPERATIONS)
        self._operations = [each for each in operations if named is not None or each != "history"]
        self._named = named or Order()
        objective = resolve_objective(search.objective)
        if not isinstance(objective, ModelObjective):
            raise InputError(
                f"objective={search.objective!r} fits no model, so it cannot tell whether a "
                "feature helps. Use 'boosting', 'linear' or your own model."
            )
        self._objective = objective
        self._search = search
        self._cv = reusable_cv(search.cv)
        self._seed = resolve_seed(search.random_state)
        self._progress = progress
        self._deadline = Deadline(search.max_time)
        self._is_cut_short = False

    def on_rows(self, data: Dataset, left_out: Mask, whole: Table, places: Indices) -> SearchResult:
        """``whole`` is the table as the user gave it, with the rows of ``data`` at ``places``."""
        search = self._search
        units = search._units(data.table)
        prices = Prices.read(data.table, search.costs, search.sources)
        if self._estimator is not None and search.max_new_features:
            check_takes_new_columns(self._estimator, data)
        with ExitStack() as stack:
            journal = None
            if search.checkpoint is not None:
                digest = self._digest(data, left_out)
                journal = stack.enter_context(Journal(search.checkpoint, digest, self._seed))
                self._seed = journal.seed
            allowed = ~units.is_excluded
            offered = allowed & ~left_out
            if not offered.any():
                raise InputError("exclude leaves no column to keep or to build on.")
            if prices is not None or search.max_cost is not None:
                offered = self._worth_buying(data, left_out)
                allowed &= offered | (left_out & (prices is None or prices.to_add(offered) == 0))
            construction = self._construction(data, whole, places, offered, allowed)
            verdict = self._test(construction, journal)
        features, shares, source = self._build(construction, verdict, units.is_included)
        self._warn(features)
        needed = np.isin(data.table.column_names(), features.needed)
        return SearchResult(
            features=features,
            gains=verdict.gain * shares,
            cost=None if prices is None else prices.of(needed),
            seed=self._seed,
            stop_reason="max_time" if self._is_cut_short else "finished",
            source=source,
        )

    def _digest(self, data: Dataset, left_out: Mask) -> str:
        """The name of this run's journal. A seed that was drawn is no part of it."""
        search = copy(self._search)
        search.cv = resolved_cv(self._cv, data)
        if search.random_state is not None:
            search.random_state = self._seed
        return identify(data, (search, left_out, self._operations, tuple(self._named)))

    def _report(self, stage: str, done: float) -> None:
        if self._progress is not None:
            self._progress(Status(stage, done), 0)

    def _run_selector(
        self,
        selector: SubsetSelector,
        data: Dataset,
        left_out: Mask,
        span: tuple[float, float],
        time_share: float,
    ) -> Mask:
        def progress(status: Status, _: int) -> None:
            self._report("selecting", span[0] + status.done * (span[1] - span[0]))

        selector.set_params(cv=self._cv, random_state=self._seed)
        if selector.max_time is not None:
            selector.max_time = time_share * self._deadline.seconds_left
        selection = selector._select(data, left_out=left_out, progress=progress)
        selection.raise_if_interrupted()
        self._is_cut_short |= selection.ran_out_of_time
        return selection.support

    def _worth_buying(self, data: Dataset, left_out: Mask) -> Mask:
        """Trees choose, since a linear model sees no use in a column until it is transformed."""
        selector = self._search._selector()
        if not self._has_trees:
            selector.set_params(objective="boosting", scoring=None)
        return self._run_selector(selector, data, left_out, (0, BOUGHT), BUYING_TIME)

    @property
    def _estimator(self) -> Any:
        return getattr(self._objective, "estimator", None)

    @property
    def _has_trees(self) -> bool:
        if self._estimator is not None:
            return is_made_of_trees(self._estimator)
        model = getattr(self._objective, "model", None)
        is_like_forest = getattr(model, "proxy", None) == "forest"
        is_named_forest = self._search.objective == "random-forest"
        return isinstance(self._objective, Boosting | Forest) or is_like_forest or is_named_forest

    def _scoring(self, data: Dataset) -> Any:
        """The plain Brier score, since no recalibration will follow the user's model."""
        has_probabilities = self._estimator is None or hasattr(self._estimator, "predict_proba")
        if self._search.scoring is None and has_probabilities:
            return plain_scoring(data.target)
        return self._search.scoring

    def _construction(
        self, data: Dataset, whole: Table, places: Indices, offered: Mask, allowed: Mask
    ) -> Construction:
        ingredients = Ingredients.of(
            data,
            whole,
            places,
            offered=offered,
            allowed=allowed,
            operations=self._operations,
            named=self._named,
        )
        # A model takes no dates, unless a pipeline converts them. So they become new features.
        is_date = data.table.came_from(Origin.DATE) & ~self._search._units(data.table).is_included
        converts = "dates" in self._operations and self._search.max_new_features
        if converts and (offered & ~is_date).any() and not isinstance(self._estimator, Pipeline):
            offered = offered & ~is_date
        # The user's model will take as numbers what only the plan found to be codes.
        table = replace(data.table, categorical=whole.categorical, origins=whole.origins)
        estimator = self._estimator
        has_tags = hasattr(estimator, "__sklearn_tags__")
        takes_missing = isinstance(self._objective, Boosting | Forest) or (
            has_tags and get_tags(estimator).input_tags.allow_nan
        )
        return Construction(
            data=replace(data, table=table),
            whole=whole,
            places=places,
            offered=offered,
            shown=offered | (estimator is not None),
            ingredients=ingredients,
            objective=self._objective,
            scoring=self._scoring(data),
            is_linear=not self._has_trees,
            takes_missing=self._has_trees and takes_missing,
            max_new_features=int(self._search.max_new_features),
            seed=self._seed,
            deadline=self._deadline,
        )

    def _test(self, construction: Construction, journal: Journal | None) -> Verdict:
        """Nested cross-validation: repeat the construction in each fold, and test on the rest."""
        if not construction.max_new_features or not self._operations:
            return Verdict()
        self._report("testing features", BOUGHT)
        folds = folds_to_test(make_folds(construction.data, self._cv, self._seed))
        losses = {}
        for number in range(len(folds)):
            if journal is not None and (entry := journal.recall(f"fold {number}")):
                losses[number] = from_text(entry["losses"]).reshape(N_SUBSETS, -1)
        deadline = Deadline(TESTING_TIME * self._deadline.seconds_left)
        construction = replace(construction, deadline=deadline)
        with one_thread(), Workers(self._search.n_jobs) as workers:
            for n_folds in (min(N_FIRST_FOLDS, len(folds)), len(folds)):
                waiting = {n: fold for n, fold in enumerate(folds[:n_folds]) if n not in losses}
                for number, found in self._finished(workers, construction, waiting):
                    losses[number] = found
                    if journal is not None:
                        journal.write(f"fold {number}", {"losses": to_text(found)})
                    done = BOUGHT + (TESTED - BOUGHT) * len(losses) / len(folds)
                    self._report("testing features", done)
                tested = [each for each in range(n_folds) if each in losses]
                n_test_rows = sum(len(folds[each].test) for each in tested)
                verdict = Verdict.of([losses[each] for each in tested], n_test_rows)
                if not verdict.rivals:
                    break
                construction = replace(construction, rivals=verdict.rivals)
        return verdict

    def _finished(
        self, workers: Workers, construction: Construction, folds: dict[int, Fold]
    ) -> Iterator[tuple[int, Floats]]:
        """The number and the losses of each fold that is tested in time."""
        is_built_in = isinstance(self._objective, Boosting | Forest | Linear)
        local = "threads" if is_built_in else "processes"
        try:
            for place, found in workers.map(
                Construction.losses, construction, [*folds.values()], local
            ):
                self._is_cut_short |= found is None
                if found is not None:
                    yield list(folds)[place], found
        except BaseException:
            construction.deadline.end_now()  # This stops the threads that are still at work.
            raise

    def _build(
        self, construction: Construction, verdict: Verdict, is_included: Mask
    ) -> tuple[FeatureSet, Floats, Learning]:
        """The outputs, from all the rows, and each new feature's share of their importance."""
        self._report("building features", TESTED)
        rows = np.arange(construction.data.n_rows)
        source = construction.source(rows)
        shown = construction.shown
        expressions = []
        if verdict.proposal is not None:
            with one_thread():
                expressions = construction.propose(source, rows)[verdict.proposal]
        data = construction.dataset(source, expressions)
        no_features = np.zeros(len(expressions), bool)
        included = np.append(is_included[shown], no_features)
        left_out = np.append(~construction.offered[shown], no_features)
        is_kept = self._select(data, included, left_out, verdict.gain)
        columns = list(compress(data.table.column_names()[: shown.sum()].tolist(), is_kept))
        expressions = list(compress(expressions, is_kept[shown.sum() :]))
        if not expressions:
            return FeatureSet(columns, {}), np.zeros(0), source
        with one_thread():
            importances = construction.rounds(source, rows).importances(columns, expressions)
        order = np.argsort(-importances, kind="stable")
        shares = np.maximum(importances[order], np.finfo(float).tiny)
        features = FeatureSet.learned(columns, [expressions[place] for place in order], source)
        return features, shares / shares.sum(), source

    def _select(self, data: Dataset, included: Mask, left_out: Mask, gain: float) -> Mask:
        """Eliminate among the raw columns and the new features. Keep all if in doubt."""
        search = self._search
        if self._deadline.passed:
            self._is_cut_short = True
            return ~left_out
        selector = SubsetSelector(
            search.objective,
            search=Guided(size=LossFirst(gain), start=LossFirst(gain), improve=()),
            scoring=self._scoring(data),
            size_penalty=0.0,
            include=included & ~left_out,
            max_time=search.max_time,
            checkpoint=search.checkpoint,
            n_jobs=search.n_jobs,
        )
        selector._checks_answer = False
        support = self._run_selector(selector, data, left_out, (BUILT, 1), 1)
        return support if selector.stop_reason_ == "finished" else ~left_out

    def _warn(self, features: FeatureSet) -> None:
        if self._is_cut_short:
            warn(
                "max_time",
                "max_time ended the search early. With more time it may find better features.",
            )
        elif not features.features and self._search.max_new_features:
            warn(
                "no_new_features",
                "No new feature clearly lowered the model's loss on held-out rows, so none was "
                f"added. The output is {counted(len(features.columns), 'raw column')}.",
            )
