from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, train_test_split
from sklearn.neighbors import KNeighborsRegressor
from tables import frame, kept, planted, shared_table

from featwalk import InputError, SubsetSelector
from featwalk.extend import Choice, Scored
from featwalk.extend._problem import Scale
from featwalk.extend._trial import Outcome
from featwalk.searches import (
    ESMCRFS,
    MARFS,
    MCRFS,
    Agent,
    Backward,
    BestFirst,
    Forward,
    Genetic,
    Guided,
    HeldOutSize,
    Prune,
    Random,
    Restore,
)
from featwalk.searches._guided.curve import smooth
from featwalk.searches._guided.run import CONVINCING_LEAD, justifies_dropping


@pytest.mark.parametrize("seed", range(2))
def test_returns_exactly_an_xor_pair_despite_a_near_copy(seed):
    X = np.random.default_rng(seed).normal(size=(2000, 40))
    X[:, 30] = 2 * X[:, 7] + 1
    selector = SubsetSelector(random_state=seed).fit(X, X[:, 7] * X[:, 19] > 0)
    assert kept(selector) in ([7, 19], [19, 30])


def test_folds_that_lose_a_pair_among_many_columns_do_not_outvote_those_that_keep_it():
    X = np.random.default_rng(2).normal(size=(2000, 400))
    selector = SubsetSelector(random_state=2).fit(X, X[:, 7] * X[:, 19] > 0)
    assert kept(selector) == [7, 19]
    # The curve still counts the folds that lost it, so it stays an honest estimate.
    assert selector.cv_results_["score"].max() < selector.score_ - 0.1


@pytest.mark.parametrize("seed", range(2))
def test_drops_a_noise_column_of_many_categories(seed):
    X, y = planted(2000, 5, noise=1.0, seed=seed)
    X = frame(X).assign(level=np.random.default_rng(9).integers(1000, size=2000))
    X = X.astype({"level": "category"})
    assert not SubsetSelector(random_state=seed).fit(X, y).support_[-1]


def test_keeps_a_column_equal_to_the_target_alone():
    X, y = planted()
    assert kept(SubsetSelector(random_state=0).fit(np.column_stack([X, y]), y)) == [8]


def test_keeps_min_features_when_nothing_is_relevant():
    """Chance looks like a signal in about a fifth of such tables, and so never in half of these."""
    rng = np.random.default_rng(0)
    n_without_signal = 0
    for min_features in [1, 3] * 12:
        selector = SubsetSelector(search=Guided(0), min_features=min_features, random_state=0)
        selector.fit(rng.normal(size=(60, 12)), rng.integers(2, size=60))
        if selector.stop_reason_ == "no_signal":
            assert selector.support_.sum() == min_features
            n_without_signal += 1
    assert n_without_signal > 12


def test_keeps_the_columns_behind_a_rare_class():
    X, score = planted(3000, classes=False, noise=1.5)
    assert {0, 1} <= set(kept(SubsetSelector(random_state=0).fit(X, score > 3.2)))


def test_drops_a_column_that_only_names_the_group():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(200), 8)
    X = np.column_stack([rng.normal(size=(1600, 3)), rng.random(200)[groups]])
    y = X[:, 0] + X[:, 1] + rng.normal(size=200)[groups]
    shuffled = KFold(shuffle=True, random_state=0)
    assert SubsetSelector(cv=shuffled, random_state=0).fit(X, y).support_[3]
    assert not SubsetSelector(random_state=0).fit(X, y).support_[3]
    assert not SubsetSelector(random_state=0).fit(X, y, groups=groups).support_[3]


def test_the_users_model_has_the_last_word():
    X = np.random.default_rng(0).normal(size=(500, 8))
    y = X[:, 0] + X[:, 1] + 2 * np.abs(X[:, 2])
    assert kept(SubsetSelector(random_state=0).fit(X, y)) == [0, 1, 2]
    assert kept(SubsetSelector(Ridge(), random_state=0).fit(X, y)) == [0, 1]


