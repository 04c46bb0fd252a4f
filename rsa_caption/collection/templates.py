"""--template and --prompt, in which {COLUMN} stands for a cell of the photo's row."""

import re
from functools import cache, partial

from rsa_caption.datasets.photo_table import column_number
from rsa_caption.errors import InputError
from rsa_caption.io.tables import Columns, heading_of
from rsa_caption.pipeline.context import Frame

CAPTION = "caption"
IN_TEMPLATE = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")
IN_PROMPT = re.compile(r"\{\{([^{}]*)\}\}|\{([^{}]*)\}")
LEAST_ROOM = 10  # characters


class Templates:
    """The template and the prompt, for a table whose rows have the headings of `cells`."""

    def __init__(
        self, cells: Columns = (), template: str | None = None, prompt: str | None = None
    ) -> None:
        self.template = template
        self.typed_prompt = prompt
        self._headings = [heading for heading, _ in cells]
        self._number_of = cache(partial(column_number, self._headings))
        self._around = Frame() if template is None else self._split(template)

    @property
    def columns(self) -> set[str]:
        """The headings that the template or the prompt names."""
        texts = f"{self.template or ''} {self.typed_prompt or ''}"
        numbers = (self._number_of(name) for name in IN_TEMPLATE.findall(texts) if name)
        return {self._headings[number] for number in numbers if number is not None}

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

        filled = self.typed_prompt and IN_PROMPT.sub(fill, self.typed_prompt)
        return None if filled == self.typed_prompt else filled

    def _split(self, template: str) -> Frame:
        captions = []
        for match in IN_TEMPLATE.finditer(template):
            if match[1] is None:
                continue
            if heading_of(match[1]) == CAPTION:
                captions.append(match)
            elif not match[1] or self._number_of(match[1]) is None:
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
        number = self._number_of(name) if name else None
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
