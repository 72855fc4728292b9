"""Pictures that live inside a page."""

import io

from PIL import Image

from glioma_common.pages.render import data_uri


def embedded(picture: Image.Image) -> str:
    # Without subsampling, thin coloured outlines keep their colour.
    picture.convert("RGB").save(buffer := io.BytesIO(), "JPEG", quality=90, subsampling=0)
    return data_uri("image/jpeg", buffer.getvalue())
