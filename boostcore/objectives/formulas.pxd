# The per-row values and derivatives of the pointwise losses.

cdef extern from "gradient_formulas.h" nogil:
    ctypedef struct GradientPair:
        float gradient
        float hessian

    ctypedef struct LossParams:
        double parameter
        double inverse_scale
        double log_scale
        double inverse_bandwidth

    GradientPair compute_gradient_pair(
        int loss_type, double score, float label, double y, unsigned char event, LossParams params
    )
    GradientPair softmax_gradient_pair(
        double score, double max_score, float inverse_sum, bint is_true_class, float hessian_factor
    )
    void write_normal_pairs(
        double error, double log_std, LossParams params, double mean_unit, float log_std_weight,
        GradientPair* mean_pair, GradientPair* log_std_pair,
    )

cdef extern from "loss_formulas.h" nogil:
    double compute_row_loss(
        int loss_type, double score, float label, double y, unsigned char event, LossParams params
    )
    double normal_log_loss(double error, double log_std)
