"""``check_search``: the situations that a search is put in. `_inspection` checks each step."""

from copy import deepcopy
from typing import Any

from featwalk._core.protocols import Search
from featwalk._core.task import CLASSIFICATION, REGRESSION
from featwalk._selectors import SubsetSelector
from featwalk.extend._checking import FIRST_PAIR, explained, planted_table, require, resolved
from featwalk.extend._inspection import InspectedSearch
from featwalk.objectives import Forest
from featwalk.searches._resolve import resolve_search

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
