"""A credit-risk model review

    python examples/credit_review.py [credit_default.csv.gz [folder]]

A scorecard goes from its requirements to the report that is signed off, and through next year's
rerun. It may lose at most 0.005 AUC, must not use protected attributes or highly correlated
columns, and pays once for all the monthly statements.

With no arguments the clients are simulated. You can pass the table that they imitate, "Default of
Credit Card Clients" (Yeh and Lien 2009; UCI, CC BY 4.0), with the outcome in a column called
``target``. The requirements and the prices are invented.

The first half of the rows stands for this year's sample, and gives ``review.html``. The second half
stands for next year's, and gives ``rerun.html``, in which the approved list is the current one.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone

from featwalk import SubsetSelector, assess


def simulated_clients(n_rows=12_000):
    """Default depends on the latest delay, the credit limit and the last payment."""
    rng = np.random.default_rng(0)
    limit = rng.lognormal(11.5, 0.6, n_rows).round(-3)
    strain, usage = rng.normal(size=n_rows), rng.beta(2, 3, n_rows)
    table = pd.DataFrame(
        {
            "LIMIT_BAL": limit,
            "SEX": rng.choice(["female", "male"], n_rows),
            "EDUCATION": rng.choice(["high school", "university", "graduate school"], n_rows),
            "MARRIAGE": rng.choice(["married", "single"], n_rows),
            "AGE": rng.integers(21, 70, n_rows),
        }
    )
    for month in range(1, 7):  # Months ago.
        bill = limit * usage * rng.lognormal(0, 0.15, n_rows)
        table[f"DELAY{month}"] = (strain + rng.normal(0, 0.5, n_rows)).clip(min=0).round()
        table[f"BILL_AMT{month}"] = bill.round()
        table[f"PAY_AMT{month}"] = (bill * rng.beta(1, 6, n_rows)).round()
    log_odds = 1.1 * table["DELAY1"] - limit / 200_000 - table["PAY_AMT1"] / 15_000 - 0.9
    return table.assign(target=(rng.logistic(size=n_rows) < log_odds).astype(int))


def review(selector, rows, report):
    """Select, assess by nested cross-validation, and write the report."""
    X, y = rows.drop(columns="target"), rows["target"].rename("default")
    selector.fit(X, y)
    assessment = assess(selector, X, y, refit=False, random_state=0)
    assessment.to_html(report)
    print(f"{report.name}: {assessment.summary}\n  Kept: {', '.join(assessment.selected)}\n")
    return assessment


def main(path=None, folder="."):
    print(f"The clients are {f'from {path}' if path else 'simulated'}.\n")
    table = pd.read_csv(path).sample(frac=1, random_state=0) if path else simulated_clients()
    this_year, next_year = table.iloc[: len(table) // 2], table.iloc[len(table) // 2 :]
    requirements = SubsetSelector(
        "linear",  # The scorecard is a logistic regression.
        scoring="roc_auc",
        tolerance=0.005,  # Lose at most this much AUC, with as few columns as that allows.
        exclude=["SEX", "MARRIAGE"],  # Protected attributes.
        max_correlation=0.8,
        max_vif=5,
        sources={"statements": [name for name in table if "_AMT" in name]},
        costs={"statements": 4},  # Paid once. Every other column costs 1.
        random_state=0,
    )
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    approved = review(requirements, this_year, folder / "review.html")
    approved.plot_sizes().figure.savefig(folder / "budgets.png")
    with_current = clone(requirements).set_params(current=approved.selected)
    rerun = review(with_current, next_year, folder / "rerun.html")
    if not path:
        assert {"DELAY1", "LIMIT_BAL", "PAY_AMT1"} <= set(approved.selected) == set(rerun.selected)


if __name__ == "__main__":
    main(*sys.argv[1:])
