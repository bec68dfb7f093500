"""The public checks pass a sound method, and name the remedy for each slip of an author's."""

import random
import threading
import time

import numpy as np
import pytest

from featwalk.extend import (
    Choice,
    Outcome,
    Scale,
    Status,
    Trial,
    check_objective,
    check_ranking,
    check_search,
)


class Sampling:
    """A sound search. Each faulty one changes one of its steps."""

    def priority(self, problem, rng):
        return rng.random(len(problem.candidates))

    def subset(self, problem, rng, size):
        return problem.top(self.priority(problem, rng), size)

    def batch(self, subsets):
        return [Trial(subset) for subset in subsets]

    def status(self, problem):
        return Status("sampling", 0.5)

    def answer(self, problem, subsets, losses):
        return Choice(subsets[losses.argmin()])

    def propose(self, problem, rng):
        subsets = [self.subset(problem, rng, size) for size in [1, 2, 3, 4] * 5]
        outcomes = yield self.batch(subsets)
        yield self.status(problem)
        return self.answer(problem, subsets, problem.loss([each.score for each in outcomes]))


def changed(base, **methods):
    return type("Changed", (base,), methods)()


def with_fixed_seed(self, problem, rng):
    own = np.random.default_rng(0)
    yield [Trial(problem.top(own.random(len(problem.candidates)), 2))]


def with_memory(self, problem, rng):
    self.n_runs = getattr(self, "n_runs", 0) + 1
    return np.roll(np.arange(len(problem.candidates)), self.n_runs)


def by_size_alone(self, problem, rng, size):
    size = np.clip(size, problem.min_features, problem.max_features)
    return np.isin(np.arange(7), rng.permutation(np.flatnonzero(problem.candidates))[:size])


def spoiling_the_candidates(self, problem, rng, size):
    subset = problem.candidates
    subset[size:] = False
    return subset


def rounding_the_losses(self, problem, subsets, losses):
    return Choice(subsets[np.argmin([int(100 * loss) for loss in losses])])


SEARCH_FAULTS = [
    ({"priority": lambda *_: np.random.default_rng().random(7)}, "Draw only from the generator"),
    ({"priority": lambda *_: np.random.rand(7)}, "global generator"),  # noqa: NPY002
    ({"priority": lambda *_: np.array([random.random() for _ in range(7)])}, "global generator"),
    ({"priority": lambda *_: np.random.default_rng(time.time_ns()).random(7)}, "no clock"),
    ({"priority": with_memory}, "not on self"),
    ({"propose": with_fixed_seed}, "generator of its own"),
    ({"propose": lambda *_: Choice()}, "must be a generator"),
    ({"propose": lambda *_: (each for each in ())}, "without scoring"),
    ({"subset": lambda _, p, rng, size: np.arange(7) < size}, "min_features=3.*problem.top"),
    ({"subset": by_size_alone}, r"include=\[4\].*problem.top"),
    ({"subset": lambda _, p, rng, size: p.top(np.arange(7), size) | np.True_}, "constant column"),
    ({"subset": lambda _, p, rng, size: np.arange(size)}, "boolean NumPy array.*np.isin"),
    ({"subset": spoiling_the_candidates}, "changed problem.candidates"),
    ({"batch": lambda _, subsets: subsets}, "yielded a list of ndarray"),
    ({"batch": lambda _, subsets: Trial(subsets[0])}, "yielded a Trial"),
    ({"status": lambda *_: Status("sampling", 50)}, "from 0 to 1"),
    ({"status": lambda *_: Status("s", 0, episodes={"loss": 1})}, "list of dicts"),
    ({"status": lambda *_: Status("s", 0, np.zeros(7, bool))}, "Status's best"),
    ({"status": lambda _, p: Status("s", 1 / p.max_evals)}, "None unless the user sets it"),
    ({"answer": lambda _, p, subsets, losses: subsets[0]}, r"return Choice\(subset\)"),
    ({"answer": lambda _, p, subsets, losses: Choice(subsets[losses.argmax()])}, "the worst"),
    ({"answer": lambda *_: Choice(np.zeros(7, bool))}, "Choice's subset"),
    ({"answer": rounding_the_losses}, "could not be scored"),
]


def test_a_sound_search_passes_and_is_not_changed():
    search = changed(Sampling, status=lambda self, _: vars(self).update(ran=1) or Status("s", 1))
    assert check_search(search) is None
    assert not vars(search)


def test_a_search_may_spawn_generators_or_leave_its_end_to_the_budget():
    def propose(self, problem, rng):
        (child,) = rng.spawn(1)
        while True:
            yield [Trial(problem.top(child.random(7), size)) for size in range(1, 8)] * 10

    assert check_search(changed(Sampling, propose=propose)) is None


@pytest.mark.parametrize(("methods", "remedy"), SEARCH_FAULTS, ids=[r for _, r in SEARCH_FAULTS])
def test_a_faulty_search_is_told_the_remedy(methods, remedy):
    with pytest.raises(AssertionError, match=remedy):
        check_search(changed(Sampling, **methods))


