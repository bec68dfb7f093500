"""Answer a search's trials within the budget, and record each of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from featwalk._engine.cache import Cache, Key, Replay, SpotCheck, outcome_discrepancy, source_of
from featwalk._engine.failures import Failures, probe_subsets
from featwalk._engine.history import Fits, History, Record
from featwalk._engine.journal import TOLERANCE, is_stale
from featwalk._engine.workers import Workers
from featwalk._utils.arrays import Mask
from featwalk._utils.deadline import Deadline
from featwalk.extend._problem import Problem
from featwalk.extend._protocols import Scorer
from featwalk.extend._trial import Outcome, Trial

# A cached answer costs no budget, so a search that only repeats itself would never end. It has
# stalled once it passes both limits with nothing new. The second is there because one batch on a
# wide table can hold thousands of trials.
MAX_REPEATED_TRIALS = 5000
MAX_REPEATED_BATCHES = 100

# If this many evaluations at the start of a run all fail, the model itself may be broken.
MAX_INITIAL_FAILURES = 8

# Checks of a checkpoint stop at this share of the time left, so that a short try makes headway.
MAX_CHECKING_SHARE = 0.25


class SearchStopped(Exception):
    """A limit ends the search early."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason  # It becomes the selector's ``stop_reason_``.


class Evaluator:
    """Answers each trial from the cache, else from the checkpoint, else from the workers.

    One that the cache could not answer goes on record: an evaluation in ``history``, and any other
    in ``fits``.
    """

    def __init__(
        self,
        *,
        problem: Problem,
        objective: Scorer,
        scorer_of: Callable[[Trial], Scorer],
        workers: Workers,
        deadline: Deadline,
        replay: Replay | None,
        on_evaluation: Callable[[], None],
    ) -> None:
        self.history = History(len(problem.candidates))
        self.fits = Fits(len(problem.candidates), problem.scale)
        self.failures = Failures()
        self._problem = problem
        self._rules = problem.rules
        self._objective = objective
        self._scorer_of = scorer_of
        self._workers = workers
        self._deadline = deadline
        self._replay = replay
        self._on_evaluation = on_evaluation
        self._cache = Cache()
        self._n_repeated_trials = 0
        self._n_repeated_batches = 0

    def answer(self, batch: Sequence[Trial]) -> list[Outcome]:
        """Return an outcome for each trial, in order. Subsets and importances are by unit.

        Raises ``SearchStopped`` if time or budget runs out, or if the search has stalled.
        """
        trials = [self._prepare(trial) for trial in batch]
        keys = [Key.of(trial) for trial in trials]
        outcomes: dict[Key, Outcome] = {}
        uncached: dict[Key, Trial] = {}  # A repeat within the batch is scored once.
        for key, trial in zip(keys, trials, strict=True):
            cached = self._cache.get(key)
            if cached is None:
                uncached[key] = trial
            else:
                outcomes[key] = cached
        self._stop_if_stalled(n_trials=len(batch), n_uncached=len(uncached))
        for group in _by_source(uncached):
            outcomes.update(self._evaluate(group))
        if self._rules.limits_size_only:
            return [outcomes[key] for key in keys]
        return [
            self._importances_by_unit(trial, outcomes[key])
            for key, trial in zip(keys, batch, strict=True)
        ]

    def lift_budget(self) -> None:
        """For what follows the search, which neither ``max_evals`` nor its stalling should end."""
        self._problem = replace(self._problem, max_evals=None)
        self._n_repeated_trials = 0
        self._n_repeated_batches = 0

    def can_score(self, subset: Mask) -> bool:
        """Whether the objective works on these units, allowed or not. It is no evaluation."""
        if not subset.any():
            return False
        trial = Trial(self._rules.columns(subset))
        key = Key.of(trial)
        outcome = self._cache.get(key)
        if outcome is None:
            scored = dict(self._workers.score(self._objective, [trial], self._deadline))
            outcome = scored.get(0)
            if outcome is None or self._deadline.passed:
                raise SearchStopped("max_time")
            self._cache.put(key, outcome)
        return not math.isnan(outcome.score)

    def _prepare(self, trial: Trial) -> Trial:
        """Check a search's trial, and put it as a scorer takes it: by column."""
        if trial.is_evaluation:
            if not self._rules.allows(trial.subset):
                raise ValueError(
                    f"The search proposed {np.count_nonzero(trial.subset)} columns, which is not "
                    "an allowed size or breaks another constraint."
                )
            if not self._objective.is_noisy:
                trial = _without_noise_settings(trial)
        elif trial.fold is not None and trial.fold not in range(self._problem.n_folds):
            raise ValueError(
                f"The search asked for fold {trial.fold!r}, but the folds are numbered from 0 to "
                f"{self._problem.n_folds - 1}."
            )
        if self._rules.limits_size_only:
            return trial
        return replace(trial, subset=self._rules.columns(trial.subset))

    def _importances_by_unit(self, trial: Trial, outcome: Outcome) -> Outcome:
        """Give each unit of the search's trial the sum of its columns' importances."""
        if not len(outcome.importances):
            return outcome
        by_column = np.zeros(len(trial.subset))
        by_column[self._rules.columns(trial.subset)] = outcome.importances
        return replace(outcome, importances=self._rules.pooled(by_column)[trial.subset])

    def _stop_if_stalled(self, *, n_trials: int, n_uncached: int) -> None:
        if n_uncached:
            self._n_repeated_trials = 0
            self._n_repeated_batches = 0
            return
        self._n_repeated_trials += max(n_trials, 1)  # Empty batches can be endless too.
        self._n_repeated_batches += 1
        if (
            self._n_repeated_trials > MAX_REPEATED_TRIALS
            and self._n_repeated_batches > MAX_REPEATED_BATCHES
        ):
            raise SearchStopped("stalled")

    def _evaluate(self, group: dict[Key, Trial]) -> dict[Key, Outcome]:
        """Score trials that all have one source.

        Outcomes arrive in any order. They are recorded in the order of asking, so that the
        history does not depend on the workers.
        """
        keys = list(group)
        trials = list(group.values())
        affordable = trials[: self._n_affordable(trials[0])]
        recorded: dict[Key, Outcome] = {}
        waiting: dict[int, Outcome] = {}  # By index: finished before an earlier trial.

        def record(index: int) -> None:
            outcome = waiting.pop(index)
            recorded[keys[index]] = outcome
            self._record(keys[index], trials[index], outcome)

        try:
            for index, outcome in self._recall_or_score(keys, affordable):
                waiting[index] = outcome
                while len(recorded) in waiting:
                    record(len(recorded))
        finally:
            # The run was stopped, and the trial that these waited for will never finish.
            for index in sorted(waiting):
                record(index)
        if self._deadline.passed:
            raise SearchStopped("max_time")
        if len(recorded) < len(trials):
            raise SearchStopped("max_evals")
        return recorded

    def _recall_or_score(
        self, keys: list[Key], trials: list[Trial]
    ) -> Iterator[tuple[int, Outcome]]:
        """Yield each trial's index and outcome: those in the checkpoint, then new ones."""
        self._check_replay(keys, trials)
        unscored = []
        for index, trial in enumerate(trials):
            recalled = self._replay.recall(keys[index], trial) if self._replay else None
            if recalled is None:
                unscored.append(index)
            else:
                yield index, recalled
        if not unscored:
            return
        scorer = self._scorer_of(trials[0])
        scored = self._workers.score(scorer, [trials[i] for i in unscored], self._deadline)
        for position, outcome in scored:
            if outcome is None:
                continue
            index = unscored[position]
            # An outcome that arrives after the deadline may have been cut short.
            if self._replay and not self._deadline.passed:
                self._replay.keep(keys[index], trials[index], outcome)
            yield index, outcome

    def _check_replay(self, keys: list[Key], trials: list[Trial]) -> None:
        """Score a few stored trials again, and give up the checkpoint's scores if they differ."""
        if self._replay is None:
            return
        checks = self._replay.spot_checks(keys[: len(trials)], trials)
        if not checks:
            return
        try:
            if not self._still_hold(checks, self._scorer_of(trials[0])):
                self._replay.start_over()
        except SearchStopped:  # Unchecked, it is of no use to this try, but may be to the next.
            self._replay = None

    def _still_hold(self, checks: list[SpotCheck], scorer: Scorer) -> bool:
        def score(trial: Trial) -> Outcome:
            outcome = dict(self._workers.score(scorer, [trial], self._deadline)).get(0)
            if outcome is None or self._deadline.passed:
                raise SearchStopped("max_time")
            return outcome

        enough = Deadline(MAX_CHECKING_SHARE * self._deadline.seconds_left)
        drift = noise = 0.0
        for trial, stored in checks:
            fresh = score(trial)
            drift = max(drift, outcome_discrepancy(stored, fresh))
            if drift > TOLERANCE:
                noise = max(noise, outcome_discrepancy(fresh, score(trial)))
            if enough.passed:
                break
        return not is_stale(drift, noise)

    def _n_affordable(self, trial: Trial) -> int | None:
        """How many trials of this one's source the budget allows. None if there is no limit."""
        problem = self._problem
        if problem.max_evals is None or not (trial.is_evaluation or self._is_costly(trial)):
            return None
        if trial.is_evaluation:
            return int(problem.evals_left)
        # One evaluation is always kept, since the answer needs a score.
        n_evals = problem.max_evals - max(problem.spent.n_evals, 1)
        return n_evals * problem.n_folds - problem.spent.n_costly_fits

    def _is_costly(self, trial: Trial) -> bool:
        return trial.model == "objective" and self._problem.advising.cost == "high"

    def _record(self, key: Key, trial: Trial, outcome: Outcome) -> None:
        self._cache.put(key, outcome)
        record = Record(
            packed=key.packed,
            size=int(np.count_nonzero(trial.subset)),
            score=float(outcome.score),
            effort=trial.effort,
            abandoned=outcome.abandoned,
            stage=trial.stage,
        )
        if not trial.is_evaluation:
            self._problem.spent.n_costly_fits += self._is_costly(trial)
            self.fits.add(record, trial.model, trial.fold, len(self.history))
            self.failures.note_fit(trial.subset, outcome)
            return
        self._problem.spent.n_evals += 1
        self.history.records.append(record)
        self.failures.note(trial.subset, outcome)
        if len(self.history) == MAX_INITIAL_FAILURES and not self._can_score_any_subset():
            self.failures.raise_if_all_failed()
        self._on_evaluation()

    def _can_score_any_subset(self) -> bool:
        """Whether a subset has been scored, or else one of a few of other sizes can be.

        These probes are left out of the history.
        """
        if self.failures.any_succeeded:
            return True
        probes = [self._prepare(Trial(subset)) for subset in probe_subsets(self._problem)]
        probes = probes[: self._n_affordable(probes[0])]
        with Workers(1) as workers:  # The run's own workers are in the middle of a batch.
            for _, outcome in workers.score(self._objective, probes, self._deadline):
                if outcome is not None and not math.isnan(outcome.score):
                    return True
        return False


def _without_noise_settings(trial: Trial) -> Trial:
    """Reset the settings that an objective without noise ignores, so that the cache sees a repeat.

    Such an objective scores a subset the same every time, and always gives its parts.
    """
    if trial.effort == 1 and not trial.replicate and not trial.with_parts:
        return trial
    return replace(trial, effort=1.0, replicate=0, with_parts=False)


def _by_source(trials: dict[Key, Trial]) -> list[dict[Key, Trial]]:
    """Group the trials by their source. Evaluations come last, since the budget may end them."""
    groups: dict[str | None, dict[Key, Trial]] = {}
    for key, trial in trials.items():
        groups.setdefault(source_of(trial), {})[key] = trial
    return [groups[source] for source in sorted(groups, key=lambda source: source is None)]
