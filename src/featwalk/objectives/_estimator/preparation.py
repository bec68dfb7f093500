"""The user's estimator as they set it up, ready to be fitted on any rows and columns."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from joblib import parallel_config
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.utils import _safe_indexing

from featwalk._data.dataset import Dataset
from featwalk._data.fit_params import EvalSets
from featwalk._data.folds import Fold
from featwalk._data.targets import Classes
from featwalk._data.targets.survival import Survival
from featwalk._utils.arrays import Indices, Mask
from featwalk._utils.checks import InputError
from featwalk._utils.estimators import (
    CATBOOST,
    boosting_library,
    estimators_in,
    is_ranker,
    takes_signed_times,
    unfitted_copy,
    wrap_methods,
)
from featwalk.objectives._estimator import routing
from featwalk.objectives._estimator.boosters import FinalFit, prediction_wrappers, set_defaults
from featwalk.objectives._estimator.column_settings import BoundSettings, fit_keys_of
from featwalk.objectives._estimator.parts import Given, Part, parts_of


@dataclass(frozen=True)
class Preparation:
    """What is learned once of the user's model, and applied to its copy in every fit."""

    data: Dataset
    y: Any  # As the model takes it.
    names: list[str]  # Of all the columns, as text.
    bound_settings: BoundSettings
    weights_key: str | None
    needs_text_labels: bool
    seed: int

    @classmethod
    def of(cls, estimator: Any, data: Dataset, seed: int) -> Self:
        """Refuse a model that cannot be served, before any time is spent on it."""
        estimator = unfitted_copy(estimator)
        names = data.table.column_names().tolist()
        needs_text_labels = _needs_text_labels(estimator, data)
        X = _with_text_labels(data.table.source) if needs_text_labels else data.table.source
        y = data.y
        if isinstance(data.target, Survival) and takes_signed_times(estimator):
            y = data.target.signed_times()
        whole = Given(X, y, names)
        for part in parts_of(estimator, whole):
            if is_ranker(part.estimator):
                _check_ranker(part, data)
        takes_weights = data.sample_weight is not None and not routing.declines_weights(estimator)
        return cls(
            data=data.with_source_only(),
            y=y,
            names=names,
            bound_settings=BoundSettings.of(estimator, whole, data.fit_params.as_arguments()),
            weights_key=routing.weights_key(estimator) if takes_weights else None,
            needs_text_labels=needs_text_labels,
            seed=seed,
        )

    def columns_of(self, X: Any, columns: Indices) -> Any:
        """These columns of the user's table or of an eval set, as the model is to see them."""
        X = _safe_indexing(X, columns, axis=1)
        return _with_text_labels(X) if self.needs_text_labels else X

    def fit(self, estimator: Any, X_train: Any, columns: Indices, fold: Fold) -> None:
        """Fit an unfitted copy of the model to the fold's training rows of these columns.

        Raises ``NoUsableColumnError`` if its settings let it use none of them.
        """
        data = self.data
        y = self.y[fold.train]
        inputs = Given(X_train, y, [self.names[index] for index in columns])
        arguments = data.fit_params.take(fold.train).as_arguments()
        self.bound_settings.follow(estimator, inputs, arguments)
        is_present = (
            np.bincount(data.target.strata[fold.train], minlength=data.target.n_outputs) > 0
        )
        if data.target.is_categorical and not is_present.all():
            for part in parts_of(estimator, inputs):
                _cut_priors(part.estimator, is_present)
        delivered = set()
        for part in parts_of(estimator, inputs):
            self._route(part, fold)
            delivered |= self._adapt_fit(part, arguments, columns, fold)
        for key in delivered:
            del arguments[key]
        if data.sample_weight is not None and self.weights_key is not None:
            arguments[self.weights_key] = data.sample_weight[fold.train]
        if data.groups is not None and (groups_key := routing.groups_key(estimator)):
            arguments.setdefault(groups_key, data.groups[fold.train])
        # CatBoost's pickles drop wrapped methods, so a search around it must stay in this process.
        has_catboost = CATBOOST in map(boosting_library, estimators_in(estimator))
        with parallel_config("threading") if has_catboost else nullcontext():
            estimator.fit(X_train, y, **arguments)

    def _route(self, part: Part, fold: Fold) -> None:
        if self.data.groups is not None:
            routing.give_groups_to_splitter(part, self.data.groups[fold.train])
        if self.data.sample_weight is not None:
            routing.pass_weights_to_members(part.estimator)

    def _adapt_fit(
        self, part: Part, arguments: dict[str, Any], columns: Indices, fold: Fold
    ) -> set[str]:
        """Prepare a booster or a taker of eval sets. Return the keys of the sets that it took."""
        data = self.data
        keys = fit_keys_of(part, arguments)
        eval_keys = {key for key in keys.values() if isinstance(arguments[key], EvalSets)}
        library = boosting_library(part.estimator)
        if library is None and not eval_keys:
            return set()
        if library is not None:
            set_defaults(part.estimator, fit_names=set(keys))
        eval_sets = [self._eval_sets_for(part, arguments[key], columns) for key in eval_keys]
        target = data.target
        is_given_classes = (
            library is not None and part.has_given_labels and is_classifier(part.estimator)
        )
        final_fit = FinalFit(
            eval_sets=eval_sets[0] if eval_sets else None,
            groups=None if data.groups is None else data.groups[fold.train],
            queries=None if data.queries is None else data.queries[fold.train],
            is_classification=data.target.is_categorical,
            classes=target.classes if is_given_classes and isinstance(target, Classes) else None,
            is_ordered=bool(len(fold.test) and fold.train.max() < fold.test.min()),
            seed=self.seed,
        )
        wrap_methods(part.estimator, {"fit": final_fit, **prediction_wrappers(library)})
        return eval_keys

    def _eval_sets_for(self, part: Part, given: EvalSets, columns: Indices) -> EvalSets:
        """Behind a step that is fitted anew on each fold, the user's sets would not match."""
        if not (part.inputs.is_raw and part.has_given_target):
            return replace(given, pairs=[], extras={})
        pairs = [(self.columns_of(X, columns), y) for X, y in given.pairs]
        if takes_signed_times(part.estimator):
            pairs = [(X, _as_signed_times(y)) for X, y in pairs]
        return replace(given, pairs=pairs)


