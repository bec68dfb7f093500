"""What the stages of one run share: what is known so far, and how subsets are compared."""

from dataclasses import dataclass

import numpy as np

from featwalk.extend import Problem, Scored
from featwalk.extend.typing import Floats, Indices, Mask, Steps

from .curve import HeldOutCurve, smooth

# The progress bar's share that is done after ranking, and before refining.
RANKED = 0.5
IMPROVED = 0.85

ROUGH_EFFORT = 0.16  # Enough to tell good subsets from poor ones.
SCREENING_EFFORT = 0.32  # Of the cheap scores that pick one subset to be scored in full.
TALL_EFFORT = 0.1  # Many rows make up for few trees.
# With so many rows, and so many in each fold's test, every ranking and every loss is precise.
VERY_TALL_ROWS = 40_000
VERY_TALL_FOLD_ROWS = 8000
# With fewer rows than this for each column of the subset, the table is *short*: the best of a few
# subsets is mostly the luckiest.
SHORT_ROWS_PER_COLUMN = 10
# The best of many subsets leads a fair rival by one to two standard errors on the rows that chose
# it, and by nothing on new ones.
CONVINCING_LEAD = 2.0
PRECISE_ERROR = 0.006  # A loss. With a larger paired error, a drop's harm could hide in the noise.
# The evidence is *thin* where the curve's standard error is over this share of the loss that the
# best size removes. Two such errors are worth about 0.01 of AUC.
THIN_SHARE = 0.04


@dataclass(frozen=True)
class RankedColumns:
    """What the first stage found. The arrays have an entry for each column."""

    priority: Floats  # Minus the rank.
    importance: Floats  # A running mean over the rounds, in which the latest weighs half.
    first_importance: Floats  # In the first round, among all the columns.
    curve: HeldOutCurve
    has_signal: bool
    has_lost_path: bool  # Whether a fold's elimination dropped a signal that another's kept.
    agrees: bool  # Whether the curve orders subsets as the objective does.
    # How to measure one more small subset for the curve.
    model: str
    folds: list[int]
    effort: float

    @property
    def is_own(self) -> bool:
        """Whether the objective's own model ranked, and no advisor."""
        return self.model == "objective"


