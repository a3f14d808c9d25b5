"""XGBoost's `train` and `cv`."""

from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold

from boostcore.compat.booster import CustomObjective
from boostcore.compat.matrix import split_indices
from boostcore.compat.xgboost.booster import Booster, CustomMetric, check_dmatrix
from boostcore.compat.xgboost.callback import EarlyStopping, EvalsLog, EvaluationMonitor, TrainingCallback
from boostcore.compat.xgboost.config import Params, collect_params
from boostcore.compat.xgboost.dmatrix import DMatrix


def train(
    params: Params,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    evals: Sequence[tuple[DMatrix, str]] | None = None,
    obj: CustomObjective | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: EvalsLog | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: CustomMetric | None = None,
) -> Booster:
    """Train a Booster, with the arguments of `xgboost.train`."""
    sets = list(evals or ())
    booster = Booster(params, [dtrain, *(rows for rows, _ in sets)], xgb_model)

    def run_round(iteration: int) -> list[tuple[str, str, Any]]:
        booster.update(dtrain, iteration, obj)
        return booster._evaluate_sets(sets, custom_metric, output_margin=obj is not None)

    callbacks = [*(callbacks or ()), *_create_callbacks(verbose_eval, False, early_stopping_rounds, maximize)]
    model, history, _ = _run_rounds(booster, run_round, num_boost_round, callbacks)
    if evals_result is not None:
        evals_result.update(history)
    return model.reset()


def _create_callbacks(
    verbose_eval: int | None, show_stdv: bool, early_stopping_rounds: int | None, maximize: bool | None
) -> list[TrainingCallback]:
    callbacks: list[TrainingCallback] = []
    if verbose_eval:
        callbacks.append(EvaluationMonitor(period=int(verbose_eval), show_stdv=show_stdv))
    if early_stopping_rounds:
        callbacks.append(EarlyStopping(rounds=early_stopping_rounds, maximize=maximize))
    return callbacks


def _run_rounds(
    model: Any,
    run_round: Callable[[int], list[tuple[str, str, Any]]],
    n_rounds: int,
    callbacks: Sequence[TrainingCallback],
) -> tuple[Any, EvalsLog, bool]:
    """Return the model, the history of the metrics, and whether a callback ended training."""
    history: EvalsLog = {}
    is_stopped = False
    for callback in callbacks:
        model = callback.before_training(model)
    for iteration in range(n_rounds):
        if is_stopped := any(callback.before_iteration(model, iteration, history) for callback in callbacks):
            break
        for set_name, metric, value in run_round(iteration):
            history.setdefault(set_name, {}).setdefault(metric, []).append(value)
        if is_stopped := any(callback.after_iteration(model, iteration, history) for callback in callbacks):
            break
    for callback in callbacks:
        model = callback.after_training(model)
    return model, history, is_stopped


class Fold(NamedTuple):
    bst: Booster
    dtrain: DMatrix
    dtest: DMatrix


class FoldBoosters:
    """The model that callbacks receive in `cv`. Changes apply to all folds, and reads to the first."""

    def __init__(self, cvfolds: list[Fold]) -> None:
        self.cvfolds = cvfolds

    def set_attr(self, **kwargs: Any) -> None:
        for fold in self.cvfolds:
            fold.bst.set_attr(**kwargs)

    def set_param(self, params: Params | str, value: Any = None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)

    def __getattr__(self, name: str) -> Any:
        if name not in ("attr", "num_boosted_rounds", "best_iteration", "best_score"):
            raise AttributeError(f"The model of cv has no attribute {name!r}; see its cvfolds.")
        return getattr(self.cvfolds[0].bst, name)


def cv(
    params: Params,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    nfold: int = 3,
    *,
    stratified: bool = False,
    folds: Any = None,
    metrics: Any = (),
    obj: CustomObjective | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Callable[..., Any] | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: CustomMetric | None = None,
) -> Any:
    """Cross-validate, with the arguments, the folds and the result of `xgboost.cv`."""
    check_dmatrix(dtrain)
    params = collect_params(params) | ({"eval_metric": metrics} if metrics else {})
    if folds is None and stratified:
        folds = StratifiedKFold(nfold, shuffle=True, random_state=seed)
    model = FoldBoosters([])
    for train_rows, test_rows in _split_rows(dtrain, folds, nfold, seed if shuffle else None):
        fold = dtrain.slice(train_rows), dtrain.slice(test_rows), params.copy()
        *sets, fold_params = fold if fpreproc is None else fpreproc(*fold)
        model.cvfolds.append(Fold(Booster(fold_params, sets), *sets))

    def run_round(iteration: int) -> list[tuple[str, str, Any]]:
        fold_results = []
        for booster, train_set, test_set in model.cvfolds:
            booster.update(train_set, iteration, obj)
            sets = [(train_set, "train"), (test_set, "test")]
            fold_results.append(booster._evaluate_sets(sets, custom_metric, output_margin=obj is not None))
        values = np.array([[value for *_, value in results] for results in fold_results])
        moments = zip(values.mean(axis=0).tolist(), values.std(axis=0).tolist(), strict=True)
        return [
            (name, metric, pair) for (name, metric, _), pair in zip(fold_results[0], moments, strict=True)
        ]

    callbacks = [
        *(callbacks or ()),
        *_create_callbacks(verbose_eval, show_stdv, early_stopping_rounds, maximize),
    ]
    _, history, is_stopped = _run_rounds(model, run_round, num_boost_round, callbacks)
    n_rounds = model.best_iteration + 1 if is_stopped and model.attr("best_iteration") else None
    columns = {
        f"{set_name}-{metric}-{statistic}": [pair[index] for pair in curve[:n_rounds]]
        for set_name, curves in history.items()
        for metric, curve in curves.items()
        for index, statistic in enumerate(("mean", "std"))
    }
    if not as_pandas or find_spec("pandas") is None:
        return columns
    import pandas as pd

    return pd.DataFrame(columns)


def _split_rows(rows: DMatrix, folds: Any, n_folds: int, seed: int | None) -> Iterable[Sequence[Any]]:
    if folds is not None:
        return folds.split(rows.label, rows.label) if hasattr(folds, "split") else folds
    query_ids = rows.get_query_ids()
    if query_ids is None:
        return split_indices(rows.n_rows, n_folds, seed)
    query_folds = split_indices(len(rows.group_sizes), n_folds, seed)
    return [[np.flatnonzero(np.isin(query_ids, queries)) for queries in fold] for fold in query_folds]
