"""`AcquisitionClassifier` against a fixed subset and a cascade: ``python -m acquisition``."""
