"""Selections and agents, written for people or for programs."""

import csv
import io
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from rsa_caption.attributes.printing import aligned
from rsa_caption.attributes.selection import Selection
from rsa_caption.attributes.tabular import Agent
from rsa_caption.collection.writers import STANDARD_OUTPUT, Record, _cell, write
from rsa_caption.files import write_atomically

VERSION = 1
COLUMNS = ("name", "attributes", "distinct", "confusable", "version")


def agent_record(agent: Agent) -> Record:
    """Its probabilities are [referent][message]."""
    labels = {"agent": agent.name, "referents": agent.referents, "messages": agent.messages}
    return labels | {"probabilities": agent.probs.tolist(), "version": VERSION}


def write_selections(selections: Sequence[Selection], format_: str, output: Path | None) -> None:
    """As a table, JSON Lines or CSV."""
    records = [
        dict(zip(COLUMNS, (s.name, s.attributes, s.distinct, s.confusable, VERSION), strict=True))
        for s in selections
    ]
    if format_ == "jsonl":
        write(records, format_, output)
    elif format_ == "csv":
        _emit(("\ufeff" if output else "") + _csv(records), output)  # Excel needs the mark
    else:
        rows = [
            (s.name, ", ".join(s.attributes), "" if s.distinct else f"fits {s.confusable} more")
            for s in selections
        ]
        head = ("name", "attributes", "note" if any(note for _, _, note in rows) else "")
        _emit(aligned([head, *rows], text_columns=3) + "\n", output)


def _csv(records: Iterable[Record]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for record in records:
        joined = record | {"attributes": "; ".join(record["attributes"])}
        writer.writerow(map(_cell, joined.values()))
    return text.getvalue()


def _emit(text: str, output: Path | None) -> None:
    content = text.encode(errors="backslashreplace")
    if output is None or str(output) in STANDARD_OUTPUT:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    elif output.exists() and not output.is_file():  # a pipe or a device
        output.write_bytes(content)
    else:
        write_atomically(output, content)
