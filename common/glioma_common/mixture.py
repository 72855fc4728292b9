"""One modality's answer from those of its predictors."""

from collections.abc import Mapping

import numpy as np

from glioma_common.answers import Answer
from glioma_common.plan import Mixture


def mix(answers: Mapping[str, Answer | None], mixture: Mixture) -> Answer | None:
    """A weighted mean of probabilities, so that an overconfident member counts only its weight."""
    given = {name: answer for name, answer in answers.items() if answer}
    if not given:
        return None
    weights = np.array([mixture.weights.get(name, 0) for name in given])
    mean = np.average(
        [answer.probabilities for answer in given.values()],
        axis=0,
        weights=weights if weights.any() else None,
    )
    sharpened = mean**mixture.sharpness
    # A lone member keeps its own vote.
    label = next(iter(given.values())).label if len(given) == 1 else int(mean.argmax())
    return Answer(sharpened / sharpened.sum(), label)
