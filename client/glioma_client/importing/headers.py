"""What one DICOM file says about its patient, visit and series."""

import re
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.multival import MultiValue

from glioma_common.schema import Strict

_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_NO_AGENT = re.compile(r"|-+|0|n|no|none|n/?a|nein|keine?s?|ohne|non?e?\W*contrast|nativ.*|sans.*")
_YEARS_PER = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1}
_PLANES = ("sagittal", "coronal", "axial")


class Header(Strict):
    patient: str
    born: date | None = None
    sex: str = ""
    age: int | None = None
    study: str
    day: date | None = None
    time: str = ""
    series: str
    number: int = 0
    description: str = ""
    body_part: str = ""
    image_type: tuple[str, ...] = ()
    technique: tuple[str, ...] = ()
    """SE, GR, IR and EP: spin echo, gradient echo, inversion recovery and echo planar."""
    agent: bool = False
    tr_ms: float | None = None
    te_ms: float | None = None
    ti_ms: float | None = None
    thickness_mm: float | None = None
    plane: str = ""


class Instance(Strict):
    path: str
    size: int
    frames: int
    depth_mm: float | None
    """Along the normal of the slice."""


def read_header(path: Path) -> tuple[Header, str, Instance] | None:
    """With the file's own UID. None, unless it is an MR image."""
    with path.open("rb") as file:
        start = file.read(132)
        # Old archives leave out the preamble, and start with group 2 or 8.
        if start[128:] != b"DICM" and start[:2] not in (b"\x02\x00", b"\x08\x00"):
            return None
        file.seek(0)
        dataset = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    if dataset.get("Modality") != "MR" or "Rows" not in dataset:
        return None
    nested = _nested(dataset)

    def value(*keywords: str) -> Any:
        found = (place.get(keyword) for keyword in keywords for place in (dataset, nested))
        return next((item for item in found if item is not None and item != ""), None)

    def text(*keywords: str) -> str:
        return str(value(*keywords) or "").strip()

    def number(*keywords: str) -> float | None:
        with suppress(ValueError, IndexError):
            return float(_parts(value(*keywords))[0]) or None
        return None

    plane, depth_mm = _place(value("ImageOrientationPatient"), value("ImagePositionPatient"))
    born, day = _date(text("PatientBirthDate")), _date(text("StudyDate", "SeriesDate"))
    captured = text("SOPClassUID").startswith(pydicom.uid.SecondaryCaptureImageStorage)
    header = Header(
        patient=text("PatientID"),
        born=born,
        sex=text("PatientSex"),
        age=_age(text("PatientAge"), born, day),
        study=str(dataset.StudyInstanceUID),
        day=day,
        time=text("StudyTime"),
        series=str(dataset.SeriesInstanceUID),
        number=int(number("SeriesNumber") or 0),
        description=text("SeriesDescription", "ProtocolName"),
        body_part=text("BodyPartExamined"),
        image_type=("DERIVED", "SECONDARY") if captured else _parts(value("ImageType")),
        technique=_parts(value("ScanningSequence")),
        agent=bool(value("ContrastBolusAgentSequence"))
        or not _NO_AGENT.fullmatch(text("ContrastBolusAgent").casefold()),
        tr_ms=number("RepetitionTime"),
        te_ms=number("EchoTime", "EffectiveEchoTime"),
        ti_ms=number("InversionTime", "InversionTimes"),
        thickness_mm=number("SliceThickness"),
        plane=plane,
    )
    frames = int(number("NumberOfFrames") or 1)
    instance = Instance(path=str(path), size=path.stat().st_size, frames=frames, depth_mm=depth_mm)
    return header, text("SOPInstanceUID") or str(path), instance


def _nested(dataset: pydicom.Dataset) -> dict[str, Any]:
    """Enhanced DICOM holds a whole series, and keeps its timing and geometry in nested groups."""
    groups = [group[0] for name in _GROUPS if (group := dataset.get(name))]
    return {element.keyword: element.value for group in groups for element in group.iterall()}


def _parts(value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, MultiValue | list) else [] if value is None else [value]
    return tuple(str(part).strip().upper() for part in values)


def _place(orientation: Any, position: Any) -> tuple[str, float | None]:
    if orientation is None or position is None:
        return "", None
    normal = np.cross(*np.array(orientation, float).reshape(2, 3))
    return _PLANES[np.abs(normal).argmax()], round(float(normal @ np.array(position, float)), 2)


def _date(text: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(text.replace(".", ""))
    return None


def _age(stated: str, born: date | None, day: date | None) -> int | None:
    """In whole years, since a finer age gives dates away."""
    if match := re.fullmatch(r"(\d{1,3})([DWMY]?)", stated):
        years = int(match[1]) * _YEARS_PER[match[2] or "Y"]
    # Anonymisers put a day such as 1900-01-01 in place of the birthday.
    elif born and day and born.year > 1901:
        years = day.year - born.year - ((day.month, day.day) < (born.month, born.day))
    else:
        return None
    return int(years) if 0 < years <= 120 else None
