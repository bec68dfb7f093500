"""Open what earlier releases stored.

A pickle names each of its classes by the module that defined it. Where that module is gone,
`FormerModules` stands in for it and hands out the class from its present place.
"""

import pkgutil
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from importlib.machinery import ModuleSpec
from math import nan
from os import PathLike
from types import ModuleType
from typing import Any, NamedTuple

# From a class's name in stored pickles to its present one, both without "featwalk.".
MOVED_CLASSES = {
    "_assessment.slices.Slices": "Slices",
    "_core.checks.InputError": "InputError",
    "_core.history.History": "_engine.history.History",
    "_core.history.Record": "_engine.history.Record",
    "_core.history.SubsetColumns": "_migrations.SubsetColumns",
    "_core.problem.Scale": "extend.Scale",
    "_core.protocols.Objective": "extend.Objective",
    "_core.protocols.Ranking": "extend.Ranking",
    "_core.protocols.Search": "extend.Search",
    "_core.trial.Choice": "extend.Choice",
    "_core.trial.Outcome": "extend.Outcome",
    "_core.trial.Status": "extend.Status",
    "_core.trial.Trial": "extend.Trial",
    "_report.assessment.Assessment": "Assessment",
    "_report.assessment.Details": "_migrations.FormerDetails",
    "_report.assessment.Figure": "assessment._result.ScoreInterval",
    "_report.assessment.SizeCurve": "_migrations.FormerSizeCurve",
    "_report.comparison.Comparison": "Comparison",
    "_report.data.Details": "_migrations.FormerDetails",
    "_report.data.ScoreInterval": "assessment._result.ScoreInterval",
    "_report.data.SizeCurve": "_migrations.FormerSizeCurve",
    "_selectors.rank.RankSelector": "RankSelector",
    "_selectors.relevance.RelevanceSelector": "RelevanceSelector",
    "_selectors.subset.SubsetSelector": "SubsetSelector",
    "_stats.slots.Slots": "_stats.stream.Slots",
    "objectives._cfs.CFS": "objectives.CFS",
    "objectives._consistency.Consistency": "objectives.Consistency",
    "searches._best_first.BestFirst": "searches.BestFirst",
    "searches._exhaustive.Exhaustive": "searches.Exhaustive",
    "searches._marfs.MARFS": "searches.MARFS",
    "searches._mcrfs.ESMCRFS": "searches.ESMCRFS",
    "searches._mcrfs.MCRFS": "searches.MCRFS",
    "searches._random.Random": "searches.Random",
}


