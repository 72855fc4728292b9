import subprocess
import sys

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from glioma_client.slides import sampling, tissue
from glioma_client.slides.patch_filter import is_tissue, meets_paper_limits
from glioma_client.slides.reader import open_slide
from glioma_client.slides.sampling import sample_patches
from glioma_common.errors import GliomaError
from glioma_common.plan import PatchSettings
from glioma_server.simulation.synthetic_slides import write_pyramid, write_synthetic_slide
from support.big_slide import tissue_picture, write_big_slide

TISSUE = np.asarray(tissue_picture(1024, np.random.default_rng(0)))
SMALL = PatchSettings(size_px=32, um_per_px=3.5)


def sample(path, settings=SMALL, mpp=None):
    with open_slide(path, mpp) as slide:
        return sample_patches(slide, settings)


def on_glass(rows, columns):
    pixels = np.full_like(TISSUE, 244)
    pixels[rows, columns] = TISSUE[rows, columns]
    return pixels


def overlap(patches):
    apart = np.abs(patches.places[:, None] - patches.places).max(-1)
    return (apart < patches.side_px).sum() > len(apart)


@pytest.mark.parametrize("exposure", [0.25, 0.5, 1, 1.1])
def test_tissue_is_kept_however_dark(exposure):
    assert is_tissue((TISSUE[:224, :224] * exposure).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("ink", [(0.2, 0.4, 1), (0.3, 1, 0.7), (1, 0.15, 0.15), (0.15, 0.2, 0.12)])
def test_ink_over_a_quarter_of_the_tissue_is_rejected(ink):
    patch = TISSUE[:224, :224].copy()
    patch[:56] = patch[:56] * ink
    assert not is_tissue(patch)


@given(st.tuples(*[st.integers(0, 255)] * 3))
def test_no_flat_colour_is_tissue(colour):
    assert not is_tissue(np.full((64, 64, 3), colour, np.uint8))


@pytest.mark.parametrize(
    ("means", "deviation", "kept"),
    [
        ((150, 150, 150), 21, True),
        ((151, 151, 151), 21, False),
        ((49, 49, 49), 21, False),
        ((100, 100, 100), 20, False),
        ((150, 51, 100), 21, True),
        ((150, 50, 100), 21, False),
    ],
)
def test_the_papers_limits(means, deviation, kept):
    patch = np.array(means) + deviation * np.resize([1, -1], (16, 16, 1))
    assert meets_paper_limits(patch.astype(np.uint8)) == kept


def test_the_filters_on_real_patches(real_data):
    def share(passes, kind):
        files = (real_data / "tiles" / kind).rglob("*.*")
        return np.mean([passes(np.asarray(Image.open(path).convert("RGB"))) for path in files])

    assert share(is_tissue, "glioblastoma") >= 0.95
    assert share(is_tissue, "colorectal") >= 0.90
    assert share(is_tissue, "pen") <= 1 / 17
    assert share(is_tissue, "blank") == 0
    assert share(meets_paper_limits, "glioblastoma") == pytest.approx(0.27, abs=0.01)


def test_a_small_slide_gives_all_its_tissue_on_a_dense_grid(tmp_path):
    write_pyramid(tmp_path / "a.tif", on_glass(slice(224, 448), slice(448, 896)), 0.5)
    patches = sample(tmp_path / "a.tif", PatchSettings())
    assert patches.places.tolist() == [[448, 224], [672, 224]]
    assert (patches.places.dtype, patches.side_px, patches.corrupt) == (np.int64, 224, 0)
    assert np.abs(patches.pixels[0] - TISSUE[224:448, 448:672].astype(float)).mean() < 5


def test_patches_have_one_physical_size_and_never_overlap(tmp_path):
    write_pyramid(tmp_path / "a.tif", on_glass(slice(100, 1000), slice(0, 900)), 0.5)

    @given(st.floats(0.25, 4), st.integers(1, 20), st.sampled_from([16, 32, 56]))
    def check(mpp, per_slide, size_px):
        settings = PatchSettings(per_slide=per_slide, size_px=size_px, um_per_px=2)
        patches = sample(tmp_path / "a.tif", settings, mpp)
        assert patches.side_px == round(size_px * 2 / mpp)
        assert patches.pixels.shape == (len(patches.places), size_px, size_px, 3)
        assert min(per_slide, (900 // patches.side_px - 1) ** 2) <= len(patches.places) <= per_slide
        assert 0 <= patches.places.min() <= patches.places.max() <= 1024 - patches.side_px
        assert not overlap(patches)

    check()


def test_a_large_slide_is_read_on_its_tiles_whatever_its_name_or_threads(tmp_path, monkeypatch):
    settings = PatchSettings(per_slide=50)
    write_big_slide(tmp_path / "a.tif", 8000)
    first = sample(tmp_path / "a.tif", settings)
    monkeypatch.setattr(sampling, "THREADS", 1)
    second = sample((tmp_path / "a.tif").rename(tmp_path / "b.tif"), settings)
    assert len(first.places) == 50
    assert not (first.places % 256).any()
    assert np.ptp(first.places, axis=0).min() > 4000
    assert np.array_equal(first.places, second.places)
    assert np.array_equal(first.pixels, second.pixels)


def test_a_biopsy_without_a_mask_is_still_sampled_densely(tmp_path, monkeypatch):
    monkeypatch.setattr(tissue, "_MOST_READ_FOR_MASK_PX", 0)
    write_pyramid(tmp_path / "a.tif", on_glass(slice(224, 336), slice(504, 616)), 2)
    assert (
        len(sample(tmp_path / "a.tif", PatchSettings(per_slide=4, size_px=56, um_per_px=2)).places)
        == 4
    )


@pytest.mark.parametrize("per_slide", [15, 300])
def test_corrupt_tiles_are_skipped_and_counted(tmp_path, per_slide):
    path = tmp_path / "a.tif"
    write_pyramid(path, TISSUE, 0.5)
    with tifffile.TiffFile(path, mode="r+b") as file:
        for offset in [*file.pages[0].dataoffsets[5:8], file.pages[1].dataoffsets[0]]:
            file.filehandle.seek(offset)
            file.filehandle.write(bytes(100))
    patches = sample(path, PatchSettings(per_slide=per_slide, size_px=256))
    assert (len(patches.places), patches.corrupt) == (13, 3)
    with pytest.raises(GliomaError, match=r"a\.tif has no usable patch, and 16 are corrupt"):
        sample(path, PatchSettings(per_slide=per_slide, size_px=32, um_per_px=4))


@pytest.mark.parametrize(
    ("pixels", "settings", "cause"),
    [
        (np.full_like(TISSUE, 244), PatchSettings(), "no patch of tissue"),
        (np.full_like(TISSUE, 244), PatchSettings(per_slide=2), "no patch of tissue"),
        (TISSUE, PatchSettings(filter="paper"), "paper's limits"),
        (TISSUE[:100], PatchSettings(), "less than one patch"),
    ],
)
def test_a_slide_without_patches_says_why(tmp_path, pixels, settings, cause):
    write_pyramid(tmp_path / "a.tif", pixels, 0.5)
    with pytest.raises(GliomaError, match=rf"a\.tif .*{cause}"):
        sample(tmp_path / "a.tif", settings)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("levels", [True, False])
def test_a_slide_of_100_000_px_takes_under_2_gb(tmp_path, levels):
    write_big_slide(tmp_path / "a.tif", 100_000, levels=levels)
    script = """
from pathlib import Path
from glioma_client.slides.sampling import PatchSettings, sample_patches
from glioma_client.slides.reader import open_slide
with open_slide(Path("a.tif")) as slide:
    assert len(sample_patches(slide, PatchSettings()).places) == 300
print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
    peak_kb = int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    assert peak_kb < 2 * 2**20


def test_synthetic_tissues_differ_in_structure(tmp_path):
    random = np.random.default_rng(0)
    structure = []
    for shares in np.eye(4):
        write_synthetic_slide(tmp_path / "a.tif", shares, random.normal(0, 0.05, 3), random)
        patches = sample(tmp_path / "a.tif")
        assert 40 <= len(patches.places) <= 60
        red = patches.pixels[..., 0].reshape(len(patches.places), -1)
        structure.append(np.median((red < 0.8 * red.max(1, keepdims=True)).mean(1)))
    astrocytoma, oligodendroglioma, glioblastoma, stroma = structure
    assert stroma < astrocytoma < oligodendroglioma < glioblastoma