@dataclass
class Contrary:
    """Wants columns that the advisor ranks low, and dislikes one that it ranks high."""

    wanted: np.ndarray
    scale = Scale(0.0, 1.0)
    is_noisy = False
    releases_gil = True

    def prepare(self, data, config):
        return self

    def score(self, trial, deadline):
        return Outcome(0.9 - 0.02 * np.sum(trial.subset != self.wanted))


def test_the_agent_overrules_a_misleading_advisor():
    X, y = planted(300, 24, 8, classes=False)
    objective = Contrary(np.isin(np.arange(24), [1, 2, 3, 4, 5, 6, 7, 11, 15, 19]))
    assert (SubsetSelector(objective, random_state=0).fit(X, y).support_ == objective.wanted).all()
    without = SubsetSelector(objective, search=Guided(max_rounds=0), random_state=0).fit(X, y)
    assert (without.support_ != objective.wanted).any()


def with_near_copies(n_rows, seed):
    """Four columns matter equally, and eight near copies of the first would rule a distance."""
    X, y = planted(n_rows, 16, 4, classes=False, seed=seed)
    X[:, 8:] = X[:, [0]] + 0.1 * X[:, 8:]
    return X, y + X[:, 0]


def test_the_agent_adapts_the_start_to_nearest_neighbours():
    X_test, y_test = with_near_copies(2000, seed=1)

    def test_loss(search, seed):
        X, y = with_near_copies(300, seed)
        model = KNeighborsRegressor()
        columns = SubsetSelector(model, search=search, cv=3, random_state=0).fit(X, y).support_
        return np.mean((model.fit(X[:, columns], y).predict(X_test[:, columns]) - y_test) ** 2)

    ratios = [
        test_loss(Guided(improve=[Agent()]), seed) / test_loss(Guided(improve=[]), seed)
        for seed in (0, 2, 4, 6)
    ]
    assert max(ratios) < 1
    assert np.mean(ratios) < 0.9


@pytest.mark.parametrize(
    ("objective", "n_rows", "has_agent"),
    [
        ("forest", 200, False),
        ("boosting", 200, False),
        ("linear", 200, False),
        (Ridge(), 200, False),
        (HistGradientBoostingRegressor(max_iter=3, learning_rate=0.5), 200, False),
        (KNeighborsRegressor(), 200, True),
        (KNeighborsRegressor(), 39, False),
    ],
    ids=str,
)
def test_by_default_the_agent_runs_only_where_it_gains(objective, n_rows, has_agent):
    selector = SubsetSelector(objective, min_features=4, max_evals=40, cv=2, random_state=0)
    selector.fit(*planted(n_rows, classes=False))
    assert bool(len(selector.episodes_["loss"])) == has_agent


@pytest.mark.parametrize(("objective", "has_agent"), [("linear", True), ("boosting", False)])
def test_the_agent_joins_in_under_a_cost_limit_if_the_objective_scores_it(objective, has_agent):
    selector = SubsetSelector(objective, costs={0: 3}, max_cost=4, cv=2, random_state=0)
    selector.fit(*planted(n_relevant=5, classes=False))
    assert bool(len(selector.episodes_["loss"])) == has_agent


def test_the_agents_single_fits_count_against_the_budget():
    selector = SubsetSelector(KNeighborsRegressor(), max_evals=40, cv=3, random_state=0)
    selector.fit(*with_near_copies(300, seed=0))
    n_fits = np.sum(selector.fits_["model"] == "objective")
    assert n_fits > 24
    assert selector.n_evals_ + n_fits / 3 <= 40
    assert selector.stop_reason_ == "max_evals"


class NeedsThree(Contrary):
    """A subset is hopeless without the first three columns, and no other column helps."""

    is_noisy = True

    def score(self, trial, deadline):
        score = 0.9 if trial.subset[:3].all() else 0.1
        is_cut = trial.cutoff is not None and score < trial.cutoff
        return Outcome(score, early_score=score, abandoned=is_cut)


