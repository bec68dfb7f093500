"""PPO beside the paper's agent

    pip install 'featwalk[gym]' stable-baselines3
    python examples/ppo.py

Stable-Baselines3's PPO learns to select columns in `TraverseEnv`, and is compared with ES-MCRFS and
random search. It needs PyTorch and takes minutes, so ``make examples`` leaves it out.

All three get the same rows, objective and number of evaluations. scikit-learn's forest scores their
columns on rows that none of them saw. The table is the breast cancer table with noise added.
"""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import train_test_split
from stable_baselines3 import PPO

from featwalk import SubsetSelector
from featwalk.envs import TraverseEnv
from featwalk.objectives import Forest
from featwalk.searches import ESMCRFS

N_SEEDS = 8
MAX_EVALS = 2000
MAX_STEPS = 30_000  # An agent that has settled asks for few new subsets.
N_NOISE_COLUMNS = 30
OBJECTIVE = Forest(20)


def by_ppo(X, y, seed):
    env = TraverseEnv(X, y, objective=OBJECTIVE, random_state=seed)
    # A low discount, because a step's reward is already the effect of its own action.
    agent = PPO("MlpPolicy", env, n_steps=128, gamma=0.5, learning_rate=1e-3, seed=seed)
    agent.learn(MAX_STEPS, callback=lambda *_: env.n_evals < MAX_EVALS)
    return env.best_subset, env.n_evals


def by_search(search):
    def select(X, y, seed):
        selector = SubsetSelector(OBJECTIVE, search=search, max_evals=MAX_EVALS, random_state=seed)
        return selector.fit(X, y).support_, selector.n_evals_

    return select


METHODS = {
    "PPO": by_ppo,
    "ES-MCRFS": by_search(ESMCRFS(MAX_STEPS)),
    "random search": by_search("random"),
    "all columns": lambda X, y, seed: (np.ones(X.shape[1], bool), 0),
}


def measure(select, seed):
    """The Brier loss on unseen rows, the columns kept, the noise among them, and evaluations."""
    X, y = load_breast_cancer(return_X_y=True)
    noise = np.random.default_rng(seed).normal(size=(len(y), N_NOISE_COLUMNS))
    X_train, X_test, y_train, y_test = train_test_split(
        np.hstack([X, noise]), y, test_size=0.4, stratify=y, random_state=seed
    )
    kept, n_evals = select(X_train, y_train, seed)
    judge = RandomForestClassifier(random_state=seed).fit(X_train[:, kept], y_train)
    loss = brier_score_loss(y_test, judge.predict_proba(X_test[:, kept])[:, 1])
    return loss, kept.sum(), kept[-N_NOISE_COLUMNS:].sum(), n_evals


def main():
    print("| method | Brier loss | its standard error | columns | noise columns | evaluations |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name, select in METHODS.items():
        runs = np.array([measure(select, seed) for seed in range(N_SEEDS)])
        loss, size, n_noise, n_evals = runs.mean(axis=0)
        error = runs[:, 0].std(ddof=1) / np.sqrt(N_SEEDS)
        print(f"| {name} | {loss:.4f} | {error:.4f} | {size:.1f} | {n_noise:.1f} | {n_evals:.0f} |")


if __name__ == "__main__":
    main()
