"""The Decathlon's and nnU-Net's layouts, by their dataset.json."""

import json
import re
from pathlib import Path
from typing import Any

from glioma_client.cohort.findings import Finding
from glioma_client.cohort.holdings import Holdings
from glioma_client.cohort.names import MASK, NIFTI, role_of
from glioma_client.mri.masks import MaskScheme

_FOLDERS = ("imagestr", "imagests", "labelstr", "labelsts")
_BY_OEDEMA_AND_ENHANCING: dict[tuple[int, ...], MaskScheme] = {
    (1, 3): "decathlon",
    (2, 3): "brats2023",
    (2, 4): "brats",
}


def add_dataset(found: Holdings, files: list[Path], folders: list[Path]) -> list[Path]:
    """Returns the folders that belong to it."""
    if not (own := [folder for folder in folders if folder.name.lower() in _FOLDERS]):
        return []
    path = next((file for file in files if file.name.lower() == "dataset.json"), None)
    try:
        described = json.loads((path or own[0].with_name("dataset.json")).read_bytes())
        names = described.get("channel_names") or described["modality"]
        roles = {int(index): role_of(str(name), {})[0] for index, name in names.items()}
        scheme = _scheme(described.get("labels", {}))
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        message = (
            f"{own[0]} needs a dataset.json beside it whose `channel_names` or `modality` name "
            f"the sequences ({type(error).__name__}: {error}). Copy it again."
        )
        found.findings.append(Finding(None, "error", message, stops=True))
        return own
    if unknown := [name for index, name in names.items() if not roles[int(index)]]:
        message = f"{path}: the channels {unknown} are not read. We know T1, T1ce, T2 and FLAIR."
        found.findings.append(Finding(None, "warning", message))
    for folder in own:
        volumes = [file for file in found.visible(folder)[0] if NIFTI.search(file.name)]
        stems = [NIFTI.sub("", file.name) for file in volumes]
        parts = [re.fullmatch(r"(.+)_(000\d)", stem) for stem in stems]
        # A 4D file may be called BRATS_0001, but only nnU-Net counts from 0000.
        split = any(stem.endswith("_0000") for stem in stems)
        for file, stem, part in zip(volumes, stems, parts, strict=True):
            if folder.name.lower().startswith("labels"):
                found.of(stem).add("", MASK, file)
                found.of(stem).mask_scheme = scheme
            elif part and split:
                if role := roles.get(int(part[2])):
                    found.of(part[1]).add("", role, file)
            else:
                for index, role in roles.items():
                    if role:
                        found.of(stem).add("", role, file)
                        found.of(stem).channels |= {role: index} if len(roles) > 1 else {}
    return own


def _scheme(labels: dict[str, Any]) -> MaskScheme | None:
    values: dict[str, set[int]] = {}
    for key, value in labels.items():
        name, numbers = (value, int(key)) if key.isdigit() else (key, value)
        values[name.lower()] = set(map(int, numbers if isinstance(numbers, list) else [numbers]))

    def called(pattern: str) -> set[int]:
        return {n for name, numbers in values.items() if re.search(pattern, name) for n in numbers}

    if len(called("") - {0}) == 1:
        return "binary"
    oedema = called(r"edema|^ed$|snfh") or called("whole|^wt$") - called("core|^tc$")
    return _BY_OEDEMA_AND_ENHANCING.get((*oedema, *called(r"^(gd.)?enhancing|^et$")))
