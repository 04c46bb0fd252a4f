"""Selections and agents, written for people or for programs."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rsa_caption.attributes.selection import Selection
from rsa_caption.attributes.tabular import Agent
from rsa_caption.attributes.trials import Message
from rsa_caption.io.outputs import emit
from rsa_caption.io.records import JSON_FORMATS, as_json_records, as_spreadsheet, as_utf8
from rsa_caption.io.text import aligned

VERSION = 1


def write_agents(agents: Iterable[Agent]) -> None:
    """As JSON Lines, to standard output. The probabilities are [referent][message]."""
    columns = ("agent", "referents", "messages", "probabilities", "version")
    rows = [(a.name, a.referents, a.messages, a.probs.tolist(), VERSION) for a in agents]
    emit(_content(columns, rows, "jsonl"), None, "agents")


def write_selections(selections: Sequence[Selection], format_: str, output: Path | None) -> None:
    """As a table for people, as JSON, or for a spreadsheet."""
    columns = ("name", "attributes", "distinct", "confusable", "version")
    rows = [(s.name, s.attributes, s.distinct, s.confusable, VERSION) for s in selections]
    if format_ == "table":
        emit(as_utf8(_selection_table(selections)), output, "selections")
    else:
        emit(_content(columns, rows, format_), output, "selections")


def write_predictions(by_id: Mapping[str, Message], format_: str, output: Path) -> None:
    """TUNA trials' ids and predicted messages, as JSON or for a spreadsheet."""
    emit(_content(("id", "prediction"), by_id.items(), format_), output, "predictions")


def _content(columns: Sequence[str], rows: Iterable[Sequence[object]], format_: str) -> bytes:
    """In a spreadsheet, a message's attributes share one cell."""
    if format_ in JSON_FORMATS:
        return as_json_records([dict(zip(columns, row, strict=True)) for row in rows], format_)
    cells = (["; ".join(each) if isinstance(each, tuple) else each for each in row] for row in rows)
    return as_spreadsheet([dict(zip(columns, row, strict=True)) for row in cells], columns, format_)


def _selection_table(selections: Sequence[Selection]) -> str:
    all_distinct = all(selection.distinct for selection in selections)
    rows = [["name", "attributes", "" if all_distinct else "note"]]
    for selection in selections:
        note = "" if selection.distinct else f"fits {selection.confusable} more"
        rows.append([selection.name, ", ".join(selection.attributes), note])
    return aligned(rows, text_columns=3) + "\n"
