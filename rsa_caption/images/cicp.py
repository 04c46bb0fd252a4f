"""HDR and wide-gamut colour that a file declares by the code points of ITU-T H.273.

HEIF and AVIF hold them in an `nclx` box, PNG in a `cICP` chunk, and an ICC profile in a tag.
A gain map is ignored.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rsa_caption.images.memory import sample

Conversion = Callable[[Image.Image], Image.Image]  # of any part of one picture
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


def note_code_points(picture: Image.Image, file: IO[bytes]) -> None:
    """Put the code points of a PNG's or an AVIF's file into `picture.info`."""
    if pattern := IN_HEADER.get(picture.format or ""):
        position = file.tell()
        file.seek(0)
        if match := pattern.search(file.read(HEADER_BYTES)):
            picture.info["code_points"] = ord(match[1]), ord(match[2])
        file.seek(position)


def conversion(picture: Image.Image, profile: bytes | None) -> Conversion | None:
    """The conversion to sRGB that the code points call for. Unless it is HDR, a profile wins."""
    primaries, transfer = picture.info.get("code_points", (BT709, None))
    if match := IN_PROFILE.search(profile or b""):
        primaries, transfer = ord(match[1]), ord(match[2])
    elif nclx := picture.info.get("nclx_profile"):  # from pillow-heif
        primaries, transfer = nclx["color_primaries"], nclx["transfer_characteristics"]

    peak = 1.0
    if transfer in (PQ, HLG):
        brightest_channel = _light(sample(picture), primaries, transfer).max(axis=-1)
        peak = float(np.percentile(brightest_channel, PEAK_PERCENTILE))
    elif profile or not (primaries in (BT2020, DCI_P3, DISPLAY_P3) or transfer == LINEAR):
        return None
    return lambda part: _as_srgb(_tone_mapped(_light(part, primaries, transfer), peak))


def _light(picture: Image.Image, primaries: int, transfer: int) -> Light:
    """Convert the pixels to linear light, in sRGB's primaries."""
    light = _light_by_level(transfer)[np.asarray(picture.convert("RGB"))]
    to_xyz = _to_xyz(primaries)
    if transfer == HLG:  # from the scene's light to the display's (ITU-R BT.2100)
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


def _as_srgb(light: Light) -> Image.Image:
    light = np.minimum(light, 1)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return Image.fromarray(np.rint(255 * signal).astype(np.uint8))