def correlations(data):
    columns = [np.nan_to_num(data.table.column(i)) for i in range(data.table.n_columns)]
    return np.array([abs(np.corrcoef(x, data.y)[0, 1]) if np.ptp(x) else 0 for x in columns])


class BestCorrelation:
    """A sound objective that is its own scorer."""

    scale = Scale(null=0.0, perfect=1.0)
    is_noisy = False
    releases_gil = True

    def prepare(self, data, config):
        self.values = correlations(data)
        return self

    def value(self, trial):
        return self.values[trial.subset].max()

    def score(self, trial, deadline):
        return Outcome(self.value(trial))


def drawing_in_prepare(self, data, config):
    self.values = correlations(data) * np.random.default_rng().uniform(0.9, 1)
    return self


def holding_a_lock(self, data, config):
    self.lock = threading.Lock()
    return BestCorrelation.prepare(self, data, config)


def centring_in_place(self, data, *_):
    data.table.numbers[0][:] -= 1
    self.values = correlations(data)
    return self


def emptying_the_subset(self, trial):
    trial.subset[:] = False
    return 0.5


OBJECTIVE_FAULTS = [
    ({"prepare": lambda *_: None}, "Return the scorer"),
    ({"prepare": lambda *_: object()}, "needs a method score"),
    ({"prepare": drawing_in_prepare}, "Prepared again.*config.seed"),
    ({"prepare": holding_a_lock}, "pickled"),
    ({"prepare": centring_in_place}, "changed the data"),
    ({"scale": (0, 1)}, r"Scale\(null, perfect\)"),
    ({"scale": Scale(1.0, 0.0)}, "null the lower"),
    ({"scale": Scale(0.0, 0.1)}, "above scale.perfect"),
    ({"score": lambda *_: 0.5}, "not a bare float"),
    ({"value": lambda *_: np.nan}, "finite number"),
    ({"value": lambda *_: np.random.default_rng().random()}, "another score the second time"),
    ({"value": lambda self, trial: 1 - self.values[trial.subset].max()}, "negate a loss"),
    ({"value": lambda self, trial: 0.5 * trial.effort}, "is_noisy is False"),
    ({"value": emptying_the_subset}, "changed trial.subset"),
]


def test_a_sound_objective_passes_and_is_not_changed():
    objective = BestCorrelation()
    assert check_objective(objective) is None
    assert not vars(objective)


@pytest.mark.parametrize(
    ("methods", "remedy"), OBJECTIVE_FAULTS, ids=[remedy for _, remedy in OBJECTIVE_FAULTS]
)
def test_a_faulty_objective_is_told_the_remedy(methods, remedy):
    with pytest.raises(AssertionError, match=remedy):
        check_objective(changed(BestCorrelation, **methods))


def plain_correlations(data):
    return np.array([abs(np.corrcoef(data.table.column(i), data.y)[0, 1]) for i in range(16)])


def for_numbers_only(self, data, context):
    if data.task != "regression":
        raise ValueError("It needs a numeric target.")
    return correlations(data)


RANKING_FAULTS = [
    (lambda _, data, c: correlations(data)[:5], "one score for each of the 16"),
    (lambda _, data, c: -correlations(data), "Higher must be better"),
    (lambda _, data, c: np.random.default_rng().random(16), "context.seed"),
    (lambda _, data, c: plain_correlations(data), "constant column any finite score"),
    (lambda _, data, c: [np.std(data.table.column(i)) for i in range(16)], "missing cell is NaN"),
    (lambda _, data, c: np.nanstd(data.table.source, axis=0), "(?s)sparse input.*table.column"),
    (lambda self, data, c: centring_in_place(self, data).values, "changed the data"),
]


@pytest.mark.parametrize(
    "rank",
    [
        lambda _, data, context: correlations(data),
        lambda _, data, context: [np.nanstd(data.table.column(i)) for i in range(16)],
        for_numbers_only,
    ],
    ids=["by correlation", "blind to the target", "for numbers only"],
)
def test_a_sound_ranking_passes(rank):
    assert check_ranking(changed(object, rank=rank)) is None


@pytest.mark.parametrize(("rank", "remedy"), RANKING_FAULTS, ids=[r for _, r in RANKING_FAULTS])
def test_a_faulty_ranking_is_told_the_remedy(rank, remedy):
    with pytest.raises(AssertionError, match=remedy):
        check_ranking(changed(object, rank=rank))


@pytest.mark.parametrize("check", [check_search, check_objective, check_ranking])
@pytest.mark.parametrize("method", [Sampling, object(), "no such name"])
def test_what_is_no_method_is_told_what_it_lacks(check, method):
    with pytest.raises(AssertionError, match=r"method (propose|prepare|rank)\(self"):
        check(method)
