"""The user's scikit-learn estimator as a model."""
