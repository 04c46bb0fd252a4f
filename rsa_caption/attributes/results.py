"""Selections and agents, written for people or for programs."""

from collections.abc import Sequence
from pathlib import Path

from rsa_caption.attributes.selection import Selection
from rsa_caption.attributes.tabular import Agent
from rsa_caption.io.outputs import emit
from rsa_caption.io.records import Record, as_csv, as_jsonl, as_utf8
from rsa_caption.io.text import aligned

VERSION = 1
COLUMNS = ("name", "attributes", "distinct", "confusable", "version")


def agent_record(agent: Agent) -> Record:
    """Its probabilities are [referent][message]."""
    labels = {"agent": agent.name, "referents": agent.referents, "messages": agent.messages}
    return labels | {"probabilities": agent.probs.tolist(), "version": VERSION}


def write_selections(selections: Sequence[Selection], format_: str, output: Path | None) -> None:
    """As a table, JSON Lines or CSV."""
    records: list[Record] = [
        dict(zip(COLUMNS, (s.name, s.attributes, s.distinct, s.confusable, VERSION), strict=True))
        for s in selections
    ]
    if format_ == "jsonl":
        emit(as_jsonl(records), output)
    elif format_ == "csv":
        joined = [record | {"attributes": "; ".join(record["attributes"])} for record in records]
        emit(as_csv(joined, COLUMNS), output)
    else:
        rows = [
            (s.name, ", ".join(s.attributes), "" if s.distinct else f"fits {s.confusable} more")
            for s in selections
        ]
        head = ("name", "attributes", "note" if any(note for _, _, note in rows) else "")
        text = aligned([head, *rows], text_columns=3) + "\n"
        emit(as_utf8(text), output)
