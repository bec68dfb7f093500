"""A credit-risk model review, from the requirements to the report that is signed off.

    python examples/credit_review.py credit_default.csv.gz folder

The table is "Default of Credit Card Clients" (Yeh and Lien 2009; UCI, CC BY 4.0), with the outcome
in a column called ``target``. The requirements and the prices are invented for this example.

The first half of the rows stands for this year's sample, and gives ``review.html``. The second half
stands for next year's, and gives ``rerun.html``, in which the approved list is the current one.
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.base import clone

from featwalk import SubsetSelector, assess


def review(selector, rows, report):
    """Select, assess by nested cross-validation, and write the report."""
    X, y = rows.drop(columns="target"), rows["target"].rename("default")
    selector.fit(X, y)
    assessment = assess(selector, X, y, refit=False, random_state=0)
    assessment.to_html(report)
    print(f"{report.name}: {assessment.summary}\n  Kept: {', '.join(assessment.selected)}\n")
    return assessment.selected


def main(path, folder):
    table = pd.read_csv(path).sample(frac=1, random_state=0)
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
    folder.mkdir(parents=True, exist_ok=True)
    approved = review(requirements, this_year, folder / "review.html")
    review(clone(requirements).set_params(current=approved), next_year, folder / "rerun.html")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
