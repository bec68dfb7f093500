"""Open what earlier releases stored.

A pickle names each of its classes by the module that defined it. Where that module is gone,
`FormerModules` stands in for it and hands out the class from its present place.
"""

import pkgutil
from collections.abc import Sequence
from functools import partial
from hashlib import blake2b
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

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
    "_selectors.rank.RankSelector": "RankSelector",
    "_selectors.relevance.RelevanceSelector": "RelevanceSelector",
    "_selectors.subset.SubsetSelector": "SubsetSelector",
    "_stats.slots.Slots": "_stats.stream.Slots",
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


def former_fit_key(trial: Any, packed: bytes) -> str:
    """The key under which a journal of 0.1.0 kept a single fit of the objective's own model.

    Its score there is the share of the null model's loss that the fit removed. The built-in
    advisors' fits are cheap, and are made again. Any other trial gets a key that no entry has.
    """
    if not (trial.model == "objective" and trial.with_importances):
        return ""
    fold = None if trial.fold is None else int(trial.fold)
    settings = (float(trial.effort), int(trial.replicate), "own", fold)
    return blake2b(repr(settings).encode() + packed, digest_size=16).hexdigest()
