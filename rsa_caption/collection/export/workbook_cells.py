"""Changing cells of a workbook.

Only that sheet's XML is written again. A workbook that openpyxl loads and saves loses its shapes,
parts of its charts, and the value that each formula last showed, which is what an importer reads.
"""

import io
import posixpath
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from defusedxml import minidom
from openpyxl.utils import coordinate_to_tuple, get_column_letter

from rsa_caption.collection.export.text_cells import Changes
from rsa_caption.errors import InputError
from rsa_caption.io.text import escaped
from rsa_caption.io.workbooks import NOT_IN_XML

Element = Any  # of minidom, which keeps the prefixes of namespaces, as Excel needs


class _Link(NamedTuple):
    id: str
    kind: str
    part: str


def with_cells(content: bytes, sheet: str, changes: Changes) -> bytes:
    """The texts are stored as text. A new cell takes the style of the one to its left."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(copy, "w") as new:
        sheet_part = _part_of(sheet, old)
        for part in old.infolist():
            data = old.read(part)
            new.writestr(part, _changed(data, changes) if part.filename == sheet_part else data)
    return copy.getvalue()


def _part_of(sheet: str, archive: zipfile.ZipFile) -> str:
    """The name of the sheet's file in the archive."""
    book = next(link.part for link in _links(archive, "") if link.kind.endswith("/officeDocument"))
    sheets = _all(minidom.parseString(archive.read(book)), "sheet")
    element = next(each for each in sheets if each.getAttribute("name") == sheet)
    link_id = next(value for (_, name), value in element.attributes.itemsNS() if name == "id")
    return next(link.part for link in _links(archive, book) if link.id == link_id)


def _links(archive: zipfile.ZipFile, part: str) -> Iterator[_Link]:
    """From a part, or from the archive itself, to other parts."""
    folder, name = posixpath.split(part)
    links = minidom.parseString(archive.read(posixpath.join(folder, "_rels", f"{name}.rels")))
    for link in _all(links, "Relationship"):
        target = posixpath.normpath(posixpath.join(folder, link.getAttribute("Target")))
        yield _Link(link.getAttribute("Id"), link.getAttribute("Type"), target.lstrip("/"))


def _changed(xml: bytes, changes: Changes) -> bytes:
    document = minidom.parseString(xml)
    number = 0
    width = 0
    for row in _all(_all(document, "sheetData")[0], "row"):
        number = int(row.getAttribute("r") or number + 1)
        cells = _cells_of(row, number)
        if number in changes:
            _change_row(row, number, cells, changes[number])
        width = max(width, max(cells, default=0) + 1)
    for size in _all(document, "dimension"):  # some programs read no further than it says
        size.setAttribute("ref", f"A1:{get_column_letter(width)}{number}")
    return bytes(document.toxml(encoding="UTF-8", standalone=True))


def _cells_of(row: Element, number: int) -> dict[int, Element]:
    """By column. A cell need not say where it is, and is then made to."""
    cells = {}
    column = -1
    for cell in _all(row, "c"):
        place = cell.getAttribute("r")
        column = coordinate_to_tuple(place)[1] - 1 if place else column + 1
        cell.setAttribute("r", _place(column, number))
        cells[column] = cell
    return cells


def _change_row(
    row: Element, number: int, cells: dict[int, Element], changes: Mapping[int, str]
) -> None:
    if row.hasAttribute("spans"):  # a hint at the row's width
        row.removeAttribute("spans")
    for column, text in sorted(changes.items()):
        cell = _text_cell(row, _place(column, number), text)
        like = cells.get(column) or cells.get(column - 1)
        if like and like.hasAttribute("s"):
            cell.setAttribute("s", like.getAttribute("s"))
        if column not in cells:
            later = (cells[each] for each in sorted(cells) if each > column)
            row.insertBefore(cell, next(later, None))
        elif _all(cells[column], "f"):
            raise InputError(
                f"cell {_place(column, number)} holds a formula: name another --column"
            )
        else:
            row.replaceChild(cell, cells[column])
        cells[column] = cell


def _text_cell(row: Element, place: str, text: str) -> Element:
    document = row.ownerDocument
    prefix = f"{row.prefix}:" if row.prefix else ""
    cell, inline, run = (
        document.createElementNS(row.namespaceURI, prefix + name) for name in ("c", "is", "t")
    )
    cell.setAttribute("r", place)
    cell.setAttribute("t", "inlineStr")
    run.setAttribute("xml:space", "preserve")
    run.appendChild(document.createTextNode(NOT_IN_XML.sub(escaped, text)))
    inline.appendChild(run)
    cell.appendChild(inline)
    return cell


def _place(column: int, row: int) -> str:
    return f"{get_column_letter(column + 1)}{row}"


def _all(parent: Element, name: str) -> list[Element]:
    return list(parent.getElementsByTagNameNS("*", name))
