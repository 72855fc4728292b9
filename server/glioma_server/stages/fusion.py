"""Calibrate the fusion threshold on the summed table of paired validation patients."""

from glioma_common.fusion import Calibration, calibrate
from glioma_common.plan import SIDES
from glioma_common.requests.results import CountFusion
from glioma_server.federation.verb import Federation, WithheldError
from glioma_server.stages.skip import SkipStage
from glioma_server.study.state import Study


def fusion(study: Study, federation: Federation) -> None:
    require_both_sides(study)
    manifest = study.model.manifest.model_copy(update={"fusion": study.plan.fusion})
    default = study.plan.fusion.threshold
    try:
        table = federation.sum(CountFusion(manifest=manifest), study.validation_arrays())["table"]
    except WithheldError as why:
        study.record.fusion = Calibration(threshold=default, n=0, reason=f"kept the default: {why}")
    else:
        study.record.fusion = calibrate(table, default, study.held_classes())
    rule = manifest.fusion.model_copy(update={"threshold": study.record.fusion.threshold})
    study.model = study.model.with_part("fusion", rule)


def require_both_sides(study: Study) -> None:
    if not all(study.model.manifest.members(side) for side in SIDES):
        raise SkipStage("it needs both an MRI and a slide predictor")
