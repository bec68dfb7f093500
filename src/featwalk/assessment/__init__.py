"""Nested cross-validation of a selection: `assess`, `compare` and `select_by_slice`.

`_assess` sets up the `_nested_cv`. The `_scheduler` runs each `_fold`, in which the selector picks
columns on the training set and the `_evaluation_model` scores them on the test set. The
`_fold_results` then give the `_intervals`, the `_verdict`, the `_evidence` for each column and the
`_summary`, which together make the `_result`.
"""
