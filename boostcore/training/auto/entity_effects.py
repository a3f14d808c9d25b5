"""A shrunken residual for each entity that has several training rows.

When rows are grouped by entity, the ensemble is validated on unseen entities, so it does not memorize the
training entities. If they recur at prediction, this random effect restores what is known about them. It is 0
for any other row.

The effect is an ordinary part of the model: a lookup table among the derived features gives it as N_DIGITS
fixed-point digits, and one small tree for each digit adds that digit's value to the raw score.
"""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boostcore.data.block_parallel import map_blocks
from boostcore.data.derived.feature_kernels import KeyIndex
from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.derived.lookups import EntityLookup, create_lookup
from boostcore.data.row_sample import RowSample
from boostcore.data.table import Block
from boostcore.inference.forest_predictor import ForestPredictor
from boostcore.metrics.registry import make_metrics
from boostcore.model.forest import Forest
from boostcore.objectives.base import Loss
from boostcore.runtime.exact_sum import compute_exact_mean, compute_exact_sums
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.auto.step_tree import append_to_last_round, build_step_tree
from boostcore.training.dependence.sample import select_dense_columns
from boostcore.training.problem import TrainingProblem

PRIOR_ROW_COUNTS = (0.1, 0.5, 2.0, 8.0, 32.0)  # candidates for the L2 penalty, in rows of mean hessian
STEP_MULTIPLIERS = (0.5, 1.0, 1.5, 2.5, 4.0)  # candidates: one Newton step is exact only for squared error
MIN_RELATIVE_IMPROVEMENT = 0.005  # of the leave-one-out loss
MAX_OUTPUTS_WITH_EFFECTS = 32
N_DIGITS = 2
MAX_DIGIT = 15  # digits run from -MAX_DIGIT to MAX_DIGIT, so a tree has at most 31 leaves
RADIX = 2 * MAX_DIGIT + 1
DIGITS = np.arange(-MAX_DIGIT, MAX_DIGIT + 1)
SCALE_SAMPLE_SIZE = 2048
ASSUMED_RECURRENCE_RATE = 0.1  # the fraction of new rows that belong to a training entity


class EntityEffects(NamedTuple):
    lookup: EntityLookup  # whose keys are the entities; it has no values yet
    effects: np.ndarray  # (n_entities, n_outputs), in raw scores
    hessians: np.ndarray  # (n_entities + 1, n_outputs); the last row is of all other training rows


def add_entity_effects(
    problem: TrainingProblem, loss: Loss, forest: Forest, derived: DerivedFeatures, thread_pool: ThreadPool
) -> tuple[Forest, DerivedFeatures, int]:
    """Return the forest and derived features with the effects, and the number of entities that have one.

    They are unchanged if the effects do not improve the leave-one-out loss, or would violate a constraint.
    """
    columns = list(problem.structure.entity_columns if problem.allows_statistics else ())
    violates_monotone = problem.monotone is not None and problem.monotone[columns].any()
    violates_interactions = not problem.allows_derived_from(columns)
    if not columns or violates_monotone or violates_interactions or loss.n_outputs > MAX_OUTPUTS_WITH_EFFECTS:
        return forest, derived, 0
    table = derived.extend_table(problem.data.table)
    scores = ForestPredictor(forest).predict_raw_scores(table, thread_pool.n_threads, problem.target.offset)
    fitted = _fit_effects(problem, loss, np.ascontiguousarray(scores.T), thread_pool)
    if fitted is None:
        return forest, derived, 0
    lookup, trees = _encode_effects(fitted, forest.n_features)
    return (
        append_to_last_round(forest, trees),
        derived + DerivedFeatures(transforms=(lookup,)),
        len(fitted.effects),
    )


def _find_repeated_entities(
    problem: TrainingProblem, thread_pool: ThreadPool
) -> tuple[EntityLookup, np.ndarray, float]:
    """Return a lookup of the keys that several rows have, and each local row's index in it, or n_keys.

    The third result is the probability that a new row with one of those keys has it only by coincidence.
    """
    data, collective, columns = problem.data, problem.collective, problem.structure.entity_columns
    sample = RowSample(data.table, SCALE_SAMPLE_SIZE, collective).read()
    lookup = create_lookup(data.schema, columns, sample)
    blocks = map_blocks(lambda _, block, __: lookup.compute_keys(block), data.table, thread_pool)
    row_keys = np.concatenate([np.empty(0, np.int64), *blocks])
    local_keys, counts = np.unique(row_keys, return_counts=True)
    keys = np.sort(collective.concatenate(np.repeat(local_keys, np.minimum(counts, 2))))
    keys = np.unique(keys[1:][keys[1:] == keys[:-1]])
    keys = keys[keys != 0]  # the key of a missing label, or of a projection that is out of range
    lookup = replace(lookup, keys=keys, values=np.zeros((len(keys) + 1, 1), np.float32))
    return lookup, KeyIndex(keys).find_indices(row_keys), _estimate_coincidence(lookup, sample)


