"""Rigid registration by Mattes mutual information, coarse to fine. The same scans, the same result.

A motion is a 4 x 4 matrix from the reference's world coordinates to those of the moving scan.
"""

import numpy as np
import SimpleITK as sitk  # noqa: N813
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from glioma_client.mri.images import Image, mutual_information
from glioma_common.arrays import Array
from glioma_common.errors import GliomaError

# Voxel size in mm, samples, the most steps, and the first and last step in mm.
_LEVELS = ((6, 8_000, 150, 4, 0.1), (3, 20_000, 80, 1, 0.03), (1, 150_000, 40, 0.5, 0.01))
_SEED = 1
_BINS = 32
_CHECK_MM = 3
_DISPLACED_MM = 12
_LEAST_OVERLAP = 0.3
# Aligned scans of real heads reach 2 to 18.
_LEAST_PEAK = 1.5
_MOST_DEGREES = 45


def register(reference: Image, moving: Image) -> Array:
    # Threads would add up the metric in an order that varies. Patients run in parallel instead.
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    fixed_levels, moving_levels = _pyramid(reference), _pyramid(moving)
    try:
        # The headers are the better start for a slab, and the centres after a move of the table.
        centred = sitk.Euler3DTransform(
            sitk.CenteredTransformInitializer(
                fixed_levels[0],
                moving_levels[0],
                sitk.Euler3DTransform(),
                sitk.CenteredTransformInitializerFilter.MOMENTS,
            )
        )
    except RuntimeError:
        raise GliomaError("one of the two shows no head") from None
    causes = []
    for transform in (sitk.Euler3DTransform(centred.GetCenter()), centred):
        try:
            for fixed, other, level in zip(fixed_levels, moving_levels, _LEVELS, strict=True):
                _optimise(fixed, other, transform, *level[1:])
        except RuntimeError:
            causes.append("they do not overlap")
            continue
        turn, centre = np.reshape(transform.GetMatrix(), (3, 3)), np.array(transform.GetCenter())
        if not (cause := _fault(fixed_levels[1], moving_levels[1], transform)):
            return np.asarray(
                from_matvec(turn, centre + transform.GetTranslation() - turn @ centre)
            )
        causes.append(cause)
    raise GliomaError(causes[-1])


def resample(image: Image, motion: Array, reference: Image, *, labels: bool = False) -> Array:
    """The voxels of `image` on the reference's grid."""
    transform = sitk.AffineTransform(motion[:3, :3].ravel().tolist(), motion[:3, 3].tolist())
    origin, spacing, direction = _geometry(reference.affine)
    method = sitk.sitkNearestNeighbor if labels else sitk.sitkLinear
    size = reference.voxels.shape
    moved = sitk.Resample(_to_itk(image), size, transform, method, origin, spacing, direction)
    return np.asarray(sitk.GetArrayFromImage(moved).T)


def apart_mm(first: Array, second: Array, points: Array) -> float:
    """How far two motions disagree at worst."""
    gaps = apply_affine(first, points) - apply_affine(second, points)
    return float(np.linalg.norm(gaps, axis=1).max(initial=0))


def _geometry(affine: Array) -> tuple[list[float], list[float], list[float]]:
    """No file passes through ITK, so its world can be NIfTI's."""
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    return affine[:3, 3].tolist(), spacing.tolist(), (affine[:3, :3] / spacing).ravel().tolist()


def _to_itk(image: Image) -> sitk.Image:
    result = sitk.GetImageFromArray(image.voxels.T.astype(np.float32, copy=False))
    origin, spacing, direction = _geometry(image.affine)
    result.SetOrigin(origin)
    result.SetSpacing(spacing)
    result.SetDirection(direction)
    return result


def _pyramid(image: Image) -> list[sitk.Image]:
    whole, levels = _to_itk(image), []
    for size_mm, *_ in _LEVELS:
        factors = [max(1, int(size_mm / spacing + 0.01)) for spacing in whole.GetSpacing()]
        level = sitk.BinShrink(whole, factors)
        # A few bright vessels would otherwise take most of the histogram's bins.
        low, high = np.percentile(sitk.GetArrayViewFromImage(level), (0.5, 99.8)).tolist()
        level = sitk.Clamp(level, sitk.sitkFloat32, low, high) - low
        levels.append(sitk.DiscreteGaussian(level, [(size_mm / 2) ** 2] * 3))
    return levels


def _optimise(
    fixed: sitk.Image,
    moving: sitk.Image,
    transform: sitk.Euler3DTransform,
    samples: int,
    steps: int,
    first_mm: float,
    last_mm: float,
) -> None:
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(_BINS)
    # Random points lie off the grid, so that thick slices do not snap onto each other.
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1, samples / fixed.GetNumberOfPixels()), _SEED)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        first_mm, last_mm, steps, relaxationFactor=0.6, gradientMagnitudeTolerance=1e-8
    )
    # A radian moves the brain's surface by about 60 mm.
    method.SetOptimizerScales([60.0**2] * 3 + [1.0] * 3)
    method.SetInitialTransform(transform, inPlace=True)
    method.Execute(fixed, moving)


def _fault(fixed: sitk.Image, moving: sitk.Image, transform: sitk.Euler3DTransform) -> str | None:
    """Outlines match in any two heads, so the test is whether the insides match, and only here."""
    if np.trace(np.reshape(transform.GetMatrix(), (3, 3))) < 1 + 2 * np.cos(
        np.radians(_MOST_DEGREES)
    ):
        return f"the best fit turns the head by over {_MOST_DEGREES} degrees"
    first = sitk.GetArrayFromImage(fixed)
    second = sitk.GetArrayFromImage(sitk.Resample(moving, fixed, transform))
    heads = [voxels > 0.1 * voxels.max() for voxels in (first, second)]
    if (heads[0] & heads[1]).sum() <= _LEAST_OVERLAP * min(head.sum() for head in heads):
        return "they hardly overlap"
    spacing = np.array(fixed.GetSpacing()[::-1])
    inside = [ndimage.distance_transform_edt(head, spacing) > 2 * _CHECK_MM for head in heads]
    # Without slow shading, which matches anywhere.
    first, second = (
        v - ndimage.gaussian_filter(v, 2 * _CHECK_MM / spacing) for v in (first, second)
    )

    def shared(shift: int, axis: int) -> float:
        both = inside[0] & np.roll(inside[1], shift, axis)
        return mutual_information(first[both], np.roll(second, shift, axis)[both], _BINS // 2)

    steps = np.ceil(_DISPLACED_MM / spacing).astype(int).tolist()
    displaced = [shared(sign * step, axis) for axis, step in enumerate(steps) for sign in (1, -1)]
    if shared(0, 0) <= _LEAST_PEAK * np.mean(displaced) + 0.01:
        return "their anatomy does not match"
    return None
