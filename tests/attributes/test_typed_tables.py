import openpyxl
import pytest

from rsa_caption import InputError
from rsa_caption.attributes import Catalogue
from rsa_caption.attributes.games import read_game

GAME = ([[1, 0], [1, 1]], [0.25, 0.75], [0, 0.5], ["é", "b"], ["face", "hat"])
SHOP = "name,colour,trim,size\nA,dark red,blue,big\nB,blue,blue,\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return tmp_path / "t.csv"

    return save


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "referent,face,hat,prior\né,1,0,.25\nb,1,1,.75\ncost,0,.5,",
        "Game;;\r\n\r\nObject;face;hat;PRIOR\r\né;Yes;;0,25\r\n;;;\r\nb;x;TRUE;75%\r\nCosts;;1/2",
        "\tface\that\tprior\né\t1\t0\t1/4\nb\t1\t1\t3/4\ncost\t0\t0.5\n",
        "message,é,b,cost\nface,1,1,0\nhat,no,1,0.5\nprior,0.25,0.75\n",
    ],
)
def test_games_as_people_type_them(saved, text, encoding):
    assert read_game(saved(text, encoding)) == GAME


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("referent,a\nr,maybe", "line 2, under 'a': 'maybe' is not a number"),
        ("referent,a\nr,-1", "0 or more"),
        ("referent;a\nr;1,000", "ambiguous"),
        ("referent,a,cost\nr,1,1", "wrong side"),
        ("referent,prior\nr,1", "one message"),
        ("referent,a,A\nr,1,1", "second column"),
        ("referent,a\nr,1\nR,0", "line 3: a second row"),
        ("referent,a\nr,1\nTotal,1", "totals"),
        ("referent,a,\nr,1,1", "no heading"),
        ("referent,a\n,1", "no name"),
        ("referent,a", "no rows"),
        ("referent\nr", "one message"),
        ("1,0\n0,1", "no header row"),
    ],
)
def test_bad_games_name_the_cause(saved, text, reason):
    with pytest.raises(InputError, match=reason):
        read_game(saved(text))


def test_a_catalogue_as_a_spreadsheet_saves_it(saved):
    text = (
        "Stock\n\n;ID;Name;colour;Price;Group\n0;7;A;dark red;5;x\n1;8;B;DARK  Red.;6;X\n2;9;C;;7;y"
    )
    catalogue = Catalogue.read(saved(text, "utf-16"), ignore=["price"])
    assert catalogue.objects == {"A": {"colour:dark red"}, "B": {"colour:dark red"}, "C": set()}
    assert catalogue.groups == {"A": "x", "B": "x", "C": "y"}
    with pytest.raises(InputError, match="no column of attributes 'cost'"):
        Catalogue.read(saved(text), ignore=["cost"])


@pytest.mark.parametrize("cell", ["n/a", "N/A", "#N/A", "n.a.", "-", "--", "\u2014", "?", "NULL"])
def test_a_placeholder_is_no_attribute(saved, cell, caplog):
    catalogue = Catalogue.read(saved(f"name,trim,group\nA,{cell},{cell}\nB,none,"))
    assert catalogue.objects == {"A": set(), "B": {"trim:none"}}
    assert catalogue.groups == {"A": "", "B": ""}
    assert f"2 cell(s) count as empty: {cell!r}" in caplog.text


@pytest.mark.parametrize(
    ("first", "second", "equal"),
    [
        ("40", "40.0", True),
        ("40.50", "40,5", True),
        ("0.5", ".5", True),
        ("40cm", "40.00 CM", True),
        ("-3", "-3.0", True),
        ("1200", "1 200", True),
        ("1200", "1,200", True),
        ("1,200.50", "1.200,5", True),
        ("0.5", "0,500", True),
        ("40", "400", False),
        ("40", "-40", False),
        ("7", "007", False),
        ("1", "1,000", False),
        ("40 cm", "40 mm", False),
        ("1.2.0", "1.2", False),
    ],
)
def test_one_number_written_in_two_ways(saved, first, second, equal):
    objects = Catalogue.read(saved(f"name;width\nA;{first}\nB;{second}")).objects
    assert objects == {"A": {f"width:{first}"}, "B": {f"width:{first if equal else second}"}}


def test_workbooks_serve_as_games_catalogues_and_examples(tmp_path):
    def workbook(*rows):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    game = [[None, "face", "hat", "prior"], ["é", True, 0, 0.25], ["b", 1, 1, 0.75]]
    assert read_game(workbook(*game, ["cost", 0, 0.5])) == GAME
    catalogue = Catalogue.read(workbook(["name", "width"], ["A", 40.0], ["B", 2.5]))
    (trial,) = catalogue.read_examples(workbook(["name", "attributes"], ["A", "40.0"]))
    assert sorted(trial.description) == ["width:40"]


def test_a_column_that_gives_every_object_away_is_noted(saved, caplog):
    Catalogue.read(saved("name,price,type\n" + "".join(f"n{n},{n},a\n" for n in range(10))))
    assert ["'price' differs" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("said", ["Big dark red.", "size; colour", '"colour: dark red, size=big"'])
def test_examples_name_attributes_by_value_or_column(saved, said):
    (trial,) = Catalogue.read(saved(SHOP)).read_examples(saved(f"Name,Attributes\na,{said}"))
    assert (sorted(trial.description), trial.speaker) == (["colour:dark red", "size:big"], None)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("B,blue", "write 'colour:blue' or 'trim:blue'"),
        ("A,green", "'green' is none of"),
        ("A,", "no attributes"),
        ("Z,big", "no object 'Z'"),
    ],
)
def test_bad_examples_name_the_line(saved, row, reason):
    with pytest.raises(InputError, match=f"line 2: .*{reason}"):
        Catalogue.read(saved(SHOP)).read_examples(saved(f"name,attributes\n{row}"))
