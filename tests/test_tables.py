import csv
import io
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rsa_caption import InputError
from rsa_caption.io.files import read_text
from rsa_caption.io.tables import IMAGE_HEADINGS, read_table

COLUMNS = {"image": IMAGE_HEADINGS, "caption": ["caption"]}
ROWS = [{"image": "café 1.jpg", "caption": "red, tall"}, {"image": "b.jpg", "caption": "crème"}]


def rows_of(text):
    return [row for _, row in read_table(text, Path("t.csv"), COLUMNS)]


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
    assert rows_of(read_text(tmp_path / "t.csv")) == ROWS


cells = st.text('ab ,;"\t\n|é', min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(cells, cells)), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_comes_back(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("image", "caption"), *rows])
    assert [(row["image"], row["caption"]) for row in rows_of(text.getvalue())] == rows


@given(text=st.text().map("image,{}".format), encoding=st.sampled_from(["utf-8", "utf-16"]))
@example(text="写真1.jpg\nфото2.jpg", encoding="utf-8")  # noqa: RUF001
@example(text="été à l\u2019école", encoding="cp1252")
def test_text_is_never_taken_for_another_encoding(text, encoding, tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "t"
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row with the columns 'image' and 'caption'"),
        ("a.jpg,a dog\n", "no header row"),
        ("image,caption\n\na.jpg,red, tall\n", "line 3 has more cells"),
        ('image,caption\na.jpg,"red\nb.jpg,blue\n', "line 2: a quote is left open"),
    ],
)
def test_an_ambiguous_table_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        rows_of(text)
