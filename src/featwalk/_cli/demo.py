"""``featwalk demo``: select on a bundled table with added noise, and check on held-out rows."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from featwalk._cli.select import print_selection, search
from featwalk._cli.terminal import Terminal
from featwalk._data.table import table_of_columns
from featwalk._plan import make_plan
from featwalk.selectors import SubsetSelector

N_NOISE = 70  # Columns. With the 30 real ones they make 100.


def run_demo(terminal: Terminal) -> None:
    cancer = load_breast_cancer()
    noise = np.random.default_rng(0).normal(size=(len(cancer.target), N_NOISE))
    names = [str(name) for name in cancer.feature_names]
    names += [f"noise {number}" for number in range(1, N_NOISE + 1)]
    X, X_unseen, y, y_unseen = train_test_split(
        np.hstack([cancer.data, noise]), cancer.target, stratify=cancer.target, random_state=0
    )
    terminal.note(
        f"scikit-learn's breast cancer table: {cancer.data.shape[1]} measurements, plus "
        f"{N_NOISE} columns of noise. Selecting on {len(y)} rows; {len(y_unseen)} are held out."
    )
    selector = SubsetSelector(task="classification", random_state=0, n_jobs=-1)
    table = table_of_columns(dict(zip(names, X.T, strict=True)))
    plan = make_plan(selector._dataset(table, y), selector._stated(table))
    selection = search(terminal, selector, plan)
    print_selection(terminal, selector, plan, selection)
    terminal.say(f"On the {len(y_unseen)} held-out rows, scikit-learn's forest scores:")
    for which, columns in (("kept", selection.support), ("all", slice(None))):
        judge = RandomForestClassifier(random_state=0).fit(X[:, columns], y)
        accuracy = judge.score(X_unseen[:, columns], y_unseen)
        terminal.say(f"  accuracy {accuracy:.3f} with {which} columns")
