import numpy as np
import pytest
from reference.models import make_random_model

from boostcore.model.forest import LEAF
from boostcore.model.importance import compute_importance


@pytest.mark.parametrize("kind", ["gain", "weight", "cover"])
def test_importance_attributes_splits_to_source_columns(rng, kind):
    model = make_random_model(rng, derived=True)
    expected = np.zeros(5)
    sources = [(column,) for column in range(5)] + list(model.derived.sources)
    for node in np.flatnonzero(model.forest.feature != LEAF):
        columns = list(sources[model.forest.feature[node]])
        expected[columns] += (1 if kind == "weight" else getattr(model.forest, kind)[node]) / len(columns)
    np.testing.assert_allclose(compute_importance(model, kind), expected)


def test_importance_rejects_unknown_kind(rng):
    with pytest.raises(ValueError, match="'value'"):
        compute_importance(make_random_model(rng), "value")
