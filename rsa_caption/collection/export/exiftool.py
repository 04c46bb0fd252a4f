"""Reading and writing descriptions with ExifTool, an external program.

ExifTool reads much into its arguments, so it is given no user's text as it is. It works on copies
that have numbers for names, and each character of a value is written as an HTML character code.
"""

import json
import shutil
import subprocess
from collections.abc import Mapping, Sequence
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

# A checksum of IPTC says that XMP is as new as it. It is renewed only if it was right before.
RENEW_IPTC_DIGEST = ("-Photoshop:IPTCDigest-=old", "-Photoshop:IPTCDigest=new")

Tags = dict[str, str]
Changes = dict[str, str | None]  # None deletes the tag


class ExifTool:
    """Works on the files of one folder, by their names."""

    def __init__(self, folder: Path) -> None:
        program = shutil.which("exiftool")
        if program is None:
            raise InputError(
                "photos' metadata needs the program ExifTool: install libimage-exiftool-perl "
                "(Debian, Ubuntu) or exiftool (Homebrew), or get it from exiftool.org"
            )
        self._program = program
        self._folder = folder

    def read(self, names: Sequence[str]) -> dict[str, Tags]:
        """The alt text and the descriptions that each file has, and its media type."""
        tags = [f"-{tag}" for tag in (ALT_TEXT, *DESCRIPTIONS, MEDIA_TYPE)]
        done = self._run(["-json", "-G1", *tags, *names])
        try:
            found = json.loads(done.stdout, parse_int=str, parse_float=str)
        except ValueError:
            raise InputError(f"ExifTool failed: {done.stderr.strip()}") from None
        return {
            each["SourceFile"]: {tag: str(value) for tag, value in each.items()} for each in found
        }

    def write(self, changes: Mapping[str, Changes]) -> dict[str, str]:
        """Change the files in place. Returns what ExifTool said of each that it remarked on."""
        arguments = []
        for name, tags in changes.items():
            arguments += [_assignment(tag, text) for tag, text in tags.items()]
            arguments += RENEW_IPTC_DIGEST if IPTC_CAPTION in tags else ()
            arguments += ["-escapeHTML", "-overwrite_original", name, "-execute"]
        remarks = (line.rpartition(" - ") for line in self._run(arguments).stderr.splitlines())
        return {name: remark.removeprefix("Error: ") for remark, _, name in remarks}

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
