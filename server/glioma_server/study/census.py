"""The survey's totals, and what follows from them."""

from dataclasses import dataclass

import numpy as np

from glioma_common.arrays import Array, Arrays
from glioma_common.requests import HOLDINGS
from glioma_common.tasks import SEQUENCES, SPLITS, MriSequence, Split


@dataclass(frozen=True)
class Census:
    totals: Arrays

    def per_class(self, split: Split, holding: str) -> Array:
        return np.asarray(self._by_label(split, holding)[:-1])

    def unlabelled(self, holding: str) -> int:
        return int(self._by_label("train", holding)[-1])

    def sequences(self) -> tuple[MriSequence, ...]:
        """Those with enough patients to learn from. An untrained stream would only add noise."""
        enough = max(2, self.per_class("train", "mri").sum() / 10)
        return tuple(name for name in SEQUENCES if self.per_class("train", name).sum() >= enough)

    def pixel_mm(self) -> float:
        return float(self.totals["pixel_mm"] / self._by_label("train", "mri").sum())

    def feature_width(self) -> int:
        """The width at most sites."""
        return int(self.totals["feature_widths"].argmax())

    def _by_label(self, split: Split, holding: str) -> Array:
        return self.totals["patients"][SPLITS.index(split), :, HOLDINGS.index(holding)]


def balanced_weights(patients_per_class: Array) -> tuple[float, ...]:
    """Each class weighs the same over the federation, though a site may lack one."""
    per_class = patients_per_class.sum() / np.count_nonzero(patients_per_class)
    return tuple((per_class / np.maximum(patients_per_class, 1)).tolist())
