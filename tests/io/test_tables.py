import csv
import io
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsa_caption import InputError
from rsa_caption.io import lists as limits
from rsa_caption.io.lists import ListFile, read_list
from rsa_caption.io.records import as_spreadsheet
from rsa_caption.io.tables import IMAGE_HEADINGS, read_table

COLUMNS = {"image": IMAGE_HEADINGS, "caption": ["caption"]}
ROWS = [{"image": "café 1.jpg", "caption": "red, tall"}, {"image": "b.jpg", "caption": "crème"}]


def rows_of(text):
    return [row.cells for row in read_table(ListFile(Path("t.csv"), text), COLUMNS)]


def rows_in(path):
    return [row.cells for row in read_table(read_list(path), COLUMNS)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        'image,caption\ncafé 1.jpg,"red, tall"\nb.jpg,crème',
        "sep=;\r\nShop;\r\n;\r\nCaption;File_Name\r\nred, tall;café 1.jpg\r\n\r\ncrème;b.jpg\r\n",
        "id\tIMAGE\t caption \t\r1\tcafé 1.jpg\tred, tall\t\r2\t b.jpg \tcrème\t\r",
        'image, caption\ncafé 1.jpg, "red, tall"\nimage, caption\nb.jpg, crème,,\n',
    ],
)
def test_tables_as_people_save_them(text, encoding, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert rows_in(tmp_path / "t.csv") == ROWS


cells = st.text('ab ,;"\t\n|é', min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(cells, cells)), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_comes_back(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("image", "caption"), *rows])
    assert [(row["image"], row["caption"]) for row in rows_of(text.getvalue())] == rows


titles = st.text("-:=_*# ~.Sp", max_size=300)


@given(
    rows=st.lists(st.tuples(cells, cells), min_size=1),
    separator=st.sampled_from(",;\t|"),
    above=st.lists(titles, max_size=3),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    blank=st.sampled_from([None, [], ["", ""], ["---", ":---:"]]),
)
def test_layout_changes_nothing(rows, separator, above, line_end, blank):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=csv.QUOTE_ALL)
    text.writelines(title + line_end for title in above)
    writer.writerow(["Caption", "File_Name"])
    for image, caption in rows:
        writer.writerows([[caption, image]] if blank is None else [blank, [caption, image]])
    assert [(row["image"], row["caption"]) for row in rows_of(text.getvalue())] == rows


@settings(max_examples=300)
@given(st.lists(st.sampled_from(["image", "caption", "a.jpg", "---", *',;|\t"\n\r \0`'])))
def test_any_text_is_read_or_refused(pieces):
    with suppress(InputError):
        assert all(row.keys() == COLUMNS.keys() for row in rows_of("".join(pieces)))


@pytest.mark.parametrize("rule", ["-", "--- ", ":---", " ", "`", "=", "\u0301\u0316"])
def test_a_long_rule_in_a_title_or_a_row(rule):
    run = rule * 20_000
    (row,) = rows_of(f"{run} Spring\nimage,caption\na.jpg,a{run}b\n")
    assert row == {"image": "a.jpg", "caption": f"a{run}b"}


def test_lines_are_numbered_as_an_editor_does():
    text = 'Title\n\nimage,caption\na.jpg,"one\r\ntwo"\n\nb.jpg,three'
    assert [row.line for row in read_table(ListFile(Path("t"), text), COLUMNS)] == [4, 7]


@pytest.mark.parametrize("format_", ["csv", "tsv", "xlsx"])
def test_our_own_results_come_back_as_they_were(format_, tmp_path):
    texts = ["@home.jpg", "-1.jpg", "=1+1", "+a", "'quoted'", "007", "#N/A", "a\tb", 'é "x"\ny']
    records = [{"image": text, "caption": text} for text in texts]
    columns = ["image", "caption", "distinct", "version"]
    (tmp_path / "out").write_bytes(as_spreadsheet(records, columns, format_))
    assert rows_in(tmp_path / "out") == records


def test_a_strangers_apostrophe_stays():
    assert rows_of("image,caption\na.jpg,'-ish'")[0]["caption"] == "'-ish'"


def test_quotes_that_may_have_joined_rows_are_noted(caplog):
    assert len(rows_of('image,caption\nA,"red\nB,blue\nC,12"\n')) == 1
    assert caplog.messages == ["note: t.csv, line 2: quotes join 3 lines into one row"]


def test_a_file_past_the_limit_is_refused_unread(tmp_path, monkeypatch):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(limits.MAX_LIST_BYTES + 1)
    monkeypatch.setattr(Path, "open", None)
    with pytest.raises(InputError, match=r"t\.csv is larger than the limit of 250 MB"):
        read_list(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("start", "piece", "count", "message"),
    [
        (b"", b",", limits.MAX_CELLS + 1, "more than 50,000,000 cells"),
        (b"image,caption\n", b",", limits.MAX_LINE_LENGTH + 1, "line 2 is longer than 1,000,000"),
        (b"", b"\n", limits.MAX_LINES + 1, "more than 5,000,000 lines"),
    ],
)
def test_a_table_past_a_limit(start, piece, count, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(start + piece * count)
    with pytest.raises(InputError, match=message):
        rows_in(tmp_path / "t.csv")


def test_short_rows_under_a_wide_header_count_at_its_width(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 1_000)
    with pytest.raises(InputError, match="more than 1,000 cells"):
        rows_of("image,caption" + ",x" * 98 + "\na.jpg" * 11)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row with the columns 'image' and 'caption'"),
        ("a.jpg,a dog\n", "no header row"),
        ("image,caption\n\na.jpg,red, tall\n", "line 3 has more cells"),
        ('image,caption\na.jpg,"red\nb.jpg,blue\n', "line 2: a quote is left open"),
        ('image|caption\na.jpg|"big\nb.jpg|a 12" shirt\nc.jpg|x', "line 2: a quote is left open"),
        ('image;caption\na.jpg;"big\nb.jpg;"small\nc.jpg;x', "line 2: a quote is left open"),
        ('image,caption\na.jpg,x\nb.jpg,"big\nc.jpg,12"\n', "line 3: a quote is left open"),
        ('"Spring\nimage,caption\na.jpg,x\n', "line 1: a quote is left open"),
    ],
)
def test_an_ambiguous_table_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        rows_of(text)
