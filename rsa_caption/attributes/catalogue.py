"""The user's own objects, and examples of how people describe them."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rsa_caption.attributes.grids import Spellings, folded, read_grid
from rsa_caption.attributes.trials import Referent, Trial, as_referent, type_of
from rsa_caption.attributes.values import is_placeholder, same_value
from rsa_caption.errors import InputError
from rsa_caption.io.lists import read_list
from rsa_caption.io.tables import read_table

IDENTIFIERS = ("name", "id", "sku")  # never attributes, since any of them singles an object out
NAME_HEADINGS = (*IDENTIFIERS, "object", "item", "product", "product name", "title", "referent")
SAID_HEADINGS = ("attributes", "description", "message", "said")
NEAREST = 9  # distractors for a learned model
MAX_GROUP = 20_000
MANY = 10  # objects; among fewer, an ordinary column may well differ for each

log = logging.getLogger(__name__)


class Catalogue:
    """Named objects, each a set of attributes. Each is told from the others of its group."""

    def __init__(
        self, objects: Mapping[str, Iterable[str]], groups: Mapping[str, str] | None = None
    ) -> None:
        self.objects = {name: as_referent(attributes) for name, attributes in objects.items()}
        self.groups = {name: (groups or {}).get(name, "") for name in self.objects}
        self._members = defaultdict[str, list[str]](list)  # by group
        holders = defaultdict[tuple[str, str], list[int]](list)  # by group and attribute
        for name, group in self.groups.items():
            for attribute in self.objects[name]:
                holders[group, attribute].append(len(self._members[group]))
            self._members[group].append(name)
        self._holders = {key: np.array(places) for key, places in holders.items()}
        if (largest := max(map(len, self._members.values()), default=0)) > MAX_GROUP:
            raise InputError(
                f"a group has {largest:,} objects, and the limit is {MAX_GROUP:,}: "
                "divide them with a column 'group'"
            )

    @classmethod
    def read(cls, path: str | Path, ignore: Sequence[str] = ()) -> Self:
        """From a table with a row for each object: "red" under "colour" becomes "colour:red"."""
        grid = read_grid(Path(path), NAME_HEADINGS)
        columns = [folded(heading) for heading in grid.headings]
        for name in ignore:
            if folded(name) not in columns:
                raise InputError(f"{path} has no column of attributes {name!r} to ignore")
        skipped = {*map(folded, ignore), *IDENTIFIERS}

        spell = Spellings()
        first_forms: dict[tuple[str, str], str] = {}  # by column and value
        placeholders = Counter[str]()
        objects: dict[str, set[str]] = {}
        groups = {}
        for _, name, cells in grid.rows:
            objects[name] = set()
            for column, heading, cell in zip(columns, grid.headings, cells, strict=True):
                if not cell or column in skipped:
                    continue
                if is_placeholder(cell):
                    placeholders[cell] += 1
                    continue
                value = first_forms.setdefault((column, same_value(cell)), cell)
                if column == "group":
                    groups[name] = spell(value)
                else:
                    objects[name].add(spell.attribute(f"{heading.replace(':', ' ')}:{value}"))
        if placeholders:
            forms = ", ".join(repr(form) for form, _ in placeholders.most_common(5))
            log.warning("note: %d cell(s) count as empty: %s", placeholders.total(), forms)
        _note_oddities(objects)
        return cls(objects, groups)

    def overlap(self, name: str) -> NDArray[np.bool_]:
        """[member, attribute]: which of the object's sorted attributes each of its group has."""
        group = self.groups[name]
        attributes = sorted(self.objects[name])
        holds = np.zeros((len(attributes), len(self._members[group])), dtype=bool)
        for number, attribute in enumerate(attributes):
            holds[number, self._holders[group, attribute]] = True
        return holds.T

    def trial(
        self, name: str, description: Iterable[str] | None = None, speaker: str | None = None
    ) -> Trial:
        """The object among the nine of its group that share most attributes with it."""
        if name not in self.objects:
            raise InputError(f"the catalogue has no object {name!r}")
        shared = self.overlap(name).sum(axis=1)
        members = self._members[self.groups[name]]
        shared[members.index(name)] = -1
        nearest = np.argsort(-shared.astype(np.int16), kind="stable")[:-1][:NEAREST]
        others = [self.objects[members[place]] for place in nearest]
        return Trial(self.objects[name], others, description, speaker)

    def read_examples(self, path: str | Path) -> list[Trial]:
        """Trials from a table with the columns name, attributes and, optionally, speaker."""
        names = {folded(name): name for name in self.objects}
        required = {"name": NAME_HEADINGS, "attributes": SAID_HEADINGS}
        spell = Spellings()
        trials = []
        for row in read_table(read_list(Path(path)), required, {"speaker": ["speaker"]}):
            where = f"{path}, line {row.line}"
            name = names.get(folded(row.cells["name"]))
            if name is None:
                raise InputError(f"{where}: the catalogue has no object {row.cells['name']!r}")
            said = _attributes_meant(row.cells["attributes"], self.objects[name], where)
            speaker = spell(row.cells.get("speaker", "")) or None
            trials.append(self.trial(name, said, speaker))
        if not trials:
            raise InputError(f"{path} has no rows under its header")
        return trials


def _note_oddities(objects: Mapping[str, set[str]]) -> None:
    if bare := [name for name, attributes in objects.items() if not attributes]:
        log.warning("note: objects with no attributes: %d, such as %r", len(bare), bare[0])
    for name, values in sorted(Counter(map(type_of, set().union(*objects.values()))).items()):
        if values == len(objects) >= MANY:
            log.warning("note: %r differs for every object, so it alone singles each out", name)


def _attributes_meant(text: str, target: Referent, where: str) -> list[str]:
    """Each is written as its value, its column, or both. The longest known phrase is taken."""
    meanings = defaultdict(set)
    for attribute in target:
        for form in (attribute, type_of(attribute), attribute.partition(":")[2]):
            meanings[_tokens(form)].add(attribute)
    tokens = _tokens(text)
    if not tokens:
        raise InputError(f"{where}: no attributes are given")

    said = []
    start = 0
    while start < len(tokens):
        phrases = [each for each in meanings if each and tokens[start : start + len(each)] == each]
        if not phrases:
            listed = ", ".join(map(repr, sorted(target)))
            raise InputError(
                f"{where}: {tokens[start]!r} is none of this object's attributes: {listed}"
            )
        phrase = max(phrases, key=len)
        options = sorted(meanings[phrase])
        if len(options) > 1:
            either = " or ".join(map(repr, options))
            raise InputError(f"{where}: {' '.join(phrase)!r} is ambiguous; write {either}")
        said += options
        start += len(phrase)
    return said


def _tokens(text: str) -> tuple[str, ...]:
    return tuple(map(same_value, re.findall(r"[^\s,;|:=]+", folded(text))))