@pytest.mark.parametrize("seed", range(3))
def test_abandons_hopeless_episodes_and_stops_when_it_gains_nothing(seed):
    selector = SubsetSelector(NeedsThree(None), min_features=6, random_state=seed)
    history = selector.fit(*planted(400, 20, 3)).history_
    assert not history["subset"][history["abandoned"], :3].all(axis=1).any()
    assert history["abandoned"].any()
    assert set(history["stage"][history["abandoned"]]) == {"episode"}
    assert (history["stage"] == "episode").sum() < 6 * 96


def test_a_higher_size_penalty_keeps_fewer():
    X = np.random.default_rng(0).normal(size=(600, 8))
    y = X[:, :4] @ [4, 2, 1.5, 1]
    assert kept(SubsetSelector(size_penalty=0, random_state=0).fit(X, y))[:3] == [0, 1, 2]
    assert kept(SubsetSelector(size_penalty=0.5, random_state=0).fit(X, y)) == [0]


def test_smoothing_removes_noise_and_keeps_a_cliff():
    sizes = np.arange(20, 0, -1)
    truth = np.where(sizes > 1, 0.1, 0.9)
    noisy = truth + np.random.default_rng(0).normal(0, 0.01, 20)
    assert np.abs(smooth(sizes, noisy) - truth).mean() < np.abs(noisy - truth).mean()


@pytest.mark.parametrize(
    ("n_dropped", "gain", "error", "beats", "sheds"),
    [
        (1, 0.03, 0.01, True, True),
        (1, 0.01, 0.01, False, False),  # Harm could hide in so much noise.
        (1, -0.0005, 0.001, False, True),
        (1, -0.002, 0.001, False, False),
        (2, 0.0005, 0.001, False, False),
        (2, 0.0015, 0.001, False, True),
    ],
)
def test_what_it_takes_to_replace_a_subset(n_dropped, gain, error, beats, sheds):
    def scored(size, cost, parts):
        return Scored(np.arange(3) < size, cost, cost, np.array(parts))

    smaller, whole = scored(3 - n_dropped, 0.5 - gain, [-error, error]), scored(3, 0.5, [0, 0])
    assert (smaller.lead_over(whole) > CONVINCING_LEAD) == beats
    assert justifies_dropping(smaller, whole) == sheds


@pytest.mark.parametrize("seed", range(4))
def test_a_weak_signal_in_a_rare_class_is_no_noise(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000, 15))
    y = rng.random(1000) < 1 / (1 + np.exp(3.5 - X[:, 5] - X[:, 9]))
    assert {5, 9} <= set(kept(SubsetSelector(random_state=seed).fit(X, y)))


@dataclass
class KeepFirst:
    """A stage that drops all but the first columns, whatever they are worth."""

    size: int

    def improve(self, run, subset):
        yield from ()
        return np.arange(len(subset)) < self.size


def restored(X, y, size, objective="forest", **settings):
    search = Guided(improve=[KeepFirst(size), Restore()])
    selector = SubsetSelector(objective, search=search, random_state=0, **settings)
    selector._checks_answer = False
    return kept(selector.fit(X, y))[size:]


def weak_signal(n_relevant):
    return planted(200, 20, n_relevant, noise=1.5 * np.sqrt(n_relevant), seed=1)


@pytest.mark.parametrize("objective", ["forest", "boosting", "linear"])
def test_on_few_rows_a_dropped_true_column_is_restored(objective):
    added = restored(*weak_signal(4), size=3, objective=objective)
    assert 3 in added
    assert len(added) <= 4


