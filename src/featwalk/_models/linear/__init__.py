"""Ridge and logistic regression as a model."""
