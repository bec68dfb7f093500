import zlib
from dataclasses import dataclass

import numpy as np
import pytest
from tables import kept, planted

from featwalk import SubsetSelector
from featwalk.extend._problem import Scale
from featwalk.extend._trial import Outcome, Status, Trial
from featwalk.objectives import Forest
from featwalk.searches import ESMCRFS, MARFS, MCRFS, Genetic, Guided, Random
from featwalk.searches._agents import off_policy
from featwalk.searches._agents.learner import Learner
from featwalk.searches._agents.marfs import ColumnAgents
from featwalk.searches._agents.settings import REPAIRS


@dataclass
class EveryFourth:
    """Those columns help and the others harm, which the table itself does not show."""

    noise: float = 0.002
    scale = Scale(0.0, 1.0)
    is_noisy, releases_gil = False, True

    def prepare(self, data, config):
        return self

    def score(self, trial, deadline):
        worth = np.where(np.arange(len(trial.subset)) % 4, -0.5, 2) / len(trial.subset)
        luck = np.random.default_rng(zlib.crc32(trial.subset)).normal(0, self.noise)
        return Outcome(0.4 + worth[trial.subset].sum() + luck)


def run(search, n_columns=24, objective=None, seed=0, **options):
    X = np.random.default_rng(0).normal(size=(40, n_columns))
    selector = SubsetSelector(
        objective or EveryFourth(), search=search, random_state=seed, **options
    )
    return selector.fit(X, np.arange(40) % 2)


def n_wrong(subset):
    return np.sum(subset != (np.arange(len(subset)) % 4 == 0))


@dataclass
class PolicySpy:
    """Notes the subset of a search's final policy. The history omits it if it was scored before."""

    search: object

    def propose(self, problem, rng):
        steps = self.search.propose(problem, rng)
        outcomes = None
        while True:
            try:
                request = steps.send(outcomes)
            except StopIteration as end:
                return end.value
            if not isinstance(request, Status) and request[0].stage == "policy":
                self.policy_subset = request[0].subset
            outcomes = yield request


def policy_is_right(search):
    """Whether the final policy errs on at most 3 of the 24 columns, in two runs of three.

    One run in about eight ends with a few more errors. An untrained policy makes a dozen.
    """

    def is_right(seed):
        spy = PolicySpy(search)
        run(spy, seed=seed)
        return n_wrong(spy.policy_subset) <= 3

    first = is_right(seed=0)
    return first if is_right(seed=1) == first else is_right(seed=2)


@pytest.fixture
def walks(monkeypatch):
    """Each walk, with its rewards and advice."""
    seen = []
    learn = Learner.learn

    def learn_and_note(self, *given):
        seen.append(given)
        return learn(self, *given)

    monkeypatch.setattr(Learner, "learn", learn_and_note)
    return seen


@pytest.mark.parametrize("seed", range(2))
def test_the_greedy_policy_recovers_planted_columns_with_the_forest(seed):
    X, y = planted(500, 20, 4, classes=bool(seed % 2), seed=seed)
    selector = SubsetSelector(Forest(50), search=ESMCRFS(answer="policy"), random_state=seed)
    columns = kept(selector.fit(X, y))
    assert columns[:4] == [0, 1, 2, 3]
    assert len(columns) <= 6


@pytest.mark.parametrize(
    "search",
    [
        ESMCRFS(1500),
        ESMCRFS(1500, state="autoencoder"),
        ESMCRFS(1500, state="graph"),
        ESMCRFS(1500, behaviour="random"),
        ESMCRFS(1500, update="one-step"),
        ESMCRFS(1500, advice="relevance-redundancy"),
        ESMCRFS(1500, advice="redundancy", update="one-step"),
        ESMCRFS(1500, relevance_weight=0.1, redundancy_weight=0.1),
        MCRFS(),
        MARFS(800),
    ],
    ids=repr,
)
def test_the_policy_learns(search):
    assert policy_is_right(search)


def test_without_learning_it_does_not(monkeypatch):
    monkeypatch.setattr(Learner, "learn", lambda *given: [0.0])
    monkeypatch.setattr(ColumnAgents, "learn", lambda self, **given: (0.0, 0.0))
    assert not policy_is_right(ESMCRFS(1500))
    assert not policy_is_right(MARFS(800))


def test_as_printed_it_does_not_either():
    assert not policy_is_right(ESMCRFS(1500, answer="policy", as_printed=True))


@pytest.mark.parametrize("search", [ESMCRFS(), MARFS(600), Genetic()], ids=repr)
def test_beats_random_search_at_equal_evaluations(search):
    selector = run(search, 80)
    assert n_wrong(selector.support_) < n_wrong(
        run(Random(), 80, max_evals=selector.n_evals_).support_
    )


def test_as_printed_the_answer_is_the_best_of_the_walks_last_subsets():
    selector = run(ESMCRFS(300, as_printed=["answer"]))
    episodes = selector.episodes_
    best = episodes["loss"].argmin()
    assert selector.support_.sum() == episodes["size"][best]
    assert "policy" not in selector.history_["stage"]


