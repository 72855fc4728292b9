"""Each trained predictor, as a function from a patient to an answer."""

from collections.abc import Callable

from glioma_client.cohort.patient import Patient
from glioma_client.learning.prototypes import vote
from glioma_client.slides.features import read_features
from glioma_common import logistic
from glioma_common.answers import Answer
from glioma_common.arrays import under
from glioma_common.errors import GliomaError
from glioma_common.model import Model

Member = Callable[[Patient], Answer | None]


def _slice_cnn(model: Model) -> Member:
    # Late, so that a model without networks predicts without loading torch.
    from glioma_client.learning.slice_cnn import examine, usable
    from glioma_common.networks.table import build_network

    spec = model.manifest.slice_cnn
    assert spec
    network = build_network(spec, under("slice_cnn", model.arrays)).eval()

    def answer(patient: Patient) -> Answer | None:
        if not patient.scan:
            return None
        if not usable(patient.scan, spec):
            raise GliomaError(
                f"The slice CNN needs one of {', '.join(spec.sequences)}, "
                f"but this patient has {', '.join(patient.scan.sequences)}."
            )
        return examine(network, patient.scan, spec)[0]

    return answer


def _descriptors(model: Model) -> Member:
    arrays = under("descriptors", model.arrays)

    def answer(patient: Patient) -> Answer | None:
        if not patient.scan:
            return None
        inputs = logistic.standardise(patient.descriptors(), arrays["mean"], arrays["scale"])
        fit = arrays["coefficients"] if patient.fold is None else arrays["by_fold"][patient.fold]
        return Answer.most_probable(logistic.probabilities(inputs, fit))

    return answer


def _prototypes(model: Model) -> Member:
    spec = model.manifest.prototypes
    assert spec
    means = model.arrays["prototypes/means"]

    def answer(patient: Patient) -> Answer | None:
        if not patient.feature_width:
            return None
        if patient.feature_width != spec.width:
            raise GliomaError(
                f"Slides not used: they have {patient.feature_width} features per patch, but the "
                f"model has {spec.width}. Extract them with the study's encoder."
            )
        features = read_features(patient.case.feature_files, spec.settings.patches_per_slide)
        return vote(features, means, spec.counts, spec.settings.pseudo_votes)

    return answer


MEMBERS: dict[str, Callable[[Model], Member]] = {
    "slice_cnn": _slice_cnn,
    "descriptors": _descriptors,
    "prototypes": _prototypes,
}
