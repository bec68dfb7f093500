"""`AcquisitionClassifier` against a fixed subset and a learned rule: ``python -m acquisition``."""
