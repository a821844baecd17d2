"""Plain logistic regression, which any cleverer method ought to beat."""

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def logistic_probabilities(
    train: np.ndarray, classes: np.ndarray, test: np.ndarray, balanced: bool = False
) -> np.ndarray:
    model = make_pipeline(
        SimpleImputer(keep_empty_features=True),
        StandardScaler(),
        LogisticRegression(C=0.3, class_weight="balanced" if balanced else None, max_iter=500),
    )
    return model.fit(train, classes).predict_proba(test)
