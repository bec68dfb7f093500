"""Statistics of columns that several layers use."""
