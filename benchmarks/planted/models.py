"""An outside model of each objective's kind, and its loss and AUC on fresh rows."""

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

MAX_ROWS_PER_CLASS = 10_000  # A model learns from no more, and weights make up for the rest.
PRIOR_SHARE = 0.02  # Of each predicted probability, so that a forest's zero has a finite loss.
N_TREES = 60


def fresh_scores(objective, table, columns):
    """The log loss or the MSE of a model of these columns, and its AUC if there are classes."""
    predicted = _predictions(objective, table, columns)
    truth = table.fresh_truth
    if not table.has_classes:
        return {"loss": float(np.mean((predicted - truth) ** 2)), "auc": None}
    is_member = np.repeat([True, False], len(truth))
    aucs = [
        roc_auc_score(is_member, np.tile(scores, 2), sample_weight=np.r_[chances, 1 - chances])
        for scores, chances in zip(predicted.T, truth.T, strict=True)
    ]
    loss = -np.mean(np.sum(truth * np.log(predicted), axis=1))
    return {"loss": float(loss), "auc": float(np.mean(aucs))}


def _predictions(objective, table, columns):
    y = table.y
    if table.has_classes:
        counts = np.bincount(y, minlength=table.fresh_truth.shape[1]) + 0.5
        constant = np.tile(counts / counts.sum(), (len(table.fresh_X), 1))
    else:
        constant = np.full(len(table.fresh_X), y.mean())
    if not len(columns):
        return constant
    rows, weights = _sample(y if table.has_classes else np.zeros(len(y), int))
    X, fresh_X = _encoded(objective, table, columns, rows)
    model = _model(objective, y[rows], table.has_classes).fit(X, y[rows], sample_weight=weights)
    if not table.has_classes:
        return model.predict(fresh_X)
    predicted = PRIOR_SHARE * constant
    predicted[:, model.classes_] += (1 - PRIOR_SHARE) * model.predict_proba(fresh_X)
    return predicted


def _sample(classes):
    """The first rows of each class, and weights that restore the classes' shares."""
    counts = np.bincount(classes)
    rows = np.concatenate(
        [np.flatnonzero(classes == each)[:MAX_ROWS_PER_CLASS] for each in range(len(counts))]
    )
    return rows, np.maximum(counts / MAX_ROWS_PER_CLASS, 1)[classes[rows]]


def _encoded(objective, table, columns, rows):
    X, fresh_X = table.X[columns].iloc[rows], table.fresh_X[columns]
    if "date" in columns:
        X, fresh_X = (each.assign(date=each.date.astype("int64")) for each in (X, fresh_X))
    if objective == "linear":
        encoder = OneHotEncoder(handle_unknown="ignore")
    else:
        encoder = TargetEncoder(target_type="auto" if table.has_classes else "continuous")
        encoder.set_params(random_state=0)
    encoding = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")), remainder=encoder
    )
    return encoding.fit_transform(X, table.y[rows]), encoding.transform(fresh_X)


def _model(objective, y, has_classes):
    """Trees are held back, since at their defaults they lose to a constant on a rare class."""
    if objective == "linear":
        return LogisticRegression(max_iter=300) if has_classes else Ridge()
    if objective == "boosting":
        kind = LGBMClassifier if has_classes else LGBMRegressor
        return kind(n_estimators=N_TREES, num_leaves=7, reg_lambda=10, n_jobs=1, verbose=-1)
    settings = {"n_estimators": N_TREES, "max_features": 0.34, "random_state": 0}
    if not has_classes:
        return RandomForestRegressor(min_samples_leaf=5, **settings)
    # A leaf has room for one row of the typical class outside the commonest.
    rare_count = np.median(np.sort(np.bincount(y))[:-1])
    leaf = max(5, round(len(y) / rare_count))
    return RandomForestClassifier(criterion="log_loss", min_samples_leaf=leaf, **settings)
