"""Two ways to name a photo: by the bytes of its file, and by the picture that it shows."""

import hashlib
import os

from rsa_caption.images.pictures import reading
from rsa_caption.images.regions import split_region

LEAST_SIDE = 256  # pixels: a large JPEG is decoded at a reduced size, which is much quicker


def file_digest(image: str | os.PathLike[str]) -> str | None:
    """The SHA-256 of a file's bytes, and of the region if one is named. None if it is no file."""
    path, region = split_region(image)
    try:
        if not path.is_file():  # a pipe can be read only once
            return None
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):  # reading the picture reports it
        return None
    if region:
        return hashlib.sha256(ascii((digest, region)).encode()).hexdigest()
    return digest


def picture_digest(image: str | os.PathLike[str]) -> str:
    """The SHA-256 of the upright sRGB pixels that a viewer shows. Tags do not change it."""
    with reading(image, LEAST_SIDE) as shown:
        digest = hashlib.sha256(ascii(shown.full_size).encode())
        digest.update(shown.picture.tobytes())
    return digest.hexdigest()
