"""Which of a robot's sensors matter, and when

    python examples/critterbot.py [critterbot.csv.gz [picture.png]]

The experiment of Pilarski's 2010 slides selects sensors in each slice of a robot's log, to predict
a reward for keeping clear of obstacles. A second experiment chooses one set of sensors from which
to predict several.

With no arguments the log is simulated. You can pass a real one from the University of Alberta's
Critterbot, with a row every 10 ms and the behaviour being run in a column called ``target``.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from featwalk import SubsetSelector, assess, select_by_slice

ROWS_PER_SECOND = 100
N_SLICES = 10
N_LEVELS = 5
ROWS_AHEAD = 20
ROW_STEP = 4  # Neighbouring rows are near copies, so one in four says as much.
PREDICTED = ["IRDistance0", "IRDistance8", "Light0", "Light2"]


def simulated_log(n_rows=10_000):
    """A robot spins in a pen with a lamp. Its heat and motor sensors are noise."""
    rng = np.random.default_rng(0)
    behaviour = np.repeat(rng.integers(3, size=n_rows // ROWS_PER_SECOND), ROWS_PER_SECOND)
    heading = np.cumsum(np.array([0.01, 0.02, 0.04])[behaviour])
    log = {"target": behaviour}
    for kind, count, direction in [("IRDistance", 10, 0), ("Light", 4, 1), ("Mag", 2, 2)]:
        for number in range(count):
            facing = np.cos(heading + direction + 2 * np.pi * number / max(count, 4))
            log[f"{kind}{number}"] = 100 + 50 * facing + rng.normal(0, 12, n_rows)
    for name in [*(f"Thermal{n}" for n in range(8)), *(f"MotorCurrent{n}" for n in range(3))]:
        log[name] = rng.normal(size=n_rows)
    return pd.DataFrame(log)


def paranoid_reward(log):
    """Things ahead are bad, and things behind are good.

    The slides do not say how they accumulate and discretise it. Here it is summed over the last
    second, and cut into five equally common levels.
    """
    ahead = log[["IRDistance0", "IRDistance1", "IRDistance6"]].sum(axis=1)
    accumulated = (log["IRDistance8"] - ahead).rolling(ROWS_PER_SECOND, min_periods=1).sum()
    return pd.qcut(accumulated, N_LEVELS, labels=False)


def predict_several(log):
    """One subset from which to predict four sensors, judged on later rows than it learnt from."""
    now = log.iloc[:-ROWS_AHEAD:ROW_STEP]
    ahead = log[PREDICTED].iloc[ROWS_AHEAD::ROW_STEP]
    # The gap keeps a training row's target from lying among the test rows.
    folds = TimeSeriesSplit(3, gap=ROWS_AHEAD // ROW_STEP)
    selector = SubsetSelector(cv=folds, categorical_features=["optionIndex"])
    assessment = assess(selector, now, ahead, cv=3, evidence=False, random_state=0)
    print(f"To predict {', '.join(PREDICTED)} {ROWS_AHEAD / ROWS_PER_SECOND} seconds ahead:")
    print(assessment.summary)
    targets = pd.DataFrame(assessment.targets).set_index("name")
    shares_left = targets[["score", "all_features_score"]].div(targets["no_features_score"], axis=0)
    print("Squared error, as a share of that with no columns:")
    print(shares_left.set_axis(["kept", "all"], axis=1).round(2).to_string(index_names=False))
    return assessment


def main(path=None, picture="slices.png"):
    log = (pd.read_csv(path) if path else simulated_log()).rename(columns={"target": "optionIndex"})
    sensors = log.drop(columns=log.filter(like="IRDistance").columns)
    selector = SubsetSelector("cfs", search="best-first", categorical_features=["optionIndex"])
    slices = select_by_slice(
        selector, sensors, paranoid_reward(log), n_slices=N_SLICES, random_state=0
    )
    print(
        f"This {'real' if path else 'simulated'} log is only {len(log) / ROWS_PER_SECOND:.0f} "
        "seconds long. The slides had a whole day."
    )
    often = pd.Series(slices.frequency, slices.feature_names).nlargest(5)
    print("Chosen most:", ", ".join(f"{name} {share:.0%}" for name, share in often.items()))
    sizes = slices.sizes[~slices.skipped]
    print(f"A slice keeps {sizes.min()} to {sizes.max()} of {sensors.shape[1]} columns.")
    scores = slices.scores, slices.all_features_scores, slices.no_features_scores
    kept, everything, nothing = np.nanmean(scores, axis=1)
    print(f"Accuracy on the next slice: kept {kept:.2f}, all {everything:.2f}, none {nothing:.2f}.")
    slices.plot().savefig(picture, dpi=100)
    if not path:
        assert kept > 1.5 * nothing
    return slices, predict_several(log)


if __name__ == "__main__":
    main(*sys.argv[1:])
