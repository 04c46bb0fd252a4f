"""One page of the entries that a filter and a search leave. `source.js` does this for a report."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from rsa_caption.collection.page.entries import PER_PAGE, Entries, Entry
from rsa_caption.collection.page.search import words_of


@dataclass(frozen=True)
class Query:
    """The state that the page keeps in its address.

    Attributes:
        show: The name of a filter.
        find: Each of its words must start a word of the entry.
        page: Counted from 1. With 0, the page of the first entry that is left to review.
        at: An entry's id, which wins over `page`. If it has left the list, the next one stands in.
    """

    show: str = "all"
    find: str = ""
    page: int = 0
    at: str = ""


class Page(NamedTuple):
    """The answer to a query."""

    entries: list[Entry]
    counts: dict[str, int]  # of the search's matches under each filter
    first: int  # how many come before this page
    total: int
    at: str | None  # the id of the entry to start at
    before: str | None  # of the last one on the page before
    after: str | None  # of the first one on the next page


def select(entries: Entries, query: Query) -> Page:
    """The page that the query asks for, or the nearest one that there is."""
    matches = list(entries)
    for word in set(words_of(query.find)):
        start = f" {word}"
        matches = [entry for entry in matches if start in entry.words]
    counts = Counter[str]()
    for filters, count in Counter(entry.filters for entry in matches).items():
        counts.update(dict.fromkeys(filters, count))

    found = [entry for entry in matches if query.show in entry.filters]
    index = _start(found, entries, query)
    first = index - index % PER_PAGE

    def id_at(place: int) -> str | None:
        return found[place].id if 0 <= place < len(found) else None

    return Page(
        entries=found[first : first + PER_PAGE],
        counts=counts,
        first=first,
        total=len(found),
        at=id_at(index),
        before=id_at(first - 1),
        after=id_at(first + PER_PAGE),
    )


def _start(found: list[Entry], entries: Entries, query: Query) -> int:
    last = max(len(found) - 1, 0)
    positions = entries.positions
    if query.at in positions:
        index = bisect_left(found, positions[query.at], key=lambda entry: positions[entry.id])
        return min(index, last)
    if query.page > 0:
        return min(query.page - 1, last // PER_PAGE) * PER_PAGE
    return next((index for index, entry in enumerate(found) if "open" in entry.filters), 0)
