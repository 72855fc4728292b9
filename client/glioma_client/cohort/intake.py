"""From a patient's files to what a model's predictors see, through the site's cache."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from glioma_client.cohort.cache import cached
from glioma_client.cohort.folder import Case
from glioma_client.mri.imaging import Imaging, Segment
from glioma_client.mri.scan import Scan, scan_arrays
from glioma_client.mri.volumes import Volumes
from glioma_client.slides.bag import Bag
from glioma_client.slides.features import difference, kind_of, read_feature_file
from glioma_client.slides.formats import companions
from glioma_client.slides.reader import open_slide
from glioma_client.slides.sampling import Patches, sample_patches
from glioma_common.arrays import Array, Arrays, digest_of, under
from glioma_common.errors import GliomaError
from glioma_common.model import Model
from glioma_common.plan import PatchSettings, SliceSettings
from glioma_common.regions import REGIONS, dice_scores

NO_TUMOUR = "No tumour was found in the MRI."


class Intake:
    """Networks are loaded only once a patient needs them: their libraries take seconds."""

    def __init__(
        self,
        slices: SliceSettings,
        patches: PatchSettings,
        model: Model | None = None,
        cache: Path | None = None,
    ) -> None:
        self.slices, self.patches, self.cache = slices, patches, cache
        self._arrays = model.arrays if model else {}
        self.segmenter = model.manifest.segmenter if model else None
        self.encoder = model.manifest.encoder if model else None
        self.feature_files = model.manifest.feature_files if model else None
        self._last: Imaging | None = None

    @classmethod
    def of(cls, model: Model, cache: Path | None = None) -> "Intake":
        return cls(model.manifest.slices, model.manifest.patches, model, cache)

    def scratch(self) -> Path | None:
        """A folder for temporary files: the system's own may be small, or lie in memory."""
        if self.cache:
            self.cache.mkdir(parents=True, exist_ok=True)
        return self.cache

    def imaging(self, case: Case) -> Imaging:
        """Volumes are large, so only the last patient's are held."""
        if not self._last or self._last.case is not case:
            self._last = Imaging(case, self._segmented if self.segmenter else None)
        return self._last

    def from_mri(self, case: Case, settings: str, make: Callable[[Imaging], Arrays]) -> Arrays:
        imaging = self.imaging(case)
        key = f"{settings}/{case.settings.mask_scheme}/{case.channels}"
        return cached(self.cache, imaging.files, key, lambda: make(imaging))

    def from_slide(
        self, case: Case, path: Path, settings: str, make: Callable[[Patches], Arrays]
    ) -> Arrays:
        def sampled() -> Arrays:
            with open_slide(path, case.entry.mpp) as slide:
                patches = sample_patches(slide, self.patches)
            return make(patches)

        key = f"{settings}/{self.patches.model_dump_json()}/{case.entry.mpp}/{companions(path)}"
        return cached(self.cache, {"slide": path}, key, sampled)

    def scan(self, case: Case) -> Scan | None:
        """None if the segmenter finds no tumour."""

        def make(imaging: Imaging) -> Arrays:
            return scan_arrays(imaging.masked, self.slices) if imaging.masked.tumour.any() else {}

        key = self.slices.model_dump_json() + ("" if case.has_mask else self.segmenter_key)
        return Scan.of(arrays) if (arrays := self.from_mri(case, key, make)) else None

    def segmentation(self, case: Case) -> tuple[float, Array | None]:
        """The predicted tumour's volume in ml and, beside a supplied mask, its Dice scores."""

        def make(imaging: Imaging) -> Arrays:
            found = imaging.predicted
            arrays = {"ml": np.array(found.tumour.sum() * found.spacing_mm.prod() / 1000)}
            # A mask that cannot be used is no miss of the segmenter's. `scan` names its fault.
            with suppress(GliomaError):
                if not case.has_mask:
                    return arrays
                shared = np.isin(REGIONS, [*set(found.regions) & set(imaging.supplied.regions)])
                scores = dice_scores(imaging.supplied.labels, found.labels)
                arrays["dice"] = np.where(shared, scores, np.nan)
            return arrays

        arrays = self.from_mri(case, f"segmentation/{self.segmenter_key}", make)
        return float(arrays["ml"]), arrays.get("dice")

    def slide_sources(self, case: Case) -> list[Path]:
        """The patient's files of the kind that the model reads."""
        if self.encoder:
            if not case.slide_files:
                raise GliomaError("the model reads slide files, not feature files. Add the slides.")
            return case.slide_files
        assert self.feature_files
        if not case.feature_files:
            raise GliomaError("the model reads feature files (.h5), not slides. Extract them.")
        return case.feature_files

    def check_features(self, case: Case, path: Path) -> None:
        assert self.feature_files
        kind = kind_of(path, case.settings.encoder)
        if fault := difference(kind, self.feature_files, "the model"):
            raise GliomaError(f"{path.name} has {fault}. Extract it with the study's encoder.")

    def bag(self, case: Case, path: Path) -> Bag:
        if not self.encoder:
            return read_feature_file(path, self.patches.per_slide)

        def make(patches: Patches) -> Arrays:
            return {
                "features": self._encode(patches.pixels),
                "places": patches.places,
                "counts": np.array([patches.side_px, patches.corrupt]),
            }

        arrays = self.from_slide(case, path, self.encoder_key, make)
        return Bag(path, arrays["features"], arrays["places"], *arrays["counts"].tolist())

    def _segmented(self, volumes: Volumes) -> Volumes:
        return self._segment(volumes)

    @cached_property
    def _segment(self) -> Segment:
        from glioma_client.mri.segmenting import Segmenting

        assert self.segmenter
        return Segmenting(self.segmenter, under("segmenter", self._arrays))

    @cached_property
    def _encode(self) -> Callable[[Array], Array]:
        from glioma_client.slides.encoding import fast_encoder
        from glioma_common.networks.encoder import Encoder

        assert self.encoder
        return fast_encoder(Encoder(self.encoder, under("encoder", self._arrays)))

    @cached_property
    def segmenter_key(self) -> str:
        return f"{self.segmenter!r}/{digest_of(under('segmenter', self._arrays))}"

    @cached_property
    def encoder_key(self) -> str:
        return f"{self.encoder!r}/{digest_of(under('encoder', self._arrays))}"
