import time
from dataclasses import dataclass, field

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from tables import kept, planted

from featwalk import SubsetSelector
from featwalk.extend._problem import Scale
from featwalk.extend._trial import Choice, Outcome, Status, Trial


def subset(*columns):
    return np.isin(np.arange(8), columns)


@dataclass
class Counting:
    """An objective that loves columns 0 and 1, and notes what it is asked."""

    is_noisy: bool = False
    interrupt_at: int | None = None
    asked: list = field(default_factory=list)
    scale = Scale(0.0, 1.0)
    releases_gil = True

    def prepare(self, data, config):
        return self

    def score(self, trial, deadline):
        if len(self.asked) == self.interrupt_at:
            self.interrupt_at = None
            raise KeyboardInterrupt
        self.asked.append(trial)
        score = trial.subset[:2].mean()
        return Outcome(score, score, trial.cutoff is not None and score < trial.cutoff)


@dataclass
class Scripted:
    requests: list
    answers: list = field(default_factory=list)

    def propose(self, problem, rng):
        for request in self.requests:
            self.answers.append((yield request))
        return Choice()


def run(requests, objective=None, **options):
    selector = SubsetSelector(objective or Counting(), search=Scripted(requests), **options)
    return selector.fit(*planted())


def test_a_repeat_is_free_within_a_batch_and_after():
    selector = run([[Trial(subset(0)), Trial(subset(2)), Trial(subset(0))], [Trial(subset(2))]])
    assert len(selector.objective.asked) == selector.n_evals_ == 2
    assert [[each.score for each in batch] for batch in selector.search.answers] == [
        [0.5, 0, 0.5],
        [0],
    ]


@pytest.mark.parametrize(("is_noisy", "n_evals"), [(True, 3), (False, 1)])
def test_effort_and_replicate_count_only_for_a_noisy_objective(is_noisy, n_evals):
    trials = [Trial(subset(0)), Trial(subset(0), effort=0.5), Trial(subset(0), replicate=1)]
    assert run([trials], Counting(is_noisy)).n_evals_ == n_evals


def test_an_abandoned_outcome_never_answers_a_full_trial():
    hopeless = Trial(subset(0), cutoff=0.9)
    selector = run([[hopeless], [hopeless], [Trial(subset(0))]])
    assert [batch[0].abandoned for batch in selector.search.answers] == [True, True, False]
    assert selector.n_evals_ == 2


def test_max_evals_cuts_a_batch_short():
    selector = run([[Trial(subset(i)) for i in (4, 1, 5, 0)]], max_evals=3)
    assert (selector.n_evals_, selector.stop_reason_, kept(selector)) == (3, "max_evals", [1])


def test_a_stopped_search_answers_with_what_it_left():
    requests = [[Trial(subset(0, 1)), Trial(subset(0))], Status("x", 0.5, subset(0))]
    selector = run([*requests, [Trial(subset(3))]], max_evals=2)
    assert (kept(selector), selector.score_) == ([0], 0.5)


def test_a_search_that_only_repeats_itself_is_stopped():
    assert run([[Trial(subset(0))]] * 6000).stop_reason_ == "stalled"


def test_a_few_large_batches_of_repeats_are_no_stall():
    assert run([[Trial(subset(0))] * 3000] * 4).stop_reason_ == "finished"


def test_a_size_that_is_not_allowed_is_never_scored():
    objective = Counting()
    with pytest.raises(ValueError, match="not an allowed size"):
        run([[Trial(subset(0, 1))]], objective, max_features=1)
    assert not objective.asked


def test_the_front_holds_the_best_of_each_size():
    trials = [Trial(subset(*each)) for each in ([2], [1], [0, 1], [0, 2], [0, 1, 2])]
    selector = run([trials])
    assert selector.front_["size"].tolist() == [1, 2, 3]
    assert selector.front_["score"].tolist() == [0.5, 1, 1]
    assert (selector.front_["subset"][:2] == [subset(1), subset(0, 1)]).all()
    assert kept(selector) == [0, 1]


def test_ctrl_c_keeps_the_best_so_far_and_raises():
    trials = [Trial(subset(2)), Trial(subset(1)), Trial(subset(0, 1))]
    selector = SubsetSelector(Counting(interrupt_at=2), search=Scripted([trials]))
    with pytest.raises(KeyboardInterrupt):
        selector.fit(*planted())
    assert (kept(selector), selector.stop_reason_) == ([1], "interrupted")


def test_ctrl_c_keeps_what_the_search_left_even_if_unscored():
    requests = [[Trial(subset(2))], Status("x", 0.5, subset(0)), [Trial(subset(3))]]
    selector = SubsetSelector(Counting(interrupt_at=1), search=Scripted(requests))
    with pytest.raises(KeyboardInterrupt):
        selector.fit(*planted())
    assert (kept(selector), selector.score_) == ([0], 0.5)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.filterwarnings("ignore:The run was stopped")
def test_a_fit_that_hangs_does_not_outlast_max_time(n_jobs, tmp_path):
    release, timed_out = tmp_path / "release", tmp_path / "timed out"

    class Hanging(LogisticRegression):
        def fit(self, X, y):
            give_up = time.time() + 60
            while X.shape[1] < 8 and not release.exists():
                time.sleep(0.05)
                if time.time() > give_up:
                    timed_out.touch()
                    break
            return super().fit(X, y)

    requests = [[Trial(subset(*range(8)))], [Trial(subset(0))]]
    selector = SubsetSelector(Hanging(), search=Scripted(requests), max_time=1, n_jobs=n_jobs)
    selector.fit(*planted())
    release.touch()
    assert not timed_out.exists()
    assert selector.stop_reason_ == "max_time"
    assert selector.support_.all()


def test_a_time_limit_that_is_not_reached_changes_nothing():
    options = {"objective": LogisticRegression(), "max_evals": 60, "random_state": 0}
    limited = SubsetSelector(**options, max_time=3600, n_jobs=2).fit(*planted())
    free = SubsetSelector(**options).fit(*planted())
    assert (limited.history_["score"] == free.history_["score"]).all()


def test_progress_goes_to_standard_error_only_when_asked(capsys):
    SubsetSelector().fit(*planted())
    assert capsys.readouterr() == ("", "")
    SubsetSelector(verbose=1).fit(*planted())
    out, err = capsys.readouterr()
    assert not out
    assert "ranking" in err
