"""The commands that evaluate a model on labeled data: evaluate and report."""

import json
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import boostcore
from boostcore.cli.command_input import CommandInput
from boostcore.cli.input_columns import open_input
from boostcore.cli.model_commands import load_estimator
from boostcore.cli.terminal import (
    check_output_path,
    escape_text,
    format_count,
    print_saved_file,
    print_scores,
)
from boostcore.data.ingest.group_labels import read_groups
from boostcore.data.ingest.targets import read_weights
from boostcore.diagnostics.target_check import check_target_shape
from boostcore.inspection.metrics import BoundMetric, Score, compute_metrics, get_metric_names
from boostcore.model.evaluation_target import read_evaluation_target

TASK_BY_REQUIRED_ROLE = {"qid": "ranking", "event": "survival"}


def run_evaluate(arguments: Namespace) -> None:
    estimator, inputs = load_estimator_and_inputs(arguments)
    scores = evaluate_estimator(estimator, inputs, arguments.metric)
    if arguments.json:
        print(json.dumps({name: score.model for name, score in scores.items()}))
    else:
        print(f"Scores on {format_count(inputs.n_rows, 'row')}")
        print_scores(scores)


def run_report(arguments: Namespace) -> None:
    estimator, inputs = load_estimator_and_inputs(arguments)
    X = inputs.read_features()
    y = inputs.read_target(estimator.model_.classes)
    metadata = {role: inputs.read_role(role) for role in ("groups", "offset", "qid")}
    report = boostcore.report(estimator, X, y, sample_weight=inputs.read_role("weight"), **metadata)
    report.save(arguments.output)
    print(f"Scores on {format_count(inputs.n_rows, 'row')}")
    print_scores(report.metrics)
    print()
    for finding in report.findings:
        print(f"Finding: {escape_text(finding.title)}")
    print_saved_file(arguments.output)


def evaluate_estimator(
    estimator: Any, inputs: CommandInput, metric_names: Sequence[str] = ()
) -> dict[str, Score]:
    """Compute `metric_names`, or the default metrics, on the rows of `inputs` of nonzero weight."""
    model = estimator.model_
    offset = inputs.read_role("offset")
    sample_weight = inputs.read_role("weight")
    target = read_evaluation_target(model, inputs.read_target(model.classes), sample_weight, offset)
    raw_scores = _predict_raw_in_batches(estimator, inputs)
    n_rows = len(raw_scores)
    _, nonzero_weight_rows = read_weights(sample_weight, n_rows)
    if nonzero_weight_rows is not None:
        raw_scores = raw_scores[nonzero_weight_rows]
    check_target_shape(model, target, len(raw_scores))
    if "qid" in inputs.column_by_role:
        target = replace(target, query=read_groups(inputs.read_role("qid"), n_rows, rows=nonzero_weight_rows))
    if metric_names:
        return {
            name: BoundMetric(estimator.predictor_, target, name).compute_score(raw_scores)
            for name in metric_names
        }
    return compute_metrics(estimator.predictor_, target, raw_scores, get_metric_names(model))


def check_required_roles(task: str, inputs: CommandInput) -> None:
    """Raise ValueError unless --qid is passed exactly for ranking, and --event exactly for survival."""
    for role, required_task in TASK_BY_REQUIRED_ROLE.items():
        if (role in inputs.column_by_role) != (task == required_task):
            raise ValueError(
                f"--{role} is required for {required_task} and invalid for other tasks; the task is {task}."
            )


def _predict_raw_in_batches(estimator: Any, inputs: CommandInput) -> np.ndarray:
    """Return raw scores of shape (n_rows, n_outputs), with one batch of features in memory at a time."""
    batches = inputs.iter_batches(estimator.model_.schema, estimator.model_.forest.n_outputs)
    raw_scores = np.concatenate([estimator.predict_raw(batch.X, offset=batch.offset) for batch in batches])
    return raw_scores.reshape(inputs.n_rows, -1)


def load_estimator_and_inputs(arguments: Namespace) -> tuple[Any, CommandInput]:
    """Open the model and the labeled input files, and check that the output would overwrite none of them."""
    estimator = load_estimator(arguments.model)
    inputs = open_input(arguments.files, arguments, estimator.model_.schema)
    check_output_path(getattr(arguments, "output", None), [arguments.model, *inputs.paths])
    check_required_roles(estimator.model_.task, inputs)
    inputs.match_features(estimator.model_.schema)
    return estimator, inputs