@pytest.mark.parametrize("repair", [repair for repair in REPAIRS if repair != "answer"])
def test_each_repair_can_be_left_out(repair):
    of_algorithm_3 = {"update": "one-step", "advice": "relevance"}
    options = of_algorithm_3 if repair in ("one-step", "advice") else {}
    repaired, printed = (
        run(ESMCRFS(300, as_printed=each, **options)) for each in (False, [repair])
    )
    assert not np.array_equal(repaired.history_["subset"], printed.history_["subset"])


def test_walks_from_nothing_score_only_allowed_sizes():
    sizes = run(ESMCRFS(300, as_printed=True), min_features=3, max_features=5).history_["size"]
    assert set(sizes) <= {3, 4, 5}


@pytest.mark.parametrize("seed", range(8))
def test_the_first_episode_is_random(walks, seed):
    run(ESMCRFS(200, as_printed=True), n_columns=200, seed=seed)
    first = walks[0][0].steps
    assert len(first) > 100
    assert np.mean([step.change for step in first]) == pytest.approx(0.5, abs=0.15)


def test_as_printed_the_reward_is_the_score_and_the_answer_the_best_end_of_a_walk(walks):
    objective = EveryFourth(noise=0)
    selector = run(MCRFS(120, behaviour="random", as_printed=True), objective=objective)

    def score(subset):
        return objective.score(Trial(subset), None).score if subset.any() else 0

    for walk, rewards, _ in walks:
        np.testing.assert_allclose(rewards, [score(step.subset) for step in walk.steps])
    ends = [walk.steps[-1].subset for walk, *_ in walks]
    assert len(ends) == 5
    np.testing.assert_array_equal(selector.support_, max(ends, key=score))
    assert selector.history_["score"].max() > selector.score_  # From the middle of a walk.


def test_algorithm_3_as_printed_learns_after_each_step_and_is_advised_up_to_a_step(walks):
    options = {"update": "one-step", "advice": np.sum, "advice_steps": 7, "as_printed": True}
    selector = run(MCRFS(48, **options))
    assert [len(walk.steps) for walk, *_ in walks] == [1] * 48
    assert selector.episodes_["steps"].tolist() == [24, 24]
    assert [advice is not None for *_, advice in walks] == [True] * 7 + [False] * 41
    # The column in question is unselected, so the two actions' mean size is a half more.
    sizes = np.array([0, *(walk.steps[0].subset.sum() for walk, *_ in walks[:7])]) + 0.5
    advised = np.concatenate([advice for *_, advice in walks[:7]])
    np.testing.assert_allclose(advised, 0.9 * sizes[1:] - sizes[:-1])


def test_the_last_greedy_pass_sees_its_progress(monkeypatch):
    progress = []

    def note_progress(self, observation):
        progress.append(observation.inputs[-3])
        return 1.0

    monkeypatch.setattr(Learner, "final_gap", note_progress)
    run(ESMCRFS(10), n_columns=4)
    assert progress == [0, 0.25, 0.5, 0.75]


def test_episodes_record_each_walk(walks):
    selector = run(ESMCRFS(300), objective=EveryFourth(noise=0))
    episodes = selector.episodes_
    assert episodes["episode"].tolist() == list(range(len(walks)))
    assert episodes["steps"].sum() == 300
    assert (episodes["stopped_at"] >= 0).any()
    for number, (walk, rewards, _) in enumerate(walks[:-1]):  # The last ran out of steps.
        last = walk.steps[-1]
        assert episodes["reward"][number] == pytest.approx(rewards.sum())
        assert episodes["size"][number] == last.subset.sum()
        score = EveryFourth(noise=0).score(Trial(last.subset), None).score
        assert episodes["loss"][number] == pytest.approx(1 - score)
        if walk.is_complete:
            assert episodes["stopped_at"][number] == -1
        else:
            assert episodes["stopped_at"][number] == walk.stopped_at.column
            assert episodes["weight"][number] < ESMCRFS.threshold


