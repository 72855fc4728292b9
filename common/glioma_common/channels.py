"""The channels of a slice, [channel, left to right, back to front].

First the four sequences (zero where missing), then the tumour mask, then each pixel's place in
the head: its distance from the midline, and how far forward it lies.
"""

from glioma_common.tasks import SEQUENCES

IMAGES = slice(0, len(SEQUENCES))
MASK = slice(IMAGES.stop, IMAGES.stop + 1)
PLACE = slice(MASK.stop, MASK.stop + 2)
CHANNELS = PLACE.stop
