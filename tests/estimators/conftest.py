"""Data sets that several estimator test modules use."""

import numpy as np
import pandas as pd
import pytest
from reference.containers import make_mixed_type_frame
from reference.estimators import make_regressor


@pytest.fixture
def numeric_data(rng):
    """X and y whose values are exactly representable in float16. A third of the entries of X are 0."""
    X = rng.integers(-64, 64, (400, 4)) / 16 * (rng.random((400, 4)) < 0.67)
    return X, X[:, 0] + 2 * (X[:, 1] > 0) + rng.integers(-4, 4, 400) / 16


@pytest.fixture
def frame_data():
    """A 300-row frame with float columns a and b and an integer column c, a target y, and an offset."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=300), "b": rng.normal(size=300), "c": rng.integers(3, size=300)})
    y = (X.a + X.b.abs() + 0.3 * rng.normal(size=300)).to_numpy()
    return X, y, rng.normal(size=300) / 10


@pytest.fixture(scope="module", params=[0, 1])
def mixed_type_fit(request):
    """A frame with columns of every supported type, a target, and a regressor fitted on them."""
    frame = make_mixed_type_frame(request.param, 400)
    y = (frame.city == "Oslo") + 2.0 * (frame.grade == "low") + (frame.when > "2021-04-01") + frame.flag
    y += (frame["id"] > 2**60 + 50) + (frame.wait > pd.Timedelta(0)) * 1.0
    return frame, y, make_regressor().fit(frame, y)