@pytest.mark.parametrize("search", [ESMCRFS(150), MCRFS(60), MARFS(40), Guided(2)], ids=repr)
def test_episodes_are_the_same_after_a_resume_and_for_any_n_jobs(search, tmp_path):
    X, y = planted(200, 12)

    def episodes(**options):
        selector = SubsetSelector(Forest(10), search=search, random_state=0, **options)
        return selector.fit(X, y).episodes_

    whole = episodes(checkpoint=tmp_path)
    assert len(whole["episode"]) > 1
    assert all(np.isfinite(values).all() for values in whole.values())
    (journal,) = tmp_path.iterdir()
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(lines[: len(lines) // 2]))
    np.testing.assert_equal(episodes(checkpoint=tmp_path, n_jobs=2), whole)


def test_a_search_that_is_no_agent_has_no_episodes():
    assert {len(values) for values in run(Random(5)).episodes_.values()} == {0}


def test_the_first_subset():
    assert [run(kind(1)).history_["size"][0] for kind in (ESMCRFS, MCRFS)] == [12, 24]


def test_algorithm_1_walks_every_column_in_order(walks):
    run(MCRFS(72))
    assert [[step.observation.column for step in walk.steps] for walk, *_ in walks] == [
        [*range(24)]
    ] * 3


@pytest.mark.parametrize("decision_history", [True, False])
def test_stopped_walks_are_short_and_history_takes_them_to_the_undecided(walks, decision_history):
    run(ESMCRFS(300, threshold=1, decision_history=decision_history), 300)
    steps = [step for walk, *_ in walks for step in walk.steps]
    assert len(walks) > 5
    assert (len({step.observation.column for step in steps}) == 300) == decision_history
    assert min(step.weight for step in steps) >= 1


def test_a_budget_below_the_number_of_columns_does_not_keep_a_walk_to_the_first_ones(walks):
    run(MCRFS(), 24, max_evals=20)
    assert len(walks[0][0].steps) > 20


def test_a_random_behaviour_policy_tosses_a_coin(walks):
    run(ESMCRFS(1000, behaviour="random"))
    assert np.mean(
        [abs(step.change) for walk, *_ in walks for step in walk.steps]
    ) == pytest.approx(0.5, abs=0.05)


def test_advice_is_eq_16_of_the_users_function_and_ends(walks):
    run(
        MCRFS(
            96,
            advice=lambda subset: subset.sum(),
            advice_steps=30,
            advice_weight=2,
            as_printed=["reward"],
        )
    )
    assert [advice is not None for *_, advice in walks] == [True, True, False, False]
    walk, _, advice = walks[0]
    added = np.cumsum([0, *(step.change for step in walk.steps[:-1])])
    np.testing.assert_allclose(advice, off_policy.advice(np.append(added, 0), 2, 0.9))


def test_good_advice_speeds_up_one_step_learning():
    def wrong_after_300_steps(advice):
        search = ESMCRFS(300, answer="policy", update="one-step", advice=advice)
        runs = [run(search, objective=EveryFourth(noise=0.1), seed=seed) for seed in range(4)]
        return sum(n_wrong(each.support_) for each in runs)

    assert wrong_after_300_steps(lambda subset: -0.3 * n_wrong(subset)) < wrong_after_300_steps(
        None
    )


@pytest.mark.parametrize("kind", [ESMCRFS, MARFS])
def test_relevance_in_the_reward_steers_the_agent(kind):
    """The objective pays for columns 0, 4 and 8, but only 0 and 1 tell of the target."""

    def policy(relevance_weight):
        spy = PolicySpy(kind(600, relevance_weight=relevance_weight))
        SubsetSelector(EveryFourth(), search=spy, random_state=0).fit(*planted(n_columns=12))
        return set(np.flatnonzero(spy.policy_subset))

    assert policy(relevance_weight=0) >= {4, 8}
    assert policy(relevance_weight=100) <= {0, 1}


@pytest.mark.parametrize(
    "search",
    [
        ESMCRFS(60, state="graph"),
        MCRFS(60, state="autoencoder"),
        MARFS(2),
        Genetic(1),
    ],
    ids=repr,
)
def test_5000_columns(search):
    selector = run(search, 5000)
    assert selector.stop_reason_ == "finished"
    assert 0 < selector.support_.sum() < 5000


def test_a_time_limit_ends_an_agent_that_asks_for_nothing():
    assert run(ESMCRFS(10**12, epsilon=0, learning_rate=0), max_time=0.3).stop_reason_ == "max_time"


@pytest.mark.parametrize(
    ("kind", "name"),
    [(kind, name) for kind in (ESMCRFS, MCRFS, MARFS, Genetic) for name in kind().get_params()],
)
@pytest.mark.parametrize("value", [-1, "nonsense", float("nan")])
def test_a_setting_out_of_range_is_refused_by_name(kind, name, value):
    with pytest.raises(ValueError, match=name):
        run(kind(**{name: value}))


@pytest.mark.parametrize(
    ("search", "n_columns", "message"),
    [
        (ESMCRFS(as_printed=["return"]), 3, "as_printed.*'returns'"),
        (ESMCRFS(advice=lambda subset: None), 3, "advice must return a number"),
        (MARFS(batch_size=10_000), 101, "at most 100 columns, not 101"),
    ],
)
def test_other_refusals(search, n_columns, message):
    with pytest.raises(ValueError, match=message):
        run(search, n_columns)


@pytest.mark.parametrize("kind", [ESMCRFS, MARFS, Genetic])
def test_numpys_integers_serve_as_counts(kind):
    counts = {
        name: np.int64(7) for name, value in kind().get_params().items() if type(value) is int
    }
    assert run(kind(**counts)).stop_reason_ == "finished"


def test_mcrfs_is_es_mcrfs_without_stopping_or_history():
    plain = ESMCRFS(100, threshold=0, decision_history=False, start="all")
    np.testing.assert_equal(run(MCRFS(100)).history_, run(plain).history_)


def test_mcrfs_does_not_take_the_settings_that_it_fixes():
    assert ESMCRFS().get_params().keys() - MCRFS().get_params().keys() == {
        "threshold",
        "decision_history",
    }
    with pytest.raises(TypeError, match="positional"):
        MCRFS(100, 0.2)
