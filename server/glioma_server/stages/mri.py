"""One MRI answer: how much each predictor counts, and how sharp their mean is."""

from glioma_common.evidence import choose
from glioma_common.plan import Mixture
from glioma_common.requests import CompareMixtures
from glioma_server.federation.verb import Federation
from glioma_server.stages.skip import SkipStage
from glioma_server.study.state import Study

_SHARPNESS_FACTORS = (1, 0.5, 2)


def mri(study: Study, federation: Federation) -> None:
    manifest = study.model.manifest
    if not (members := manifest.members("mri")):
        raise SkipStage("there is no MRI predictor")
    if not study.plan.calibrate_mri:
        raise SkipStage("the plan turns calibration off")
    default = study.plan.mri
    weightings = [default.weights]
    if len(members) > 1:
        weightings += [dict.fromkeys(members, 1 / len(members)), *({m: 1.0} for m in members)]
    candidates = [
        Mixture(weights=weights, sharpness=default.sharpness * factor)
        for weights in weightings
        for factor in _SHARPNESS_FACTORS
    ]
    request = CompareMixtures(manifest=manifest, candidates=tuple(candidates))
    total = federation.sum(request, study.validation_arrays())
    choice = choose(total, study.held_classes(), "validation")
    study.model = study.model.with_part("mri", chosen := candidates[choice.index])
    weights = ", ".join(f"{name} {chosen.weights.get(name, 0):g}" for name in members)
    verb = "moved to" if choice.index else "kept the default"
    study.conclude("mri", f"{verb} {weights}, sharpness {chosen.sharpness:g}: {choice.reason}")
