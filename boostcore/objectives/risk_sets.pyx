"""Cox's partial likelihood with Breslow's method for ties: two passes over rows that are sorted once."""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from boostcore.runtime.exp_log cimport clip, exp_double, log_double

# The lower bound of score - max_score, which keeps squared risks from becoming subnormal.
cdef double MIN_LOG_RISK = -300


@cython.final
cdef class RiskSets:
    """The rows at risk at each distinct time.

    The `scores` of all methods are float64 log hazard ratios of shape (n_rows,).

    Parameters
    ----------
    time : ndarray of float64, shape (n_rows,)
        The time of the event or of censoring.
    event : ndarray of bool, shape (n_rows,)
        False for a censored time.
    weight : ndarray of float64, shape (n_rows,), or None
        The sample weights.

    Attributes
    ----------
    times : ndarray of float64, shape (n_times,)
        The distinct times in increasing order.
    event_weights : ndarray of float64, shape (n_times,)
        The total weight of the events at each time.
    """

    cdef readonly object times
    cdef readonly object event_weights
    cdef const int64_t[::1] time_indices  # the index in `times` of each row
    cdef const double[::1] weight, row_event_weights, event_weights_view

    def __init__(self, time, event, weight):
        self.times, self.time_indices = np.unique(time, return_inverse=True)
        if weight is None:
            weight = np.ones(len(time))
        self.weight = weight
        self.row_event_weights = weight * event
        self.event_weights = np.bincount(self.time_indices, self.row_event_weights, len(self.times))
        self.event_weights_view = self.event_weights

    cdef tuple sum_risks(self, const double[::1] scores):
        """Return each row's weight * exp(score - max_score), their sum over each risk set, and max_score."""
        cdef Py_ssize_t row, time_index, n_rows = self.time_indices.shape[0]
        if scores.shape[0] != n_rows:
            raise ValueError(f"Expected scores for {n_rows} rows; got {scores.shape[0]}.")
        cdef double[::1] risks = np.empty(n_rows)
        cdef double[::1] risk_sums = np.zeros(len(self.times))
        cdef double max_score = -INFINITY
        with nogil:
            for row in range(n_rows):
                max_score = max(max_score, scores[row])
            for row in range(n_rows):
                risks[row] = self.weight[row] * exp_double(clip(scores[row] - max_score, MIN_LOG_RISK, 0))
            for row in range(n_rows):
                risk_sums[self.time_indices[row]] += risks[row]
            for time_index in range(risk_sums.shape[0] - 2, -1, -1):
                risk_sums[time_index] += risk_sums[time_index + 1]
        return risks, risk_sums, max_score

    def compute_gradients(self, scores, float[:, ::1] out):
        """Write the gradients and the diagonal of the Hessian matrix to `out`, of shape (n_rows, 2)."""
        cdef double[::1] risks, risk_sums
        risks, risk_sums, _ = self.sum_risks(scores)
        if out.shape[0] != risks.shape[0] or out.shape[1] != 2:
            raise ValueError(f"Expected out of shape {risks.shape[0], 2}; got {out.shape[0], out.shape[1]}.")
        cdef double[:, ::1] prefix_sums = np.empty((risk_sums.shape[0], 2))
        cdef double cumulative_hazard = 0, second_order_sum = 0, inverse_risk_sum, expected_events
        cdef Py_ssize_t row, time_index
        with nogil:
            for time_index in range(risk_sums.shape[0]):
                inverse_risk_sum = 1 / risk_sums[time_index]
                cumulative_hazard += self.event_weights_view[time_index] * inverse_risk_sum
                second_order_sum += self.event_weights_view[time_index] * inverse_risk_sum * inverse_risk_sum
                prefix_sums[time_index, 0] = cumulative_hazard
                prefix_sums[time_index, 1] = second_order_sum
            for row in range(risks.shape[0]):
                time_index = self.time_indices[row]
                expected_events = risks[row] * prefix_sums[time_index, 0]
                out[row, 0] = <float>(expected_events - self.row_event_weights[row])
                out[row, 1] = <float>max(
                    expected_events - risks[row] * risks[row] * prefix_sums[time_index, 1], 0.0
                )

    def compute_total_loss(self, const double[::1] scores):
        """Return the negative log partial likelihood."""
        cdef double[::1] risk_sums
        cdef double max_score, total = 0
        cdef Py_ssize_t row, time_index
        _, risk_sums, max_score = self.sum_risks(scores)
        with nogil:
            for time_index in range(risk_sums.shape[0]):
                total += self.event_weights_view[time_index] * log_double(risk_sums[time_index])
            for row in range(scores.shape[0]):
                total -= self.row_event_weights[row] * clip(scores[row] - max_score, MIN_LOG_RISK, 0)
        return total

    def compute_log_baseline_hazard(self, scores):
        """Return the distinct event times, and the log cumulative hazard at those times for a score of 0."""
        _, risk_sums, max_score = self.sum_risks(scores)
        has_events = self.event_weights > 0
        hazards = (self.event_weights / risk_sums)[has_events]
        return self.times[has_events], np.log(np.cumsum(hazards)) - max_score
