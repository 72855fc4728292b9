"""Training the segmenter on the supplied masks."""

from functools import partial

from glioma_client.cohort.patient import Patient
from glioma_client.mri.brain import brain_arrays
from glioma_client.mri.imaging import Imaging
from glioma_client.site.handlers.training import Lesson, train_round
from glioma_client.site.state import Site
from glioma_common.arrays import Arrays
from glioma_common.networks.table import build_network
from glioma_common.requests.training import TrainSegmenter
from glioma_common.specs import SegmenterSpec
from glioma_common.tasks import Split
from glioma_common.terminal import progress


def train_segmenter(site: Site, request: TrainSegmenter, weights: Arrays) -> Arrays:
    # Late, since MONAI takes seconds to load.
    from glioma_client.learning.segmentation import BrainSet, segmentation_loss

    spec = request.spec
    network, learned = build_network(spec, weights), {*spec.sequences, *spec.regions}

    def lesson(split: Split) -> Lesson:
        masked = [
            (patient, scan)
            for patient, scan in site.scans(split)
            if patient.case.has_mask and set(scan.sequences) & set(spec.sequences)
        ]

        prepared = (
            (_brain(patient, spec), scan.regions)
            for patient, scan in progress(masked, "Preparing volumes")
        )
        brains = site.examples(request, split, partial(BrainSet, prepared))
        loss = segmentation_loss(network, brains, spec, request.sequence_dropout)
        return Lesson(
            loss, len(brains), [learned & {*scan.sequences, *scan.regions} for _, scan in masked]
        )

    return train_round(site, request, weights, network, lesson)


def _brain(patient: Patient, spec: SegmenterSpec) -> Arrays:
    def make(imaging: Imaging) -> Arrays:
        return brain_arrays(imaging.bare, imaging.supplied, spec.voxel_mm)

    return patient.intake.mri.derived(patient.case, f"brain/{spec.voxel_mm}", make)()
