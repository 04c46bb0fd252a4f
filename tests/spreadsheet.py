"""A spreadsheet program, as far as the tests need one. It shares no code with the product."""

import csv
import io
import json
from pathlib import Path

import openpyxl


def load(path):
    """The rows of a file, as dictionaries."""
    path = Path(path)
    content = path.read_bytes()
    if path.suffix == ".xlsx":
        header, *rows = openpyxl.load_workbook(io.BytesIO(content)).active.values
        cells = [["" if cell is None else cell for cell in row] for row in rows]
        return [dict(zip(header, row, strict=True)) for row in cells]
    try:
        text = content.decode("utf-16" if content.startswith(b"\xff\xfe") else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("cp1252")
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in text.splitlines()]
    separator = max(",;\t", key=text.partition("\n")[0].count)
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter=separator))


def save(path, rows, separator=",", encoding="utf-8", retype=False):
    """With `retype`, numbers lose their zeros and get a comma, and true becomes TRUE."""
    path = Path(path)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row, sort_keys=retype) + "\n" for row in rows))
        return
    header = list(dict.fromkeys(name for row in rows for name in row))
    table = [[row.get(name, "") for name in header] for row in rows]
    if retype:
        table = [[_retyped(cell) for cell in row] for row in table]
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in [header, *table]:
            book.active.append(row)
        book.save(path)
        return
    with path.open("w", encoding=encoding, errors="replace", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([header, *table])


def change(path, image, **cells):
    """Type into the rows whose image's name holds this text."""
    save(path, [row | cells if image in row["image"] else row for row in load(path)])


def row_of(path, image):
    (row,) = [row for row in load(path) if image in row["image"]]
    return row


def _retyped(cell):
    if cell in ("true", "false"):
        return cell.upper()
    if isinstance(cell, str) and cell.replace(".", "", 1).isdigit():
        return f"{float(cell):g}".replace(".", ",")
    return cell