class Run:
    """One run of `Guided`. Each stage is given it, and adds to what it knows.

    Subsets that are scored together share their random draws, which pairs their comparison.
    """

    ranking: RankedColumns  # Set after the first stage.
    size: int  # After the second.
    priorities: list[Floats]  # After the third: of every ranking tried, the start's first.

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem = problem
        self.rng = rng
        self.ran_short = False  # Whether a stage got fewer evaluations than it wanted.
        self._replicate = 0

    @property
    def is_limited(self) -> bool:
        """Whether more columns would help, if the limits allowed them."""
        problem = self.problem
        is_cut = problem.top(self.ranking.priority, self.size).sum() < self.size
        return bool(is_cut or self.size == problem.max_features < problem.candidates.sum())

    @property
    def is_thin(self) -> bool:
        """Whether the curve is too imprecise to tell a weak column from noise."""
        if self.ranking.has_lost_path:  # That spreads the folds' losses, however many the rows.
            return False
        curve = self.ranking.curve
        return bool(curve.error > THIN_SHARE * (1 - smooth(curve.sizes, curve.losses).min()))

    @property
    def ranks_quickly(self) -> bool:
        """Whether the objective's own model ranked, and is quick at low effort, as ours are."""
        return self.ranking.is_own and self.problem.advising.cost == "medium"

    @property
    def is_self_reliant(self) -> bool:
        """Whether the objective does without the forest, which spares a first run its compilation.

        Under a limit that binds, there is more to gain from other models, and they are asked.
        """
        return self.ranks_quickly and not self.is_limited

    def is_short(self, subset: Mask) -> bool:
        """Whether the rows are too few to choose among subsets of this size."""
        return bool(self.problem.data.n_rows < SHORT_ROWS_PER_COLUMN * subset.sum())

    # The budget

    def afford(self, wanted: int, reserve: int = 0) -> int:
        """How many of the ``wanted`` evaluations there are, if ``reserve`` are to be left."""
        granted = int(max(0, min(wanted, self.problem.evals_left - reserve)))
        self.ran_short |= granted < wanted
        return granted

    def can_afford(self, wanted: int, reserve: int = 0) -> bool:
        return self.afford(wanted, reserve) == wanted

    def afford_cheaply(self, wanted: int, reserve: int = 0) -> int:
        """`afford` for `score_cheaply`."""
        if self.problem.advising.proxy_stands_in:
            return wanted if self.can_afford(reserve) else 0
        return self.afford(wanted, reserve)

    def can_afford_fits(self) -> bool:
        """Whether the model that ranked may be fitted once more in each fold."""
        is_counted = self.ranking.is_own and self.problem.advising.cost == "high"
        return not is_counted or self.can_afford(1, reserve=1)

    # Scores

    def score(
        self,
        subsets: list[Mask],
        stage: str,
        *,
        effort: float = 1.0,
        cutoff: float | None = None,
        with_parts: bool = False,
        same_draws: bool = False,
    ) -> Steps[list[Scored]]:
        """By the objective. ``same_draws`` reuses the random draws of the call before."""
        self._replicate += not same_draws
        # New draws would hardly change a full fit of a model that ranks for itself, so the cache
        # may as well answer.
        is_repeatable = self.problem.advising.ranker == "objective" and effort == 1
        replicate = 0 if is_repeatable else self._replicate
        return self.problem.evaluate(
            subsets, stage, effort=effort, replicate=replicate, cutoff=cutoff, with_parts=with_parts
        )

    def score_by_proxy(self, subsets: list[Mask], stage: str, effort: float) -> Steps[list[Scored]]:
        """With standard errors. This uses none of the budget, and takes subsets of any size."""
        self._replicate += 1
        proxy = self.problem.advising.proxy
        replicate = 0 if proxy == "linear" else self._replicate  # It draws nothing at random.
        return self.problem.evaluate(
            subsets, stage, effort=effort, replicate=replicate, with_parts=True, model=proxy
        )

    def score_cheaply(
        self, subsets: list[Mask], stage: str, effort: float, with_parts: bool = False
    ) -> Steps[list[Scored]]:
        """By the proxy if that stands in for the objective, and otherwise by the objective."""
        if self.problem.advising.proxy_stands_in:
            return self.score_by_proxy(subsets, stage, effort)
        return self.score(subsets, stage, effort=effort, with_parts=with_parts)

    def compare(self, subsets: list[Mask], stage: str) -> Steps[list[Scored]]:
        """By the objective at full effort, with standard errors."""
        return self.score(subsets, stage, with_parts=True)

    def confirm(self, start: Mask, found: Mask, min_lead: float = CONVINCING_LEAD) -> Steps[Mask]:
        """Score afresh by the objective. The start stays unless ``found`` is clearly better."""
        if not self.can_afford(1, reserve=1):
            return start
        baseline, scored = yield from self.compare([start, found], "final")
        if scored.lead_over(baseline) > min_lead:
            return found

        # Its additions are unproven, but its drops may stand by themselves.
        trimmed = start & found
        is_worth_scoring = scored.lead_over(baseline) > 0 and (trimmed != start).any()
        if not (is_worth_scoring and self.problem.allows(trimmed) and self.can_afford(1)):
            return start
        (smaller,) = yield from self.score([trimmed], "final", with_parts=True, same_draws=True)
        return trimmed if justifies_dropping(smaller, baseline) else start


def justifies_dropping(smaller: Scored, whole: Scored) -> bool:
    """Dropping columns needs less proof than adding, unless the rows are too few to show its harm.

    A single drop may trail by one standard error, since these rows flatter a column that they
    chose. Several must lead by one, because picking the worst of many flatters the rest.
    """
    if smaller.paired_error(whole) >= PRECISE_ERROR:
        return smaller.lead_over(whole) > CONVINCING_LEAD
    is_single_drop = whole.subset.sum() - smaller.subset.sum() == 1
    return smaller.lead_over(whole) > (-1 if is_single_drop else 1)


def is_very_tall(problem: Problem) -> bool:
    return problem.data.n_rows >= max(VERY_TALL_ROWS, VERY_TALL_FOLD_ROWS * problem.n_folds)


def rough_effort(problem: Problem, usual: float) -> float:
    """The effort of a score that need only be rough."""
    return TALL_EFFORT if is_very_tall(problem) else usual


def ranks_of(values: Floats) -> Indices:
    """0 for the greatest. Ties go to the earlier one."""
    return np.argsort(np.argsort(-values, kind="stable"))


def spaced_sizes(largest: int, smallest: int, n_sizes: int) -> Indices:
    """Up to ``n_sizes`` sizes in equal ratios, descending."""
    return np.unique(np.geomspace(largest, smallest, n_sizes).round().astype(np.intp))[::-1]
