"""Opening one patient's files with the readers that a study uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from glioma_client.check.thumbnails import SIDE_PX, scan_thumbnails, slide_thumbnail
from glioma_client.cohort.case import Case
from glioma_client.cohort.findings import Level, proposal, setting
from glioma_client.mri.imaging import Imaging
from glioma_client.slides.features import difference, kind_in, read_feature_file
from glioma_client.slides.reader import open_slide
from glioma_client.slides.sampling import sample_patches
from glioma_client.slides.tissue import tissue_and_ink
from glioma_common.errors import GliomaError
from glioma_common.plan import PatchSettings
from glioma_common.specs import FeatureFileSpec
from glioma_common.tasks import SEQUENCES

_A_FEW_PATCHES = PatchSettings().model_copy(update={"per_slide": 4})
AMBIGUOUS_MASK = (
    "The mask has the values 1 to 3, so its core is not used: BraTS 2023 has 1 necrosis and 2 "
    'oedema ("brats2023"), and the Decathlon the reverse ("decathlon"). Say which it is.'
    + proposal(setting("mask_scheme", None))
)


class Inspection(BaseModel):
    sequences: list[str] = []
    mask: bool = False
    slides: int = 0
    usable: bool = False
    features: FeatureFileSpec | None = None
    faults: list[tuple[Level, str]] = []
    pictures: list[tuple[str, str]] = []
    """Each with its caption."""

    @contextmanager
    def noting(self, loss: str) -> Iterator[None]:
        try:
            yield
        except (GliomaError, OSError) as error:
            self.faults.append(("error", f"{loss}: {error}"))
        except Exception as error:  # No file may stop the check of the others.
            self.faults.append(("error", f"{loss}: reading failed ({error!r}). Export it again."))


def inspect(case: Case) -> Inspection:
    found = Inspection()
    if case.has_mri:
        with found.noting("MRI not used"):
            _mri(case, found)
    elif case.volumes:
        found.faults.append(("warning", "There is a mask, but no scan. Add the scans."))
    for path in case.slide_files:
        with found.noting("Slide not used"):
            _slide(path, case.entry.mpp, found)
    usable = 0
    for path in case.feature_files:
        with found.noting("Slide not used"):
            kind = kind_in(read_feature_file(path, 1), case.settings.encoder)
            found.features = first = found.features or kind
            if fault := difference(kind, first, "the patient's first file"):
                raise GliomaError(f"{path.name} has {fault}. Extract all slides with one encoder.")
            usable += 1
    # A slide may be there twice: as pixels, and as features.
    found.slides = max(found.slides, usable)
    found.usable = found.usable or found.slides > 0
    return found


def _mri(case: Case, found: Inspection) -> None:
    imaging = Imaging(case, None)
    volumes = imaging.bare
    found.sequences = [name for name in SEQUENCES if name in volumes.sequences]
    for name in SEQUENCES:
        if name in imaging.files and name not in volumes.sequences:
            blank = f"{imaging.files[name].name} is blank, so {name} counts as missing. Check it."
            found.faults.append(("warning", blank))
    if case.has_mask:
        with found.noting("MRI not used"):
            volumes, found.mask = imaging.supplied, True
    if volumes.regions == ("whole", "enhancing"):
        found.faults.append(("warning", AMBIGUOUS_MASK))
    found.usable = found.mask or not case.has_mask
    pictures = scan_thumbnails(volumes)
    found.pictures += [(name, pictures[name]) for name in found.sequences]


def _slide(path: Path, mpp: float | None, found: Inspection) -> None:
    with open_slide(path, mpp) as slide:
        rgb = slide.thumbnail(SIDE_PX)
        found.pictures.append((path.name, slide_thumbnail(rgb, tissue_and_ink(rgb)[0])))
        sample_patches(slide, _A_FEW_PATCHES)
    found.slides += 1
