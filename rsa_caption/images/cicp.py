"""HDR and wide-gamut colour that a file declares by the code points of ITU-T H.273.

HEIF and AVIF hold them in an `nclx` box, PNG in a `cICP` chunk, and an ICC profile in a tag.
A gain map is ignored.
"""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rsa_caption.images.strips import sample

Light = NDArray[np.float32]  # [..., channel], linear; 1 is the white of paper

BT709, BT2020, DCI_P3, DISPLAY_P3 = 1, 9, 11, 12  # primaries; sRGB has those of BT.709
LINEAR, PQ, HLG = 8, 16, 18  # transfer functions; viewers show the others as they show sRGB

CHROMATICITIES = {  # x and y of red, green and blue
    BT709: [(0.640, 0.330), (0.300, 0.600), (0.150, 0.060)],
    BT2020: [(0.708, 0.292), (0.170, 0.797), (0.131, 0.046)],
    DCI_P3: [(0.680, 0.320), (0.265, 0.690), (0.150, 0.060)],
    DISPLAY_P3: [(0.680, 0.320), (0.265, 0.690), (0.150, 0.060)],
}
D65 = (0.3127, 0.3290)
WHITE_NITS = 203  # HDR's reference white (ITU-R BT.2408)
HLG_PEAK_NITS = 1000  # of the reference display, whose system gamma is 1.2
KNEE = 0.6  # light up to here is kept as it is, and brighter light is compressed
PEAK_PERCENTILE = 99.5  # the few brighter pixels are clipped

HEADER_BYTES = 1 << 18
IN_HEADER = {  # Pillow does not pass these on
    "PNG": re.compile(rb"\x00\x00\x00\x04cICP(.)(.)", re.DOTALL),
    "AVIF": re.compile(rb"colrnclx\x00(.)\x00(.)", re.DOTALL),
}
IN_PROFILE = re.compile(rb"cicp\x00\x00\x00\x00(.)(.)", re.DOTALL)


class CodePoints(NamedTuple):
    primaries: int
    transfer: int

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)

    @property
    def is_srgb(self) -> bool:
        is_wide = self.primaries in (BT2020, DCI_P3, DISPLAY_P3)
        return not (is_wide or self.is_hdr or self.transfer == LINEAR)


def note_code_points(picture: Image.Image) -> None:
    """Put a PNG's or an AVIF's code points into `picture.info`, as pillow-heif does for HEIF."""
    pattern = IN_HEADER.get(picture.format or "")
    if pattern and (match := pattern.search(_header_of(picture))):
        picture.info["nclx_profile"] = {
            "color_primaries": ord(match[1]),
            "transfer_characteristics": ord(match[2]),
            "matrix_coefficients": 6,
            "full_range_flag": 1,
        }


def code_points_of(picture: Image.Image) -> CodePoints | None:
    """The picture's code points, if it has any."""
    if match := IN_PROFILE.search(picture.info.get("icc_profile") or b""):
        return CodePoints(ord(match[1]), ord(match[2]))
    if nclx := picture.info.get("nclx_profile"):
        return CodePoints(nclx["color_primaries"], nclx["transfer_characteristics"])
    return None


def converter(picture: Image.Image, points: CodePoints) -> Callable[[Image.Image], Image.Image]:
    """A function that turns any part of the picture to sRGB."""
    peak = 1.0
    if points.is_hdr:
        brightest_channel = _light(sample(picture), points).max(axis=-1)
        peak = float(np.percentile(brightest_channel, PEAK_PERCENTILE))

    def convert(part: Image.Image) -> Image.Image:
        return Image.fromarray(_srgb_levels(_tone_mapped(_light(part, points), peak)))

    return convert


def _header_of(picture: Image.Image) -> bytes:
    if file := getattr(picture, "fp", None):  # Pillow lets go of it once the pixels are loaded
        position = file.tell()
        file.seek(0)
        header: bytes = file.read(HEADER_BYTES)
        file.seek(position)
        return header
    name = getattr(picture, "filename", "")
    if not (isinstance(name, str) and Path(name).is_file()):
        return b""
    with Path(name).open("rb") as file:
        return file.read(HEADER_BYTES)


def _light(picture: Image.Image, points: CodePoints) -> Light:
    """Convert the pixels to linear light, in sRGB's primaries."""
    light = _light_by_level(points.transfer)[np.asarray(picture.convert("RGB"))]
    to_xyz = _to_xyz(points.primaries)
    if points.transfer == HLG:  # from the scene's light to the display's (ITU-R BT.2100)
        luminance = light @ to_xyz[1]
        light *= (HLG_PEAK_NITS / WHITE_NITS * luminance**0.2)[..., None]
    to_srgb = np.linalg.solve(_to_xyz(BT709), to_xyz)
    in_srgb: Light = np.maximum(light @ to_srgb.T, 0)
    return in_srgb


@cache
def _light_by_level(transfer: int) -> Light:
    """The linear light of each of the 256 levels, by the formulas of ITU-R BT.2100 and sRGB."""
    signal = np.linspace(0, 1, 256)
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        light = 10_000 / WHITE_NITS * ratio ** (1 / 0.1593017578125)
    elif transfer == HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, bright)
    elif transfer == LINEAR:
        light = signal
    else:
        light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return light.astype(np.float32)


@cache
def _to_xyz(primaries: int) -> NDArray[np.float32]:
    """The matrix from linear RGB to CIE XYZ."""
    chromaticities = [*CHROMATICITIES.get(primaries, CHROMATICITIES[BT709]), D65]
    xyz = np.array([(x / y, 1, (1 - x - y) / y) for x, y in chromaticities], dtype=np.float32)
    colours, white = xyz[:3].T, xyz[3]
    matrix: NDArray[np.float32] = colours * np.linalg.solve(colours, white)
    return matrix


def _tone_mapped(light: Light, peak: float) -> Light:
    """Compress highlights by Reinhard's curve, so that `peak` becomes white and hues stay."""
    if peak <= 1:
        return light
    brightest = np.maximum(light.max(axis=-1, keepdims=True), KNEE)
    excess = (brightest - KNEE) / (1 - KNEE)
    peak_excess = (peak - KNEE) / (1 - KNEE)
    compressed = excess * (1 + excess / peak_excess**2) / (1 + excess)
    mapped: Light = light * (KNEE + (1 - KNEE) * compressed) / brightest
    return mapped


def _srgb_levels(light: Light) -> NDArray[np.uint8]:
    light = np.minimum(light, 1)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    levels: NDArray[np.uint8] = np.rint(255 * signal).astype(np.uint8)
    return levels
