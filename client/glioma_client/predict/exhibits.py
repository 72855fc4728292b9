"""What `predict` writes for one patient: the page, the mask, and the patches for QuPath."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from glioma_client.cohort.patient import Patient
from glioma_client.mri.images import write_like
from glioma_client.predict.members import patch_scores
from glioma_client.predict.pages.geojson import write_geojson
from glioma_client.predict.pages.views import MriView, PatientView, SlideView
from glioma_client.predict.pages.write import write_patient_page
from glioma_client.predict.predictor import Verdict
from glioma_client.slides.bag import Bag
from glioma_client.slides.reader import open_slide
from glioma_common.arrays import Array
from glioma_common.errors import GliomaError
from glioma_common.model import Model

_TELLING, _TELLING_PX, _THUMBNAIL_PX = 8, 224, 1024


class Exhibits:
    def __init__(self, model: Model) -> None:
        self._manifest = model.manifest
        self._scores = patch_scores(model)

    def write(self, folder: Path, patient: Patient, verdict: Verdict) -> None:
        manifest, case = self._manifest, patient.case
        classes = () if manifest.task.segments else manifest.task.classes
        if (folder / "index.html").exists():
            # An earlier run's would pass for this one's.
            for stale in (folder / f"{case.id}_seg.nii.gz", *folder.glob("*.geojson")):
                stale.unlink(missing_ok=True)
        if verdict.tumour_ml is not None:
            self._write_mask(folder / f"{case.id}_seg.nii.gz", patient)
        slides = []
        if answer := verdict.answers.get("slide"):
            for bag in patient.bags():
                slides.append(self._slide(patient, bag, self._scores(bag.features), answer.label))
                write_geojson(folder / f"{bag.source.name}.geojson", slides[-1], classes)
        view = PatientView(
            id=case.id,
            task=manifest.task.name,
            classes=classes,
            synthetic=manifest.synthetic,
            answers=verdict.answers,
            decided_by=verdict.decided_by,
            threshold=manifest.fusion.threshold,
            notes=verdict.notes,
            age=case.entry.age,
            truth=classes[patient.label] if classes and patient.label is not None else None,
            mri=self._mri(patient, verdict),
            slides=slides,
        )
        write_patient_page(folder, view)

    def _write_mask(self, path: Path, patient: Patient) -> None:
        imaging = patient.intake.mri.imaging(patient.case)
        found = imaging.predicted
        labels = found.labels if len(found.regions) > 1 else found.tumour.astype(np.uint8)
        write_like(path, labels, imaging.reference)

    def _mri(self, patient: Patient, verdict: Verdict) -> MriView | None:
        """With the mask that the answer rests on."""
        if not verdict.mask and verdict.tumour_ml is None:
            return None
        imaging, predicted = patient.intake.mri.imaging(patient.case), verdict.mask != "supplied"
        volumes = imaging.predicted if predicted else imaging.supplied
        return MriView(
            sequences={name: voxels for name, voxels in volumes.sequences.items()},  # noqa: C416
            labels=volumes.labels,
            spacing_mm=volumes.spacing_mm.tolist(),
            predicted=predicted,
            whole_only="core" not in volumes.regions,
        )

    def _slide(self, patient: Patient, bag: Bag, scores: Array, label: int) -> SlideView:
        """The telling patches are those that vote for the answer by the widest margin."""
        votes = scores.argmax(1)
        voters = np.flatnonzero(votes == label)
        margins = scores[voters, label] - np.delete(scores[voters], label, 1).max(1)
        thumbnail, size_px, telling = None, None, []
        pictured = [p for p in patient.case.slide_files if bag.source in (p, p.with_suffix(".h5"))]
        if pictured and bag.places is not None:
            # A slide beside a feature file is only a picture, so the answer stands without it.
            with suppress(GliomaError), open_slide(pictured[0], patient.case.entry.mpp) as slide:
                thumbnail, size_px = slide.thumbnail(_THUMBNAIL_PX), slide.size_px
                for patch in voters[np.argsort(-margins, kind="stable")[:_TELLING]].tolist():
                    x, y = bag.places[patch].tolist()
                    if (pixels := slide.read(x, y, bag.side_px, _TELLING_PX)) is not None:
                        telling.append((patch, pixels))
        name = bag.source.name
        return SlideView(name, thumbnail, size_px, bag.places, bag.side_px, votes, telling)
