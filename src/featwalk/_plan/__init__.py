"""One look at the data, whose plan every selector, ``assess`` and every command follows."""

from featwalk._plan.plan import Plan, Stated, find_structure, make_plan, with_row_order

__all__ = ["Plan", "Stated", "find_structure", "make_plan", "with_row_order"]
