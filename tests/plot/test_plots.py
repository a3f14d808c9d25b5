import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from boostcore import BoostClassifier, BoostRegressor, plot

matplotlib_figure = pytest.importorskip("matplotlib.figure")

INVALID_MATHTEXT = r"_$\invalid$"  # fails to parse as mathtext; the underscore hides it in a legend
RNG = np.random.default_rng(0)
X = {
    INVALID_MATHTEXT: np.where(RNG.random(600) < 0.1, np.nan, RNG.normal(size=600)),
    "category": RNG.choice(["basic", r"$\no$", None], 600),
    "date": np.datetime64("2024-01-01") + RNG.integers(90, size=600).astype("m8[D]"),
    "duration": RNG.integers(90, size=600).astype("m8[m]"),
}
SIGNAL = 2 * np.nan_to_num(X[INVALID_MATHTEXT]) + (X["category"] == "basic") + RNG.normal(size=600)
Y = np.where(SIGNAL > 0, r"b$\up$", "a")


@pytest.fixture(scope="module")
def model():
    return BoostClassifier(n_estimators=12, max_leaves=8, n_jobs=1).fit(X, Y, eval_set=[(X, Y)])


def draw_plot(function, *args, **kwargs):
    """Call `function` on new axes and lay out the figure, which raises on invalid mathtext."""
    ax = matplotlib_figure.Figure().add_subplot()
    assert function(*args, ax=ax, **kwargs) is ax
    ax.figure.draw_without_rendering()
    return ax


def get_texts(artists):
    return [artist.get_text() for artist in artists]


def test_curves_and_importances_show_recorded_values(model):
    expected = [metrics["logloss"].tolist() for metrics in model.model_.history.curves.values()]
    assert draw_plot(plot.curves, model).lines[0].get_ydata().tolist() == expected[0]
    ax = draw_plot(plot.importances, model, top=2)
    assert get_texts(ax.get_yticklabels()) == [INVALID_MATHTEXT, "category"]
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], model.feature_importances_[:2])


def test_roc_and_precision_recall_areas_match_sklearn(model):
    probabilities = model.predict_proba(X)[:, 1]
    for function, metric in [(plot.roc, roc_auc_score), (plot.precision_recall, average_precision_score)]:
        legend = get_texts(draw_plot(function, model, X, Y).get_legend().get_texts())
        assert legend[0].endswith(f"{metric(SIGNAL > 0, probabilities):.3f}")


def test_reliability_draws_one_curve_per_group(model):
    groups = np.where(np.arange(600) % 2, INVALID_MATHTEXT, "other")
    ax = draw_plot(plot.reliability, model, X, Y, groups=groups, label="a", bins=1)
    assert [text.strip() for text in get_texts(ax.get_legend().get_texts())] == [
        INVALID_MATHTEXT,
        "other",
        "perfect",
    ]
    expected = model.predict_proba(X)[1::2, 0].mean(), np.mean(Y[1::2] == "a")
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [expected])


def test_waterfall_ends_at_raw_score(model):
    explanation = model.explain(X)
    ax = draw_plot(plot.waterfall, explanation, 5, top=1)
    assert get_texts(ax.get_yticklabels())[2] == "3 other columns"
    assert ax.patches[-1].get_x() + ax.patches[-1].get_width() == pytest.approx(explanation.raw_scores[5])


@pytest.mark.parametrize("column", range(4))
def test_dependence_supports_every_column_type(model, column):
    explanation = model.explain(X)
    ax = draw_plot(plot.dependence, explanation, column, color_by=column - 1 if column else None)
    assert set(ax.collections[0].get_offsets()[:, 1].compressed()) <= set(explanation.values[:, column])
    assert ax.get_xlabel().startswith(list(X)[column])


def test_shap_summary_draws_every_value_of_selected_output():
    model = BoostClassifier(n_estimators=3, n_jobs=1).fit(
        X, np.array(["a", "b", "c"])[np.digitize(SIGNAL, [0, 1])]
    )
    explanation = model.explain(X)
    actual = draw_plot(plot.shap_summary, explanation, output="b").collections[0].get_offsets()[:, 0]
    np.testing.assert_array_equal(np.sort(actual), np.sort(explanation.values[:, :, 1], axis=None))


def test_tree_shows_root_split_and_every_leaf(model):
    labels = get_texts(draw_plot(plot.tree, model, max_depth=8).texts)
    forest = model.model_.forest.rounds(0, 1)
    assert f"{INVALID_MATHTEXT}\n≤ {forest.threshold[0]:.4g}" in labels
    assert {f"{value:+.3g}" for value in forest.value[forest.feature < 0, 0]} <= set(labels)


def test_plot_functions_reject_invalid_arguments(model):
    regressor = BoostRegressor(n_estimators=2, n_jobs=1).fit(X, SIGNAL)
    for plot_function, message in [
        (lambda: plot.curves(regressor), "no recorded curves"),
        (lambda: plot.curves(model, "rmse"), "recorded"),
        (lambda: plot.importances(BoostRegressor()), "fitted"),
        (lambda: plot.roc(regressor, X, SIGNAL), "classifier"),
        (lambda: plot.roc(model, X, Y, label="c"), "label must be"),
        (lambda: plot.shap_summary(model), "explain"),
        (lambda: plot.dependence(model.explain(X), "other"), "column must be"),
        (lambda: plot.tree(model, 12), "index"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            plot_function()
