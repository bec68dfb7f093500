"""The default selector against selectors built on a forest, on ten tables."""
