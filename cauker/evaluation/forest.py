"""scikit-learn's random forest, tree for tree, without its set-up for each tree.

On a UCR-sized dataset `RandomForestClassifier` spends most of its time cloning and validating
in Python, which also stops other threads. The trees here are the same, as a test checks.
"""

from typing import Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.tree import DecisionTreeClassifier


class Forest(ClassifierMixin, BaseEstimator):
    def __init__(self, *, trees: int = 100, seed: int) -> None:
        self.trees = trees
        self.seed = seed

    def fit(
        self, features: np.ndarray, labels: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> Self:
        self.classes_, codes = np.unique(labels, return_inverse=True)
        # A split reads one feature of many rows.
        features = np.asfortranarray(features, dtype=np.float32)
        rows = len(features)
        weights = np.ones(rows) if sample_weight is None else sample_weight
        # Reseeding one generator is far cheaper than building one.
        random = np.random.RandomState(self.seed)
        self.trees_ = []
        with config_context(skip_parameter_validation=True):
            for seed in random.randint(np.iinfo(np.int32).max, size=self.trees):
                random.seed(seed)
                repeats = np.bincount(random.randint(0, rows, rows, dtype=np.int32), minlength=rows)
                random.seed(seed)
                tree = DecisionTreeClassifier(max_features="sqrt", random_state=random)
                tree.fit(features, codes, repeats * weights, check_input=False)
                self.trees_.append(tree.tree_)
        return self

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        features = np.ascontiguousarray(features, dtype=np.float32)
        return np.divide(sum(tree.predict(features) for tree in self.trees_), len(self.trees_))

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(features).argmax(axis=1)]
