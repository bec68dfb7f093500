"""The flags that several commands share. Those for reading a file are in ``file_flags``."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from featwalk import _catalogue as catalogue


def _alternatives(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} or {last}."


SEARCHES = _alternatives(catalogue.SEARCHES)
OBJECTIVES = f"What scores a subset: {_alternatives(catalogue.OBJECTIVES)}"
RANKINGS = _alternatives(catalogue.RANKINGS)
K = "Columns to keep: a count, a share such as 0.5, auto, or positive (scores above zero)."

Target = Annotated[
    list[str], Option(metavar="COLUMN", help="The column to predict; repeatable, for several.")
]
Event = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The target is a time: this is 1 at an event, 0 if censored."),
]
Out = Annotated[Path | None, Option(metavar="FILE", help="Also write the result as JSON.")]
Report = Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page.")]
Force = Annotated[
    bool, Option("--force", help="Replace a file that is not featwalk's own result, page or plot.")
]
Checkpoint = Annotated[
    Path | None, Option(metavar="FOLDER", help="Keep finished work, so that a rerun resumes.")
]
Ignore = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Leave a column out; repeatable.")
]
Categorical = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Its numbers are only codes; repeatable.")
]
Task = Annotated[str, Option(help="auto, classification or regression.")]
Cv = Annotated[int | None, Option(help="Score on this many unshuffled folds.")]
Groups = Annotated[
    str | None, Option(metavar="COLUMN", help="Keep rows with one value in one fold.")
]
Seed = Annotated[int | None, Option(help="Repeat an earlier run.")]
Jobs = Annotated[int, Option(help="Threads; -1 uses every core.")]
Keep = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Offer it though it looks like an identifier.")
]
Time = Annotated[
    str | None, Option(metavar="COLUMN", help="Order the rows by it, and test only on later rows.")
]
Scoring = Annotated[
    str | None,
    Option(
        "--scoring", "--metric", help="A scikit-learn scoring name.", show_default="squared loss"
    ),
]
Model = Annotated[
    str | None,
    Option(
        help="Select for boosting, linear, knn, svm or random-forest.",
        show_default="the built-in forest",
    ),
]
MaxFeatures = Annotated[int | None, Option(help="Keep at most this many columns.")]
MaxTime = Annotated[
    float | None, Option(metavar="SECONDS", help="Then a search keeps its best so far.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object in place of the text.")]
