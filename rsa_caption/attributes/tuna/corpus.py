"""TUNA trials, from JSON Lines or from the official XML."""

import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rsa_caption.attributes.grids import Spellings
from rsa_caption.attributes.trials import MAX_WORDS, Trial, count_subsets
from rsa_caption.errors import InputError, check_version
from rsa_caption.io.files import json_records, read_text

VERSION = 1
SUFFIXES = (".xml", ".jsonl", ".json")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Item:
    """A trial with its place in the corpus."""

    id: str
    domain: str
    scene: str
    fold: int | None
    trial: Trial
    as_written: dict[str, str]  # each of the target's attributes, as its file spells it


class _Fields(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    target: list[str] = Field(min_length=1)
    description: list[str]
    distractors: list[list[str]] | None = None
    speaker: str | None = None
    scene: str | None = None
    domain: str | None = None
    fold: int | None = None


def list_files(inputs: Sequence[Path]) -> list[Path]:
    """The files, and those at any depth in the folders, each once."""
    files: dict[Path, Path] = {}
    for given in inputs:
        found = [given]
        if given.is_dir():
            found = [p for p in sorted(given.rglob("[!.]*")) if p.suffix.lower() in SUFFIXES]
        files |= {path.resolve(): path for path in found if not path.is_dir()}
    return list(files.values())


def read_corpus(files: Sequence[Path]) -> list[Item]:
    """The singular trials. As in the paper, a description keeps what is true of its target."""
    items = []
    places: dict[str, str] = {}  # where each id was found
    spell = Spellings()
    plural = 0
    trimmed = 0
    for where, record in itertools.chain.from_iterable(map(_records, files)):
        if record is None:
            plural += 1
            continue
        fields = _checked(record, where)
        if fields.id in places:
            raise InputError(f"{where}: trial {fields.id!r} is also in {places[fields.id]}")
        places[fields.id] = where
        item = _item(fields, spell)
        items.append(item)
        if len(item.trial.description or ()) < len(fields.description):
            trimmed += 1
    if plural:
        log.info("plural trials skipped: %d", plural)
    if trimmed:
        log.info("descriptions that lost attributes not true of the target: %d", trimmed)
    if not items:
        raise InputError("found no singular TUNA trials: give XML or JSON Lines files, or a folder")
    return items


def _checked(record: dict[str, Any], where: str) -> _Fields:
    check_version(where, record.get("version", VERSION), VERSION)
    try:
        fields = _Fields.model_validate(record)
    except ValidationError as error:
        field = error.errors()[0]["loc"][0]
        raise InputError(f"{where}: the trial's {field!r} is missing or invalid") from None
    # Some of the paper's models weigh every subset of the target.
    count_subsets(len(set(fields.target)), 1, MAX_WORDS, f"{where}: the target")
    return fields


def _item(fields: _Fields, spell: Spellings) -> Item:
    target = {spell.attribute(attribute): attribute for attribute in fields.target}
    said = [word for word in map(spell.attribute, fields.description) if word in target]
    distractors = [map(spell.attribute, other) for other in fields.distractors or ()]
    speaker = fields.speaker
    scene = fields.scene
    if parts := re.fullmatch(r"(?P<speaker>s\d+)(?P<scene>t\d+)", fields.id, re.IGNORECASE):
        speaker = speaker or parts["speaker"]
        scene = scene or parts["scene"]
    person = any(attribute.casefold() == "type:person" for attribute in target)
    domain = spell(fields.domain or ("people" if person else "furniture")).lower()
    # A scene is laid out anew for each speaker, so positions do not identify it.
    scene = scene or " ".join(sorted(a for a in target if "dimension" not in a.casefold()))
    trial = Trial(list(target), distractors, said, spell(speaker) if speaker else None)
    return Item(fields.id, domain, spell(scene), fields.fold, trial, target)


def _records(path: Path) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """Each trial's place and fields, or None for those of a plural one."""
    text = read_text(path)
    if path.suffix.lower() == ".xml" or text.lstrip().startswith("<"):
        yield str(path), _xml_record(text.lstrip(), path)
    else:
        yield from json_records(text, path)


def _xml_record(text: str, path: Path) -> dict[str, Any] | None:
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not well-formed XML: {error}") from None
    except DefusedXmlException:
        raise InputError(f"{path} declares XML entities, which are not read") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].upper()
        element.attrib = {name.upper(): value for name, value in element.attrib.items()}
    entities = root.findall("DOMAIN//ENTITY")
    said = root.findall("ATTRIBUTE-SET")
    targets = [e for e in entities if e.get("TYPE", "").strip().lower() == "target"]
    if len(targets) > 1:
        return None
    if not targets or not said:
        missing = "ATTRIBUTE-SET" if targets else "target ENTITY in a DOMAIN"
        raise InputError(f"{path} is not a TUNA trial: it has no {missing}")
    return {
        "id": root.get("ID") or path.stem,
        "domain": root.get("DOMAIN"),
        "target": _attributes(targets[0], path),
        "distractors": [_attributes(e, path) for e in entities if e is not targets[0]],
        "description": _attributes(said[0], path),
    }


def _attributes(parent: Element, path: Path) -> list[str]:
    pairs = [(element.get("NAME"), element.get("VALUE")) for element in parent.iter("ATTRIBUTE")]
    if not all(name for name, _ in pairs):
        raise InputError(f"{path} has an ATTRIBUTE without a NAME")
    return [":".join(filter(None, pair)) for pair in pairs]
