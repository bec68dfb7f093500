"""False discovery rate and power of RelevanceSelector, beside its peers."""
