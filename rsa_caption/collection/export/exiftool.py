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
DESCRIPTION = "XMP-dc:Description"
OLDER_DESCRIPTIONS = ("IPTC:Caption-Abstract", "IFD0:ImageDescription")
MEDIA_TYPE = "File:MIMEType"

Tags = dict[str, str]


class ExifTool:
    """Works on the files of one folder, by their names."""

    def __init__(self, folder: Path) -> None:
        program = shutil.which("exiftool")
        if program is None:
            raise InputError(
                "--xmp needs the program ExifTool: install libimage-exiftool-perl (Debian, Ubuntu) "
                "or exiftool (Homebrew), or get it from exiftool.org"
            )
        self._program = program
        self._folder = folder

    def read(self, names: Sequence[str]) -> dict[str, Tags]:
        """The alt text and the descriptions that each file has, and its media type."""
        tags = [f"-{tag}" for tag in (ALT_TEXT, DESCRIPTION, *OLDER_DESCRIPTIONS, MEDIA_TYPE)]
        done = self._run(["-json", "-G1", *tags, *names])
        try:
            found = json.loads(done.stdout, parse_int=str, parse_float=str)
        except ValueError:
            raise InputError(f"ExifTool failed: {done.stderr.strip()}") from None
        return {
            each["SourceFile"]: {tag: str(value) for tag, value in each.items()} for each in found
        }

    def write(self, changes: Mapping[str, Tags]) -> dict[str, str]:
        """Change the files in place. Returns what ExifTool said of each that it remarked on."""
        arguments = []
        for name, tags in changes.items():
            # Without a language, the tag's translations would be deleted.
            arguments += [f"-{tag}-x-default={_as_codes(text)}" for tag, text in tags.items()]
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


def _as_codes(text: str) -> str:
    return "".join(f"&#{ord(character)};" for character in text)