def _estimate_coincidence(lookup: EntityLookup, sample: Block) -> float:
    """Compare the recurrence rate with how often independently drawn values of the columns form a key."""
    n_sources = len(lookup.sources)
    if n_sources == 1:
        return 0.0
    values = np.random.default_rng(0).permuted(select_dense_columns(sample, np.array(lookup.sources)), axis=0)
    keys = replace(lookup, sources=tuple(range(n_sources))).compute_keys(values)
    collision_rate = np.isin(keys, lookup.keys).mean()
    return float(collision_rate / (collision_rate + ASSUMED_RECURRENCE_RATE))


def _fit_effects(
    problem: TrainingProblem, loss: Loss, scores: np.ndarray, thread_pool: ThreadPool
) -> EntityEffects | None:
    """Take one Newton step for each entity, with the penalty and length of lowest leave-one-out loss.

    That loss includes the cost of a coincidence, in which a row receives the effect of another entity.
    """
    collective = problem.collective
    lookup, entities, coincidence = _find_repeated_entities(problem, thread_pool)
    n_entities = len(lookup.keys)
    gradient_pairs = np.empty((*scores.shape, 2), np.float32)
    loss.compute_gradients(scores, gradient_pairs, thread_pool)
    gradients, hessians = gradient_pairs.astype(np.float64).transpose(2, 0, 1)
    gradient_sums, hessian_sums = (
        np.array([compute_exact_sums(output, entities, n_entities + 1, collective) for output in values])
        for values in (gradients, hessians)
    )
    mean_hessian = compute_exact_mean(hessians.ravel(), None, collective)
    if n_entities == 0 or not mean_hessian > 0:
        return None

    def compute_steps(gradients: np.ndarray, hessians: np.ndarray, n_prior_rows: float) -> np.ndarray:
        steps = -gradients / (np.maximum(hessians, 0) + n_prior_rows * mean_hessian) * loss.gradient_scale
        return np.clip(steps, -loss.max_step, loss.max_step)

    metric = make_metrics(None, loss, problem.target, collective)[-1]
    sign = -1 if metric.higher_is_better else 1
    other_gradients = np.where(entities < n_entities, gradient_sums[:, entities] - gradients, 0.0)
    other_hessians = hessian_sums[:, entities] - hessians
    wrong_entities = (entities + 1) % n_entities
    wrong_gradients = np.where(entities < n_entities, gradient_sums[:, wrong_entities], 0.0)
    losses = {}
    for n_prior_rows in PRIOR_ROW_COUNTS:
        cases = [(1 - coincidence, compute_steps(other_gradients, other_hessians, n_prior_rows))]
        if coincidence:
            cases.append(
                (coincidence, compute_steps(wrong_gradients, hessian_sums[:, wrong_entities], n_prior_rows))
            )
        for multiplier in STEP_MULTIPLIERS:
            losses[n_prior_rows, multiplier] = sign * sum(
                probability * metric.evaluate(scores + multiplier * steps, thread_pool)
                for probability, steps in cases
            )
    initial_loss = sign * metric.evaluate(scores, thread_pool)
    threshold = initial_loss - MIN_RELATIVE_IMPROVEMENT * (
        1.0 if metric.is_log_density else abs(initial_loss)
    )
    improvements = {candidate: value for candidate, value in losses.items() if value < threshold}
    if not improvements:
        return None
    n_prior_rows, multiplier = min(improvements, key=improvements.__getitem__)
    effects = multiplier * compute_steps(gradient_sums, hessian_sums, n_prior_rows)
    return EntityEffects(lookup, effects.T[:-1], np.maximum(hessian_sums.T, 0))


def _encode_effects(fitted: EntityEffects, first_feature: int) -> tuple[EntityLookup, list[Forest]]:
    """Return the lookup table of the effects' digits, and the trees that add them to the raw scores."""
    n_outputs = fitted.effects.shape[1]
    effects = np.vstack([fitted.effects, np.zeros(n_outputs)])
    max_integer = RADIX**N_DIGITS // 2
    resolutions = np.maximum(np.abs(effects).max(axis=0) / max_integer, np.finfo(float).tiny)
    integers = np.rint(effects / resolutions).astype(np.int64) + max_integer
    names, digit_columns = [], []
    trees: list[Forest] = []
    for output, position in itertools.product(range(n_outputs), range(N_DIGITS)):
        digits = integers[:, output] // RADIX**position % RADIX - MAX_DIGIT
        covers = np.bincount(digits + MAX_DIGIT, fitted.hessians[:, output], RADIX)
        leaf_values = resolutions[output] * RADIX**position * DIGITS
        trees.append(
            build_step_tree(
                first_feature + len(trees), output, n_outputs, DIGITS[:-1] + 0.5, leaf_values, covers
            )
        )
        names.append(f"effect_{output}_digit_{position}")
        digit_columns.append(digits)
    values = np.column_stack(digit_columns).astype(np.float32)
    lookup = replace(fitted.lookup, statistic_names=tuple(names), values=values)
    return lookup, trees
