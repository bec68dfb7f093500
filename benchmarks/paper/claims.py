"""The paper's claims, each as a difference between two methods, and the verdict on each."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from paper import plan, published
from paper.runs import values

HELD = "held"
FAILED = "did not hold"
UNDECIDED = "cannot tell"
# In points of accuracy. Every gain that the paper's tables claim is larger.
LEAST_GAIN = 1.0
ERROR_RATE = 0.05


class Claim(NamedTuple):
    text: str
    method: str
    rivals: list[str]  # The method is set against their mean.
    papers_gain: float | None = None  # In points. The paper's figures give no numbers.
    is_about_speed: bool = False  # Then the best accuracy seen is averaged along the run.


def _gain(pairs, rivals_pairs):
    """The mean lead in accuracy over the paper's four tables."""
    return 100 * (np.array(pairs) - rivals_pairs)[:, 0].mean()


def _beats(rival):
    gain = _gain(published.TABLE_III["ES-MCRFS"], published.TABLE_III[rival])
    return Claim(f"ES-MCRFS beats {rival} (Table III)", "ES-MCRFS", [rival], gain)


CLAIMS = [
    Claim(
        "Early stopping raises accuracy (Table III)",
        "ES-MCRFS",
        ["MCRFS"],
        _beats("MCRFS").papers_gain,
    ),
    Claim("Early stopping converges sooner (Fig. 7)", "ES-MCRFS", ["MCRFS"], is_about_speed=True),
    Claim("A middling threshold is best (Fig. 6)", "ES-MCRFS", ["v = 0.1", "v = 0.9"]),
    Claim(
        "Decision history helps (Table V)",
        "ES-MCRFS",
        ["no decision history"],
        _gain(published.TABLE_V["ES-MCRFS"], published.TABLE_V["no decision history"]),
    ),
    Claim("ε-greedy beats random behaviour (Fig. 8)", "ES-MCRFS", ["random behaviour"]),
    Claim("Advice converges sooner (Fig. 9)", "advice Rv - Rd", ["one-step"], is_about_speed=True),
    Claim(
        "Rv - Rd is the best utility (Table VI)",
        "advice Rv - Rd",
        ["advice Rv", "advice Rd"],
        np.mean(
            [_gain(published.TABLE_VI["Rv - Rd"], published.TABLE_VI[u]) for u in ("Rv", "Rd")]
        ),
    ),
    *map(_beats, ["MARFS", "GFS", "K-Best", "LASSO", "mRMR", "RFE"]),
]
# Runs that only the repaired agent has, because they cost more or because the paper lacks them.
FURTHER_READINGS = {
    CLAIMS[0].text: {"repaired, 3000 steps": ("ES-MCRFS, 3000 steps", ["MCRFS, 3000 steps"])},
    CLAIMS[1].text: {"repaired, 3000 steps": ("ES-MCRFS, 3000 steps", ["MCRFS, 3000 steps"])},
    CLAIMS[5].text: {"repaired, Monte Carlo": ("Monte Carlo advice", ["ES-MCRFS, repaired"])},
    **{
        claim.text: {"repaired, 3000 steps": ("ES-MCRFS, 3000 steps", claim.rivals)}
        for claim in CLAIMS[8:]
    },
}


class Interval(NamedTuple):
    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, differences, error_rate=ERROR_RATE):
        """From (table, seed). The tables are fixed, so only the spread over seeds counts."""
        n_seeds = differences.shape[1]
        variances = differences.var(axis=1, ddof=1) / n_seeds
        error = np.sqrt(variances.sum()) / len(variances)
        # Welch and Satterthwaite's: one table is far noisier than the others.
        freedom = (n_seeds - 1) * variances.sum() ** 2 / ((variances**2).sum() or 1)
        margin = error * stats.t.ppf(1 - error_rate / 2, max(freedom, 1))
        return cls(differences.mean(), differences.mean() - margin, differences.mean() + margin)


def readings_of(claim):
    """The stored names of the method and its rivals, for each distinct way to read the paper."""

    def stored(name, reading):
        is_variant = name in plan.VARIANTS | plan.VARIANTS_WITHOUT_EQ_9
        return plan.named(name, reading) if is_variant else name

    readings = {}
    for reading in plan.READINGS:
        names = stored(claim.method, reading), [stored(each, reading) for each in claim.rivals]
        if names not in readings.values():
            readings[reading] = names
    return readings | FURTHER_READINGS.get(claim.text, {})


def gains(flags, claim, key):
    """In points, by reading. The intervals hold together, so the best of them may be picked."""

    def accuracy(name):
        if claim.is_about_speed and key == "reward_accuracy":
            return values(flags, name, "curve")[..., 1:].mean(axis=-1)
        return values(flags, name, key)

    readings = readings_of(claim)
    return {
        reading: Interval.of(
            100 * (accuracy(method) - np.mean([accuracy(each) for each in rivals], axis=0)),
            ERROR_RATE / len(readings),
        )
        for reading, (method, rivals) in readings.items()
    }


def verdict(by_reading):
    """The verdict, and the reading that decides it: the one that is kindest to the claim."""
    surest = max(by_reading, key=lambda reading: by_reading[reading].low)
    if by_reading[surest].low > 0:
        return HELD, surest
    hopeful = max(by_reading, key=lambda reading: by_reading[reading].high)
    return (FAILED if by_reading[hopeful].high < LEAST_GAIN else UNDECIDED), hopeful
