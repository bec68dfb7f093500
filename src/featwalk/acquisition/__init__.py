"""Active feature acquisition: fetch, for each row, only the columns that it needs.

``_stages`` orders the columns into nested subsets, and ``_models`` fits a model to each.
``_stopping`` learns from their out-of-fold predictions when a row should stop, and ``_comparison``
sets that against the fixed subsets. ``_policy`` takes new rows through the stages, whose cells
``_encoding`` prepares for a built-in model, and ``_table_format`` for the user's.
"""

from featwalk.acquisition._classifier import AcquisitionClassifier

__all__ = ["AcquisitionClassifier"]
