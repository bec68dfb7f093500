"""``check_search``: put a search in many situations, and inspect each of its steps."""

import random
from collections.abc import Generator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from featwalk._data.targets.base import CLASSIFICATION, REGRESSION
from featwalk._engine.history import pack
from featwalk._utils.arrays import Mask
from featwalk.extend._checks import FIRST_PAIR, explained, planted_table, require, resolved
from featwalk.extend._problem import Problem
from featwalk.extend._protocols import Search
from featwalk.extend._trial import Choice, Outcome, Status, Steps, Trial
from featwalk.objectives import Forest
from featwalk.selectors import SubsetSelector
from featwalk.selectors._search_run import resolve_search

# A search may rely on max_evals to end it. It is ended after this many trials and statuses.
MAX_STEPS = 5000
FAILING_SIZE = 3  # Where failures are wanted, subsets of this size are given no score.
CLEAR_GAP = 0.3  # Between two losses, as a share of the null model's. No noise makes one.

RNG_REMEDY = "Draw from the generator rng that propose is given, or random_state has no effect."


class InspectedSearch:
    """A search that runs another, and raises `AssertionError` where that breaks the protocol.

    ``situation`` opens the messages about constraints.
    """

    def __init__(self, search: Search, situation: str, has_failures: bool) -> None:
        self.transcript: list[Any] = []  # What the search asked for and chose, to compare runs.
        self.chose_the_worst = False
        self._search = search
        self._situation = situation
        self._has_failures = has_failures
        self._losses: dict[bytes, float] = {}  # By packed subset.

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        self._problem = problem
        self._candidates = problem.candidates.copy()
        unused_state = _state_of(rng)
        steps: Any = self._search.propose(problem, rng)
        require(
            isinstance(steps, Generator),
            "propose must be a generator: ask for scores with `outcomes = yield [Trial(subset)]`, "
            "and then `return Choice(subset)`.",
        )
        outcomes = None
        while len(self.transcript) < MAX_STEPS:
            try:
                step = self._advance(steps, outcomes)
            except StopIteration as end:
                return self._checked_choice(end.value)
            require(
                _state_of(rng) != unused_state or not self._has_other_generator(steps, rng),
                f"It holds a random generator of its own, and ignores rng. {RNG_REMEDY}",
            )
            if isinstance(step, Status):
                self._check_status(step)
                outcomes = yield step
            else:
                self._check_batch(step)
                outcomes = self._noted(step, (yield step))
        return Choice()

    def _advance(self, steps: Any, outcomes: list[Outcome] | None) -> Any:
        """Run the search up to its next yield, and check what it touched on the way."""
        before = _global_random_state()
        try:
            return steps.send(outcomes)
        finally:
            require(
                _global_random_state() == before,
                f"It used the global generator of np.random or of random. {RNG_REMEDY}",
            )
            require(
                np.array_equal(self._problem.candidates, self._candidates),
                "It changed problem.candidates, which the engine reads too. Work on a copy.",
            )

    def _has_other_generator(self, steps: Any, rng: np.random.Generator) -> bool:
        """One with a fixed seed repeats itself, so that comparing two runs would not find it."""
        frame = getattr(steps, "gi_frame", None)
        held = [*getattr(self._search, "__dict__", {}).values()]
        held += frame.f_locals.values() if frame else []
        kinds = (np.random.Generator, np.random.RandomState, random.Random)
        return any(isinstance(each, kinds) and each is not rng for each in held)

    def _check_batch(self, batch: Any) -> None:
        require(
            isinstance(batch, Sequence) and all(isinstance(each, Trial) for each in batch),
            "propose must yield a Status or a list of trials, as in `(outcome,) = yield "
            f"[Trial(subset)]`, but it yielded {_brief(batch)}.",
        )
        self.transcript.append("batch")
        for request in batch:
            if request.is_evaluation:
                self._check_subset(request.subset, "A trial's subset")
            self.transcript.append((pack(request.subset), request.effort, request.replicate))

    def _check_status(self, status: Status) -> None:
        require(
            isinstance(status.done, Real) and 0 <= status.done <= 1,
            f"A Status's done must be a share from 0 to 1, not {status.done!r}.",
        )
        require(
            all(isinstance(row, Mapping) for row in status.episodes),
            "A Status's episodes must be a list of dicts, such as [{'reward': 1.5, 'loss': 0.2}].",
        )
        if status.best is not None:
            self._check_subset(status.best, "A Status's best")
        self.transcript.append("status")

    def _checked_choice(self, choice: Any) -> Choice:
        require(
            isinstance(choice, Choice | None),
            f"propose must return Choice(subset), not {_brief(choice)}.",
        )
        require(
            self._losses or (choice and choice.subset is not None),
            "It ended without scoring or choosing any subset. Yield a list of trials.",
        )
        if choice and choice.subset is not None:
            self._check_subset(choice.subset, "The Choice's subset")
            chosen = pack(choice.subset)
            self.transcript.append(chosen)
            if chosen in self._losses:
                loss = self._losses[chosen]
                best = min(self._losses.values())
                worst = max(self._losses.values())
                self.chose_the_worst = loss > max(best + CLEAR_GAP, worst - CLEAR_GAP / 2)
        return choice or Choice()

    def _check_subset(self, subset: Mask, name: str) -> None:
        n_columns = len(self._candidates)
        require(
            isinstance(subset, np.ndarray)
            and subset.dtype == bool
            and subset.shape == (n_columns,),
            f"{name} must be a boolean NumPy array with an entry for each of the {n_columns} "
            f"columns, not {_brief(subset)}. For indices, use np.isin(np.arange(n), indices).",
        )
        require(
            self._problem.allows(subset) and not (subset & ~self._candidates).any(),
            f"{self._situation}, {name[0].lower()}{name[1:]}, {np.flatnonzero(subset).tolist()}, "
            "breaks the constraints. Make subsets with problem.top(priority, size), or draw them "
            "from problem.candidates and keep those that problem.allows.",
        )

    def _noted(self, batch: Sequence[Any], outcomes: list[Outcome]) -> list[Outcome]:
        """Keep the losses, and return the outcomes as the search is to see them."""
        shown = []
        for request, outcome in zip(batch, outcomes, strict=True):
            is_evaluation = request.is_evaluation
            if is_evaluation:
                self._losses[pack(request.subset)] = float(self._problem.loss(outcome.score))
            if is_evaluation and self._has_failures and request.subset.sum() == FAILING_SIZE:
                shown.append(replace(outcome, score=np.nan, early_score=np.nan, parts=np.empty(0)))
            else:
                shown.append(outcome)
        return shown


