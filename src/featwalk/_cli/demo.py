"""``featwalk demo``: select on a bundled table with added noise, and check on a test set."""

import featwalk
from featwalk._cli.terminal import Terminal

N_NOISE = 70  # Columns. With the 30 real ones they make 100.


def demo() -> None:
    """Try featwalk on a built-in table with added noise.

    The table is scikit-learn's breast cancer data. The selection is checked on a test set.
    """
    with Terminal() as terminal:
        import numpy as np
        from sklearn.datasets import load_breast_cancer
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.model_selection import train_test_split

        cancer = load_breast_cancer()
        noise = np.random.default_rng(0).normal(size=(len(cancer.target), N_NOISE))
        names = np.array([*cancer.feature_names, *(f"noise {i + 1}" for i in range(N_NOISE))])
        X, X_test, y, y_test = train_test_split(
            np.hstack([cancer.data, noise]), cancer.target, stratify=cancer.target, random_state=0
        )
        terminal.note(
            f"scikit-learn's breast cancer data: {cancer.data.shape[1]} measurements, plus "
            f"{N_NOISE} columns of noise. Selecting on a training set of {len(y)} rows."
        )
        selector = featwalk.SubsetSelector(task="classification", random_state=0, n_jobs=-1)
        with terminal.progress("Selecting"):
            kept = selector.fit(X, y).support_
        terminal.say(f"Kept {kept.sum()} of {len(kept)} columns:")
        terminal.say_table([[name] for name in names[kept]])
        terminal.say(f"scikit-learn's random forest, on a test set of {len(y_test)} held-out rows:")
        for which, columns in (("the kept", kept), ("all", slice(None))):
            forest = RandomForestClassifier(random_state=0).fit(X[:, columns], y)
            accuracy = forest.score(X_test[:, columns], y_test)
            terminal.say(f"  accuracy {accuracy:.3f} with {which} columns")