def test_restoring_keeps_to_the_limits_and_the_size_penalty():
    X, y = weak_signal(8)
    assert len(restored(X, y, 1, "linear")) == 4
    assert restored(X, y, 1, "linear", size_penalty=0.2) == []
    assert len(restored(*weak_signal(4), 3, "linear")) > 1
    assert restored(*weak_signal(4), 3, "linear", max_features=4) == [3]


def test_a_near_copy_of_a_kept_column_is_not_restored():
    X, y = weak_signal(4)
    X[:, 19] = np.exp(X[:, 0] + 0.1 * X[:, 19])
    added = restored(X, y, 3)
    assert 3 in added
    assert 19 not in added


def test_on_ample_evidence_a_redundant_column_is_not_restored():
    """The forest gives it much importance, since it follows a true column."""
    X, y = planted(500, 8, 2, classes=False)
    X[:, 7] = X[:, 0] + 0.7 * X[:, 7]
    assert restored(X, y, 2) == []


def test_seldom_adds_noise_to_a_clear_answer():
    supports = [
        SubsetSelector(random_state=seed).fit(*planted(400, 40, 5, noise=1, seed=seed)).support_
        for seed in range(6)
    ]
    assert np.all(supports, axis=0)[:5].all()
    assert np.sum(supports) <= 6 * 5 + 3


def test_a_strong_column_survives_among_thousands():
    X, y = planted(300, 6000, 4)
    assert {5996, 5997, 5998, 5999} <= set(kept(SubsetSelector(random_state=0).fit(X[:, ::-1], y)))


def test_a_shift_between_folds_hides_no_signal():
    X, y = planted(500, 6, 3, classes=False)
    groups = np.arange(500) // 100
    selector = SubsetSelector(Ridge(), random_state=0).fit(X, y + 2 * groups, groups=groups)
    assert selector.stop_reason_ == "finished"
    assert selector.support_[:3].sum() >= 2


def test_one_label_a_subject_hides_no_signal():
    rng = np.random.default_rng(0)
    groups = np.arange(200) // 10
    X = rng.normal(size=(200, 5)) + 2 * np.outer(groups % 2, [1, 1, 0, 0, 0])
    selector = SubsetSelector(cv=20, search=Guided(0), random_state=0)
    assert kept(selector.fit(X, groups % 2, groups=groups))[:2] == [0, 1]


def test_madelon_on_unseen_rows():
    X, X_unseen, y, y_unseen = train_test_split(*shared_table("madelon"), random_state=0)
    selector = SubsetSelector(random_state=0, n_jobs=2).fit(X, y)
    judge = RandomForestClassifier(random_state=0).fit(selector.transform(X), y)
    assert selector.support_.sum() <= 25
    assert judge.score(selector.transform(X_unseen), y_unseen) > 0.85


def test_idle_columns_go_but_a_small_real_effect_stays():
    X = np.random.default_rng(0).normal(size=(2000, 4))
    selector = SubsetSelector(Ridge(), search=Guided(0), size_penalty=0, random_state=0)
    assert kept(selector.fit(X, 10 * X[:, 0] + X[:, 1])) == [0, 1]


@pytest.mark.parametrize("size", [12, 13, 16])
def test_idle_columns_go_from_a_list_of_over_twelve_too(size):
    X, y = planted(500, 20, 4, classes=False)
    search = Guided(size=FixedSize(size), improve=[Prune()])
    assert kept(SubsetSelector(search=search, random_state=0).fit(X, y)) == [0, 1, 2, 3]


@pytest.mark.parametrize("objective", ["forest", "boosting", "linear", Ridge()], ids=repr)
def test_a_budget_is_spent_while_columns_help(objective):
    X, y = planted(600, 20, 12, classes=False)
    selector = SubsetSelector(objective, max_features=8, random_state=0).fit(X, y)
    assert selector.support_[:12].sum() == selector.support_.sum() == 8


