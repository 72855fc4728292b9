"""Ge's pairwise GAN. The generators are averaged, and each site keeps its own critics."""

from collections.abc import Sequence

from glioma_common.arrays import prefixed
from glioma_common.requests.semi_supervised import ScoreGenerators
from glioma_common.requests.training import TrainGan
from glioma_common.specs import GanSpec, Pair
from glioma_common.tasks import MriSequence
from glioma_server.federation.verb import Federation
from glioma_server.stages.rounds import train_in_rounds
from glioma_server.stages.skip import SkipStage, require_slice_cnn
from glioma_server.stages.slice_cnn import sized
from glioma_server.study.state import Study

_PAPER_PAIRS: tuple[Pair, ...] = (("t1", "t1ce"), ("t2", "flair"))


def gan(study: Study, federation: Federation) -> None:
    request = gan_request(study)
    from glioma_common.networks.table import initial_weights

    spec, settings = request.spec, request.settings
    start = initial_weights(spec, study.plan.seed)
    weights = train_in_rounds(study, federation, "gan", request, start)
    total = federation.sum(
        ScoreGenerators(spec=spec, tumour_weight=settings.tumour_weight), weights
    )
    study.record.gan = spec
    study.totals |= prefixed("gan/generators", weights) | prefixed("gan/validation", total)
    generated, linear = total["errors"].sum(0)
    if linear:
        share = generated / linear
        study.conclude("gan", f"the generators' validation error is {share:.0%} of a linear map's")


def gan_request(study: Study) -> TrainGan:
    settings, cnn = study.plan.gan, require_slice_cnn(study)
    if not settings.enabled:
        raise SkipStage("the plan turns it off")
    if not (pairs := pair_up(cnn.sequences)):
        raise SkipStage("it needs two sequences")
    spec = GanSpec(network=settings.network, pairs=pairs, width=settings.width, size_px=cnn.size_px)
    patients = study.census.per_class("train", "mri").sum() + study.census.unlabelled("mri")
    training = sized(settings.training, patients, study)
    return TrainGan(round=0, training=training, spec=spec, settings=settings)


def pair_up(sequences: Sequence[MriSequence]) -> tuple[Pair, ...]:
    """The paper's pairs where both are held. One left over is paired with the first other."""
    pairs = [pair for pair in _PAPER_PAIRS if set(pair) <= set(sequences)]
    for name in sequences:
        if len(sequences) > 1 and not any(name in pair for pair in pairs):
            pairs.append((next(other for other in sequences if other != name), name))
    return tuple(pairs)
