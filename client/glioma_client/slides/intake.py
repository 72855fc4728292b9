"""From a patient's slides or feature files to bags of patch features."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from glioma_client.cohort.cache import Loader, cached
from glioma_client.cohort.case import Case
from glioma_client.slides.bag import Bag
from glioma_client.slides.features import difference, kind_in, read_feature_file
from glioma_client.slides.formats import companions
from glioma_client.slides.reader import open_slide
from glioma_client.slides.sampling import Patches, sample_patches
from glioma_common.arrays import Array, Arrays, digest_of, under
from glioma_common.errors import GliomaError
from glioma_common.model import Model
from glioma_common.plan import PatchSettings
from glioma_common.specs import FeatureFileSpec

if TYPE_CHECKING:
    from glioma_client.slides.encoding import FastEncoder


class SlideIntake:
    def __init__(self, patches: PatchSettings, model: Model | None, cache: Path | None) -> None:
        self._patches, self._cache = patches, cache
        self.encoder = model.manifest.encoder if model else None
        self.feature_files = model.manifest.feature_files if model else None
        self._weights = under("encoder", model.arrays) if model else {}

    def sources(self, case: Case) -> list[Path]:
        """The patient's files of the kind that the model reads."""
        if self.encoder:
            if not case.slide_files:
                raise GliomaError("the model reads slide files, not feature files. Add the slides.")
            return case.slide_files
        assert self.feature_files
        if not case.feature_files:
            raise GliomaError("the model reads feature files (.h5), not slides. Extract them.")
        return case.feature_files

    def bag(self, case: Case, path: Path) -> Callable[[], Bag]:
        """A loader for one of the `sources`."""
        load = self._encoded(case, path) if self.encoder else self._matching_features(case, path)
        return lambda: Bag.of(path, load())

    def feature_kind(self, case: Case, path: Path) -> FeatureFileSpec:
        return kind_in(self._feature_file(path)(), case.settings.encoder)

    def pixels(self, case: Case, path: Path) -> Loader:
        """For an encoder of which nothing is frozen."""
        return self.derived(case, path, "pixels", lambda patches: _arrays(patches, patches.pixels))

    def derived(
        self, case: Case, path: Path, settings: str, make: Callable[[Patches], Arrays]
    ) -> Loader:
        def sampled() -> Arrays:
            with open_slide(path, case.entry.mpp) as slide:
                patches = sample_patches(slide, self._patches)
            return make(patches)

        return self._of_slide(case, path, settings, sampled)

    @cached_property
    def encoder_key(self) -> str:
        return f"{self.encoder!r}/{digest_of(self._weights)}"

    def _of_slide(self, case: Case, path: Path, settings: str, make: Loader) -> Loader:
        key = f"{settings}/{self._patches.model_dump_json()}/{case.entry.mpp}/{companions(path)}"
        return cached(self._cache, {"slide": path}, key, make)

    def _encoded(self, case: Case, path: Path) -> Loader:
        """In two steps. The first is nearly all of the work, and outlasts a new fine-tuning."""

        def through_trunk(patches: Patches) -> Arrays:
            return _arrays(patches, self._fast.trunk(patches.pixels))

        def through_tail() -> Arrays:
            key = self._fast.trunk_key
            load = self.derived(case, path, key, through_trunk) if key else self.pixels(case, path)
            arrays = dict(load())
            arrays["features"] = self._fast.tail(arrays.pop("x"))
            return arrays

        return self._of_slide(case, path, self.encoder_key, through_tail)

    def _feature_file(self, path: Path) -> Loader:
        most = self._patches.per_slide
        read = partial(read_feature_file, path, most)
        return cached(self._cache, {"features": path}, str(most), read)

    def _matching_features(self, case: Case, path: Path) -> Loader:
        assert self.feature_files
        load = self._feature_file(path)
        kind = kind_in(load(), case.settings.encoder)
        if fault := difference(kind, self.feature_files, "the model"):
            raise GliomaError(f"{path.name} has {fault}. Extract it with the study's encoder.")
        return load

    @cached_property
    def _fast(self) -> "FastEncoder":
        from glioma_client.slides.encoding import FastEncoder
        from glioma_common.networks.encoder import Encoder

        assert self.encoder
        return FastEncoder(Encoder(self.encoder, self._weights))


def _arrays(patches: Patches, inputs: Array) -> Arrays:
    counts = {"side_px": np.array(patches.side_px), "corrupt": np.array(patches.corrupt)}
    return {"x": inputs, "places": patches.places} | counts
