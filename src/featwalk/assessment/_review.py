"""What is found out about the final selection on all the rows, and so needs no fold's results."""

from typing import Any, NamedTuple

from featwalk._utils.arrays import Mask
from featwalk.assessment._budgets import names_by_budget
from featwalk.assessment._drift import find_drifting
from featwalk.assessment._evidence import EvidencePlan
from featwalk.assessment._nested import NestedCV
from featwalk.selectors._leakage import by_relevance, find_leaks


class Review(NamedTuple):
    leaks: dict[int, str]  # The flag, by column.
    drifting: list[int]
    budgets: list[int]  # Empty without the evidence.
    names_by_budget: Any

    @classmethod
    def of(
        cls, nested: NestedCV, support: Mask, plan: EvidencePlan | None, budgets: list[int]
    ) -> "Review":
        return cls(
            leaks=_leaks(nested, support, plan.stand_ins() if plan else []),
            drifting=find_drifting(nested, support),
            budgets=budgets,
            names_by_budget=names_by_budget(nested, support, budgets) if budgets else None,
        )


def _leaks(nested: NestedCV, support: Mask, stand_ins: list[int]) -> dict[int, str]:
    """Try the kept columns from the most important, all from the most relevant, and stand-ins."""
    ranked = by_relevance(nested.data)
    usable = ranked[nested.usable[ranked]].tolist()
    offered = [column for column in usable if column in stand_ins]
    kept = nested.by_importance(support).tolist()
    return find_leaks(nested.data, nested.config, [kept, usable, offered])
