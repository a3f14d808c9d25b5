"""Renders the report's plots as SVG images that are embedded in the page."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from boostcore import plot
from boostcore.explain.explanation import Explanation
from boostcore.plot import style
from boostcore.plot.curve_data import supports_reliability
from boostcore.plot.style import Axes
from boostcore.reporting.context import ReportContext
from boostcore.runtime.optional_imports import import_optional

DEFAULT_FIGURE_SIZE = (4.9, 3.3)  # inches; the text remains legible when scaled to a phone's width
TREE_FIGURE_SIZE = (9, 5.4)
MAX_PLOTTED_COLUMNS = 10
RC_PARAMS = {
    "svg.fonttype": "none",  # text is stored as text, and the browser renders it
    "svg.hashsalt": "boostcore",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
}


class FigureImage(NamedTuple):
    title: str
    data_uri: str


def render_figures(
    context: ReportContext, explanation: Explanation, groups: Any
) -> dict[str, list[FigureImage]]:
    """Return the figures of each section of the page."""
    return {
        "quality": list(_render_quality_figures(context, groups)),
        "training": list(_render_training_figures(context)),
        "columns": list(_render_importance_figures(context, explanation)),
        "effects": [
            _render_figure(
                style.format_label(result.columns[0], 60), partial(plot.partial_dependence, result)
            )
            for result in context.compute_partial_dependences()
        ],
        "tree": list(_render_tree_figures(context)),
    }


def _render_quality_figures(context: ReportContext, groups: Any) -> Iterator[FigureImage]:
    def bind_data(plot_function: Callable[..., Axes], **kwargs: Any) -> Callable[..., Axes]:
        kwargs.update(sample_weight=context.sample_weight, offset=context.offset)
        return partial(plot_function, context.estimator, context.input_table, context.y, **kwargs)

    if supports_reliability(context.model):
        yield _render_figure("Reliability", bind_data(plot.reliability))
        if groups is not None:
            yield _render_figure("Reliability by group", bind_data(plot.reliability, groups=groups))
        yield _render_figure("Lift", bind_data(plot.lift))
        if not context.model.is_classifier:
            yield _render_figure("Residuals", bind_data(plot.residuals))
    if context.model.is_single_label_classifier:
        yield _render_figure("Confusion matrix", bind_data(plot.confusion_matrix))
    if "auc" in context.metrics:
        yield _render_figure("ROC curve", bind_data(plot.roc))
        yield _render_figure("Precision-recall curve", bind_data(plot.precision_recall))


def _render_training_figures(context: ReportContext) -> Iterator[FigureImage]:
    if any(context.model.history.curves.values()):
        yield _render_figure("Learning curves", partial(plot.curves, context.estimator))
    if context.model.forest.n_rounds > 1:
        yield _render_figure("Evaluation data, by number of rounds", partial(_draw_staged_metric, context))


def _render_importance_figures(context: ReportContext, explanation: Explanation) -> Iterator[FigureImage]:
    top = MAX_PLOTTED_COLUMNS
    yield _render_figure("Gain importance", partial(plot.importances, context.estimator, top=top))
    importance = context.compute_permutation_importance()
    yield _render_figure("Permutation importance", partial(plot.permutation_importance, importance, top=top))
    yield _render_figure("SHAP values", partial(plot.shap_summary, explanation, top=top))
    top_column = int(np.abs(np.atleast_3d(explanation.values)).sum(axis=(0, 2)).argmax())
    yield _render_figure(
        "SHAP dependence of the top column", partial(plot.dependence, explanation, top_column)
    )


def _render_tree_figures(context: ReportContext) -> Iterator[FigureImage]:
    if context.model.forest.n_trees:
        draw_tree = partial(plot.tree, context.estimator)
        yield _render_figure("Top levels of the first tree", draw_tree, TREE_FIGURE_SIZE)


def _draw_staged_metric(context: ReportContext, ax: Axes) -> None:
    style.prepare_axes(ax)
    ax.plot(*context.staged_metric, color=style.BLUE, lw=2, label="model")
    ax.axhline(context.primary_score.constant, color=style.GRAY, lw=1, ls="--", label="constant")
    ax.locator_params(axis="x", integer=True)
    style.set_axis_labels(ax, "Number of rounds", context.primary_metric_name)
    style.add_legend(ax)


def _render_figure(
    title: str, draw: Callable[..., Any], figsize: tuple[float, float] = DEFAULT_FIGURE_SIZE
) -> FigureImage:
    """Render `draw(ax=...)` as SVG. pyplot is avoided, because it opens windows and retains figures."""
    svg = io.BytesIO()
    matplotlib_style = import_optional("matplotlib.style", "plot")
    with matplotlib_style.context(["default", RC_PARAMS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = import_optional("matplotlib.figure", "plot").Figure(figsize=figsize, layout="constrained")
        draw(ax=figure.add_subplot())
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(svg, format="svg", dpi=160, metadata=no_metadata)
    return FigureImage(title, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())
