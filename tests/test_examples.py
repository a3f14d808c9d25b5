"""Runs each example, and checks the comparison that it demonstrates."""

import runpy
from pathlib import Path

import pytest

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run_example(capsys):
    def run_and_parse_output(name):
        """Run an example, and return its output lines of the form `label: number` as a dict."""
        runpy.run_path(str(EXAMPLES_DIRECTORY / f"{name}.py"), run_name="__main__")
        lines = [line.rpartition(": ") for line in capsys.readouterr().out.splitlines()]
        return {label.strip(): float(number) for label, _, number in lines if label}

    return run_and_parse_output


def test_breast_cancer_example_reaches_published_auc(run_example):
    auc = run_example("breast_cancer")
    assert len(auc) == 5
    assert min(auc.values()) > 0.985  # the sampling error on 114 rows is about 0.005


def test_ranking_example_outperforms_best_single_feature(run_example):
    ndcg = run_example("ranking")
    assert ndcg["BoostRanker"] > ndcg["text match only"] + 0.05


def test_insurance_example_approaches_true_rates(run_example):
    pytest.importorskip("pandas")
    deviance = run_example("insurance_counts")
    optimum, baseline = deviance["true rates"], deviance["constant rate"]
    assert optimum < deviance["BoostRegressor"] < optimum + 0.3 * (baseline - optimum)


def test_quantiles_example_reaches_nominal_coverage(run_example):
    coverage = run_example("quantiles")
    for level in (0.1, 0.5, 0.9):
        assert coverage[f"below the {level} quantile"] == pytest.approx(level, abs=0.04)


def test_survival_example_has_high_concordance(run_example):
    concordance = run_example("survival")
    assert min(concordance["cox"], concordance["aft"]) > 0.68
