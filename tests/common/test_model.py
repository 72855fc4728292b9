import json

import numpy as np
import pytest

from glioma_common.arrays import from_bytes, to_bytes
from glioma_common.errors import GliomaError
from glioma_common.model import load_model, save_model


@pytest.fixture
def folder(trained, tmp_path):
    save_model(trained.study.model, tmp_path)
    return tmp_path


def test_a_saved_model_loads_whole(trained, folder):
    loaded = load_model(folder)
    assert loaded.manifest.slice_cnn == trained.study.model.manifest.slice_cnn
    assert to_bytes(loaded.arrays) == to_bytes(trained.study.model.arrays)


def test_cut_off_weights_are_refused(folder):
    weights = folder / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4])
    with pytest.raises(GliomaError, match="damaged"):
        load_model(folder)


def test_a_later_format_is_refused_with_both_versions(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"format_version": 7, "new": 1}))
    with pytest.raises(GliomaError, match=r"format version 7.*version 1"):
        load_model(folder)


def test_another_folder_is_not_a_model(tmp_path):
    with pytest.raises(GliomaError, match="not a model folder"):
        load_model(tmp_path)


def test_strided_and_scalar_arrays_survive_storage():
    arrays = {"turned": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(3)}
    for name, array in from_bytes(to_bytes(arrays)).items():
        np.testing.assert_array_equal(array, arrays[name], strict=True)
