"""The training function, which estimators, cluster workers and cross-validation all call.

A fit goes through these modules:

1. params.py resolves and cross-checks the parameters.
2. problem_reader.py validates and bins the data, and dependence/ detects rows that are not independent.
3. fixed_rounds.py trains one boosting run, or auto/fit.py an ensemble of several.
4. trainer.py is the loop of each run. In every round a scheme (schemes/plain.py) computes the gradient
   pairs, and tree_learner.py quantizes them and calls `TreeGrower` (tree/grower.pyx), which builds
   histograms (tree/histogram.pyx) and searches them for splits (tree/split_finder.pyx).
5. model_builder.py assembles the Model.
"""

from collections.abc import Sequence
from dataclasses import replace

from boostcore.model.model import Model
from boostcore.runtime.collective import SINGLE_PROCESS, Collective
from boostcore.runtime.thread_count import resolve_thread_count
from boostcore.runtime.thread_pool import ThreadPool, get_thread_pool
from boostcore.training.auto.fit import fit_auto
from boostcore.training.auto.retraining import check_retraining_columns
from boostcore.training.calendar_features import create_calendar_features
from boostcore.training.callbacks import CallbackRunner
from boostcore.training.checkpoint import Checkpoint
from boostcore.training.checkpoint_storage import CheckpointStorage
from boostcore.training.constraints import is_pairwise
from boostcore.training.dependence.detection import apply_row_structure
from boostcore.training.features import check_excluded_features, get_high_cardinality_columns
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.fixed_rounds import FixedRoundsTrainer
from boostcore.training.pair_selection import select_pairs
from boostcore.training.params import ResolvedParams, check_fit_arguments
from boostcore.training.prepared_fold import PreparedFold, prepare_problem
from boostcore.training.problem import TrainingProblem
from boostcore.training.problem_reader import read_problem


def train(
    params: ResolvedParams,
    inputs: FitInputs,
    eval_sets: Sequence[FitInputs] = (),
    collective: Collective = SINGLE_PROCESS,
    storage: CheckpointStorage | None = None,
) -> Model:
    """Fit a model.

    Parameters
    ----------
    params : ResolvedParams
        From an estimator's `resolve_params`.
    inputs : FitInputs
        This worker's training rows.
    eval_sets : sequence of FitInputs
        This worker's rows of each evaluation set.
    collective : Collective
        The workers, all of which must call this function with the same `params`.
    storage : CheckpointStorage, optional
        Where the fit saves its state and resumes from. The default is the file `params.checkpoint`.

    Returns
    -------
    Model
        Bitwise identical on every worker, for any number of workers and threads.
    """
    params = _adapt_imported_model(params, inputs)
    with CallbackRunner(params.callbacks, params.verbose, params.time_limit, collective) as callbacks:
        rows, thread_pool = _prepare_inputs(params, inputs, eval_sets, collective)
        return train_prepared(params, rows, thread_pool, callbacks, storage)


def train_prepared(
    params: ResolvedParams,
    rows: PreparedFold,
    thread_pool: ThreadPool,
    callbacks: CallbackRunner,
    storage: CheckpointStorage | None = None,
) -> Model:
    """Fit a model on rows that are validated and binned already."""
    if params.retrained_model is not None:
        check_retraining_columns(params.retrained_model, rows.problem)
    with Checkpoint(params, storage) as checkpoint:
        if params.is_auto:
            return fit_auto(params, rows, thread_pool, callbacks, checkpoint)
        trainer = FixedRoundsTrainer(params, rows, thread_pool)
        checkpoint.attach_trainers([trainer])
        while (progress := trainer.step()) and not callbacks.should_stop(progress):
            checkpoint.save_if_due()
    return trainer.build_model()


def start_training(
    params: ResolvedParams, inputs: FitInputs, eval_sets: Sequence[FitInputs] = ()
) -> FixedRoundsTrainer:
    """Return a trainer that the caller advances one round at a time. The arguments are those of `train`."""
    if params.is_auto:
        raise ValueError('start needs a number as n_estimators, the maximum number of rounds; got "auto".')
    if params.checkpoint is not None:
        raise ValueError("checkpoint works with fit, and not with start.")
    params = _adapt_imported_model(params, inputs)
    return FixedRoundsTrainer(params, *_prepare_inputs(params, inputs, eval_sets, SINGLE_PROCESS))


def _adapt_imported_model(params: ResolvedParams, inputs: FitInputs) -> ResolvedParams:
    """Convert the initial model of a warm start from another library's conventions, or raise ValueError."""
    model = params.initial_model
    if model is None:
        return params
    for column in model.schema.encoded_columns.values():
        if column.kind == "hashed_category":
            raise ValueError(
                f"warm_start does not support column {column.name!r}, a categorical feature of an imported "
                "CatBoost model, which has hashes instead of labels."
            )
    if inputs.offset is None or not model.offset_replaces_base_score:
        return params
    forest = replace(model.forest, base_score=0 * model.forest.base_score)
    return replace(params, initial_model=replace(model, forest=forest, offset_replaces_base_score=False))


def _prepare_inputs(
    params: ResolvedParams, inputs: FitInputs, eval_sets: Sequence[FitInputs], collective: Collective
) -> tuple[PreparedFold, ThreadPool]:
    check_fit_arguments(params, has_eval_set=bool(eval_sets), has_groups=inputs.groups is not None)
    thread_pool = get_thread_pool(resolve_thread_count(params.n_jobs))
    problem = read_problem(params, inputs, eval_sets, thread_pool, collective)
    return prepare_rows(params, problem, thread_pool, is_reusable=problem.data is inputs.X), thread_pool


def prepare_rows(
    params: ResolvedParams, problem: TrainingProblem, thread_pool: ThreadPool, is_reusable: bool = False
) -> PreparedFold:
    """Detect the dependence between rows that matters to this fit, and attach a cache of features."""
    problem = replace(problem, allows_statistics=params.allows_derived("statistics"))
    check_excluded_features(params, problem)
    needs_folds = params.is_auto and params.chooses_folds and not problem.evaluation_sets
    needs_folds |= params.boosting == "bagging"  # whose out-of-bag rows are its validation
    needs_order = (
        params.is_auto or params.boosting == "ordered" or params.explicit_settings.get("category_pairs")
    )
    needs_order = bool(
        needs_order or get_high_cardinality_columns(problem) or problem.data.schema.raw_columns
    )
    problem = apply_row_structure(
        params, problem, thread_pool, needs_folds=needs_folds, needs_order=needs_order
    )
    if params.allows_derived("calendar") and params.boosting not in ("bagging", "adaboost"):
        problem = replace(problem, calendar=create_calendar_features(problem))
    rows = prepare_problem(problem, is_reusable)
    if is_pairwise(params):
        return rows.with_problem(replace(problem, additive_pairs=select_pairs(params, rows, thread_pool)))
    return rows
