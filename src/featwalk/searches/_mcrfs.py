"""Monte Carlo reinforced feature selection (Liu et al. 2021), with and without early stopping."""

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass, fields

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._core.arrays import Mask
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Choice
from featwalk.searches._reinforced.settings import Learning, Walking
from featwalk.searches._reinforced.traverse import traverse


@dataclass(eq=False, repr=False)
class ESMCRFS(BaseEstimator):  # type: ignore[misc]
    """One agent walks the columns and decides on each: Algorithm 2 of Liu et al. 2021.

    As printed the algorithm does not learn, so it has nine repairs, which ``as_printed`` undoes:

    - ``"state"``: the state also has the column, its relevance, and how far the walk is.
    - ``"start"``: a walk starts near the best subset, and columns that it does not reach stay.
    - ``"reward"``: Eq. 4 is the change in score, in units of its recent median and squashed by
      asinh, less a toll for each added column.
    - ``"returns"``: Eq. 5 sums forward, and a stopped walk's tail is the value of its last state.
    - ``"loss"``: the importance weight (Eq. 6) multiplies the loss of Eq. 7, not its target.
    - ``"softmax"``: Eq. 8 has a temperature.
    - ``"exploration"``: the zero in Eq. 9 is ``epsilon``.
    - ``"stopping"``: Eq. 13 divides by the chance to walk on, not to stop.
    - ``"network"``: the units are leaky, and the final policy uses weights averaged over time.

    Parameters
    ----------
    n_steps : int, default=3000
        Decisions in all. Only one that changes the subset costs an evaluation.
    threshold : float from 0 to 1, default=0.5
        The ``v`` of Eq. 12: a walk may stop once its importance weight is below this.
    epsilon : float from 0 to 0.5, default=0.1
        The behaviour policy's chance of taking the action it thinks worse.
    discount : float from 0 to 1, default=0.9
    answer : {"best", "policy"}, default="best"
        The paper has two outputs: the best subset seen, and a last pass of the greedy policy.
        "best" counts that pass as one more candidate.
    decision_history : bool, default=True
        Walk the least often decided columns first. Otherwise walk in table order.
    start : {"half", "all"}, default="half"
        The first walk starts from a random half of the columns, or from all.
    behaviour : {"epsilon-greedy", "random"}, default="epsilon-greedy"
    state : {"statistics", "autoencoder", "graph"}, default="statistics"
        How a subset is shown to the agent.
    relevance_weight, redundancy_weight : float, default=0
        The reward follows ``score + relevance_weight * Rv - redundancy_weight * Rd``, where the
        score is 0 for no columns and 1 for a perfect model. The answer is chosen without them.
    update : {"monte-carlo", "one-step"}, default="monte-carlo"
        Learn from returns (Eq. 7), or by Q-learning as in Algorithm 3.
    advice : {"relevance", "redundancy", "relevance-redundancy"}, function or None, default=None
        The utility of Eq. 16: Rv, -Rd, Rv - Rd, or a function from a boolean mask to a number.
    advice_steps : int, default=500
        Walks that begin within this many steps are advised.
    advice_weight : float, default=1
        The ``c`` of Eq. 16.
    batch_size : int, default=16
    learning_rate : float, default=0.01
    memory : int, default=200
        Steps kept for replay.
    as_printed : bool or list of str, default=False
        Leave out all the repairs, or those named.

    Examples
    --------
    >>> from featwalk import SubsetSelector
    >>> from featwalk.searches import ESMCRFS
    >>> SubsetSelector(search=ESMCRFS(state="autoencoder", advice="relevance"))
    SubsetSelector(search=ESMCRFS(advice='relevance', state='autoencoder'))
    """

    n_steps: int = 3000
    threshold: float = 0.5
    epsilon: float = 0.1
    discount: float = 0.9
    answer: str = "best"
    _: KW_ONLY
    decision_history: bool = True
    start: str = "half"
    behaviour: str = "epsilon-greedy"
    state: str = "statistics"
    relevance_weight: float = 0.0
    redundancy_weight: float = 0.0
    update: str = "monte-carlo"
    advice: str | Callable[[Mask], float] | None = None
    advice_steps: int = 500
    advice_weight: float = 1.0
    batch_size: int = 16
    learning_rate: float = 0.01
    memory: int = 200
    as_printed: bool | Collection[str] = False

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        learning = Learning(*(getattr(self, each.name) for each in fields(Learning)))
        walking = Walking(*(getattr(self, each.name) for each in fields(Walking)))
        return traverse(problem, learning, walking, rng)


@dataclass(eq=False, repr=False)
class MCRFS(BaseEstimator):  # type: ignore[misc]
    """Algorithm 1 of Liu et al. 2021: every walk decides all the columns, in table order.

    It is `ESMCRFS` with ``threshold=0`` and ``decision_history=False``, and has its other
    parameters. Its ``start`` is "all": a wide table gets too few whole walks to win back the good
    columns that a random half lacks.
    """

    n_steps: int = 3000
    _: KW_ONLY
    epsilon: float = 0.1
    discount: float = 0.9
    answer: str = "best"
    start: str = "all"
    behaviour: str = "epsilon-greedy"
    state: str = "statistics"
    relevance_weight: float = 0.0
    redundancy_weight: float = 0.0
    update: str = "monte-carlo"
    advice: str | Callable[[Mask], float] | None = None
    advice_steps: int = 500
    advice_weight: float = 1.0
    batch_size: int = 16
    learning_rate: float = 0.01
    memory: int = 200
    as_printed: bool | Collection[str] = False

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        search = ESMCRFS(threshold=0, decision_history=False, **self.get_params(deep=False))
        return search.propose(problem, rng)
