"""From the ``objective`` parameter to an objective."""

from collections.abc import Callable
from typing import Any

from featwalk import objectives
from featwalk._catalogue import NAMED_MODELS, OBJECTIVES, classes_in
from featwalk._utils.checks import InputError, check_option
from featwalk.extend._model import Model
from featwalk.extend._protocols import Objective
from featwalk.objectives._estimator import EstimatorObjective
from featwalk.objectives._named_models import NamedModel
from featwalk.objectives._scorer import UsersModel

BY_NAME: dict[str, Callable[[], Objective]] = classes_in(objectives, OBJECTIVES)


def resolve_objective(objective: Any) -> Objective:
    if isinstance(objective, str):
        check_option("objective (if not an estimator)", objective, [*BY_NAME, *NAMED_MODELS])
        return BY_NAME[objective]() if objective in BY_NAME else NamedModel(objective)
    if isinstance(objective, type):
        raise InputError(f"objective must be an instance: write {objective.__name__}().")
    if isinstance(objective, Model):
        return UsersModel(objective)
    if hasattr(objective, "prepare"):
        own: Objective = objective
        return own
    if hasattr(objective, "fit") and hasattr(objective, "get_params"):
        return EstimatorObjective(objective)
    raise InputError(f"objective must be a name or a scikit-learn estimator, not {objective!r}.")
