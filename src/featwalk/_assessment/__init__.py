"""Judge a selection on rows that it never saw."""
