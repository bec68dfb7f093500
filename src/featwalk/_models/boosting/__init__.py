"""Gradient boosting by LightGBM as a model."""
