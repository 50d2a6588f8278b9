"""scikit-activeml's strategies, on the probabilities and features of a fitted bsfnum method."""

import numpy as np
import torch
from skactiveml import pool
from skactiveml.base import SkactivemlClassifier


class Fitted(SkactivemlClassifier):
    def __init__(self, probabilities=None, features=None, classes=None, missing_label=np.nan):
        super().__init__(classes=classes, missing_label=missing_label)
        self.probabilities, self.features = probabilities, features

    def fit(self, X, y, sample_weight=None):
        raise NotImplementedError

    def predict_proba(self, X, embed=False):
        return (self.probabilities(X), self.features(X)) if embed else self.probabilities(X)


@torch.no_grad()
def picks(name, probabilities, features, x, labels, n, seed):
    """TypiClust clusters the inputs, which served it better than the network's features."""
    y = np.full(len(x), np.nan)
    y[[*labels]] = [*labels.values()]
    if name == "TypiClust":
        return pool.TypiClust(random_state=seed).query(x, y, batch_size=n)
    if name == "CoreSet":
        return pool.CoreSet(random_state=seed).query(features(x), y, batch_size=n)
    strategy = {
        "margin": pool.UncertaintySampling("margin_sampling", random_state=seed),
        "BADGE": pool.Badge("embed", random_state=seed),
        "Falcun": pool.Falcun(random_state=seed),
    }[name]
    fitted = Fitted(probabilities, features, range(probabilities(x[:1]).shape[1]))
    return strategy.query(x, y, fitted, fit_clf=False, batch_size=n)
