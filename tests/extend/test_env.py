import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from tables import mixed, planted

from featwalk import InputError, score_subsets
from featwalk.envs import TraverseEnv
from featwalk.objectives import Forest

X, y = planted(n_columns=6, classes=False)


def play(env, actions, **reset):
    """What each step returned."""
    env.reset(**reset)
    return [env.step(action) for action in actions]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"state": "autoencoder", "objective": "linear"},
        {"state": "graph", "max_features": 2, "objective": "cfs"},
        {"as_printed": True, "relevance_weight": 1, "redundancy_weight": 1},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*not having a spec", "error:.*WARN(?!.*not having a spec)")
def test_it_passes_gymnasiums_check(settings):
    check_env(TraverseEnv(*mixed(150), **settings))


def test_the_actions_are_the_subset_and_the_loss_is_that_of_score_subsets():
    env = TraverseEnv(X, y, objective="linear", random_state=0)
    steps = play(env, [1, 1, 0, 0, 1, 0])
    assert [step[2] for step in steps] == [False] * 5 + [True]
    assert [step[4]["column"] for step in steps] == [1, 2, 3, 4, 5, -1]
    info = steps[-1][4]
    assert np.flatnonzero(info["subset"]).tolist() == [0, 1, 4]
    (score,) = score_subsets(X, y, [[0, 1, 4]], objective="linear", random_state=0)
    assert info["loss"] == pytest.approx(-score / y.var())


def test_the_reward_is_for_signal_and_against_noise():
    env = TraverseEnv(*planted(3000, 6, classes=False), objective="linear", random_state=0)
    rewards = [step[1] for step in play(env, [1, 1, 0, 0, 0, 1], options={"subset": [0, 4]})]
    assert np.sign(rewards).tolist() == [0, 1, 0, 0, 1, -1]
    assert np.flatnonzero(env.best_subset).tolist() == [0, 1]
    assert env.n_evals == 4


def test_as_printed_it_starts_empty_and_the_reward_is_the_subsets_worth():
    env = TraverseEnv(X, y, objective="linear", as_printed=True, random_state=0)
    steps = play(env, [0, 1, 0, 0, 0, 0])
    assert [step[1] for step in steps] == pytest.approx([1 - step[4]["loss"] for step in steps])
    assert (steps[0][1], env.n_evals, env.observation_space.shape) == (0, 1, (49,))


def test_an_episode_depends_on_its_seed_and_actions_alone():
    env = TraverseEnv(X, y, objective=Forest(8), random_state=0)
    first = play(env, [1, 0] * 3, seed=5)
    play(env, [0, 1] * 3)
    for before, after in zip(first, play(env, [1, 0] * 3, seed=5), strict=True):
        np.testing.assert_allclose(before[0], after[0], atol=1e-6)
        assert before[1] == after[1]


@pytest.mark.parametrize("action", [0, 1])
def test_no_subset_passes_a_size_limit_or_holds_a_constant_column(action):
    env = TraverseEnv(np.column_stack([X, np.ones(300)]), y, objective="linear", max_features=2)
    steps = play(env, [action] * 6)
    assert steps[-1][2]
    assert all(1 <= step[4]["subset"][:6].sum() == step[4]["subset"].sum() <= 2 for step in steps)


def test_misuse_gets_a_clear_error():
    env = TraverseEnv(X, y, objective="linear", max_features=2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    with pytest.raises(InputError, match="An action must be 0"):
        play(env, [2])
    with pytest.raises(gymnasium.error.ResetNeeded):
        play(env, [1] * 7)
    with pytest.raises(InputError, match="max_features"):
        env.reset(options={"subset": [0, 1, 2]})
    with pytest.raises(InputError, match="only option"):
        env.reset(options={"start": [0]})


def test_without_gymnasium_only_this_module_fails_and_it_names_the_extra():
    program = (
        "import inspect, sys; sys.modules['gymnasium'] = None\n"
        "import featwalk; inspect.getmembers(featwalk); print('loaded'); featwalk.envs"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout == "loaded\n"
    assert "featwalk[gym]" in run.stderr
