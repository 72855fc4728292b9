"""Each site makes synthetic patients, and keeps those that propagation labels as their source."""

from glioma_common.arrays import prefixed, under
from glioma_common.requests.semi_supervised import Synthesise
from glioma_server.federation.verb import Federation
from glioma_server.stages.skip import SkipStage, require_slice_cnn
from glioma_server.study.state import Study


def synthesis(study: Study, federation: Federation) -> None:
    spec = require_slice_cnn(study)
    if not study.record.gan:
        raise SkipStage("there are no generators")
    request = Synthesise(
        settings=study.plan.propagation,
        spec=spec,
        patients_per_class=study.census.per_class("train", "mri").tolist(),
        gan=study.record.gan,
        estimated="propagation/estimated" in study.totals,
        apart_from_source=study.plan.gan.apart_from_source,
    )
    generators = prefixed("generators", under("gan/generators", study.totals))
    total = federation.sum(request, study.model.predictor_arrays() | generators)
    study.totals |= prefixed("synthesis", total)
    study.conclude("synthesis", f"kept {total['kept']} of {total['made']} synthetic patients")
