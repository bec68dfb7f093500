"""How much loss FeatureSearch saves, beside the raw columns, a plain pipeline and OpenFE."""
