import itertools

import numpy as np
import pytest
from reference.estimators import make_classifier, make_regressor
from sklearn import metrics

import boostcore
from boostcore import plot

pd = pytest.importorskip("pandas")
figures = pytest.importorskip("matplotlib.figure")


@pytest.fixture
def ax():
    return figures.Figure(figsize=(5, 3), layout="constrained").add_subplot()


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a rather long column name": rng.normal(size=600), "$kind$": rng.choice(list("pqr"), 600)}
    )
    frame["time"] = pd.to_datetime(rng.integers(1.6e9, 1.6001e9, 600), unit="s")
    y = (
        frame.iloc[:, 0] * (1 + (frame["$kind$"] == "p")) + frame.time.rank() / 300 + rng.logistic(size=600)
        > 1
    )
    return make_classifier(interaction_constraints="pairwise", max_leaves=8).fit(frame, y), frame, y


def test_shape_function_draws_every_table(fitted):
    tables = fitted[0].shape_functions()
    for key, table in list(tables.items())[1:]:
        ax = plot.shape_function(tables, key, ax=figures.Figure().add_subplot())
        ax.figure.draw_without_rendering()
        if isinstance(key, tuple):
            np.testing.assert_array_equal(ax.images[0].get_array().T.ravel(), table.score)
        elif "category" in table:
            np.testing.assert_array_equal([bar.get_height() for bar in ax.patches], table.score)
        else:
            np.testing.assert_array_equal(ax.lines[1].get_ydata()[:-1], table.score[:-1])
    with pytest.raises(ValueError, match="must be a key of shape_functions"):
        plot.shape_function(fitted[0], "typo")


@pytest.mark.parametrize("column", [0, 1, 2])
def test_partial_dependence_draws_average_over_ice_curves(fitted, ax, column):
    result = boostcore.partial_dependence(*fitted[:2], column, ice=True)
    *curves, average = plot.partial_dependence(result, ax=ax).lines
    assert len(curves) == 60
    np.testing.assert_array_equal(average.get_ydata(), result.average)


def test_confusion_matrix_uses_weights(fitted, ax, rng):
    model, frame, y = fitted
    weight = rng.integers(0, 4, len(y))
    plot.confusion_matrix(model, frame, y, sample_weight=weight, ax=ax)
    expected = metrics.confusion_matrix(y, model.predict(frame), sample_weight=weight, normalize="true")
    np.testing.assert_allclose(ax.images[0].get_array(), expected)


def test_lift_has_observed_frequency_of_each_bin(fitted, ax):
    model, frame, y = fitted
    probabilities = model.predict_proba(frame)[:, 1]
    is_high = probabilities > np.quantile(probabilities, 0.5, method="inverted_cdf")
    heights = [bar.get_height() for bar in plot.lift(model, frame, y, bins=2, ax=ax).patches]
    assert heights == pytest.approx([y[~is_high].mean(), y[is_high].mean()])


def test_residuals_are_target_minus_prediction(ax, rng):
    X = rng.normal(size=(200, 2))
    model = make_regressor().fit(X, X[:, 0])
    points = plot.residuals(model, X, X[:, 0] + 1, ax=ax).collections[0].get_offsets()
    np.testing.assert_allclose(np.sort(points.sum(axis=1)), np.sort(X[:, 0] + 1))


def test_dependence_has_one_color_per_category(fitted, ax):
    plot.dependence(fitted[0].explain(fitted[1]), 0, color_by="$kind$", ax=ax)
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == 3
    assert {text.get_text() for text in ax.get_legend().get_texts()} == set("pqr")


def test_waterfall_shows_calibrated_probability(fitted, ax):
    _, frame, y = fitted
    model = make_classifier(max_depth=2).fit(frame, y).calibrate(frame, y, "isotonic")
    label = plot.waterfall(model.explain(frame), 5, ax=ax).get_yticklabels()[-1].get_text()
    assert label == f"this row: probability {100 * model.predict_proba(frame)[5, 1]:.3g}%"


def test_tree_labels_do_not_overlap(fitted, ax):
    plot.tree(
        make_classifier(n_estimators=1).fit(*fitted[1:]), max_depth=4, ax=ax
    ).figure.draw_without_rendering()
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert len(boxes) > 30
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
