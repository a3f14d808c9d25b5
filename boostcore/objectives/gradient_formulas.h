/* The per-row derivatives of the pointwise losses with respect to the raw score, for the CPU and the GPU.
   Gradients are divided by the formula's scale or by a power of it, so they do not depend on the unit of y. */
#pragma once
#include "../runtime/exp_log.h"

enum LossType {
    SOFTMAX, LOGLOSS, EXPONENTIAL, FOCAL, /* these read float32 labels, the others float64 targets */
    SQUARED, ABSOLUTE, PINBALL, HUBER, POISSON, GAMMA, TWEEDIE, NORMAL,
    AFT_NORMAL, AFT_LOGISTIC, AFT_EXTREME
};

typedef struct {
    float gradient;
    float hessian;
} GradientPair;

typedef struct {
    double parameter; /* the quantile level, Huber delta, Tweedie power, focal gamma or Poisson hessian factor */
    double inverse_scale;
    double log_scale;
    double inverse_bandwidth; /* the pinball gradient is linear for errors smaller than the bandwidth */
} LossParams;

SCALAR_FUNCTION GradientPair make_gradient_pair(float gradient, float hessian) {
    GradientPair pair = {gradient, hessian};
    return pair;
}

/* Classification. `sign` is 1 for the positive class and -1 otherwise; `margin` is sign * score. */

SCALAR_FUNCTION GradientPair logloss_gradient_pair(float sign, float margin) {
    float odds = exp_float(margin);
    float p_false = 1.0f / (1.0f + odds);
    return make_gradient_pair(-sign * p_false, p_false * (odds * p_false));
}

/* The loss is exp(-margin / 2), so that the score is a log odds, as for the other losses. */
SCALAR_FUNCTION GradientPair exponential_gradient_pair(float sign, double margin) {
    float loss = exp_float((float)clip_double(-0.5 * margin, -40, 40));
    return make_gradient_pair(-0.5f * sign * loss, 0.25f * loss);
}

SCALAR_FUNCTION GradientPair focal_gradient_pair(double sign, double margin, double gamma) {
    double p_true = logistic(margin);
    double p_false = logistic(-margin);
    double log_p_true = -softplus(-margin);
    double focal_weight = exp_double(gamma * (log_p_true - margin));
    double gradient_factor = gamma * p_true * log_p_true - p_false;
    double hessian = focal_weight * p_true * (p_false * (gamma * (log_p_true + 1) + 1) - gamma * gradient_factor);
    return make_gradient_pair((float)(sign * focal_weight * gradient_factor), (float)(hessian > 0 ? hessian : 0.0));
}

/* `inverse_sum` is the reciprocal of the sum of exp(score - max_score) over the classes. */
SCALAR_FUNCTION GradientPair softmax_gradient_pair(
    double score, double max_score, float inverse_sum, int is_true_class, float hessian_factor
) {
    float probability = exp_float((float)(score - max_score)) * inverse_sum;
    float hessian = hessian_factor * probability * (1.0f - probability);
    return make_gradient_pair(probability - (is_true_class ? 1.0f : 0.0f), hessian);
}

/* Regression with the identity link. `error` is score - y. */

SCALAR_FUNCTION float pinball_gradient(double error, double level, double inverse_bandwidth) {
    double smoothed_sign = clip_double(error * inverse_bandwidth, -1, 1);
    return (float)(smoothed_sign * (error > 0 ? 1 - level : level));
}

/* Writes the gradient pairs of the mean and of the log standard deviation of a normal distribution.

   The hessian of the second is the average of the observed and the expected one. Its Newton step is then the tanh
   of the exact step, which bounds the effect of an outlier. `mean_unit` is the unit of the first gradient, and
   `log_std_weight` is the weight of a row for the second pair. */
SCALAR_FUNCTION void write_normal_pairs(
    double error, double log_std, LossParams params, double mean_unit, float log_std_weight,
    GradientPair* mean_pair, GradientPair* log_std_pair
) {
    /* Clipping keeps the products within the range of float32. */
    double scaled_error = clip_double(error * params.inverse_scale, -1e7, 1e7);
    float precision = exp_float((float)(2 * clip_double(params.log_scale - log_std, -16, 16)));
    float squared_z = (float)(scaled_error * scaled_error) * precision;
    mean_pair->gradient = (float)(scaled_error * mean_unit) * precision;
    mean_pair->hessian = precision;
    log_std_pair->gradient = (1.0f - squared_z) * log_std_weight;
    log_std_pair->hessian = (1.0f + squared_z) * log_std_weight;
}

