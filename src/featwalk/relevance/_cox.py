"""Take some terms out of censored times by Cox's regression.

Least squares on the null model's residuals will not do. A row that is censored early has a residual
near zero whatever its risk, so a column that predicts the censoring would seem to act together with
every true one. The residuals of Cox's model have a mean of zero however the rows are censored.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from featwalk._data.targets.survival import Survival, martingale_residuals
from featwalk._utils.arrays import Floats
from featwalk.relevance._adjustment import Adjustment, Terms

RIDGE = 1e-3  # On each row's squared log risk. It keeps that of a level without events finite.
MAX_ITERATIONS = 50
TOLERANCE = 1e-6


class CoxFit(NamedTuple):
    residuals: Terms  # The martingale residuals, as (1, row), with the weights and of length one.
    log_likelihood: float  # The partial one, less the penalty.


def fit_cox(target: Survival, adjustment: Adjustment) -> CoxFit:
    """Fit the adjustment's terms, with Breslow's treatment of ties."""
    has_event, root_weights = target.has_event, adjustment.root_weights.astype(float)
    weights = root_weights**2
    time_of_row = np.unique(target.times, return_inverse=True)[1]

    def risks_of(weighted: Floats) -> Floats:
        log_risks = weighted / root_weights
        return np.asarray(np.exp(np.maximum(log_risks - log_risks.max(), -300)))

    def residuals_at(risks: Floats) -> Floats:
        return np.asarray(
            root_weights * martingale_residuals(has_event, target.times, risks, weights)
        )

    def loss_and_gradient(weighted: Floats) -> tuple[float, Floats]:
        """The gradient is projected on the terms, so that every step stays in their span."""
        risks = risks_of(weighted)
        at_risk = np.cumsum(np.bincount(time_of_row, weights * risks)[::-1])[::-1][time_of_row]
        likelihood = np.sum(weights * has_event * np.log(risks / at_risk))
        gradient = RIDGE * weighted - residuals_at(risks)
        penalty = RIDGE / 2 * np.sum(weighted**2)
        return float(penalty - likelihood), gradient - adjustment.without(gradient)

    fitted = minimize(
        loss_and_gradient,
        np.zeros(len(weights)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": MAX_ITERATIONS, "ftol": TOLERANCE / len(weights)},
    )
    residuals = residuals_at(risks_of(fitted.x))
    residuals = residuals / (np.linalg.norm(residuals) or 1.0)
    return CoxFit(residuals[None].astype(np.float32), -float(fitted.fun))
