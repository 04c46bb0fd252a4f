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
