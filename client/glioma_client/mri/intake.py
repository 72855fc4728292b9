"""From a patient's MRI files to a `Scan`, with the segmenter's mask if none is supplied."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from glioma_client.cohort.cache import Loader, cached
from glioma_client.cohort.case import Case
from glioma_client.mri.imaging import Imaging, Segment
from glioma_client.mri.scan import Scan, scan_arrays
from glioma_client.mri.volumes import Volumes
from glioma_common.arrays import Array, Arrays, digest_of, under
from glioma_common.model import Model
from glioma_common.plan import SliceSettings
from glioma_common.regions import REGIONS, dice_scores

NO_TUMOUR = "No tumour was found in the MRI."


class MriIntake:
    def __init__(self, slices: SliceSettings, model: Model | None, cache: Path | None) -> None:
        self._slices, self._cache = slices, cache
        self.segmenter = model.manifest.segmenter if model else None
        self._weights = under("segmenter", model.arrays) if model else {}
        self._last: Imaging | None = None

    def imaging(self, case: Case) -> Imaging:
        """Volumes are large, so only the last patient's are held."""
        if not self._last or self._last.case is not case:
            self._last = Imaging(case, self._segmented if self.segmenter else None)
        return self._last

    def derived(self, case: Case, settings: str, make: Callable[[Imaging], Arrays]) -> Loader:
        key = f"{settings}/{case.settings.mask_scheme}/{case.channels}"
        return cached(self._cache, self.imaging(case).files, key, lambda: make(self.imaging(case)))

    def scan(self, case: Case) -> Scan | None:
        """None if the segmenter finds no tumour."""

        def make(imaging: Imaging) -> Arrays:
            return scan_arrays(imaging.masked, self._slices) if imaging.masked.tumour.any() else {}

        key = self._slices.model_dump_json() + ("" if case.has_mask else self.segmenter_key)
        return Scan.of(self.derived(case, key, make))

    def predicted_ml(self, case: Case) -> float:
        def make(imaging: Imaging) -> Arrays:
            found = imaging.predicted
            return {"ml": np.array(found.tumour.sum() * found.spacing_mm.prod() / 1000)}

        return float(self.derived(case, f"ml/{self.segmenter_key}", make)()["ml"])

    def dice(self, case: Case) -> Array:
        """Of the predicted mask against the supplied one. NaN for a region that either lacks."""

        def make(imaging: Imaging) -> Arrays:
            supplied, found = imaging.supplied, imaging.predicted
            shared = np.isin(REGIONS, [*set(found.regions) & set(supplied.regions)])
            return {"dice": np.where(shared, dice_scores(supplied.labels, found.labels), np.nan)}

        return self.derived(case, f"dice/{self.segmenter_key}", make)()["dice"]

    @cached_property
    def segmenter_key(self) -> str:
        return f"{self.segmenter!r}/{digest_of(self._weights)}"

    def _segmented(self, volumes: Volumes) -> Volumes:
        return self._segment(volumes)

    @cached_property
    def _segment(self) -> Segment:
        from glioma_client.mri.segmenting import Segmenting

        assert self.segmenter
        return Segmenting(self.segmenter, self._weights)
