// Counterparts of formulas in objectives/pointwise_kernel.pyx, with the same order of operations. Arrays have
// shape (n_outputs, n_rows). The stride of `y` or `weight` is 0 if it is broadcast, and `weight` may be null.

#define LOSS_PARAMETERS(TargetType) \
    int64 n_rows, int64 n_outputs, const double* scores, const TargetType* y, int64 y_stride, \
    const double* weight, int64 weight_stride, double factor, float2* gradient_pairs
#define STORE_WEIGHTED_PAIR(gradient, hessian) \
    gradient_pairs[output * n_rows + row] = multiply_no_ftz( \
        make_float2(gradient, hessian), weight ? to_float_no_ftz(weight[output * weight_stride + row]) : 1.0f)

// Must match runtime/exp_log.pxd.
__device__ float exp_float(float x) {
    x = x < -80.0f ? -80.0f : x > 80.0f ? 80.0f : x;
    float shifted = x * (float)1.4426950408889634 + (float)(12582912 + 127);
    float exponent = shifted - (float)(12582912 + 127);
    float remainder = x - exponent * (float)0.693359375 + exponent * (float)2.1219444005469057e-4;
    float square = remainder * remainder;
    float high_terms = (float)(1.0 / 24) + remainder * (float)(1.0 / 120) + square * (float)(1.0 / 720);
    float middle_terms = 0.5f + remainder * (float)(1.0 / 6) + square * high_terms;
    return (1.0f + (remainder + square * middle_terms)) * __uint_as_float(__float_as_uint(shifted) << 23);
}

// `factor` is the reciprocal of the loss's gradient scale.
KERNEL compute_squared_error_gradients(LOSS_PARAMETERS(double)) {
    FOR_EACH(row, n_rows) {
        for (int64 output = 0; output < n_outputs; output++) {
            double residual = scores[output * n_rows + row] - y[output * y_stride + row];
            STORE_WEIGHTED_PAIR(to_float_no_ftz(residual * factor), 1.0f);
        }
    }
}

// `factor` is unused.
KERNEL compute_logloss_gradients(LOSS_PARAMETERS(float)) {
    FOR_EACH(row, n_rows) {
        for (int64 output = 0; output < n_outputs; output++) {
            float sign = 2.0f * y[output * y_stride + row] - 1.0f;
            float odds = exp_float(sign * (float)scores[output * n_rows + row]);
            float p_false = 1.0f / (1.0f + odds);
            STORE_WEIGHTED_PAIR(-sign * p_false, p_false * (odds * p_false));
        }
    }
}

// `factor` multiplies the hessian.
KERNEL compute_softmax_gradients(LOSS_PARAMETERS(float)) {
    FOR_EACH(row, n_rows) {
        double max_score = scores[row];
        float total = 0;
        auto exp_score = [&](int64 output) { return exp_float((float)(scores[output * n_rows + row] - max_score)); };
        for (int64 output = 1; output < n_outputs; output++) max_score = max(max_score, scores[output * n_rows + row]);
        for (int64 output = 0; output < n_outputs; output++) total += exp_score(output);
        for (int64 output = 0; output < n_outputs; output++) {
            float probability = exp_score(output) * (1.0f / total);
            STORE_WEIGHTED_PAIR(probability - (y[row] == output), (float)factor * probability * (1.0f - probability));
        }
    }
}
