/* The per-row values of the pointwise losses, for the CPU and the GPU. */
#pragma once
#include "../objectives/gradient_formulas.h"

/* Binary classification. `margin` is the score for the positive class, and its negative otherwise. */

SCALAR_FUNCTION double focal_loss(double margin, double gamma) {
    double logloss = softplus(-margin);
    return exp_double(-gamma * (logloss + margin)) * logloss;
}

/* Regression with the identity link. `error` is score - y. */

SCALAR_FUNCTION double pinball_loss(double error, double level) { return error * (error > 0 ? 1 - level : -level); }

SCALAR_FUNCTION double huber_loss(double error, double delta) {
    double clipped_error = clip_double(error, -delta, delta);
    return clipped_error * (error - 0.5 * clipped_error);
}

SCALAR_FUNCTION double normal_log_loss(double error, double log_std) {
    return normal_loss(error * exp_double(-log_std)) + log_std;
}

/* Regression with the log link. */

SCALAR_FUNCTION double poisson_deviance(double y, double score) {
    return 2 * (y * (log_double(y + 1e-300) - score - 1) + exp_double(score));
}

SCALAR_FUNCTION double gamma_deviance(double y, double score) {
    double log_ratio = log_double(y) - score;
    return 2 * (exp_double(log_ratio) - log_ratio - 1);
}

SCALAR_FUNCTION double tweedie_deviance(double y, double score, double power) {
    double two_minus_power = 2 - power;
    double power_minus_one = power - 1;
    double saturated_loss =
        y * exp_double(-power_minus_one * log_double(y + 1e-300)) / (two_minus_power * power_minus_one);
    return 2 * (y * exp_double(-power_minus_one * score) / power_minus_one +
                exp_double(two_minus_power * score) / two_minus_power - saturated_loss);
}

/* Accelerated failure time. gradient_formulas.h defines `noise`. */

SCALAR_FUNCTION double aft_normal_loss(double noise, int event) {
    if (event) return normal_loss(noise);
    if (noise > 30) return normal_loss(noise) + log_double(normal_hazard(noise));
    return -log_double(0.5 * erfc_double(noise * 0.7071067811865476));
}

SCALAR_FUNCTION double aft_logistic_loss(double noise, double event) {
    return (1 + event) * softplus(noise) - event * noise;
}

SCALAR_FUNCTION double aft_extreme_loss(double noise, double event) {
    return exp_double(clip_double(noise, -600, 600)) - event * noise;
}

/* The value of any loss whose outputs are independent. The parameters are those of compute_gradient_pair. */
SCALAR_FUNCTION double compute_row_loss(
    enum LossType loss_type, double score, float label, double y, uint8_t event, LossParams params
) {
    double margin = (2.0 * label - 1.0) * score;
    double error = score - y;
    double scaled_error = error * params.inverse_scale;
    double log_jacobian = event * (y + params.log_scale); /* converts the density of the noise to that of the time */
    switch (loss_type) {
    case LOGLOSS: return softplus(-margin);
    case EXPONENTIAL: return exp_double(-0.5 * margin);
    case FOCAL: return focal_loss(margin, params.parameter);
    case SQUARED: return scaled_error * scaled_error;
    case ABSOLUTE: return fabs(error);
    case PINBALL: return pinball_loss(error, params.parameter);
    case HUBER: return huber_loss(error, params.parameter);
    case POISSON: return poisson_deviance(y, score);
    case GAMMA: return gamma_deviance(y, score);
    case TWEEDIE: return tweedie_deviance(y, score, params.parameter);
    case AFT_NORMAL: return aft_normal_loss(-scaled_error, event) + log_jacobian;
    case AFT_LOGISTIC: return aft_logistic_loss(-scaled_error, event) + log_jacobian;
    default: return aft_extreme_loss(-scaled_error, event) + log_jacobian;
    }
}
