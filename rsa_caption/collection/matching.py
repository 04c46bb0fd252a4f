"""Which row is which, after a spreadsheet has sorted and retyped them, or their table changed."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeVar

from rsa_caption.io.names import composed
from rsa_caption.io.records import as_typed
from rsa_caption.io.tables import caseless
from rsa_caption.io.text import printable

Key = TypeVar("Key")
Item = TypeVar("Item")
Cells = Mapping[str, object]

COMMON = 50  # rows of one photo: a value that more of them share tells none apart
NUMBER = re.compile(r"[-+]?\d{1,30}(?:[.,]\d{0,30})?(?:e[-+]?\d{1,2})?")
DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(?:[ t][\d:.]{3,15}(?: ?[ap]m)?)?")
SHOWN_DIGITS = 1e-5  # a spreadsheet saves a long number as 1.23457E+12


def pair_up(
    new: Mapping[int, Item],
    old: Mapping[str, Item],
    signs: Sequence[Callable[[Item], Hashable]],
    cells_of: Callable[[Item], Cells],
) -> dict[int, str]:
    """Pair new rows with old rows that have the same sign of their photo. Each is tried in turn.

    Of one photo's rows, those with the most cells in common pair first, and the rest in order.
    """
    pairs: dict[int, str] = {}
    for sign_of in signs:
        old_by_sign = _by_sign(old, sign_of, skipped=set(pairs.values()))
        for sign, news in _by_sign(new, sign_of, skipped=set(pairs)).items():
            olds = old_by_sign.get(sign, [])
            if len(news) == len(olds) == 1:
                pairs[news[0]] = olds[0]
            elif olds:
                new_cells = [cells_of(new[key]) for key in news]
                alike = _most_alike(new_cells, [cells_of(old[key]) for key in olds])
                pairs |= {news[position]: olds[other] for position, other in alike.items()}
    return pairs


def as_saved(text: object) -> str:
    """Equal for a text and what any of our formats gives back for it."""
    lines = as_typed(str(text)).strip().replace("\r\n", "\n")
    return printable(composed(lines))


def is_same_text(found: object, written: object) -> bool:
    """Whether `found` is what we wrote. An encoding that lacks a character saves "?" for it."""
    if found == written:
        return True
    theirs = as_saved(found)
    ours = as_saved(written)
    return len(theirs) == len(ours) and all(
        their == our or (their == "?" and not our.isascii())
        for their, our in zip(theirs, ours, strict=True)
    )


def is_same_cell(found: object, written: object) -> bool:
    """As `is_same_text`, where a spreadsheet may have retyped a number, a date or TRUE."""
    if is_same_text(found, written):
        return True
    theirs = _value(found)
    ours = _value(written)
    if isinstance(theirs, float) and isinstance(ours, float):
        is_rounded = "e" in str(found).lower()
        return math.isclose(theirs, ours, rel_tol=SHOWN_DIGITS if is_rounded else 0)
    return theirs == ours or all(DATE.fullmatch(str(each)) for each in (theirs, ours))


def _value(cell: object) -> str | float:
    text = caseless(as_saved(cell))
    return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else text


def _by_sign(
    rows: Mapping[Key, Item], sign_of: Callable[[Item], Hashable], skipped: set[Key]
) -> dict[Hashable, list[Key]]:
    keys = defaultdict(list)
    for key, row in rows.items():
        if key not in skipped and (sign := sign_of(row)):
            keys[sign].append(key)
    return keys


def _marks(cells: Cells) -> set[Hashable]:
    """Each cell as it is spelt and by its value, so that 007 is nearer to 007 than 7 is."""
    spelt = [(name, "spelt", str(cell)) for name, cell in cells.items()]
    values = [(name, "value", _value(cell)) for name, cell in cells.items()]
    return {*spelt, *values, frozenset(values)}


def _most_alike(new: Sequence[Cells], old: Sequence[Cells]) -> dict[int, int]:
    holders = defaultdict(list)
    for position, cells in enumerate(old):
        for mark in _marks(cells):
            holders[mark].append(position)
    in_common = Counter[tuple[int, int]]()
    for position, cells in enumerate(new):
        for mark in _marks(cells):
            if len(holders[mark]) <= COMMON:
                in_common.update((position, holder) for holder in holders[mark])

    pairs: dict[int, int] = {}
    free = dict.fromkeys(range(len(old)))
    for position, holder in sorted(in_common, key=lambda pair: (-in_common[pair], pair)):
        if position not in pairs and holder in free:
            pairs[position] = holder
            del free[holder]
    unpaired = [position for position in range(len(new)) if position not in pairs]
    return pairs | dict(zip(unpaired, free, strict=False))