def _as_signed_times(y: Any) -> Any:
    is_structured = np.asarray(y).dtype.names is not None
    return Survival.of(y, "The eval set's y").signed_times() if is_structured else y


def _cut_priors(estimator: Any, is_present: Mask) -> None:
    """A prior for each class must leave out those that the fold lacks."""
    for name in ("priors", "class_prior"):
        priors = np.asarray(getattr(estimator, name, None))
        if priors.shape == is_present.shape:
            kept = priors[is_present]
            setattr(estimator, name, kept / kept.sum())


def _needs_text_labels(estimator: Any, data: Dataset) -> bool:
    """A ColumnTransformer takes the whole numbers that a callable picks for positions.

    scikit-learn also refuses a frame in which only some of the labels are text.
    """
    are_text = {isinstance(name, str) for name in data.table.names or ()}
    if False not in are_text:
        return False
    return True in are_text or any(
        callable(spec)
        for part in estimators_in(estimator)
        if isinstance(part, ColumnTransformer)
        for _, _, spec in part.transformers
    )


def _with_text_labels(X: Any) -> Any:
    if not nw.dependencies.is_pandas_dataframe(X):  # Other frames have no other labels.
        return X
    return X.set_axis([str(name) for name in X.columns], axis=1)


def _check_ranker(part: Part, data: Dataset) -> None:
    if data.queries is None:
        raise InputError(f"{part.name} needs each row's query. Pass those as groups.")
    if not part.has_all_rows:
        raise InputError(
            f"The queries cannot reach {part.name} inside a search or an ensemble. Select with "
            "the ranker alone, or in a pipeline."
        )
