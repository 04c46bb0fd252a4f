"""The user's table as it lies in its file, so that a copy can differ in a few cells alone."""

from rsa_caption.collection.export import text_cells
from rsa_caption.collection.export.text_cells import Changes
from rsa_caption.datasets.photo_table import PhotoTable, TableSource
from rsa_caption.errors import InputError
from rsa_caption.io.files import read_bytes
from rsa_caption.io.lists import parse_list
from rsa_caption.io.rows import MAX_LIST_BYTES


class UserTable(PhotoTable):
    """A table of photos that keeps its file's content."""

    def __init__(self, source: TableSource) -> None:
        self.path = source.path
        self._content = read_bytes(self.path, MAX_LIST_BYTES)
        self._file = parse_list(self._content, self.path)
        if self._file.holds_json:
            raise InputError(f"{self.path} is JSON: use --plain")
        super().__init__(self._file, source)

    @property
    def is_workbook(self) -> bool:
        return self._file.sheets is not None

    def changed(self, changes: Changes) -> bytes:
        """The file's content with these cells."""
        if self._file.sheets is None:
            return self._encoded(text_cells.with_cells(self._file.text, self.reading, changes))
        from rsa_caption.collection.export import workbook_cells  # openpyxl is slow to import

        sheet = next(each for each in self._file.sheets if each.name == self.reading)
        return workbook_cells.with_cells(self._content, sheet, changes)

    def _encoded(self, text: str) -> bytes:
        codec, mark = self._file.encoding
        if (mark + self._file.text).encode(codec, errors="replace") != self._content:
            raise InputError(f"{self.path} mixes encodings: save it as UTF-8, and export again")
        try:
            return (mark + text).encode(codec)
        except UnicodeEncodeError as error:
            raise InputError(
                f"{self.path} is in the encoding {codec}, which lacks the character "
                f"{error.object[error.start]!r}: save it as UTF-8, and export again"
            ) from None
