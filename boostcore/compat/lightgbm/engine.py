"""LightGBM's `train` and `cv`."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedKFold

from boostcore.compat.lightgbm.booster import Booster, CustomMetrics, check_dataset
from boostcore.compat.lightgbm.callback import (
    CallbackEnv,
    EarlyStopException,
    EvalResult,
    early_stopping,
    record_evaluation,
)
from boostcore.compat.lightgbm.config import get_objective_name
from boostcore.compat.lightgbm.dataset import Dataset
from boostcore.compat.lightgbm.tables import PARAMETERS
from boostcore.compat.matrix import split_indices

Callbacks = Sequence[Callable[[CallbackEnv], Any]] | None


def train(
    params: dict[str, Any],
    train_set: Dataset,
    num_boost_round: int = 100,
    valid_sets: Any = None,
    valid_names: Any = None,
    feval: CustomMetrics = None,
    init_model: Any = None,
    keep_training_booster: bool = False,
    callbacks: Callbacks = None,
) -> Booster:
    """Train a Booster, with the arguments of `lightgbm.train`."""
    params = {"num_iterations": num_boost_round, **PARAMETERS.resolve_aliases(params)}
    booster = _create_booster(params, train_set, init_model)
    names = [valid_names] if isinstance(valid_names, str) else valid_names or []
    evaluates_training_set = False
    for index, data in enumerate([valid_sets] if isinstance(valid_sets, Dataset) else valid_sets or ()):
        if data is train_set:
            evaluates_training_set = True
            booster.set_train_data_name(names[index] if index < len(names) else "training")
        else:
            booster.add_valid(data, names[index] if index < len(names) else f"valid_{index}")

    def evaluate() -> list[EvalResult]:
        return (booster.eval_train(feval) if evaluates_training_set else []) + booster.eval_valid(feval)

    booster.best_iteration = 0
    begin = booster.current_iteration()
    booster.best_iteration, results = _run_rounds(
        booster, booster._values, params, begin, evaluate, callbacks
    )
    for set_name, metric, value, *_ in results:
        booster.best_score.setdefault(set_name, {})[metric] = value
    if not keep_training_booster:
        booster.free_dataset()._discard_rounds_after_best()
    return booster


def _create_booster(params: dict[str, Any], train_set: Dataset, init_model: Any) -> Booster:
    check_dataset(train_set, "train_set")
    booster = Booster(params, train_set)
    if init_model is not None:
        booster._continue_from(init_model)
    return booster


def _run_rounds(
    model: Any,
    values: dict[str, Any],
    params: dict[str, Any],
    begin: int,
    evaluate: Callable[[], list[EvalResult]],
    callbacks: Callbacks,
) -> tuple[int, list[EvalResult]]:
    """Train a Booster or CVBooster. Return the best iteration (0 without one), and its results."""
    end = begin + values["num_iterations"]
    if end <= begin:
        raise ValueError(f"num_boost_round must be at least 1; got {end - begin}.")
    callbacks = list(callbacks or ())
    if values["early_stopping_round"] > 0:
        arguments = values["first_metric_only"], values["verbosity"] > 0, values["early_stopping_min_delta"]
        callbacks.append(early_stopping(values["early_stopping_round"], *arguments))
    callbacks.sort(key=lambda callback: getattr(callback, "order", -1))
    objective = params.get("objective")
    # Callbacks that other tools wrote for LightGBM raise LightGBM's own class.
    stop_types = (
        EarlyStopException,
        getattr(sys.modules.get("lightgbm"), "EarlyStopException", EarlyStopException),
    )
    for iteration in range(begin, end):
        for callback in callbacks:
            if getattr(callback, "before_iteration", False):
                callback(CallbackEnv(model, params, iteration, begin, end, None))
        model.update(fobj=objective if callable(objective) else None)
        results = evaluate()
        try:
            for callback in callbacks:
                if not getattr(callback, "before_iteration", False):
                    callback(CallbackEnv(model, params, iteration, begin, end, results))
        except stop_types as stop:
            return stop.best_iteration + 1, stop.best_score
    return 0, results


class CVBooster:
    """The Booster of each fold. Calling a method of Booster returns a list with each fold's result."""

    _train_data_name = "train"

    def __init__(self) -> None:
        self.boosters: list[Booster] = []
        self.best_iteration = -1

    def __getattr__(self, name: str) -> Callable[..., list[Any]]:
        if name.startswith("_") or not callable(getattr(Booster, name, None)):
            raise AttributeError(f"CVBooster has no attribute {name!r}.")
        return lambda *args, **kwargs: [getattr(booster, name)(*args, **kwargs) for booster in self.boosters]


def cv(
    params: dict[str, Any],
    train_set: Dataset,
    num_boost_round: int = 100,
    folds: Any = None,
    nfold: int = 5,
    stratified: bool = True,
    shuffle: bool = True,
    metrics: Any = None,
    feval: CustomMetrics = None,
    init_model: Any = None,
    fpreproc: Callable[..., Any] | None = None,
    seed: int = 0,
    callbacks: Callbacks = None,
    eval_train_metric: bool = False,
    return_cvbooster: bool = False,
) -> dict[str, Any]:
    """Cross-validate, with the arguments, the folds and the result of `lightgbm.cv`."""
    check_dataset(train_set, "train_set")
    params = {"num_iterations": num_boost_round, **PARAMETERS.resolve_aliases(params)}
    if metrics is not None:
        params["metric"] = metrics
    if folds is None and get_objective_name(params.get("objective", "regression")) == "lambdarank":
        folds = GroupKFold(nfold)
    elif folds is None and stratified:
        folds = StratifiedKFold(nfold, shuffle=shuffle, random_state=seed if shuffle else None)
    model = CVBooster()
    for train_rows, valid_rows in _split_rows(train_set, folds, nfold, seed if shuffle else None):
        fold = train_set.subset(train_rows), train_set.subset(valid_rows), params.copy()
        fold_train, fold_valid, fold_params = fold if fpreproc is None else fpreproc(*fold)
        booster = _create_booster(fold_params, fold_train, init_model)
        if eval_train_metric:
            booster.add_valid(fold_train, "train")
        model.boosters.append(booster.add_valid(fold_valid, "valid"))

    def evaluate() -> list[EvalResult]:
        results = []
        for fold_results in zip(*model.eval_valid(feval), strict=True):
            set_name, metric, _, maximize = fold_results[0]
            values = np.array([result.metric_value for result in fold_results])
            results.append(
                EvalResult((set_name, metric, float(values.mean()), maximize, float(values.std())))
            )
        return results

    history: dict[str, dict[str, list[float]]] = {}
    callbacks = [record_evaluation(history), *(callbacks or ())]
    best_iteration, _ = _run_rounds(model, model.boosters[0]._values, params, 0, evaluate, callbacks)
    if best_iteration:
        model.best_iteration = best_iteration
        for booster in model.boosters:
            booster.best_iteration = best_iteration
    curves: dict[str, Any] = {
        f"{set_name} {key}": curve[: best_iteration or None]
        for set_name, set_curves in history.items()
        for key, curve in set_curves.items()
    }
    return {**curves, "cvbooster": model} if return_cvbooster else curves


def _split_rows(rows: Dataset, folds: Any, n_folds: int, seed: int | None) -> Iterable[tuple[Any, Any]]:
    if folds is None:
        return split_indices(rows.n_rows, n_folds, seed)
    if not hasattr(folds, "split"):
        return folds
    query_ids = rows.get_query_ids()
    return folds.split(np.empty(rows.n_rows), rows.label, *([] if query_ids is None else [query_ids]))