class FormerModules:
    """An import hook for the modules of `MOVED_CLASSES`. Python tries it after the real files."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if any(f"featwalk.{former}".startswith(f"{name}.") for former in MOVED_CLASSES):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make an ordinary empty module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_moved_class, module.__name__)


def _moved_class(module: str, name: str) -> Any:
    present = MOVED_CLASSES.get(f"{module}.{name}".removeprefix("featwalk."))
    if present is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"featwalk.{present}")


class SubsetColumns(dict[str, Any]):
    """``history_`` and ``front_`` of 0.1.0, whose "subset" was a plain matrix."""

    def __setitem__(self, key: str, values: Any) -> None:
        from featwalk._engine.history import Masks

        is_plain = key == "subset" and not isinstance(values, Masks)
        super().__setitem__(key, Masks(values) if is_plain else values)


def search_as_journals_name_it(search: Any) -> Any:
    """A journal's name leaves out defaults, and that of ``Guided``'s ``max_rounds`` was 6.

    The two may share a search's journal, which holds only the outcomes of trials.
    """
    from featwalk.searches import Guided

    is_former_default = type(search) is Guided and search.max_rounds == 6
    return copy(search).set_params(max_rounds=None) if is_former_default else search


def journal_name(folder: Any, data: Any, settings: Any) -> str:
    """The run's digest, or the one that a command of 0.1.0 gave it if the folder has only that.

    Those commands left the names of a file's categories out of it. A file is now an Arrow table.
    """
    from narwhals.dependencies import is_pyarrow_table

    from featwalk._engine.identity import identify
    from featwalk._engine.journal import journal_files

    name = identify(data, settings)
    if isinstance(folder, str | PathLike) and is_pyarrow_table(data.table.source):
        table = replace(data.table, codebooks=())
        former = identify(replace(data, table=table), settings)
        if journal_files(folder, former) and not journal_files(folder, name):
            return former
    return name


def former_fit_key(trial: Any, packed: bytes) -> str:
    """The key under which a journal of 0.1.0 kept a single fit of the objective's own model.

    Its score there is the share of the null model's loss that the fit removed. The built-in
    advisors' fits are cheap, and are made again. Any other trial gets a key that no entry has.
    """
    if not (trial.model == "objective" and trial.with_importances):
        return ""
    fold = None if trial.fold is None else int(trial.fold)
    # The elimination asked for more effort then. A user's model ignores the effort, and for a model
    # that heeds it the spot checks find that the scores have changed.
    effort = {0.2: 0.3}.get(trial.effort, float(trial.effort))
    settings = (effort, int(trial.replicate), "own", fold)
    return blake2b(repr(settings).encode() + packed, digest_size=16).hexdigest()


class FormerDetails:
    """Receives the part of a pickled assessment that was once an object of its own."""


class FormerSizeCurve(NamedTuple):
    sizes: list[int]
    scores: list[Any]
    chosen_size: float
    chosen_score: Any


def upgrade_assessment(assessment: Any, state: dict[str, Any]) -> None:
    """``Assessment.__setstate__``. What an earlier release did not measure is left empty."""
    from featwalk.assessment._result import no_findings, no_new_features, no_periods, no_sizes

    if isinstance(state["_details"], FormerDetails):
        state = _without_former_details(state)
    sizes, columns = state.get("sizes", no_sizes()), state["columns"]
    filled = {
        "sizes": no_sizes(len(sizes["size"])) | sizes,
        "columns": columns | no_findings(len(state["support"])) | columns,
    }
    later = {"periods": no_periods(), "new_features": no_new_features(), "_review": {}}
    vars(assessment).update(later | state | filled)


def upgrade_comparison(comparison: Any, state: dict[str, Any]) -> None:
    """``Comparison.__setstate__``. 0.1.0 kept one metric, and no intervals for the baselines."""
    from featwalk.assessment._result import ScoreInterval

    rows = zip(
        *(state["table"][key].tolist() for key in ("method", "score", "low", "high")), strict=True
    )
    scores = {method: ScoreInterval(*score) for method, *score in rows} | {
        "all columns": ScoreInterval(state["all_features_score"], nan, nan),
        "no columns": ScoreInterval(state["no_features_score"], nan, nan),
    }
    later = {"scores": {state["metric"]: scores}, "folds": "cross-validation", "n_features": nan}
    vars(comparison).update(later | state)


def _without_former_details(state: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    from featwalk.assessment._result import no_targets

    details = vars(state["_details"])
    curve, search = details["curve"], details["search"]
    size_scores, evidence_score = {}, details.get("evidence_score", np.nan)
    if curve and details.get("budget_scores"):
        for metric, scores in details["budget_scores"].items():
            size_scores[metric] = dict(zip(curve.sizes, scores.values(), strict=True))
            size_scores[metric]["selection"] = details["scores"][metric]["selection"]
    elif curve:  # The first release drew its curve in the evidence's metric.
        by_size = dict(zip(map(int, curve.sizes), curve.scores, strict=True))
        size_scores[details["evidence_metric"]] = by_size | {"selection": curve.chosen_score}
        evidence_score = curve.chosen_score.mean
    return {
        "warnings": [],
        "targets": no_targets(),
        **state,
        "scores": details["scores"],
        "evidence_metric": details["evidence_metric"],
        "_details": {
            "evaluation model" if name == "judge" else name: text
            for name, text in details["settings"].items()
        },
        "_chosen": details["chosen"],
        "_size_scores": size_scores,
        "_evidence_score": evidence_score,
        "_search_scores": search and np.where(search["abandoned"], np.nan, search["score"]),
        "_search_metric": search["metric"] if search else "",
    }
