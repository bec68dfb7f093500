"""A model for several targets, made of one model for each."""

from dataclasses import dataclass, replace

import numpy as np

from featwalk._data.targets import Target
from featwalk._utils.arrays import Mask
from featwalk.extend._model import ArrayPredictions, Fit, FitRequest, Model


@dataclass(frozen=True)
class PerTargetModel(Model):
    """Importance is the mean of the models' own, each of which sums to one."""

    models: list[Model]  # One for each of the target's parts. They all draw the same rows.
    target: Target
    effort_share: float = 1.0  # Of the effort asked for, what each model gets.

    @property
    def proxy(self) -> str | None:
        return self.models[0].proxy

    def describe(self) -> str:
        return f"{self.models[0].describe()}, for each target"

    def check(self, subset: Mask) -> None:
        self.models[0].check(subset)

    def fit(self, request: FitRequest) -> Fit:
        request = replace(request, effort=request.effort * self.effort_share)
        fits = [model.fit(request) for model in self.models]
        first = fits[0]
        values = np.empty((0, self.target.n_outputs))
        if len(first.test.rows):
            values = self.target.join([fit.test.values() for fit in fits])
        importances = [fit.importances for fit in fits if fit.importances is not None]
        return Fit(
            test=ArrayPredictions(
                target=self.target,
                rows=first.test.rows,
                weights=first.test.weights,
                is_resampled=first.test.is_resampled,
                by_variant=values[None],
            ),
            train_rows=first.train_rows,
            train_weights=first.train_weights,
            importances=np.mean(importances, axis=0) if len(importances) == len(fits) else None,
            is_complete=all(fit.is_complete for fit in fits),
        )


class BuiltInPerTarget(PerTargetModel):
    is_noisy = True
    releases_gil = True


class EstimatorPerTarget(PerTargetModel):
    cost = "high"
    wraps_estimator = True
