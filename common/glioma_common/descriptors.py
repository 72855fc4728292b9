"""The names of the tumour descriptors, in the order in which models store them."""

from glioma_common.tasks import SEQUENCES

PERCENTILES = (5, 50, 95)
IMAGE_DESCRIPTORS = (
    *(f"{sequence}_p{percentile}" for sequence in SEQUENCES for percentile in PERCENTILES),
    "log_volume",
    "from_midline",
    "forward",
)
DESCRIPTORS = (*IMAGE_DESCRIPTORS, "age")


def linear_inputs(predictor: str, feature_width: int | None) -> int:
    """How many values `descriptors` or `slide_linear` takes, with age."""
    return len(DESCRIPTORS) if predictor == "descriptors" else (feature_width or 0) + 1
