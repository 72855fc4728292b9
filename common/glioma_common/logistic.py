"""A multinomial logistic model whose loss and gradient add up over sites.

Coefficients are [..., input, class], and the last input is the constant 1. Leading axes hold
several models, which are fitted in the same rounds.
"""

import numpy as np
from scipy.special import log_softmax

from glioma_common.arrays import Array

# One wild value must not decide a patient's answer, or break the bounds of a sum.
_LARGEST_Z_SCORE = 5


def standardise(values: Array, mean: Array, scale: Array) -> Array:
    """Z-scores and the constant. A missing value (NaN), or one whose scale is 0, is the mean."""
    scores = np.nan_to_num((values - mean) * scale).clip(-_LARGEST_Z_SCORE, _LARGEST_Z_SCORE)
    return np.concatenate([scores, np.ones((*scores.shape[:-1], 1))], axis=-1)


def probabilities(inputs: Array, coefficients: Array) -> Array:
    return np.asarray(np.exp(log_softmax(inputs @ coefficients, axis=-1)))


def loss_and_gradient(
    inputs: Array, labels: Array, weights: Array, coefficients: Array
) -> tuple[Array, Array]:
    """Cross-entropy summed over patients. `weights` is [..., patient], and 0 leaves one out."""
    log_probabilities = log_softmax(inputs @ coefficients, axis=-1)
    truth, weights = np.eye(coefficients.shape[-1])[labels], weights[..., None]
    loss = -(weights * truth * log_probabilities).sum((-2, -1))
    return loss, inputs.T @ (weights * (np.exp(log_probabilities) - truth))
