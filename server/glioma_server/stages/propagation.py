"""Each site estimates the labels that it lacks. The coordinator learns only how many."""

from glioma_common.arrays import prefixed, under
from glioma_common.requests.semi_supervised import Propagate
from glioma_server.federation.verb import Federation
from glioma_server.stages.skip import SkipStage, require_slice_cnn
from glioma_server.study.state import Study


def propagation(study: Study, federation: Federation) -> None:
    total = federation.sum(propagation_request(study), under("slice_cnn", study.model.arrays))
    study.totals |= prefixed("propagation", total)
    estimated, abstained = total["estimated"], total["abstained"]
    study.conclude("propagation", f"estimated {estimated} labels, and abstained on {abstained}")


def propagation_request(study: Study) -> Propagate:
    settings, spec = study.plan.propagation, require_slice_cnn(study)
    if not settings.enabled:
        raise SkipStage("the plan turns it off")
    if not study.census.unlabelled("mri"):
        raise SkipStage("every training patient with MRI has a label")
    patients = study.census.per_class("train", "mri").tolist()
    return Propagate(settings=settings, spec=spec, patients_per_class=patients)
