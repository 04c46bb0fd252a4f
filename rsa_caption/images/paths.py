"""Which files of a folder are pictures. This module does not import torch."""

import os
from dataclasses import dataclass, field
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


@dataclass
class FolderContents:
    """A folder's direct entries, sorted by name, without hidden files and system folders."""

    pictures: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    unread: list[Path] = field(default_factory=list)  # pictures in formats that we do not read
    skipped: dict[Path, str] = field(default_factory=dict)  # each with what is wrong with it


def list_folder(folder: Path) -> FolderContents:
    """Classify a folder's entries by their names. No file is opened."""
    contents = FolderContents()
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith(".")]
    for entry in sorted(visible, key=lambda entry: os.path.normcase(entry.name)):
        path = folder / entry.name
        try:
            _add(entry, path, contents)
        except OSError as error:  # links that form a loop, for one
            contents.skipped[path] = f"cannot be followed ({error.strerror})"
    return contents


def list_images(folder: Path) -> list[Path]:
    """The picture files directly in a folder, by name, without hidden ones."""
    return list_folder(folder).pictures


def _add(entry: os.DirEntry[str], path: Path, contents: FolderContents) -> None:
    suffix = path.suffix.lower()
    if entry.is_dir():
        if entry.name.lower() not in SYSTEM_FOLDERS:
            contents.folders.append(path)
    elif suffix in UNREAD_SUFFIXES:
        contents.unread.append(path)
    elif suffix in SUFFIXES:
        # A link to a file that is gone stays in, so that the missing photo counts as failed.
        if entry.is_file() or not path.exists():
            contents.pictures.append(path)
        else:
            contents.skipped[path] = "is not a regular file"
