"""Order for each patient only the tests that the case needs.

    python examples/priced_tests.py [support2.csv.gz [folder]]

`AcquisitionClassifier` spends a mean budget on priced medical tests. Clear cases stop early, which
leaves more for the unclear ones. The prices are invented, and none of this is clinical advice.

The table is from the SUPPORT study of seriously ill patients (Knaus, Harrell et al. 1995;
Vanderbilt University Department of Biostatistics), with the days of follow-up in `time` and a death
in `event`. The example asks it for the class of disease, and for death within 30 days. Without the
table it simulates patients. Each question gets a plot, and a score on held-out patients.

The simulated patients stop at several stages. For the real ones the dear tests add little, so both
questions get a fixed subset that spends less than the budget, and a warning says so.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from featwalk import AcquisitionClassifier

# The price and the columns of each source. The prices are invented. Race, income and education are
# left out, and so is a physiology score that is computed from the tests.
TESTS = {
    "chart": (0, ["age", "sex", "hday", "num_co", "diabetes", "dementia", "ca"]),
    "vital signs": (5, ["meanbp", "hrt", "resp", "temp"]),
    "coma score": (10, ["scoma"]),
    "blood count": (15, ["wblc"]),
    "urine output": (20, ["urine"]),
    "metabolic panel": (25, ["crea", "sod", "glucose", "bun"]),
    "liver panel": (30, ["alb", "bili"]),
    "interview": (40, ["adlp", "adls"]),
    "blood gas": (60, ["pafi", "ph"]),
}
COLUMNS = [column for _, columns in TESTS.values() for column in columns]
BUDGET = 30  # For the average patient. All the tests together cost 205.


def support2(path):
    """The columns, and the target of each question."""
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    died = (table["event"] == 1) & (table["time"] <= 30)
    return table[COLUMNS], {"disease": table["dzclass"], "death": died}


def simulated():
    """The vital signs settle most cases, and two costly tests the others."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(6000, len(COLUMNS))), columns=COLUMNS)
    risk = X["age"] + 4 * X["temp"] + 3 * X["hrt"] + 2 * X["wblc"] + 2 * X["ph"]
    return X, {"infection": risk > rng.logistic(size=len(X))}


def classifier(budget):
    return AcquisitionClassifier(
        "linear",
        budget=budget,
        sources={test: columns for test, (_, columns) in TESTS.items()},
        costs={test: price for test, (price, _) in TESTS.items()},
        random_state=0,
    )


def study(X, y, picture):
    """Fit on three quarters of the patients, and order the tests of the others one by one."""
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    model = classifier(BUDGET).fit(X_train, y_train)
    print(f"\n{picture.stem}: {model.summary_}".replace(". ", ".\n"))
    stages = pd.DataFrame(model.stages_)
    print(stages.assign(columns=stages["columns"].map(len)).round(2).to_string())
    model.plot().savefig(picture)

    def order_tests(patient, columns):
        """In a hospital this would call the laboratory's system."""
        return {column: X_test.at[patient["id"], column] for column in columns}

    answers = model.acquire([{"id": patient} for patient in X_test.index], order_tests)
    loss = log_loss(y_test, pd.DataFrame(answer["probabilities"] for answer in answers))
    cost = np.mean([answer["cost"] for answer in answers])
    print(f"On {len(answers):,} held-out patients: mean cost {cost:.1f}, log loss {loss:.3f}.")
    assert cost < 1.2 * BUDGET
    return model


def main(path=None, folder="."):
    print("Simulated patients." if path is None else "Patients of the SUPPORT study.")
    X, targets = simulated() if path is None else support2(path)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for question, y in targets.items():
        study(X, y, Path(folder) / f"{question}.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