/* Regression with the log link. Clipping the score keeps every product within the range of float32. */

SCALAR_FUNCTION GradientPair poisson_gradient_pair(double y, double score, LossParams params) {
    float mean = exp_float((float)clip_double(score - params.log_scale, -50, 50));
    return make_gradient_pair(mean - (float)(y * params.inverse_scale), (float)params.parameter * mean);
}

SCALAR_FUNCTION GradientPair tweedie_gradient_pair(double y, double score, LossParams params) {
    float log_mean = (float)clip_double(score - params.log_scale, -50, 50);
    float two_minus_power = (float)(2 - params.parameter);
    float power_minus_one = (float)(params.parameter - 1);
    float expected = exp_float(two_minus_power * log_mean);
    float observed = (float)(y * params.inverse_scale) * exp_float(-power_minus_one * log_mean);
    return make_gradient_pair(expected - observed, two_minus_power * expected + power_minus_one * observed);
}

/* Accelerated failure time. `noise` is (log(time) - score) / scale. The loss is the negative log of the density
   of the noise for an event, and of its survival function for a censored time. */

SCALAR_FUNCTION double normal_loss(double noise) { return 0.5 * noise * noise + 0.9189385332046728; }

SCALAR_FUNCTION double normal_hazard(double noise) {
    if (noise > 30) /* erfc is close to underflow, so use the continued fraction */
        return noise + 1 / (noise + 2 / (noise + 3 / noise));
    return exp_double(-normal_loss(noise)) / (0.5 * erfc_double(noise * 0.7071067811865476));
}

SCALAR_FUNCTION GradientPair aft_normal_gradient_pair(double noise, int event) {
    if (event) return make_gradient_pair((float)-noise, 1);
    double hazard = normal_hazard(noise);
    return make_gradient_pair((float)-hazard, (float)clip_double(hazard * (hazard - noise), 0, 1));
}

SCALAR_FUNCTION GradientPair aft_logistic_gradient_pair(double noise, double event) {
    double cdf = logistic(noise);
    return make_gradient_pair((float)(event - (1 + event) * cdf), (float)((1 + event) * cdf * (1 - cdf)));
}

SCALAR_FUNCTION GradientPair aft_extreme_gradient_pair(double noise, float event) {
    float hazard = exp_float((float)clip_double(noise, -40, 40));
    return make_gradient_pair(event - hazard, hazard);
}

/* The gradient pair of any loss whose outputs are independent: all but SOFTMAX and NORMAL. Classification losses
   read `label`, the others `y`, and the AFT losses also `event`. */
SCALAR_FUNCTION GradientPair compute_gradient_pair(
    enum LossType loss_type, double score, float label, double y, uint8_t event, LossParams params
) {
    float sign = 2.0f * label - 1.0f;
    double error = score - y;
    double scaled_error = error * params.inverse_scale;
    switch (loss_type) {
    case LOGLOSS: return logloss_gradient_pair(sign, sign * (float)score);
    case EXPONENTIAL: return exponential_gradient_pair(sign, sign * score);
    case FOCAL: return focal_gradient_pair(sign, sign * score, params.parameter);
    case SQUARED: return make_gradient_pair((float)scaled_error, 1);
    case ABSOLUTE: return make_gradient_pair(2.0f * pinball_gradient(error, 0.5, params.inverse_bandwidth), 1);
    case PINBALL: return make_gradient_pair(pinball_gradient(error, params.parameter, params.inverse_bandwidth), 1);
    case HUBER:
        error = clip_double(error, -params.parameter, params.parameter);
        return make_gradient_pair((float)(error * params.inverse_scale), 1);
    case POISSON: return poisson_gradient_pair(y, score, params);
    case GAMMA:
    case TWEEDIE: return tweedie_gradient_pair(y, score, params);
    case AFT_NORMAL: return aft_normal_gradient_pair(-scaled_error, event);
    case AFT_LOGISTIC: return aft_logistic_gradient_pair(-scaled_error, event);
    default: return aft_extreme_gradient_pair(-scaled_error, event);
    }
}
