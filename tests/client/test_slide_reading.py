import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from glioma_client.slides import reader, tiff
from glioma_client.slides.formats import slide_files
from glioma_client.slides.reader import open_slide
from glioma_common.errors import GliomaError
from glioma_server.simulation.synthetic_slides import write_pyramid

PIXELS = np.random.default_rng(0).integers(0, 256, (150, 200, 3), np.uint8)
TILED = {"tile": (64, 64), "compression": "zlib"}
LAYOUTS = {
    "openslide": TILED,
    "webp": {"tile": (64, 64), "compression": "webp", "compressionargs": {"lossless": True}},
    "strips": {"rowsperstrip": 16, "compression": "lzw"},
    "raw": {},
    "planes": {"rowsperstrip": 16, "compression": "zlib", "planarconfig": "separate"},
    "raw planes": {"planarconfig": "separate"},
}


def write(path, pixels=PIXELS, mpp=(0.5, 0.5), **options):
    if options.get("planarconfig"):
        pixels = np.moveaxis(pixels, -1, 0)
    if mpp:
        options |= {"resolution": (1e4 / mpp[0], 1e4 / mpp[1]), "resolutionunit": "centimeter"}
    tifffile.imwrite(path, pixels, **{"photometric": "rgb"} | options)
    return path


def refusal(path, mpp=None):
    with pytest.raises(GliomaError) as raised, open_slide(path, mpp):
        pass
    assert path.name in str(raised.value)
    assert str(path.parent) not in str(raised.value)
    return str(raised.value)


def write_dicom_header(path, sop_class):
    def element(number, uid):
        value = uid.encode() + b"\0" * (len(uid) % 2)
        return struct.pack("<HH2sH", 2, number, b"UI", len(value)) + value

    meta = element(0x02, sop_class) + element(0x10, "1.2.840.10008.1.2.1")
    length = struct.pack("<HH2sHI", 2, 0, b"UL", 4, len(meta))
    path.write_bytes(bytes(128) + b"DICM" + length + meta + bytes(64))


def test_slides_are_told_from_other_files(tmp_path):
    slides = ["a.SVS", "b.mrxs", "c.vms", "d.ome.tiff"]
    for name in [*slides, "._a.SVS", "c_map.jpg", "c.opt", "p_t1.nii.gz", "p.h5"]:
        (tmp_path / name).touch()
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "Data0000.dat").touch()
    write_dicom_header(tmp_path / "mri.dcm", "1.2.840.10008.5.1.4.1.1.4")
    write_dicom_header(tmp_path / "wsi.dcm", "1.2.840.10008.5.1.4.1.1.77.1.6")
    assert [path.name for path in slide_files(list(tmp_path.iterdir()))] == [*slides, "wsi.dcm"]
    assert "damaged" in refusal(tmp_path / "wsi.dcm")


