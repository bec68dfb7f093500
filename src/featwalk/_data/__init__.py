"""The user's data, checked once: the table, the target, the folds and the constraints."""
