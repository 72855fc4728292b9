"""Where a file lies when its header gives two answers, or none.

The standard prefers the sform. But tools update one form and leave the other stale, so a file
goes where its voxels clearly match the patient's other scans. Left and right are never guessed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import nibabel
import numpy as np

from glioma_client.mri.images import Image, background, mutual_information, standard_form, thinned
from glioma_client.mri.nifti import Header
from glioma_common.arrays import Array
from glioma_common.errors import GliomaError

_SAMPLE_MM, _BINS = 4, 12
# A clear winner shares this many times as much information with the others, and so many nats more.
_CLEAR_RATIO, _CLEAR_GAIN = 1.5, 0.01
# The cosine of 45 degrees: beyond it an axis has another name.
_SAME_DIRECTION = 0.7


@dataclass(frozen=True)
class Placed:
    header: Header
    affine: Array
    """Of the voxels as they are stored."""

    @property
    def is_standard(self) -> bool:
        """Whether its header alone gives the same axes, as `write_like` needs of a reference."""
        return bool(self.header.forms) and np.array_equal(
            nibabel.io_orientation(self.affine), nibabel.io_orientation(self.header.forms[0])
        )


def doubt(header: Header) -> int:
    """0 with one form, 1 with two, 2 if those differ in an axis's direction, 3 with none."""
    if len(header.forms) < 2:
        return 0 if header.forms else 3
    first, second = (form[:3, :3] / nibabel.affines.voxel_sizes(form) for form in header.forms)
    return 1 if (first * second).sum(0).min() > _SAME_DIRECTION else 2


def place(
    header: Header, stored: Array, peers: Sequence[Placed] = (), scans: Sequence[Image] = ()
) -> Array:
    """The affine of `stored`, given the files placed so far and their `scans`."""
    if not header.forms:
        return _borrowed(header, stored, peers, scans)
    if len(header.forms) == 1:
        return header.forms[0]
    if (best := _clear_best(stored, header.forms, scans)) is not None:
        return header.forms[best]
    for peer in peers:
        if _has_forms(peer.header, header):
            return peer.affine
    if doubt(header) == 2:
        sform, qform = ("".join(nibabel.aff2axcodes(form)) for form in header.forms)
        raise GliomaError(
            f"{header.name} has a qform ({qform}) and an sform ({sform}) that disagree, so it may "
            "be flipped left to right, and no other scan settles it. Copy the correct one over "
            "the other (fslorient -copyqform2sform or -copysform2qform)."
        )
    return header.forms[0]


def place_mask(
    header: Header, stored: Array, peers: Sequence[Placed], scans: Sequence[Image]
) -> Array:
    """A mask inherits one or both forms of the scan that it was drawn on, and follows that scan."""
    drawn_on = [peer for peer in peers if header.forms and _has_forms(peer.header, header)]
    for peer in drawn_on:
        if header.agree(peer.affine, header.forms[0]):
            return header.forms[0]
    return drawn_on[0].affine if drawn_on else place(header, stored > 0.5, peers, scans)


def _has_forms(peer: Header, header: Header) -> bool:
    return peer.shape == header.shape and all(
        any(header.agree(form, other) for other in peer.forms) for form in header.forms
    )


def _borrowed(
    header: Header, stored: Array, peers: Sequence[Placed], scans: Sequence[Image]
) -> Array:
    """An array saved without a header lies on the scans of its shape, unless it looks mirrored."""
    affines = [peer.affine for peer in peers if peer.header.shape == header.shape]
    if affines and all(header.agree(affines[0], other) for other in affines):
        across = int(np.abs(affines[0][0, :3]).argmax())
        flip = np.eye(4)
        flip[across, [across, 3]] = -1, header.shape[across] - 1
        as_stored, mirrored = _matches(stored, [affines[0], affines[0] @ flip], scans)
        if as_stored >= mirrored:
            return affines[0]
    return standard_form(header)


def _clear_best(stored: Array, affines: Sequence[Array], scans: Sequence[Image]) -> int | None:
    scores = _matches(stored, affines, scans)
    clear = scores.max() > _CLEAR_RATIO * scores.min() + _CLEAR_GAIN
    return int(scores.argmax()) if clear else None


def _matches(stored: Array, affines: Sequence[Array], scans: Sequence[Image]) -> Array:
    """Mutual information with the scans, within the head: its outline is the same in a mirror."""
    voxels, scores = stored.astype(np.float32), np.zeros(len(affines))
    for scan in scans:
        step = np.ceil(_SAMPLE_MM / nibabel.affines.voxel_sizes(scan.affine) - 0.01).astype(int)
        sample = thinned(scan.voxels, step).astype(np.float32)
        contrast = np.abs(sample - background(sample))
        head = contrast > contrast.mean()
        grid = sample.shape, scan.affine @ np.diag([*step, 1])
        for index, affine in enumerate(affines):
            seen = Image(voxels, affine).on(*grid, order=0)
            scores[index] += mutual_information(sample[head], seen[head], _BINS) / len(scans)
    return scores
