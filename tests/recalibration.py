"""The default score of two classes, worked out by scikit-learn."""

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss


def recalibrated_log_loss(y, probabilities, sample_weight=None):
    """After Platt scaling on the same rows. ``probabilities`` has a column for each class."""
    logits = logit(np.clip(probabilities[:, 1:], 1e-4, 1 - 1e-4))
    platt = LogisticRegression(C=1e6).fit(logits, y, sample_weight)
    return log_loss(y, platt.predict_proba(logits), sample_weight=sample_weight)
