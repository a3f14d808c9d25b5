"""Link functions, from raw scores to predictions. A model stores its link by name, so it saves no code."""

from dataclasses import dataclass

import numpy as np

from boostcore.model.link_kernels import LinkCode, apply_in_place


@dataclass(frozen=True)
class Link:
    """A link function and its traits. Test the traits, not the link's name."""

    code: int  # the LinkCode for `link_kernels.apply_link`
    has_logit_scores: bool = False  # raw scores are log odds or softmax logits
    has_coupled_outputs: bool = False  # a softmax makes each prediction depend on all outputs
    has_probability_scores: bool = False  # raw scores are already probabilities
    predicts_positive_values: bool = False  # predictions are exp(raw scores)
    predicts_quantiles: bool = False  # the outputs are quantiles of one target
    predicts_mean_and_std: bool = False  # the two outputs are the mean and standard deviation of one target

    @property
    def has_independent_logits(self) -> bool:
        """True if each raw score is the log odds of a separate probability."""
        return self.has_logit_scores and not self.has_coupled_outputs

    @property
    def predicts_probabilities(self) -> bool:
        return self.has_logit_scores or self.has_probability_scores

    def apply(self, scores: np.ndarray) -> np.ndarray:
        """Convert raw scores to predictions.

        Parameters
        ----------
        scores : ndarray of shape (n_rows, n_outputs)
            Raw scores; not modified.

        Returns
        -------
        predictions : ndarray of float64, shape (n_rows, n_outputs)
        """
        predictions = np.array(scores, np.float64, order="C")
        apply_in_place(self.code, predictions)
        return predictions


LINKS = {
    "identity": Link(LinkCode.IDENTITY),
    "logistic": Link(LinkCode.LOGISTIC, has_logit_scores=True),  # elementwise
    "softmax": Link(LinkCode.SOFTMAX, has_logit_scores=True, has_coupled_outputs=True),
    "exp": Link(LinkCode.EXP, predicts_positive_values=True),
    "sort": Link(LinkCode.SORT, predicts_quantiles=True),  # prevents quantile crossing
    "normal": Link(LinkCode.NORMAL, predicts_mean_and_std=True),  # (mean, log std) to (mean, std)
    "probability": Link(LinkCode.PROBABILITY, has_probability_scores=True),  # clips to [0, 1]
}