def _state_of(rng: np.random.Generator) -> Any:
    """It changes with a draw, and with ``rng.spawn``."""
    return rng.bit_generator.state, getattr(rng.bit_generator.seed_seq, "n_children_spawned", 0)


def _global_random_state() -> Any:
    _, key, *position = np.random.get_state()  # noqa: NPY002
    return np.asarray(key).tobytes(), position, random.getstate()


def _brief(value: Any) -> str:
    """Such as "a list of ndarray"."""
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with the shape {value.shape}"
    if isinstance(value, list | tuple) and value:
        return f"a {type(value).__name__} of {type(value[0]).__name__}"
    return "None" if value is None else f"a {type(value).__name__}"


N_COLUMNS = 7  # So few that an exhaustive search is quick, and the last can be constant.
N_TREES = 8
MAX_EVALS = 150  # Above the number of subsets, so that no search refuses it.
MAX_SECONDS = 60  # For one run. Only a search that has stopped asking for scores takes so long.

# A selector's parameters, by how a message names them.
CONSTRAINTS: dict[str, dict[str, Any]] = {
    "With min_features=3 and max_features=4": {"min_features": 3, "max_features": 4},
    "With max_features=1": {"max_features": 1},
    "With include=[4] and exclude=[2]": {"include": [4], "exclude": [2]},
    "With feature_groups=[[1, 3]]": {"feature_groups": [[1, 3]], "max_features": 3},
    "With costs and max_cost": {"costs": [3, 3, 1, 5, 2, 4, 1], "max_cost": 7},
}


def check_search(search: Any) -> None:
    """Run a search on small tables, and check that it keeps to the `Search` protocol.

    It must yield and return the right types, keep to every kind of constraint, and cope with a
    subset that fails and with no ``max_evals``. It must draw from its ``rng`` alone, and repeat
    itself for a seed, since that is how a checkpoint resumes. It need not find good columns, but
    must not choose the worst that it saw.

    Parameters
    ----------
    search : search or str
        An instance, or the name of a built-in one. It is not changed. It is run about ten times, so
        give a long search fewer steps.

    Returns
    -------
    None

    Raises
    ------
    AssertionError
        At the first fault. The message says how to mend it.

    Examples
    --------
    >>> from featwalk.extend import check_search
    >>> check_search("forward")
    """
    remedy = "A search has a generator method propose(self, problem, rng)."
    own = resolved(resolve_search, search, remedy)
    with explained("When it was copied", "scikit-learn's clone must be able to copy it."):
        own = deepcopy(own)
    first = _run(own, "On a table of plain numbers")
    again = _run(own, "When it was run a second time")
    require(
        first.transcript == again.transcript,
        "Two runs with the same seed and outcomes differ, so a checkpoint could not resume it. "
        "Draw only from the generator rng that propose is given, read no clock, and keep the "
        "state of a run in local variables, not on self.",
    )

    unlimited = _run(
        own,
        "With a numeric target and no max_evals",
        remedy="problem.max_evals is None unless the user sets it.",
        task=REGRESSION,
        max_evals=None,
    )
    require(
        not (first.chose_the_worst and unlimited.chose_the_worst),
        "It chose the worst subset that it had scored. Scores are higher for better, and "
        "problem.loss and problem.penalised_loss are lower for better.",
    )
    _run(own, "With a constant column", has_constant_column=True)
    for situation, constraints in CONSTRAINTS.items():
        _run(own, situation, **constraints)
    _run(
        own,
        "When some subsets could not be scored",
        remedy="Their score is NaN, which problem.loss turns into an infinite loss.",
        has_failures=True,
    )


def _run(
    search: Search,
    situation: str,
    *,
    remedy: str = "",
    task: str = CLASSIFICATION,
    has_constant_column: bool = False,
    has_failures: bool = False,
    max_evals: int | None = MAX_EVALS,
    **constraints: Any,
) -> InspectedSearch:
    X, y = planted_table(FIRST_PAIR, task, N_COLUMNS)
    if has_constant_column:
        X[:, -1] = 1.0
    inspected = InspectedSearch(search, situation, has_failures)
    selector = SubsetSelector(
        Forest(N_TREES),
        search=inspected,
        max_evals=max_evals,
        max_time=MAX_SECONDS,
        random_state=0,
        **constraints,
    )
    with explained(situation, remedy):
        selector.fit(X, y)
    require(
        selector.stop_reason_ != "max_time",
        f"{situation}, it had not ended after {MAX_SECONDS} seconds on {N_COLUMNS} columns. "
        "Return a Choice when it is done, or check it with fewer steps.",
    )
    return inspected
