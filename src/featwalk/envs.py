"""The walk of Liu et al. 2021 as a Gymnasium environment. It needs the extra ``featwalk[gym]``."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featwalk._data.table import read_table
from featwalk._engine.engine import answered
from featwalk._engine.history import pack
from featwalk._plan import Stated, make_plan
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError
from featwalk._utils.deadline import Deadline
from featwalk._utils.seeding import resolve_seed
from featwalk._utils.threads import one_thread
from featwalk.extend import Outcome, Scored, Trial
from featwalk.searches import MCRFS
from featwalk.searches._agents.information import Information
from featwalk.searches._agents.rewards import Rewards, evaluate_path, no_columns
from featwalk.searches._agents.settings import TraverseSettings
from featwalk.searches._agents.training import first_subset
from featwalk.searches._agents.walk import Observer, Walk
from featwalk.searches._moves import evaluate_one
from featwalk.selectors import SubsetSelector
from featwalk.selectors._search_run import SearchRun

try:
    import gymnasium
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "featwalk.envs needs Gymnasium: pip install 'featwalk[gym]'", name=error.name
    ) from error

__all__ = ["TraverseEnv"]

# Observations are cut off here, since a space needs bounds. Their entries are of the order of 1.
OBSERVATION_LIMIT = 100.0

Vector = NDArray[np.float32]
Info = dict[str, Any]


class TraverseEnv(gymnasium.Env[Vector, np.int64]):
    """An episode visits each column in turn. Action 1 selects it, and 0 deselects it.

    The walk, the states and the rewards are those of `featwalk.searches.MCRFS`. An observation is
    the subset's state, the share of the walk that is done, two measures of the column's relevance,
    whether the column is selected, and the column itself, one-hot. Constant columns and exact
    copies are not visited. A step that would pass a size limit swaps the column with another.

    ``info`` holds the ``subset``, its ``loss`` (0 is perfect, and 1 is no columns) and the
    ``column`` to be decided next (-1 at the end). The loss is optimistic, because the agent is
    trained on it: evaluate the agent's answer on a test set.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The table. It may hold categories, text, dates and missing values.
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
        The target, of any kind that `SubsetSelector` takes.
    objective : str, objective or estimator, default="forest"
        What scores a subset, as in `SubsetSelector`. A subset is scored once, and remembered.
    scoring : str, scorer or None, default=None
        The metric, as in `SubsetSelector`.
    cv : int, splitter, list of splits or None, default=None
        The folds, as in `SubsetSelector`.
    task : {"auto", "classification", "regression"}, default="auto"
        As in `SubsetSelector`.
    max_features : int or None, default=None
        The most columns that a subset may have.
    groups : array-like of shape (n_rows,) or None, default=None
        Rows that share a value are never on both sides of a fold.
    state : {"statistics", "autoencoder", "graph"}, default="statistics"
        How a subset is shown to the agent (Eq. 3).
    relevance_weight, redundancy_weight : float, default=0.0
        The weights of Rv and Rd in the reward (Eq. 4), as in `featwalk.searches.ESMCRFS`.
    as_printed : bool or list of str, default=False
        The repairs to leave out. Three concern the environment. With ``"state"`` an observation is
        the subset's state alone. With ``"start"`` an episode starts from no columns, not from a
        random half. With ``"reward"`` the reward is the subset's whole worth, not its change in
        units of the episode's typical change.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the objective and the states, and of the episodes until ``reset`` gets another.

    Attributes
    ----------
    n_evals : int
        The subsets that have been scored, over all episodes.
    best_subset : ndarray of bool
        Of those, the one with the least penalised loss: what our own agents would answer.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featwalk.envs import TraverseEnv
    >>> env = TraverseEnv(*load_wine(return_X_y=True), random_state=0)
    >>> observation, info = env.reset()
    >>> while info["column"] >= 0:
    ...     observation, reward, terminated, truncated, info = env.step(1)
    >>> terminated, int(info["subset"].sum())
    (True, 13)
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        objective: Any = "forest",
        scoring: Any = None,
        cv: Any = None,
        task: str = "auto",
        max_features: int | None = None,
        groups: Any = None,
        state: str = "statistics",
        relevance_weight: float = 0.0,
        redundancy_weight: float = 0.0,
        as_printed: bool | Collection[str] = False,
        random_state: Any = None,
    ) -> None:
        search = MCRFS(
            start="half",
            state=state,
            relevance_weight=relevance_weight,
            redundancy_weight=redundancy_weight,
            as_printed=as_printed,
        )
        self._settings = TraverseSettings.of(search)
        seed = resolve_seed(random_state)
        selector = SubsetSelector(
            objective, scoring=scoring, cv=cv, task=task, max_features=max_features
        )
        data = selector._dataset(read_table(X), y, groups=groups)
        data = make_plan(data, Stated.of_cv(data, cv, offers_all=True)).data
        rules = selector._rules(data)
        run = SearchRun(selector, progress=None)
        self._problem, self._scorer = run.problem_and_scorer(data, rules, seed)

        self.np_random = np.random.default_rng(seed)
        self._information = Information(self._problem.data)
        self._observer = Observer(
            self._problem, self._settings, self._information.relevances, self.np_random
        )
        self._order = np.flatnonzero(self._problem.candidates).tolist()
        self._scores: dict[bytes, float] = {}  # By packed subset.
        self._best = Scored(no_columns(self._problem).subset, np.inf, np.inf)
        self._walk = Walk(self._problem, self._observer, self._best.subset, self._order)
        self._is_running = False

        self.action_space = gymnasium.spaces.Discrete(2)
        self.observation_space = gymnasium.spaces.Box(
            -OBSERVATION_LIMIT, OBSERVATION_LIMIT, self._observation().shape, np.float32
        )

    @property
    def n_evals(self) -> int:
        return len(self._scores)

    @property
    def best_subset(self) -> Mask:
        return self._best.subset.copy()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Vector, Info]:
        """Start an episode. ``options={"subset": columns}`` starts it from a mask or a list."""
        super().reset(seed=seed)
        self._reached = self._start(options or {})
        if self._reached.subset.any() and self._reached.beats(self._best):
            self._best = self._reached
        # Made afresh, so that an episode's rewards do not depend on the episodes before it.
        self._rewards = Rewards(self._problem, self._information, self._settings)
        self._preferences = self.np_random.random(len(self._problem.candidates))
        self._walk = Walk(self._problem, self._observer, self._reached.subset, self._order)
        self._is_running = True
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Vector, float, bool, bool, Info]:
        """Decide the next column. The episode terminates after the last, and is never truncated."""
        if not self._is_running:
            raise gymnasium.error.ResetNeeded("No episode is running. Call reset first.")
        if np.ndim(action) or action not in (0, 1):
            raise InputError(f"An action must be 0 (deselect) or 1 (select), not {action!r}.")
        self._walk.decide(bool(action), self._preferences)
        path = answered(
            evaluate_path(self._problem, self._reached, [self._walk.subset]), self._answer
        )
        (reward,) = self._rewards.of(path)
        self._reached = path.at(-1)
        self._best = path.best_or(self._best)
        self._is_running = self._walk.column is not None
        return self._observation(), float(reward), not self._is_running, False, self._info()

    def _start(self, options: Info) -> Scored:
        problem = self._problem
        if unknown := options.keys() - {"subset"}:
            raise InputError(f"The only option is 'subset', not {sorted(unknown)}.")
        if "subset" in options:
            subset = problem.data.table.mask(options["subset"], "subset") & problem.candidates
        elif self._settings.is_printed("start"):
            subset = np.zeros_like(problem.candidates)
        else:
            subset = first_subset(problem, self._settings.start, self.np_random)
        if not subset.any():
            return no_columns(problem)
        if not problem.allows(subset):
            raise InputError(f"The subset has more columns than max_features: {subset.sum()}.")
        return answered(evaluate_one(problem, subset, "start"), self._answer)

    def _answer(self, trials: Sequence[Trial]) -> list[Outcome]:
        return [Outcome(self._score(trial)) for trial in trials]

    def _score(self, trial: Trial) -> float:
        key = pack(trial.subset)
        if key not in self._scores:
            with one_thread():
                outcome = self._scorer.score(trial, Deadline())
            if outcome.failure:
                raise outcome.failure
            self._scores[key] = outcome.score
        return self._scores[key]

    def _observation(self) -> Vector:
        seen = self._walk.observe()
        vector = seen.inputs
        if not self._settings.is_printed("state"):
            # Our own network is told these two apart from its inputs.
            vector = np.concatenate(
                [vector, [seen.is_selected], np.equal(self._order, seen.column)]
            )
        return np.clip(vector, -OBSERVATION_LIMIT, OBSERVATION_LIMIT).astype(np.float32)

    def _info(self) -> Info:
        column = self._walk.column
        return {
            "subset": self._reached.subset.copy(),
            "loss": float(self._reached.loss),
            "column": -1 if column is None else column,
        }
