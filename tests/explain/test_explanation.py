import numpy as np
import pytest
from numpy.testing import assert_array_equal

from boostcore import BoostRegressor
from boostcore.explain.explanation import Explanation

ONE_OUTPUT = Explanation(
    values=np.array([[1.0, -3.0, 0.0], [0.5, 0.25, 2.0]]),
    base_values=np.array([10.0, 10.0]),
    data=np.array([["Oslo", 4.0, 1.0], ["Rome", 5.0, 2.0]], object),
    feature_names=["town", "rooms", "floor"],
    interactions=np.arange(18.0).reshape(2, 3, 3),
)


@pytest.mark.parametrize("rows", [1, -1, np.int64(1), slice(1, None), [1], np.array([False, True])])
def test_indexing_keeps_row_axis(rows):
    actual = ONE_OUTPUT[rows]
    assert repr(actual) == "Explanation(rows=1, features=3)"
    assert actual.raw_scores.tolist() == [12.75]
    assert actual.data[0, 0] == "Rome"
    assert_array_equal(actual.interactions, ONE_OUTPUT.interactions[1:])


def test_explanation_iterates_rows_and_rejects_column_index():
    assert [row.data[0, 0] for row in ONE_OUTPUT] == ["Oslo", "Rome"]
    with pytest.raises(TypeError, match="rows only"):
        ONE_OUTPUT[:, 0]


def test_top_reasons_sorts_by_magnitude_and_omits_zeros():
    assert ONE_OUTPUT.top_reasons(0) == [("rooms", 4.0, -3.0), ("town", "Oslo", 1.0)]
    assert ONE_OUTPUT.top_reasons(1, n=1) == [("floor", 2.0, 2.0)]
    with pytest.raises(ValueError, match="n must"):
        ONE_OUTPUT.top_reasons(0, n=-1)


def test_top_reasons_defaults_to_highest_scoring_output():
    explanation = Explanation(
        values=np.array([[[4.0, 0.0], [0.0, 1.0]]]),
        base_values=np.array([[0.0, 5.0]]),
        data=np.array([[7.0, 8.0]]),
        feature_names=["a", "b"],
    )
    assert explanation.top_reasons() == [("b", 8.0, 1.0)]
    assert explanation.top_reasons(output=0) == [("a", 7.0, 4.0)]


def test_to_shap_preserves_values_and_data():
    pytest.importorskip("shap")
    actual = ONE_OUTPUT.to_shap()
    assert actual[:, "rooms"].values.tolist() == [-3.0, 0.25]
    assert actual[1].base_values == 10
    assert actual[1].data[0] == "Rome"


@pytest.mark.parametrize("column", ["size", "created", "duration", "town"])
def test_shap_plots_accept_times_and_missing_labels(column, rng):
    pytest.importorskip("matplotlib").use("agg")
    pyplot, shap, pd = map(pytest.importorskip, ("matplotlib.pyplot", "shap", "pandas"))
    X = pd.DataFrame({"size": rng.normal(size=60), "created": pd.date_range("2024-01-01", periods=60)})
    X["duration"] = pd.to_timedelta(rng.integers(9, size=60), "h")
    X["town"] = rng.choice(["Rome", "Oslo"], 60)
    X.loc[5, ["created", "duration", "town"]] = None
    explanation = BoostRegressor(n_estimators=3).fit(X, np.arange(60.0)).explain(X).to_shap()
    assert explanation.data[1, 1] == X.created[1].timestamp()
    assert explanation.display_data[1, 1] == X.created[1]
    try:
        axes = shap.plots.scatter(explanation[:, column], color=explanation, show=False)
        assert axes.get_xlabel() == column
        pyplot.figure()
        shap.plots.waterfall(explanation[1], show=False)
        assert any("2024-01-02" in label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels())
    finally:
        pyplot.close("all")


def test_top_reasons_filters_by_direction_before_truncating():
    values = np.array([[-3.0, 1.0, 0.0, 2.0, -0.5]])
    explanation = Explanation(
        values=values, base_values=np.zeros(1), data=values, feature_names=list("abcde")
    )
    assert [reason.feature for reason in explanation.top_reasons(0, 2, direction="positive")] == ["d", "b"]
    assert [reason.feature for reason in explanation.top_reasons(0, 4, direction="negative")] == ["a", "e"]
    with pytest.raises(ValueError, match="direction must be"):
        explanation.top_reasons(direction="up")
