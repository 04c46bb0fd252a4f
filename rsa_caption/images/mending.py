"""Files that Pillow refuses although all of their pixels are there.

Pillow's own switch for these belongs to the whole process, and lets files through that are
really cut. So the file's bytes are mended in memory instead.
"""

import io
import re
import zlib
from collections.abc import Iterator
from typing import IO

from PIL import JpegImagePlugin

from rsa_caption.images.memory import BUDGET, checksum

JPEG_SIGNATURE = b"\xff\xd8\xff"
JPEG_END = b"\xff\xd9"
JPEG_SCAN = b"\xff\xda"
# Arbitrary scan data, before and after each of the eight restart markers.
JPEG_FILLER = b"".join(b"\xa5\x3c" * 32 + bytes([0xFF, 0xD0 + n % 8]) for n in range(9))

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"acTL", b"fcTL", b"fdAT"}
PNG_DISPLAY_CHUNKS = {b"cICP", b"iCCP", b"eXIf"}

AVIF_EXIF_ITEM = re.compile(rb"(infe.{8})Exif", re.DOTALL)


def mended(file: IO[bytes]) -> Iterator[bytes]:
    """The file's bytes after each repair of a harmless fault that is worth trying."""
    file.seek(0)
    start = file.read(12)
    if start.startswith(JPEG_SIGNATURE):
        content = (start + file.read()).removesuffix(b"\xff")  # half of the end marker
        if _lacks_only_its_end(content):
            yield content + JPEG_END
    elif start.startswith(PNG_SIGNATURE):
        content = start + file.read()
        yield _png_keeping(PNG_DISPLAY_CHUNKS, content)
        yield _png_keeping(PNG_DISPLAY_CHUNKS - {b"iCCP"}, content)  # a profile may be too long
    elif start.endswith(b"ftypavif"):
        # A decoder skips an item of unknown type. AVIF keeps its orientation outside EXIF.
        yield AVIF_EXIF_ITEM.sub(rb"\1skip", start + file.read(), count=1)


def _lacks_only_its_end(jpeg: bytes) -> bool:
    """False if the JPEG is truncated, so that padding alters its pixels."""
    header = JpegImagePlugin.JpegImageFile(io.BytesIO(jpeg + JPEG_END))
    if header.info.get("progressive") and not _has_every_scan(jpeg, header.layers):
        return False
    with BUDGET.reserve(header.width * header.height):
        return _jpeg_checksum(jpeg + JPEG_END) == _jpeg_checksum(jpeg + JPEG_FILLER + JPEG_END)


def _jpeg_checksum(content: bytes) -> int:
    return checksum(JpegImagePlugin.JpegImageFile(io.BytesIO(content)))


def _has_every_scan(content: bytes, components: int) -> bool:
    """Whether a progressive JPEG's scans reach the last bit of each component's coefficients."""
    finished: set[tuple[int, int]] = set()
    for marker in re.finditer(JPEG_SCAN, content):
        length = int.from_bytes(content[marker.end() : marker.end() + 2])
        header = content[marker.end() + 2 : marker.end() + length]
        if len(header) < 6 or len(header) != 4 + 2 * header[0]:
            continue  # the marker's bytes, met by chance in metadata
        first, last, bit_positions = header[-3:]
        if bit_positions & 0x0F == 0:
            for component in header[1:-3:2]:
                finished.update((component, index) for index in range(first, last + 1))
    return len(finished) >= 64 * components


def _png_keeping(metadata: set[bytes], png: bytes) -> bytes:
    """The PNG with its pixels, and only those kinds of metadata whose checksum is right."""
    kept = []
    start = len(PNG_SIGNATURE)
    while start < len(png):
        end = start + 12 + int.from_bytes(png[start : start + 4])
        chunk = memoryview(png)[start:end]  # its length, kind, data and checksum
        kind = bytes(chunk[4:8])
        is_sound = zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])
        if kind in PNG_PIXEL_CHUNKS or (kind in metadata and is_sound):
            kept.append(chunk)
        start = end
    return b"".join([PNG_SIGNATURE, *kept])
