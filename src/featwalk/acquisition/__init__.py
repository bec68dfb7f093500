"""Active feature acquisition: fetch, for each row, only the columns that it needs.

``_training`` runs the steps. ``_stages`` orders the columns into nested subsets, ``_cascade`` says
when a row stops, and ``_comparison`` sets that against the fixed subsets on held-out rows.
``_models`` fits the stages that are kept, and ``_policy`` takes new rows through them. Their cells
are prepared by ``_encoding`` for a built-in model, and by ``_table_format`` for the user's.
"""

from featwalk.acquisition._classifier import AcquisitionClassifier

__all__ = ["AcquisitionClassifier"]
