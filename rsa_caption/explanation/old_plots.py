"""The plots of the first release, which kept no ledger of its files. These values never change."""

import struct

PNG_SIZE = struct.pack(">II", 1210, 770)  # as its header holds it
SVG_MARKS = (b"<dc:title>Matplotlib", b"<!-- belief, by the frames' colours -->")


def is_old_plot(content: bytes) -> bool:
    """Whether it is such a PNG or SVG. Nothing tells its PDF from another of Matplotlib's."""
    if content.startswith(b"\x89PNG"):
        is_whole = content.endswith(b"IEND\xaeB`\x82")
        return is_whole and content[16:24] == PNG_SIZE and b"Software\0Matplotlib" in content
    is_as_written = content.rstrip().endswith(b"</svg>") and b"inkscape" not in content
    return is_as_written and all(mark in content for mark in SVG_MARKS)
