"""Predict death within 30 days, and order for each patient only the tests that the case needs.

    python examples/priced_tests.py support2.csv.gz folder

The table is from the SUPPORT study of seriously ill patients (Knaus, Harrell et al. 1995;
Vanderbilt University Department of Biostatistics), with the days of follow-up in ``time`` and a
death in ``event``. The prices are invented for illustration, and this is no clinical advice.

It prints the stages, compares the classifier with a fixed set of tests on held-out patients, follows
one patient through the callback, and draws ``priced_tests.png``.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

from featwalk import AcquisitionClassifier

SOURCES = {
    "chart": ["age", "sex", "hday", "dzgroup", "dzclass", "num_co", "diabetes", "dementia", "ca"],
    "vital signs": ["meanbp", "hrt", "resp", "temp"],
    "coma score": ["scoma"],
    "interview": ["adlp", "adls"],
    "blood count": ["wblc"],
    "metabolic panel": ["crea", "sod", "glucose", "bun"],
    "liver panel": ["alb", "bili"],
    "blood gas": ["pafi", "ph"],
    "urine output": ["urine"],
}
PRICES = {  # Invented.
    "chart": 0,
    "vital signs": 5,
    "coma score": 10,
    "interview": 40,
    "blood count": 15,
    "metabolic panel": 25,
    "liver panel": 30,
    "blood gas": 60,
    "urine output": 20,
}
BUDGET = 60  # For the average patient. All the tests together cost 205.


def main(path, folder):
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    # That leaves out race, income and education, and a score that is computed from all the tests.
    X = table[[column for columns in SOURCES.values() for column in columns]]
    y = (table["event"] == 1) & (table["time"] <= 30)
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

    model = AcquisitionClassifier(
        "linear", budget=BUDGET, sources=SOURCES, costs=PRICES, random_state=0
    )
    model.fit(X_train, y_train)
    print(model.summary_)
    print(pd.DataFrame(model.stages_).round(2).to_string())
    folder.mkdir(parents=True, exist_ok=True)
    model.plot().savefig(folder / "priced_tests.png")

    def order_tests(patient, columns):
        """In a hospital this would call the laboratory's system."""
        return X_test.loc[patient["id"], columns].to_dict()

    answers = model.acquire([{"id": patient} for patient in X_test.index], order_tests)
    risks = [answer["probabilities"][True] for answer in answers]
    print(
        f"On {len(answers):,} held-out patients: "
        f"mean cost {np.mean([answer['cost'] for answer in answers]):.1f}, "
        f"log loss {log_loss(y_test, risks):.3f}, AUC {roc_auc_score(y_test, risks):.3f}."
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
