import datetime
import io
import zipfile

import openpyxl
import pytest

from rsa_caption import InputError
from rsa_caption.io import workbooks
from rsa_caption.io.lists import read_list
from rsa_caption.io.records import as_spreadsheet
from rsa_caption.io.tables import read_table


def rows_in(path):
    rows = read_table(read_list(path), {"image": ["image"]})
    return [(row.line, row.cells["image"], *dict(row.others).values()) for row in rows]


def test_cells_are_read_as_they_are_shown(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet["B1"] = "Spring"
    for column, heading in zip("BCDEFG", ["Image", "sku", "w", "price", "day", "new"], strict=True):
        sheet[f"{column}3"] = heading
    sheet.append([None, " a.jpg ", 7, 40.0, 0.1 + 0.2, datetime.date(2024, 2, 1), True, "a remark"])
    sheet["C4"].number_format = "000"
    sheet["B6"] = "b.jpg"
    book.save(tmp_path / "named.csv")
    assert rows_in(tmp_path / "named.csv") == [
        (4, "a.jpg", "007", "40", "0.3", "2024-02-01", "TRUE"),
        (6, "b.jpg", "", "", "", "", ""),
    ]


def test_the_first_visible_sheet_with_the_header_is_read(tmp_path, caplog):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for name in ("hidden", "photos", "more"):
        sheet = book.create_sheet(name)
        sheet.append(["image"])
        sheet.append([f"{name}.jpg"])
    book["hidden"].sheet_state = "hidden"
    book.save(tmp_path / "t.xlsx")
    assert rows_in(tmp_path / "t.xlsx") == [(2, "photos.jpg")]
    assert "several sheets, and only 'photos' is read" in caplog.text


def test_text_is_written_as_text():
    texts = ["=1+1", "007", "#N/A", "TRUE", "1e5", "2024-02-01"]
    records = [{"a": value} for value in [*texts, "bell\a\udce9", 0.5, False, ["x"], 10**17 + 1]]
    sheet = openpyxl.load_workbook(io.BytesIO(as_spreadsheet(records, ["a"], "xlsx"))).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [
        *((text, "s") for text in texts),
        (r"bell\x07\udce9", "s"),
        (0.5, "n"),
        (False, "b"),
        ('["x"]', "s"),
        ("100000000000000001", "s"),
    ]


def test_what_is_no_readable_workbook_says_so(tmp_path, monkeypatch):
    path = tmp_path / "t.xlsx"
    path.write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")
    with pytest.raises(InputError, match=r"is an \.xls file, or has a password"):
        read_list(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("content.xml", " " * 2_000_000)
    with pytest.raises(InputError, match=r"is not an \.xlsx workbook"):
        read_list(path)
    monkeypatch.setattr(workbooks, "MAX_LIST_BYTES", 1_000_000)
    with pytest.raises(InputError, match="unpacks to more than the limit of 1 MB"):
        read_list(path)
