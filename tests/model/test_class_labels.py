import numpy as np
import pytest

from boostcore import BoostClassifier


@pytest.mark.parametrize("class_counts", [(9, 7), (7, 9), (9, 7, 7), (8, 8, 7), (9, 8, 6)])
def test_tied_probabilities_select_first_class(class_counts):
    y = np.repeat(np.arange(len(class_counts)), class_counts)
    X = np.ones((len(y), 2))
    assert BoostClassifier(n_estimators=100, class_weight="balanced").fit(X, y).predict(X[:1]) == [0]
