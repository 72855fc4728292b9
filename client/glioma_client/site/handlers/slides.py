"""Training the encoder on patches, and the small networks on their features."""

from functools import partial

from glioma_client.learning.bags import BagSet
from glioma_client.site.handlers.training import Lesson, train_round
from glioma_client.site.refusal import RefusedError
from glioma_client.site.state import Site
from glioma_common.arrays import Arrays, under, zeros
from glioma_common.networks.table import build_network, set_weights
from glioma_common.requests.training import TrainEncoder, TrainOnBags
from glioma_common.tasks import SPLITS, Split
from glioma_common.wire import Refusal

_PATCHES_TO_CHECK = 4


def train_encoder(site: Site, request: TrainEncoder, weights: Arrays) -> Arrays:
    if not (site.kept and (spec := site.kept.manifest.encoder)):
        raise RefusedError(Refusal.BAD_REQUEST, "This site has not been sent the encoder.")
    if not any(p.case.slide_files for split in SPLITS for p in site.patients(split)):
        return zeros(request.reply_layout(site.classes, weights))
    # Late, since timm takes seconds to load.
    from glioma_client.learning.fine_tuning import PatchClassifier, PatchSet
    from glioma_common.networks.encoder import Encoder

    work, kept = request.without_round(), under("encoder", site.kept.arrays)
    tuning = site.hold(work, "network", lambda: PatchClassifier(Encoder(spec, kept), site.classes))
    set_weights(tuning, weights)

    def lesson(split: Split) -> Lesson | None:
        if not (patients := [p for _, p in site.labelled(split) if p.opened_slides]):
            return None
        # The check of a round looks at only a few patches.
        most = request.patches_per_slide if split == "train" else _PATCHES_TO_CHECK
        patches = site.examples(request, split, partial(PatchSet, tuning.encoder, patients, most))
        loss = partial(patches.loss, tuning, request.class_weights)
        return Lesson(loss, len(patches), [()] * len(patches.patients))

    return train_round(site, request, weights, tuning, lesson)


def train_on_bags(site: Site, request: TrainOnBags, weights: Arrays) -> Arrays:
    network = build_network(request.spec, weights)

    def lesson(split: Split) -> Lesson:
        patients = [patient for _, patient in site.labelled(split) if patient.slides]
        bags = site.examples(request, split, partial(BagSet.of, patients))
        return Lesson(
            bags.loss(network, request.class_weights), len(patients), [()] * len(patients)
        )

    return train_round(site, request, weights, network, lesson)
