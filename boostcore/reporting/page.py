"""Assembles the report from its metrics, findings, tables and figures."""

import os
from dataclasses import dataclass
from html import escape
from typing import Any

from boostcore.diagnostics.drift import measure_drift
from boostcore.diagnostics.row_groups import group_rows
from boostcore.formats.model_file import to_bytes
from boostcore.inspection.metrics import Score
from boostcore.reporting import sections
from boostcore.reporting.bias import format_bias_summary
from boostcore.reporting.context import ReportContext
from boostcore.reporting.figures import render_figures
from boostcore.reporting.findings import Finding, collect_findings
from boostcore.runtime.atomic_write import replace_atomically
from boostcore.runtime.optional_imports import import_optional


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """An HTML page without scripts or external resources. A notebook displays it in an iframe.

    Attributes
    ----------
    html : str
        The complete page.
    metrics : dict of str to Score
        By metric name: the value for the model in `.model`, and for the best constant in `.constant`.
    findings : tuple of Finding
        Potential defects of the model, each with a `.title` and a `.detail`.
    """

    html: str
    metrics: dict[str, Score]
    findings: tuple[Finding, ...]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page in UTF-8.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced atomically.
        """
        with replace_atomically(path) as temporary_path:
            temporary_path.write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return f"Report(findings={[finding.title for finding in self.findings]})"

    def _repr_html_(self) -> str:
        css = "width: 100%; height: 800px; border: 0"
        return f'<iframe title="Model report" sandbox style="{css}" srcdoc="{escape(self.html)}"></iframe>'


def report(
    model: Any,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    qid: Any = None,
) -> Report:
    """Evaluate a fitted estimator on held-out data, and create an HTML report.

    Parameters
    ----------
    model : boostcore estimator
        A fitted estimator.
    X : array-like, sparse matrix or dataframe of shape (n_rows, n_columns)
        Data that the estimator was not fitted on.
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
        The true targets.
    groups : array-like of shape (n_rows,), optional
        A label, date or number for each row. The primary metric and the reliability curve are then also
        reported by group.
    sample_weight : array-like of shape (n_rows,), optional
        For the metrics, the findings and the plots of predictions. Drift and SHAP values are unweighted.
    offset : float or array-like of shape (n_rows,) or (n_rows, n_outputs), optional
        Added to the raw scores. Required if the estimator was fitted with an offset.
    qid : array-like of shape (n_rows,), optional
        The query id of each row. Required for a ranker.

    Returns
    -------
    report : Report
        The page, its metrics and its findings.
    """
    jinja2 = import_optional("jinja2", "plot")
    import_optional("matplotlib", "plot")
    context = ReportContext(model, X, y, offset, qid, sample_weight)
    rows_by_group = (
        None if groups is None else context.rows.select_groups(group_rows(groups, context.rows.n_input_rows))
    )
    drift = None
    if context.model.profile is not None:
        drift = measure_drift(
            context.model, X, context.predictor.to_table(context.input_table), context.n_threads
        )
    findings = tuple(collect_findings(context, drift))
    explanation = context.explain_sample()
    row_seconds, batch_seconds = sections.measure_latencies(context, explanation)
    n_model_bytes = len(to_bytes(context.model))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    html = environment.get_template("report.html").render(
        model=context.model,
        subtitle=sections.format_subtitle(context),
        tiles=sections.build_summary_tiles(context, row_seconds, n_model_bytes),
        findings=findings,
        bias_summary=format_bias_summary(context),
        derived_table=sections.build_derived_table(context.model),
        metric_table=sections.build_metric_table(context),
        group_table=None if rows_by_group is None else sections.build_group_table(context, rows_by_group),
        figures=render_figures(context, explanation, groups),
        training_summary=sections.format_training_summary(context.model),
        drift_summary="The model has no profile of its training data." if drift is None else drift.summary,
        drift_table=None if drift is None else sections.build_drift_table(drift),
        inference_table=sections.build_inference_table(context, row_seconds, batch_seconds, n_model_bytes),
    )
    return Report(html=html, metrics=context.metrics, findings=findings)
