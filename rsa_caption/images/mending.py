"""Files that Pillow refuses although all of their pixels are there.

Pillow's own switch for these belongs to the whole process, and lets files through that are
really cut. So the file's bytes are mended in memory instead.
"""

import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from PIL import JpegImagePlugin, PngImagePlugin

from rsa_caption.images.budget import BUDGET
from rsa_caption.images.strips import checksum

JPEG_SIGNATURE = b"\xff\xd8\xff"
JPEG_END = b"\xff\xd9"
JPEG_SCAN = b"\xff\xda"
# Arbitrary scan data, before and after each of the eight restart markers.
JPEG_FILLER = b"".join(b"\xa5\x3c" * 32 + bytes([0xFF, 0xD0 + n % 8]) for n in range(9))

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"acTL", b"fcTL", b"fdAT"}
PNG_DISPLAY_CHUNKS = {b"cICP", b"iCCP", b"eXIf"}

AVIF_EXIF_ITEM = re.compile(rb"(infe.{8})Exif", re.DOTALL)


def mended(path: Path) -> bytes | None:
    """The file's bytes with known harmless faults repaired, or None if no repair applies."""
    with path.open("rb") as file:
        start = file.read(12)
    if start.startswith(JPEG_SIGNATURE):
        return _jpeg_with_end_marker(path.read_bytes())
    if start.startswith(PNG_SIGNATURE):
        return _png_without_metadata(path.read_bytes())
    if start.endswith(b"ftypavif"):
        # A decoder skips an item of unknown type. AVIF keeps its orientation outside EXIF.
        return AVIF_EXIF_ITEM.sub(rb"\1skip", path.read_bytes(), count=1)
    return None


def _jpeg_with_end_marker(content: bytes) -> bytes | None:
    """Add a missing end marker. None if the JPEG is truncated, so that padding alters pixels."""
    content = content.removesuffix(b"\xff")  # half of the marker
    ended = content + JPEG_END
    header = JpegImagePlugin.JpegImageFile(io.BytesIO(ended))
    if header.info.get("progressive") and not _has_every_scan(content, header.layers):
        return None
    with BUDGET.reserve(header.width * header.height):
        is_whole = _jpeg_checksum(ended) == _jpeg_checksum(content + JPEG_FILLER + JPEG_END)
    return ended if is_whole else None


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


def _png_without_metadata(content: bytes) -> bytes:
    kept = [
        chunk
        for kind, chunk in _png_chunks(content)
        if kind in PNG_PIXEL_CHUNKS or (kind in PNG_DISPLAY_CHUNKS and _is_sound(kind, chunk))
    ]
    return b"".join([PNG_SIGNATURE, *kept])


def _png_chunks(content: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk's type, and all of its bytes: length, type, data and checksum."""
    start = len(PNG_SIGNATURE)
    while start < len(content):
        end = start + 12 + int.from_bytes(content[start : start + 4])
        yield content[start + 4 : start + 8], memoryview(content)[start:end]
        start = end


def _is_sound(kind: bytes, chunk: memoryview) -> bool:
    """Whether Pillow takes the chunk: its checksum is right, and a profile is not too long."""
    if zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
        return False
    if kind != b"iCCP":
        return True
    _, _, after_name = bytes(chunk[8:-4]).partition(b"\0")
    inflater = zlib.decompressobj()
    try:
        inflater.decompress(after_name[1:], PngImagePlugin.MAX_TEXT_CHUNK)
    except zlib.error:
        return False
    return inflater.eof
