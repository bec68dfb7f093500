"""Monte Carlo reinforced feature selection (Liu et al. 2021), with and without early stopping."""

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass, field

import numpy as np
from sklearn.base import BaseEstimator

from featwalk.extend import Choice, Problem
from featwalk.extend.typing import Mask, Steps
from featwalk.searches._agents.settings import TraverseSettings
from featwalk.searches._agents.training import traverse


@dataclass(eq=False, repr=False)
class ESMCRFS(BaseEstimator):  # type: ignore[misc]
    """One agent walks the columns and decides on each: Algorithm 2 of Liu et al. 2021.

    An episode is one walk. It may stop early, once its actions have become unlikely under the
    policy that is being learnt.

    Parameters
    ----------
    n_steps : int, default=3000
        The decisions in all. Only one that changes the subset needs an evaluation. Raise it for a
        table of more than a few hundred columns.
    threshold : float from 0 to 1, default=0.5
        The ``v`` of Eq. 12: an episode may stop once its importance weight is below this.
    epsilon : float from 0 to 0.5, default=0.1
        The behaviour policy's chance of taking the action that it thinks worse (Eq. 9).
    discount : float from 0 to 1, default=0.9
        The factor by which a reward counts less for each step that it lies ahead.
    answer : {"best", "policy"}, default="best"
        The paper has two outputs: the best subset seen, and a last pass of the greedy policy.
        "best" counts that pass as one more candidate.
    decision_history : bool, default=True
        Visit the least often decided columns first. Otherwise visit them in table order.
    start : {"half", "all"}, default="half"
        The first episode starts from a random half of the columns, or from all.
    behaviour : {"epsilon-greedy", "random"}, default="epsilon-greedy"
        The policy that acts while the agent learns. "random" tosses a coin for each column.
    state : {"statistics", "autoencoder", "graph"}, default="statistics"
        How a subset is shown to the network (Eq. 3): by 49 descriptive statistics, by its columns'
        mean code from an autoencoder, or by a convolution over their correlation graph.
    relevance_weight : float from 0 to 1000, default=0.0
        The reward follows ``score + relevance_weight * Rv - redundancy_weight * Rd`` (Eq. 4). The
        score is 0 for no columns and 1 for a perfect model, and Rv is the mean information that a
        selected column shares with the target. The answer is chosen without Rv and Rd.
    redundancy_weight : float from 0 to 1000, default=0.0
        The weight of Rd, the mean information that two selected columns share.
    update : {"monte-carlo", "one-step"}, default="monte-carlo"
        Learn from returns (Eq. 7), or by Q-learning as in Algorithm 3.
    advice : {"relevance", "redundancy", "relevance-redundancy"}, callable or None, default=None
        The utility of Eq. 16: Rv, -Rd, Rv - Rd, or a function from a boolean mask to a number.
    advice_steps : int, default=500
        Episodes that begin within this many steps are advised.
    advice_weight : float from 0 to 1000, default=1.0
        The ``c`` of Eq. 16, which multiplies the advice.
    batch_size : int, default=16
        The steps that are replayed in each update of the network, at most 10,000.
    learning_rate : float from 0 to 1, default=0.01
        The step size of the Adam optimiser.
    memory : int, default=200
        How many of the latest steps are kept for replay.
    as_printed : bool or list of str, default=False
        Leave out all the repairs that the notes list, or those named.

    Notes
    -----
    As printed the algorithm does not learn, so it has these repairs:

    - ``"state"``: the state also has the column, its relevance, and how far the episode is.
    - ``"start"``: an episode starts near the best subset, and columns that it does not reach stay.
    - ``"reward"``: Eq. 4 is the change in score, in units of its recent median and squashed by
      asinh, less a penalty for each added column.
    - ``"returns"``: Eq. 5 sums forward, and a stopped episode ends with its last state's value.
    - ``"loss"``: the importance weight (Eq. 6) multiplies the loss of Eq. 7, not its target.
    - ``"softmax"``: Eq. 8 has a temperature.
    - ``"exploration"``: the zero in Eq. 9 is ``epsilon``.
    - ``"stopping"``: Eq. 13 divides by the chance to go on, not to stop.
    - ``"network"``: the ReLUs are leaky, and the final policy uses weights averaged over time.
    - ``"outputs"``: the network gives the Q of no change and the gap, not a Q for each action.
    - ``"answer"``: every subset along a walk may be the answer, not its last alone, and subsets
      are compared by their penalised loss, not by eval().
    - ``"one-step"``: Algorithm 3 learns after each walk, not each step, with a target network.
    - ``"advice"``: U(s) is the subset's utility, and 0 at a walk's end. The memory drops the advice
      when the advising ends.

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
        """Yield subsets for the selector to score, and return the choice."""
        return traverse(problem, TraverseSettings.of(self), rng)


@dataclass(eq=False, repr=False)
class MCRFS(ESMCRFS):
    """Algorithm 1 of Liu et al. 2021: every episode decides all the columns, in table order.

    It is `ESMCRFS` with ``threshold=0`` and ``decision_history=False``.

    Parameters
    ----------
    n_steps : int, default=3000
        The decisions in all. Only one that changes the subset needs an evaluation. Raise it for a
        table of more than a few hundred columns.
    epsilon : float from 0 to 0.5, default=0.1
        The behaviour policy's chance of taking the action that it thinks worse (Eq. 9).
    discount : float from 0 to 1, default=0.9
        The factor by which a reward counts less for each step that it lies ahead.
    answer : {"best", "policy"}, default="best"
        The paper has two outputs: the best subset seen, and a last pass of the greedy policy.
        "best" counts that pass as one more candidate.
    start : {"half", "all"}, default="all"
        The first episode starts from a random half of the columns, or from all. A wide table gets
        too few whole episodes to win back the good columns that a random half lacks.
    behaviour : {"epsilon-greedy", "random"}, default="epsilon-greedy"
        The policy that acts while the agent learns. "random" tosses a coin for each column.
    state : {"statistics", "autoencoder", "graph"}, default="statistics"
        How a subset is shown to the network (Eq. 3): by 49 descriptive statistics, by its columns'
        mean code from an autoencoder, or by a convolution over their correlation graph.
    relevance_weight : float from 0 to 1000, default=0.0
        The reward follows ``score + relevance_weight * Rv - redundancy_weight * Rd`` (Eq. 4). The
        score is 0 for no columns and 1 for a perfect model, and Rv is the mean information that a
        selected column shares with the target. The answer is chosen without Rv and Rd.
    redundancy_weight : float from 0 to 1000, default=0.0
        The weight of Rd, the mean information that two selected columns share.
    update : {"monte-carlo", "one-step"}, default="monte-carlo"
        Learn from returns (Eq. 7), or by Q-learning as in Algorithm 3.
    advice : {"relevance", "redundancy", "relevance-redundancy"}, callable or None, default=None
        The utility of Eq. 16: Rv, -Rd, Rv - Rd, or a function from a boolean mask to a number.
    advice_steps : int, default=500
        Episodes that begin within this many steps are advised.
    advice_weight : float from 0 to 1000, default=1.0
        The ``c`` of Eq. 16, which multiplies the advice.
    batch_size : int, default=16
        The steps that are replayed in each update of the network, at most 10,000.
    learning_rate : float from 0 to 1, default=0.01
        The step size of the Adam optimiser.
    memory : int, default=200
        How many of the latest steps are kept for replay.
    as_printed : bool or list of str, default=False
        Leave out all the repairs that the notes of `ESMCRFS` list, or those named.
    """

    # Fixed, and so no parameters.
    threshold: float = field(default=0, init=False)
    decision_history: bool = field(default=False, init=False)

    # Named again only to make them keyword-only: by position, they come after ``threshold``.
    _: KW_ONLY
    epsilon: float = ESMCRFS.epsilon
    discount: float = ESMCRFS.discount
    answer: str = ESMCRFS.answer

    start: str = "all"
