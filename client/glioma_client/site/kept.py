"""The parts of the model that a site keeps while a study runs: the segmenter and the encoder."""

from pathlib import Path

from glioma_common.checkpoints import load_checkpoint, save_checkpoint
from glioma_common.model import Manifest, Model

_FILE = "kept.safetensors"


def load_kept(folder: Path) -> Model | None:
    found = load_checkpoint(folder / _FILE, Manifest)
    return Model(*found) if found else None


def save_kept(folder: Path, model: Model | None) -> None:
    if model:
        save_checkpoint(folder / _FILE, model.manifest, model.arrays)
    else:
        (folder / _FILE).unlink(missing_ok=True)
