"""--template and --prompt, in which {COLUMN} stands for a cell of the photo's row."""

import re
from collections.abc import Sequence

from rsa_caption.datasets.groups import Group
from rsa_caption.datasets.photo_table import column_number
from rsa_caption.errors import InputError
from rsa_caption.io.tables import Columns, heading_of
from rsa_caption.pipeline.context import Frame

CAPTION = "caption"
IN_TEMPLATE = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")
IN_PROMPT = re.compile(r"\{\{([^{}]*)\}\}|\{([^{}]*)\}")
LEAST_ROOM = 10  # characters


class Templates:
    """The two texts, for groups whose rows all have the same columns."""

    def __init__(
        self, groups: Sequence[Group], template: str | None = None, prompt: str | None = None
    ) -> None:
        self.template = template
        self._prompt = prompt
        self._headings = [heading for heading, _ in groups[0].members[0].cells]
        self._around = Frame() if template is None else self._split(template)

    def frame(self, cells: Columns) -> Frame:
        """What a row puts around its caption."""
        before = self._filled(self._around.before, cells)
        after = self._filled(self._around.after, cells)
        return Frame(before.lstrip(), after.rstrip())

    def prompt(self, cells: Columns) -> str | None:
        """A row's own prompt, if it has one. Braces around anything but a heading are text."""

        def fill(match: re.Match[str]) -> str:
            cell = self._cell(match[1] or match[2] or "", cells)
            if cell is None:
                return match[0]
            return match[0][1:-1] if match[1] else cell

        filled = self._prompt and IN_PROMPT.sub(fill, self._prompt)
        return None if filled == self._prompt else filled

    def _split(self, template: str) -> Frame:
        captions = []
        for match in IN_TEMPLATE.finditer(template):
            if match[1] is None:
                continue
            if heading_of(match[1]) == CAPTION:
                captions.append(match)
            elif not match[1] or column_number(self._headings, match[1]) is None:
                known = ", ".join(f"{{{name}}}" for name in [CAPTION, *self._headings])
                raise InputError(f"--template: {match[0]} is no column; there is {known:.500}")
        if len(captions) != 1:
            raise InputError('--template must hold {caption} once, as in "{name}: {caption}"')
        return Frame(template[: captions[0].start()], template[captions[0].end() :])

    def _filled(self, text: str, cells: Columns) -> str:
        """Where the cells are empty, the punctuation that would join them on goes too."""

        def fill(match: re.Match[str]) -> str:
            return match[0][0] if match[1] is None else self._cell(match[1], cells) or ""

        filled = IN_TEMPLATE.sub(fill, text)
        values = [fill(match) for match in IN_TEMPLATE.finditer(text) if match[1]]
        is_bare = values and not any(values) and not any(map(str.isalnum, filled))
        return "" if is_bare else filled

    def _cell(self, name: str, cells: Columns) -> str | None:
        number = column_number(self._headings, name) if name else None
        return None if number is None else " ".join(cells[number][1].split())


def check_room(frame: Frame, image: str, max_characters: int | None, prefix: str) -> None:
    """Refuse a frame that leaves too little of the limit for a caption."""
    used = len(frame.before + frame.after)
    least = max(LEAST_ROOM, len(prefix))
    if used and max_characters is not None and used + least > max_characters:
        raise InputError(
            f"--template leaves no room for the caption of {image}: it takes {used} of the "
            f"{max_characters} characters. Shorten it, or give --max-characters {used + least} "
            "or more"
        )
