"""Models that predict the target from a subset of the columns, behind one interface."""
