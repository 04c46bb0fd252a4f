"""Reading and writing descriptions with ExifTool, an external program.

ExifTool reads much into its arguments, so it is given no user's text as it is. It works on copies
that have numbers for names, and each character of a value is written as an HTML character code.
"""

import json
import shutil
import subprocess
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from rsa_caption.errors import InputError

ALT_TEXT = "XMP-iptcCore:AltTextAccessibility"
IPTC_CAPTION = "IPTC:Caption-Abstract"
DESCRIPTIONS = (  # the first is the one to write, and the others are older places for it
    "XMP-dc:Description",
    "XMP-tiff:ImageDescription",
    IPTC_CAPTION,
    "IFD0:ImageDescription",
)
MEDIA_TYPE = "File:MIMEType"
SIDECAR = ".xmp"

# A checksum of IPTC says that XMP is as new as it. It is renewed only if it was right before.
RENEW_IPTC_DIGEST = ("-Photoshop:IPTCDigest-=old", "-Photoshop:IPTCDigest=new")

Tags = dict[str, str]
Changes = dict[str, str | None]  # None deletes the tag


class ExifTool:
    """Works on copies of files, which it keeps in `folder`. They go by the originals' paths."""

    def __init__(self, folder: Path) -> None:
        program = shutil.which("exiftool")
        if program is None:
            raise InputError(
                "photos' metadata needs the program ExifTool: install libimage-exiftool-perl "
                "(Debian, Ubuntu) or exiftool (Homebrew), or get it from exiftool.org"
            )
        self._program = program
        self._folder = folder
        self.copies: dict[Path, Path] = {}

    def copy(self, file: Path) -> None:
        """ExifTool tells a picture's format by its content, and a sidecar's by its name."""
        suffix = SIDECAR if file.suffix.lower() == SIDECAR else ""
        copy = self._folder / f"{len(self.copies)}{suffix}"
        self.copies[file] = shutil.copyfile(file, copy)

    def read(self, files: Collection[Path]) -> dict[Path, Tags]:
        """The alt text and the descriptions that each copy has, and its media type."""
        if not files:
            return {}
        by_name = {self.copies[file].name: file for file in files}
        tags = [f"-{tag}" for tag in (ALT_TEXT, *DESCRIPTIONS, MEDIA_TYPE)]
        done = self._run(["-json", "-G1", *tags, *by_name])
        try:
            found = json.loads(done.stdout, parse_int=str, parse_float=str)
        except ValueError:
            raise InputError(f"ExifTool failed: {done.stderr.strip()}") from None
        return {
            by_name[each["SourceFile"]]: {tag: str(value) for tag, value in each.items()}
            for each in found
        }

    def write(self, changes: Mapping[Path, Changes]) -> dict[Path, str]:
        """Change the copies. Returns why, for each that does not then hold its texts."""
        arguments = []
        for file, tags in changes.items():
            arguments += [_assignment(tag, text) for tag, text in tags.items()]
            arguments += RENEW_IPTC_DIGEST if IPTC_CAPTION in tags else ()
            arguments += ["-escapeHTML", "-overwrite_original", self.copies[file].name, "-execute"]
        lines = (line.rpartition(" - ") for line in self._run(arguments).stderr.splitlines())
        remarks = {name: remark.removeprefix("Error: ") for remark, _, name in lines}
        return {
            file: remarks.get(self.copies[file].name, "ExifTool did not store the text")
            for file, held in self.read(changes).items()
            if any(held.get(tag) != text for tag, text in changes[file].items())
        }

    def _run(self, arguments: Sequence[str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self._program, "-@", "-"],
            input="\n".join(arguments),
            cwd=self._folder,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )


def _assignment(tag: str, text: str | None) -> str:
    """Without a language, an XMP tag would lose its translations. `^=` may write an empty text."""
    name = f"{tag}-x-default" if tag.startswith("XMP") else tag
    if text is None:
        return f"-{name}="
    return f"-{name}^=" + "".join(f"&#{ord(character)};" for character in text)