def test_a_dicom_series_counts_once(real_data, tmp_path):
    (tmp_path / "series").mkdir()
    for name in ["a.dcm", "b.DCM", "series/a.dcm", "series/b.dcm"]:
        shutil.copy(real_data / "slides" / "sm_image.dcm", tmp_path / name)
    assert slide_files(list(tmp_path.iterdir())) == [tmp_path / "a.dcm", tmp_path / "series/a.dcm"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_square_is_read_exactly_and_is_white_beyond_the_edge(tmp_path, layout):
    padded = np.pad(PIXELS, ((100, 200), (100, 200), (0, 0)), constant_values=255)
    with open_slide(write(tmp_path / "a.tif", **LAYOUTS[layout])) as slide:
        assert (slide.size_px, slide.mpp) == ((200, 150), 0.5)
        assert np.array_equal(slide.thumbnail(1000), PIXELS)

        @given(st.integers(-100, 250), st.integers(-100, 200), st.integers(1, 100))
        def check(x, y, side):
            expected = padded[y + 100 :, x + 100 :][:side, :side]
            assert np.array_equal(slide.read(x, y, side, side), expected)

        check()


def test_sixteen_bits_are_scaled(tmp_path):
    with open_slide(write(tmp_path / "a.tif", PIXELS.astype(np.uint16) * 257)) as slide:
        assert np.array_equal(slide.read(0, 0, 150, 150), PIXELS[:, :150])


@pytest.mark.parametrize("alpha", ["assocalpha", "unassalpha"])
@pytest.mark.parametrize("layout", ["openslide", "strips", "planes"])
def test_transparent_areas_are_white(tmp_path, layout, alpha):
    pixels = np.dstack([PIXELS, np.full(PIXELS.shape[:2], 255, np.uint8)])
    pixels[:50] = 0
    path = write(tmp_path / "a.tif", pixels, extrasamples=[alpha], **LAYOUTS[layout])
    with open_slide(path) as slide:
        square = slide.read(0, 0, 100, 100)
    assert (square[:50] == 255).all()
    assert np.array_equal(square[50:], PIXELS[50:100, :100])


@pytest.mark.parametrize("layout", ["openslide", "webp"])
def test_a_corrupt_tile_spoils_no_other_read_in_any_thread(tmp_path, layout):
    path = write(tmp_path / "a.tif", **LAYOUTS[layout])
    with tifffile.TiffFile(path, mode="r+b") as file:
        file.filehandle.seek(file.pages[0].dataoffsets[0])
        file.filehandle.write(bytes(100))
    with open_slide(path) as slide, ThreadPoolExecutor(4) as pool:
        squares = list(pool.map(lambda x: slide.read(x, 0, 64, 64), [0, 64] * 20))
    assert all(square is None for square in squares[::2])
    assert all(np.array_equal(square, PIXELS[:64, 64:128]) for square in squares[1::2])


def test_a_coarse_read_shows_the_same_place(tmp_path):
    smooth = Image.fromarray(PIXELS[:6, :8]).resize((1024, 768), Image.Resampling.BICUBIC)
    write_pyramid(tmp_path / "a.tif", np.asarray(smooth), 0.25)
    with open_slide(tmp_path / "a.tif") as slide:
        assert slide.level_for(4).downsample == 4
        for factor in (1, 2, 4, 8):
            expected = np.asarray(smooth.crop((512, 256, 768, 512)).reduce(factor), float)
            assert np.abs(slide.read(512, 256, 256, 256 // factor) - expected).mean() < 3


def test_an_ome_tiff_has_its_levels_and_resolution(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
        writer.write(PIXELS, subifds=1, metadata=sizes, **TILED)
        writer.write(PIXELS[::2, ::2], subfiletype=1, **TILED)
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert slide.mpp == 0.25
        assert np.array_equal(slide.read(20, 40, 100, 50), PIXELS[40:140:2, 20:120:2])


@pytest.mark.parametrize("layout", ["openslide", "strips"])
def test_a_huge_single_level_is_thinned_for_its_thumbnail(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(reader, "_MOST_DECODED_PX", 128 * 256)
    monkeypatch.setattr(reader, "_BLOCK_PX", 64)
    pixels = np.full((256, 512, 3), 200, np.uint8)
    pixels[:, 256:] = 50
    with open_slide(write(tmp_path / "a.tif", pixels, **LAYOUTS[layout])) as slide:
        assert np.array_equal(slide.thumbnail(64), pixels[::8, ::8])


@pytest.mark.parametrize("layout", ["openslide", "strips"])
@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        (None, "no resolution"),
        ((0.005, 0.005), "0.005"),
        ((25_400 / 72,) * 2, "353"),
        ((0.25, 0.5), "not square"),
    ],
)
def test_a_resolution_is_never_guessed(tmp_path, layout, stated, cause):
    path = write(tmp_path / "a.tif", mpp=stated, **LAYOUTS[layout])
    assert cause in refusal(path)
    assert "`mpp` column" in refusal(path)
    with open_slide(path, 2.0) as slide:
        assert slide.mpp == 2.0


@pytest.mark.parametrize("mpp", [0, -1, 40, float("nan")])
def test_the_sheet_cannot_give_an_absurd_resolution(tmp_path, mpp):
    assert "`mpp` column gives" in refusal(write(tmp_path / "a.tif"), mpp)


@pytest.mark.parametrize("name", ["a.svs", "a.mrxs", "a.dcm"])
@pytest.mark.parametrize("content", [b"", b"no slide at all", b"II*\0\xff\xff\0\0"])
def test_a_damaged_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert "damaged" in refusal(tmp_path / name)


def test_other_faults_are_named(tmp_path, monkeypatch):
    path = tmp_path / "a.tif"
    assert "cannot be opened" in refusal(path)
    assert "not an RGB" in refusal(write(path, PIXELS[..., 0], photometric="minisblack"))
    assert "float32" in refusal(write(path, PIXELS.astype(np.float32)))
    monkeypatch.setattr(tiff, "_LARGEST_PIECE_BYTES", 1000)
    assert "too large" in refusal(write(path, compression="zlib"))


def test_the_real_slides_are_read_or_explained(real_data):
    folder = real_data / "slides"
    with open_slide(folder / "CMU-1-Small-Region.svs") as slide:
        assert slide.mpp == 0.499
        expected = slide.read(1000, 1000, 448, 56).astype(float)
    for codec in ("jpeg", "webp"):
        path = folder / f"CMU-1-Small-Region.{codec}.tiff"
        assert "0.00499" in refusal(path)
        with open_slide(path, 0.499) as slide:
            assert np.abs(slide.read(1000, 1000, 448, 56) - expected).mean() < 4
    assert "no resolution" in refusal(folder / "tcga-cr-7395-01a-01-ts1.svs")
    with open_slide(folder / "sm_image.dcm") as slide:
        assert slide.thumbnail(100).shape == (50, 50, 3)


def test_a_pyramid_that_openslide_refuses_keeps_its_levels(tmp_path):
    path = write(tmp_path / "a.tif", metadata=None, **LAYOUTS["webp"])
    write(path, PIXELS[::2, ::2], append=True, subfiletype=1, metadata=None, **LAYOUTS["webp"])
    with open_slide(path) as slide:
        assert np.array_equal(slide.thumbnail(100), PIXELS[::2, ::2])
