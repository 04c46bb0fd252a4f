"""Converting a picture's stored pixels to the 8-bit sRGB that a viewer shows."""

import io
import itertools
from functools import lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFilter

from rsa_caption.errors import InputError
from rsa_caption.images import cicp
from rsa_caption.images.memory import sample, strips

PROBE_COLOURS = np.array([list(itertools.product(range(0, 256, 51), repeat=3))], dtype=np.uint8)
SRGB_TOLERANCE = 1  # levels, on average: the many sRGB profiles differ by their rounding

# For the background of a transparent picture.
WHITE = (255, 255, 255)
GREY = (96, 96, 96)  # shows white artwork, and any black beside it

CLEAR = 16  # an opacity below this, of 255, shows nothing
PALE = 225  # a brightness above this hardly shows on white
# Both are needed: a white mug with a dark edge shows on white, and so does a dark coat with a
# white fringe.
PALE_SHARE_OF_OUTLINE = 0.4
PALE_SHARE_OF_AREA = 0.1


def in_srgb(picture: Image.Image) -> Image.Image:
    """Convert to 8-bit sRGB with no transparency. A picture that needs no change is not copied."""
    if picture.mode == "F":
        raise InputError("the scale of floating-point pixels is unclear: convert them to 8 bits")
    # Pillow reduces deep colour to 8 bits, but not deep grey.
    grey_bits = _bits_in_use(picture) if picture.mode.startswith("I") else None
    to_srgb = _colour_conversion(picture)
    is_transparent = picture.has_transparency_data
    if picture.mode == "RGB" and not to_srgb and not is_transparent:
        return picture

    def convert(part: Image.Image) -> tuple[Image.Image, Image.Image | None]:
        """The part's colours in sRGB, and its opacity."""
        if grey_bits:
            part = _to_8_bits(part, grey_bits)
        opacity = None
        if is_transparent:
            part = part.convert("RGBA")
            opacity = part.getchannel("A")
        return to_srgb(part) if to_srgb else part.convert("RGB"), opacity

    shown = Image.new("RGB", picture.size, _background(*convert(sample(picture))))
    for top, strip in strips(picture):
        colours, opacity = convert(strip)
        shown.paste(colours, (0, top), opacity)
    return shown


def _background(colours: Image.Image, opacity: Image.Image | None) -> tuple[int, int, int]:
    """The background is white, or grey if much of the artwork would be invisible on white."""
    if opacity is None:
        return WHITE
    is_drawn = np.asarray(opacity) >= CLEAR
    is_near_clear = np.asarray(opacity.filter(ImageFilter.MinFilter(3))) < CLEAR
    is_outline = is_drawn & is_near_clear
    if not is_outline.any():
        return WHITE
    is_pale = np.asarray(colours.convert("L")) > PALE
    has_pale_outline = is_pale[is_outline].mean() >= PALE_SHARE_OF_OUTLINE
    has_pale_area = is_pale[is_drawn].mean() >= PALE_SHARE_OF_AREA
    return GREY if has_pale_outline and has_pale_area else WHITE


def _bits_in_use(picture: Image.Image) -> int:
    """Guess a grey picture's bit depth from its values: Pillow's 32-bit mode holds any depth."""
    if picture.mode != "I" or picture.format == "PPM":
        return 16
    lowest, highest = np.array(picture.getextrema())
    sample_format = getattr(picture, "tag_v2", {}).get(ExifTags.Base.SampleFormat, (1,))
    is_unsigned = picture.format == "TIFF" and sample_format == (1,)
    if is_unsigned and (lowest < 0 or highest >= 1 << 16):  # Pillow reads the top bit as a sign
        return 32
    if highest >= 1 << 16:
        return 31
    return 16 if highest >= 1 << 8 else 8


def _to_8_bits(part: Image.Image, bits: int) -> Image.Image:
    levels = np.asarray(part)
    unsigned = levels.view(np.uint32) if bits == 32 else levels.clip(min=0)
    grey = Image.fromarray((unsigned >> (bits - 8)).astype(np.uint8))
    if "transparency" in part.info:
        grey.putalpha(Image.fromarray(levels != part.info["transparency"]))
    return grey


def _colour_conversion(picture: Image.Image) -> cicp.Conversion | None:
    """The conversion of the picture's colours to sRGB, or None if they are sRGB already."""
    profile = picture.info.get("icc_profile")
    if not isinstance(profile, bytes | None):
        return None
    conversion = cicp.conversion(picture, profile)
    if conversion or not profile:
        return conversion
    channels = "L" if Image.getmodebase(picture.mode) == "L" else "RGB"
    return _from_profile(profile, "CMYK" if picture.mode == "CMYK" else channels)


@lru_cache(maxsize=8)
def _from_profile(profile: bytes, mode: str) -> cicp.Conversion | None:
    """The profile's conversion, or None if it equals sRGB or is broken, as viewers ignore it."""
    srgb = ImageCms.createProfile("sRGB")
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    probe = Image.fromarray(PROBE_COLOURS).convert(mode)
    change = np.asarray(transform.apply(probe), dtype=int) - np.asarray(probe.convert("RGB"))
    if np.abs(change).mean() <= SRGB_TOLERANCE:
        return None
    return lambda part: transform.apply(part.convert(mode))
