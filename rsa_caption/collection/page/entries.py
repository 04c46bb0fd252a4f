"""Records in the page's order, with what its filters and its search go by."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from rsa_caption.collection.fields import FIELDS, MACHINE, is_reviewed
from rsa_caption.collection.page.search import words_of
from rsa_caption.io.records import Record

PER_PAGE = 20
FILTERS = {  # the name in the address -> the label
    "all": "All",
    "doubtful": "Doubtful",
    "indistinct": "Not distinct",
    "open": "To review",
    "reviewed": "Reviewed",
    "failed": "Failed",
}
SEARCHED = ("image", "group", "caption", "literal", "error")


@dataclass(frozen=True)
class Entry:
    """One record. It may have been through a spreadsheet."""

    id: str
    record: Record

    @property
    def group(self) -> str:
        return str(self.record["group"])

    @property
    def image(self) -> str:
        return str(self.record["image"])

    @property
    def caption(self) -> str:
        return str(self.record.get("caption") or "")

    @property
    def status(self) -> str:
        return str(self.record.get("status") or MACHINE)

    @property
    def columns(self) -> list[tuple[str, str]]:
        """The cells that came from the user's table, or that the user added."""
        cells = ((name, cell) for name, cell in self.record.items() if name not in FIELDS)
        return [(name, str(cell)) for name, cell in cells if cell not in ("", None)]

    def texts(self, field: str) -> list[str]:
        """A field that holds a list."""
        value = self.record.get(field) or []
        return [str(each) for each in value] if isinstance(value, list) else [str(value)]

    @cached_property
    def reasons(self) -> list[str]:
        """The reasons to look at the caption."""
        return list(dict.fromkeys(self.texts("reason") + self.texts("review")))

    @cached_property
    def filters(self) -> tuple[str, ...]:
        """Those that show it."""
        holds = {
            "all": True,
            "doubtful": bool(self.reasons),
            "indistinct": bool(self.record.get("reason")),
            "open": not is_reviewed(self.record),
            "reviewed": is_reviewed(self.record),
            "failed": bool(self.record.get("error")),
        }
        return tuple(name for name in FILTERS if holds[name])

    @cached_property
    def words(self) -> str:
        """All that a search looks through, with a space before each word."""
        texts = [str(self.record.get(field) or "") for field in SEARCHED]
        texts += self.texts("alternatives") + self.reasons
        texts += [cell for _, cell in self.columns]
        return "".join(f" {word}" for word in dict.fromkeys(words_of(" ".join(texts))))


class Entries:
    """The doubtful records, then the failed ones, then the rest.

    The order does not depend on `status`, so a photo stays in its place when it is approved.

    Attributes:
        positions: In that order, by id.
        has_groups: Whether there is more than one group.
    """

    def __init__(self, records: Sequence[Record], ids: Sequence[str]) -> None:
        entries = [Entry(id_, record) for id_, record in zip(ids, records, strict=True)]
        self._ordered = sorted(entries, key=lambda e: (not e.reasons, "failed" not in e.filters))
        self.positions = {entry.id: position for position, entry in enumerate(self._ordered)}
        self._first_of = {(entry.group, entry.image): entry.id for entry in reversed(entries)}
        self.has_groups = len({entry.group for entry in entries}) > 1

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._ordered)

    def put(self, entry: Entry) -> Entry:
        """Put a corrected entry in the place of its old one."""
        self._ordered[self.positions[entry.id]] = entry
        return entry

    def of_image(self, group: str, image: str) -> Entry | None:
        """The first row of that image. One that was only a distractor has none."""
        id_ = self._first_of.get((group, image))
        return None if id_ is None else self._ordered[self.positions[id_]]
