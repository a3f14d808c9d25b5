import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics

import boostcore
from boostcore import BoostClassifier, BoostRegressor
from boostcore.reporting.context import ReportContext
from boostcore.reporting.findings import collect_findings
from boostcore.reporting.sections import format_training_summary

pytest.importorskip("matplotlib")
pytest.importorskip("jinja2")

MARKUP = "<script>$\\x$&\x01"
RNG = np.random.default_rng(0)
X = RNG.normal(size=(1600, 3))
TARGET = X[:, 0] + X[:, 1] + RNG.normal(size=len(X))
SMALL_MODEL_PARAMS = {"n_estimators": 30, "learning_rate": 0.2, "max_leaves": 4, "n_jobs": 1}


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.text = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text.append(data)


def fit_and_evaluate(model, X, y):
    """Fit on the even rows, and return the context of a report on the odd rows."""
    return ReportContext(model.fit(X[::2], y[::2]), X[1::2], y[1::2], None, None)


def get_finding_titles(context):
    return [finding.title for finding in collect_findings(context, None)]


def test_report_is_self_contained_and_escapes_names(tmp_path):
    y = np.where(TARGET > 0, MARKUP, "0")
    model = BoostClassifier(**SMALL_MODEL_PARAMS).fit({MARKUP: X[:, 0], "b": X[:, 1]}, y)
    result = boostcore.report(model, {MARKUP: X[:, 0] + 1, "b": X[:, 1]}, y, groups=np.roll(y, 1))
    result.save(tmp_path / "report.html")
    page = ParsedPage((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    assert any(MARKUP in text for text in page.text)
    sources = [
        attributes["src"].removeprefix("data:image/svg+xml;base64,")
        for tag, attributes in page.tags
        if tag == "img"
    ]
    images = [ElementTree.fromstring(base64.b64decode(source, validate=True)) for source in sources]
    assert sum(MARKUP[:-1] in "".join(image.itertext()) for image in images) >= 8
    assert ParsedPage(result._repr_html_()).tags[0][1]["srcdoc"] == result.html


def test_report_metrics_use_calibrated_predictions():
    y = TARGET > 1
    model = BoostClassifier(**SMALL_MODEL_PARAMS)
    model.fit(X[::2], y[::2]).calibrate(
        X[1::2], y[1::2], "isotonic", costs={"false_positive": 1, "false_negative": 5}
    )
    actual = ReportContext(model, X, y, None, None).metrics
    probabilities = model.predict_proba(X)[:, 1]
    assert actual["logloss"].model == pytest.approx(metrics.log_loss(y, probabilities))
    assert actual["logloss"].constant == pytest.approx(metrics.log_loss(y, np.full(len(y), y.mean())))
    assert actual["auc"][:2] == pytest.approx((metrics.roc_auc_score(y, probabilities), 0.5))
    assert actual["error"][:2] == pytest.approx((np.mean(model.predict(X) != y), 1 - y.mean()))


def test_regression_baselines_are_mean_and_median():
    context = fit_and_evaluate(BoostRegressor(**SMALL_MODEL_PARAMS), sparse.csr_array(X), TARGET)
    y = TARGET[1::2]
    assert context.metrics["rmse"].constant == pytest.approx(y.std())
    assert context.metrics["mae"].constant == pytest.approx(np.abs(y - np.median(y)).mean())
    assert context.staged_metric[1][-1] == pytest.approx(context.metrics["rmse"].model)
    result = context.compute_permutation_importance()
    assert (result.importances_mean > 0.2).tolist() == [name != "x2" for name in result.columns]
    assert get_finding_titles(context) == []


def test_findings_include_low_skill_for_random_target():
    assert "The model learned little or nothing" in get_finding_titles(
        fit_and_evaluate(BoostRegressor(**SMALL_MODEL_PARAMS), X, np.roll(TARGET, 7))
    )


def test_findings_include_late_overfitting():
    model = BoostRegressor(n_estimators=100, learning_rate=0.5, max_leaves=64, min_samples_leaf=1, n_jobs=1)
    assert "Heavy overfitting" in get_finding_titles(fit_and_evaluate(model, X, TARGET))


def test_findings_include_generalization_gap():
    model = BoostRegressor(n_estimators=1, learning_rate=1, max_leaves=800, min_samples_leaf=1, reg_lambda=0)
    model.fit(X[::2], TARGET[::2], eval_set=[(X[::2], TARGET[::2])])
    assert "Heavy overfitting" in get_finding_titles(ReportContext(model, X[1::2], TARGET[1::2], None, None))


def test_findings_include_target_leakage_and_id_column():
    X_with_leak_and_id = np.column_stack([X, TARGET > 0, RNG.permutation(len(X))])
    leak_finding, id_finding = collect_findings(
        fit_and_evaluate(BoostClassifier(**SMALL_MODEL_PARAMS), X_with_leak_and_id, TARGET > 0), None
    )
    assert (leak_finding.title, id_finding.title) == (
        "A column looks like a leak",
        "A column looks like an id",
    )
    assert "“x3”" in leak_finding.detail
    assert "“x4”" in id_finding.detail


def test_training_summary_explains_validation():
    model = BoostRegressor(effort="low").fit(np.tile(X[:200], (2, 1)), np.tile(TARGET[:200], 2))
    assert "“groups”, because some rows are copies of others" in format_training_summary(model.model_)


def test_report_rejects_target_length_mismatch():
    with pytest.raises(ValueError, match="X has 1600 and y 5"):
        boostcore.report(BoostRegressor(**SMALL_MODEL_PARAMS).fit(X, TARGET), X, TARGET[:5])


def test_report_weights_equal_repeated_rows():
    y, weight = TARGET > 0, np.arange(len(X)) % 3
    model = BoostClassifier(**SMALL_MODEL_PARAMS).fit(X[::2], y[::2])
    result = boostcore.report(model, X, y, groups=weight, sample_weight=weight)
    expected = ReportContext(model, X.repeat(weight, axis=0), y.repeat(weight), None, None).metrics
    for name, score in result.metrics.items():
        assert score == pytest.approx(expected[name])
    assert {"Lift", "Confusion matrix", "Partial dependence"} <= set(ParsedPage(result.html).text)


def test_findings_include_bias_of_a_few_percent(rng):
    features = rng.normal(size=(20_000, 2))
    counts = rng.poisson(np.exp(features[:, 0] / 2) * 3)
    model = BoostRegressor(objective="poisson", **SMALL_MODEL_PARAMS).fit(features, counts, offset=0)
    assert get_finding_titles(ReportContext(model, features, counts, 0, None)) == []
    titles = get_finding_titles(ReportContext(model, features, counts, np.log(1.0465), None))
    assert titles == ["The model predicts 4.7% too much"]


def test_bias_hint_names_class_weight():
    model = BoostClassifier(class_weight="balanced", **SMALL_MODEL_PARAMS)
    findings = collect_findings(fit_and_evaluate(model, X, TARGET > 2), None)
    assert any("class_weight shifts the probabilities" in finding.detail for finding in findings)


def test_failed_forecast_is_not_reported_as_overfitting():
    days = np.arange(len(X))
    table = {"day": days.astype("M8[D]"), "x": X[:, 0]}
    y = np.where(days < 1200, days / 100, 0) + TARGET
    model = BoostRegressor(**SMALL_MODEL_PARAMS).fit({name: table[name][:1200] for name in table}, y[:1200])
    future = {name: table[name][1200:] for name in table}
    findings = collect_findings(ReportContext(model, future, y[1200:], None, None), model.drift(future))
    assert findings[0].title == "The forecast fails"
    assert not any("n_estimators" in finding.detail for finding in findings)
