"""Take new rows through the stages: those of a whole table, or those still being fetched."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import _safe_indexing

from featwalk._data.table.reading import is_lazy
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError, listing
from featwalk.acquisition._cascade import Calibration, uncertainty
from featwalk.acquisition._models import StageModel

# What `AcquisitionClassifier.ask` gives for a row.
Answer = dict[str, Any]
Fetch = Callable[[dict[Any, Any], list[Any]], Any]


@dataclass(frozen=True)
class Stage:
    """The columns and the cost count those of the earlier stages too."""

    columns: Indices
    cost: float
    model: StageModel
    calibration: Calibration
    threshold: float  # A row that is more uncertain goes on to the next stage.


def walk_table(stages: list[Stage], X: Any, places: Indices) -> tuple[Floats, Indices]:
    """Each row's probabilities and last stage. No cell beyond that stage is read.

    ``places`` says where ``X`` has each column of the table that ``fit`` saw.
    """
    rows = np.arange(X.shape[0])
    probabilities = np.empty((len(rows), stages[0].model.target.n_outputs))
    stops = np.zeros(len(rows), np.intp)
    for number, stage in enumerate(stages):
        if len(rows):
            cells = _safe_indexing(_safe_indexing(X, places[stage.model.columns], axis=1), rows)
            earlier = probabilities[rows] if number else None
            probabilities[rows] = stage.calibration.apply(stage.model.predict(cells), earlier)
            stops[rows] = number
            rows = rows[uncertainty(probabilities[rows]) > stage.threshold]
    return probabilities, stops


def start_answers(rows: Any) -> tuple[list[Answer], bool]:
    """An answer for each row before the first stage, and whether one row was given on its own."""
    listed, is_single = _read_rows(rows)
    blank = {"prediction": None, "probabilities": None, "cost": 0.0, "error": None}
    return [{"known": row, "needs": [], **blank} for row in listed], is_single


def _read_rows(rows: Any) -> tuple[list[dict[Any, Any]], bool]:
    """A copy of each row as a dict, and whether one row was given on its own."""
    if is_lazy(rows):
        raise InputError("rows cannot be a lazy table. Collect it into a data frame.")
    if nw.dependencies.is_into_dataframe(rows):
        frame = nw.from_native(rows, eager_only=True)
        return frame.rows(named=True) if frame.columns else [{} for _ in range(len(rows))], False
    is_single = hasattr(rows, "items")
    listed = [rows] if is_single or not np.iterable(rows) else list(rows)
    for row in listed:
        if not hasattr(row, "items"):
            raise InputError(
                "rows must be a dict from each known column to its value, a list of such dicts, or "
                f"a data frame. Found {type(row).__name__}."
            )
    return [dict(row.items()) for row in listed], is_single


def walk_rows(
    stages: list[Stage],
    answers: list[Answer],
    labels: Sequence[Any],
    classes: Sequence[Any],
    fetch: Fetch | None,
) -> None:
    """Fill in each answer, as far as the row's known columns and ``fetch`` allow.

    With ``fetch``, an exception ends only its own row, since the others' columns are paid for.
    """
    going = answers
    for stage in stages:
        wanted = [labels[index] for index in stage.columns]
        ready = [answer for answer in going if _gather(answer, wanted, fetch)]
        going = []
        for answer, probabilities in _predictions(stage, ready, labels, fetch is not None):
            answer["probabilities"] = dict(zip(classes, probabilities.tolist(), strict=True))
            answer["cost"] = stage.cost
            if uncertainty(probabilities) > stage.threshold:
                going.append(answer)
            else:
                answer["prediction"] = classes[int(probabilities.argmax())]


def _gather(answer: Answer, wanted: list[Any], fetch: Fetch | None) -> bool:
    """Fetch what the row lacks, and say whether it then has all the wanted columns."""
    known = answer["known"]
    needs = [label for label in wanted if label not in known]
    if needs and fetch is not None:
        try:
            fetched = fetch(dict(known), list(needs))
            if not (isinstance(fetched, Mapping) or nw.dependencies.is_pandas_series(fetched)):
                raise InputError(
                    f"fetch must return a dict from column to value, not {type(fetched).__name__}."
                )
            # What an earlier stage has read must not change.
            known.update({label: cell for label, cell in fetched.items() if label not in known})
            if needs := [label for label in needs if label not in known]:
                raise InputError(
                    f"fetch did not return {listing(needs)}. For a missing value, return None."
                )
        except Exception as error:
            answer["error"] = error
    answer["needs"] = needs
    return not needs


def _predictions(
    stage: Stage, answers: list[Answer], labels: Sequence[Any], keeps_errors: bool
) -> list[tuple[Answer, Floats]]:
    """A batch that fails is halved, until the rows at fault are found."""
    if not answers:
        return []
    cells = [[each["known"][labels[index]] for each in answers] for index in stage.model.columns]
    try:
        own = stage.model.predict_cells(cells)
    except Exception as error:
        if not keeps_errors:
            raise
        if len(answers) == 1:
            answers[0]["error"] = error
            return []
        halves = answers[: len(answers) // 2], answers[len(answers) // 2 :]
        return [each for half in halves for each in _predictions(stage, half, labels, keeps_errors)]
    earlier = [list(each["probabilities"].values()) for each in answers if each["probabilities"]]
    probabilities = stage.calibration.apply(own, np.array(earlier) if earlier else None)
    return list(zip(answers, probabilities, strict=True))