@pytest.mark.parametrize("objective", ["forest", "boosting", "linear"])
def test_a_budget_is_not_spent_on_noise(objective):
    X, y = planted(1500, 20, 3, classes=False)
    assert kept(SubsetSelector(objective, max_features=10, random_state=0).fit(X, y)) == [0, 1, 2]


@pytest.mark.parametrize("objective", ["forest", "boosting", "linear"])
def test_a_budget_is_not_spent_on_twins(objective):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 10))
    y = 4 * X[:, 0] + X[:, 1] + X[:, 2]
    X[:, 3:6] = X[:, :1] + 0.05 * rng.normal(size=(1000, 3))
    support = SubsetSelector(objective, max_features=3, random_state=0).fit(X, y).support_
    assert support[[1, 2]].all()
    assert support[[0, 3, 4, 5]].sum() == 1


def test_the_users_model_advises_where_the_forest_is_blind():
    """Only the difference of two near twins tells anything, which no tree can split on."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 60))
    y = rng.normal(size=300)
    X[:, 41] = X[:, 17] + 0.05 * y
    assert kept(SubsetSelector(Ridge(0.01), random_state=0).fit(X, y)) == [17, 41]


class FixedSize:
    def __init__(self, size):
        self.size = size

    def choose_size(self, run):
        yield from ()
        return self.size


STAGES = [Forward(), BestFirst(), Genetic(10, population=10), ESMCRFS(80), MCRFS(80), MARFS(60)]


@pytest.mark.parametrize(
    ("stage", "size"), [*((stage, 2) for stage in STAGES), (Backward(), 6)], ids=repr
)
def test_a_search_improves_on_a_poor_start(stage, size):
    X, y = planted(200, 6, 3, classes=False)
    search = Guided(size=FixedSize(size), improve=[stage])
    selector = SubsetSelector("linear", search=search, size_penalty=0.02, random_state=0)
    selector._checks_answer = False  # The last check would mend the start by itself.
    assert kept(selector.fit(X, y)) == [0, 1, 2]
    assert len(kept(selector.set_params(search__improve=[]).fit(X, y))) == size


def test_a_search_is_given_the_start_and_cannot_make_it_worse():
    class Spoiler:
        def propose(self, problem, rng):
            self.given = np.flatnonzero(problem.start).tolist()
            yield from ()
            return Choice(~problem.start)

    selector = SubsetSelector("linear", search=Guided(improve=[Prune(), Spoiler()]), random_state=0)
    selector._checks_answer = False
    assert kept(selector.fit(*planted(classes=False))) == selector.search.improve[1].given == [0, 1]


@pytest.mark.parametrize("max_evals", [1, 4, 9, 30])
@pytest.mark.parametrize("stage", [Random(), ESMCRFS(400)], ids=repr)
def test_a_search_as_a_stage_keeps_to_the_budget(stage, max_evals):
    search = Guided(improve=[stage, Prune()])
    selector = SubsetSelector("linear", search=search, max_evals=max_evals, random_state=0)
    assert {0, 1} <= set(kept(selector.fit(*planted(classes=False))))
    assert selector.n_evals_ <= max_evals
    assert selector.stop_reason_ == "max_evals"


@pytest.mark.parametrize(
    ("search", "has_agent"),
    [
        (Guided(0), False),
        (Guided(1), True),
        (Guided(improve=[]), False),
        (Guided(1, improve=[]), True),
    ],
    ids=repr,
)
def test_max_rounds_leaves_the_agent_out_or_puts_it_in(search, has_agent):
    selector = SubsetSelector("linear", search=search, random_state=0).fit(*planted(classes=False))
    assert bool(len(selector.episodes_["loss"])) == has_agent


@pytest.mark.parametrize(
    "setting",
    [{"rank": "lasso"}, {"size": 5}, {"size": HeldOutSize}, {"improve": Prune()}, {"improve": [3]}],
    ids=str,
)
def test_what_is_no_stage_is_refused(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} must be a"):
        SubsetSelector("linear", search=Guided(**setting)).fit(*planted())
