"""The training loop of Algorithms 1 to 3: play an episode, score it, learn, and keep the best."""

import math

import numpy as np

from featwalk.extend import Choice, Problem, Scored, Status
from featwalk.extend.typing import Mask, Steps
from featwalk.searches._agents.agent import TraverseAgent
from featwalk.searches._agents.information import Information
from featwalk.searches._agents.rewards import Path, Rewards, evaluate_path, no_columns
from featwalk.searches._agents.settings import TraverseSettings
from featwalk.searches._agents.walk import Episode, Walk, episode_row
from featwalk.searches._moves import evaluate_one

# How far above the best penalised loss an episode may start, in typical changes of one step.
# The best is partly luck, and episodes that always return to it get stuck there.
START_TOLERANCE = 2.0


def traverse(
    problem: Problem, settings: TraverseSettings, rng: np.random.Generator
) -> Steps[Choice]:
    """Algorithm 2. It is Algorithm 1 where there is no early stopping and no decision history."""
    return (yield from _Training(problem, settings, rng).run())


def first_subset(problem: Problem, start: str, rng: np.random.Generator) -> Mask:
    """Draw a "half" or "all" of the columns, as far as the constraints allow, or "one".

    As a stage of the guided search, it is that search's subset.
    """
    if problem.start is not None:
        return problem.start
    n_candidates = int(problem.candidates.sum())
    size = {"one": 1, "half": math.ceil(n_candidates / 2), "all": n_candidates}[start]
    return problem.top(rng.random(len(problem.candidates)), size)


class _Training:
    """One run. The line numbers are those of Algorithm 2."""

    def __init__(
        self, problem: Problem, settings: TraverseSettings, rng: np.random.Generator
    ) -> None:
        # Line 2: initialise the policies and the best subset.
        information = Information(problem.data)
        relevances = problem.pooled(information.relevances)
        self._problem = problem
        self._settings = settings
        self._rng = rng
        self._agent = TraverseAgent(problem, settings, relevances, rng)
        self._rewards = Rewards(problem, information, settings)
        self._n_steps_taken = 0
        self._was_cut_by_budget = False
        self._best = no_columns(problem)  # Of all the subsets scored, by penalised loss.
        # The paper's F': the best of the walks' last subsets, by eval().
        self._best_end: Mask | None = None
        self._best_end_evaluation = -math.inf

    def run(self) -> Steps[Choice]:
        settings = self._settings
        starts_empty = settings.is_printed("start")
        # The paper's first subset is empty, but an empty subset is never scored.
        first = first_subset(self._problem, "one" if starts_empty else settings.start, self._rng)
        self._best = yield from evaluate_one(self._problem, first, "start")
        start = no_columns(self._problem) if starts_empty else self._best

        yield Status("walking", 0.0)
        while self._can_go_on():
            near_best, row = yield from self._play_episode(start)
            if not starts_empty:
                start = near_best
            done = self._n_steps_taken / settings.n_steps
            answer = self._best_end if settings.is_printed("answer") else None
            yield Status("walking", done, answer, episodes=[row])

        yield Status("walking", 1.0)
        chosen = yield from self._answer(start.subset if starts_empty else self._best.subset)
        return Choice(chosen, "max_evals" if self._was_cut_by_budget else "finished")

    @property
    def _n_evals_left(self) -> float:
        """One evaluation is kept back for the greedy policy's subset."""
        return self._problem.evals_left - 1

    def _can_go_on(self) -> bool:
        has_steps = self._n_steps_taken < self._settings.n_steps
        self._was_cut_by_budget |= has_steps and self._n_evals_left <= 0
        return has_steps and self._n_evals_left > 0

    def _play_episode(self, start: Scored) -> Steps[tuple[Scored, dict[str, float]]]:
        """Lines 4 to 20. Return the subset that the next walk may start from, and the record.

        In Algorithms 1 and 2 no action depends on a reward of its own episode. So the agent plays
        first, and the subsets are then scored as one batch that workers can share.
        """
        walk = self._agent.begin(start.subset)
        reached = start
        rewards: list[float] = []
        q_errors: list[float] = []
        while True:
            episode = self._play(walk)
            path = yield from evaluate_path(
                self._problem, reached, [step.subset for step in episode.steps]
            )

            # Line 16: update Q, from which both policies follow. Advice is Algorithm 3's line 6.
            step_rewards = self._rewards.of(path)
            columns = [*(step.column for step in episode.steps), walk.column]
            advice = self._rewards.advice(path.subsets, columns, self._n_steps_taken)
            q_errors.extend(self._agent.learner.learn(episode, step_rewards, advice))
            rewards.extend(step_rewards)

            self._n_steps_taken += len(episode.steps)
            self._best = path.best_or(self._best)
            reached = path.at(-1)
            is_paused = not (episode.is_complete or self._agent.stops_early)
            if not (self._settings.learns_each_step and is_paused and self._can_go_on()):
                break

        self._keep_end_if_best(path)
        last = episode.steps[-1]
        row = episode_row(
            steps=walk.n_steps,
            stopped_at=walk.column if self._agent.stops_early else None,
            weight=last.weight * last.weight_increment,
            reward=sum(rewards),
            loss=reached.loss,
            size=int(self._problem.columns(reached.subset).sum()),
            q_error=float(np.mean(q_errors)),
        )
        tolerance = START_TOLERANCE * self._rewards.typical_change
        return path.last_below(self._best.penalised_loss + tolerance) or self._best, row

    def _play(self, walk: Walk) -> Episode:
        """Lines 6 to 14: the rest of the walk, or one step if the agent learns after each."""
        settings = self._settings
        max_steps = 1 if settings.learns_each_step else settings.n_steps - self._n_steps_taken
        episode = self._agent.play(walk, max_steps=max_steps, max_changes=self._n_evals_left)
        self._was_cut_by_budget |= episode.n_changes == self._n_evals_left
        return episode

    def _keep_end_if_best(self, path: Path) -> None:
        """Lines 18 and 19 as printed."""
        if self._settings.is_printed("answer") and path.is_allowed[-1]:
            (evaluation,) = self._rewards.evaluations(path.subsets[-1:], path.losses[-1:])
            if evaluation > self._best_end_evaluation:
                self._best_end = path.subsets[-1]
                self._best_end_evaluation = evaluation

    def _answer(self, judged_in: Mask) -> Steps[Mask]:
        """The best subset, or that of a last greedy pass, which starts from ``judged_in``."""
        if self._settings.answer == "best" and self._best_end is not None:
            return self._best_end
        greedy = yield from evaluate_one(self._problem, self._agent.greedy(judged_in), "policy")
        is_chosen = self._settings.answer == "policy" or greedy.beats(self._best)
        return (greedy if is_chosen else self._best).subset
