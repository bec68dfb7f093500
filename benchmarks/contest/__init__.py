"""featwalk against other selectors, judged on rows that no selector saw."""
