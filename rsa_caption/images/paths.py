"""Which files of a folder are pictures. This module does not import torch."""

import os
from pathlib import Path

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".pjpeg", ".mpo", ".png", ".apng", ".webp", ".gif"}
    | {".bmp", ".tif", ".tiff", ".avif", ".avifs", ".heic", ".heics", ".heif", ".heifs", ".hif"}
    | {".pbm", ".pgm", ".pnm", ".ppm"}
)
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".gpr", ".iiq"}
    | {".k25", ".kdc", ".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".ori", ".pef", ".raf"}
    | {".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"}
)
# Pictures that a user would miss if they were left out in silence.
UNREAD_SUFFIXES = RAW_SUFFIXES | (
    {".jxl", ".jp2", ".j2c", ".j2k", ".jpf", ".jpx", ".jxr", ".hdp", ".wdp", ".bpg", ".qoi"}
    | {".psb", ".psd", ".xcf", ".kra", ".ora", ".exr", ".hdr", ".pfm", ".dcm", ".fit", ".fits"}
    | {".dds", ".dib", ".icns", ".ico", ".pam", ".pcx", ".pct", ".pict", ".sgi", ".tga"}
    | {".ai", ".emf", ".eps", ".pdf", ".svg", ".svgz", ".wmf"}
)

# Where a NAS or an operating system keeps thumbnails, deleted files and snapshots, in lower case.
# Many more start with a dot.
SYSTEM_FOLDERS = frozenset(
    {"@eadir", "#recycle", "#snapshot", "@tmp", "@sharebin", "@sharesnap"}  # Synology
    | {"@recycle", "@recently-snapshot", "@__thumb", "@transcode"}  # QNAP
    | {"~snapshot", "~snapsht"}  # NetApp
    | {"$recycle.bin", "recycler", "system volume information"}  # Windows
    | {"__macosx", "network trash folder", "temporary items", "backups.backupdb"}  # macOS
    | {"lost+found"}  # Linux
)


def list_folder(folder: str | Path) -> list[os.DirEntry[str]]:
    """A folder's entries, by name, without hidden files and system folders."""
    entries = sorted(os.scandir(folder), key=lambda entry: os.path.normcase(entry.name))
    visible = (entry for entry in entries if not entry.name.startswith("."))
    return [entry for entry in visible if entry.name.lower() not in SYSTEM_FOLDERS]


def list_images(folder: Path) -> list[Path]:
    """The picture files directly in a folder, by name, without hidden ones."""
    paths = map(Path, list_folder(folder))
    return [path for path in paths if path.suffix.lower() in SUFFIXES and path.is_file()]
