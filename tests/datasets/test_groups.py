import csv
import json
import unicodedata
from contextlib import suppress

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsa_caption import InputError
from rsa_caption.datasets.groups import read_groups, select_targets


def groups_from(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return read_groups(folder / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.jsonl", '{"id": "x", "images": ["p/a", "p/b"]}\n\n{"id": "y", "images": ["c"]}\n'),
        ("g.json", '[{"ID": "x", "Images": ["p/a", "p/b"]},\n {"id": "y", "images": ["c"]}]'),
        ("g.csv", "group,image\nx,p/a\ny,c\nx,p/b\nx,./p/a\n"),
        ("g.txt", "Shop\nImage;Group\np\\a;x\np\\b;x\nc;y\n"),
    ],
)
def test_forms_of_a_groups_file(name, text, tmp_path):
    found = {g.id: [m.path for m in g.members] for g in groups_from(tmp_path, name, text)}
    assert found == {"x": [tmp_path / "p/a", tmp_path / "p/b"], "y": [tmp_path / "c"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"id": 1, "images": ["a"]}\n{"id": 2, "ima', "line 2 is not valid JSON"),
        ('{"id": 1, "images": "a.jpg"}', "line 1: expected"),
        ('{"id": 1, "images": [3]}', "line 1: expected"),
        ('{"id": 1, "images": ["a"]}\n' * 2, "line 2: the group 1 is listed twice"),
        ('{"id": 1, "images": []}', "line 1: the group 1 has no images"),
        ('{"version": 2}', "newer format"),
        (r'{"id": 1, "images": ["\ud83d.jpg"]}', r"groups, line 1 holds '\\ud83d'"),
        (r'[{"id": "\udfff", "images": ["a"]}]', "groups, item 1 holds"),
        (r'{"id": 1, "images": ["a\u0000"]}', "line 1: .* is not a file name"),
        ("group,image\n", "lists no images"),
        ("group,image\nx,a\n,b\n", "line 3: the group cell is empty"),
    ],
)
def test_a_bad_groups_file_names_the_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        groups_from(tmp_path, "groups", text)


def test_a_group_typed_two_ways_is_one_group_with_a_note(tmp_path, caplog):
    (group,) = groups_from(tmp_path, "g.csv", "group,image\nRed bus,a\nred  BUS.,b\n")
    assert (group.id, len(group.members)) == ("Red bus", 2)
    assert "line 3: 'red  BUS.' is taken as the group 'Red bus'" in caplog.text


def test_a_target_is_found_by_name_or_by_path(tmp_path):
    groups = groups_from(tmp_path, "g.csv", "group,image\nx,a\nx,b\ny,c\nz,b\n")
    for target in ("b", str(tmp_path / "b")):
        chosen = {g.id: [m.is_target for m in g.members] for g in select_targets(groups, [target])}
        assert chosen == {"x": [False, True], "z": [True]}
    with pytest.raises(InputError, match="--target d is not among"):
        select_targets(groups, ["d"])


def test_rows_for_one_image_are_kept_if_their_cells_differ(tmp_path):
    text = "group,image,sku\nx,a,S\nx,b,T\nx,./a,M\nx,a,S\n"
    (group,) = groups_from(tmp_path, "g.csv", text)
    listed = [[(row.name, *row.columns[0]) for row in each.listings] for each in group.members]
    assert listed == [[("a", "sku", "S"), ("./a", "sku", "M")], [("b", "sku", "T")]]


@pytest.mark.parametrize("in_table", ["NFC", "NFD"])
@pytest.mark.parametrize("folder_form", ["NFC", "NFD"])
@pytest.mark.parametrize("file_form", ["NFC", "NFD"])
def test_accents_in_either_form(in_table, folder_form, file_form, tmp_path):
    folder = tmp_path / unicodedata.normalize(folder_form, "été")
    folder.mkdir()
    photo = folder / unicodedata.normalize(file_form, "café 옷.jpg")
    photo.touch()
    text = 'group,image\nx,été\\café 옷.jpg\nx,"été/café 옷.jpg#xywh=0,0,1,1"'
    groups = groups_from(tmp_path, "g.csv", unicodedata.normalize(in_table, text))
    whole, region = groups[0].members
    assert whole.path.samefile(photo)
    assert region.identity == f"{whole.identity}#xywh=0,0,1,1"
    (chosen,) = select_targets(groups, [str(tmp_path / "été" / "café 옷.jpg")])
    assert [member.is_target for member in chosen.members] == [True, False]


def test_a_guarded_name_is_found_in_a_table_that_lost_our_other_columns(tmp_path):
    for name in ("@home.jpg", "'-a.jpg", "-a.jpg"):
        (tmp_path / name).touch()
    (group,) = groups_from(tmp_path, "g.csv", "group,image\nx,'@home.jpg\nx,'-a.jpg")
    assert [member.path.name for member in group.members] == ["@home.jpg", "'-a.jpg"]


names = st.text('ab ,;|"#é写-', min_size=1, max_size=6).map(lambda name: f"p{name}.jpg")
listings = st.dictionaries(
    st.text("ab,;é写", min_size=1), st.lists(names, min_size=1, unique=True), min_size=1
)


def write_listing(listing, path):
    rows = [("group", "image"), *((g, name) for g, images in listing.items() for name in images)]
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".jsonl":
        lines = [json.dumps({"id": group, "images": images}) for group, images in listing.items()]
        path.write_text("\n".join(lines))
    else:
        with path.open("w", encoding="utf-16", newline="") as file:
            csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t").writerows(rows)


@given(listing=listings, suffix=st.sampled_from([".csv", ".tsv", ".xlsx", ".jsonl"]))
def test_every_form_gives_the_groups_that_were_written(listing, suffix, tmp_path_factory):
    path = tmp_path_factory.mktemp("groups") / f"g{suffix}"
    write_listing(listing, path)
    assert {g.id: [member.name for member in g.members] for g in read_groups(path)} == listing


@settings(max_examples=150)
@given(
    suffix=st.sampled_from([".csv", ".xlsx", ".jsonl"]),
    place=st.floats(0, 1),
    cut=st.integers(0, 9),
    noise=st.binary(max_size=4),
)
def test_a_damaged_file_is_read_or_refused(suffix, place, cut, noise, tmp_path_factory):
    path = tmp_path_factory.mktemp("groups") / f"g{suffix}"
    write_listing({"x": ["a.jpg", "é.jpg"], "y": ["b.jpg"]}, path)
    content = path.read_bytes()
    start = int(place * len(content))
    path.write_bytes(content[:start] + noise + content[start + cut :])
    with suppress(InputError):
        assert all(group.members for group in read_groups(path))
