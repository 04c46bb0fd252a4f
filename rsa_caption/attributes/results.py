"""Selections and agents, written for people or for programs."""

from collections.abc import Sequence
from pathlib import Path

from rsa_caption.attributes.selection import Selection
from rsa_caption.attributes.tabular import Agent
from rsa_caption.io.outputs import emit
from rsa_caption.io.records import JSON_FORMATS, Record, as_json_records, as_spreadsheet, as_utf8
from rsa_caption.io.text import aligned

VERSION = 1
COLUMNS = ("name", "attributes", "distinct", "confusable", "version")


def agent_record(agent: Agent) -> Record:
    """Its probabilities are [referent][message]."""
    labels = {"agent": agent.name, "referents": agent.referents, "messages": agent.messages}
    return labels | {"probabilities": agent.probs.tolist(), "version": VERSION}


def write_selections(selections: Sequence[Selection], format_: str, output: Path | None) -> None:
    """As a table for people, as JSON, or for a spreadsheet."""
    records = [_selection_record(selection) for selection in selections]
    if format_ == "table":
        content = as_utf8(_selection_table(selections))
    elif format_ in JSON_FORMATS:
        content = as_json_records(records, format_)
    else:
        content = as_spreadsheet(_joined(records, "attributes"), COLUMNS, format_)
    emit(content, output, "selections")


def write_predictions(records: Sequence[Record], format_: str, output: Path) -> None:
    """TUNA trials' ids and predicted messages, as JSON or for a spreadsheet."""
    if format_ in JSON_FORMATS:
        content = as_json_records(records, format_)
    else:
        content = as_spreadsheet(_joined(records, "prediction"), ("id", "prediction"), format_)
    emit(content, output, "predictions")


def _selection_record(selection: Selection) -> Record:
    return {
        "name": selection.name,
        "attributes": selection.attributes,
        "distinct": selection.distinct,
        "confusable": selection.confusable,
        "version": VERSION,
    }


def _joined(records: Sequence[Record], field: str) -> list[Record]:
    """With this field's list of attributes as one cell."""
    return [record | {field: "; ".join(record[field])} for record in records]


def _selection_table(selections: Sequence[Selection]) -> str:
    all_distinct = all(selection.distinct for selection in selections)
    rows = [["name", "attributes", "" if all_distinct else "note"]]
    for selection in selections:
        note = "" if selection.distinct else f"fits {selection.confusable} more"
        rows.append([selection.name, ", ".join(selection.attributes), note])
    return aligned(rows, text_columns=3) + "\n"
