"""All that the pages know of a patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from glioma_common.answers import Answer
from glioma_common.arrays import Array


@dataclass(frozen=True)
class MriView:
    sequences: Mapping[str, Array]
    """Volumes whose axes run from left to right, from back to front, and upwards."""
    labels: Array
    """On the same grid: 1 necrosis, 2 oedema, 4 enhancing. May be all zero."""
    spacing_mm: Sequence[float]
    predicted: bool
    """Whether the model drew the mask."""
    whole_only: bool
    """Whether any label but zero means just "tumour"."""


@dataclass(frozen=True)
class SlideView:
    name: str
    thumbnail: Array | None
    """RGB bytes of the whole slide."""
    size_px: tuple[int, int] | None
    """Width and height at level 0."""
    places: Array | None
    """[patch, (x, y)]: top left corners at level 0."""
    side_px: int
    """A patch's side at level 0."""
    votes: Array
    """Each patch's class. The index after the last class means irrelevant."""
    telling: Sequence[tuple[int, Array]]
    """Patch indices with their RGB pictures, the most telling first."""


@dataclass(frozen=True)
class PatientView:
    id: str
    task: str
    classes: Sequence[str]
    synthetic: bool
    answers: Mapping[str, Answer | None]
    """By predictor: absent if the patient lacks its modality, None if it could not answer."""
    decided_by: str
    threshold: float
    notes: Sequence[str]
    age: float | None
    truth: str | None
    mri: MriView | None
    slides: Sequence[SlideView]


@dataclass(frozen=True)
class IndexRow:
    id: str
    predicted: str
    confidence: float | None
    decided_by: str
    note: str
    truth: str | None
    tumour_ml: float | None
