"""DICOM studies written from scans, as a scanner would after the head had moved."""

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy import ndimage
from scipy.spatial.transform import Rotation

from glioma_client.mri.images import Image


def protocol(description, technique, tr, te, ti=None, **more):
    tags = {"SeriesDescription": description, "ScanningSequence": technique}
    return tags | {"RepetitionTime": tr, "EchoTime": te, "InversionTime": ti} | more


PROTOCOLS = {
    "t1": protocol("t1_se_tra", "SE", 500, 10),
    "t2": protocol("t2_tse_tra", "SE", 4500, 100),
    "flair": protocol("t2_tirm_tra_dark-fluid", ["SE", "IR"], 9000, 110, 2500),
    "t1ce": protocol("t1_se_tra_KM", "SE", 500, 10, ContrastBolusAgent="Gadobutrol"),
}
# Air, scalp, grey matter, white matter, fluid, oedema and tumour.
_BRIGHTNESS = {
    "t1": (0, 900, 450, 650, 120, 400, 330),
    "t1ce": (0, 950, 470, 650, 120, 400, 1100),
    "t2": (0, 500, 560, 380, 1100, 850, 700),
    "flair": (0, 450, 600, 450, 80, 950, 750),
}


def synthetic_head(seed=0, voxel_mm=2.0):
    """The four sequences and a mask of a head with a scalp, folds, ventricles and a tumour."""
    random = np.random.default_rng(seed)
    shape = np.rint(np.array([176, 208, 160]) / voxel_mm).astype(int)
    affine = from_matvec(np.eye(3) * voxel_mm, -(shape - 1) / 2 * voxel_mm)
    points = apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))

    def ball(centre, radii):
        return np.linalg.norm((points - centre) / radii, axis=-1)

    depth = ball(0, (70, 86, 62))
    folds = ndimage.gaussian_filter(random.standard_normal(shape), 5 / voxel_mm)
    folds /= folds.std()
    fluid = (folds > 1.3) | (ball((10, 5, 5), (6, 26, 9)) < 1) | (ball((-10, 5, 5), (6, 26, 9)) < 1)
    tumour = ball(random.uniform(-25, 25, 3), 22)
    tissue = np.select(
        [depth > 1, depth > 0.93, depth > 0.87, tumour < 0.6, tumour < 1, fluid, folds > 0],
        [0, 1, 0, 6, 5, 4, 2],
        3,
    )
    voxels = {name: np.take(values, tissue) for name, values in _BRIGHTNESS.items()}
    voxels["seg"] = np.take((0, 0, 0, 0, 0, 2, 4), tissue)
    return {name: Image(values.astype(np.float32), affine) for name, values in voxels.items()}


def random_motion(scan, random, mm=10, degrees=10):
    """Exactly so far, in a random direction and about a random axis through the scan's middle."""
    axis, direction = (vector / np.linalg.norm(vector) for vector in random.normal(size=(2, 3)))
    turn = Rotation.from_rotvec(axis * degrees, degrees=True).as_matrix()
    middle = apply_affine(scan.affine, (np.array(scan.voxels.shape) - 1) / 2)
    return from_matvec(turn, middle - turn @ middle + direction * mm)


def acquired(scan, motion=None, slice_mm=5, noise=0.02):
    """The scan after the head's `motion`, averaged over thick axial slices."""
    motion = np.eye(4) if motion is None else motion
    step = slice_mm / np.linalg.norm(scan.affine[:3, 2])
    parts, (width, height, depth) = int(np.ceil(step)), scan.voxels.shape
    affine = scan.affine @ np.diag([1, 1, step, 1])
    thin = affine @ from_matvec(np.diag([1, 1, 1 / parts]), [0, 0, (1 / parts - 1) / 2])
    shape = width, height, int(depth / step) * parts
    voxels = Image(scan.voxels, motion @ scan.affine).on(shape, thin)
    voxels = voxels.reshape(width, height, -1, parts).mean(-1)
    random = np.random.default_rng(int(voxels.sum()))
    voxels = np.abs(voxels + random.normal(0, noise * voxels[voxels > 0].mean(), voxels.shape))
    return Image(voxels.astype(np.float32), affine)


def write_series(folder, scan, patient, day="20200301", number=1, **tags):
    """A file per slice. Returns their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    affine = np.diag([-1, -1, 1, 1]) @ scan.affine
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    series = generate_uid(entropy_srcs=[patient, day, str(number)])
    dataset.update(
        {
            "SOPClassUID": MRImageStorage,
            "Modality": "MR",
            "ImageType": ["ORIGINAL", "PRIMARY", "M"],
            "PatientID": patient,
            "PatientName": f"CODE^{patient}",
            "PatientBirthDate": "19650607",
            "AccessionNumber": "RAD5550123",
            "ImageComments": f"CODE {patient}",
            "StudyInstanceUID": generate_uid(entropy_srcs=[patient, day]),
            "StudyDate": day,
            "StudyTime": "101500",
            "AcquisitionTime": "101733",
            "SeriesInstanceUID": series,
            "SeriesNumber": number,
            "MRAcquisitionType": "2D",
            "SliceThickness": round(spacing[2], 6),
            "PixelSpacing": spacing[1::-1].round(6).tolist(),
            "ImageOrientationPatient": (affine[:3, :2] / spacing[:2]).T.ravel().round(8).tolist(),
        }
        | tags
    )
    paths = []
    for index in range(scan.voxels.shape[2]):
        dataset.SOPInstanceUID = generate_uid(entropy_srcs=[series, str(index), str(tags)])
        dataset.InstanceNumber = index + 1
        dataset.ImagePositionPatient = apply_affine(affine, (0, 0, index)).round(5).tolist()
        pixels = np.rint(scan.voxels[:, :, index].T).astype(np.uint16)
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        paths.append(folder / f"IM{dataset.SOPInstanceUID[-12:]}")
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def write_study(folder, scans, patient, day="20200301", **tags):
    """Of those of the four sequences that `scans` has, all in one folder."""
    return {
        name: write_series(folder, scans[name], patient, day, number, **settings | tags)
        for number, (name, settings) in enumerate(PROTOCOLS.items(), start=2)
        if name in scans
    }
